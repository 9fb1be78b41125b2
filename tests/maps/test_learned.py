"""A model's speeds as a table, a map and a report: by its calendar, and marked where unseen."""

import re

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import link_ids, lonlat


@pytest.fixture(scope="module")
def gulf(town):
    """A weekend of Friday and Saturday, a peak at eight on other days, and no trip by night."""
    network = town.with_calendar(ge.Calendar("SA"))
    depart = pd.date_range("2024-09-01", periods=14 * 48, freq="30min", tz=town.timezone)
    depart = depart[depart.hour >= 6]
    is_peak = (depart.hour == 8) & ~depart.day_of_week.isin([4, 5])
    trips = pd.DataFrame({"depart": depart, "duration_s": np.where(is_peak, 240, 80)})
    trips["links"] = [link_ids(town, 1, 11, 21, 31)] * len(trips)
    return network, ge.TravelTimeModel.fit(network, trips.reset_index(names="trip_id"))


def test_learned_speeds_are_the_models_own_times(gulf):
    network, model = gulf
    (link,) = link_ids(network, 11, 21)
    speeds = model.link_speeds(
        network, days=None, period="5min", fold="week", hours=(8.5, 8.55), rain_mm_h=5
    )
    own = speeds[speeds["link_id"] == link].set_index("weekday")["speed_kph"]
    for day, date in (("Sun", "2024-09-15"), ("Fri", "2024-09-20"), ("Holiday", "2024-09-23")):
        trip = pd.DataFrame({"depart": [f"{date} 08:31"], "links": [[link]]})
        (seconds,) = model.predict(trip, rain_mm_h=5)["duration_s"]
        assert own[day] == pytest.approx(3.6 * 200 / seconds, 2e-3)
    assert own["Sun"] < 0.6 * min(own["Fri"], own["Holiday"])


def test_learned_speeds_say_what_was_never_seen(gulf):
    network, model = gulf
    speeds = model.link_speeds(network)
    assert len(speeds) == 48 * 24
    assert set(speeds.query("is_road_seen")["link_id"]) == set(link_ids(network, 1, 11, 21, 31))
    seen = speeds.groupby("time_of_day")["is_time_seen"].all()
    assert (seen["03:00"], seen["08:00"]) == (False, True)
    streets = model.link_speeds(network, period=None, hours=(8, 9), by="street").query(
        "is_road_seen"
    )
    assert streets["speed_kph"].max() < 15  # the direction that was driven


def test_the_speeds_map_follows_the_calendar_and_marks_estimates(show, gulf):
    def shown_kph():
        return float(re.search(r"Speed ([\d.]+) km/h", tab.tooltip(0, 300, 3))[1])

    network, model = gulf
    tab = show(ge.Planner(network, model).explore(day="Sun", time="08:30"))
    assert "Estimated" not in tab.tooltip(0, 300, 3)
    assert "no trip was seen on this road" in tab.tooltip(200, 300, 3)
    peak_kph = shown_kph()
    assert peak_kph == pytest.approx(9, abs=2)  # 600 m in 240 s
    for day in ("Fri", "Hol"):
        tab.press(day)
        assert shown_kph() > 1.6 * peak_kph
    tab.page.locator("input[type=range]").fill("12")
    assert "at this hour" in tab.tooltip(0, 300, 3)
    assert "at this hour" in tab.panel


def test_a_report_on_a_model(show, gulf):
    network, model = gulf
    tab = show(ge.report(model, network=network))
    for words in (
        "504 trips",
        "at 08:00, working days",
        "lean on published figures",
        "How far to trust",
    ):
        assert words in tab.panel
    assert "Passes 504" in tab.tooltip(0, 300, 3)
    tab.page.get_by_role("heading", name="Peaks").click()
    assert "Congestion" in tab.tooltip(0, 310, 3)


def test_every_map_of_a_model_says_what_training_never_saw(gulf):
    network, model = gulf
    planner, (a, b) = ge.Planner(network, model), (lonlat(600, 0), lonlat(600, 600))
    od = pd.DataFrame([[*a, *b, 1]], columns=[*ge.studies.zones.ENDS, "trips"])
    for depart, is_unseen in (("2024-09-17 03:00", True), ("2024-09-17 12:00", False)):
        for result in (
            planner.route(a, b, depart=depart),
            planner.alternatives(a, b, depart=depart),
            planner.isochrones(a, depart=depart),
            planner.matrix([a, b], depart=depart),
            planner.pairs([a], [b], depart=depart),
            planner.profile(a, b, (depart, "2024-09-17 13:00"), step_min=600),
            ge.studies.accessibility(planner, [a], depart=depart),
            ge.studies.link_loads(planner, od, depart=depart),
        ):
            page = result.explore().get_root().render()
            assert ("no trips from 03:00 to 04:00" in page) == is_unseen, result
            assert re.search("none of this route|the rest are estimated", page), result
    assert "none of this route" in planner.route(a, b).explore().get_root().render()


def test_exports_keep_true_speeds_beside_the_costs(gulf, tmp_path):
    network, model = gulf
    ge.studies.write_gmns(ge.Planner(network, model), tmp_path)
    links = pd.read_csv(tmp_path / "link.csv")
    assert links["cost_s"].tolist() == pytest.approx(model.trip_costs.link_s, 1e-5)
    assert (3600 * links["length"] / links["free_speed"]).tolist() == pytest.approx(
        model.costs.link_s, 1e-5
    )
