import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.studies.streets import Grouping
from geoengine.studies.zones import ENDS
from tests.builders import START, grid, link_ids, lonlat, osm_network, osm_xml
from tests.routing.made_up import MadeUpModel


def scattered(network, count, seed=0):
    west, south, east, north = network.bounds
    return np.random.default_rng(seed).uniform((west, south), (east, north), (count, 2))


@pytest.fixture(scope="module")
def timed(helsinki):
    return ge.Planner(helsinki, MadeUpModel(helsinki))


@pytest.mark.parametrize("is_closed", [False, True])
def test_accessibility_counts_what_the_matrix_reaches(helsinki, timed, is_closed):
    planner = timed.with_scenario(closed=range(0, 1600, 15)) if is_closed else timed
    spots = np.vstack([helsinki.nodes[["lon", "lat"]], scattered(helsinki, 300), [[0, 0]]])
    places = pd.DataFrame(spots[::2], columns=["lon", "lat"]).assign(
        jobs=lambda each: each.index % 7
    )
    found = ge.studies.accessibility(
        planner, places, origins=spots, minutes=[0.05, 1, 4], rain_mm_h=[0, 8], weight="jobs"
    )
    for (mm_h, minutes), case in found.groupby(["rain_mm_h", "minutes"]):
        within = planner.matrix(spots, places, rain_mm_h=mm_h).durations_s <= 60 * minutes
        assert case["reachable"].tolist()[:-1] == (within @ places["jobs"]).tolist()[:-1]
        assert np.isnan(case["reachable"].iloc[-1])


def test_accessibility_by_hour(helsinki, timed):
    places, night = scattered(helsinki, 200), START - pd.Timedelta("5h")
    options = {"minutes": 3, "depart": [night, START]}
    held = ge.studies.accessibility(timed, places, **options)
    exact = ge.studies.accessibility(timed, places, exact=True, **options)
    matrix = timed.matrix(helsinki.nodes, places, depart=[night, START])
    assert exact["reachable"].tolist() == (matrix.durations_s <= 180).sum(axis=2).T.ravel().tolist()
    assert held["node_id"].unique().tolist() == helsinki.nodes.index.tolist()
    assert (held["reachable"] - exact["reachable"]).abs().sum() < 0.005 * exact["reachable"].sum()
    by_hour = held.groupby("depart")["reachable"].mean()
    assert by_hour[START] < 0.8 * by_hour[night]


def test_accessibility_refuses_bad_places(town):
    planner, (lon, lat) = ge.Planner(town), lonlat(100, 0)
    with pytest.raises(ge.InputError, match="places: none is on the network"):
        ge.studies.accessibility(planner, [(lat, lon)])
    places = pd.DataFrame({"lon": lon, "lat": lat, "jobs": [1, None]})
    with pytest.raises(ge.InputError, match="jobs: row 1"):
        ge.studies.accessibility(planner, places, weight="jobs")


@pytest.mark.parametrize("depart", [None, START, "each"])
def test_loads_are_the_sum_of_the_routes(helsinki, timed, depart):
    od = pd.DataFrame(scattered(helsinki, 60).reshape(-1, 4), columns=ENDS).assign(cars=range(30))
    times = [depart] * 30
    if depart == "each":
        times = od["depart"] = pd.date_range(START, periods=30, freq="5h")[::-1]
    expected = np.zeros(len(helsinki.links))
    for cars, (ends, time) in enumerate(zip(od[ENDS].to_numpy(), times, strict=True)):
        route = timed.route(ends[:2], ends[2:], depart=time, rain_mm_h=5)
        np.add.at(expected, route.link_ids, cars * route.link_shares)
    loads = ge.studies.link_loads(
        timed, od, trips="cars", depart=None if "depart" in od else depart, rain_mm_h=5
    )
    assert dict(zip(loads["link_id"], loads["trips"], strict=True)) == pytest.approx(
        {link: load for link, load in enumerate(expected) if load}
    )


@pytest.fixture(scope="module")
def river():
    """A street from 1 to 4, whose middle can be bypassed through 5, and a lane from 4 to 6."""
    nodes = {1: (0, 0), 2: (200, 0), 3: (400, 0), 4: (600, 0), 5: (300, 300), 6: (1600, 0)}
    return osm_network(nodes, {1: [1, 2], 2: [2, 3], 3: [3, 4], 4: [2, 5, 3], 5: [4, 6]})


@pytest.fixture(scope="module")
def demand():
    spots = {
        "west": (100, 0),
        "bank": (150, 0),
        "bridge": (280, 0),
        "east": (500, 0),
        "far": (1500, 0),
    }
    zones = pd.DataFrame(
        [(id_, *lonlat(*xy)) for id_, xy in spots.items()], columns=["id", "lon", "lat"]
    )
    ends = ["east", "bank", "bridge", "far"]
    return {
        "zones": zones,
        "od": pd.DataFrame({"origin_id": "west", "destination_id": ends, "trips": [10, 2, 3, 4]}),
    }


