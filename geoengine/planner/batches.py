"""Running many trips: in pieces, on several threads, with progress, and to a file."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from geoengine.conditions.slots import DAY_S
from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.planner.context import PlannerContext, QueryOptions
from geoengine.planner.matrices import Cells, Matrix, Pairs
from geoengine.planner.places import number
from geoengine.planner.snapped import Located, Snapped, same_place
from geoengine.progress import progress_bar
from geoengine.routing.engines import Engine, Trip
from geoengine.routing.paths import STAY, PathBatch
from geoengine.routing.snapping import Endpoints
from geoengine.routing.weights import NEVER, weight_metres, weight_seconds
from geoengine.threads import thread_count
from geoengine.traveltime.spread import quantile_s

MOST_CELLS = 250_000_000  # in memory; a streamed matrix has no limit
_STREAMED_CELLS = 1_000_000
_ETA_CELLS, _PATHS_AT_ONCE = 16_384, 512
_LONG_JOB = 200  # pieces of work, each some tens of milliseconds at most

# Does a piece of work, and returns how many trips it held.
_Task = Callable[[], int]


class Job(NamedTuple):
    """What is wanted for each trip, and how to run."""

    context: PlannerContext
    query: QueryOptions
    eta: bool
    quantile: float | None
    threads: int
    progress: bool | None

    @classmethod
    def checked(
        cls,
        context: PlannerContext,
        query: QueryOptions,
        eta: bool,
        quantile: Any,
        threads: Any,
        progress: bool | None,
    ) -> "Job":
        """Check a batch's options."""
        quantile = None if quantile is None else number(quantile, "quantile", 0.01, 0.99)
        eta = eta or quantile is not None
        if eta and (context.model is None or query.time_s is None):
            option = "eta" if quantile is None else "quantile"
            raise InputError(f"{option}: needs a model and a departure")
        return cls(context, query, eta, quantile, thread_count(threads), progress)

    def engine(self, depart_s: float | None) -> Engine:
        """Return the engine for a departure."""
        return self.context.engine(self.query._replace(time_s=depart_s))


def find_matrix(
    job: Job, origins: Snapped, destinations: Snapped, depart_s: Floats | None,
    advance: Callable[[float], None] | None = None,
) -> Matrix:  # fmt: skip
    """Return a matrix for no departure, for one (an array with no axes), or for several."""
    shape = (*(() if depart_s is None else depart_s.shape), len(origins), len(destinations))
    if np.prod(shape, dtype=float) > MOST_CELLS:
        raise InputError(
            f"a matrix of {' x '.join(map(str, shape))} cells is over the limit of {MOST_CELLS:,} "
            "in memory; stream it to a file with write_matrix"
        )
    times_s = [None] if depart_s is None else depart_s.ravel().tolist()
    weights = np.empty((len(times_s), *shape[-2:]), np.int64)
    estimates = np.full((4, *weights.shape), np.nan) if job.eta else None
    waits_s = np.zeros(weights.shape) if len(job.context.router.rules.closures) else None
    queries = [job.query._replace(time_s=time_s) for time_s in times_s] or [job.query]
    places = [
        (
            job.context.at_times(origins, query, None),
            job.context.at_times(destinations, query, None),
        )
        for query in queries
    ]
    tasks: list[_Task] = []
    for layer, time_s in enumerate(times_s if weights.size else ()):
        if time_s is not None:
            job.context.require_rain(job.query.rain, time_s, time_s)
        found = Cells(
            weights[layer],
            None if estimates is None else estimates[:, layer],
            None if waits_s is None else waits_s[layer],
        )
        tasks += _row_tasks(job, places[layer][0].located, places[layer][1].located, time_s, found)
    _run(job, tasks, weights.size, advance)

    cells = Cells(
        weights.reshape(shape),
        None if estimates is None else estimates.reshape(4, *shape),
        None if waits_s is None else waits_s.reshape(shape),
    )
    depart_s = None if depart_s is None else depart_s[..., None, None]
    index = np.arange(len(origins))[:, None], np.arange(len(destinations))
    cells = _covered(job, depart_s, cells)
    return Matrix(job.context, job.query.rain, places, index, depart_s, cells, job.quantile)


