import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server.town import places

CLIENT = Path(__file__).with_name("client")


@pytest.fixture(scope="session")
def routing_machine():
    script = CLIENT / "node_modules/leaflet-routing-machine/dist/leaflet-routing-machine.js"
    if not script.exists():
        if not (npm := shutil.which("npm")):
            pytest.skip("Leaflet Routing Machine is installed with npm, which is missing")
        command = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(command, cwd=CLIENT, check=True, timeout=300)
    return script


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