def test_a_closure_by_pair(river, demand):
    impact = ge.studies.closure_impact(
        ge.Planner(river), closed={"osm_way_id": [2, 5]}, by="pair", **demand
    )
    assert impact["outcome"].tolist() == ["slower", "unchanged", "end moved", "cut off"]
    assert impact["extra_m"].tolist() == pytest.approx(
        [2 * np.hypot(100, 300) - 200, 0, np.nan, np.nan], 1e-3, nan_ok=True
    )
    assert impact.about.totals == pytest.approx(
        {"trips slower": 10, "trips cut off": 4, "extra vehicle-hours": impact["extra_s"][0] / 360}
    )


def test_a_closure_by_link(river, demand):
    bridge = river.links.query("osm_way_id == 2")["link_id"].tolist()
    od = demand["od"].head(2)
    impact = ge.studies.closure_impact(ge.Planner(river), od, closed=bridge, zones=demand["zones"])
    assert impact.groupby("osm_way_id")["trips_change"].sum().to_dict() == {
        1: 0,
        2: -10,
        3: 0,
        4: 10,
    }
    assert sorted(impact.query("is_closed")["link_id"]) == bridge


def test_bad_demand_is_refused(river, demand):
    planner, od, zones = ge.Planner(river), demand["od"], demand["zones"]
    for options, cause in (
        ({"od": od}, "give the zones"),
        ({"od": od, "zones": zones.head(4)}, "far is not among"),
        ({"od": od.assign(trips=-1), "zones": zones}, "trips: row 0"),
        ({"od": od.drop(columns="trips"), "zones": zones}, "no column 'trips'"),
        ({"od": od, "zones": zones.assign(lon=0.0)}, "no pair has both ends"),
    ):
        with pytest.raises(ge.InputError, match=cause):
            ge.studies.link_loads(planner, **options)


def test_osrm_speeds_name_every_segment(river, tmp_path):
    speeds = pd.DataFrame({"osm_way_id": [4], "speed_kph": 17})
    planner = ge.Planner(river).with_scenario(speeds=speeds, closed=link_ids(river, 1, 2))
    assert ge.studies.write_osrm_speeds(planner, tmp_path / "speeds.csv") == 12
    lines = set((tmp_path / "speeds.csv").read_text().splitlines())
    assert {"2,5,17", "5,3,17", "3,5,17", "5,2,17", "1,2,0"} < lines


def test_osrm_speeds_follow_the_hour_and_the_rain(timed, tmp_path):
    def mean_kph(**options):
        ge.studies.write_osrm_speeds(timed, tmp_path / "speeds.csv", **options)
        return np.loadtxt(tmp_path / "speeds.csv", delimiter=",")[:, 2].mean()

    assert (
        mean_kph(depart="2024-09-02 03:00")
        > mean_kph(depart=START)
        > mean_kph(depart=START, rain_mm_h=20)
    )


@pytest.mark.parametrize(("by", "depart"), [("link", None), ("link", START), ("street", None)])
def test_critical_links_equal_closure_impact(helsinki, timed, by, depart):
    inland = np.random.default_rng(0).uniform((24.939, 60.165), (24.952, 60.172), (120, 2))
    od = pd.DataFrame(inland.reshape(-1, 4), columns=ENDS).assign(trips=range(60))
    found = ge.studies.critical_links(timed, od, top=6, by=by, depart=depart)
    busiest = ge.studies.link_loads(timed, od, by=by, depart=depart).head(6)
    assert set(found[f"{by}_id"]) == set(busiest[f"{by}_id"])
    assert found["extra_vehicle_h"].is_monotonic_decreasing
    assert found["extra_vehicle_h"][0] > 0
    of_link = Grouping(helsinki, by).of_link
    for _, row in found.iterrows():
        closed = np.flatnonzero(of_link == row[f"{by}_id"])
        totals = ge.studies.closure_impact(timed, od, closed=closed, depart=depart).about.totals
        ours = row[["trips_slower", "trips_cut_off", "extra_vehicle_h"]].tolist()
        assert ours == pytest.approx(list(totals.values()))


def test_a_critical_link_that_cuts_trips_off(river, demand):
    found = ge.studies.critical_links(ge.Planner(river), **demand).set_index(["u", "v"])
    assert found.loc[(2, 3), ["trips", "trips_slower"]].tolist() == pytest.approx([15.2, 17], 1e-2)
    assert found.loc[(3, 4), "trips_cut_off"] + found.loc[(3, 4), "trips_moved"] == 14


def test_accessibility_by_car_bike_and_on_foot(tmp_path):
    nodes, ways = grid(4)
    ways |= {1: ([1, 12], {"highway": "footway"}), 2: ([12, 23], {"highway": "cycleway"})}
    (tmp_path / "map.osm").write_text(osm_xml(nodes, ways))
    kinds = ("drive", "bike", "walk")
    planners = [
        ge.Planner(ge.Network.from_osm(tmp_path / "map.osm", network_type=kind)) for kind in kinds
    ]
    places = planners[0].network.nodes
    found = ge.studies.accessibility(planners, places, minutes=[1.5, 4])
    for planner in planners:
        own = found[(found["mode"] == planner.vehicle.kind) & (found["minutes"] == 4)]
        assert (
            own["reachable"].tolist()
            == (planner.matrix(places).durations_s <= 240).sum(axis=1).tolist()
        )
    car, bike, walk = found.groupby("mode")["reachable"].mean()
    assert car > bike > walk
    assert (
        '"label":"Mode","kind":"switch","options":["car","bike","walk"]'
        in found.explore().get_root().render()
    )