def matrix_blocks(
    job: Job, origins: Snapped, destinations: Snapped, depart_s: Floats | None
) -> Iterator[Matrix]:
    """Yield a matrix some rows at a time, one departure after another."""
    times_s = [None] if depart_s is None else [np.array(each) for each in depart_s.ravel()]
    rows = max(_STREAMED_CELLS // max(len(destinations), 1), 32)
    total = len(times_s) * len(origins) * len(destinations)
    show = total > _STREAMED_CELLS // 20 if job.progress is None else job.progress
    with progress_bar("Finding trips", total=total, show=show) as advance:
        for time_s in times_s:
            for start in range(0, max(len(origins), 1), rows):
                yield find_matrix(job, origins[start : start + rows], destinations, time_s, advance)


def _row_tasks(
    job: Job, origins: Located, destinations: Located, depart_s: float | None, found: Cells
) -> list[_Task]:
    engine, time_s = job.engine(depart_s), depart_s or 0.0
    columns = np.arange(found.weights.shape[1])
    fill = engine.row_filler(origins.endpoints, destinations.endpoints, time_s, found.waits_s)

    trips = job.context.learned.trips if job.eta else None
    fill_usual = trips and trips.engine.row_filler(origins.endpoints, destinations.endpoints, 0.0)

    def task(rows: Ints) -> int:
        same = same_place(origins, rows[:, None], destinations, columns)
        is_run = (np.diff(rows) == 1).all()
        weights = (
            found.weights[rows[0] : rows[-1] + 1] if is_run else np.empty(same.shape, np.int64)
        )
        fill(rows, weights)
        weights[same] = 0
        if not is_run:
            found.weights[rows] = weights
        for some in (
            _pieces(np.arange(len(rows)), _ETA_CELLS // len(columns) + 1) if job.eta else ()
        ):
            origin, usual = rows[some], np.empty((len(some), len(columns)), np.int64)
            if fill_usual:
                fill_usual(origin, usual)
            cells = origin.repeat(len(columns)), np.tile(columns, len(some))
            pairs = origins.endpoints, cells[0], destinations.endpoints, cells[1]
            waits_s = 0.0 if found.waits_s is None else found.waits_s[origin].ravel()
            times_s = np.full(usual.size, time_s)
            estimates = _estimate(
                job, pairs, times_s, weights[some].ravel(), waits_s, usual.ravel()
            )
            assert found.estimates is not None
            found.estimates[:, origin] = estimates.reshape(4, *usual.shape)
        return same.size

    groups = engine.row_groups(origins.spots[:, :2], destinations.spots[:, :2])
    return [partial(task, rows) for rows in groups]


def find_pairs(
    job: Job, origins: Snapped, destinations: Snapped, depart_s: Floats | None,
    on_paths: Callable[[Ints, PathBatch], None] | None = None,
) -> Pairs:  # fmt: skip
    """Return the trip from each origin to its own destination, at its own time or NaN.

    `on_paths` is given the rows and the paths of each piece of work, on the thread that did it.
    """
    origins, destinations = (
        job.context.at_times(each, job.query, depart_s) for each in (origins, destinations)
    )
    count, starts, ends = len(origins), origins.located, destinations.located
    waits_s = np.zeros(count) if len(job.context.router.rules.closures) else None
    times_s = np.zeros(count) if depart_s is None else depart_s
    weights = np.full(count, NEVER)
    estimates = np.full((4, count), np.nan) if job.eta else None
    same = same_place(starts, np.arange(count), ends, np.arange(count))

    def task(rows: Ints) -> int:
        engine = job.engine(None if depart_s is None else float(times_s[rows[0]]))
        pairs = starts.endpoints, rows, ends.endpoints, rows
        if on_paths is None and (waits_s is None or depart_s is None):
            weights[rows] = np.where(same[rows], 0, engine.pair_weights(*pairs, times_s[rows]))
        else:
            at = zip(rows.tolist(), times_s[rows].tolist(), strict=True)
            trips = (Trip(starts.endpoints, row, ends.endpoints, row, time_s) for row, time_s in at)
            paths = PathBatch.of(
                [STAY if same[trip.origin] else engine.path(trip) for trip in trips]
            )
            weights[rows] = paths.weights
            if waits_s is not None:
                waits_s[rows] = paths.waits_s
            if on_paths is not None:
                on_paths(rows, paths)
        if estimates is not None:
            waited_s = 0.0 if waits_s is None else waits_s[rows]
            estimates[:, rows] = _estimate(job, pairs, times_s[rows], weights[rows], waited_s)
        return len(rows)

    rows: Ints = np.flatnonzero(~np.isnan(times_s))
    if job.context.is_time_dependent(job.query):
        rows = rows[np.argsort(times_s[rows], kind="stable")]
        groups = np.split(rows, np.flatnonzero(np.diff(times_s[rows] // DAY_S)) + 1)
    else:
        groups = [starts.by_area(rows)]
    size = _PATHS_AT_ONCE if job.eta or on_paths else job.engine(job.query.time_s).pairs_at_once
    _run(job, [partial(task, piece) for each in groups for piece in _pieces(each, size)], count)

    cells = _covered(job, depart_s, Cells(weights, estimates, waits_s))
    places, index = [(origins, destinations)], (np.arange(count), np.arange(count))
    return Pairs(job.context, job.query.rain, places, index, depart_s, cells, job.quantile)


def _estimate(
    job: Job, pairs: tuple[Endpoints, Ints, Endpoints, Ints], depart_s: Floats, weights: Ints,
    waits_s: Floats | float, usual: Ints | None = None,
) -> Floats:  # fmt: skip
    """Return `Cells.estimates` for trips of one UTC day whose weights have been found."""
    trips, rain, duration_s = job.context.learned.trips, job.query.rain, weight_seconds(weights)
    is_known = (weights < NEVER) & rain.covers(depart_s, depart_s + duration_s)
    if trips is not None:
        found = (duration_s - waits_s) * trips.factors(trips.describe(*pairs, usual), depart_s)
    else:
        rows, found = np.flatnonzero(is_known & (weights > 0)), np.zeros((3, len(weights)))
        some = pairs[0], pairs[1][rows], pairs[2], pairs[3][rows], depart_s[rows]
        etas = job.context.etas(job.engine(depart_s[0]).pair_paths(*some), depart_s[rows], rain)
        found[:, rows] = etas.p10_s, etas.p50_s, etas.p90_s
    found = np.maximum(found, job.context.least_s(weight_metres(weights)))
    asked_s = (
        found[1] if job.quantile is None else quantile_s(found[0], found[1], found[2], job.quantile)
    )
    return np.where(is_known, np.vstack([found, asked_s]) + waits_s, np.nan)


def _covered(job: Job, depart_s: Floats | None, cells: Cells) -> Cells:
    """Blank the trips that a rain table does not cover."""
    if depart_s is None or job.query.rain.steady_mm_h is not None:
        return cells
    arrive_s = depart_s + weight_seconds(cells.weights)
    no_rain = ~job.query.rain.covers(depart_s, arrive_s) & (cells.weights < NEVER)
    cells.weights[no_rain] = NEVER
    return cells._replace(no_rain=no_rain)


def _pieces(rows: Ints, size: int) -> list[Ints]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _run(
    job: Job, tasks: Sequence[_Task], total: int, advance: Callable[[float], None] | None = None
) -> None:
    show = len(tasks) >= _LONG_JOB if job.progress is None else job.progress
    with progress_bar("Finding trips", total=total, show=show and advance is None) as own:
        if job.threads == 1 or len(tasks) < 2:
            for task in tasks:
                (advance or own)(task())
            return
        with ThreadPoolExecutor(job.threads) as pool:
            for done in pool.map(lambda task: task(), tasks):
                (advance or own)(done)
