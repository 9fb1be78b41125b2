import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.traveltime.paths import Paths
from tests.builders import lonlat
from tests.traveltime import town
from tests.traveltime.town import at

TIMES = ["p10_s", "p50_s", "p90_s", "duration_s"]
NOW = at(8, 19)


def jam(links, *, ends=NOW, link_s=150, vehicles=8):
    """Vehicles that crawled along some links, the last of them finishing at `ends`."""
    rows = [
        (vehicle, link, -60 * vehicle - link_s * (len(links) - place))
        for vehicle in range(vehicles)
        for place, link in enumerate(links)
    ]
    table = pd.DataFrame(rows, columns=["trip_id", "link_id", "enter_time"])
    table["enter_time"] = ends + pd.to_timedelta(table["enter_time"], unit="s")
    return table.assign(exit_time=table["enter_time"] + pd.Timedelta(seconds=link_s))


def test_more_rain_is_never_faster(model, later):
    steps = [model.predict(later[:300], rain_mm_h=mm_h)[TIMES] for mm_h in (0, 0.05, 1, 6, 30, 200)]
    assert (np.diff(steps, axis=0) >= 0).all()


def test_an_eta_is_smooth_in_time(model, fast):
    trips = pd.DataFrame({"depart": pd.date_range(at(11, 5), at(12, 10), freq="20s")})
    p50_s = model.predict(trips.assign(links=[fast] * len(trips)))["p50_s"]
    assert p50_s.pct_change().abs().max() < 0.015


def test_a_row_does_not_depend_on_its_batch_or_its_true_time(model, later):
    whole = model.predict(later, rain=3)
    some = model.predict(later.drop(columns="duration_s")[::-97], rain=3)
    pd.testing.assert_frame_equal(some, whole[::-97], rtol=1e-5)
    one = model.eta(later["links"][5], later["depart"][5], rain=3)
    assert (one.p10_s, one.p50_s, one.p90_s) == pytest.approx(whole.loc[5, TIMES[:3]].tolist())


def test_big_batches_go_in_chunks_and_empty_paths_take_no_time(model, fast, monkeypatch):
    monkeypatch.setattr("geoengine.traveltime.model._CHUNK_ROWS", 5)
    first, depart_s = np.array([0, 0, 4, 4, 8, 12]), np.full(5, NOW.timestamp())
    etas, one = (
        model.etas(Paths(first, np.tile(fast, 3), np.ones(12), depart_s)),
        model.eta(fast, NOW),
    )
    assert etas.p50_s == pytest.approx(np.array([0, 1, 0, 1, 1]) * one.p50_s)
    assert [part.links for part in etas[4].subpaths] == [part.links for part in one.subpaths]
    assert model.eta([], NOW).p90_s == model.eta(fast[:1], NOW, share=[0]).p90_s == 0


def test_subpaths_cover_the_route_and_add_up(model, later):
    links = max(later["links"], key=len)
    eta = model.eta(links, NOW, rain=4)
    assert [link for part in eta.subpaths for link in part.links] == links
    assert sum(part.duration_s for part in eta.subpaths) == pytest.approx(eta.p50_s)
    quantiles = [eta.quantile_s(each) for each in (0.1, 0.5, 0.9)]
    assert quantiles == pytest.approx([eta.p10_s, eta.p50_s, eta.p90_s], rel=1e-4)


def test_bad_rows_get_nan_and_a_reason(model, fast):
    links = [fast, [], [10**6], fast[::2], fast, fast, None]
    depart = [NOW] * 4 + [pd.NaT, at(99, 0), NOW]
    trips = pd.DataFrame(
        {"trip_id": list("abcdefg"), "depart": depart, "links": links}, index=[7] * 7
    )
    before = trips.copy()
    found = model.predict(trips, rain=town.rain_table())
    pd.testing.assert_frame_equal(trips, before)
    assert found["trip_id"].tolist() == list("abcdefg")
    assert found["p50_s"].notna().tolist() == (found["reason"] == "").tolist() == [1] + [0] * 6
    assert len(model.predict(trips[:0])) == 0


def test_a_gap_in_the_rain_is_not_dry(model, fast):
    rain = town.rain_table()
    rain.loc[rain["time"].between(NOW, at(8, 21)), "rain_mm"] = np.nan
    eta = model.eta(fast, NOW, rain=rain)
    assert np.isnan(eta.rain_mm_h)
    assert "gap" in eta.rain_note
    assert eta.p50_s > model.eta(fast, NOW).p50_s


def test_a_jam_raises_the_eta_and_fades(model, fast):
    live = model.live(jam(fast), NOW)
    ratios = [
        model.eta(fast, at(8, 19 + hours), live=live).p50_s
        / model.eta(fast, at(8, 19 + hours)).p50_s
        for hours in (0, 0.5, 12)
    ]
    assert ratios[0] > 2.5
    assert ratios[0] > ratios[1] > 1.2
    assert ratios[2] == pytest.approx(1, abs=1e-3)


def test_one_slow_vehicle_is_not_a_jam_but_several_standing_are(model, fast):
    assert model.live(jam(fast[:1], vehicles=1), NOW).factors.factor.max() < 1.5
    assert model.live(jam(fast[:1], link_s=500), NOW).factors.factor[fast[0]] > 5


@pytest.mark.parametrize("form", [lambda table: table, town.as_trips])
def test_an_estimate_sees_nothing_after_its_departure(model, fast, form):
    trips = pd.DataFrame({"depart": [NOW, at(8, 19.3)], "links": [fast] * 2})
    unfinished = form(jam(fast[:1], ends=at(8, 19.2)))
    ratio = model.predict(trips, recent=unfinished)["p50_s"] / model.predict(trips)["p50_s"]
    assert ratio[0] == pytest.approx(1)
    assert ratio[1] > 1.2
    assert (model.live(unfinished, NOW).factors.factor == 1).all()


def test_the_planner_agrees_and_drives_round_a_jam(net, model, fast):
    planner, ends = ge.Planner(net, model), (lonlat(790, 400), lonlat(10, 400))
    route = planner.route(*ends, depart=NOW)
    assert list(route.link_ids) == fast
    assert route.eta.p50_s == pytest.approx(3.9 * town.LINK_S, rel=0.1)
    detour = planner.with_live(matched=jam(fast), now=NOW).route(*ends, depart=NOW)
    assert not set(fast[1:3]) & set(detour.link_ids)


@pytest.mark.parametrize(
    ("links", "options", "message"),
    [([-1], {}, "ids must be"), ([0.5], {}, "list of link ids"), ([0], {"share": [2]}, "share")],
)
def test_a_bad_path_is_refused(model, links, options, message):
    with pytest.raises(ge.InputError, match=message):
        model.eta(links, NOW, **options)
