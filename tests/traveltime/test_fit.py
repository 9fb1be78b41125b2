import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.traveltime.link_loss import CURVES, CostFactors, Spans, gamma_loss
from tests.builders import grid, link_ids, osm_network
from tests.traveltime import town
from tests.traveltime.town import LINK_S, RUSH, WET, at

fit = ge.TravelTimeModel.fit


@pytest.fixture(scope="module")
def few(net):
    return town.as_trips(town.passes(net, 40, days=[0, 1]))


def test_links_hours_and_rain_are_learned(model, slow, fast):
    def seconds(links, day, hour, rain=0):
        return model.eta(links, at(day, hour), rain=rain).p50_s

    assert seconds(fast, 8, 11) == pytest.approx(4 * LINK_S, rel=0.07)
    assert seconds(slow, 8, 11) == pytest.approx(8 * LINK_S, rel=0.07)
    assert seconds(fast, 8, 8.5) == pytest.approx(4 * LINK_S * RUSH, rel=0.08)
    assert seconds(fast, 12, 8.5) == pytest.approx(4 * LINK_S, rel=0.1)
    assert seconds(fast, 8, 14, 6) / seconds(fast, 8, 14) == pytest.approx(WET, rel=0.05)


def test_named_and_public_holidays_are_sundays(model, fast):
    assert model.eta(fast, at(15, 8.5)) == model.eta(fast, at(13, 8.5))
    assert model.eta(fast, "2024-12-06 08:30").p50_s == pytest.approx(
        model.eta(fast, at(13, 8.5)).p50_s
    )


def test_a_weekend_of_friday_and_saturday_has_no_peak(net, driven, fast):
    earlier = {name: driven[name] - pd.Timedelta(days=1) for name in ("enter_time", "exit_time")}
    model = fit(net.with_calendar(ge.Calendar("SA")), driven.assign(**earlier))
    sunday, friday, holiday = (model.eta(fast, at(day, 8.5)).p50_s for day in (13, 18, 21))
    assert [sunday / RUSH, friday, holiday] == pytest.approx([4 * LINK_S] * 3, rel=0.1)


def test_ranges_hold_for_short_and_long_trips(model, later):
    found, truth_s = model.predict(later, rain=town.rain_table()), later["duration_s"]
    inside = truth_s.between(found["p10_s"], found["p90_s"])
    assert inside.groupby(found["p50_s"] > found["p50_s"].median()).mean().between(0.75, 0.85).all()
    assert (found["p50_s"] / truth_s).median() == pytest.approx(1, abs=0.02)
    assert found["duration_s"].sum() == pytest.approx(truth_s.sum(), rel=0.03)


def test_total_times_are_enough_even_with_stops_among_them(net, driven, slow, fast):
    trips = town.as_trips(driven)
    stops_s = 1200 * (trips.index % 20 == 0)
    rain = town.rain_table()
    model = fit(net, trips.assign(duration_s=trips["duration_s"] + stops_s), rain=rain)
    assert model.eta(fast, at(8, 19)).p50_s == pytest.approx(4 * LINK_S, rel=0.08)
    assert model.eta(slow, at(8, 19)).p50_s == pytest.approx(8 * LINK_S, rel=0.12)
    total_s = model.predict(trips, rain=rain)["duration_s"].sum()
    assert total_s == pytest.approx(trips["duration_s"].sum(), rel=0.03)


def test_an_undriven_link_borrows_from_its_street():
    nodes, _ = grid(5)
    streets = {row: [1 + 10 * row + each for each in range(5)] for row in range(5)}
    streets |= {5 + each: [1 + 10 * row + each for row in range(5)] for each in range(5)}
    net = osm_network(nodes, {1 + n: (way, {"name": f"Street {n}"}) for n, way in streets.items()})
    unseen = link_ids(net, 22, 23) + link_ids(net, 2, 3)
    table = town.passes(net, 300)
    model = fit(net, table[~table["link_id"].isin(unseen)])
    on_slow_street, elsewhere = (model.eta([link], at(8, 19)) for link in unseen)
    assert on_slow_street.p50_s > 1.25 * elsewhere.p50_s
    assert on_slow_street.observed_share == 0
    assert model.eta(link_ids(net, 21, 22, 23), at(8, 19)).observed_share == pytest.approx(
        0.5, 0.01
    )


