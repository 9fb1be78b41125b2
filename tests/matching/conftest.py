import networkx as nx
import numpy as np
import pandas as pd
import pytest

from tests.builders import along, grid, osm_network, trace


@pytest.fixture(scope="session")
def town():
    """A 6 x 6 grid of two-way streets, 200 m apart."""
    return osm_network(*grid(6))


@pytest.fixture(scope="session")
def taxis():
    """Thirty taxis that each drive three random trips in `town`: a fix each 10 s, 6 m of noise."""
    rng, (nodes, ways) = np.random.default_rng(0), grid(6)
    streets, frames = nx.Graph(list(ways.values())), []
    for taxi in range(30):
        start_s = rng.integers(300)
        for trip in range(3):
            ends = rng.choice([1, 2, 11, 12]), rng.choice([45, 46, 55, 56])
            path = rng.choice(list(nx.all_shortest_paths(streets, *ends)))
            points = along([nodes[node] for node in path[:: rng.choice([1, -1])]], 70)[1:-1]
            seconds = start_s + 10 * np.arange(len(points))
            ids = {"vehicle_id": f"{taxi:03d}", "trip_id": f"t{taxi}-{trip}"}
            frames.append(trace(points, seconds=seconds, noise_m=6, seed=len(frames), **ids))
            start_s = seconds[-1] + rng.choice([20, 900])
    return pd.concat(frames, ignore_index=True)
