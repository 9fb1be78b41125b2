import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.studies import passes
from tests.builders import START, grid, link_ids, osm_network
from tests.studies.made_up import drive, matched

HOUR = pd.Timedelta("1h")


def test_speed_is_distance_over_time(town):
    drives = [drive(town, [1, 2], s, vehicle=v) for s, v in ((20, "a"), (20, "a"), (80, "b"))]
    (row,) = ge.studies.link_speeds(matched(town, *drives), period="1h").itertuples()
    assert (row.speed_kph, row.median_speed_kph) == pytest.approx((18, 36), 1e-3)
    assert (row.passes, row.vehicles, row.period_start, row.u, row.v) == (3, 2, START, 1, 2)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"share": 0.5}, "partly driven"),
        ({"wrong_way": True}, "wrong way"),
        ({"fix_gap_s": 300.0}, "over 120 s apart"),
        ({"occupied": False}, "no passenger"),
        ({"exit_time": START + pd.Timedelta("1s")}, "impossible speed"),
        ({"enter_time": pd.Series([pd.NaT], dtype=f"datetime64[us, {START.tz}]")}, "no time"),
    ],
)
def test_doubtful_passes_are_left_out_and_counted(town, fault, cause):
    bad = drive(town, [1, 2], 90, **{"occupied": True} | fault)
    seen = matched(town, drive(town, [1, 2], 20, occupied=True), bad)
    speeds = ge.studies.link_speeds(seen)
    assert speeds["passes"].tolist() == [1]
    assert [(cause in why, n) for why, n in speeds.about.left_out.items()] == [(True, 1)]
    assert ge.studies.bottlenecks(seen, min_passes=1)["lost_vehicle_h"].tolist() == [0]


def test_long_gaps_and_vacant_vehicles_can_be_let_in(town):
    sparse = [drive(town, [1, 2], 20, fix_gap_s=120.0, occupied=each) for each in (False, True)]
    assert ge.studies.link_speeds(matched(town, *sparse))["passes"].tolist() == [
        1
    ]  # usual for them
    with pytest.raises(ge.InputError, match=r"no usable passes.*max_gap_s"):
        ge.studies.link_speeds(matched(town, *sparse), max_gap_s=90)
    speeds = ge.studies.link_speeds(matched(town, *sparse), max_gap_s=150, vacant=True)
    assert speeds["passes"].tolist() == [2]


def test_an_occupied_column_that_was_never_set_hides_nothing(town):
    assert len(ge.studies.link_speeds(matched(town, drive(town, [1, 2], 20, occupied=False)))) == 1


@pytest.mark.parametrize(
    ("period", "times", "starts"),
    [
        ("1d", ["2024-09-01 21:30Z"], ["2024-09-01 21:00Z"]),
        ("6h", ["2024-03-31 04:00Z"], ["2024-03-31 03:00Z"]),
        ("3h", ["2024-03-31 01:30Z"], ["2024-03-31 01:00Z"]),  # 03:00 is skipped
        (
            "1h",
            ["2024-10-27 00:30Z", "2024-10-27 01:30Z"],
            ["2024-10-27 00:00Z", "2024-10-27 01:00Z"],
        ),
    ],
)
def test_periods_follow_the_local_clock(town, period, times, starts):
    seen = matched(town, *(drive(town, [1, 2], 20, at=time) for time in times))
    found = ge.studies.link_speeds(seen, period=period)["period_start"]
    assert found.tolist() == [*map(pd.Timestamp, starts)]
    assert str(found.dt.tz) == "Europe/Helsinki"


def test_folding_pools_summer_and_winter(town):
    seen = matched(
        town, *(drive(town, [1, 2], 20, at=f"2024-{day} 08:40") for day in ("01-15", "07-16"))
    )
    daily = ge.studies.link_speeds(seen, period="30min", fold="day")
    assert daily[["time_of_day", "passes"]].to_numpy().tolist() == [["08:30", 2]]
    assert ge.studies.link_speeds(seen, fold="week")["weekday"].tolist() == ["Mon", "Tue"]


