"""From users' trips, fares and matched links to evidence, counting what is left out."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints
from geoengine.routing.costs import Costs
from geoengine.traveltime.evidence import Evidence, join_evidence
from geoengine.traveltime.fares import END_COLUMNS, plan_fares
from geoengine.traveltime.passes import FASTEST_M_S, longest_gap_s, pass_faults
from geoengine.traveltime.paths import Paths, first_rows, running
from geoengine.traveltime.roads import RoadTables

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.network.network import Network

_NO_TIME = np.iinfo(np.int64).min
_LINK_COLUMNS = ("link_id", "enter_time", "exit_time")
_EXTRA_COLUMNS = ("path_id", "trip_id", "vehicle_id", "share", "fix_gap_s", "wrong_way", "occupied")
_SLICE_ROWS = 5_000_000
_DENSE_GAP_S = 20.0  # across longer gaps between fixes, only sums over several links are trusted
_PARKED_S = 180.0  # on top of four times the usual time
_TOGETHER_S = 600.0
_CRAWL_M_S = 1.0
_LONGEST_PATH_S = 2700.0  # of tagged time: longer logs are cut into pieces of about a trip's length


class Gathered(NamedTuple):
    """The usable evidence, and what became of the rest."""

    evidence: Evidence
    left_out: Counter[str]  # by cause, of the wanted dates alone
    unwanted: int  # trips of other dates
    has_flag: bool  # whether all matched traces told vacant from occupied


def gather(
    sources: Any,
    roads: RoadTables,
    network: "Network | None" = None,
    *,
    name: str = "trips",
    wanted: Callable[[Floats], Bools] | None = None,
    costs: Costs | None = None,
    jams: bool = False,
) -> Gathered:
    """Read sources as evidence. Paths that two of them share are used once.

    A source is a `Matched`, its links table, a table of trips or fares, or the path of a match
    folder or of such a table. Several come as a list.

    Parameters
    ----------
    wanted
        Chooses trips by their departures.
    costs
        What fares are planned on, if not the tagged costs.
    jams
        Keep a long stay on a link where another vehicle had one there just before.
    """
    left_out: Counter[str] = Counter()
    if isinstance(sources, Evidence):
        return Gathered(sources, left_out, 0, True)
    tables = [each for each in _tables(sources, roads, network, name) if len(each[1])]
    # A log in which nobody is ever on board has no meter, whatever its column says.
    metered = any((_numbers(table, "occupied", 1, label) > 0).any() for label, table in tables)
    has_flag = all("occupied" in table and metered for _, table in tables if "link_id" in table)
    parts, unwanted = [_no_evidence()], 0
    while tables:
        label, table = tables.pop(0)
        if wanted is not None:
            table, others = _of_dates(table, wanted, roads, label)
            unwanted += others
        vacant = (_numbers(table, "occupied", 1, label) == 0) & metered
        if not len(table):
            continue
        if "link_id" not in table or "links" in table:
            parts.append(_from_trips(table, vacant, roads, network, costs, left_out, label))
        elif len(passes := _from_links(table, vacant, roads, left_out, label)):
            parts.append(_without_parking(passes, roads, left_out, jams=jams))
    evidence, several = join_evidence(parts), len(parts) > 2
    del parts
    if several:
        paths = evidence.paths
        identity = [paths.depart_s, evidence.duration_s, paths.sums(paths.links)]
        once = np.unique(np.column_stack(identity), axis=0, return_index=True)[1]
        left_out["trips given twice"] += len(evidence) - len(once)
        if len(once) < len(evidence):
            evidence = evidence.take(once)
    return Gathered(evidence, +left_out, unwanted, has_flag)


def trip_paths(trips: "pd.DataFrame", roads: RoadTables, name: str) -> tuple[Paths, np.ndarray]:
    """Return the paths of a trips table, and for each the reason it cannot be used, or "".

    Paths with a reason are empty.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if hasattr(trips, "iloc") and "links" not in trips and END_COLUMNS[0] in trips:
        raise InputError(f"{name}: has ends but no links; ask Planner.pairs(table, eta=True)")
    _require(trips, ("depart", "links"), name)
    depart_s = _seconds(trips, "depart", roads, name)
    try:
        lists = pa.array(trips["links"], pa.large_list(pa.int64()), from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"{name}: links must hold lists of link ids: {error}") from error
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    links = pc.list_flatten(lists).fill_null(-1).to_numpy()
    owner = np.repeat(np.arange(len(sizes)), sizes)

    reason = np.full(len(sizes), "", object)
    unknown = (links < 0) | (links >= len(roads))
    known = np.where(unknown, 0, links)
    apart = roads.links.head[known[:-1]] != roads.links.tail[known[1:]]
    reason[owner[1:][apart & (owner[1:] == owner[:-1])]] = "links that do not join"
    reason[owner[unknown]] = "a link id that is not in the network"
    reason[sizes == 0] = "no links"
    reason[np.isnan(depart_s)] = "no departure time"

    usable = reason == ""
    links = links[usable[owner]].astype(np.int32)
    depart_s = np.where(usable, depart_s, depart_s[usable][0] if usable.any() else 0.0)
    return Paths(first_rows(sizes * usable), links, np.ones(len(links)), depart_s), reason


