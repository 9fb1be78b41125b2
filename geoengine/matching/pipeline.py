"""The matcher's kernels, run over sorted fixes a few thousand at a time, on several threads.

Each run is matched on its own, so results do not depend on the batch or the thread count.
"""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from geoengine.conditions.timed import in_force
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Records, step
from geoengine.jit.dispatch import direct
from geoengine.matching import status
from geoengine.matching.arcs import TUNNEL, ArcGraph, build_arcs, ferry_tree
from geoengine.matching.candidates import CANDIDATE, MOST_ROADS, find_candidates
from geoengine.matching.cleaning import TRIP, clean
from geoengine.matching.fixes import FIX, Runs, between_m, stack
from geoengine.matching.observations import MOST_PROBES, OBSERVATION
from geoengine.matching.parameters import BY_NETWORK_TYPE
from geoengine.matching.paths import PATH, TRAVERSAL, end_m, read_paths
from geoengine.matching.projection import POINT, clear_point, project_fixes
from geoengine.matching.smoothing import ESTIMATE
from geoengine.matching.transitions import new_space
from geoengine.matching.violations import flag_timed_violations, flag_violations
from geoengine.matching.viterbi import RIVAL, Lattice, decode
from geoengine.network.access import Access
from geoengine.network.arrays import Turns
from geoengine.network.nearest import new_found
from geoengine.network.network import Network
from geoengine.network.ragged import owners
from geoengine.network.rules.vehicles import Vehicle

# One connected path, as it is reported.
SUBMATCH = np.dtype(
    [
        ("start_s", np.float64),
        ("end_s", np.float64),
        ("distance_m", np.float64),
        ("noise_m", np.float64),
        ("first_fix", np.int64),
        ("n_rows", np.int64),  # of traversals
        ("split", np.int64),
    ]
)
PARKED_S = 300.0
_CHUNK_FIXES = 4096  # small enough that a chunk's working arrays stay in the cache
_ROOM_PER_FIX, _SPARE_ROOM = 12, 1 << 18
_MOST_SEARCHES = 1 << 30  # in one workspace, so that the count cannot wrap


class MatcherSettings(NamedTuple):
    """What a caller chooses. A NaN gap means ten minutes, or three usual steps if longer."""

    gap_s: float
    parked_s: float
    vehicle: Vehicle

    @classmethod
    def checked(
        cls,
        network: Network,
        max_gap_s: float | None = None,
        parked_s: float = PARKED_S,
        vehicle: Vehicle | str | None = None,
    ) -> "MatcherSettings":
        """Return the settings, or raise for one that makes no sense on the network."""
        if not isinstance(network, Network):
            raise InputError(f"network: expected a Network, not {type(network).__name__}")
        limits = {"max_gap_s": 1 if max_gap_s is None else max_gap_s, "parked_s": parked_s}
        for name, value in limits.items():
            if not isinstance(value, int | float | np.number) or not value > 0:
                raise InputError(f"{name}: must be a positive number of seconds, not {value!r}")
        gap_s = math.nan if max_gap_s is None else float(max_gap_s)
        return cls(gap_s, float(parked_s), network.access(vehicle).vehicle)

    def options(self) -> dict[str, Any]:
        """Return the keywords of `checked` that give these settings, as plain data."""
        gap_s = None if math.isnan(self.gap_s) else self.gap_s
        return {"max_gap_s": gap_s, "parked_s": self.parked_s, "vehicle": str(self.vehicle)}


class Decoded(NamedTuple):
    """The result for some runs. Where fixes have no times, nor has this."""

    point: Records  # by fix
    traversal: Records  # the submatches' traversals, end to end
    submatch: Records
    trace_m: Floats  # straight from fix to fix: in all, and within a submatch


