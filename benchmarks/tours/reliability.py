"""Whether a stop given a chance of 0.9 is on time that often, on the simulated sample's later days.

A tour is a chain of the sample's taxi trips: each starts near the last one's end, at about the time
at which the tour leaves it. Its true arrivals add up those trips' own durations.
"""

import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks.traveltime.from_gps import SAMPLE, sample_match
from benchmarks.traveltime.tables import show
from geoengine.geodesy import metres_per_degree

_PROBABILITY, _LEGS, _TOURS_A_DAY = 0.9, 8, 150
_SERVICE_S, _NEAR_M, _NEAR_S = 180, 60, 420
_WAIT_S = 600  # in tours with a wait, the middle stop opens about this long after it is reached


def run(validation: bool) -> None:
    """Train on the days before, and score the last three days, or the two before those."""
    network, matched, rain = sample_match()
    first, last = ("2024-08-28", "2024-08-30") if validation else ("2024-08-30", "2024-09-02")
    model = ge.TravelTimeModel.fit(network, matched, rain=rain, until=first)
    score(ge.Planner(network, model), rain, first, last)


def score(planner: ge.Planner, rain: pd.DataFrame, first: str, last: str) -> pd.DataFrame:
    """Print, and return, which stops were reached by their `arrive_by`."""
    trips, rng, rows = _trips(), np.random.default_rng(0), []
    for day in pd.date_range(first, last, inclusive="left", tz=planner.network.timezone):
        hours = (trips["depart_s"] - day.timestamp()) / 3600
        todays, tours = trips[hours.between(6, 23)].reset_index(drop=True), 0
        for start in rng.permutation(np.flatnonzero(hours[hours.between(6, 23)] < 19)):
            if tours < _TOURS_A_DAY and (chain := _chain(todays, start, waits=tours % 2 == 1)):
                on_time = _on_time(planner, rain, todays, chain)
                rows += [(f"{day:%a %d %b}", tours % 2, *each) for each in enumerate(on_time, 1)]
                tours += bool(on_time)
    table = pd.DataFrame(rows, columns=["day", "waits", "stop", "on_time"])
    groups = {"All": table, **dict(iter(table.groupby("day", sort=False)))}
    groups |= {"First stop": table[table["stop"] == 1], "Last stop": table[table["stop"] == _LEGS]}
    groups["After a wait"] = table[(table["waits"] == 1) & (table["stop"] > _LEGS // 2)]
    show(
        ["Stops", "Count", f"On time, given {_PROBABILITY}"],
        ([name, f"{len(own):,}", f"{own['on_time'].mean():.1%}"] for name, own in groups.items()),
    )
    return table


def _trips() -> pd.DataFrame:
    fixes = pd.read_parquet(SAMPLE / "gps.parquet").sort_values("time")
    fixes["time_s"] = fixes["time"].dt.as_unit("ms").astype("int64") / 1000
    by_trip = fixes.groupby("trip_id")[["lon", "lat", "time_s"]]
    trips = by_trip.first().join(by_trip.last(), rsuffix="_end")
    return trips.assign(depart_s=trips["time_s"], duration_s=trips["time_s_end"] - trips["time_s"])


def _chain(trips: pd.DataFrame, start: int, *, waits: bool) -> list[tuple[int, float, float]]:
    """Return each leg's trip, its true arrival and any opening time; nothing if the chain ends."""
    lon, lat, depart_s = (trips[name].to_numpy() for name in ("lon", "lat", "depart_s"))
    (east_m, north_m), chain = metres_per_degree(lat[start]), []
    trip, clock_s = start, depart_s[start]
    while True:
        arrive_s, opens_s = clock_s + trips["duration_s"][trip], np.nan
        if waits and len(chain) + 1 == _LEGS // 2:  # at a time that no true duration bears on
            opens_s = depart_s[start] + _LEGS // 2 * (300 + _SERVICE_S) + _WAIT_S
        chain.append((trip, arrive_s, opens_s))
        if len(chain) == _LEGS:
            return chain
        clock_s = np.fmax(arrive_s, opens_s) + _SERVICE_S
        apart_m = np.hypot(
            (lon - trips["lon_end"][trip]) * east_m, (lat - trips["lat_end"][trip]) * north_m
        )
        off_s = np.where(apart_m < _NEAR_M, np.abs(depart_s - clock_s), np.inf)
        if off_s[trip := int(off_s.argmin())] > _NEAR_S:
            return []


def _on_time(
    planner: ge.Planner,
    rain: pd.DataFrame,
    trips: pd.DataFrame,
    chain: list[tuple[int, float, float]],
) -> list[bool]:
    rows, arrive_s, opens_s = map(list, zip(*chain, strict=True))
    legs = trips.loc[rows]
    stops = pd.DataFrame({"lon": legs["lon_end"].array, "lat": legs["lat_end"].array})
    stops = stops.assign(service_s=_SERVICE_S, earliest=pd.to_datetime(opens_s, unit="s", utc=True))
    start = pd.to_datetime(legs["depart_s"].iloc[0], unit="s", utc=True)
    vehicle = legs[["lon", "lat"]].head(1).assign(start=start)
    try:
        plan = planner.tours(stops, vehicle, rain=rain, probability=_PROBABILITY, keep_order=True)
    except ge.OffNetworkError:  # a wild fix
        return []
    promised_s = [each.timestamp() for each in plan.stops["arrive_by"]]
    return [] if len(plan.unserved) else np.less_equal(arrive_s, promised_s).tolist()
