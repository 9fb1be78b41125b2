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
    links = pd.concat(each.assign(trip_id=at, path_id=at) for at, each in enumerate(drives))
    return ge.Matched(network, SimpleNamespace(links=lambda: links.reset_index(drop=True)))