class _Workspace:
    """One thread's working memory. Fresh pages would cost more than a short trace does."""

    def __init__(self, arcs: ArcGraph, n_fixes: int) -> None:
        self.space, self.found = new_space(arcs), new_found(MOST_ROADS)
        self.fixes, self.trips = np.empty(n_fixes, FIX), np.empty(n_fixes, TRIP)
        self.observations = np.empty(n_fixes, OBSERVATION)
        self.paths, self.estimates = np.empty(n_fixes, PATH), np.empty(n_fixes, ESTIMATE)
        self.sample, self.chain = np.empty(n_fixes + MOST_PROBES), np.empty(2 * n_fixes, np.int32)
        self.make_room(_ROOM_PER_FIX * n_fixes + _SPARE_ROOM)

    def make_room(self, size: int) -> None:
        """Allow for so many candidates, and as many arcs on their paths."""
        self.candidates, used = np.empty(size, CANDIDATE), np.zeros(2, np.int64)
        self.lattice = Lattice(np.empty(size, np.int32), np.empty(size, RIVAL), used)
        self.traversals = np.empty(size + 2 * len(self.fixes), TRAVERSAL)


class HiddenMarkovModel:
    """The model of one network for one vehicle. Threads may share it."""

    def __init__(self, network: Network, access: Access) -> None:
        params = BY_NETWORK_TYPE[network.network_type]
        self.arcs, self._graph = build_arcs(network, access, params), network.graph
        self._access, self._ferries = access, ferry_tree(network.graph)
        if not (self.arcs.arc["kind"] & TUNNEL).any():
            params = params._replace(silence=0.0)
        self._params, self._idle = params.as_record(), list[_Workspace]()

    def match(self, network: Network, runs: Runs, settings: MatcherSettings) -> Decoded:
        """Match some runs. If one breaks a timed rule, do so again with a price on that rule."""
        fixes, rules = runs.fixes, self._access.timed
        work = self._workspace(len(fixes))
        count = clean(fixes, runs.first, settings.gap_s, settings.parked_s, work.fixes, work.trips)
        decoded = self._match_trips(fixes, work.trips[:count], work, None)
        if broken := flag_timed_violations(network, rules, decoded.traversal):
            priced = np.zeros((len(fixes), len(rules.schedules)), np.bool_)
            run_of_fix, submatch = owners(runs.first), decoded.submatch
            run_of_row = run_of_fix[submatch["first_fix"]].repeat(submatch["n_rows"])
            for index, rows in broken:
                own, schedule = np.isin(run_of_fix, run_of_row[rows]), rules.schedules[index]
                priced[own, index] = in_force(schedule, network, fixes["time_s"][own], wet=False)
            decoded = self._match_trips(fixes, work.trips[:count], work, priced)
            flag_timed_violations(network, rules, decoded.traversal)
        if len(work.fixes) <= 2 * _CHUNK_FIXES and work.space.searches[0] < _MOST_SEARCHES:
            self._idle.append(work)
        return decoded

    def _workspace(self, n_fixes: int) -> _Workspace:
        with suppress(IndexError):
            if n_fixes <= len((work := self._idle.pop()).fixes):
                return work
        return _Workspace(self.arcs, max(n_fixes, 2 * _CHUNK_FIXES))

    def _match_trips(
        self, raw: Records, trips: Records, work: _Workspace, priced: Bools | None
    ) -> Decoded:
        arcs, params, shapes = self.arcs, self._params, self._graph.shapes
        fixes, candidates, sample = work.fixes, work.candidates, work.sample
        count = find_candidates(
            self._graph.tree, self._ferries, shapes, arcs, params, fixes, trips, work.found, sample,
            work.observations, candidates,
        )  # fmt: skip
        observations, lattice = work.observations[:count], work.lattice
        space = work.space if priced is None else work.space._replace(in_force=priced)
        if count >= 0:
            decode(shapes, arcs, params, trips, observations, candidates, space, lattice)
        if count < 0 or max(lattice.used.tolist()) >= len(candidates):
            work.make_room(2 * max(len(candidates), *lattice.used.tolist()))
            return self._match_trips(raw, trips, work, priced)
        paths, rows = work.paths, work.traversals
        count = read_paths(
            arcs.arc, params, trips, observations, candidates, lattice, work.chain, paths, rows
        )
        paths, point = paths[:count], np.empty(len(raw), POINT)
        n_submatches, n_rows = project_fixes(
            shapes, params, fixes, trips, observations, paths, rows, sample, work.estimates, point
        )
        new = np.empty(n_rows, TRAVERSAL), np.empty(n_submatches, SUBMATCH), np.zeros(2)
        decoded, legal = Decoded(point, *new), (self._access.turns, self._access.restricted)
        _report(arcs.arc, *legal, raw, fixes, trips, paths, rows, work.estimates, decoded)
        return decoded


