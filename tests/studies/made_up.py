"""Matches whose passes are given, so that a study's figures can be worked out by hand."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

import geoengine as ge
from tests.builders import START, link_ids


def drive(network, nodes, seconds, *, at=START, vehicle="a", **columns):
    """Return the rows of `Matched.links` for one path through some nodes."""
    links = link_ids(network, *nodes)
    seconds = np.broadcast_to(seconds, len(links)).astype(float)
    at = pd.Timestamp(at)
    at = at.tz_convert(network.timezone) if at.tzinfo else at.tz_localize(network.timezone)
    times = at + pd.to_timedelta(np.append(0, seconds.cumsum()), unit="s")
    rows = {
        "vehicle_id": vehicle,
        "link_id": links,
        "enter_time": times[:-1],
        "exit_time": times[1:],
    }
    rows["speed_kph"] = (
        3.6 * network.graph.links.length_m[links] / np.where(seconds, seconds, np.nan)
    )
    return pd.DataFrame(rows | {"share": 1.0, "fix_gap_s": 10.0, "wrong_way": False} | columns)


def matched(network, *drives):
    links = pd.concat(
        each.assign(trip_id=at, path_id=each.get("path_id", at)) for at, each in enumerate(drives)
    )
    return ge.Matched(network, SimpleNamespace(links=lambda: links.reset_index(drop=True)))


def traffic(network, factor=lambda _link, _time: 1, *, day_spread=0.03, pass_spread=0.15):
    """Return a fortnight from Monday 2 September 2024: five passes a link at 08:00 and at 13:00."""
    rng, count = np.random.default_rng(0), len(network.links)
    link, day, hour, _ = np.indices((count, 14, 2, 5)).reshape(4, -1)
    time = START + pd.to_timedelta(24 * day + 5 * hour, unit="h")
    noise = rng.normal(0, day_spread, (count, 14))[link, day] + rng.normal(
        0, pass_spread, len(link)
    )
    seconds = 30 * np.exp(noise) * np.asarray(factor(link, time))
    times = {"enter_time": time, "exit_time": time + pd.to_timedelta(seconds, unit="s")}
    usable = {"share": 1.0, "fix_gap_s": 10.0, "wrong_way": False, "path_id": np.arange(len(link))}
    return pd.DataFrame({"vehicle_id": "a", "link_id": link} | times | usable)
