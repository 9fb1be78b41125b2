import pytest

import geoengine as ge
from tests.builders import link_ids
from tests.traveltime import town


@pytest.fixture(scope="session")
def net():
    return town.network()


@pytest.fixture(scope="session")
def driven(net):
    return town.passes(net, 2500)


@pytest.fixture(scope="session")
def later(net):
    """The trips of the week after training."""
    return town.as_trips(town.passes(net, 2000, days=range(8, 13), seed=1))


@pytest.fixture(scope="session")
def model(net, driven):
    holidays = ["2024-09-17"]
    return ge.TravelTimeModel.fit(net, driven, rain=town.rain_table(), holidays=holidays)


@pytest.fixture(scope="session")
def slow(net):
    return link_ids(net, *town.SLOW_STREET)


@pytest.fixture(scope="session")
def fast(net):
    return link_ids(net, *town.SLOW_STREET[::-1])
