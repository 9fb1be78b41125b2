"""Cleaning, splitting into trips, and crossing times."""

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import START, along, trace

STREET = [(x, 0) for x in range(50, 1000, 100)]


def seconds(times):
    return (times - START).dt.total_seconds().tolist()


def reasons(matched):
    return matched.paths["split_reason"].tolist()


def test_steady_driving_shares_time_by_distance(town):
    links = ge.match(town, trace([(100, 0), (700, 0)], step_s=60)).links
    assert seconds(links["enter_time"]) == pytest.approx([0, 10, 30, 50], abs=0.3)
    assert seconds(links["exit_time"]) == pytest.approx([10, 30, 50, 60], abs=0.3)
    assert links["speed_kph"].tolist() == pytest.approx([36] * 4, abs=1)
    assert links["fix_gap_s"].tolist() == [60] * 4


@pytest.mark.parametrize("reported", [True, False])
def test_wait_at_a_red_light_stays_before_the_junction(town, reported):
    # It stands 10 m before the node until 49 s, and is 70 m past it at 60 s.
    fixes = trace([(40, 0), (190, 0), (190, 0), (270, 0), (470, 0)], step_s=20)
    fixes = fixes.assign(speed_kph=[36, 0, 0, 36, 36.0]) if reported else fixes
    crossing = seconds(ge.match(town, fixes).links["exit_time"])[0]
    assert crossing == pytest.approx(52.5, abs=2.5 if reported else 5)  # by distance: 42.5


def test_stop_after_the_junction_is_not_charged_before_it(town):
    fixes = trace([(0, 0), (180, 0), (260, 0), (260, 0)], step_s=20, speed_kph=[32, 32, 0, 0.0])
    assert seconds(ge.match(town, fixes).links["exit_time"])[0] == pytest.approx(22.5, abs=1)


@pytest.mark.parametrize("wrong_kph", [0.0, 10.0])
def test_speeds_that_contradict_the_distance_are_not_believed(town, wrong_kph):
    plain = ge.match(town, trace(STREET)).links
    assert ge.match(town, trace(STREET, speed_kph=wrong_kph)).links.equals(plain)


def test_links_join_and_times_never_run_backwards(town, taxis):
    rng = np.random.default_rng(0)
    wild = taxis.assign(
        lon=taxis["lon"] + rng.standard_cauchy(len(taxis)) * 1e-4,
        speed_kph=rng.uniform(0, 50, len(taxis)),
    )
    matched = ge.match(town, wild)
    links = matched.links.join(town.links[["u", "v", "length_m"]], on="link_id")
    links["start"] = links["u"].where(~links["wrong_way"], links["v"])
    links["end"] = links["v"].where(~links["wrong_way"], links["u"])
    assert (links["exit_time"] >= links["enter_time"]).all()
    assert links["share"].between(0, 1, inclusive="right").all()
    for path_id, path in links.groupby("path_id"):
        assert path["end"].tolist()[:-1] == path["start"].tolist()[1:]
        assert path["exit_time"].tolist()[:-1] == path["enter_time"].tolist()[1:]
        assert path["share"] @ path["length_m"] == pytest.approx(
            matched.paths["distance_m"][path_id], abs=0.1
        )


def test_long_gap_splits_and_is_reported(town):
    matched = ge.match(
        town, trace(STREET, seconds=[0, 10, 20, 30, 40, 3000, 3010, 3020, 3030, 3040])
    )
    assert reasons(matched) == ["start", "gap"]
    assert matched.points["trip_id"].tolist() == [0] * 5 + [1] * 5


def test_slow_first_step_keeps_the_first_fix_unless_asked(town):
    fixes = trace(STREET, seconds=[0, *range(77, 167, 10)])
    assert set(ge.match(town, fixes).points["match_status"]) == {"matched"}
    assert ge.match(town, fixes, max_gap_s=60).points["match_status"][0] == "too_short"


def test_five_minute_steps_are_no_gaps(town):
    fixes = trace([(100, 0), (900, 0), (1000, 500), (1000, 900)], seconds=[0, 300, 900, 1200])
    assert reasons(ge.match(town, fixes)) == ["start"]


def test_identical_fixes_without_a_gap_do_not_split(town):
    assert reasons(ge.match(town, trace(STREET[:4] + [STREET[4]] * 20 + STREET[5:]))) == ["start"]


def test_parking_splits_and_its_time_is_on_no_link(town):
    fixes = trace(STREET[:4] + [STREET[4]] * 90 + STREET[5:], noise_m=6)
    matched = ge.match(town, fixes)
    assert reasons(matched) == ["start", "parked"]
    assert (matched.points["match_status"] == "parked").sum() > 80
    assert (matched.links["exit_time"] - matched.links["enter_time"]).max().seconds < 60
    assert reasons(ge.match(town, fixes, parked_s=1000)) == ["start"]


