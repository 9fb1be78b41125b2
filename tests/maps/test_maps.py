import re

import folium
import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.maps import roads
from geoengine.maps.colours import round_breaks, speed_classes
from geoengine.maps.explore import explore
from geoengine.maps.matches import matched_scene
from geoengine.maps.networks import network_scene
from geoengine.maps.page import combine, save_map
from geoengine.tables.write import write_table
from tests import builders


def test_a_page_links_to_nothing_and_renders_the_same_twice(town):
    m = town.explore()
    page = m.get_root().render()
    assert isinstance(m, folium.Map)
    assert not re.search(r"<(script|link)[^>]*https?:|url\(['\"]?http|@import", page)
    assert page == m.get_root().render()


def test_stacked_results_share_one_background(town):
    page = town.explore(m=town.explore()).get_root().render()
    assert (page.count('"ranks":'), page.count('"panel":')) == (1, 2)


def test_a_result_draws_on_a_plain_folium_map(town):
    m = folium.Map()
    assert town.explore(m=m) is m
    assert "Road network" in m.get_root().render()


def test_a_failed_save_leaves_the_old_page(town, tmp_path, monkeypatch):
    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "map.html"
    path.write_text("old")
    monkeypatch.setattr("os.fsync", fill_the_disk)
    with pytest.raises(ge.StorageError, match="No space"):
        town.explore().save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_large_network_thins_by_class_and_says_so(town, monkeypatch):
    monkeypatch.setattr("geoengine.maps.networks.MOST_LINES", 20)
    assert network_scene(town).panel.notes == [
        "Showing 6 of 48 links: the smaller road classes are left out."
    ]


def test_links_of_one_class_are_sampled():
    rows, notes = roads.thinned(np.full(100, 4), 10, "links")
    assert (len(set(rows)), notes) == (10, ["Showing 10 of 100 links: a sample."])


def test_many_fixes_are_sampled_by_whole_paths(town):
    line = builders.along([(0, 0), (0, 560)], 70)
    matched = ge.match(town, pd.concat([builders.trace(line, vehicle_id=n) for n in range(20)]))
    assert matched_scene(matched, max_fixes=40).panel.notes == [
        "Showing a sample: 36 of 180 fixes."
    ]
    assert matched_scene(matched, vehicle_id=[3, 4]).panel.figures[0] == ("18", "fixes")


@pytest.mark.parametrize("seed", range(5))
def test_breaks_rise_within_the_values(seed):
    generator = np.random.default_rng(seed)
    values = generator.lognormal(0, 2, 200) * 10.0 ** generator.integers(-6, 6) + 1000 * seed
    breaks = round_breaks(values)
    assert len(breaks) == 5
    assert (np.diff([values.min(), *breaks, values.max()]) > 0).all()


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda net: net.explore(column="sped"), "column: there is no 'sped', only link_id"),
        (lambda net: net.explore(colour="red"), "colour: no such option.*column"),
        (lambda net: net.explore(breaks=[3, 1]), "rising"),
        (lambda net: net.explore(tiles="http://localhost/{z}/{x}/{y}.png"), "attr"),
        (lambda net: ge.Planner(net).explore(time="25:00"), "like 08:15"),
        (lambda net: explore(net.links.set_crs(None, allow_override=True)), "no CRS"),
        (lambda net: explore(pd.DataFrame({"link_id": [-1]}), network=net), "no link -1"),
        (lambda net: explore(pd.concat([net.links] * 2), column="u", slider="v"), "several rows"),
        (lambda net: combine({"a": net.explore(tiles="OpenStreetMap")}), "combined page"),
        (lambda net: save_map(net, "unused.html"), "folium map"),
        (lambda _: explore([1]), "cannot draw a list"),
    ],
)
def test_bad_options_name_the_cause(town, draw, cause):
    with pytest.raises(ge.InputError, match=cause):
        draw(town)


def test_the_command_stacks_its_layers(run, town, model, matched, tmp_path):
    net, out = tmp_path / "town.net", tmp_path / "map.html"
    town.save(net)
    model.save(tmp_path / "town.model")
    matched.save(tmp_path / "matched")
    write_table(town.nodes, tmp_path / "nodes.gpkg")
    (tmp_path / "loads.csv").write_text("link_id,load\n1,20\n2,35\n")
    layers = [tmp_path / name for name in ("matched", "nodes.gpkg", "loads.csv")]

    outcome = run(
        "map", net, *layers, "--model", tmp_path / "town.model", "--column", "load", "-o", out
    )
    assert outcome.code == 0
    titles = re.findall(r'"panel":\{"title":"([^"]*)"', out.read_text(encoding="utf-8"))
    assert titles == ["Speeds and congestion", "GPS fixes and matched paths", "nodes", "loads"]
    assert (
        run("map", net, "--day", "Fri", "-o", out).err
        == "error: --day: applies to nothing on this map\n"
    )
    assert run("map", net, "-o", net).code == 1


def test_a_scale_of_speeds_reaches_the_fast_roads():
    speeds = np.append(np.full(990, 25.0), [37, 87] * 5)
    breaks, scale = speed_classes(speeds)
    assert len({scale[np.searchsorted(breaks, kph)] for kph in (25.5, 37, 55, 87)}) == 4


def test_a_reason_keeps_its_colour_on_every_map(town):
    def colour_of_invalid(points, valid):
        layer = matched_scene(ge.match(town, builders.trace(points, valid=valid))).layers[-1]
        (measure,) = layer.measures
        return measure.colours[int(measure.values.values[-1])]

    line = builders.along([(0, 0), (0, 560)], 70)
    valid = [True] * (len(line) - 1) + [False]
    assert colour_of_invalid(line, valid) == colour_of_invalid(
        [(np.nan, 0), (0, 9e4), *line], [True, True, *valid]
    )


def test_the_command_names_and_colours_each_table(run, town, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    town.save("town.net")
    ge.studies.grid_zones(town).to_file("zones.gpkg")
    write_table(town.nodes, "schools.gpkg")
    given = ["map", "town.net", "zones.gpkg", "schools.gpkg", "--colour", "teal", "--opacity", 0.5]
    assert [run(*given, "-o", name).code for name in ("map.html", "map.png", "map.png")] == [0] * 3
    layers = re.findall(
        r'"colour":"(#\w+)","measures":\[\],.*?"label":"(zones|schools)"',
        (tmp_path / "map.html").read_text(),
    )
    assert layers == [("#008080", "zones"), ("#d55e00", "schools")]
