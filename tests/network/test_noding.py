import numpy as np
import pytest
import shapely

from geoengine.network.noding import node_lines


@pytest.mark.parametrize("seed", range(5))
def test_random_lines_meet_where_shapely_says(seed):
    random = np.random.default_rng(seed)
    steps = random.normal(size=(60, 4, 2)) * random.choice([1, 30], (60, 1, 1), p=[0.9, 0.1])
    lines = shapely.linestrings(random.uniform(0, 20, (60, 1, 2)) + steps.cumsum(axis=1))
    _, label, xy = node_lines(lines, np.zeros(60, int), 1e-9)
    expected = np.unique(
        shapely.get_coordinates(shapely.node(shapely.multilinestrings(lines))), axis=0
    )
    assert label.max() + 1 == len(expected)
    np.testing.assert_allclose(np.unique(xy, axis=0), expected, atol=1e-8)
