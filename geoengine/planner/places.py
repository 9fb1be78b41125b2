"""Places as callers give them, and as snapping takes them."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from geoengine.errors import InputError
from geoengine.jit import Floats
from geoengine.network.network import Network

# Which side of the car the place is on, where traffic keeps right.
_APPROACHES = {"any": 0.0, "kerb": 1.0, "curb": 1.0, "opposite": -1.0}
_OPTIONS = ("snap_radius_m", "bearing_deg", "bearing_range_deg", "approach", "prefer_connected")
_ADDRESS_PARTS = (
    "housenumber houseno streetnumber streetno hausnummer hausnr",
    "postcode postalcode zip zipcode plz",
    "city town ort",
)


class Place(NamedTuple):
    """A position, and how to put it on a road. A table of places may have these as columns.

    Attributes
    ----------
    approach
        "kerb" to have the place on the side that traffic keeps to, "opposite", or "any". Either
        side will do on a one-way road.
    bearing_deg, bearing_range_deg
        Use only a road, among the thousand nearest, that heads within this range of this bearing.
    snap_radius_m, prefer_connected
        As for `Planner`, whose values hold where these are None.
    """

    lon: float
    lat: float
    id: Hashable = None
    approach: str = "any"
    bearing_deg: float | None = None
    bearing_range_deg: float = 45.0
    snap_radius_m: float | None = None
    prefer_connected: bool | None = None


class Snapping(NamedTuple):
    """A planner's defaults for snapping, and the side that its traffic keeps to."""

    radius_m: float
    prefer_connected: bool
    drives_left: bool

    def request(self, place: Place, name: str, lon: float, need: int) -> tuple[float, ...]:
        """Return a place as a row for `snap`, at the given longitude."""
        _, lat, _, approach, bearing, spread, radius_m, connected = place
        if approach not in _APPROACHES:
            raise InputError(f"{name}: approach must be kerb, opposite or any, not {approach!r}")
        return (
            lon,
            lat,
            self.radius_m if radius_m is None else number(radius_m, f"{name}: snap_radius_m", 0),
            math.nan if bearing is None else number(bearing, f"{name}: bearing_deg", -360, 360),
            0.0 if bearing is None else number(spread, f"{name}: bearing_range_deg", 0, 180),
            _APPROACHES[approach] * (-1 if self.drives_left else 1),
            need if (self.prefer_connected if connected is None else connected) else 0.0,
        )


def number(value: Any, name: str, least: float, most: float = math.inf) -> float:
    """Return an option as a float, refusing what is no number or out of range."""
    try:
        if least <= value <= most and not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError):
        pass
    span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    raise InputError(f"{name}: expected a number {span}, not {value!r:.60}")


def one_place(given: Any, name: str, network: Network) -> Place:
    """Return a (lon, lat), a name, a geometry, a waypoint, or one row of a table as a `Place`."""
    if type(given) is not tuple:
        given = _with_names_found(given, name, network)
    return _one_position(given, name)


def listed_places(given: Any, name: str, network: Network) -> list[Place]:
    """Return a table, a dict by id, a list of places, or just one, as a list."""
    given, questions = find_names([given] if isinstance(given, str) else given, name, network)
    for row, question in questions.items():
        raise InputError(f"{name}[{row}]: {question}")
    return _listed_positions(given, name)


def many_places(
    given: Any, snapping: Snapping, name: str, network: Network
) -> tuple[Any, Floats, dict[int, str]]:
    """Return places' ids, requests whose need is 1 or 0, and the questions that names raise."""
    given, questions = find_names([given] if isinstance(given, str) else given, name, network)
    return *_many_positions(given, snapping, name), questions


def find_names(given: Any, name: str, network: Network) -> tuple[Any, dict[int, str]]:
    """Look up the names in a list or a dict, or the addresses of a table's rows with no position.

    A name that is unclear is left at NaN, and what to ask about it is returned by its row.
    """
    questions: dict[int, str] = {}

    def found(text: str, row: int) -> Place:
        try:
            best = network.geocoder.locate(text)
        except InputError as error:
            questions[row] = str(error)
            return Place(math.nan, math.nan, text)
        return Place(best.lon, best.lat, text)

    if hasattr(given, "columns") or hasattr(given, "crs"):
        table = _as_table(given, name)
        if "address" not in table:
            return table, questions
        lonlat = table[["lon", "lat"]].to_numpy(np.float64, na_value=np.nan, copy=True)
        for row, text in addresses_to_find(table).items():
            lonlat[row] = found(text, row)[:2]
        return table.assign(lon=lonlat[:, 0], lat=lonlat[:, 1]), questions
    is_numbers = isinstance(given, np.ndarray) and given.dtype.kind in "iuf"
    if is_numbers or isinstance(given, bytes) or not np.iterable(given):
        return given, questions
    items = list(given.values() if isinstance(given, dict) else given)
    if not any(isinstance(each, str) for each in items):
        return (given if isinstance(given, dict | tuple) else items), questions
    items = [found(each, row) if isinstance(each, str) else each for row, each in enumerate(items)]
    return (dict(zip(given, items, strict=True)) if isinstance(given, dict) else items), questions


def addresses_to_find(table: Any) -> dict[int, str]:
    """Return the address of each row with no position, with any number, postcode and town."""
    from geoengine.tables.columns import plain

    parts = [c for names in _ADDRESS_PARTS for c in table.columns if plain(c) in names.split()]
    rows = np.flatnonzero(table[["lon", "lat"]].isna().any(axis=1) & table["address"].notna())
    texts = table[["address", *parts]].iloc[rows].convert_dtypes().astype("string").fillna("")
    return {
        row: ", ".join(filter(None, cells))
        for row, cells in zip(rows.tolist(), texts.values, strict=True)
    }


