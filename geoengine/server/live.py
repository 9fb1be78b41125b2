"""Live posts: the rows that they may hold."""

from types import GenericAlias
from typing import Annotated, Any

from msgspec import Meta, Struct

from geoengine.errors import InputError
from geoengine.server.limits import MOST_LIVE_ROWS, at_most
from geoengine.server.options import FIRST_SECONDS, Seconds
from geoengine.server.parsing import read_json
from geoengine.tables.moment import to_moment

_Id = Annotated[str, Meta(max_length=200)] | int
_Amount = Annotated[float, Meta(ge=-1e6, le=1e6)] | None


class Fix(Struct, forbid_unknown_fields=True):
    """Where a vehicle was."""

    vehicle_id: _Id
    time: str | Seconds
    lon: float
    lat: float
    trip_id: _Id | None = None
    occupied: bool | None = None
    speed_kph: _Amount = None
    heading_deg: _Amount = None
    accuracy_m: _Amount = None


class DetectorReading(Struct, forbid_unknown_fields=True):
    """What a detector measured in the period that starts at `time`."""

    detector_id: _Id
    time: str | Seconds
    flow: _Amount = None
    speed_kph: _Amount = None
    occupancy: _Amount = None


class RainReport(Struct, forbid_unknown_fields=True):
    """The rain, reported or forecast, in the period that ends at `time`."""

    time: str | Seconds
    rain_mm_h: _Amount = None
    rain_mm: _Amount = None
    gauge_id: _Id | None = None
    lon: Annotated[float, Meta(ge=-180, le=180)] | None = None
    lat: Annotated[float, Meta(ge=-90, le=90)] | None = None


ROWS: dict[str, Any] = {"fixes": Fix, "readings": DetectorReading, "rain": RainReport}


def read_rows(kind: str, body: bytes, timezone: str, clock_s: float) -> dict[str, list[Any]]:
    """Return a JSON list of rows as the columns that some row fills, with times in seconds."""
    rows = read_json(body, GenericAlias(list, ROWS[kind]))
    at_most(len(rows), MOST_LIVE_ROWS, "rows")
    if not rows:
        raise InputError(f"{kind}: the list has no rows")
    for index, row in enumerate(rows):
        if not isinstance(row.time, str):
            if row.time < FIRST_SECONDS:
                raise InputError(
                    f"{kind}[{index}].time: {row.time:.0f} as seconds since 1970 is before 2001; "
                    "write a time like 2024-09-02T08:15"
                )
        elif row.time.strip().lower() == "now":
            row.time = clock_s
        else:
            row.time = to_moment(row.time, timezone, name=f"{kind}[{index}].time").timestamp()
    columns = {name: [getattr(row, name) for row in rows] for name in ROWS[kind].__struct_fields__}
    return {name: each for name, each in columns.items() if each.count(None) < len(rows)}
