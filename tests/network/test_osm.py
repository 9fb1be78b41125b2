import bz2
import gzip

import osmium
import pyproj
import pytest

import geoengine as ge
from tests.builders import grid, osm_network, osm_xml

ROW = {1: (0, 0), 2: (100, 0), 3: (200, 0), 4: (300, 0), 5: (400, 0)}


def pairs(network):
    return set(zip(network.links["u"], network.links["v"], strict=True))


def degrees(x, y):
    return x, y


def test_ways_split_only_where_they_meet():
    net = osm_network(ROW | {6: (200, 100)}, {10: [1, 2, 3, 4, 5], 11: ([3, 6], {"oneway": "yes"})})
    assert pairs(net) == {(1, 3), (3, 1), (3, 5), (5, 3), (3, 6)}


def test_links_keep_ids_names_and_geometry():
    name = "Rua d'Água, 100% = 人民路 @x\n"
    link = osm_network(ROW, {10: ([1, 2, 3], {"name": name, "oneway": "-1"})}).links.iloc[0]
    assert (link.u, link.v, link.osm_way_id, link["name"]) == (3, 1, 10, name)
    assert len(link.geometry.coords) == 3
    assert link.geometry.coords[0][0] > link.geometry.coords[-1][0]
    assert link.length_m == pytest.approx(200, abs=0.02)


def test_clipped_way_keeps_each_run_and_never_bridges_the_hole():
    net = osm_network({n: ROW[n] for n in (1, 2, 4, 5)}, {10: [99, 1, 2, 3, 4, 5]})
    assert pairs(net) == {(1, 2), (2, 1), (4, 5), (5, 4)}
    assert net.skipped == {"ways cut short by missing nodes": 1}


def test_repeated_and_coincident_nodes_make_no_empty_link():
    net = osm_network(ROW | {6: ROW[2]}, {10: [1, 1, 2], 11: [2, 6], 12: [6, 3], 13: [4]})
    assert len(net.links) == 6
    assert net.links["length_m"].min() > 0


def test_closed_way_is_a_loop():
    net = osm_network({1: (0, 0), 2: (50, 0), 3: (0, 50)}, {10: [1, 2, 3, 1]})
    assert net.links[["u", "v"]].to_numpy().tolist() == [[1, 1], [1, 1]]


def test_signals_delay_the_direction_that_they_face():
    signal = {"highway": "traffic_signals", "traffic_signals:direction": "forward"}
    links = osm_network(ROW | {2: (100, 0, signal)}, {10: [1, 2, 3]}).links
    assert (links["cost_s"] - 3.6 * 200 / 25).round(1).tolist() == [2, 0]
    assert links["signal"].tolist() == [True, False]


def test_ferry_takes_its_tagged_duration():
    tags = {"highway": "", "route": "ferry", "motorcar": "yes", "duration": "00:20"}
    assert osm_network(ROW, {10: ([1, 5], tags)}).links["cost_s"].tolist() == [1200, 1200]


@pytest.mark.parametrize(
    ("start", "end"),
    [((0, 0), (0, 1)), ((5, 47), (15, 55)), ((15.6, 78.2), (15.9, 78.3)), ((-70, -54), (-68, -20))],
)
def test_lengths_are_geodesic(start, end):
    net = osm_network({1: start, 2: end}, {10: [1, 2]}, place=degrees)
    expected = pyproj.Geod(ellps="WGS84").inv(*start, *end)[2]
    assert net.links["length_m"].tolist() == pytest.approx(
        [expected] * 2, rel=2e-5 if expected < 1.2e6 else 3e-4
    )


def test_road_across_the_antimeridian_is_joined():
    nodes = {1: (179.99, -16.8), 2: (180, -16.8), 3: (-180, -16.8), 4: (-179.99, -16.8)}
    net = osm_network(nodes, {10: [1, 2], 11: [3, 4]}, place=degrees)
    assert net.info().islands == 0
    assert net.links["length_m"].max() == pytest.approx(1066, abs=1)
    assert net.wrap_lon(-179.99) == pytest.approx(180.01)
    assert (net.timezone, net.drives_left) == ("Pacific/Fiji", True)