def _with_names_found(given: Any, name: str, network: Network) -> Any:
    """Return one place with any name looked up. An unclear name raises its question."""
    is_table = hasattr(given, "columns")
    if not (is_table or isinstance(given, str)):
        return given
    found, questions = find_names(given if is_table else [given], name, network)
    for question in questions.values():
        raise InputError(f"{name}: {question}")
    return found if is_table else found[0]


def _one_position(given: Any, name: str) -> Place:
    try:
        if type(given) in (tuple, list, np.ndarray):
            lon, lat = given
            return Place(float(lon), float(lat))
        if isinstance(given, Place):
            return Place(float(given.lon), float(given.lat), *given[2:])
        if isinstance(getattr(given, "place", None), Place):
            return given.place
        if hasattr(given, "columns") or hasattr(given, "crs"):
            (place,) = _listed(_as_table(given, name))
            return place
        if hasattr(given, "geom_type"):
            point = given.representative_point()
            return Place(point.x, point.y) if not point.is_empty else Place(math.nan, math.nan)
        if hasattr(given, "keys"):
            return _from_row(dict(given))
        return Place(float(given.lon), float(given.lat))
    except InputError:
        raise
    except (TypeError, ValueError, KeyError, AttributeError):
        raise InputError(f"{name}: expected one (lon, lat) or a name, not {given!r:.60}") from None


def _listed_positions(given: Any, name: str) -> list[Place]:
    if hasattr(given, "columns") or hasattr(given, "crs"):
        return _listed(_as_table(given, name))
    if isinstance(given, dict):
        return [
            _one_position(each, f"{name}[{id_!r}]")._replace(id=id_) for id_, each in given.items()
        ]
    if hasattr(given, "geom_type") or (
        isinstance(given, tuple) and given and np.isscalar(given[0])
    ):
        return [_one_position(given, name)]
    if isinstance(given, str | bytes) or not np.iterable(given):
        raise InputError(f"{name}: expected a table or a list of (lon, lat), not {given!r:.60}")
    return [_one_position(each, f"{name}[{row}]") for row, each in enumerate(given)]


def _many_positions(given: Any, snapping: Snapping, name: str) -> tuple[Any, Floats]:
    if hasattr(given, "columns") or hasattr(given, "crs"):
        table = _as_table(given, name)
        if any(option in table for option in _OPTIONS):
            return table["id"].array, _requests(_listed(table), snapping, name)
        lonlat = [table[axis].to_numpy(np.float64, na_value=np.nan) for axis in ("lon", "lat")]
        return table["id"].array, _plain_requests(np.column_stack(lonlat), snapping)
    if isinstance(given, np.ndarray) and given.dtype.kind in "iuf" and given.shape[1:] == (2,):
        return np.arange(len(given)), _plain_requests(given, snapping)
    places = _listed_positions(given, name)
    ids: Any = np.arange(len(places))
    if any(place.id is not None for place in places):
        ids = np.fromiter((place.id for place in places), object)
    return ids, _requests(places, snapping, name)


def _requests(places: Sequence[Place], snapping: Snapping, name: str) -> Floats:
    rows = [
        snapping.request(place, f"{name}[{row}]", place.lon, 1) for row, place in enumerate(places)
    ]
    return np.array(rows, np.float64).reshape(len(places), 7)


def _plain_requests(lonlat: Floats, snapping: Snapping) -> Floats:
    requests = np.tile(snapping.request(Place(0.0, 0.0), "", 0.0, 1), (len(lonlat), 1))
    requests[:, :2] = lonlat
    return requests


def _as_table(given: Any, name: str) -> Any:
    """Return a pandas frame with id, lon and lat. A wild number costs its own row, not the rest."""
    if not hasattr(given, "columns"):
        given = given.to_frame("geometry")
    is_plain = hasattr(given, "iloc") and not hasattr(given, "crs") and given.columns.is_unique
    has_numbers = is_plain and all(
        x in given and given[x].dtype.kind in "iuf" for x in ("lon", "lat")
    )
    if has_numbers and "id" in given:
        return given

    from geoengine.tables.places import read_places

    try:
        table = read_places(given.assign(lon=0.0, lat=0.0) if has_numbers else given)
    except InputError as error:
        raise InputError(f"{name}: {str(error).removeprefix('places: ')}") from error
    return table.assign(lon=given["lon"].array, lat=given["lat"].array) if has_numbers else table


def _listed(table: Any) -> list[Place]:
    columns = [column for column in Place._fields if column in table]
    rows = table[columns].astype(object).where(table[columns].notna(), None).to_dict("records")
    return [_from_row({"lon": math.nan, "lat": math.nan} | _given(row)) for row in rows]


def _from_row(row: dict[Any, Any]) -> Place:
    if "geometry" in row and "lon" not in row:
        row |= dict(zip(("lon", "lat"), _one_position(row["geometry"], "geometry"), strict=False))
    options = {key: value for key, value in _given(row).items() if key in Place._fields[2:]}
    return Place(float(row["lon"]), float(row["lat"]), **options)


def _given(row: dict[Any, Any]) -> dict[Any, Any]:
    """Leave out a row's blanks."""
    return {key: value for key, value in row.items() if value is not None and value == value}
