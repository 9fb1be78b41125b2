"""The OpenAPI document, made from the types that check requests."""

from importlib.metadata import version
from typing import Any

import msgspec

from geoengine.server import limits
from geoengine.server.dataset import Dataset
from geoengine.server.live import ROWS
from geoengine.server.options import SEPARATORS
from geoengine.server.parsing import BODIES, COORDINATES, NUMBER
from geoengine.server.replies import Json
from geoengine.server.schemas import REFERENCE, SHARED, TEXT, array, named
from geoengine.server.services import SERVICES

SAME_AS_GET = "The same from JSON: any `coordinates`, and the options, with lists as arrays."

_LIVE_EXAMPLES: dict[str, Json] = {
    "fixes": {"vehicle_id": "taxi 7", "time": "now"},
    "readings": {"detector_id": "D1", "time": "now", "flow": 42, "speed_kph": 31},
    "rain": {"time": "now", "rain_mm_h": 6},
}
_ELEMENTS = {
    "bearings": "([0-9]{1,3},[0-9]{1,3})?",
    "radiuses": f"({NUMBER}|unlimited)?",
    "approaches": "(unrestricted|curb|opposite)?",
    "hints": "[^;]*",
    "minutes": NUMBER,
    "exclude": "(toll|motorway|ferry)",
    "annotations": "(true|false|nodes|distance|duration|datasources|weight|speed|eta)",
}
_MOST_POINTS = ", ".join(
    f"{each.points[1]:,} points in a {name}"
    for name, each in SERVICES.items()
    if each.points[1] > 2
)
_ABOUT = f"""OSRM's HTTP API, version 1, with time and rain. Positions are longitude first, \
and measures are metres and seconds. An option that cannot be honoured is refused by name.

A request may hold {limits.MOST_URL_BYTES:,} bytes of URL or {limits.MOST_BODY_BYTES >> 20} MiB of \
body; {_MOST_POINTS}; \
{limits.MOST_CELLS:,} cells, or {limits.MOST_ETA_CELLS:,} with ETAs; {limits.MOST_TIMED_SOURCES:,} \
sources with a departure; {limits.MOST_TRACE_KM:,} km of trace; \
and {limits.MOST_LIVE_ROWS:,} live rows. More is refused with `TooBig`."""


def document(dataset: Dataset) -> Json:
    """Return the document, with examples that work on a dataset."""
    kinds = [*(each.options for each in SERVICES.values()), *BODIES.values(), *ROWS.values()]
    schemas = msgspec.json.schema_components(kinds, ref_template=REFERENCE)[1] | SHARED
    profile, paths = dataset.profiles[0], dict[str, Json]()
    examples, word = dataset.examples[profile], "driving" if profile == "car" else profile
    for name, service in SERVICES.items():
        options, reply = schemas.pop(service.options.__name__), f"{name.title()}Reply"
        schemas[reply], points = service.reply, examples[: service.points[1]]
        operation, path = _operation(options["description"], reply), f"/{name}/v1/{word}"
        example = service.example(examples) if service.example else {"coordinates": points}
        body = _content(named(BODIES[name].__name__), example=example) | {"required": True}
        post = operation | {"requestBody": body}
        if service.fits_a_query:
            parameters = [_coordinates(points)] if points else []
            for option, schema in options["properties"].items():
                needed = {"required": True, "example": example[option]} if option in example else {}
                parameters.append(_parameter(option, schema) | needed)
            get = operation | {"parameters": parameters}
            paths[path + "/{coordinates}" * bool(points)] = {"get": get}
            post["summary"] = SAME_AS_GET
        paths.setdefault(path, {})["post"] = post
    lon, lat = examples[0]
    for name, row in ROWS.items():
        summary = f"A list of rows. {schemas[row.__name__]['description']}"
        rows = [
            _LIVE_EXAMPLES[name] | {"lon": lon, "lat": lat}
            if name == "fixes"
            else _LIVE_EXAMPLES[name]
        ]
        body = _content(array(named(row.__name__)), example=rows) | {"required": True}
        paths[f"/live/{name}"] = {
            "post": _operation(summary, "Ok") | {"requestBody": body, "security": [{"token": []}]}
        }
    summary = "Loads the files again, in all workers together. If one is bad, the old serve on."
    paths["/reload"] = {"post": _operation(summary, "Ok") | {"security": [{"token": []}]}}
    text = {"description": "The metrics.", "content": {"text/plain": {"schema": TEXT}}}
    summary = "Requests, live data and reloads, for Prometheus."
    paths["/metrics"] = {"get": {"summary": summary, "responses": {"200": text}}}
    paths["/health"] = {"get": _operation("Says that the server is up, and what it holds.", "Ok")}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "geoengine",
            "version": version("geoengine-routing"),
            "description": f"{_ABOUT}\n\nThe profiles, after `v1`: {', '.join(dataset.profiles)}.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _coordinates(points: list[tuple[float, float]]) -> Json:
    return {
        "name": "coordinates", "in": "path", "required": True,
        "example": ";".join(f"{lon},{lat}" for lon, lat in points),
        "description": "`LON,LAT;LON,LAT`, `polyline(...)` or `polyline6(...)`.",
        "schema": {"type": "string", "pattern": rf"^({COORDINATES}|polyline6?\([?-~]+\))$"},
    }  # fmt: skip


def _parameter(name: str, schema: Json) -> Json:
    """Return an option of a JSON body as one of a query, where a list is a text."""
    about = {"name": name, "in": "query", "description": schema.pop("description")}
    if name in SEPARATORS:
        element = _ELEMENTS.get(name, "[0-9]+")
        whole = "all|" if name in ("sources", "destinations") else ""
        schema = {
            "type": "string",
            "pattern": f"^({whole}{element}({SEPARATORS[name]}{element})*)$",
        }
    return about | {"schema": schema}


def _operation(summary: str, reply: str) -> Json:
    refused = _content(named("Refusal")) | {"description": "The code, and the cause."}
    found = _content(named(reply)) | {"description": "The answer."}
    return {"summary": summary, "responses": {"200": found, "4XX": refused, "503": refused}}


def _content(schema: Json, **more: Any) -> Json:
    return {"content": {"application/json": {"schema": schema, **more}}}