def _tables(
    sources: Any, roads: RoadTables, network: "Network | None", name: str
) -> Iterator[tuple[str, "pd.DataFrame"]]:
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        label = name
        if isinstance(source, str | os.PathLike):
            label, source = str(source), _open(Path(source), network)
        if hasattr(source, "scan"):
            if source.network.fingerprint != roads.fingerprint:
                raise InputError(f"{label}: was matched on another network; match it again")
            links = source.scan("links")
            present = links.collect_schema().names()
            wanted = [each for each in _LINK_COLUMNS + _EXTRA_COLUMNS if each in present]
            if "path_id" in wanted:
                wanted = [each for each in wanted if each not in ("trip_id", "vehicle_id")]
            # In slices, to bound memory. A path across two of them is merely cut in two.
            for start in count(0, _SLICE_ROWS):
                piece = links.select(wanted).slice(start, _SLICE_ROWS).collect().to_pandas()
                yield label, piece
                if len(piece) < _SLICE_ROWS:
                    break
            continue
        if not hasattr(source, "iloc"):
            raise InputError(
                f"{label}: expected matched traces or a trips table, not {type(source).__name__}"
            )
        if "links" not in source and "link_id" not in source:
            source = _as_fares(source, label)
        yield label, source


def _as_fares(table: "pd.DataFrame", name: str) -> "pd.DataFrame":
    """Return a frame with the standard columns of fares, reading it as a file if it lacks them."""
    from geoengine.tables.trips import read_trips

    if {"depart", "duration_s", *END_COLUMNS} <= set(table):
        return table
    if "lon" in table:
        raise InputError(f"{name}: has one position in a row; raw GPS traces must be matched first")
    return read_trips(table)


def _of_dates(
    table: "pd.DataFrame", wanted: Callable[[Floats], Bools], roads: RoadTables, name: str
) -> tuple["pd.DataFrame", int]:
    """Return the rows of the wanted trips, and the number of other trips."""
    is_links = "link_id" in table and "links" not in table
    _require(table, _LINK_COLUMNS if is_links else ("depart",), name)
    trip = _trip_numbers(table) if is_links else np.arange(len(table))
    depart_s = np.full(trip.max() + 1, np.nan)
    np.fmin.at(depart_s, trip, _seconds(table, "enter_time" if is_links else "depart", roads, name))
    keep = np.isnan(depart_s)
    keep[~keep] = wanted(depart_s[~keep])
    return table[keep[trip]], int((~keep).sum())


def _trip_numbers(links: "pd.DataFrame") -> Ints:
    keys = [each for each in _EXTRA_COLUMNS[:3] if each in links]
    if not keys:
        return np.zeros(len(links), np.int64)
    return links.groupby(keys, dropna=False).ngroup().to_numpy()


def _open(path: Path, network: "Network | None") -> Any:
    if not path.is_dir():
        from geoengine.tables.trips import read_trips

        return read_trips(path)
    if network is None:
        raise InputError(f"{path}: open a match folder with Matched.load(folder, network) first")
    from geoengine.matching.matched import Matched

    return Matched.load(path, network)