def test_a_few_dozen_dry_workday_trips_give_a_sane_model(net, few, fast):
    model = fit(net, few)
    dry, wet = (model.eta(fast, at(8, 14), rain=rain) for rain in (0, 6))
    assert dry.p10_s < 4 * LINK_S < dry.p90_s
    assert 1.03 < wet.p50_s / dry.p50_s < 1.06
    assert "published" in wet.rain_note
    assert not dry.rain_note
    assert model.eta(fast, at(12, 14)).p50_s == pytest.approx(dry.p50_s, rel=0.03)  # a Saturday


@pytest.mark.parametrize("one_way", ["yes", ""])
def test_one_road_at_one_moment_is_enough(one_way):
    net = osm_network({1: (0, 0), 2: (500, 0)}, {1: ([1, 2], {"oneway": one_way})})
    trips = pd.DataFrame({"depart": at(0, 8), "links": [[0]] * 12, "duration_s": 100})
    eta = fit(net, trips).eta([0], at(0, 8))
    assert eta.p10_s < eta.p50_s < eta.p90_s
    assert eta.p50_s == pytest.approx(100, rel=0.02)


def test_the_same_seed_gives_the_same_file(net, driven, tmp_path):
    for name in "ab":
        fit(net, driven[driven["trip_id"] < 450], seed=3).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_dates_choose_the_trips(net, driven):
    table = driven[driven["trip_id"] < 100]
    dates = {"since": "2024-09-03", "until": "2024-09-08", "leave_out": ["2024-09-05"]}
    report = fit(net, [table[:300], table[300:]], holidays="2024-09-04", **dates).report
    assert list(report.days.values()) == [0, 1, 1, 0, 1, 1, 0]
    assert report.holidays == ["2024-09-04"]
    assert (report.first_day, report.last_day) == ("2024-09-03", "2024-09-07")
    assert "trips of other dates" in str(report)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t[:2], {}, "2 can be used"),
        (lambda t: t[:0], {}, "0 can be used"),
        (lambda t: t.drop(columns="duration_s"), {}, "no column duration_s"),
        (lambda t: t.assign(links=[[10**6]] * len(t)), {}, "row 0 has a link id"),
        (lambda t: t.assign(links="1 2"), {}, "lists of link ids"),
        (lambda _: pd.DataFrame({"lon": [1.0]}), {}, "matched first"),
        (lambda _: 7, {}, "not int"),
        (lambda t: t, {"since": "2030-01-01"}, "outside the dates"),
        (lambda t: t, {"holidays": ["Easter"]}, "holidays"),
        (lambda t: t, {"subpath_rule": "longest"}, "subpath_rule"),
        (lambda t: t, {"rain_grades_mm_h": [5, 2]}, "rising"),
        (lambda t: t, {"rain": town.rain_table()[100:]}, "does not cover"),
    ],
)
def test_bad_input_is_refused(net, few, change, options, message):
    with pytest.raises(ge.InputError, match=message):
        fit(net, change(few), **options)


def test_the_compiled_gradient_agrees_with_differences():
    generator = np.random.default_rng(0)

    def floats(*shape):
        return generator.uniform(0.5, 2, shape).astype(np.float32)

    ids = generator.integers(3, size=(4, 12), dtype=np.int32)
    spans = Spans(np.array([0, 1, 5, 12]), 20 * floats(3), floats(3), *ids, floats(12))
    values = CostFactors(
        floats(3), floats(3), floats(3, CURVES), floats(3, CURVES), floats(3), floats(3)
    )
    gradient, unused = (CostFactors(*map(np.zeros_like, values)) for _ in range(2))
    gamma_loss(spans, values, gradient)
    for field, slope in zip(values, gradient, strict=True):
        losses = []
        for change in (0.01, -0.02):
            field += change
            losses.append(gamma_loss(spans, values, unused))
        field += 0.01
        assert (losses[0] - losses[1]) / 0.02 == pytest.approx(slope.sum(), rel=0.01)
