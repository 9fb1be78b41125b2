import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.detectors.space import grid_cells
from geoengine.detectors.usual import fit_usual
from tests.builders import grid, link_ids, lonlat, osm_network
from tests.detectors.made_up import flows, traffic


@pytest.fixture(scope="module")
def network():
    return osm_network(*grid())


def one_detector(times, flow=None):
    flow = 50.0 + np.arange(len(times)) % 7 if flow is None else flow
    return pd.DataFrame({"detector_id": 7, "time": times, "flow": flow})


def attached(network, x, y, bearing_deg=np.nan):
    lon, lat = lonlat(x, y)
    site = pd.DataFrame({"detector_id": [7], "lon": lon, "lat": lat, "bearing_deg": bearing_deg})
    readings = one_detector(pd.date_range("2024-09-02", periods=3, freq="h"))
    return ge.Detectors(site, readings, network=network).sites.iloc[0]


@pytest.mark.parametrize(
    ("place", "nodes"),
    [
        ((160, 0, 90), (1, 2)),
        ((160, 0, 265), (2, 1)),
        ((190, 4, 180), (12, 2)),  # the nearest road runs across its bearing
        ((40, -5), (1, 2)),  # by its side of the road
        ((40, 0), (2, 1)),  # by the nearer junction
    ],
)
def test_a_site_takes_its_approach_and_that_links_node(network, place, nodes):
    site = attached(network, *place)
    assert (site["link_id"], site["node_id"]) == (*link_ids(network, *nodes), nodes[1])


@pytest.mark.parametrize(
    ("place", "why"),
    [((100, -90), "more than 50 m"), ((100, 0, 0), "its bearing"), ((np.nan,) * 2, "no coord")],
)
def test_a_site_off_the_roads_is_reported(network, place, why):
    site = attached(network, *place)
    assert pd.isna(site["link_id"])
    assert why in site["attach_status"]


def test_absent_rows_are_nan_and_the_callers_frame_is_untouched():
    given = one_detector(pd.date_range("2024-09-02", periods=6, freq="5min")).iloc[[4, 0, 1, 5, 1]]
    before = given.copy()
    readings = ge.Detectors(None, given).readings
    np.testing.assert_equal(readings["flow"].to_numpy(), [50, 51, np.nan, np.nan, 54, 55])
    assert readings["flag"].tolist() == ["", "", "missing", "missing", "", ""]
    assert readings["detector_id"].tolist() == [7] * 6
    pd.testing.assert_frame_equal(given, before)


def test_ordinary_traffic_and_quiet_nights_are_not_flagged():
    sites, readings = traffic(period_min=5, days=4)
    quiet = np.random.default_rng(0).poisson(readings["flow"] ** 2 / 30_000)
    assert (ge.Detectors(sites, readings.assign(flow=quiet)).readings["flag"] == "").all()


@pytest.mark.parametrize(
    ("name", "rows", "value", "flag"),
    [
        ("flow", slice(20, 20), -1, "impossible"),
        ("flow", slice(20, 20), 9999, "impossible"),
        ("speed_kph", slice(20, 20), 400, "impossible"),
        ("occupancy", slice(20, 20), 1.5, "impossible"),
        ("flow", slice(20, 31), 77, "stuck"),
        ("flow", slice(20, 31), 0, "stuck"),
        ("speed_kph", slice(20, 40), 50, "stuck"),
    ],
)
def test_faults_are_flagged_and_blanked(name, rows, value, flag):
    sites, readings = traffic()
    readings.loc[rows, name] = value
    found = ge.Detectors(sites, readings).readings
    assert found.index[found["flag"] == flag].equals(readings.loc[rows].index)
    assert found.index[found[name].isna()].equals(readings.loc[rows].index)


def test_zeros_in_the_hour_that_clocks_skip_are_false(network):
    times = pd.date_range("2024-03-31", periods=24, freq="15min")
    readings = one_detector(times, np.where(times.hour == 3, 0, 5.0 + times.minute))
    site = pd.DataFrame({"detector_id": [7], "lon": 24.94, "lat": 60.17})
    found = ge.Detectors(site, readings).readings
    assert ((found["flag"] == "clock change") == (times.hour == 3)).all()
    on_the_roads = ge.Detectors(site, readings, network=network).readings
    assert (len(on_the_roads), on_the_roads["flow"].min()) == (20, 5)


def test_the_hour_that_occurs_twice_keeps_both_readings():
    times = pd.date_range("2024-10-27", periods=8, freq="h", tz="Europe/Helsinki")
    site = pd.DataFrame({"detector_id": [7], "lon": 24.94, "lat": 60.17})
    found = ge.Detectors(site, one_detector(times.tz_localize(None))).readings
    pd.testing.assert_frame_equal(found.iloc[:, :3], one_detector(times), check_dtype=False)


def test_hours_that_are_never_listed_are_not_gaps():
    sites, readings = flows()
    daytime = readings[readings["time"].dt.hour.between(10, 20)]
    assert len(ge.Detectors(sites, daytime).readings) == len(daytime)


def test_a_slot_that_is_absent_by_chance_is_a_gap():
    _, readings = flows(count=1, days=3, period_min=60)
    lost = (readings["time"].dt.hour == 5) | (readings.index % 7 == 3)
    assert len(ge.Detectors(None, readings[~lost]).readings) == 72


