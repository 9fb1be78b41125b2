"""Publishers' layouts: what their files mean, and do not say."""

from collections.abc import Mapping
from typing import NamedTuple


class Publisher(NamedTuple):
    """What a publisher documents, and its files do not say. The user's options outrank it.

    It is recognised in a table with its `role`, if each pattern of its `signature` fits a column's
    whole name, or with a leading ! fits none. `columns` has a pattern for each role, and `label`
    says whether a time starts or ends its period.
    """

    name: str
    role: str
    signature: str
    columns: Mapping[str, str] = {}
    units: Mapping[str, str] = {}
    zone: str | None = None
    label: str | None = None


STANDARD_TIME = "local standard time"
_GTFS = {
    "vehicle_id": r"(vehicle.)?vehicle.id",
    "trip_id": r"(vehicle.)?(trip.)?trip_?[iI]d",
    "time": r"(vehicle.)?timestamp",
    "lon": r"(vehicle.)?(position.)?longitude",
    "lat": r"(vehicle.)?(position.)?latitude",
    "speed_kph": r"(vehicle.)?(position.)?speed",
    "heading_deg": r"(vehicle.)?(position.)?bearing",
}
_MM, _NO_RAIN = {"rain_mm": "mm"}, "!(?i:rain|precip|prcp).*"
PUBLISHERS = (
    Publisher("NOAA LCD", "rain_mm", "HourlyPrecipitation REPORT_TYPE", zone=STANDARD_TIME),
    Publisher("NOAA daily", "rain_mm", "PRCP DATE"),
    Publisher("Meteostat", "rain_mm", "prcp tavg|tmin wspd|pres", units=_MM, label="start"),
    Publisher("Meteostat", "rain_mm", "prcp coco|prcp_source", units=_MM, zone="UTC"),
    Publisher("DWD", "rain_mm", "MESS_DATUM", {"rain_mm": "R1|RWS_10|RS_0[15]|RSK?"}, _MM, "UTC"),
    Publisher(
        "ERA5",
        "rain_mm",
        f"tp {_NO_RAIN}",
        {"rain_mm": "tp", "time": "valid_time"},
        {"rain_mm": "m"},
        "UTC",
    ),
    Publisher("PeMS", "flow", r"%\sObserved", {"time": "Hour"}, {"speed_kph": "mph"}),
    Publisher("Paris", "flow", r"Identifiant\sarc Date\set\sheure\sde\scomptage", label="end"),
    Publisher(
        "GTFS-realtime",
        "vehicle_id",
        r"(vehicle.)?position.latitude|current_stop_sequence|current_status|congestion_level",
        _GTFS,
        {"speed_kph": "m/s"},
    ),
)
