"""The live data's writer and its journal, in this process."""

import json
import time

import pandas as pd
import pytest

import geoengine as ge
from geoengine.planner import probes
from geoengine.planner.feed import Feed
from geoengine.server import publisher as publishing
from geoengine.server.coordinator import Counters
from geoengine.server.journal import Journal
from geoengine.server.limits import RefusalError
from tests import builders
from tests.server import town as plan
from tests.server.test_live import DAY, crawl

FIXES = sorted(
    (fix for car in range(6) for fix in crawl(car, f"{DAY} 14:00")), key=lambda f: f["time"]
)


class Run:
    def __init__(self, planner, folder=None):
        self.feed, self.counters = Feed(planner), Counters()
        self.journal = folder and Journal(folder)
        self.publisher = publishing.Publisher(self.feed, None, self.journal, self.counters)

    def post(self, kind, rows):
        return self.publisher.post(kind, json.dumps(rows).encode())

    def answer(self):
        planner, rain = self.feed.present
        route = planner.route(*plan.places((0, 570), (0, 30)), depart=f"{DAY} 14:22", rain=rain)
        return route.duration_s, route.eta.p50_s, self.feed.sources


@pytest.mark.parametrize("checkpoint_at", [None, 90, 210])
def test_a_restart_gives_the_same_answers(planner, tmp_path, checkpoint_at):
    run = Run(planner, tmp_path)
    usual = run.answer()
    run.post("rain", [{"time": f"{DAY} 14:00", "rain_mm": 2, "gauge_id": 1}])
    for first in range(0, len(FIXES), 30):
        run.post("fixes", FIXES[first : first + 30])
        with pytest.raises(RefusalError):
            run.post("readings", [{"detector_id": 1, "time": DAY}])
        if first == checkpoint_at:
            log = (tmp_path / "posts.log").read_bytes()
            run.journal.checkpoint(first // 30 + 2, run.feed.pack())
            assert not (tmp_path / "posts.log").read_bytes()
    assert run.answer()[1] > 1.2 * usual[1]
    assert Run(planner, tmp_path).answer() == run.answer()
    if checkpoint_at:  # as if killed between writing the checkpoint and emptying the log
        (tmp_path / "posts.log").write_bytes(log + (tmp_path / "posts.log").read_bytes())
        assert Run(planner, tmp_path).answer() == run.answer()


@pytest.mark.parametrize("cut", [1, 30, 70])
def test_a_post_that_a_kill_cut_short_is_left_out_and_the_log_goes_on(planner, tmp_path, cut):
    rows, run = [{"time": f"{DAY} 14:00", "rain_mm_h": 9}], Run(planner, tmp_path)
    assert [run.post("rain", rows)["version"] for _ in range(2)] == [1, 2]
    (tmp_path / "posts.log").write_bytes((tmp_path / "posts.log").read_bytes()[:-cut])
    versions = [Run(planner, tmp_path).post("rain", rows)["version"] for _ in range(2)]
    assert versions == [2, 3]


def test_live_traffic_moves_to_a_newer_map(planner, model):
    run = Run(planner)
    run.post("fixes", FIXES)
    nodes, ways = builders.grid()
    newer = builders.osm_network(nodes | {0: (-100, -100)}, {1: [0, 1]} | ways)
    moved = Run(ge.Planner(newer, model.carry(newer)[0]))
    usual = moved.answer()
    moved.feed.restore(run.feed.pack())
    assert builders.link_ids(newer, 21, 11) != builders.link_ids(planner.network, 21, 11)
    assert moved.answer()[0] == pytest.approx(run.answer()[0], rel=0.1)
    assert moved.answer()[0] > 1.2 * usual[0]


def test_single_fixes_slow_the_route_as_one_batch_does(planner):
    singly, together = Run(planner), Run(planner)
    for fix in FIXES:
        singly.post("fixes", [fix])
    together.feed.push_fixes(
        pd.DataFrame(FIXES).assign(
            time=lambda t: pd.to_datetime(t["time"]).dt.tz_localize("Europe/Helsinki")
        )
    )
    assert singly.answer() == together.answer()
    assert singly.counters.promised == len(FIXES)


def test_only_a_busy_feed_with_requests_waiting_is_not_promised(planner, monkeypatch):
    monkeypatch.setattr(publishing, "_MOST_STRAIN_S", 0)
    monkeypatch.setattr(publishing, "_PAUSE_S", 1000)
    run = Run(planner)
    run.counters.asked_s = time.time()
    for kind, rows, promised in [
        ("fixes", FIXES[:30], 1),
        ("fixes", FIXES[30:60], 1),
        ("rain", [{"time": "now", "rain_mm_h": 1}], 3),
    ]:
        run.post(kind, rows)
        assert run.counters.promised == promised
    run.counters.asked_s = 0
    assert run.post("fixes", FIXES[60:90])["version"] == run.counters.promised


def test_passes_that_are_added_up_give_nearly_the_same_and_follow_later_rain(planner, monkeypatch):
    def factors():
        def factor(feed):
            links = builders.link_ids(planner.network, 31, 21, 11, 1)
            return feed.present.planner.recent.factors.factor[links].mean()

        run, again = Run(planner), Run(planner)
        for first in range(0, len(FIXES), 30):
            run.post("fixes", FIXES[first : first + 30])
            run.answer()
        dry = factor(run.feed)
        run.post("rain", [{"time": f"{DAY} 14:00", "rain_mm_h": 50}])
        again.feed.restore(run.feed.pack())
        assert factor(again.feed) == factor(run.feed)
        return dry, factor(run.feed) / dry, len(run.feed.pack().arrays["fixes/sums.link"])

    dry, by_rain, _ = factors()
    monkeypatch.setattr(probes, "_MOST_WHOLE", 2)
    monkeypatch.setattr(probes, "_JAM_S", 0)
    added_dry, added_by_rain, sums = factors()
    assert (added_dry, sums > 3) == (pytest.approx(dry, rel=0.05), True)
    assert added_by_rain == pytest.approx(by_rain, abs=0.01)
    assert by_rain < 0.96


def test_a_fault_in_live_data_is_logged_and_keeps_no_request_waiting(planner, monkeypatch, caplog):
    run = Run(planner)
    run.post("fixes", FIXES[:30])
    monkeypatch.setattr(probes.Probes, "passes", lambda *_: 1 / 0)
    run.publisher.keep_promise()
    assert (run.publisher.published.version, "ZeroDivisionError" in caplog.text) == (1, True)
