import io
import re
import statistics

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import geoengine as ge
from geoengine.maps.page import save_map
from tests import builders

NAMES = (
    "{{ 7*7 }} {% if {# street",
    "</script><img src=x onerror=document.title=1>",
    "<!--<script> O'Neil `${1+1}` \\ &amp; 人民南路",
)


class Tab:
    """A saved map, open in a browser that has no network."""

    def __init__(self, context, path, size, web):
        self.page, self.errors, self.requests = context.new_page(), [], []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda line: self.errors.append(line.text))
        self.page.on("request", lambda request: self.requests.append(request.url))
        if size:
            self.page.set_viewport_size({"width": size[0], "height": size[1]})
        if web:  # answers in place of every server
            self.page.route(re.compile("^https:"), web)
        self.page.goto(path.as_uri())
        self.requests.remove(path.as_uri())

    @property
    def panel(self):
        return self.page.inner_text(".ge-panel")

    def pixel(self, x, y, right=0):
        """Return the screen position of a point of the test town, or some pixels to its right."""
        script = """([lon, lat]) => window[document.querySelector('.folium-map').id]
            .latLngToContainerPoint([lat, lon])"""
        point = self.page.evaluate(script, builders.lonlat(x, y))
        return point["x"] + right, point["y"]

    def image(self):
        """Return what is on the screen, without the panel."""
        shot = self.page.screenshot(
            style=".leaflet-control, .leaflet-tooltip { visibility: hidden }"
        )
        return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"), int)

    def colour(self, *place):
        """Return the commonest colour in a short upright strip, which arrows do not upset."""
        x, y = map(int, self.pixel(*place))
        strip = ["#" + bytes(each).hex() for each in self.image()[y - 7 : y + 8, x].tolist()]
        return statistics.mode(strip)

    def tooltip(self, *place):
        self.page.mouse.move(*self.pixel(*place))
        return " ".join(self.page.locator(".leaflet-tooltip").last.inner_text().split())

    def popup(self, *place):
        self.page.mouse.click(*self.pixel(*place))
        return " ".join(self.page.locator(".leaflet-popup-content").last.inner_text().split())

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).dispatch_event("click")


@pytest.fixture
def show(browser, tmp_path):
    """Open a map. It must ask nobody for anything, and log no error."""
    tabs = []

    def show(m, size=None, web=None):
        path = tmp_path / f"{len(tabs)}.html"
        save_map(m, path)
        tabs.append(Tab(browser, path, size, web))
        tabs[-1].page.set_default_timeout(15_000)
        return tabs[-1]

    yield show
    for tab in tabs:
        tab.page.close()
        assert (tab.errors, tab.requests) == ([], [])


@pytest.fixture(scope="session")
def names():
    return NAMES


@pytest.fixture(scope="session")
def town():
    """A grid, 600 m across, whose southern street has an awkward name on each block."""
    nodes, ways = builders.grid()
    for way, name in zip((1002, 2003, 3004), NAMES, strict=True):
        ways[way] = (ways[way], {"name": name, "highway": "primary"})
    return builders.osm_network(nodes, ways)


@pytest.fixture(scope="session")
def planner(town):
    return ge.Planner(town)


@pytest.fixture(scope="session")
def model(town):
    """Trained on the western street, where driving north takes three times as long at eight."""
    depart = pd.date_range("2024-09-02", periods=14 * 48, freq="30min", tz=town.timezone)
    north = pd.DataFrame({"depart": depart, "duration_s": np.where(depart.hour == 8, 240, 80)})
    north["links"] = [builders.link_ids(town, 1, 11, 21, 31)] * len(north)
    south = north.assign(links=[builders.link_ids(town, 31, 21, 11, 1)] * len(north), duration_s=80)
    trips = pd.concat([north, south], ignore_index=True).reset_index(names="trip_id")
    return ge.TravelTimeModel.fit(town, trips)


@pytest.fixture(scope="session")
def matched(town):
    """A drive north beside the western street, with one fix marked invalid."""
    points = [*builders.along([(4, 20), (4, 580)], 70), (100, 300)]
    valid = [True] * (len(points) - 1) + [False]
    return ge.match(town, builders.trace(points, vehicle_id=NAMES[1], valid=valid))
