"""Publishers' layouts: what their files mean, and do not say."""

from collections.abc import Mapping
from typing import NamedTuple


class Convention(NamedTuple):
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
    Convention("NOAA LCD", "rain_mm", "HourlyPrecipitation DATE", zone=STANDARD_TIME),
    Convention(
        "NOAA LCD",
        "rain_mm",
        "REPORT_TYPE|REPORTTPYE DATE !TMP",
        {"rain_mm": "HOURLYPrecip"},
        zone=STANDARD_TIME,
    ),
    Convention(
        "NOAA hourly", "rain_mm", "[HQ]PCP DATE", {"rain_mm": "[HQ]PCP"}, zone=STANDARD_TIME
    ),
    Convention("Meteostat", "rain_mm", "prcp tavg|tmin wspd|pres", units=_MM, label="start"),
    Convention("Meteostat", "rain_mm", "prcp coco|prcp_source", units=_MM, zone="UTC"),
    Convention("NOAA daily", "rain_mm", "PRCP DATE"),
    Convention("NOAA daily", "rain_mm", "prcp date station|id tmax|snwd"),
    Convention(
        "Open-Meteo",
        "rain_mm",
        r"precipitation\s\(.* rain\s\(.*",
        {"rain_mm": r"precipitation\s.*"},
    ),
    Convention("DWD", "rain_mm", "MESS_DATUM", {"rain_mm": "R1|RWS_10|RS_0[15]|RSK?"}, _MM, "UTC"),
    Convention(
        "ERA5",
        "rain_mm",
        f"tp {_NO_RAIN}",
        {"rain_mm": "tp", "time": "valid_time"},
        {"rain_mm": "m"},
        "UTC",
    ),
    Convention("PeMS", "flow", r"%\sObserved", {"time": "Hour"}, {"speed_kph": "mph"}),
    Convention(
        "PeMS", "flow", "(?i)total.flow (?i)avg.occupancy (?i)avg.speed", units={"speed_kph": "mph"}
    ),
    Convention(
        "Paris",
        "flow",
        "iu_ac t_1h",
        {"detector_id": "iu_ac", "time": "t_1h", "occupancy": "k"},
        label="end",
    ),
    Convention("Paris", "flow", r"Identifiant\sarc Date\set\sheure\sde\scomptage", label="end"),
    Convention(
        "GTFS-realtime",
        "vehicle_id",
        r"(vehicle.)?position.latitude|current_stop_sequence|current_status|congestion_level",
        _GTFS,
        {"speed_kph": "m/s"},
    ),
)