def test_time_zone_comes_from_the_position(helsinki):
    assert (helsinki.timezone, helsinki.drives_left) == ("Europe/Helsinki", False)


def test_every_file_form_gives_the_same_network(tmp_path):
    text = osm_xml(*grid(), [("no_left_turn", 1002, 2, 2012)])
    header, root, *rows, end = text.split("\n")
    (tmp_path / "a.osm").write_text(text)
    (tmp_path / "a.osm.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "A.OSM.BZ2").write_bytes(bz2.compress(text.encode()))
    (tmp_path / "bom.xml").write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    ways_first = sorted(rows[:16], reverse=True)
    (tmp_path / "unsorted.osm").write_text("\n".join([header, root, *rows[16:], *ways_first, end]))
    (tmp_path / "twice.osm").write_text("\n".join([header, root, *rows, *rows, end]))
    with osmium.SimpleWriter(tmp_path / "a.osm.pbf") as writer:
        osmium.apply(tmp_path / "a.osm", writer)
    assert len({ge.Network.from_osm(path).fingerprint for path in tmp_path.iterdir()}) == 1


def test_roads_added_in_an_editor_are_read():
    net = osm_network(ROW | {-7: (100, 80)}, {10: [1, 2, 3], -8: [2, -7]})
    assert (2, -7) in pairs(net)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.osm.pbf", "not protobuf", "cannot be read as OSM data"),
        ("a.osm", "<osm version='0.6'><node", "cannot be read as OSM data"),
        ("a.osm", "", "cannot be read as OSM data"),
        ("a.osm", "<osm version='0.6'/>", "no road"),
        ("a.osm", osm_xml({}, {1: [1, 2]}), "no road"),
        ("a.osm", osm_xml(ROW, {1: ([1, 2], {"highway": "footway"})}), "no road"),
        ("a.csv", "x,y", "expected an OSM file"),
    ],
)
def test_bad_file_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ge.InputError, match=f"{name}.*{cause}"):
        ge.Network.from_osm(tmp_path / name)


def test_changing_the_links_frame_leaves_the_network_alone(helsinki):
    links = helsinki.links
    links.loc[0, "length_m"] = -1
    links["mine"] = 1
    assert helsinki.links.loc[0, "length_m"] > 0
    assert "mine" not in helsinki.links


@pytest.mark.parametrize("mark", ["action='delete'", 'visible="false"'])
def test_a_way_deleted_in_an_editor_is_left_out(tmp_path, mark):
    text = osm_xml({1: (0, 0), 2: (100, 0), 3: (200, 0)}, {1: [1, 2], 2: [2, 3]})
    (tmp_path / "map.osm").write_text(text.replace('<way id="2"', f'<way id="2" {mark}'))
    assert set(ge.Network.from_osm(tmp_path / "map.osm").links["osm_way_id"]) == {1}


def test_a_reply_that_overpass_cut_short_is_refused(tmp_path):
    text = osm_xml({1: (0, 0), 2: (100, 0)}, {1: [1, 2]})
    remark = "<remark> runtime error: Query timed out </remark></osm>"
    (tmp_path / "map.osm").write_text(text.replace("</osm>", remark))
    with pytest.raises(ge.InputError, match="incomplete: runtime error: Query timed out"):
        ge.Network.from_osm(tmp_path / "map.osm")


@pytest.mark.parametrize("refs", [[1, 98, 99, 1], [1, 2, 99, 1]])
def test_a_park_that_clipping_left_no_area_does_not_stop_the_build(refs):
    park = (refs, {"highway": "", "leisure": "park"})
    assert len(osm_network(ROW, {10: [1, 2], 11: park}).links) == 2
