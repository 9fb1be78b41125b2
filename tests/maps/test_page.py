"""What a reader does with a saved page: search, the ranking, phones, print and folium's layers."""

import re

import folium
import folium.plugins
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

import geoengine as ge
from geoengine.maps import colours
from tests.builders import along, link_ids, lonlat, metres, trace
from tests.studies.made_up import drive, matched

SOUTH_WEST, NORTH_WEST = lonlat(0, 10), lonlat(0, 590)
VIEW = """() => { const map = window[document.querySelector('.folium-map').id];
    return [map.getCenter(), map.getZoom()] }"""


def latlon(x, y):
    return lonlat(x, y)[::-1]


@pytest.fixture(scope="module")
def worst(town):
    """The southern street's blocks lose 10, 20 and 300 s a pass, and others a few."""
    south = [drive(town, [1, 2, 3, 4], s) for s in ([20] * 3, *[[30, 40, 320]] * 4, [20] * 3)]
    rest = [drive(town, [4, 14, 24, 34, 33, 32], 20 + np.arange(5) * (at % 2)) for at in range(6)]
    return ge.studies.bottlenecks(matched(town, *south, *rest))


def test_search_goes_to_a_street(show, town, names):
    tab = show(town.explore())
    box = tab.page.get_by_role("searchbox")
    box.fill("no such")
    assert "No such street" in tab.panel
    box.fill("人民 O'NÉIL")
    box.press("Enter")
    assert box.input_value() == names[2]
    assert tab.pixel(500, 0) == pytest.approx((655, 350), abs=25)  # the middle of the free part


def test_the_ranked_list_leads_to_the_map(show, worst, names):
    tab = show(worst.explore())
    rows = tab.page.locator(".ge-ranking button")
    assert [row.split("\n")[0] for row in rows.all_inner_texts()[:3]] == list(names[::-1])
    rows.first.click()
    assert f"{names[2]} Time lost 0.333 vehicle-hours" in " ".join(
        tab.page.inner_text(".leaflet-popup").split()
    )


def test_the_worst_keep_their_colour_in_a_selection(show, worst):
    whole, top = show(worst.explore()), show(worst.head(1).explore())
    assert top.colour(500, 0) == whole.colour(500, 0) == colours.WORSENING[-1]


def test_a_closure_is_marked_and_has_one_scale(show, town, planner):
    od = pd.DataFrame(
        [[*lonlat(0, y), *lonlat(600, y), y + 9] for y in (0, 200, 400)],
        columns=[*ge.studies.zones.ENDS, "trips"],
    )
    tab = show(ge.studies.closure_impact(planner, od, closed=link_ids(town, 22, 23)).explore())
    assert "Closed yes" in tab.tooltip(260, 400)
    scales = []
    for side in ("Trips before", "Trips after"):
        tab.press(side)
        scales.append(tab.page.inner_text(".ge-scale"))
    assert scales[0] == scales[1]


def test_on_a_phone_a_popup_is_clear_of_the_panel(show, worst, town):
    tab = show(ge.combine({"Worst": worst.explore(), "Roads": town.explore()}), (390, 700))
    assert "Time lost" in tab.popup(500, 0)
    tab.page.wait_for_timeout(400)  # it pans
    popup, panel = (
        tab.page.locator(each).bounding_box() for each in (".leaflet-popup", ".ge-panel")
    )
    assert 0 <= popup["x"] < popup["x"] + popup["width"] <= 390
    assert 0 <= popup["y"] < popup["y"] + popup["height"] <= panel["y"]
    view = tab.page.evaluate(VIEW)
    tab.press("Roads")
    tab.page.locator(".leaflet-popup").wait_for(state="detached")
    assert tab.page.evaluate(VIEW) == view


def test_print_fits_the_whole_map_without_buttons(show, town):
    tab = show(town.explore(), (1600, 900))
    view = tab.page.evaluate(VIEW)
    tab.page.emulate_media(media="print")
    tab.page.wait_for_selector(".ge-printing")
    box = tab.page.locator(".folium-map").bounding_box()
    assert box["width"] <= 700  # A4 inside its margins
    for x, y in (tab.pixel(0, 0), tab.pixel(600, 600)):
        assert (0 < x < box["width"], 0 < y < box["height"]) == (True, True)
    assert tab.page.locator("button:visible, a[role=button]:visible").all_inner_texts() == [
        "Road class"
    ]
    tab.page.emulate_media(media="screen")
    tab.page.wait_for_selector(".ge-printing", state="detached")
    assert tab.page.evaluate(VIEW)[1] == view[1]


