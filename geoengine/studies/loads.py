"""Trips put on their fastest routes: the load on each link, and what a closure changes."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.planner.batches import Job, find_pairs
from geoengine.planner.planner import Planner
from geoengine.routing.paths import PathBatch
from geoengine.studies.planning import amounts, conditions, context_of, speeds_of
from geoengine.studies.result import About, Study, link_study, new_study
from geoengine.studies.zones import ENDS, desire_lines, zone_points
from geoengine.tables.pairs import read_pairs
from geoengine.tables.times import to_utc_ns

_IDS = ["origin_id", "destination_id"]
_FASTEST = "Every trip takes its fastest route, and more traffic does not slow a road."
_SLOWER_S = 0.5


class _Demand(NamedTuple):
    """An origin-destination table, read."""

    ids: pd.DataFrame  # whichever of id, origin_id and destination_id it has
    ends: Floats  # (pairs, 4), as `ENDS`
    trips: Floats
    depart_s: Floats | None  # where each pair has its own


class _Routed(NamedTuple):
    """Where the demand went."""

    load: Floats  # by link
    duration_s: Floats  # by pair; NaN with no route
    distance_m: Floats
    snapped: Floats  # (pairs, 4); NaN off the network
    words: str


def link_loads(
    planner: Planner,
    od: pd.DataFrame,
    *,
    trips: str | None = None,
    zones: Any = None,
    zone_id: str | None = None,
    depart: Any = None,
    rain_mm_h: float | None = None,
) -> Study:
    """Return how many trips use each link when all take their fastest route, the most first.

    Parameters
    ----------
    od
        A row for each pair, with origin_lon, origin_lat, destination_lon and destination_lat, such
        as `od_table` gives. It may have a depart for each.
    trips
        The column with the number of trips. By default it is "trips".
    zones, zone_id
        Polygons or places, for a table that has origin_id and destination_id for positions.

    Returns
    -------
    Study
        The links that are used, with trips and vehicle_km. A trip that starts or ends on a link
        counts by the part that it drives.
    """
    demand = _demand(planner, od, trips, zones, zone_id, depart)
    routed = _route(planner, demand, depart, rain_mm_h)
    link = np.argsort(-routed.load, kind="stable")[: np.count_nonzero(routed.load)]
    table = pd.DataFrame({"link_id": link, "trips": routed.load[link]})
    table["vehicle_km"] = table["trips"] * planner.network.graph.links.length_m[link] / 1000
    about = About(
        "Link loads",
        routed.words,
        planner.network,
        colour=["trips"],
        width="trips",
        notes=[_FASTEST],
        totals={
            "trips": demand.trips[~np.isnan(routed.duration_s)].sum(),
            "vehicle-km": table["vehicle_km"].sum(),
            "vehicle-hours": np.nansum(demand.trips * routed.duration_s) / 3600,
        },
        left_out=_unrouted(demand, routed),
    )
    return link_study(table, about)


def closure_impact(
    planner: Planner,
    od: pd.DataFrame,
    *,
    closed: Any,
    by: Literal["link", "pair"] = "link",
    trips: str | None = None,
    zones: Any = None,
    zone_id: str | None = None,
    depart: Any = None,
    rain_mm_h: float | None = None,
) -> Study:
    """Return what closing some roads does to the trips of a table, before against after.

    `closed` is as for `Planner.with_scenario`, and the other options as for `link_loads`.

    Returns
    -------
    Study
        By link: is_closed, trips_before, trips_after and trips_change, the largest change first.
        By pair, in the table's order: trips, before_s, after_s, extra_s, extra_m and an outcome,
        which is "unchanged", "slower", "cut off", "no route before", or "end moved" where a trip
        must start or end elsewhere. Only the first two have an extra time and distance.
    """
    if by not in ("link", "pair"):
        raise InputError(f"by: expected link or pair, not {by!r:.60}")
    demand = _demand(planner, od, trips, zones, zone_id, depart)
    changed = planner.with_scenario(closed=closed)
    if changed.scenario is None or not len(changed.scenario.closed):
        raise InputError("closed: names no road")
    before, after = (_route(each, demand, depart, rain_mm_h) for each in (planner, changed))
    pairs = _compare(demand, before, after)
    outcomes = pairs.groupby("outcome")["trips"].sum()
    totals = {f"trips {each}": outcomes.get(each, 0.0) for each in ("slower", "cut off")}
    totals["extra vehicle-hours"] = (pairs["trips"] * pairs["extra_s"]).sum() / 3600
    notes = [_FASTEST]
    if moved := outcomes.get("end moved"):
        notes.append(f"{moved:,.0f} trips must start or end elsewhere, and add no extra time.")
    title, network = "Impact of a closure", planner.network
    shared: dict[str, Any] = {
        "notes": notes,
        "totals": totals,
        "left_out": _unrouted(demand, before),
    }
    if by == "pair":
        about = About(title, before.words, network, ["extra_s", "outcome"], "trips", **shared)
        return new_study(pairs, desire_lines(demand.ends, network), about)

    table = pd.DataFrame(
        {"is_closed": False, "trips_before": before.load, "trips_after": after.load}
    )
    table.loc[changed.scenario.closed, "is_closed"] = True
    table["trips_change"] = (after.load - before.load).round(6)
    table = table[table.any(axis=1)].sort_values(
        "trips_change", key=lambda change: -change.abs(), kind="stable"
    )
    colour = ["trips_change", "trips_before", "trips_after"]
    about = About(title, before.words, network, colour, "trips_change", **shared)
    return link_study(table.reset_index(names="link_id"), about)


def _demand(
    planner: Planner, od: Any, trips: str | None, zones: Any, zone_id: str | None, depart: Any
) -> _Demand:
    timezone = context_of(planner).network.timezone
    if not isinstance(od, pd.DataFrame) or od.empty:
        raise InputError("od: expected a pandas table with a row for each pair of places")
    if (trips := trips or "trips") not in od:
        raise InputError(f"od: has no column {trips!r}; name the one with the counts as trips=")
    counts, table = (
        amounts(od[trips], f"od: {trips}"),
        pd.DataFrame(od.select_dtypes(exclude="geometry")),
    )
    if zones is not None:
        table[ENDS] = _zone_ends(table, zone_points(zones, zone_id))
    elif zone_id is not None:
        raise InputError("zone_id: names a column of the zones, so give the zones too")
    try:
        pairs, depart_s = read_pairs(table), None
    except InputError as error:
        hint = "; or give the zones that its ids name" * (set(_IDS) <= set(table))
        raise InputError(f"od: {str(error).removeprefix('pairs: ')}{hint}") from error
    if "depart" in pairs:
        if depart is not None:
            raise InputError("depart: is given both as an option and as a column")
        if pairs["depart"].isna().any():
            raise InputError(f"od: row {od.index[pairs['depart'].isna().argmax()]} has no depart")
        depart_s = to_utc_ns(pairs["depart"], timezone, name="od: depart") // 1000 / 1e6
    ids = table[[name for name in ("id", *_IDS) if name in table]].reset_index(drop=True)
    return _Demand(ids, pairs[ENDS].to_numpy(np.float64, na_value=np.nan), counts, depart_s)


def _zone_ends(od: pd.DataFrame, points: pd.DataFrame) -> Floats:
    ends = []
    for name in _IDS:
        if name not in od:
            raise InputError(f"od: needs {' and '.join(_IDS)} to go with the zones")
        row = points.index.get_indexer(od[name])
        if (row < 0).any():  # one file's ids may have been read as text, and the other's not
            row = points.index.astype(str).get_indexer(od[name].astype(str))
        if (row < 0).any():
            raise InputError(f"od: {name} {od[name].iloc[row.argmin()]} is not among the zones")
        ends.append(points.to_numpy()[row])
    return np.hstack(ends)


def _route(planner: Planner, demand: _Demand, depart: Any, rain_mm_h: float | None) -> _Routed:
    context, count = context_of(planner), len(demand.trips)
    query = context.query(depart, None, rain_mm_h, None, False)
    starts = context.snapper.many(demand.ends[:, :2], LEAVING, "origins")
    ends = context.snapper.many(demand.ends[:, 2:], ENTERING, "destinations")
    load, depart_s = np.zeros(len(context.network.graph.links.tail)), demand.depart_s
    if depart_s is not None:
        query = query._replace(time_s=float(depart_s[0]))
    elif query.time_s is not None:
        depart_s = np.full(count, query.time_s)

    def add(rows: Ints, paths: PathBatch) -> None:
        np.add.at(load, paths.links, paths.share * demand.trips[rows].repeat(np.diff(paths.first)))

    pairs = find_pairs(
        Job.checked(context, query, False, None, 1, None), starts, ends, depart_s, add
    )
    words = conditions(planner, query)
    if demand.depart_s is not None:
        words = f"{speeds_of(planner)}, at each trip's own time, {query.rain}"
    snapped = np.hstack([pairs.origins.snapped_lonlat, pairs.destinations.snapped_lonlat])
    return _Routed(load, pairs.durations_s, pairs.distances_m, snapped, words)


def _unrouted(demand: _Demand, routed: _Routed) -> dict[str, float]:
    """Count the trips with no route by cause, and raise if that is all of them."""
    is_off, is_lost = np.isnan(routed.snapped).any(axis=1), np.isnan(routed.duration_s)
    if is_off.all():
        raise InputError("od: no pair has both ends on the network; check longitude and latitude")
    causes = {"trips with an end off the network": is_off, "trips with no route": is_lost & ~is_off}
    return {cause: float(demand.trips[rows].sum()) for cause, rows in causes.items() if rows.any()}


def _compare(demand: _Demand, before: _Routed, after: _Routed) -> pd.DataFrame:
    extra_s = after.duration_s - before.duration_s
    tests = {
        "no route before": np.isnan(before.duration_s),
        "cut off": np.isnan(after.duration_s),
        "end moved": (np.abs(after.snapped - before.snapped) > 1e-6).any(axis=1),
    }
    is_like = ~np.any(list(tests.values()), axis=0)
    return demand.ids.assign(
        trips=demand.trips,
        outcome=np.select([*tests.values(), extra_s > _SLOWER_S], [*tests, "slower"], "unchanged"),
        before_s=before.duration_s,
        after_s=after.duration_s,
        extra_s=np.where(is_like, extra_s, np.nan),
        extra_m=np.where(is_like, after.distance_m - before.distance_m, np.nan),
    )
