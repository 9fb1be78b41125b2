import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.studies import passes
from tests.studies.made_up import matched, traffic

SPLIT = "2024-09-09"  # a Monday, after a week


def test_a_placebo_marks_nothing_though_whole_days_differ(town):
    """Pass by pass, these days' own levels would make most links look changed."""
    found = ge.studies.compare(matched(town, traffic(town, day_spread=0.15)), split=SPLIT)
    assert len(found) == 80
    assert not found["is_clear"].any()
    assert ((found["low_pct"] < 0) & (found["high_pct"] > 0)).mean() > 0.9


def test_a_planted_slowdown_is_found_and_measured(town):
    def factor(link, time):
        return np.where((link < 20) & (time.day >= 9), 1.25, 1)

    found = ge.studies.compare(matched(town, traffic(town, factor)), split=SPLIT)
    clear = found[found["is_clear"]]
    assert (clear["link_id"] < 20).sum() >= 18
    assert (clear["link_id"] >= 20).sum() <= 2
    assert found.query("link_id < 20")["change_pct"].mean() == pytest.approx(25, abs=2)
    assert found.about.totals["clearly slower"] == (clear["change_pct"] > 0).sum()


@pytest.mark.parametrize("by", ["link", "street"])
def test_other_hours_days_and_rain_are_no_change(town, by):
    """After, far more of the passes fall in the peak, on working days and in rain."""
    hours = pd.date_range("2024-09-01", "2024-09-17", freq="h", tz=town.timezone)
    wet_days = [3, 9, 10, 11, 12]
    rain = pd.DataFrame(
        {"time": hours + pd.Timedelta("1h"), "rain_mm": 6.0 * hours.day.isin(wet_days)}
    )

    def factor(_, time):
        return (1 + (time.hour == 8)) * (1 + (time.day_of_week < 5)) * (1 + time.day.isin(wet_days))

    rows = traffic(town, factor, day_spread=0, pass_spread=0)
    time = rows["enter_time"].dt
    rows = rows[(time.day < 9) | (time.hour == 8) & (time.day_of_week != 5)]
    before, after = (matched(town, side) for _, side in rows.groupby(time.day >= 9))
    found = ge.studies.compare(before, after, rain=rain, by=by)
    assert found["change_pct"].abs().max() < 1e-3
    assert ge.studies.compare(before, after, by=by)["change_pct"].min() > 10


def test_the_interval_is_the_jackknifes(town):
    from scipy import stats

    rows = traffic(town, day_spread=0.2).query("link_id == 3")
    time = rows["enter_time"].dt
    rows = rows.assign(
        day=time.day, hour=time.hour, kind=time.day_of_week.clip(4), after=time.day >= 9
    )
    rows["log_s"] = np.log((rows["exit_time"] - rows["enter_time"]).dt.total_seconds())

    def change(rows):
        cells = rows.pivot_table("log_s", ["hour", "kind"], "after", ["mean", "count"]).dropna()
        return np.average(
            cells["mean"].diff(axis=1)[True], weights=1 / (1 / cells["count"]).sum(axis=1)
        )

    without = np.array([change(rows[rows["day"] != day]) for day in range(2, 16)])
    margin = stats.t.ppf(0.975, 12) * np.sqrt(13 / 14 * ((without - change(rows)) ** 2).sum())
    (found,) = ge.studies.compare(matched(town, rows), split=SPLIT).itertuples()
    expected = 100 * np.expm1(change(rows) + np.array([-margin, 0, margin]))
    assert [found.low_pct, found.change_pct, found.high_pct] == pytest.approx(expected)


def test_one_day_or_few_passes_prove_nothing(town):
    seen = matched(town, traffic(town, lambda _, time: 1 + (time.day >= 9)))
    one_day = ge.studies.compare(seen, split=SPLIT, days="Mon", min_passes=5)
    assert one_day["change_pct"].min() > 30
    assert one_day["low_pct"].isna().all()
    few = ge.studies.compare(seen, split=SPLIT, min_passes=1000)
    assert few["change_pct"].isna().all()
    assert not pd.concat([one_day, few])["is_clear"].any()


def test_by_time_of_day_and_in_parts(town, monkeypatch):
    def factor(_, time):
        return 1 + (time.day >= 9) * (time.hour == 8)

    seen = matched(town, traffic(town, factor))
    found = ge.studies.compare(seen, split=SPLIT, period="1h", fold="day")
    assert found.groupby("time_of_day")["is_clear"].mean().round().to_dict() == {
        "08:00": 1,
        "13:00": 0,
    }
    monkeypatch.setattr(passes, "ROWS_AT_ONCE", 9000)
    pd.testing.assert_frame_equal(
        ge.studies.compare(seen, split=SPLIT, period="1h", fold="day"), found
    )


def test_bad_comparisons_are_refused(town, helsinki):
    rows = traffic(town)
    seen, hour = matched(town, rows), rows["enter_time"].dt.hour
    for given, options, cause in (
        ([seen], {}, "two matches"),
        ([seen, seen], {"split": SPLIT}, "two matches"),
        ([seen, seen], {"period": "1h"}, "fold"),
        ([seen, seen], {"rain": 5}, "expected a table"),
        ([seen, matched(helsinki, rows)], {}, "another network"),
        ([matched(town, rows[hour == 8]), matched(town, rows[hour != 8])], {}, "like hour"),
    ):
        with pytest.raises(ge.InputError, match=cause):
            ge.studies.compare(*given, **options)
