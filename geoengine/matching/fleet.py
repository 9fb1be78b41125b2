"""Out-of-core map matching of files: in parts, resumably, on local threads or on Dask."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa

from geoengine.errors import InputError, OffNetworkError
from geoengine.matching import folder, inputs, shuffle
from geoengine.matching.frames import FreshTables
from geoengine.matching.matched import Matched
from geoengine.matching.pipeline import PARKED_S, MatcherSettings
from geoengine.matching.summary import Summary
from geoengine.network.network import Network
from geoengine.network.rules.vehicles import Vehicle
from geoengine.progress import progress_bar
from geoengine.storage import PathLike, atomic_path
from geoengine.tables.options import ReadOptions
from geoengine.threads import thread_count

_PART_FIXES = 500_000


class _Part(NamedTuple):
    """One task of the second stage."""

    number: int | None  # None where it is the only one
    slices: list[shuffle.Slice]
    schema: pa.Schema
    first_path: int
    settings: MatcherSettings
    threads: int


def match_files(
    network: Network,
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    vehicle: Vehicle | str | None = None,
    max_gap_s: float | None = None,
    parked_s: float = PARKED_S,
    threads: int | None = None,
    client: Any = None,
    part_fixes: int = _PART_FIXES,
    progress: bool = False,
    step_s: float | None = None,
    **options: Unpack[ReadOptions],
) -> Matched:
    """Match more fixes than fit in memory, and save the result.

    The files may be in any order, and a trip may span several. The paths are those that `match`
    finds. A run that is interrupted resumes when it is started again with the same inputs and
    options, and `output` appears only when it is whole.

    Parameters
    ----------
    network, vehicle, max_gap_s, parked_s, threads, progress
        As for `match`.
    sources
        Files, folders of files, or patterns such as ``"gps/2024-*.parquet"``.
    output
        The folder to write. About 100 bytes a fix of scratch space are used beside it.
    client
        A Dask client, or a scheduler's address. Its workers must see the same paths.
    part_fixes
        About how many fixes one thread holds at a time. A vehicle's fixes stay together.
    step_s, **options
        As for `read_traces`.

    Returns
    -------
    Matched
        The saved result. Its points have ``source_file`` and ``source_row``, counted from 0.
    """
    settings = MatcherSettings.checked(network, max_gap_s, parked_s, vehicle)
    n_threads = thread_count(threads)
    if part_fixes < 1:
        raise InputError(f"part_fixes: must be 1 or more, not {part_fixes!r}")
    if client is not None and threads is not None:
        raise InputError("threads: is for local runs; a cluster's workers set their own")
    found = inputs.find_files(sources, Path(output).resolve())
    files = found.files
    read = {"step_s": step_s, **options}
    with _executor(client, n_threads) as executor, folder.drafted(output) as draft:
        _discard_other_job(draft, network, files, [settings, part_fixes, read])
        roads = network if client is None else _shared(network, draft)
        spilled, skipped = _read_files(executor, roads, found, draft, read, show=progress)
        chunks = [path for each in spilled.values() for path in each.chunks]
        parts = _plan(chunks, part_fixes, settings, n_threads if client is None else 1)
        tasks = [(roads, part, draft) for part in parts]
        summary = sum(_run(executor, "Matching", _match_part, tasks, show=progress), Summary())
        if not summary.paths:
            why = f"{summary.unused} fixes" if summary.fixes else "there are no fixes"
            raise OffNetworkError(f"{next(iter(files))}: nothing could be matched: {why}")
        reports = {label: each.report for label, each in spilled.items()}
        report = inputs.joined_report(reports, skipped, network.timezone)
        summary = dataclasses.replace(summary, read=report)
        folder.finish(draft / "result", network, summary, settings.options())
    return Matched.load(output, network)


def _read_files(
    executor: Executor,
    roads: Network | Path,
    found: inputs.Inputs,
    draft: Path,
    read: dict[str, Any],
    *,
    show: bool,
) -> tuple[dict[str, shuffle.Spilled], list[str]]:
    """Spill each file, and again any whose unit or order of dates only the others can settle.

    Also return why each of the rest was skipped.
    """
    results: dict[str, Any] = {}
    options = dict.fromkeys(found.files, read)
    for attempt in range(3):  # a file that its dates stopped may then lack its unit
        jobs = []
        for number, (label, path) in enumerate(found.files.items()):
            if label in options:
                vehicle = inputs.vehicle_name(label) if len(found.files) > 1 else None
                job = path, label, vehicle, draft / "chunks" / f"{attempt}-{number}", options[label]
                jobs.append((roads, path in found.tried, *job))
        done = _run(executor, "Reading fixes", _spill, jobs, show=show and bool(jobs))
        results.update(zip(options, done, strict=True))
        reports = {label: getattr(each, "report", None) for label, each in results.items()}
        settled = inputs.settled_options(reports, read.get("units") or {})
        options = {label: options.get(label, read) | more for label, more in settled.items()}
    spilled = {label: each for label, each in results.items() if isinstance(each, shuffle.Spilled)}
    errors = {label: each for label, each in results.items() if label not in spilled}
    for error in errors.values():
        if not spilled or "day_first" in str(error):
            raise error
    why = [str(error).replace(str(found.files[label]), label) for label, error in errors.items()]
    return spilled, [*why, *found.others]


def _discard_other_job(
    draft: Path, network: Network, files: dict[str, Path], options: list[Any]
) -> None:
    """Empty the draft, unless it was left by a run with the same inputs and options."""
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files.values()]
    roads = hashlib.sha256(network.graph.links.speed_kph.data).hexdigest()
    job = repr([network.fingerprint, roads, network.timezone, stamps, options])
    record = draft / "job.txt"
    if not record.exists() or record.read_text() != job:
        record.unlink(missing_ok=True)
        for name in ("chunks", "summaries", "result"):
            shutil.rmtree(draft / name, ignore_errors=True)
        record.write_text(job)


@contextmanager
def _executor(client: Any, threads: int) -> Iterator[Executor]:
    if client is None:
        with ThreadPoolExecutor(threads) as pool:
            yield pool
    elif not isinstance(client, str):
        yield client.get_executor(pure=False)
    else:
        try:
            from distributed import Client

            connected = Client(client, set_as_default=False, timeout="10s")
        except ImportError:
            raise InputError("scheduler: needs Dask; install the [cluster] extra") from None
        except (OSError, ValueError) as error:
            raise InputError(f"scheduler: {client} cannot be reached: {error}") from error
        with connected:
            yield connected.get_executor(pure=False)


def _run(
    executor: Executor, label: str, task: Callable[..., Any], jobs: list[Any], *, show: bool
) -> list[Any]:
    """Return the result of each job, stopping at the first that fails."""
    futures = [executor.submit(task, *job) for job in jobs]
    try:
        with progress_bar(label, total=len(jobs), show=show) as advance:
            for future in as_completed(futures):
                future.result()
                advance(1)
    finally:
        for future in futures:
            future.cancel()
    return [future.result() for future in futures]


def _plan(
    chunks: list[Path], part_fixes: int, settings: MatcherSettings, threads: int
) -> list[_Part]:
    slices, schema = shuffle.plan_parts(chunks, part_fixes)
    if len(slices) == 1:
        return [_Part(None, slices[0], schema, 0, settings, threads)]
    # A part has fewer paths than fixes, so counting fixes keeps path ids apart.
    before = np.cumsum([0] + [sum(rows.stop - rows.start for rows in part) for part in slices])
    return [
        _Part(number, part, schema, int(before[number]), settings, 1)
        for number, part in enumerate(slices)
    ]


def _shared(network: Network, draft: Path) -> Path:
    """Save the network where workers can map it, under a name that no other job has used."""
    path = draft / "chunks" / f"{hashlib.sha256((draft / 'job.txt').read_bytes()).hexdigest()}.net"
    network.save(path)
    return path


@lru_cache(maxsize=1)
def _load(path: Path) -> Network:
    return Network.load(path)


def _spill(roads: Network | Path, is_tried: bool, *job: Any) -> shuffle.Spilled | InputError:
    """Spill one file. An error that need not stop the job is returned."""
    try:
        return shuffle.spill(_load(roads) if isinstance(roads, Path) else roads, *job)
    except InputError as error:
        if "day_first" in str(error) or inputs.may_skip(error, is_tried=is_tried):
            return error
        raise


def _match_part(roads: Network | Path, part: _Part, draft: Path) -> Summary:
    """Match one part and write its tables, unless an earlier run did."""
    done = draft / "summaries" / f"{part.number}.json"
    if not done.exists():
        network = _load(roads) if isinstance(roads, Path) else roads
        frame = shuffle.gather(part.slices, part.schema)
        matched = FreshTables(
            network, frame, part.settings, threads=part.threads, first_path=part.first_path
        )
        folder.write_part(
            [matched.points(), matched.links(), matched.paths()], draft / "result", part.number
        )
        with atomic_path(done) as record:
            record.write_text(json.dumps(dataclasses.asdict(matched.summary())))
    return Summary(**json.loads(done.read_text()))
