"""The OpenAPI document, made from the types that check requests, and a page that shows it."""

import re
from html import escape
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np

from geoengine.network.network import Network
from geoengine.server import limits
from geoengine.server.live import ROWS
from geoengine.server.options import BODIES, OPTIONS, SEPARATORS
from geoengine.server.parsing import COORDINATES, NUMBER
from geoengine.server.replies import ETA_RANGE, Json

_REFERENCE = "#/components/schemas/{name}"
_ELEMENTS = {
    "bearings": "([0-9]{1,3},[0-9]{1,3})?",
    "radiuses": f"({NUMBER}|unlimited)?",
    "approaches": "(unrestricted|curb|opposite)?",
    "hints": "[^;]*",
    "exclude": "(toll|motorway|ferry)",
    "annotations": "(true|false|nodes|distance|duration|datasources|weight|speed|eta)",
}
_ABOUT = f"""OSRM's HTTP API, version 1, with time and rain. Positions are longitude first, \
and measures are metres and seconds. An option that cannot be honoured is refused by name.

A request may hold {limits.MOST_URL_BYTES:,} bytes of URL or {limits.MOST_BODY_BYTES >> 20} MiB of \
body; {", ".join(f"{most:,} points in a {name}" for name, most in limits.MOST_POINTS.items())}; \
{limits.MOST_CELLS:,} cells, or {limits.MOST_ETA_CELLS:,} with ETAs; {limits.MOST_TIMED_SOURCES:,} \
sources with a departure; {limits.MOST_TRACE_KM:,} km of trace; \
and {limits.MOST_LIVE_ROWS:,} live rows. More is refused with `TooBig`."""
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2733; max-width: 56em; margin: 2em auto;
  padding: 0 1em }
