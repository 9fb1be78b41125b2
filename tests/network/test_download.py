"""Downloads, against a mock of Nominatim and Overpass on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote_plus

import osmnx as ox
import pytest
import shapely

import geoengine as ge
from geoengine.network import download
from tests.builders import grid, lonlat, osm_network

BOX = (24.93, 60.16, 24.96, 60.18)
MEMBERS = [("way", 1002, "from"), ("node", 2, "via"), ("way", 2012, "to")]


def overpass_reply(query):
    nodes, ways = grid()
    items = [
        dict(zip(("lon", "lat"), lonlat(*xy), strict=True), type="node", id=node)
        for node, xy in nodes.items()
    ]
    road = {"highway": "residential"}
    items += [{"type": "way", "id": way, "nodes": ways[way], "tags": road} for way in sorted(ways)]
    if "rel(bw" in query:
        members = [dict(zip(("type", "ref", "role"), one, strict=True)) for one in MEMBERS]
        tags = {"type": "restriction", "restriction": "no_left_turn"}
        items.append({"type": "relation", "id": 1, "members": members, "tags": tags})
    return {"elements": items}


class Mock(BaseHTTPRequestHandler):
    def do_GET(self):
        place = {
            "geojson": shapely.box(*BOX).__geo_interface__,
            "boundingbox": [BOX[1], BOX[3], BOX[0], BOX[2]],
            "importance": 1,
            "lon": "24.94",
            "lat": "60.17",
        }
        self.answer([place] if "Gridville" in self.path else [])

    def do_POST(self):
        query = unquote_plus(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.answer(overpass_reply(query) | self.server.extra)

    def answer(self, body):
        self.send_response(self.server.statuses.pop() if self.server.statuses else 200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Mock) as mock:
        mock.extra, mock.statuses = {}, []
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("overpass_url", "nominatim_url"):
            monkeypatch.setattr(ox.settings, name, f"http://127.0.0.1:{mock.server_port}")
        monkeypatch.setattr(download.time, "sleep", lambda _: None)
        yield mock
        mock.shutdown()


@pytest.mark.usefixtures("server")
def test_place_and_box_equal_the_file_with_its_restriction():
    nodes, ways = grid()
    expected = osm_network(nodes, dict(sorted(ways.items())), [("no_left_turn", 1002, 2, 2012)])
    for network in (ge.Network.from_place("Gridville"), ge.Network.from_bbox(BOX)):
        assert network.fingerprint == expected.fingerprint
        assert network.info().banned_turns == 1


@pytest.mark.usefixtures("server")
def test_unknown_place():
    with pytest.raises(ge.InputError, match=r"Atlantis.*cannot be found"):
        ge.Network.from_place("Atlantis")


def test_each_download_is_todays_map(server):
    ge.Network.from_bbox(BOX)
    server.extra = {"elements": overpass_reply("")["elements"]}
    assert ge.Network.from_bbox(BOX).info().banned_turns == 0


def test_a_busy_server_is_tried_again_but_not_for_ever(server):
    server.statuses = [504, 429]
    ge.Network.from_place("Gridville")
    server.statuses = [504] * 9
    with pytest.raises(ge.InputError, match="504"):
        ge.Network.from_bbox(BOX)


def test_reply_cut_short_by_a_timeout_is_refused(server):
    server.extra = {"remark": "runtime error: Query timed out"}
    with pytest.raises(ge.InputError, match="timed out"):
        ge.Network.from_bbox(BOX)


@pytest.mark.usefixtures("server")
def test_box_in_the_wrong_order():
    with pytest.raises(ge.InputError, match="west, south, east, north"):
        ge.Network.from_bbox((24.96, 60.16, 24.93, 60.18))


@pytest.mark.usefixtures("server")
def test_a_continent_is_refused_before_any_request():
    with pytest.raises(ge.InputError, match="limit for a download"):
        ge.Network.from_bbox((0, 40, 20, 55))
