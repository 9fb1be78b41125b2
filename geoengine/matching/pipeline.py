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
from geoengine.matching.arcs import Arcs, arcs_of
from geoengine.matching.candidates import find_states
from geoengine.matching.cleaning import Fixes, Limits, apart_m, clean
from geoengine.matching.crossings import time_crossings
from geoengine.matching.fixes import Runs
from geoengine.matching.keys import choose_keys, estimate_noise
from geoengine.matching.paths import LEG, Paths, end_m, read_paths
from geoengine.matching.placing import POINT, Placed, clear_point, place
from geoengine.matching.search import Space, borrowed_space
from geoengine.matching.viterbi import decode, new_lattice
from geoengine.matching.weights import Weights
from geoengine.network.network import Network

# One connected path, as it is reported.
PIECE = np.dtype(
    [
        ("start_s", np.float64),
        ("end_s", np.float64),
        ("distance_m", np.float64),
        ("noise_m", np.float64),
        ("first_fix", np.int64),
        ("n_legs", np.int64),
        ("split", np.int64),
    ]
)
_CHUNK_FIXES = 4096  # small enough that a chunk's working arrays stay in the cache
_ARCS_PER_KEY, _SPARE_ARCS = 24, 1 << 18


class Decoded(NamedTuple):
    """The result for some runs, as arrays."""

    point: Records  # by fix
    leg: Records  # the pieces' legs, end to end
    piece: Records
    trace_m: Floats  # straight from fix to fix: in all, and within a piece


class _Trips(NamedTuple):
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
    weights: Weights = Weights(),  # noqa: B008 (immutable)
) -> Decoded:
    """Match every run. A run starts on its `pinned` arc, where that is given and not -1."""
    pins = np.full(len(runs.begins), -1, np.int32) if pinned is None else pinned
    chunk = runs.first[:-1] // _CHUNK_FIXES
    cuts = [0, *(np.flatnonzero(np.diff(chunk)) + 1).tolist(), len(chunk)]

    def match_chunk(span: tuple[int, int]) -> Decoded:
        with borrowed_space(network) as space:
            decoded = _match_chunk(network, runs, slice(*span), pins, limits, weights, space)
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
    weights: Weights,
    space: Space,
) -> Decoded:
    graph, arcs = network.graph, arcs_of(network)
    start, stop = runs.first[which.start], runs.first[which.stop]
    first = runs.first[which.start : which.stop + 1] - start
    raw = Fixes(*(column[start:stop] for column in runs.fixes))
    verdict, split = clean(raw, first, runs.begins[which], runs.occupied[start:stop], limits)
    kept = np.flatnonzero(verdict == status.MATCHED)
    first_fix = np.flatnonzero(split[kept] >= 0)
    trips = _Trips(kept, np.append(first_fix, len(kept)), split[kept[first_fix]])
    fixes = raw if len(kept) == len(verdict) else Fixes(*(column[kept] for column in raw))
    pinned = np.full(len(first_fix), -1, np.int32)
    pinned[np.searchsorted(kept[first_fix], first[:-1])] = pins[which]

    noise = estimate_noise(graph.tree, graph.shapes, fixes, trips.first)
    keys, first_key = choose_keys(fixes, trips.first, noise)
    states = find_states(
        graph.tree, graph.shapes, graph.links.lanes, arcs, fixes, keys, first_key, noise, weights
    )
    paths = _decode(arcs, keys, first_key, states, pinned, weights, space)
    placed = place(graph.shapes, fixes, keys, noise, paths)
    time_crossings(paths.path, paths.leg, placed.mark, placed.first_mark)
    return _report(fixes, verdict, trips, noise, paths, placed, start)


def _decode(
    arcs: Arcs,
    keys: Records,
    first_key: Ints,
    states: Records,
    pinned: Ints,
    weights: Weights,
    space: Space,
) -> Paths:
    """Decode, starting again with more room if the paths turn out not to fit."""
    room = _ARCS_PER_KEY * len(keys) + _SPARE_ARCS
    while True:
        lattice = new_lattice(len(pinned), room)
        decode(arcs, keys, first_key, states, pinned, weights, space, lattice)
        if lattice.used.max() < room:
            return read_paths(arcs, keys, states, lattice, weights)
        room = 2 * int(lattice.used.max())


@kernel
def _report(
    fixes: Fixes,
    verdict: Ints,
    trips: _Trips,
    noise: Records,
    paths: Paths,
    placed: Placed,
    first_fix: int,
) -> Decoded:
    """Keep the paths that have a length, and give every fix of the chunk its point."""
    piece, leg = np.empty(len(paths.path), PIECE), np.empty(len(paths.leg), LEG)
    number, trace_m = np.empty(len(paths.path), np.int32), np.zeros(2)
    n_pieces, n_legs, last_trip = 0, 0, -1
    for index, path in enumerate(paths.path):
        marks = placed.mark[placed.first_mark[index] : placed.first_mark[index + 1]]
        if len(marks) == 0:
            continue
        new, number[index] = piece[n_pieces], n_pieces
        new.start_s, new.end_s = marks[0].time_s, marks[-1].time_s
        new.distance_m = end_m(paths.leg[path.last_leg]) - paths.leg[path.first_leg].start_m
        new.noise_m, new.first_fix = noise[path.trip].total_m, first_fix + trips.fix[marks[0].fix]
        new.split = status.NO_PATH if path.trip == last_trip else trips.split[path.trip]
        new.n_legs = path.last_leg + 1 - path.first_leg
        for row in range(new.n_legs):
            leg[n_legs + row] = paths.leg[path.first_leg + row]
        for fix in range(marks[0].fix, marks[-1].fix):
            trace_m[1] += apart_m(fixes, fix, fix + 1)
        n_pieces, n_legs, last_trip = n_pieces + 1, n_legs + new.n_legs, path.trip
    for trip, split in enumerate(trips.split):
        for fix in range(trips.first[trip] + (split <= status.NEW_TRIP), trips.first[trip + 1]):
            trace_m[0] += apart_m(fixes, fix - 1, fix)

    point, kept = np.empty(len(verdict), POINT), -1
    for fix, reason in enumerate(verdict):
        kept += reason == status.MATCHED
        point[fix] = placed.point[kept]  # a duplicate inherits the match of its twin
        if point[fix].path >= 0:
            point[fix].path = number[point[fix].path]
        if reason == status.DUPLICATE:
            point[fix].status = reason
        elif reason != status.MATCHED:
            clear_point(point[fix], reason)
    return Decoded(point, leg[:n_legs], piece[:n_pieces], trace_m)


def _joined(parts: list[Decoded], each: Callable[..., Iterable[Records]]) -> Decoded:
    if len(parts) == 1:
        return parts[0]
    before = 0
    for part in parts:
        path = part.point["path"]
        np.add(path, before, out=path, where=path >= 0)
        before += len(part.piece)
    *records, trace_m = zip(*parts, strict=True)
    return Decoded._make([*each(stack, records), np.sum(trace_m, axis=0)])


def stack(arrays: Sequence[Records]) -> Records:
    """Concatenate as bytes: numpy would copy records field by field."""
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)
