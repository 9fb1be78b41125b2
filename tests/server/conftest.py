import pandas as pd
import pytest

import geoengine as ge
from tests import builders
from tests.server import town as plan
from tests.server.running import Server


@pytest.fixture(scope="session")
def town():
    return plan.network()


@pytest.fixture(scope="session")
def model(town):
    """Trained on the western street, where driving north takes three times as long at eight."""
    depart = pd.date_range("2024-08-19", periods=14 * 48, freq="30min", tz=town.timezone)
    north = pd.DataFrame({"depart": depart, "duration_s": 80 + 160 * (depart.hour == 8)})
    north["links"] = [builders.link_ids(town, 1, 11, 21, 31)] * len(north)
    south = north.assign(links=[builders.link_ids(town, 31, 21, 11, 1)] * len(north), duration_s=80)
    trips = pd.concat([north, south], ignore_index=True).reset_index(names="trip_id")
    return ge.TravelTimeModel.fit(town, trips)


@pytest.fixture(scope="session")
def planner(town, model):
    return ge.Planner(town, model)


@pytest.fixture(scope="session")
def saved(town, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    town.save(folder / "town.net")
    plan.network(network_type="bike").save(folder / "bike.net")
    model.save(folder / "town.model")
    return folder


@pytest.fixture(scope="session")
def server(saved):
    """One worker with the town, its model and a bike network. It must log no fault."""
    with Server(saved / "bike.net", saved / "town.net", "--model", saved / "town.model") as server:
        yield server
    faults = [line for line in server.errors.splitlines() if "Invalid HTTP request" not in line]
    assert (server.process.returncode, faults) == (0, [])


@pytest.fixture
def page(browser, server):
    """A tab that may reach the server and nothing else, and must throw no error."""
    context = browser.browser.new_context(viewport={"width": 1000, "height": 700})
    page, faults = context.new_page(), []

    def block(route):
        faults.append(route.request.url)
        route.abort()

    page.set_default_timeout(60_000)
    page.route(lambda address: not address.startswith(server.address), block)
    page.on("pageerror", lambda error: faults.append(str(error)))
    yield page
    context.close()
    assert faults == []