h2 { font: 600 16px ui-monospace, monospace; margin: 2em 0 0; padding-top: 1em;
  border-top: 1px solid #e3e6ea }
td { padding: 2px 1.5em 2px 0; vertical-align: top } a { color: #0072b2 }
code { background: #eef0f3; padding: 0 3px; border-radius: 3px }
"""


def example_points(network: Network) -> list[tuple[float, float]]:
    """Return two well-connected places."""
    graph = network.graph
    connected = np.flatnonzero(graph.turns.component == 0)
    nodes = graph.links.tail[connected[[0, len(connected) // 2]]]
    lon, lat = (graph.nodes.lon[nodes] + 180) % 360 - 180, graph.nodes.lat[nodes]
    return list(zip(lon.round(6).tolist(), lat.round(6).tolist(), strict=True))


def document(network: Network) -> Json:
    """Return the document, with examples that work on a network."""
    kinds = [*OPTIONS.values(), *BODIES.values(), *ROWS.values()]
    schemas = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)[1] | _reply_schemas()
    points, paths = example_points(network), dict[str, Json]()
    for service, kind in OPTIONS.items():
        options = schemas.pop(kind.__name__)
        example = ";".join(f"{lon},{lat}" for lon, lat in points[: 1 + (service != "nearest")])
        coordinates = {
            "name": "coordinates", "in": "path", "required": True, "example": example,
            "description": "`LON,LAT;LON,LAT`, `polyline(...)` or `polyline6(...)`.",
            "schema": {"type": "string", "pattern": rf"^({COORDINATES}|polyline6?\([?-~]+\))$"},
        }  # fmt: skip
        queries = [_parameter(*each) for each in options["properties"].items()]
        operation = _operation(options["description"], f"{service.title()}Reply")
        paths[f"/{service}/v1/driving/{{coordinates}}"] = {
            "get": operation | {"parameters": [coordinates, *queries]}
        }
        if service in BODIES:
            body = _content(_named(BODIES[service].__name__), example={"coordinates": points})
            summary = "The same from JSON: `coordinates`, and the options, with lists as arrays."
            paths[f"/{service}/v1/driving"] = {
                "post": operation | {"summary": summary, "requestBody": body | {"required": True}}
            }
    for name, row in ROWS.items():
        about = schemas[row.__name__]
        summary = (
            f"A list of rows. {about['description']} Fields: `{'`, `'.join(about['properties'])}`."
        )
        body = _content(_list(_named(row.__name__))) | {"required": True}
        paths[f"/live/{name}"] = {
            "post": _operation(summary, "Ok") | {"requestBody": body, "security": [{"token": []}]}
        }
    paths["/health"] = {"get": _operation("Says that the server is up, and what it holds.", "Ok")}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "geoengine",
            "version": version("geoengine-routing"),
            "description": _ABOUT,
        },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def page(spec: Json) -> str:
    """Return a document as a page that needs nothing else."""
    parts = [f"<p>{_marked(text)}</p>" for text in spec["info"]["description"].split("\n\n")]
    parts.append('<p><a href="./">Planner</a> · <a href="openapi.json">openapi.json</a></p>')
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            parts.append(
                f"<h2>{method.upper()} {escape(path)}</h2><p>{_marked(operation['summary'])}"
            )
            if parameters := operation.get("parameters"):
                example = path.format(coordinates=parameters[0]["example"])
                rows = "".join(map(_row, parameters))
                parts.append(f' <a href=".{escape(example)}">Try it</a></p><table>{rows}</table>')
    head = '<!doctype html><html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">'
    head += f"<title>geoengine API</title><style>{_STYLE}</style><h1>geoengine API</h1>"
    return head + "".join(parts)


def _row(parameter: Json) -> str:
    choices = ", ".join(f"`{each}`" for each in parameter["schema"].get("enum", ()) if each)
    about = _marked(f"{parameter['description']} {choices}")
    return f"<tr><td><b>{parameter['name']}</b></td><td>{about}</td></tr>"


def _marked(text: str) -> str:
    return re.sub("`([^`]*)`", r"<code>\1</code>", escape(text))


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
    refused = _content(_named("Refusal")) | {"description": "The code, and the cause."}
    found = _content(_named(reply)) | {"description": "The answer."}
    return {"summary": summary, "responses": {"200": found, "4XX": refused, "503": refused}}


def _content(schema: Json, **more: Any) -> Json:
    return {"content": {"application/json": {"schema": schema, **more}}}


def _named(name: str) -> Json:
    return {"$ref": _REFERENCE.format(name=name)}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _object(required: Json, **optional: Json) -> Json:
    return {"type": "object", "required": [*required], "properties": required | optional}


def _reply_schemas() -> Json:
    text, amount = {"type": "string"}, {"type": "number", "minimum": 0}
    row = _list({"type": ["number", "null"], "minimum": 0})
    ok, location = {"code": {"const": "Ok"}}, _list({"type": "number"})
    measures = dict.fromkeys(("distance", "duration", "weight"), amount)
    line, waypoints = {"type": ["string", "object"]}, _list(_named("Waypoint"))
    maneuver = _object(
        {"location": location, "bearing_before": amount, "bearing_after": amount, "type": text},
        modifier=text, exit=amount,
    )  # fmt: skip
    step = measures | {"geometry": line, "name": text, "mode": text, "driving_side": text}
    step |= {"maneuver": maneuver, "intersections": _list({"type": "object"})}
    leg = measures | {"summary": text, "steps": _list(_object(step))}
    legs = _list(_object(leg, annotation={"type": "object"}, geometry=line))
    eta = _object(dict.fromkeys(ETA_RANGE, amount), observed_share=amount, rain_note=text)
    return {
        "Ok": _object(ok),
        "Refusal": _object({"code": text, "message": text}),
        "Waypoint": _object({"location": location, "name": text, "distance": amount}, hint=text),
        "FoundRoute": _object(
            measures | {"weight_name": text, "legs": legs},
            geometry=line, eta=eta, depart=text, arrive=text, rain=text, confidence=amount,
        ),
        "RouteReply": _object(ok | {"routes": _list(_named("FoundRoute"))}, waypoints=waypoints),
        "TableReply": _object(
            ok | {"rain": text},
            durations=_list(row), distances=_list(row),
            eta=_object(dict.fromkeys(ETA_RANGE, _list(row))),
            sources=waypoints, destinations=waypoints, depart=text, fallback_speed_cells=_list(row),
        ),
        "MatchReply": _object(
            ok | {"matchings": _list(_named("FoundRoute"))},
            tracepoints=_list({"anyOf": [_named("Waypoint"), {"type": "null"}]}),
        ),
        "NearestReply": _object(ok, waypoints=waypoints),
        "ProfileReply": _object(
            ok | {"departures": _list(text), "durations": row, "distances": row, "rain": text},
            eta=_object(dict.fromkeys(ETA_RANGE, row)), waypoints=waypoints,
        ),
    }  # fmt: skip
