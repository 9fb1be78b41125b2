"""All-or-nothing traffic assignment: an origin-destination table on its fastest routes."""

from collections.abc import Callable
from datetime import date
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
import pandas as pd

from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
from geoengine.network.hierarchy import ENTERING, LEAVING
from geoengine.planner.batches import Job, find_pairs
from geoengine.planner.planner import Planner
from geoengine.routing.paths import PathBatch
from geoengine.studies.planning import amounts, conditions, context_of, speeds_of, unseen_notes
from geoengine.studies.streets import Grouping
from geoengine.studies.zones import ENDS, zone_points
from geoengine.tables.pairs import read_pairs
from geoengine.tables.times import to_utc_ns

_FASTEST = "Every trip takes its fastest route, and more traffic does not slow a road."
_IDS = ["origin_id", "destination_id"]
_SLOWER_S = 0.5


class DemandOptions(TypedDict, total=False):
    """How to read an origin-destination table, and when its trips are made.

    Attributes
    ----------
    trips
        The column with the number of trips. By default it is "trips".
    zones, zone_id
        Polygons or places, for a table that has origin_id and destination_id for positions.
    depart, rain_mm_h
        As for `Planner.pairs`. The table may have a depart for each pair instead.
    """

    trips: str | None
    zones: pd.DataFrame | None
    zone_id: str | None
    depart: str | date | None
    rain_mm_h: float | None


class Assigned(NamedTuple):
    """The routes of some pairs."""

    duration_s: Floats  # NaN with no route
    distance_m: Floats
    snapped: Floats  # (pairs, 4); NaN off the network

    def take(self, rows: Ints) -> "Assigned":
        """Return some of the pairs."""
        return Assigned._make(column[rows] for column in self)

    def outcomes(self, after: "Assigned") -> tuple[dict[str, Bools], Floats]:
        """Return the pairs with each outcome of a change, and the extra time where it has one."""
        had_none = np.isnan(self.duration_s)
        is_cut = np.isnan(after.duration_s) & ~had_none
        is_moved = (np.abs(after.snapped - self.snapped) > 1e-6).any(axis=1) & ~had_none & ~is_cut
        extra_s = np.where(is_moved, np.nan, after.duration_s - self.duration_s)
        tests = {"no route before": had_none, "cut off": is_cut, "end moved": is_moved}
        return tests | {"slower": extra_s > _SLOWER_S}, extra_s


class Loads(NamedTuple):
    """The trips on each road."""

    by_link: Floats  # a trip that starts or ends on a link counts by the part that it drives
    trips: Floats  # by the grouping's id; a trip counts once on a street


