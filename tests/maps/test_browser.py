"""The saved pages, in headless Chromium. The `show` fixture fails on any request or error."""

import re

import folium
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import geoengine as ge
from geoengine.conditions.slots import slot_starts
from geoengine.detectors.monitor import Monitor
from geoengine.detectors.table import Detectors
from geoengine.maps import colours
from geoengine.maps.explore import explore
from geoengine.maps.page import combine
from geoengine.routing.costs import link_factor, time_dependent_costs
from tests.builders import link_ids, lonlat
from tests.studies.made_up import drive
from tests.studies.made_up import matched as made_up_match

SOUTH_WEST, NORTH_WEST, NORTH_EAST = lonlat(0, 10), lonlat(0, 590), lonlat(590, 600)


def test_awkward_names_show_literally(show, town, names):
    tab = show(town.explore(title=names[1], subtitle=names[0], note=names[2]))
    for block, name in enumerate(names):
        assert tab.tooltip(100 + 200 * block, 0).startswith(name)
        assert name in tab.panel
    assert tab.popup(300, 0).startswith(names[1])
    assert tab.page.title() == names[1]
    assert tab.page.locator("img").count() == 0
    assert "© OpenStreetMap" in tab.page.inner_text(".leaflet-control-attribution")


def test_a_route_lies_on_its_own_roads(show, planner):
    route = planner.route(SOUTH_WEST, NORTH_WEST)
    tab = show(route.explore())
    assert tab.colour(0, 300) in colours.RED_TO_BLUE
    assert tab.colour(200, 300) != tab.colour(100, 300)  # a road, and the ground
    assert f"{route.duration_s / 60:.1f} min" in tab.panel
    assert "Speed (km/h)" in tab.panel
    assert f"Time {route.duration_s:.0f} s" in tab.tooltip(0, 300)


def test_sub_paths_and_dry_against_wet(show, town, model):
    dry, wet = (
        ge.Planner(town, model).route(
            SOUTH_WEST, NORTH_WEST, depart="2024-09-17 03:00", rain_mm_h=mm
        )
        for mm in (0, 20)
    )
    tab = show(combine({"One": dry.explore(), "Both": dry.explore(compare=wet)}))
    assert re.search(rf"Sub-path \d of {len(dry.eta.subpaths)} Past trips \d+", tab.tooltip(0, 300))
    tab.press("Both")
    assert f"{wet.eta.p50_s / 60:.1f} min (+" in tab.panel
    assert (tab.colour(0, 300, -4.5), tab.colour(0, 300, 4.5)) == colours.DISTINCT[:2]