_MODELS: WeakKeyDictionary[Network, dict[Vehicle, HiddenMarkovModel]] = WeakKeyDictionary()


def model_of(network: Network, vehicle: Vehicle) -> HiddenMarkovModel:
    """Return a network's model, which is built once and lives as long as it does."""
    models = _MODELS.setdefault(network, {})
    if vehicle not in models:
        models[vehicle] = HiddenMarkovModel(network, network.access(vehicle))
    return models[vehicle]


def match_runs(
    network: Network,
    runs: Runs,
    settings: MatcherSettings,
    *,
    threads: int = 1,
    advance: Callable[[float], None] = lambda _fixes: None,
) -> Decoded:
    """Match every run. Cleaning leaves its marks on their fixes."""
    model = model_of(network, settings.vehicle)

    def match_chunk(span: tuple[int, int]) -> Decoded:
        first = runs.first[span[0] : span[1] + 1]
        chunk = Runs(runs.fixes[first[0] : first[-1]], first - first[0])
        decoded = model.match(network, chunk, settings)
        decoded.submatch["first_fix"] += first[0]
        advance(len(decoded.point))
        return decoded

    n_runs = len(runs.first) - 1
    if len(runs.fixes) <= _CHUNK_FIXES:
        return match_chunk((0, n_runs))
    cuts = [0, *(np.flatnonzero(np.diff(runs.first[:-1] // _CHUNK_FIXES)) + 1).tolist(), n_runs]
    if threads == 1 or len(cuts) == 2:
        return _joined([match_chunk(span) for span in pairwise(cuts)], map)
    pool = ThreadPoolExecutor(threads)
    try:
        return _joined(list(pool.map(match_chunk, pairwise(cuts))), pool.map)
    finally:
        pool.shutdown(cancel_futures=True)


@direct
@step
def _report(
    arcs: Records,
    turns: Turns,
    restricted: Bools,
    raw: Records,
    fixes: Records,
    trips: Records,
    paths: Records,
    traversals: Records,
    estimates: Records,
    decoded: Decoded,
) -> None:
    """Copy out the paths that have a length, and give the fixes that cleaning dropped a point."""
    n_submatches, n_rows, last_trip = 0, 0, -1
    for path in paths:
        if path.n_estimates == 0:
            continue
        trip, new = trips[path.trip], decoded.submatch[n_submatches]
        route = traversals[path.first_row : path.last_row + 1]
        own = estimates[path.first_estimate :][: path.n_estimates]
        first, last = own[0], own[-1]
        no_time = 0.0 if fixes[first.fix].is_timed else np.nan
        new.start_s, new.end_s = first.time_s + no_time, last.time_s + no_time
        new.distance_m, new.noise_m = end_m(route[-1]) - route[0].start_m, trip.noise_m
        new.split = status.NO_PATH if path.trip == last_trip else fixes[trip.first_fix].split
        new.first_fix, new.n_rows = first.row, len(route)
        flag_violations(arcs, turns, restricted, route)
        for traversal in route:
            traversal.enter_s += no_time
            traversal.exit_s += no_time
            traversal.fix_gap_s += no_time
            decoded.traversal[n_rows] = traversal
            n_rows += 1
        for index in range(first.fix, last.fix):
            decoded.trace_m[1] += between_m(fixes[index], fixes[index + 1])
        n_submatches, last_trip = n_submatches + 1, path.trip

    kept = 0
    for row in range(len(raw)):
        fix = raw[row]
        if fix.status == status.MATCHED:
            if not 0 <= fix.split <= status.NEW_TRIP:
                decoded.trace_m[0] += between_m(raw[kept], fix)
            kept = row
        elif fix.status == status.DUPLICATE:  # it inherits the match of its twin
            decoded.point[row] = decoded.point[kept]
            decoded.point[row].status = fix.status
        else:
            clear_point(decoded.point[row], fix.status)


def _joined(parts: list[Decoded], each: Callable[..., Iterable[Records]]) -> Decoded:
    if len(parts) == 1:
        return parts[0]
    before = 0
    for part in parts:
        path = part.point["path"]
        np.add(path, before, out=path, where=path >= 0)
        before += len(part.submatch)
    *records, trace_m = zip(*parts, strict=True)
    return Decoded._make([*each(stack, records), np.sum(trace_m, axis=0)])