def _from_trips(
    trips: "pd.DataFrame",
    vacant: Bools,
    roads: RoadTables,
    network: "Network | None",
    costs: Costs | None,
    left_out: Counter[str],
    name: str,
) -> Evidence:
    _require(trips, ("depart", "duration_s"), name)
    ends = np.full((len(trips), 4), np.nan)
    if "links" in trips:
        paths, reason = trip_paths(trips, roads, name)
        if (reason != "").mean() > 0.5:
            row = int((reason != "").argmax())
            raise InputError(
                f"{name}: most trips cannot be used; row {trips.index[row]} has {reason[row]}. "
                "Were they matched on this network?"
            )
    elif network is None:
        raise InputError(f"{name}: fares need a network to be planned on; use Planner.with_live")
    else:
        ends = np.column_stack([_numbers(trips, each, np.nan, name) for each in END_COLUMNS])
        paths, reason = plan_fares(network, costs, ends, _seconds(trips, "depart", roads, name))
    duration_s = _numbers(trips, "duration_s", np.nan, name)
    if (
        "arrive" in trips
        and trips["arrive"].dtype == trips["depart"].dtype
        and trips["arrive"].dtype.kind == "M"
    ):
        by_clock = (trips["arrive"] - trips["depart"]).dt.total_seconds() == duration_s
        passed_s = _seconds(trips, "arrive", roads, name) - paths.depart_s
        duration_s = np.where(by_clock, passed_s, duration_s)  # they differ as the clocks change
    length_m = paths.sums(roads.links.length_m[paths.links] * paths.share)
    possible = (duration_s > length_m / FASTEST_M_S) & (
        duration_s < _PARKED_S + length_m / _CRAWL_M_S * 2
    )
    reason[(reason == "") & ~possible] = "a missing or impossible duration_s"
    reason[(reason == "") & vacant] = "no passenger"
    left_out.update(f"trips with {each}" for each in reason[reason != ""])

    kept = np.flatnonzero(reason == "")
    return Evidence.totals(paths.take(kept), duration_s[kept], ends[kept])


def _from_links(
    table: "pd.DataFrame", vacant: Bools, roads: RoadTables, left_out: Counter[str], name: str
) -> Evidence:
    _require(table, _LINK_COLUMNS, name)
    links = _numbers(table, "link_id", -1, name).astype(np.int32)
    unknown = (links < 0) | (links >= len(roads))
    if unknown.any():
        row = table.index[unknown.argmax()]
        raise InputError(f"{name}: row {row} has a link_id that is not in the network")
    owner = _trip_numbers(table)
    enter_s, exit_s = (_seconds(table, each, roads, name) for each in _LINK_COLUMNS[1:])
    gap_s = _numbers(table, "fix_gap_s", 0, name)

    usable = np.ones(len(links), bool)
    faults: dict[str, Any] = pass_faults(
        vacant=vacant,
        share=_numbers(table, "share", 1, name),
        wrong_way=_numbers(table, "wrong_way", 0, name) > 0,
        fix_gap_s=gap_s,
        seconds=np.nan_to_num(exit_s - enter_s),
        length_m=roads.links.length_m[links],
        max_gap_s=longest_gap_s(float(np.median(gap_s))),
    )
    for cause, bad in faults.items():
        left_out[f"links {cause}"] += int((usable & bad).sum())
        usable &= ~bad
    rows = np.flatnonzero(usable)
    rows = rows[np.lexsort((enter_s[rows], owner[rows]))]
    if not len(rows):
        return _no_evidence()
    links, enter_s, exit_s, gap_s = links[rows], enter_s[rows], exit_s[rows], gap_s[rows]

    goes_on = (
        (np.diff(owner[rows]) == 0)
        & (roads.links.head[links[:-1]] == roads.links.tail[links[1:]])
        & (np.abs(enter_s[1:] - exit_s[:-1]) < 1)
    )
    first = np.concatenate([[0], np.flatnonzero(~goes_on) + 1, [len(rows)]])
    paths = Paths(first, links, np.ones(len(links)), enter_s[first[:-1]])
    left_s = exit_s - paths.depart_s[paths.owner]
    left_s[~_usable_crossings(paths, roads.links.cost_s[links], gap_s)] = np.nan
    return Evidence.driven(paths, left_s, gap_s.astype(np.float32))