class Demand:
    """An origin-destination table, read and checked.

    Attributes
    ----------
    ids, ends, trips
        Whichever of id, origin_id and destination_id it has; (pairs, 4) as `ENDS`; and the counts.
    words, notes
        The costs, the time and the rain that it is routed on, and what to know of its routes.
    """

    def __init__(
        self, planner: Planner, od: pd.DataFrame, **options: Unpack[DemandOptions]
    ) -> None:
        context, depart = context_of(planner), options.get("depart")
        for name in options.keys() - DemandOptions.__optional_keys__:
            raise InputError(f"{name}: this study has no such option")
        if not isinstance(od, pd.DataFrame) or od.empty:
            raise InputError("od: expected a pandas table with a row for each pair of places")
        if (column := options.get("trips") or "trips") not in od:
            raise InputError(
                f"od: has no column {column!r}; name the one with the counts as trips="
            )
        self.trips = amounts(od[column], f"od: {column}")
        self.ids = pd.DataFrame(od[[name for name in ("id", *_IDS) if name in od]]).reset_index(
            drop=True
        )
        pairs = _pairs(od, options.get("zones"), options.get("zone_id"))
        self.ends: Floats = pairs[ENDS].to_numpy(np.float64, na_value=np.nan)

        self._query = query = context.query(depart, rain_mm_h=options.get("rain_mm_h"))
        self._depart_s = None if query.time_s is None else np.full(len(od), query.time_s)
        self.words = conditions(planner, query)
        if "depart" in pairs:
            if depart is not None:
                raise InputError("depart: is given both as an option and as a column")
            if pairs["depart"].isna().any():
                raise InputError(
                    f"od: row {od.index[pairs['depart'].isna().argmax()]} has no depart"
                )
            depart_ns = to_utc_ns(pairs["depart"], planner.network.timezone, name="od: depart")
            self._depart_s = depart_ns // 1000 / 1e6
            self._query = query._replace(time_s=float(depart_ns[0] // 1000 / 1e6))
            self.words = f"{speeds_of(planner)}, at each trip's own time, {query.rain}"
        times_s = () if self._depart_s is None else np.unique(self._depart_s // 900 * 900)
        self.notes = [_FASTEST, *unseen_notes(planner.model, times_s, [query.rain.steady_mm_h])]

    def route(
        self,
        planner: Planner,
        rows: Ints | slice = slice(None),
        on_paths: Callable[[Ints, PathBatch], None] | None = None,
    ) -> Assigned:
        """Route some of the pairs on one thread. `on_paths` is as for `find_pairs`."""
        context = planner.context
        starts = context.snapper.many(self.ends[rows, :2], LEAVING, "origins")
        ends = context.snapper.many(self.ends[rows, 2:], ENTERING, "destinations")
        job = Job.checked(context, self._query, False, None, 1, None if on_paths else False)
        depart_s = None if self._depart_s is None else self._depart_s[rows]
        pairs = find_pairs(job, starts, ends, depart_s, on_paths)
        snapped = np.hstack([pairs.origins.snapped_lonlat, pairs.destinations.snapped_lonlat])
        return Assigned(pairs.durations_s, pairs.distances_m, snapped)

    def assign(
        self, planner: Planner, grouping: Grouping, rows: Ints | slice = slice(None)
    ) -> tuple[Assigned, Loads]:
        """Route some of the pairs, and add up their trips on each link or street."""
        size, trips = len(grouping.of_link), self.trips[rows]
        loads = Loads(np.zeros(size), np.zeros(size))

        def add(own: Ints, paths: PathBatch) -> None:
            pair = own.repeat(np.diff(paths.first))
            np.add.at(loads.by_link, paths.links, paths.share * trips[pair])
            if grouping.is_street:
                uses = (pair * size + grouping.of_link[paths.links])[paths.share > 0]
                pair, street = np.divmod(np.unique(uses), size)
                np.add.at(loads.trips, street, trips[pair])

        assigned = self.route(planner, rows, add)
        return assigned, loads if grouping.is_street else loads._replace(trips=loads.by_link)

    def users(self, planner: Planner, group: Ints) -> list[Ints]:
        """Return the pairs whose routes use each group of links. `group` is by link, or -1."""
        count, uses = len(self.trips), [np.zeros(0, np.int64)]

        def note(rows: Ints, paths: PathBatch) -> None:
            used, pair = group[paths.links], rows.repeat(np.diff(paths.first))
            uses.append(np.unique((used * count + pair)[used >= 0]))

        self.route(planner, on_paths=note)
        used, pair = np.divmod(np.sort(np.concatenate(uses)), count)
        return np.split(pair, np.searchsorted(used, np.arange(1, group.max() + 1)))

    def unrouted(self, assigned: Assigned) -> dict[str, float]:
        """Count the trips with no route by cause, and raise if every pair is off the network."""
        is_off, is_lost = np.isnan(assigned.snapped).any(axis=1), np.isnan(assigned.duration_s)
        if is_off.all():
            raise InputError(
                "od: no pair has both ends on the network; check longitude and latitude"
            )
        causes = {
            "trips with an end off the network": is_off,
            "trips with no route": is_lost & ~is_off,
        }
        return {
            cause: float(self.trips[rows].sum()) for cause, rows in causes.items() if rows.any()
        }


def _pairs(od: pd.DataFrame, zones: Any, zone_id: str | None) -> pd.DataFrame:
    table = pd.DataFrame(od.select_dtypes(exclude="geometry"))
    if zones is not None:
        table[ENDS] = _zone_ends(table, zone_points(zones, zone_id))
    elif zone_id is not None:
        raise InputError("zone_id: names a column of the zones, so give the zones too")
    try:
        return read_pairs(table)
    except InputError as error:
        hint = "; or give the zones that its ids name" * (set(_IDS) <= set(table))
        raise InputError(f"od: {str(error).removeprefix('pairs: ')}{hint}") from error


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
