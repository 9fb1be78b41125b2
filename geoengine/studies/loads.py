"""Link loads, the impact of a closure, and link criticality by closing each road in turn."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.planner.places import number
from geoengine.planner.planner import Planner
from geoengine.progress import progress_bar
from geoengine.studies.assignment import Assigned, Demand, DemandOptions, Loads
from geoengine.studies.result import About, Study, new_study
from geoengine.studies.streets import By, Grouping
from geoengine.studies.zones import desire_lines
from geoengine.threads import thread_count
from geoengine.words import counted

_MOST_CLOSURES = 100_000
_LONG_JOB = 5_000_000  # links in the network, times closures


def link_loads(
    planner: Planner, od: pd.DataFrame, *, by: By = "link", **options: Unpack[DemandOptions]
) -> Study:
    """Return how many trips use each link or street on their fastest route, the most first.

    `od` has a row for each pair, with trips, origin_lon, origin_lat, destination_lon and
    destination_lat, such as `od_table` gives.

    Returns
    -------
    Study
        The roads that are used, with trips and vehicle_km. A trip that starts or ends on a link
        counts by the part that it drives. On a street, a trip counts once.
    """
    demand, grouping = Demand(planner, od, **options), Grouping(planner.network, by)
    assigned, loads = demand.assign(planner, grouping)
    ids = _busiest(loads.trips)
    driven_km = grouping.sums(loads.by_link * planner.network.graph.links.length_m / 1000)
    columns = {grouping.column: ids, "trips": loads.trips[ids], "vehicle_km": driven_km[ids]}
    about = About(
        f"{by.title()} loads",
        demand.words,
        planner.network,
        colour=["trips"],
        width="trips",
        notes=demand.notes,
        totals={
            "trips": demand.trips[~np.isnan(assigned.duration_s)].sum(),
            "vehicle-km": driven_km.sum(),
            "vehicle-hours": np.nansum(demand.trips * assigned.duration_s) / 3600,
        },
        left_out=demand.unrouted(assigned),
    )
    return grouping.study(pd.DataFrame(columns), about, np.flatnonzero(loads.by_link))


def closure_impact(
    planner: Planner,
    od: pd.DataFrame,
    *,
    closed: Any,
    by: By | Literal["pair"] = "link",
    **options: Unpack[DemandOptions],
) -> Study:
    """Return what closing some roads does to the trips of a table, before against after.

    `closed` is as for `Planner.with_scenario`, and the other options as for `link_loads`.

    Returns
    -------
    Study
        By link or street: is_closed, trips_before, trips_after and trips_change, the largest change
        first. By pair, in the table's order: trips, before_s, after_s, extra_s, extra_m and an
        outcome, which is "unchanged", "slower", "cut off", "no route before", or "end moved" where
        a trip must start or end elsewhere. Only the first two have an extra time and distance.
    """
    if by not in ("link", "street", "pair"):
        raise InputError(f"by: expected link, street or pair, not {by!r:.60}")
    demand, changed = Demand(planner, od, **options), planner.with_scenario(closed=closed)
    if changed.scenario is None or not len(links := changed.scenario.closed):
        raise InputError("closed: names no road")
    network = planner.network
    grouping = Grouping(network, "link" if by == "pair" else by)
    before, old = demand.assign(planner, grouping)
    (rows,) = demand.users(planner, np.isin(np.arange(len(old.by_link)), links) - 1)
    after, new = Assigned._make(map(np.copy, before)), old
    if len(rows):  # the other trips keep their routes
        left, (rerouted, taken) = (
            demand.assign(planner, grouping, rows)[1],
            demand.assign(changed, grouping, rows),
        )
        new = Loads(*(np.subtract(old, left) + taken).round(9))
        for column, values in zip(after, rerouted, strict=True):
            column[rows] = values
    outcomes, extra_s = before.outcomes(after)
    totals = {f"trips {each}": demand.trips[outcomes[each]].sum() for each in ("slower", "cut off")}
    totals["extra vehicle-hours"] = np.nansum(demand.trips * extra_s) / 3600
    notes = list(demand.notes)
    if moved := demand.trips[outcomes["end moved"]].sum():
        notes.append(f"{counted(moved, 'trips')} must start or end elsewhere, at no extra time.")
    title = "Impact of a closure"
    shared: dict[str, Any] = {
        "notes": notes,
        "totals": totals,
        "closed": links.tolist(),
        "left_out": demand.unrouted(before),
    }
    if by == "pair":
        pairs = demand.ids.assign(
            trips=demand.trips,
            outcome=np.select(list(outcomes.values()), list(outcomes), "unchanged"),
            before_s=before.duration_s,
            after_s=after.duration_s,
            extra_s=extra_s,
            extra_m=np.where(np.isnan(extra_s), np.nan, after.distance_m - before.distance_m),
        )
        about = About(title, demand.words, network, ["extra_s", "outcome"], "trips", **shared)
        return new_study(pairs, desire_lines(demand.ends, network), about)

    table = pd.DataFrame({"is_closed": False, "trips_before": old.trips, "trips_after": new.trips})
    table.loc[grouping.of_link[links], "is_closed"] = True
    table["trips_change"] = (new.trips - old.trips).round(6)
    table = table[table.any(axis=1)].sort_values(
        "trips_change", key=lambda change: -change.abs(), kind="stable"
    )
    colour = ["trips_change", "trips_before", "trips_after"]
    about = About(title, demand.words, network, colour, "trips_change", **shared)
    used = np.union1d(np.flatnonzero(old.by_link + new.by_link), links)
    return grouping.study(table.reset_index(names=grouping.column), about, used)


def critical_links(
    planner: Planner,
    od: pd.DataFrame,
    *,
    top: int = 100,
    by: By = "link",
    threads: int | None = None,
    **options: Unpack[DemandOptions],
) -> Study:
    """Return what closing each of the `top` busiest links or streets costs, the most first.

    Each is closed alone, as by `closure_impact`, and the trips that used it are routed again. A
    link is one direction of a road, and a street is both. The options are as for `link_loads`.

    Returns
    -------
    Study
        rank, extra_vehicle_h, the trips that used it, their mean_extra_s, and trips_slower,
        trips_cut_off and trips_moved. The last two have no extra time, so read them beside it.
    """
    demand, grouping = Demand(planner, od, **options), Grouping(planner.network, by)
    top, threads = int(number(top, "top", 1, _MOST_CLOSURES)), thread_count(threads)
    before, loads = demand.assign(planner, grouping)
    left_out, ids = demand.unrouted(before), _busiest(loads.trips)[:top]
    place = np.full(len(grouping.of_link), -1)
    place[ids] = np.arange(len(ids))
    users = demand.users(planner, place[grouping.of_link])

    def close(road: int, rows: Ints) -> list[float]:
        changed = planner.with_scenario(closed=np.flatnonzero(grouping.of_link == road))
        outcomes, extra_s = before.take(rows).outcomes(demand.route(changed, rows))
        trips = demand.trips[rows]
        lost_s, timed = np.nansum(trips * extra_s), trips[~np.isnan(extra_s)].sum()
        counts = (trips[outcomes[each]].sum() for each in ("slower", "cut off", "end moved"))
        advance(1)
        return [lost_s / 3600, lost_s / (timed or np.nan), *counts]

    is_long = len(ids) * len(grouping.of_link) > _LONG_JOB
    with (
        progress_bar("Closing roads", total=len(ids), show=is_long) as advance,
        ThreadPoolExecutor(threads) as pool,
    ):
        costs = list(pool.map(close, ids, users))
    names = ["extra_vehicle_h", "mean_extra_s", "trips_slower", "trips_cut_off", "trips_moved"]
    table = pd.DataFrame(costs, columns=names, dtype=float).assign(**{grouping.column: ids})
    table.insert(1, "trips", loads.trips[ids])
    table = table.sort_values("extra_vehicle_h", ascending=False, kind="stable")
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    cutting = int((table["trips_cut_off"] > 0).sum())
    about = About(
        f"Critical {by}s",
        demand.words,
        planner.network,
        colour=["extra_vehicle_h", *["trips_cut_off"] * (cutting > 0), "trips"],
        width="extra_vehicle_h",
        notes=[
            "Each is closed alone. A trip that is cut off or moved adds no hours.",
            *demand.notes,
        ],
        totals={f"{by}s tried": len(ids), "would cut trips off": cutting},
        left_out=left_out,
    )
    return grouping.study(table, about, np.flatnonzero(np.isin(grouping.of_link, ids)))


def _busiest(trips: Floats) -> Ints:
    return np.argsort(-trips, kind="stable")[: np.count_nonzero(trips)]
