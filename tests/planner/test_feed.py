import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.planner.feed import Feed
from tests.builders import grid, lonlat, osm_network

NOW_S = pd.Timestamp("2024-09-05 12:01:10", tz="Europe/Helsinki").timestamp()
ENDS = lonlat(10, 0), lonlat(190, 0)
NEAR, FAR = (dict(zip(("lon", "lat"), lonlat(*at), strict=True)) for at in ((0, 0), (9000, 0)))


@pytest.fixture(scope="module")
def plain():
    return ge.Planner(osm_network(*grid()))


def seconds(feed, time_s):
    planner, rain = feed.present
    return planner.route(
        *ENDS, depart=pd.Timestamp(time_s, unit="s", tz="UTC"), rain=rain
    ).duration_s


def row(after_s, mm_h, **more):
    return {"time": after_s, "rain_mm_h": mm_h, **more}


@pytest.mark.parametrize(
    ("rows", "clock_s", "mm_h"),
    [
        ([row(0, 30, gauge_id="a", **NEAR), row(60, 0, gauge_id="b", **FAR)], 60, 30),
        ([row(0, 30, **NEAR), row(900, 0, **FAR)], 900, 30),
        ([row(0, 30), row(60, 0, gauge_id="b", **FAR)], 60, 30),
        ([row(0, 30), row(1800, 0)], 0, 30),
        ([row(0, 30), row(3600, 0), row(7200, 0)], 0, 30),
        ([row(0, 30), row(3 * 3600, 0)], 0, 30),
        ([row(0, 0), row(3600, 8), row(7200, 0)], 0, None),
        ([row(0, 30), row(60, 0)], 60, 0),
        ([row(0, 0), row(60, 30)], 60, 30),
        ([row(0, 30), row(0, 4)], 0, 4),
        ([row(0, 30), row(60, -1), row(70, 9999)], 70, 30),
        ([{"time": 0, "rain_mm": 3}], 0, 3),
        ([{"time": 0, "rain_mm": 3}, {"time": 600, "rain_mm": 2}], 600, 12),
        ([{"time": 0, "rain_mm": 3}, row(600, 7, gauge_id=1)], 600, 5),
    ],
)
def test_rain_posted_a_row_at_a_time(plain, rows, clock_s, mm_h):
    feed = Feed(plain)
    for each in rows:
        columns = {name: [value] for name, value in each.items()} | {"time": [NOW_S + each["time"]]}
        feed.push_rain(columns, clock_s=NOW_S + clock_s)
    for later_s, expected in {0: mm_h or 0, 900: 8 if mm_h is None else mm_h, 5 * 3600: 0}.items():
        steady_s = plain.route(*ENDS, rain_mm_h=expected).duration_s
        assert seconds(feed, NOW_S + clock_s + later_s) == pytest.approx(steady_s, abs=0.01)


def history(scale):
    times = pd.date_range("2024-09-02", "2024-09-05 11:55", freq="5min")
    occupancy = np.random.default_rng(0).uniform(0.05, 0.07, len(times)) * scale
    site = pd.DataFrame({"detector_id": [7], "bearing_deg": 90})
    site["lon"], site["lat"] = lonlat(100, 0)
    return site, pd.DataFrame({"detector_id": 7, "time": times, "occupancy": occupancy})


def post(feed, period, occupancy):
    time_s = NOW_S - 70 + 300 * period
    report = feed.push_readings({"detector_id": [7], "time": [time_s], "occupancy": [occupancy]})
    return report["dropped"], seconds(feed, time_s + 300)


def test_occupancy_is_posted_in_the_unit_of_the_history(plain):
    tables = history(1), history(100), ge.read_detectors(history(100)[1], sites=history(100)[0])
    shares, *percents = (Feed(plain, detectors=ge.Detectors(*each)) for each in tables)
    for period, share in enumerate([0.06, 0.008, 0.5, *np.linspace(0.05, 0.07, 12)]):
        _, expected_s = post(shares, period, share)
        for feed in percents:
            assert post(feed, period, 100 * share) == ({}, pytest.approx(expected_s, rel=1e-4))
    assert expected_s == pytest.approx(plain.route(*ENDS).duration_s, rel=0.05)
    assert post(shares, 15, 45)[0] == {"impossible": 1}


def test_readings_a_row_at_a_time_equal_one_table_through_six_weeks(plain):
    site, past = history(1)
    periods = np.append(np.arange(0, 42 * 288, 144), 42 * 288)
    values = np.append(np.random.default_rng(1).uniform(0.05, 0.07, len(periods) - 1), 0.4)
    feed = Feed(plain, detectors=ge.Detectors(site, past))
    for period, value in zip(periods, values, strict=True):
        _, found_s = post(feed, period, value)
    times = pd.Timestamp("2024-09-05 12:00") + pd.to_timedelta(5 * periods, unit="min")
    posted = pd.DataFrame({"detector_id": 7, "time": times, "occupancy": values})
    whole = ge.Detectors(site, pd.concat([past, posted]), period="5min")
    live = plain.with_live(detectors=whole, now=times[-1] + pd.Timedelta("5min"))
    assert found_s == pytest.approx(live.route(*ENDS).duration_s, rel=1e-4)
    assert found_s > 1.3 * plain.route(*ENDS).duration_s
    again = Feed(plain, detectors=ge.Detectors(site, past))
    again.restore(feed.pack())
    assert seconds(again, NOW_S - 70 + 300 * (periods[-1] + 1)) == found_s
    assert post(feed, 0, 0.06)[0] == {"late": 1}
    with pytest.raises(ge.InputError, match="newer past readings"):
        post(feed, 90 * 288, 0.06)


def test_too_many_gauges_are_refused_and_change_nothing(plain):
    feed = Feed(plain)
    with pytest.raises(ge.InputError, match="1,001 gauges"):
        feed.push_rain({"time": [NOW_S] * 1001, "rain_mm_h": [1] * 1001, "gauge_id": range(1001)})
    assert (feed.present.rain, feed.sources) == (None, {})
