import copy
import json

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import along, grid, link_ids, osm_network, trace

LAP = [(1000, 0), (1000, 1000), (0, 1000), (0, 0)]


def feed(stream, fixes, period):
    """Push fixes in order of time. Return the links, each with the time that it was given out."""
    batches = fixes.groupby(fixes["time"].dt.floor(period))
    given = [stream.push(batch).assign(given=batch["time"].max()) for _, batch in batches]
    return pd.concat([*(links for links in given if len(links)), stream.flush()], ignore_index=True)


def test_stream_agrees_with_the_batch(town, taxis):
    order = ["vehicle_id", "enter_time"]
    batch = ge.match(town, taxis).links.sort_values(order, ignore_index=True)
    live = feed(ge.StreamMatcher(town), taxis, "30s").sort_values(order, ignore_index=True)
    same = ["vehicle_id", "trip_id", "link_id", "wrong_way"]
    assert live[same].equals(batch[same])
    assert (live["exit_time"] - batch["exit_time"]).abs().quantile(0.99).total_seconds() < 1
    assert live["share"].tolist() == pytest.approx(batch["share"].tolist(), abs=0.05)
    assert live["path_id"].nunique() == batch["path_id"].nunique()


def test_lag_and_memory_are_bounded(town):
    fixes = trace(along([(50, 0), *LAP * 3], 20), step_s=2, noise_m=4)
    stream, held, lags = ge.StreamMatcher(town, lag_s=30), [], []
    for _, batch in fixes.groupby(np.arange(len(fixes)) // 5):
        lags += (batch["time"].max() - stream.push(batch)["exit_time"]).dt.total_seconds().tolist()
        held.append(stream.held_fixes)
    assert len(lags) > 55
    assert max(lags) <= 55
    assert max(held) <= 25


def test_parked_vehicle_holds_little_and_its_wait_is_on_no_link(town):
    points = along([(50, 0), (450, 0)], 80) + [(450, 0)] * 300 + along([(450, 0), (950, 0)], 80)
    fixes, stream = trace(points, noise_m=3), ge.StreamMatcher(town)
    links = feed(stream, fixes, "1min")
    assert links["link_id"].tolist() == ge.match(town, fixes).links["link_id"].tolist()
    assert (links["exit_time"] - links["enter_time"]).max().total_seconds() < 60
    assert stream.dropped["parked"] > 250


def test_silent_vehicle_is_finished_and_forgotten(town):
    stream = ge.StreamMatcher(town)
    stream.push(trace(along([(50, 0), (350, 0)], 100)))
    links = stream.push(trace([(50, 0)], seconds=[4000], vehicle_id="other"))
    assert links["vehicle_id"].tolist() == ["car", "car"]
    assert stream.held_fixes == 1


def test_late_and_bad_fixes_are_counted(town):
    fixes, stream = trace(along([(50, 0), *LAP], 100)), ge.StreamMatcher(town)
    stream.push(fixes)
    assert len(stream.push(fixes.head(3))) == 0
    assert len(stream.push(fixes.tail(1).assign(lat=np.nan))) == 0
    assert stream.dropped == {"late": 3, "bad_position": 1}


def test_flush_with_nothing_held(town):
    assert "link_id" in ge.StreamMatcher(town).flush()


def test_real_taxis_agree_with_the_batch(shared):
    porto = ge.Network.from_osm(shared / "osm" / "porto.osm.pbf")
    fixes = ge.read_traces(shared / "gps" / "porto_taxi.csv").head(10_000)
    stream = ge.StreamMatcher(porto)
    live = [stream.push(rows) for _, rows in fixes.groupby(fixes["time"].dt.floor("1min"))]
    length_m = porto.links["length_m"].to_numpy()
    given, whole = (
        (links["share"] * length_m[links["link_id"]]).groupby(links["link_id"]).sum()
        for links in (pd.concat([*live, stream.flush()]), ge.match(porto, fixes).links)
    )
    assert pd.concat([given, whole], axis=1).fillna(0).min(axis=1).sum() > 0.99 * whole.sum()


def push_rows(stream, rows):
    time_s = rows["time"].dt.as_unit("s").astype("int64")
    ids, trips = rows["vehicle_id"].tolist(), rows["trip_id"].tolist()
    stream.push_arrays(ids, time_s, rows["lon"], rows["lat"], trip_ids=trips)
    return stream.advance()


def test_arrays_and_a_restored_state_give_what_frames_do(town, taxis):
    batches = [rows for _, rows in taxis.groupby(taxis["time"].dt.floor("1min"))]
    whole, stream, given = ge.StreamMatcher(town), ge.StreamMatcher(town), []
    expected = pd.concat([*filter(len, map(whole.push, batches)), whole.flush()])
    for number, rows in enumerate(batches):
        given.append(push_rows(stream, rows))
        arrays, meta = stream.state()
        if number % 2:
            stream = ge.StreamMatcher(town).restore(arrays, json.loads(json.dumps(meta)))
        else:
            stream = copy.deepcopy(stream, {id(town): town})
    order = ["vehicle_id", "enter_time"]
    pd.testing.assert_frame_equal(
        pd.concat([*given, stream.flush()])
        .drop(columns="path_id")
        .sort_values(order, ignore_index=True),
        expected.drop(columns="path_id").sort_values(order, ignore_index=True),
    )


def test_state_on_another_network_starts_new_paths(town):
    stream = ge.StreamMatcher(town)
    stream.push(trace(along([(50, 0), (1000, 0), (1000, 550)], 100)))
    nodes, ways = grid(6)
    newer = osm_network(nodes | {99: (-300, 0)}, {1: [99, 1]} | ways)
    links = ge.StreamMatcher(newer).restore(*stream.state()).flush()
    assert links["link_id"].tolist()[-3:] == link_ids(newer, 6, 16, 26, 36)
    assert set(links["path_id"]) == {1}


def test_refused_push_changes_nothing(town, taxis):
    stream = ge.StreamMatcher(town)
    with pytest.raises(ge.InputError, match="swapped"):
        stream.push(taxis.rename(columns={"lon": "lat", "lat": "lon"}))
    with pytest.raises(ge.InputError, match="each vehicle id"):
        stream.push_arrays(["a", "b"], [0, 1, 2], [24.94] * 2, [60.17] * 2)
    assert (stream.held_fixes, stream.dropped, stream.advance()) == (0, {}, None)