def has_colour(picture, colour):
    pixels = np.asarray(picture.convert("RGB"), int)
    return (np.abs(pixels - list(bytes.fromhex(colour[1:]))).sum(axis=2) < 4).any(axis=1)


def test_the_page_and_python_give_a_picture_with_its_legend(show, worst, tmp_path):
    tab = show(worst.explore())
    with tab.page.expect_download() as download:
        tab.press("Save a picture")
    worst.explore().save(tmp_path / "map.png")
    for file in (download.value.path(), tmp_path / "map.png"):
        rows = np.flatnonzero(has_colour(Image.open(file), colours.WORSENING[-1]))
        assert np.diff(rows).max() > 50  # on the road, and lower down in the legend
    worst.explore(title="A $5 toll, or $6").save(tmp_path / "map.svg")
    words = re.findall("<!-- (.*) -->", (tmp_path / "map.svg").read_text())
    assert {
        "A $5 toll, or $6",
        "Time lost (vehicle-hours)",
        "100 m",
        "© OpenStreetMap contributors",
    } <= set(words)


def test_zones_lie_beneath_a_route_in_colours_of_their_own(show, planner):
    def zones(low, high):
        return gpd.GeoDataFrame(
            {"id": ["z"]}, geometry=[shapely.box(*lonlat(low, low), *lonlat(high, high))], crs=4326
        )

    m = ge.explore(zones(-50, 350), m=planner.route(SOUTH_WEST, NORTH_WEST).explore())
    tab = show(ge.explore(zones(420, 580), m=m, colour="teal", opacity=1))
    assert tab.colour(0, 300) in colours.RED_TO_BLUE
    assert "Speed" in tab.tooltip(0, 300)
    assert tab.colour(500, 500) == "#008080"
    assert tab.page.locator(".ge-key").all_inner_texts()[-2:] == ["Areas", "Areas 3"]


def test_a_fix_tells_its_road_and_a_break_its_reason(show, town):
    seconds = [0, 10, 20, 30, 2000, 2010, 2020, 2030]
    seen = ge.match(town, trace(along([(12, 30), (12, 570)], 77), seconds=seconds))
    tab = show(seen.explore())
    assert re.search(
        rf"Road Unnamed \(link {link_ids(town, 1, 11)[0]}\) Off the road by 1\d m",
        tab.tooltip(12, 107),
    )
    start = seen.paths.geometry.iloc[1].coords[0]
    assert "a long gap between fixes" in tab.tooltip(*metres(*start))


def add_folium_layers(m):
    folium.Marker(latlon(100, 500), popup="<b>A school</b>").add_to(m)
    folium.Marker(latlon(300, 500), icon=folium.Icon(color="red")).add_to(m)
    folium.plugins.Fullscreen().add_to(m)
    area = shapely.box(*lonlat(50, 50), *lonlat(150, 150))
    style = {"fillColor": "#ff0000", "fillOpacity": 1}
    folium.GeoJson(area, name="Site", style_function=lambda _: style).add_to(m)
    folium.LayerControl(collapsed=False).add_to(m)
    return m


def test_foliums_plain_layers_need_no_network(show, town):
    m = town.explore()
    folium.Marker(latlon(100, 500), popup="<b>A school</b>").add_to(m)
    folium.GeoJson(shapely.box(*lonlat(50, 50), *lonlat(150, 150)), name="Site").add_to(m)
    folium.LayerControl().add_to(m)
    tab = show(m)
    marker = tab.page.locator(".leaflet-marker-icon")
    assert marker.evaluate("image => image.naturalWidth") > 0
    marker.click()
    assert tab.page.inner_text(".leaflet-popup-content b") == "A school"
    assert tab.colour(100, 100) != tab.colour(300, 100)
    assert "Site" in tab.page.text_content(".leaflet-control-layers")


@pytest.mark.parametrize("is_online", [False, True])
def test_icons_and_plugins_load_from_the_web_or_are_passed_over(show, town, is_online):
    stand_ins = """L.AwesomeMarkers = { icon: () => L.divIcon({ html: "fetched" }) };
        L.control.fullscreen = () => L.control.scale();"""

    def answer(route):
        route.fulfill(body=stand_ins * route.request.url.endswith(".js"))

    tab = show(add_folium_layers(town.explore()), web=answer if is_online else None)
    assert tab.page.locator(".leaflet-marker-icon").all_inner_texts() == ["", "fetched" * is_online]
    assert tab.colour(100, 100) == "#ff0000"
    assert "Site" in tab.page.inner_text(".leaflet-control-layers")
    tab.page.close()
    assert bool(tab.errors) != is_online
    tab.errors.clear(), tab.requests.clear()