@pytest.mark.parametrize(
    ("selection", "count"),
    [
        ({"days": "weekends"}, 48),
        ({"days": ["Tue", "friday"], "hours": (7, 9.5)}, 6),
        ({"hours": (22, 2)}, 28),
        ({"since": "2024-09-03", "until": "2024-09-03 06:00"}, 6),
    ],
)
def test_selections(town, selection, count):
    one = drive(town, [1, 2], 20)
    week = one.loc[[0] * 168].assign(enter_time=pd.date_range(START, periods=168, freq="h"))
    week["exit_time"] = week["enter_time"] + pd.Timedelta("20s")
    speeds = ge.studies.link_speeds(matched(town, week), period=None, **selection)
    assert speeds["passes"].tolist() == [count]


@pytest.mark.parametrize(
    "options",
    [
        {"period": "7h"},
        {"period": 15},
        {"fold": "year"},
        {"days": "never"},
        {"hours": 8},
        {"hour": 8},
    ],
)
def test_bad_options_are_named(town, options):
    with pytest.raises(ge.InputError, match=f"^{next(iter(options))}:"):
        ge.studies.link_speeds(matched(town, drive(town, [1, 2], 20)), **options)


@pytest.fixture(scope="module")
def varied(town):
    """One link, driven in 20 s by night and in 30 to 69 s by day, and another driven once."""
    night = [drive(town, [1, 2], 20, at=START - 6 * HOUR)] * 10
    return matched(
        town, *night, *(drive(town, [1, 2], s) for s in range(30, 70)), drive(town, [2, 3], 25)
    )


def test_reliability_takes_free_flow_from_every_hour(varied):
    busy, rare = ge.studies.reliability(varied, hours=(7, 9)).itertuples()
    mean_s, p95_s = 49.5, np.quantile(range(30, 70), 0.95)
    assert busy.travel_time_index == pytest.approx(mean_s / 20)
    assert busy.planning_time_index == pytest.approx(p95_s / 20)
    assert busy.buffer_index == pytest.approx((p95_s - mean_s) / mean_s)
    assert np.isnan(rare.buffer_index)


def test_bottlenecks_add_up_the_time_lost(varied):
    worst = ge.studies.bottlenecks(varied, fleet_share=0.1)
    assert worst["lost_vehicle_h"].tolist() == pytest.approx(
        [10 * 40 * 29.5 / 3600, np.nan], nan_ok=True
    )
    assert worst["lost_vehicle_h_per_km"][0] == pytest.approx(5 * worst["lost_vehicle_h"][0], 1e-3)
    assert worst["rank"].tolist() == [1, 2]


def test_rain_is_not_blamed_for_the_rush_hour(town):
    """Both links take twice as long at eight, when it rains most. Only one slows in rain."""
    hours = pd.date_range("2024-09-02", periods=96, freq="h", tz=town.timezone)
    is_wet = (hours.hour == 8) & (hours.day < 5) | (hours.hour == 12) & (hours.day == 2)
    rain = pd.DataFrame({"time": hours + HOUR, "rain_mm": 5.0 * is_wet})
    drives = [
        drive(town, [1, 2, 3], np.array([20, 20 + 10 * wet]) * (1 + (at.hour == 8)), at=at)
        for at, wet in zip(hours, is_wet, strict=True)
        if at.hour in (8, 12)
    ]
    late = drive(town, [1, 2], 500, at="2024-09-20 08:00")
    effect = ge.studies.rain_effect(matched(town, *drives, late), rain, min_passes=4)
    assert effect["link_id"].tolist() == link_ids(town, 1, 2, 3)[::-1]
    assert effect["slowdown_pct"].tolist() == pytest.approx([50, 0])
    assert effect["is_clear"].tolist() == [True, False]
    assert effect.about.left_out == {"passes in unknown rain": 1}
    with pytest.raises(ge.InputError, match="both dry and in 1 mm/h"):
        ge.studies.rain_effect(matched(town, late), rain)


@pytest.fixture(scope="module")
def crossing():
    """A grid whose approach from node 11 to node 12 is two links, with a driveway between."""
    nodes, ways = grid(3)
    del ways[11012]
    nodes |= {50: (150, 200), 51: (150, 150)}
    return osm_network(
        nodes, ways | {1: [11, 50], 2: [50, 12], 3: ([50, 51], {"highway": "service"})}
    )