def _usable_crossings(paths: Paths, tagged_s: Floats, gap_s: Floats) -> Bools:
    """Pick the crossing times to keep: all where fixes are dense, else about one in two gaps."""
    gaps_driven = np.floor(np.cumsum(tagged_s / np.maximum(gap_s, _DENSE_GAP_S)))
    trusted = (gap_s <= _DENSE_GAP_S) | (np.diff(gaps_driven, prepend=0) > 0)
    trusted[:-1] |= (gap_s[:-1] > _DENSE_GAP_S) & (gap_s[1:] <= _DENSE_GAP_S)
    trusted[paths.first[1:] - 1] = True
    return trusted


def _without_parking(
    evidence: Evidence, roads: RoadTables, left_out: Counter[str], *, jams: bool
) -> Evidence:
    """Drop the spans that took minutes longer than any queue there does, and cut long logs."""
    paths = evidence.paths
    tagged_s = roads.links.cost_s[paths.links].astype(np.float64)
    usual_s = _medians(paths.links, evidence.spread(tagged_s), len(roads), at_least=5)[paths.links]
    usual_s = np.clip(usual_s, tagged_s, 60 + roads.links.length_m[paths.links] / _CRAWL_M_S)
    first, took_s = evidence.spans()
    parked = took_s > _PARKED_S + 4 * np.add.reduceat(usual_s, first[:-1])
    if jams:
        row = first[1:][parked] - 1
        parked[parked] = _alone(
            paths.links[row], paths.depart_s[paths.owner[row]] + evidence.left_s[row]
        )
    left_out["links with a parked spell"] += int(np.diff(first)[parked].sum())
    piece = running(paths.first, usual_s)[first[:-1]] // _LONGEST_PATH_S
    evidence = evidence.keep_spans(~parked, cut_before=np.diff(piece, prepend=0) > 0)
    return evidence.take(np.flatnonzero(evidence.duration_s > 0))


def _alone(links: Ints, time_s: Floats) -> Bools:
    """Flag the events that had no other on their link shortly before."""
    order = np.lexsort((time_s, links))
    alone = np.ones(len(links), bool)
    alone[order[1:]] = (np.diff(links[order]) != 0) | (np.diff(time_s[order]) > _TOGETHER_S)
    return alone


def _medians(groups: Ints, values: Floats, group_count: int, *, at_least: int) -> Floats:
    """Return each group's median, or 0 for groups with too few values."""
    ceiling = values.max() + 1
    ordered = np.sort(groups * ceiling + values)
    sizes = np.bincount(groups, minlength=group_count)
    middle = np.minimum(np.cumsum(sizes) - (sizes + 1) // 2, len(values) - 1)
    return np.where(sizes >= at_least, ordered[middle] - np.arange(group_count) * ceiling, 0)


def _no_evidence() -> Evidence:
    paths = Paths(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0), np.zeros(0))
    return Evidence.driven(paths, np.zeros(0), np.zeros(0, np.float32))


def _require(table: Any, columns: tuple[str, ...], name: str) -> None:
    if not hasattr(table, "iloc"):
        raise InputError(f"{name}: expected a table, not {type(table).__name__}")
    if missing := [each for each in columns if each not in table]:
        raise InputError(f"{name}: has no column {' or '.join(missing)}")


def _seconds(table: "pd.DataFrame", column: str, roads: RoadTables, name: str) -> Floats:
    from geoengine.tables.times import to_utc_ns

    # Fares are in no order that could settle an hour which the clocks repeat or skip.
    doubtful: Any = "skip" if END_COLUMNS[0] in table and "links" not in table else None
    time_ns = to_utc_ns(
        table[column], roads.timezone, name=f"{name}: {column}", repeated_hour=doubtful
    )
    return np.where(time_ns == _NO_TIME, np.nan, time_ns / 1e9)


def _numbers(table: "pd.DataFrame", column: str, missing: float, name: str) -> Floats:
    if column not in table:
        return np.full(len(table), missing, np.float64)
    values = table[column]
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    try:
        return values.to_numpy(np.float64, na_value=missing)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: {column} must hold numbers: {error}") from error
