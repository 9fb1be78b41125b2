"""Vehicle routing with time windows: `Planner.tours`, from JSON."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from geoengine.server import schemas
from geoengine.server.limits import at_most
from geoengine.server.options import GeneralOptions, Points, SteadyRain, about
from geoengine.server.replies import Json
from geoengine.server.services.service import Service, Workload
from geoengine.server.state import ServiceState

if TYPE_CHECKING:
    import pandas as pd

MOST_STOPS = 1000

_Text = Annotated[str, Meta(max_length=200)]
_Id = _Text | Annotated[int, Meta(ge=-(2**53), le=2**53)]
_Amount = Annotated[float, Meta(ge=0, le=1e9)] | None
_Lon = Annotated[float, Meta(ge=-180, le=180)] | None
_Lat = Annotated[float, Meta(ge=-90, le=90)] | None
_Time = Annotated[_Text | None, about("An ISO time, or a time of day on `day`.", "09:00")]


class TourStop(Struct, forbid_unknown_fields=True):
    """A place to serve, by position or by address."""

    id: _Id
    lon: _Lon = None
    lat: _Lat = None
    address: _Text | None = None
    service_s: _Amount = None
    earliest: _Time = None
    latest: _Time = None
    demand: _Amount = None
    vehicle_id: Annotated[_Id | None, about("The vehicle that must serve it.")] = None


class TourVehicle(Struct, forbid_unknown_fields=True):
    """A vehicle and its shift. It returns to where it starts, unless told otherwise."""

    id: _Id
    start: Annotated[_Text, about("When it leaves.", "2024-09-02T08:00")]
    lon: _Lon = None
    lat: _Lat = None
    address: _Text | None = None
    end: _Time = None
    end_lon: _Lon = None
    end_lat: _Lat = None
    end_address: _Text | None = None
    capacity: _Amount = None
    kind: Annotated[_Text | None, about("By default the profile.", "truck,weight_t=7.5")] = None


class ToursOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Stops shared among vehicles and ordered, so that each is on time by the clock."""

    stops: Annotated[list[TourStop], about(f"Up to {MOST_STOPS:,}.")]
    vehicles: Annotated[list[TourVehicle], about("One at least.")]
    day: Annotated[_Text | None, about("The date of times that have none.", "2024-09-02")] = None
    probability: Annotated[float | None, about("Be on time with this chance.", 0.9)] = None
    keep_order: Annotated[bool, about("Time the stops as they are listed.")] = False
    vehicle_cost_s: Annotated[float, about("The driving that one more vehicle must save.")] = 0
    seed: Annotated[int, about("The same seed gives the same plan.")] = 0
    exclude: Annotated[list[Literal["toll", "motorway", "ferry"]] | None, about("To avoid.")] = None
    rain_mm_h: SteadyRain = None


def tours(state: ServiceState, _points: Points, options: ToursOptions) -> Json:
    """Plan tours."""
    at_most(len(options.stops), MOST_STOPS, "stops")
    plan = state.planner_for(GeneralOptions(exclude=options.exclude)).tours(
        _table(options.stops, TourStop), _table(options.vehicles, TourVehicle),
        day=options.day, probability=options.probability, keep_order=options.keep_order,
        vehicle_cost_s=options.vehicle_cost_s, seed=options.seed, threads=1,
        progress=lambda _: state.require_client(), **state.weather(options.rain_mm_h),
    )  # fmt: skip
    vehicles = _rows(plan.vehicles.drop(columns="geometry"))
    for row, line in zip(vehicles, plan.vehicles.geometry, strict=True):
        row["geometry"] = line.__geo_interface__
    return {
        "code": "Ok",
        "stops": _rows(plan.stops),
        "vehicles": vehicles,
        "unserved": _rows(plan.unserved[["id", "reason"]]),
        "rain": plan.rain,
        "notes": plan.notes,
    }


def _table(rows: list[Any], kind: type[Struct]) -> "pd.DataFrame":
    """Return rows as a frame, with a position and the other columns that some row fills."""
    import pandas as pd

    table = pd.DataFrame(
        map(msgspec.structs.astuple, rows), columns=kind.__struct_fields__, dtype=object
    )
    is_kept = table.notna().any() | table.columns.isin(["id", "lon", "lat", "start"])
    return table.loc[:, is_kept].astype({"lon": float, "lat": float})


def _rows(table: "pd.DataFrame") -> list[Json]:
    import pandas as pd

    def plain(name: str, value: Any) -> Any:
        if isinstance(value, pd.Timestamp):
            return value.isoformat(timespec="seconds")
        if isinstance(value, float):
            return round(value, 2 if name.endswith(("_s", "_m")) else 7)
        return None if pd.isna(value) else value

    return [{k: plain(k, v) for k, v in row.items()} for row in table.to_dict("records")]


def _example(places: Points) -> Json:
    depot, stop = ({"lon": lon, "lat": lat} for lon, lat in places)
    return {
        "stops": [{"id": "shop", **stop, "service_s": 300, "earliest": "09:00", "latest": "11:30"}],
        "vehicles": [{"id": "van", **depot, "start": "2024-09-02T08:00"}],
    }


def _listed(*fields: str) -> Json:
    return schemas.array(schemas.record({name: {} for name in fields}))


SERVICE = Service(
    "tours", ToursOptions, tours, points=(0, 0), workload=lambda *_: Workload.LARGE,
    example=_example, fits_a_query=False,
    reply=schemas.ok({
        "stops": _listed(
            "vehicle_id", "id", "arrive", "depart", "wait_s", "late_s", "on_time_probability",
            "arrive_by", "driving_s", "distance_m", "snap_m",
        ),
        "vehicles": _listed("id", "stops", "start", "end", "driving_s", "distance_m", "geometry"),
        "unserved": _listed("id", "reason"),
        "notes": schemas.array(schemas.TEXT),
    }),
)  # fmt: skip
