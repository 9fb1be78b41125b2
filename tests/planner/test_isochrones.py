import numpy as np
import pandas as pd
import pytest
import shapely

import geoengine as ge
from tests.builders import START, lonlat, osm_network
from tests.routing import oracle

CENTRE = (24.945, 60.170)


@pytest.mark.parametrize("direction", ["from", "to"])
def test_areas_are_nested_hold_the_roads_reached_and_few_others(helsinki, direction):
    planner = ge.Planner(helsinki)
    found = planner.isochrones(CENTRE, [3, 1.5], direction=direction)
    inner, outer = found.polygons.geometry
    assert found.polygons["minutes"].tolist() == [1.5, 3]
    assert shapely.is_valid([inner, outer]).all()
    assert outer.covers(inner)

    places = oracle.random_places(helsinki, 1500)
    ends = ([CENTRE], places) if direction == "from" else (places, [CENTRE])
    matrix = planner.matrix(*ends)
    is_put = (matrix.destinations if direction == "from" else matrix.origins).distances_m < 0.1
    durations_s, inside = (
        matrix.durations_s.ravel()[is_put],
        shapely.contains_xy(inner, *places[is_put].T),
    )
    assert inside[durations_s <= 90].all()
    assert (durations_s[inside] <= 90).mean() > 0.75


@pytest.mark.parametrize(
    ("direction", "west_m", "east_m"), [("from", 1000, 1600), ("to", 400, 1000)]
)
def test_a_one_way_road_is_cut_at_the_limit(direction, west_m, east_m):
    network = osm_network({1: (0, 0), 2: (3000, 0)}, {1: ([1, 2], {"oneway": "yes"})})
    speeds = pd.DataFrame({"link_id": [0], "speed_kph": 36})
    found = (
        ge.Planner(network)
        .with_scenario(speeds=speeds)
        .isochrones(lonlat(1000, 0), 1, direction=direction)
    )
    (link,) = found.links.itertuples()
    assert (link.offset_m, link.offset_m + link.distance_m) == pytest.approx(
        (west_m, east_m), abs=0.1
    )
    (area,) = found.geometries
    places = [lonlat(x, 0) for x in (west_m - 40, west_m, east_m, east_m + 40)]
    assert shapely.contains_xy(area, *np.transpose(places)).tolist() == [False, True, True, False]


def test_less_is_reached_at_the_peak_and_in_rain(timed):
    def reached_m(**options):
        return timed.isochrones(lonlat(0, 0), 2, **options).links["distance_m"].sum()

    assert (
        reached_m(depart="2024-09-02 03:00")
        > reached_m(depart=START)
        > reached_m(depart=START, rain_mm_h=30)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"minutes": []},
        {"minutes": [5, -1]},
        {"minutes": "5"},
        {"direction": "around"},
        {"direction": "to", "depart": START},
        {
            "rain": pd.DataFrame({"time": [START, START + pd.Timedelta("5min")], "rain_mm": 1}),
            "depart": START,
        },
    ],
)
def test_bad_options_are_refused_by_name(timed, options):
    with pytest.raises(ge.InputError, match=next(iter(options))):
        timed.isochrones(lonlat(0, 0), **options)
