import pytest

from tests.builders import grid, osm_network


@pytest.fixture(scope="session")
def town():
    """Two-way streets, 200 m apart, from (0, 0) to (800, 800)."""
    return osm_network(*grid(5))
