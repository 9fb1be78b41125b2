import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server.town import RUSH, places

CLIENT = Path(__file__).with_name("client")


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


@pytest.fixture(scope="session")
def routing_machine():
    script = CLIENT / "node_modules/leaflet-routing-machine/dist/leaflet-routing-machine.js"
    if not script.exists():
        if not (npm := shutil.which("npm")):
            pytest.skip("Leaflet Routing Machine is installed with npm, which is missing")
        command = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(command, cwd=CLIENT, check=True, timeout=300)
    return script


def click(page, point):
    ((lon, lat),) = places(point)
    at = page.evaluate("place => planner.map.latLngToContainerPoint(place)", [lat, lon])
    page.mouse.click(at["x"], at["y"])


def test_the_front_page_plans_a_trip(page, server):
    def shows(**query):
        (route,) = server.ask("route", (0, 30), (0, 570), **query)["routes"]
        page.get_by_text(f"Weather: {route['rain']}").wait_for()
        minutes, low, high = (route["eta"][name] / 60 for name in ("p50_s", "p10_s", "p90_s"))
        text = page.locator(".ge-figures b").first.inner_text()
        assert float(text.split()[0]) == pytest.approx(minutes, abs=0.1)
        shown = page.locator(".ge-bar span").inner_text().split()
        assert [float(shown[0]), float(shown[2])] == pytest.approx([low, high], abs=0.1)

    page.goto(server.address)
    page.get_by_label("Leave").fill(RUSH)
    click(page, (0, 30))
    click(page, (0, 570))
    shows(depart=RUSH)
    assert page.locator("path.ge-route").count() == 1
    assert page.locator(".ge-chart path[fill=none]").get_attribute("d").count("L") == 95
    page.get_by_label("Rain").fill("10")
    shows(depart=RUSH, rain_mm_h=50)

    page.evaluate("() => { planner.pins[1].setLatLng([0, 0]); planner.update(); }")
    assert "from any road" in page.locator(".ge-refusal").inner_text()
    assert (page.locator("path.ge-route").count(), page.title()) == (0, "geoengine planner")

    page.get_by_role("link", name="API").click()
    page.get_by_role("link", name="Try it").first.click()
    assert '"code":"Ok"' in page.inner_text("body")


def test_leaflet_routing_machine_draws_and_explains_a_route_from_another_origin(
    page, server, routing_machine
):
    page.set_content('<div id="map" style="height: 600px"></div>')
    page.add_script_tag(path=CLIENT / "node_modules/leaflet/dist/leaflet.js")
    page.add_script_tag(path=routing_machine)
    script = """([address, points]) => new Promise((resolve, reject) => {
        const map = L.map("map").setView([60.17, 24.94], 15);
        L.Routing.control({
            serviceUrl: `${address}/route/v1`,
            waypoints: points.map(([lon, lat]) => L.latLng(lat, lon)),
            createMarker: () => null,
        })
            .on("routesfound", ({ routes: [{ summary, coordinates }] }) =>
                resolve([summary, coordinates.at(-1)]))
            .on("routingerror", ({ error }) => reject(new Error(JSON.stringify(error))))
            .addTo(map);
    })"""
    ends = ((600, 100), (800, 150))
    summary, last = page.evaluate(script, [server.address, places(*ends)])
    assert summary["totalTime"] == server.ask("route", *ends)["routes"][0]["duration"]
    assert [last["lng"], last["lat"]] == pytest.approx(places(ends[1])[0], abs=1e-5)
    words = page.inner_text(".leaflet-routing-alt")
    assert "Turn left onto South Street" in words
    assert "3rd exit onto Park Road" in words
    assert page.locator("#map path").count() > 0
