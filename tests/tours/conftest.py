import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests import builders


@pytest.fixture(scope="session")
def town():
    """A grid 600 m across, a lane under a low bridge, and an island."""
    nodes, ways = builders.grid()
    nodes |= {50: (1400, 0), 70: (-900, 0), 71: (-900, 100)}
    nodes[60] = (190, 100, {"addr:street": "Mill Lane", "addr:housenumber": "4"})
    ways |= {1: ([4, 50], {"name": "Low Lane", "maxheight": "3"}), 2: [70, 71]}
    return builders.osm_network(nodes, ways)


@pytest.fixture(scope="session")
def plain(town):
    return ge.Planner(town)


@pytest.fixture(scope="session")
def learned(town):
    """Every street takes three times as long from eight to nine, and trips vary by a fifth."""
    rng = np.random.default_rng(0)
    depart = pd.date_range("2024-08-12", periods=21 * 96, freq="15min", tz=town.timezone)
    streets = [[at + step * i for i in range(4)] for at, step in
               [(1, 1), (11, 1), (21, 1), (31, 1), (1, 10), (2, 10), (3, 10), (4, 10)]]  # fmt: skip
    paths = [builders.link_ids(town, *nodes[::way]) for nodes in streets for way in (1, -1)]
    duration_s = (80 + 160 * (depart.hour == 8)) * rng.lognormal(0, 0.2, len(depart))
    trips = pd.DataFrame({"depart": depart, "duration_s": duration_s})
    trips["links"] = [paths[each] for each in rng.integers(len(paths), size=len(depart))]
    return ge.Planner(town, ge.TravelTimeModel.fit(town, trips.reset_index(names="trip_id")))