def test_change_of_occupancy_splits(town):
    matched = ge.match(town, trace(STREET, occupied=[True] * 5 + [False] * 5))
    assert reasons(matched) == ["start", "occupied"]
    assert matched.links.groupby("path_id")["occupied"].agg(set).tolist() == [{True}, {False}]


def test_trip_id_splits_also_when_it_returns(town):
    paths = ge.match(town, trace(STREET, trip_id=list("aaabbbbaaa"))).paths
    assert paths["trip_id"].tolist() == ["a", "b", "a"]


def test_trips_of_one_vehicle_that_overlap_in_time_stay_apart(town):
    other = trace([(x, 600) for x, _ in STREET], trip_id="b")
    paths = ge.match(town, pd.concat([trace(STREET, trip_id="a"), other])).paths
    assert paths["distance_m"].tolist() == pytest.approx([900, 900], abs=1)


def test_duplicate_inherits_the_match_of_its_twin(town):
    fixes = trace(STREET)
    matched = ge.match(town, pd.concat([fixes, fixes.iloc[[3, -1]]]))
    assert matched.points["match_status"].tolist()[-2:] == ["duplicate"] * 2
    assert (
        matched.points["offset_m"].tolist()[-2:] == matched.points["offset_m"].iloc[[3, 9]].tolist()
    )
    assert matched.links.equals(ge.match(town, fixes).links)


def test_equal_times_at_two_places_give_no_infinite_speed(town):
    links = ge.match(town, trace(STREET[:5], seconds=[0, 10, 10, 30, 40])).links
    assert links["speed_kph"].between(10, 80).all()


def test_every_row_comes_back_with_its_reason(town):
    fixes = trace(along([(20, 0), (980, 0)], 60), step_s=6, speed_kph=36.0, valid=True, note="x")
    fixes.index = [f"r{row}" for row in range(len(fixes))]
    faults = {
        "r1": ("valid", False, "invalid"),
        "r3": ("time", pd.NaT, "bad_time"),
        "r5": ("lat", np.nan, "bad_position"),
        "r7": ("speed_kph", 900, "absurd_speed"),
        "r9": ("lat", 61.0, "jump"),
        "r11": ("vehicle_id", None, "no_vehicle"),
    }
    for row, (column, value, _) in faults.items():
        fixes.loc[row, column] = value
    before = fixes.copy()
    points = ge.match(town, fixes).points
    unused = points[points["match_status"] != "matched"]
    assert unused["match_status"].to_dict() == {row: fault[2] for row, fault in faults.items()}
    assert unused[["link_id", "offset_m", "confidence"]].isna().all(axis=None)
    assert points.index.equals(fixes.index)
    assert set(points["note"]) == {"x"}
    points.loc["r0", "lon"] = 0
    assert fixes.equals(before)


def test_times_with_no_zone_are_local(town):
    fixes = trace(STREET)
    naive = fixes.assign(time=fixes["time"].dt.tz_localize(None))
    assert ge.match(town, naive).links.equals(ge.match(town, fixes).links)


@pytest.mark.parametrize("unit", ["s", "ms"])
def test_epoch_seconds_and_milliseconds(town, unit):
    fixes = trace(STREET)
    epoch = fixes.assign(time=fixes["time"].dt.as_unit(unit).astype("int64"))
    assert ge.match(town, epoch).links.equals(ge.match(town, fixes).links)


@pytest.mark.parametrize("time", [pd.NaT, START])
@pytest.mark.parametrize("spacing_m", [10, 90, 350])
def test_trace_with_no_times_is_matched_in_the_order_of_its_rows(town, time, spacing_m):
    timed = trace(
        along([(950, 600), (400, 600), (400, 0), (50, 0)], spacing_m), step_s=spacing_m / 9
    )
    untimed = timed.assign(
        vehicle_id="untimed", time=pd.Series(time, timed.index, timed["time"].dtype)
    )
    matched = ge.match(town, pd.concat([untimed, timed]))
    with_times, without = (rows for _, rows in matched.links.groupby("vehicle_id"))
    assert without["link_id"].tolist() == with_times["link_id"].tolist()
    assert without[["enter_time", "exit_time", "speed_kph", "fix_gap_s"]].isna().all(axis=None)
    assert with_times["speed_kph"].notna().all()
    assert set(matched.points["match_status"]) == {"matched"}
    assert "no times: 1 path" in str(matched.summary)
