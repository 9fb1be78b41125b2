"""JSON schemas of the parts that replies share, for the OpenAPI document."""

from geoengine.server.replies import ETA_RANGE, Json

REFERENCE = "#/components/schemas/{name}"


def named(name: str) -> Json:
    """Return a reference to one of the document's schemas."""
    return {"$ref": REFERENCE.format(name=name)}


def array(items: Json) -> Json:
    """Return the schema of a list."""
    return {"type": "array", "items": items}


def record(required: Json, **optional: Json) -> Json:
    """Return the schema of an object."""
    return {"type": "object", "required": [*required], "properties": required | optional}


def ok(required: Json, **optional: Json) -> Json:
    """Return the schema of a successful reply."""
    return record(
        {"code": {"const": "Ok"}} | required, live={"type": ["object", "null"]}, **optional
    )


def eta(values: Json, **optional: Json) -> Json:
    """Return the schema of an ETA's range."""
    return record(dict.fromkeys(ETA_RANGE, values), **optional)


TEXT, AMOUNT = {"type": "string"}, {"type": "number", "minimum": 0}
AMOUNTS = array({"type": ["number", "null"], "minimum": 0})
WAYPOINTS, ROUTES = array(named("Waypoint")), array(named("Route"))

_LOCATION, _LINE = array({"type": "number"}), {"type": ["string", "object"]}
_MEASURES = dict.fromkeys(("distance", "duration", "weight"), AMOUNT)
_MANEUVER = record(
    {"location": _LOCATION, "bearing_before": AMOUNT, "bearing_after": AMOUNT, "type": TEXT},
    modifier=TEXT, exit=AMOUNT, instruction=TEXT,
)  # fmt: skip
_STEP = record(
    _MEASURES
    | {"geometry": _LINE, "name": TEXT, "mode": TEXT, "driving_side": TEXT}
    | {"maneuver": _MANEUVER, "intersections": array({"type": "object"})},
    ref=TEXT, destinations=TEXT, rotary_name=TEXT,
)  # fmt: skip
_LEG = record(
    _MEASURES | {"summary": TEXT, "steps": array(_STEP)},
    annotation={"type": "object"}, geometry=_LINE,
)  # fmt: skip
SHARED = {
    "Ok": ok({}),
    "Refusal": record({"code": TEXT, "message": TEXT}),
    "Waypoint": record({"location": _LOCATION, "name": TEXT, "distance": AMOUNT}, hint=TEXT),
    "Route": record(
        _MEASURES | {"weight_name": TEXT, "legs": array(_LEG)},
        geometry=_LINE, eta=eta(AMOUNT, observed_share=AMOUNT, rain_note=TEXT, notes=array(TEXT),
                                depart=TEXT, arrive=TEXT),
        depart=TEXT, arrive=TEXT, rain=TEXT, confidence=AMOUNT, notes=array(TEXT), wait_s=AMOUNT,
    ),
}  # fmt: skip