def test_the_slider_and_the_switch_give_the_routers_speeds(show, town, model):
    def speed_kph(link, time, mm_h):
        time_s = pd.Timestamp(f"2024-09-17 {time}", tz=town.timezone).timestamp()  # a Tuesday
        pace = time_dependent_costs(
            model.costs, town.timezone, slot_starts(time_s, time_s), rain=mm_h
        )
        factor = link_factor(pace, link, int(time_s - pace.start_s) // 300)
        return 3.6 * town.graph.links.length_m[link] / model.costs.link_s[link] / factor

    def shown_kph(right):
        return float(re.search(r"Speed ([\d.]+) km/h", tab.tooltip(0, 300, right))[1])

    north, south = link_ids(town, 11, 21, 11)
    tab = show(ge.Planner(town, model).explore(time="08:15"))
    assert shown_kph(3) == pytest.approx(speed_kph(north, "08:15", 0), abs=0.1)
    assert shown_kph(-3) == pytest.approx(speed_kph(south, "08:15", 0), abs=0.1)
    at_the_peak = tab.colour(0, 300, 2)
    tab.page.locator("input[type=range]").fill("12")
    assert tab.colour(0, 300, 2) == colours.WORSENING[0] != at_the_peak
    tab.press("Rain, 10 mm/h")
    assert shown_kph(3) == pytest.approx(speed_kph(north, "03:00", 10), abs=0.1)
    assert "12:00" in tab.popup(0, 300, 3)  # the axis of the day's chart


def test_closed_roads_are_marked(show, town, planner):
    tab = show(planner.with_scenario(closed=link_ids(town, 11, 21)).explore())
    assert "Speed Closed" in tab.tooltip(0, 300, 3)
    assert "Closed" not in tab.tooltip(0, 300, -3)


def test_fixes_with_their_confidence_or_reason(show, matched, names):
    tab = show(matched.explore())
    assert tab.tooltip(4, 300).startswith(f"{names[1]} Confidence")
    assert "Left out invalid" in tab.tooltip(100, 300)
    assert "Distance" in tab.tooltip(0, 335)


def test_stacked_results_can_be_hidden(show, planner):
    m = planner.isochrones(SOUTH_WEST, minutes=[0.5, 3]).explore()
    tab = show(planner.alternatives(SOUTH_WEST, NORTH_EAST).explore(m=m))
    assert "Drive 0.5\u20133 min" in tab.tooltip(450, 420)
    assert "Best" in tab.panel
    before = tab.colour(450, 420)
    tab.page.get_by_role("checkbox").first.uncheck()
    assert tab.colour(450, 420) != before


def test_a_matrix_shows_the_chosen_origin(show, planner, names):
    lon, lat = zip(SOUTH_WEST, NORTH_WEST, NORTH_EAST, strict=True)
    places = pd.DataFrame({"id": names, "lon": lon, "lat": lat})
    matrix = planner.matrix(places[:2], places, depart=["2024-09-02 08:00", "2024-09-02 09:00"])
    tab = show(matrix.explore())
    tab.page.locator("select").select_option(label=names[1])
    shown = re.match(rf"{re.escape(names[2])} Drive ([\d.]+) min", tab.tooltip(590, 600))
    assert float(shown[1]) == pytest.approx(matrix.durations_s[0, 1, 2] / 60, abs=0.01)


def test_a_table_of_links_by_hour(show, town):
    link, other = link_ids(town, 11, 21, 22)
    table = pd.DataFrame({"link_id": [link, link, other], "hour": [7, 8, 8]})
    table = table.assign(delay_s=[-1.5, 40, 3], passes=[5, 6, 7], trip_id=2**60 + 1)
    tab = show(explore(table, column="delay_s", slider="hour", size="passes", network=town))
    assert (
        tab.tooltip(0, 300)
        == f"Delay 40.0 s Road class residential Link id {link} Passes 6 Trip id {2**60 + 1}"
    )
    tab.page.locator("input[type=range]").fill("0")
    assert "Delay -1.50 s" in tab.tooltip(0, 290)
    assert "Delay No value" in tab.tooltip(100, 400)


def test_zones_with_holes_beside_points(show, names):
    def square(low, high):
        return shapely.box(*lonlat(low, low), *lonlat(high, high))

    shapes = [square(0, 600) - square(200, 400), shapely.Point(lonlat(300, 300)), None]
    zones = gpd.GeoDataFrame({names[1]: names, "n": [1, 2, 3]}, geometry=shapes, crs=4326)
    tab = show(explore(zones.to_crs(3067), column=names[1]))
    assert names[0] in tab.tooltip(100, 100)
    assert f"{names[1]} N 2" in tab.tooltip(300, 300)
    assert tab.colour(250, 250) == tab.colour(-20, 300) != tab.colour(100, 300)
    assert "want of a position: 1 row." in tab.panel


def test_detectors_by_state_with_a_chart(show, town, names):
    time = pd.date_range("2024-09-02", periods=10 * 96, freq="15min", tz=town.timezone)
    speed = np.where(time.hour == 8, 12, 40) + np.random.default_rng(0).normal(0, 1, (3, len(time)))
    speed[0, -4:-2] = np.nan
    readings = pd.concat(
        pd.DataFrame({"detector_id": name, "time": time, "speed_kph": own})
        for name, own in zip(names, speed, strict=True)
    )
    lon, lat = lonlat([0, 200, 400], [300, 300, 500])
    sites = pd.DataFrame({"detector_id": names, "lon": lon, "lat": lat})
    detectors = Detectors(sites, readings, network=town)
    snapshot = Monitor.fit(detectors.between(end="2024-09-11"), effort=0.05).step(detectors)

    tab = show(combine({"Now": snapshot.explore(), "Day": detectors.explore()}))
    popup = tab.popup(0, 300)
    assert popup.startswith(f"{names[0]} State free Speed {speed[0, -1]:.1f} km/h")
    assert popup.endswith("Observed Repaired Forecast")
    tab.press("Day")
    tab.page.locator("input[type=range]").fill("32")
    assert f"Speed {speed[1, -64]:.1f} km/h" in tab.tooltip(200, 300)

    tab = show(detectors.repair(effort=0.05).explore())
    tab.page.locator("input[type=range]").fill("93")
    assert "Speed is repaired, not measured" in tab.tooltip(0, 300)
    assert "repaired" not in tab.tooltip(200, 300)


def test_small_and_empty_results_open(show, town, planner, model):
    learned = ge.Planner(town, model)
    nowhere = pd.DataFrame({"lon": [0.0, np.nan], "lat": 0.0})
    maps = {
        "Stay": planner.route(SOUTH_WEST, SOUTH_WEST).explore(),
        "Pairs": planner.pairs([SOUTH_WEST, SOUTH_WEST], [NORTH_EAST, (0, 0)]).explore(),
        "Off": planner.matrix([SOUTH_WEST], nowhere).explore(),
        "Day": learned.profile(SOUTH_WEST, NORTH_WEST, "2024-09-17", step_min=120).explore(),
        "Empty": explore(town.links[:0], column="length_m"),
        "Constant": explore(town.nodes.assign(n=3), column="n"),
        "Plain": explore(town.links),
    }
    tab = show(combine(maps, title="All", note="Simulated"))
    for name in maps:
        tab.press(name)
        assert tab.image().std() > 0
        assert "Simulated" in tab.panel


def test_folium_layers_stack_on_ours_and_ours_outlives_their_libraries(show, town):
    m = town.explore(tiles="OpenStreetMap")
    folium.Circle(lonlat(100, 100)[::-1], 30, color="#ff0000", fill=True, fill_opacity=1).add_to(m)
    tab = show(m)
    assert tab.colour(100, 100) == "#ff0000"
    assert "Local street" in tab.tooltip(0, 300)
    assert any("tile.openstreetmap.org" in url for url in tab.requests)
    tab.page.close()
    assert all("ERR_INTERNET_DISCONNECTED" in error for error in tab.errors)
    tab.errors.clear(), tab.requests.clear()


def test_a_study_shows_names_as_text_and_follows_its_controls(show, town, names):
    south = [1, 2, 3, 4]
    drives = [
        drive(town, south, seconds, at=f"2024-09-{at}")
        for seconds, at in ((15, "02 07:00"), (90, "02 08:00"), (15, "03 08:00"))
    ]
    tab = show(
        ge.studies.link_speeds(made_up_match(town, *drives), fold="week", min_passes=1).explore()
    )
    assert "Observed speeds" in tab.panel
    assert "Speed (km/h)" in tab.panel
    for block, name in enumerate(names):
        assert name in tab.tooltip(100 + 200 * block, 0)
    assert "48" in tab.tooltip(100, 0)
    early = tab.image()
    tab.page.locator("input[type=range]").fill("1")
    assert "Speed 8" in tab.tooltip(300, 0)
    assert (tab.image() != early).any()
    tab.press("Tue")
    assert "Speed 48" in tab.tooltip(100, 0)
