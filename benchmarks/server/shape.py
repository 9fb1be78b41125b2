"""The fields and types in our replies, against those in OSRM's for the same requests."""

import json
from collections.abc import Iterator
from typing import Any

from benchmarks.server.servers import Porto, Server

_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "text",
    dict: "object",
    list: "list",
}


def fields(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield the path and the type of everything in a reply but its nulls."""
    if value is not None:
        yield path, _TYPES[type(value)]
    if isinstance(value, dict):
        for name, each in value.items():
            yield from fields(each, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list):
        for each in value:
            yield from fields(each, f"{path}[]")


def report(porto: Porto, ours: Server, osrm: Server) -> None:
    """Print the fields that only one side gives, and the error codes that differ."""
    whole = "steps=true&annotations=true"
    queries = ("", whole, f"{whole}&geometries=geojson&alternatives=true", "overview=by_legs")
    services = {
        "route": [each for query in queries for each in porto.routes(query, 15)],
        "table": porto.tables(10, "annotations=duration,distance&fallback_speed=10", 5),
        "match": porto.matches(whole, 10),
        "nearest": porto.nearests("number=3", 10),
    }
    print("\n| Service | In both | Unlike type | Only OSRM's | Only ours |\n|---|--:|---|---|---|")
    for service, targets in services.items():
        own, peer = (
            {field for target in targets for field in fields(json.loads(server.read(target)))}
            for server in (ours, osrm)
        )
        own_paths, peer_paths = set(dict(own)), set(dict(peer))
        unlike = {path for path, _ in own ^ peer} & own_paths & peer_paths
        cells = map(_outermost, (unlike, peer_paths - own_paths, own_paths - peer_paths))
        print(f"| {service} | {len(own_paths & peer_paths)} | {' | '.join(cells)} |")

    two = porto.routes(count=1)[0].rpartition("/")[2]
    one, route = two.partition(";")[0], f"/route/v1/driving/{two}"
    faults = [
        "/route", f"/rout/v1/driving/{two}", f"/route/v2/driving/{two}", f"/route/v1/driving/{one}",
        f"/route/v1/driving/{one};1", f"/route/v1/driving/{one};0,95",
        f"/table/v1/driving/{one};0,95",
        "/nearest/v1/driving/0,95", f"/nearest/v1/driving/{two}", f"{route}?colour=red",
        f"{route}?steps=yes", f"{route}?radiuses=5", f"{route}?bearings=400,10;",
        f"{route}?exclude=tunnel", f"{route}?alternatives=9", f"{route}?waypoints=1;0",
        f"/route/v1/driving/{one};0,0?radiuses=10;10", f"/table/v1/driving/{two}?sources=5",
        f"/table/v1/driving/{two}?scale_factor=0", f"/table/v1/driving/{two}?fallback_speed=-1",
        f"/match/v1/driving/{two}?timestamps=5;4", "/match/v1/driving/0,0;0,0.001",
    ]  # fmt: skip
    codes = {
        each: [json.loads(server.read(each))["code"] for server in (ours, osrm)] for each in faults
    }
    differing = {target: pair for target, pair in codes.items() if pair[0] != pair[1]}
    print(f"\n{len(faults) - len(differing)} of {len(faults)} faulty requests get OSRM's own code.")
    for target, (own_code, peer_code) in differing.items():
        print(f"- `{target.replace(two, '...')}`: {own_code}, where OSRM says {peer_code}")


def _outermost(paths: set[str]) -> str:
    outer = [one for one in paths if not any(one.startswith((f"{x}.", f"{x}[")) for x in paths)]
    return (
        ", ".join(sorted(f"`{'.'.join(one.replace('[]', '').split('.')[-2:])}`" for one in outer))
        or "none"
    )