def test_a_turn_is_charged_for_its_whole_approach(crossing):
    straight = [drive(crossing, [11, 50, 12, 13], [15, 5, 20])] * 5
    left = [drive(crossing, [11, 50, 12, 22], [35, 15, 20], share=[1, 1, 0.4])] * 5
    unusable = [
        drive(crossing, [51, 50, 12, 22], 99),
        drive(crossing, [50, 12, 22], 99),
        drive(crossing, [11, 50, 12, 22], 99, share=[0.5, 1, 1]),
        drive(crossing, [11, 50, 12, 22], 99, wrong_way=[False, False, True]),
        drive(crossing, [11, 50, 12], 99),
    ]
    delays = ge.studies.junction_delays(matched(crossing, *straight, *unusable, *left))
    found = delays[["node_id", "turn", "delay_s", "free_flow_s", "passes"]].to_numpy().tolist()
    assert found == [[12, "left", 30, 20, 5], [12, "straight", 0, 20, 5]]


def test_a_match_with_no_turn_gives_an_empty_table(town):
    delays = ge.studies.junction_delays(matched(town, drive(town, [1, 2], 20)))
    assert delays.empty
    assert "Delay at junctions" in delays.explore().get_root().render()


@pytest.mark.parametrize("study", ["link_speeds", "reliability", "bottlenecks", "junction_delays"])
def test_working_in_slices_changes_nothing(town, study, monkeypatch):
    rng = np.random.default_rng(0)
    seen = matched(
        town, *(drive(town, [1, 2, 12, 13, 14], rng.uniform(15, 60, 4)) for _ in range(25))
    )
    whole = getattr(ge.studies, study)(seen)
    monkeypatch.setattr(passes, "ROWS_AT_ONCE", 40)
    pd.testing.assert_frame_equal(getattr(ge.studies, study)(seen), whole)


def test_figures_from_too_few_passes_are_blank(town):
    seen = matched(
        town, *[drive(town, [1, 2], 20)] * 30, drive(town, [2, 3], 3), drive(town, [2, 3], 400)
    )
    for name in ("link_speeds", "reliability", "bottlenecks"):
        found = getattr(ge.studies, name)(seen).set_index("passes")
        figures = found.select_dtypes(float).drop(columns="length_m")
        assert figures.loc[2].isna().all()
        assert figures.loc[30].notna().all()


@pytest.mark.parametrize(
    ("calendar", "days", "dates"),
    [
        ({"country": "SA"}, "weekends", [20, 21, 23]),  # a Friday, a Saturday and National Day
        ({"country": "SA"}, "weekdays", [19, 22, 24]),
        ({"country": "SA"}, "holidays", [23]),
        ({"country": "SA"}, ["Mon", "Fri"], [20, 23]),
        (
            {"holidays": ["2024-09-19"], "working_days": ["2024-09-21"]},
            "weekdays",
            [20, 21, 23, 24],
        ),
    ],
)
def test_days_follow_the_networks_calendar(town, calendar, days, dates):
    network = town.with_calendar(ge.Calendar(**calendar))
    seen = matched(
        network, *(drive(town, [1, 2], 20, at=f"2024-09-{day} 00:30") for day in range(19, 25))
    )
    assert ge.studies.link_speeds(seen, days=days)["period_start"].dt.day.tolist() == dates


def test_a_holiday_stands_apart_in_a_folded_week(town):
    seen = matched(town, *(drive(town, [1, 2], 20, at=f"2024-12-{day} 08:00") for day in (18, 25)))
    assert ge.studies.link_speeds(seen, fold="week")["weekday"].tolist() == ["Wed", "Holiday"]


@pytest.mark.parametrize("by", ["link", "street"])
def test_rain_on_a_sunday_that_is_worked_is_not_blamed_for_its_rush(town, by):
    network = town.with_calendar(ge.Calendar("SA"))
    days = pd.date_range("2024-09-01 08:00", periods=14, freq="D", tz=town.timezone)
    hours = pd.date_range("2024-09-01", periods=14 * 24, freq="h", tz=town.timezone)
    rain = pd.DataFrame({"time": hours + HOUR, "rain_mm": 5.0 * (hours.day_of_week == 6)})
    drives = [drive(town, [1, 2], 20 if at.weekday() in (4, 5) else 60, at=at) for at in days]
    effect = ge.studies.rain_effect(matched(network, *drives), rain, min_passes=2, by=by)
    assert effect["slowdown_pct"].tolist() == pytest.approx([0])