def test_resampling_sums_flows_and_weighs_speeds():
    readings = one_detector(
        pd.date_range("2024-09-02", periods=4, freq="30min"), [10, 30, 5, np.nan]
    )
    found = (
        ge.Detectors(None, readings.assign(speed_kph=[20, 60, 50, np.nan])).resample("1h").readings
    )
    np.testing.assert_equal(found[["flow", "speed_kph"]].to_numpy(), [[40, 50], [np.nan] * 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: pd.concat([r, r[:1].assign(flow=1)]), "two values of flow"),
        (lambda r: pd.concat([r, r[:1].assign(time=pd.Timestamp("1970"))]), "stray date"),
        (
            lambda r: r[(r["detector_id"] != "002") | (r["time"].dt.minute == 0)],
            "002 reports every 3600",
        ),
        (lambda r: r.assign(detector_id="x" + r["detector_id"]), "none of its ids"),
        (lambda r: r[:0], "no readings"),
    ],
)
def test_tables_that_cannot_be_used(change, message):
    sites, readings = flows()
    with pytest.raises(ge.InputError, match=message):
        ge.Detectors(sites, change(readings))


def test_morans_i_matches_the_formula():
    sites, readings = flows(count=9, days=1)
    values = np.random.default_rng(0).normal(100, 9, 9).cumsum()
    sites["lon"], sites["lat"] = lonlat(np.arange(9.0) ** 2 * 50, np.zeros(9))
    weights = np.zeros((9, 9))
    weights[range(9), [1, *range(8)]] = 1
    z = values - values.mean()
    frames = np.outer(values, 1 + np.arange(48) / 100).ravel()
    found = ge.Detectors(sites, readings.assign(flow=frames)).moran_i(neighbours=1)
    assert found == pytest.approx(z @ weights @ z / (z @ z))


def test_the_grid_is_in_spatial_order():
    sites = pd.DataFrame({"lon": [1, 0, 1, 0, np.nan], "lat": [0, 0, 1, 1, np.nan]})
    assert grid_cells(sites[:4])[0].tolist() == [3, 2, 1, 0]
    assert grid_cells(sites)[1] == 3


def placed(lon, lat, **columns):
    sites = pd.DataFrame({"detector_id": range(len(lon)), "lon": lon, "lat": lat, **columns})
    times = pd.date_range("2024-09-02", periods=3, freq="h")
    return sites, pd.concat(one_detector(times).assign(detector_id=at) for at in range(len(lon)))


def test_a_given_link_is_kept_and_checked(network):
    (far,), (near,) = link_ids(network, 12, 11), link_ids(network, 1, 2)
    places = lonlat(np.array([50.0, 50.0, np.nan]), np.array([-3.0, -3.0, np.nan]))
    sites = ge.Detectors(*placed(*places, link_id=[far, None, far]), network=network).sites
    assert sites["link_id"].tolist() == [far, near, far]
    assert sites["offset_m"].tolist() == pytest.approx([150, 50, 100], abs=1)
    with pytest.raises(ge.InputError, match="no link of the network"):
        ge.Detectors(*placed(*places, link_id=[far, 10**6, far]), network=network)
    with pytest.raises(ge.InputError, match="another network"):
        ge.Detectors(*placed(places[0] + 0.1, places[1], link_id=far), network=network)


@pytest.mark.parametrize("shift_m", [(110, 185), (-130, 0)])
def test_sites_with_a_steady_offset_are_refused_and_scattered_ones_are_not(helsinki, shift_m):
    rng, nodes = np.random.default_rng(0), helsinki.graph.nodes
    chosen = rng.choice(len(nodes.lon), 30)

    def attach(east_m, north_m):
        moved = nodes.lon[chosen] + east_m / 55_400, nodes.lat[chosen] + north_m / 111_400
        return ge.Detectors(*placed(*moved), network=helsinki)

    with pytest.raises(ge.InputError, match="crs option"):
        attach(*shift_m)
    attach(*rng.normal(0, 60, (2, 30)))


@pytest.mark.parametrize(
    ("place", "calendar", "days_off"),
    [
        ((46.7, 24.7), None, [20, 21, 23]),  # Riyadh: Friday, Saturday and National Day
        ((24.94, 60.17), None, [21, 22]),
        ((24.94, 60.17), ge.Calendar(weekend="Thu,Fri", holidays="2024-09-24"), [19, 20, 24]),
    ],
)
def test_the_usual_value_follows_the_calendar(place, calendar, days_off):
    times = pd.date_range("2024-08-22", "2024-09-24 23:00", freq="h")
    weekend = [pd.Timestamp(2024, 9, day).day_of_week for day in days_off[:2]]
    flow = np.where(times.day_of_week.isin(weekend), 100.0, 400.0) + np.arange(len(times)) % 7
    site = pd.DataFrame({"detector_id": [7], "lon": place[0], "lat": place[1]})
    readings = one_detector(times, np.where(times < "2024-09-19", flow, np.nan))
    panel = ge.Detectors(site, readings, calendar=calendar).panel
    noons = fit_usual(panel.values["flow"], panel.clock)[1][12::24, 0][-6:]
    assert noons == pytest.approx([103 if day in days_off else 403 for day in range(19, 25)], abs=9)
