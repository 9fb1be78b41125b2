"""From a URL or a JSON body to a checked request."""

import re
from functools import lru_cache
from typing import Annotated, Any, NamedTuple
from urllib.parse import unquote, unquote_plus

import msgspec

from geoengine.server.dataset import profile_named
from geoengine.server.limits import RefusalError, at_most
from geoengine.server.options import SEPARATORS, Points, about
from geoengine.server.polylines import decode
from geoengine.server.services import SERVICES
from geoengine.server.services.service import Service

NUMBER = r"[-+]?[0-9]{1,30}(?:\.[0-9]{0,400})?(?:[eE][-+]?[0-9]{1,3})?"
COORDINATES = rf"{NUMBER},{NUMBER}(?:;{NUMBER},{NUMBER})*"

_NUMBER, _COORDINATES = re.compile(NUMBER), re.compile(COORDINATES)
_WHOLE_NUMBERS = re.compile("[0-9]{1,18}(?:;[0-9]{1,18})*")  # long lists, which are read at once
_POLYLINE = re.compile(r"polyline(6?)\(([?-~]*)\)")
_OUT_OF_RANGE = re.compile(r"Expected `\w+` [<>]=? \S+")
_BY_POINT = ("bearings", "radiuses", "approaches", "timestamps")
_WORDS = {"": None, "true": True, "false": False}
_SHORT_QUERY = 200  # clients repeat these, so they are read once

# A POST holds the coordinates beside the options.
_POINTS_FIELD = (
    "coordinates",
    Annotated[Points | str, about("Each is `[lon, lat]`; or `polyline(...)`.")],
)
BODIES = {
    name: msgspec.defstruct(
        f"{name.title()}Body",
        [_POINTS_FIELD][: each.points[1]],
        bases=(each.options,),
        kw_only=True,
    )
    for name, each in SERVICES.items()
}


class Request(NamedTuple):
    """One question to a service."""

    service: Service
    points: Points
    options: Any


def split_path(path: str) -> tuple[str, str, str]:
    """Return the service, profile and coordinates in ``/service/v1/profile/coordinates``."""
    parts = path.split("/", 4)
    if len(parts) < 4 or not parts[3]:
        raise RefusalError("InvalidUrl", "expected /SERVICE/v1/driving/COORDINATES; see /docs")
    _, service, version, profile = parts[:4]
    if service not in SERVICES:
        code = "NotImplemented" if service == "tile" else "InvalidService"
        raise RefusalError(
            code, f"{service!r:.40} is not among the services: {', '.join(SERVICES)}"
        )
    if version != "v1":
        raise RefusalError("InvalidVersion", f"the version is v1, not {version!r:.40}")
    return service, profile_named(profile), parts[4].removesuffix(".json") if len(parts) > 4 else ""


def from_url(service: str, coordinates: str, query: bytes) -> Request:
    """Read the decoded coordinates of a GET, and its raw query."""
    points = _points(coordinates) if coordinates or SERVICES[service].points[1] else []
    read = _repeated_options if len(query) < _SHORT_QUERY else _options
    return _checked(Request(SERVICES[service], points, read(service, query)))


def from_body(service: str, body: bytes) -> Request:
    """Read the JSON of a POST."""
    options = read_json(body, BODIES[service])
    given = getattr(options, "coordinates", [])
    points = _points(given) if isinstance(given, str) else given
    return _checked(Request(SERVICES[service], points, options))


def read_json(body: bytes, kind: Any) -> Any:
    """Return JSON as a type, or refuse it, naming the field."""
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise _malformed(error) from None


def _points(text: str) -> Points:
    if _COORDINATES.fullmatch(text):
        numbers = map(float, text.replace(";", ",").split(","))
        return list(zip(numbers, numbers, strict=True))
    if (found := _POLYLINE.fullmatch(text)) and (points := decode(found[2], 6 if found[1] else 5)):
        return points
    raise RefusalError(
        "InvalidQuery" if text else "InvalidUrl",
        f"coordinates: expected LON,LAT;LON,LAT or polyline(...), not {text!r:.60}",
    )


def _options(service: str, query: bytes) -> Any:
    """Give a query the form of a POST's body, so that one set of types checks both."""
    given: dict[str, Any] = {}
    for pair in filter(None, query.decode("latin-1").split("&")):
        name, _, text = map(unquote, pair.partition("="))
        if name in given:
            raise RefusalError("InvalidQuery", f"{name:.40}: is given twice")
        if name == "hints":
            given[name] = []
        elif name == "q":
            given[name] = unquote_plus(pair.partition("=")[2])
        elif name in ("depart", "arrive", "day") and not _NUMBER.fullmatch(text):
            given[name] = re.sub(r"^(.{10})\+", r"\1T", text)  # a form writes its space as +
        elif name in SEPARATORS and _WHOLE_NUMBERS.fullmatch(text):
            given[name] = [*map(int, text.split(";"))]
        elif name in SEPARATORS and text not in ("all", "true", "false"):
            given[name] = [_value(each) for each in text.split(SEPARATORS[name])]
        else:
            given[name] = _value(text)
    try:
        return msgspec.convert(given, SERVICES[service].options)
    except msgspec.ValidationError as error:
        raise _malformed(error) from None


_repeated_options = lru_cache(maxsize=256)(_options)


def _value(text: str) -> Any:
    if "," in text:
        return [_value(each) for each in text.split(",")]
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    return _WORDS.get(text, text)


def _malformed(error: Exception) -> RefusalError:
    cause, _, where = str(error).partition(" - at `$")
    cause = cause.replace("Object contains unknown field", "this service cannot honour")
    code = "InvalidOptions" if _OUT_OF_RANGE.fullmatch(cause) else "InvalidQuery"
    code = "InvalidValue" if where.startswith(".exclude[") else code
    return RefusalError(code, f"{where.strip('.`'):.80}{': ' * bool(where)}{cause:.200}")


def _checked(request: Request) -> Request:
    service, points, options = request
    count, (fewest, most) = len(points), service.points
    if fewest < most:
        at_most(count, most, "coordinates")
    if not fewest <= count <= most:
        needs = "needs two at least" if fewest < most else f"takes {most}, not {count}"
        raise RefusalError("InvalidOptions", f"coordinates: {service.name} {needs}")
    for index, (lon, lat) in enumerate(points):
        if not (-180 <= lon <= 180 and -90 <= lat <= 90):
            code = "InvalidOptions" if service.name in ("table", "nearest") else "InvalidValue"
            raise RefusalError(code, f"coordinate {index}: ({lon:g}, {lat:g}) is not a lon,lat")
    for name in _BY_POINT:
        values = getattr(options, name, None)
        if values is not None and len(values) != count:
            raise RefusalError(
                "InvalidOptions", f"{name}: has {len(values):,} elements for {count:,} coordinates"
            )
    return request
