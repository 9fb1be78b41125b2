import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from tests.builders import START, grid, osm_network
from tests.routing import oracle
from tests.routing.made_up import MadeUpModel


@pytest.fixture(scope="session")
def town():
    """Two-way streets, 200 m apart, from (0, 0) to (800, 800)."""
    return osm_network(*grid(5))


@pytest.fixture(scope="session")
def planner(town):
    return ge.Planner(town)


@pytest.fixture(scope="session")
def timed(town):
    return ge.Planner(town, MadeUpModel(town))


@pytest.fixture(scope="session")
def learned(town):
    """A planner with a model trained on simulated trips that are slow around 08:00."""
    rng, tagged = np.random.default_rng(0), ge.Planner(town)
    routes = [tagged.route(*ends) for ends in oracle.random_places(town, 800).reshape(-1, 2, 2)]
    paths = [route.link_ids for route in routes if len(route.link_ids) > 2]
    hours = rng.uniform(-3, 6, len(paths))
    pace = (1 + np.exp(-(hours**2))) * rng.lognormal(0, 0.15, len(paths))
    trips = pd.DataFrame(
        {
            "trip_id": range(len(paths)),
            "depart": START + pd.to_timedelta(hours + 24 * rng.integers(0, 4, len(paths)), "h"),
            "links": [path.tolist() for path in paths],
            "duration_s": [town.graph.links.cost_s[path].sum() for path in paths] * pace,
        }
    )
    return ge.Planner(town, ge.TravelTimeModel.fit(town, trips))
