"""Run the matcher's kernels over sorted fixes, a few thousand at a time, on several threads.

Each run is matched on its own, so results do not depend on the batch or the thread count.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geoengine.jit import Floats, Ints, Records, kernel
from geoengine.matching import status
from geoengine.matching.arcs import ArcGraph, arcs_of
from geoengine.matching.candidates import find_candidates
from geoengine.matching.cleaning import Fixes, Limits, apart_m, clean
from geoengine.matching.crossings import time_crossings
from geoengine.matching.fixes import Runs
from geoengine.matching.observations import estimate_noise, merge_fixes
from geoengine.matching.parameters import HmmParameters
from geoengine.matching.paths import TRAVERSAL, DecodedPaths, end_m, read_paths
from geoengine.matching.projection import POINT, Projected, clear_point, project_fixes
from geoengine.matching.transitions import SearchSpace, borrowed_space
from geoengine.matching.viterbi import decode, new_lattice
from geoengine.network.network import Network

# One connected path, as it is reported.
SUBMATCH = np.dtype(
    [
        ("start_s", np.float64),
        ("end_s", np.float64),
        ("distance_m", np.float64),
        ("noise_m", np.float64),
        ("first_fix", np.int64),
        ("n_rows", np.int64),
        ("split", np.int64),
    ]
)
_CHUNK_FIXES = 4096  # small enough that a chunk's working arrays stay in the cache
_ARCS_PER_OBSERVATION, _SPARE_ARCS = 24, 1 << 18


class Decoded(NamedTuple):
    """The result for some runs, as arrays."""

    point: Records  # by fix
    traversal: Records  # the submatches' traversals, end to end
    submatch: Records
    trace_m: Floats  # straight from fix to fix: in all, and within a submatch


class _CleanTrips(NamedTuple):
    """The fixes that survive cleaning."""

    fix: Ints
    first: Ints  # by trip
    split: Ints  # by trip


def match_runs(
    network: Network,
    runs: Runs,
    limits: Limits,
    *,
    threads: int = 1,
    advance: Callable[[float], None] = lambda _fixes: None,
    pinned: Ints | None = None,
    params: HmmParameters = HmmParameters(),  # noqa: B008 (immutable)
) -> Decoded:
    """Match every run. A run starts on its `pinned` arc, where that is given and not -1."""
    pins = np.full(len(runs.begins), -1, np.int32) if pinned is None else pinned
    chunk = runs.first[:-1] // _CHUNK_FIXES
    cuts = [0, *(np.flatnonzero(np.diff(chunk)) + 1).tolist(), len(chunk)]

    def match_chunk(span: tuple[int, int]) -> Decoded:
        with borrowed_space(network) as space:
            decoded = _match_chunk(network, runs, slice(*span), pins, limits, params, space)
        advance(len(decoded.point))
        return decoded

    if threads == 1 or len(cuts) == 2:
        return _joined([match_chunk(span) for span in pairwise(cuts)], map)
    pool = ThreadPoolExecutor(threads)
    try:
        return _joined(list(pool.map(match_chunk, pairwise(cuts))), pool.map)
    finally:
        pool.shutdown(cancel_futures=True)


def _match_chunk(
    network: Network,
    runs: Runs,
    which: slice,
    pins: Ints,
    limits: Limits,
    params: HmmParameters,
    space: SearchSpace,
) -> Decoded:
    graph, arcs = network.graph, arcs_of(network)
    start, stop = runs.first[which.start], runs.first[which.stop]
    first = runs.first[which.start : which.stop + 1] - start
    raw = Fixes(*(column[start:stop] for column in runs.fixes))
    statuses, split = clean(raw, first, runs.begins[which], runs.occupied[start:stop], limits)
    kept = np.flatnonzero(statuses == status.MATCHED)
    first_fix = np.flatnonzero(split[kept] >= 0)
    trips = _CleanTrips(kept, np.append(first_fix, len(kept)), split[kept[first_fix]])
    fixes = raw if len(kept) == len(statuses) else Fixes(*(column[kept] for column in raw))
    pinned = np.full(len(first_fix), -1, np.int32)
    pinned[np.searchsorted(kept[first_fix], first[:-1])] = pins[which]

    noise = estimate_noise(graph.tree, graph.shapes, fixes, trips.first)
    observations, first_obs = merge_fixes(fixes, trips.first, noise)
    candidates = find_candidates(
        graph.tree,
        graph.shapes,
        graph.links.lanes,
        arcs,
        fixes,
        observations,
        first_obs,
        noise,
        params,
    )
    paths = _decode(arcs, observations, first_obs, candidates, pinned, params, space)
    projected = project_fixes(graph.shapes, fixes, observations, noise, paths)
    time_crossings(paths.path, paths.traversal, projected.estimate, projected.first_estimate)
    return _report(fixes, statuses, trips, noise, paths, projected, start)


def _decode(
    arcs: ArcGraph,
    observations: Records,
    first_obs: Ints,
    candidates: Records,
    pinned: Ints,
    params: HmmParameters,
    space: SearchSpace,
) -> DecodedPaths:
    """Decode, starting again with more room if the paths turn out not to fit."""
    room = _ARCS_PER_OBSERVATION * len(observations) + _SPARE_ARCS
    while True:
        lattice = new_lattice(len(pinned), room)
        decode(arcs, observations, first_obs, candidates, pinned, params, space, lattice)
        if lattice.used.max() < room:
            return read_paths(arcs, observations, candidates, lattice, params)
        room = 2 * int(lattice.used.max())


@kernel
def _report(
    fixes: Fixes,
    statuses: Ints,
    trips: _CleanTrips,
    noise: Records,
    paths: DecodedPaths,
    projected: Projected,
    first_fix: int,
) -> Decoded:
    """Keep the paths that have a length, and give every fix of the chunk its point."""
    submatch, traversal = (
        np.empty(len(paths.path), SUBMATCH),
        np.empty(len(paths.traversal), TRAVERSAL),
    )
    number, trace_m = np.empty(len(paths.path), np.int32), np.zeros(2)
    n_submatches, n_rows, last_trip = 0, 0, -1
    for index, path in enumerate(paths.path):
        estimates = projected.estimate[
            projected.first_estimate[index] : projected.first_estimate[index + 1]
        ]
        if len(estimates) == 0:
            continue
        new, number[index] = submatch[n_submatches], n_submatches
        new.start_s, new.end_s = estimates[0].time_s, estimates[-1].time_s
        new.distance_m = (
            end_m(paths.traversal[path.last_row]) - paths.traversal[path.first_row].start_m
        )
        new.noise_m, new.first_fix = (
            noise[path.trip].total_m,
            first_fix + trips.fix[estimates[0].fix],
        )
        new.split = status.NO_PATH if path.trip == last_trip else trips.split[path.trip]
        new.n_rows = path.last_row + 1 - path.first_row
        for row in range(new.n_rows):
            traversal[n_rows + row] = paths.traversal[path.first_row + row]
        for fix in range(estimates[0].fix, estimates[-1].fix):
            trace_m[1] += apart_m(fixes, fix, fix + 1)
        n_submatches, n_rows, last_trip = n_submatches + 1, n_rows + new.n_rows, path.trip
    for trip, split in enumerate(trips.split):
        for fix in range(trips.first[trip] + (split <= status.NEW_TRIP), trips.first[trip + 1]):
            trace_m[0] += apart_m(fixes, fix - 1, fix)

    point, kept = np.empty(len(statuses), POINT), -1
    for fix, reason in enumerate(statuses):
        kept += reason == status.MATCHED
        point[fix] = projected.point[kept]  # a duplicate inherits the match of its twin
        if point[fix].path >= 0:
            point[fix].path = number[point[fix].path]
        if reason == status.DUPLICATE:
            point[fix].status = reason
        elif reason != status.MATCHED:
            clear_point(point[fix], reason)
    return Decoded(point, traversal[:n_rows], submatch[:n_submatches], trace_m)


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


def stack(arrays: Sequence[Records]) -> Records:
    """Concatenate as bytes: numpy would copy records field by field."""
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)
