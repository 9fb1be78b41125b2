import http.client
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest
import requests

from geoengine.server import limits
from tests.server.running import MOST_FILES
from tests.server.town import RUSH, places, url

A, B = (0, 30), (0, 570)


def test_it_listens_on_loopback_alone_and_says_that_it_is_well(server, town):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
    assert server.get("/health")["network"] == town.fingerprint


def test_live_data_is_off_without_a_token(server):
    for token in ("", "None"):
        response = server.send(
            "POST", "/live/rain", json=[], headers={"Authorization": f"Bearer {token}"}
        )
        assert (response.status_code, response.json()["code"]) == (403, "Forbidden")


@pytest.mark.parametrize(
    ("service", "count", "options"),
    [
        ("route", 1001, {}),
        ("match", 50_001, {}),
        ("table", 2001, {}),
        ("table", 2, {"sources": [0] * 3000, "destinations": [1] * 3000}),
        ("table", 2001, {"depart": RUSH, "destinations": [0]}),
        ("table", 201, {"depart": RUSH, "annotations": ["eta"]}),
    ],
)
def test_too_many_points_or_cells(server, service, count, options):
    reply = server.post(f"/{service}/v1/driving", {"coordinates": places(A) * count} | options)
    assert reply["code"] == "TooBig"


def test_a_trace_of_too_many_kilometres(server):
    body = {"coordinates": places((10, 10), (590, 590)) * 7000}
    assert server.post("/match/v1/driving", body)["code"] == "TooBig"


def test_a_long_url_is_told_to_post(server):
    reply = server.get("/table/v1/driving/" + ";".join(["24.94,60.17"] * 20_000))
    assert (reply["code"], "POST" in reply["message"]) == ("TooBig", True)


def test_a_big_body_is_refused_before_it_is_sent(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", "/table/v1/driving", headers={"Content-Length": str(2**40)})
    assert json.load(connection.getresponse())["code"] == "TooBig"
    connection.close()


def test_a_big_body_of_no_stated_length(server):
    chunks = (b" " * 2**20 for _ in range(17))
    assert server.send("POST", "/table/v1/driving", data=chunks).json()["code"] == "TooBig"


@pytest.mark.parametrize("body", [b"", b"\xff{", b"[" * 100_000, b'{"coordinates": [[1e999, 0]]}'])
def test_a_broken_body(server, body):
    assert server.send("POST", "/route/v1/driving", data=body).json()["code"] == "InvalidQuery"


def test_routes_are_answered_while_a_large_table_is_worked_on(server):
    points = places(*np.random.default_rng(0).uniform(0, 600, (1500, 2)))
    with ThreadPoolExecutor(1) as pool, requests.Session() as other:
        other.trust_env = False
        body = {"coordinates": points, "depart": RUSH, "annotations": ["duration", "distance"]}
        address = f"{server.address}/table/v1/driving"
        table = pool.submit(other.post, address, json=body, timeout=200, stream=True)
        answered = 0
        while answered < 30 and not table.done():
            answered += server.get(url("route", A, B))["code"] == "Ok"
        assert table.result().status_code == 200
        table.result().close()
    assert answered == 30


def test_stalled_clients_keep_no_one_out_and_are_timed_out(server):
    post = b"POST /table/v1/driving HTTP/1.1\r\ncontent-length: 9\r\n\r\n{"
    with ExitStack() as stack:
        for number in range(MOST_FILES + 100):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
            client.sendall([b"", b"GET /route/v1/dri", post][number % 3])
            time.sleep(0.002)
        assert server.get(url("route", A, B))["code"] == "Ok"
        server.session.close()
        until = time.monotonic() + 6 * limits.PATIENCE_S
        while len(psutil.Process(server.process.pid).net_connections()) > 1:
            assert time.monotonic() < until
            with suppress(OSError):
                client.send(b"v")  # a trickle does not keep a connection
            time.sleep(1)


def test_pipelined_requests_are_answered_in_order(server):
    targets = [url("nearest", A), url("table", A, B), url("route", A, B), url("nearest", B)]
    heads = [f"GET {target} HTTP/1.1\r\nhost: x\r\n".encode() for target in targets]
    with socket.create_connection(("127.0.0.1", server.port), 60) as client:
        client.sendall(b"\r\n".join(heads) + b"connection: close\r\n\r\n")
        replies = client.makefile("rb").read().split(b"HTTP/1.1 200 OK")[1:]
    assert [json.loads(each.partition(b"\r\n\r\n")[2]) for each in replies] == [
        *map(server.get, targets)
    ]


def test_a_table_stops_when_its_client_leaves(server):
    points = places(*np.random.default_rng(0).uniform(0, 600, (2000, 2)))
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request(
        "POST", "/table/v1/driving", json.dumps({"coordinates": points, "depart": RUSH})
    )
    time.sleep(0.03)
    connection.close()
    until = time.monotonic() + 60
    while 'code="Cancelled",service="table"' not in server.send("GET", "/metrics").text:
        assert time.monotonic() < until
        time.sleep(0.2)


def test_no_input_from_the_specification_breaks_the_server_or_the_specification(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.address}/openapi.json"]
    command += ["--seed=1", "--max-examples=12", "--phases=examples,fuzzing", f"--checks={checks}"]
    command += [
        "--generation-database=none",
        "--request-timeout=200",
        "--suppress-health-check=all",
    ]
    environment = os.environ | {"NO_PROXY": "127.0.0.1"}
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=tmp_path, env=environment, timeout=400
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr


def test_the_command_names_what_is_wrong(run, server, saved):
    network = saved / "town.net"
    for arguments, named in [
        ((network, "--port", server.port), "cannot listen"),
        ((saved / "town.model", "--port", 0), "not a network"),
        ((network, network, "--port", 0), "second drive network"),
        ((saved / "bike.net", "--model", saved / "town.model", "--port", 0), "another network"),
        ((saved / "absent.net", "--port", 0), "absent.net: cannot be read"),
        ((network, "--token", "short"), "--token"),
        ((network, "--snap-radius-m", "inf"), "finite"),
        ((network, "--sites", "sites.csv"), "--readings"),
    ]:
        code, _, error = run("serve", *arguments)
        assert (code, error.count("\n"), named in error) == (1, 1, True), error
