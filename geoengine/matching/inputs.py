"""The files of a fleet: which hold traces, whose they are, and what they settle for each other."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geoengine.errors import InputError, StorageError
from geoengine.geodesy import DEGREE_M
from geoengine.storage import PathLike
from geoengine.tables.report import ReadReport

# A folder's files of the first kinds must be traces. The second are tried, as notes look alike.
_SURE = (".csv", ".tsv", ".gz", ".parquet", ".pq", ".gpx", ".geojson", ".jsonl", ".xlsx")
_TRIED = (
    *(".txt", ".plt", ".log", ".dat", ".tab", "", ".json", ".ndjson", ".zip", ".kml", ".gml"),
    *(".xls", ".xlsm", ".xlsb", ".ods", ".geoparquet", ".gpkg", ".shp", ".fgb"),
)
_HIDDEN = r"(^|/)(\.|~\$|_[^/]*/|_[^./]*$)"  # with the _SUCCESS and _temporary/ of Spark
_NO_TRACES = r"has no (l(on|at) column|geometry)|separates the columns|cannot be read"
_DATE = r"(?<!\d)((19|20)\d\d[-_./]?[01]\d[-_./]?[0-3]\d|\d\d?[-_.]\d\d?[-_.](19|20)\d\d)(?!\d)"
# Columns that mark ids which may mean another vehicle in another file.
_OWNER, _IS_TRACK = "vehicle of the file", "id is a track's"


class Inputs(NamedTuple):
    """What some files, folders and patterns hold."""

    files: dict[str, Path]  # by name below the folder that they all share
    tried: set[Path]  # those of them that may prove to be no traces
    others: list[str]


def find_files(sources: PathLike | Sequence[PathLike], output: Path) -> Inputs:
    """Return each file once."""
    named: set[Path] = set()
    inside: set[Path] = set()
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        paths = [source] if Path(source).exists() else glob.glob(str(source), recursive=True)  # noqa: PTH207
        if not paths:
            raise InputError(f"{source}: no such file, and no folder or pattern of trace files")
        for path in (Path(each).resolve() for each in paths):
            (inside if path.is_dir() else named).update(_files_in(path, output))
    sure = named | {path for path in inside if path.suffix.lower() in _SURE}
    tried = {
        path
        for path in inside - sure
        if path.suffix.lower() in _TRIED and not re.match("(?i)readme|licen[cs]e", path.name)
    }
    if not sure | tried:
        raise InputError(f"{sources or 'sources'}: no such file, and no folder of trace files")
    if any(path.is_relative_to(output) for path in sure | tried):
        raise StorageError(f"{output}: holds an input; name another output")
    shared = os.path.commonpath([path.parent for path in sure | tried])
    files = dict(sorted((path.relative_to(shared).as_posix(), path) for path in sure | tried))
    others = sorted(os.path.relpath(path, shared) for path in inside - sure - tried)
    return Inputs(files, tried, others)


def may_skip(error: InputError, *, is_tried: bool) -> bool:
    """Say whether a file that cannot be read is merely empty, or no table of traces."""
    return str(error).endswith("is empty") or (is_tried and bool(re.search(_NO_TRACES, str(error))))


def vehicle_name(label: str) -> str:
    """Return the vehicle of one of several files: its path, less its suffix and any date.

    >>> [vehicle_name(each) for each in ("taxi7/2024-08-23.csv", "23.08.2024 van.gpx", "1.2.csv")]
    ['taxi7', 'van', '1.2']
    """
    path = Path(label.removesuffix(".gz")).with_suffix("").as_posix()
    parts = [part.strip("-_. ") for part in re.sub(_DATE, "", path).split("/")]
    return "/".join(filter(None, parts)) or path


def with_vehicle(chunk: pd.DataFrame, name: str) -> pd.DataFrame:
    """Name the vehicle of a file with no column for it, and mark ids that only its tracks give."""
    report = chunk.attrs["report"]
    column = report["columns"].get("vehicle_id")
    if column is None:
        return chunk.assign(vehicle_id=name)
    is_track = "tracks" in report["format"] or column == "the row"
    if not is_track and column.lower() != "id" and column != report["columns"].get("trip_id"):
        return chunk
    return chunk.assign(
        vehicle_id=chunk["vehicle_id"].astype("str"), **{_OWNER: name, _IS_TRACK: is_track}
    )


def kept_apart(fixes: pd.DataFrame) -> pd.DataFrame:
    """Put its file's name before an id that two files use for different vehicles.

    Tracks of one name are different vehicles. So are trips of one id, if the fixes leap between
    their files too fast to be one.
    """
    if _OWNER not in fixes:
        return fixes
    rows = fixes[fixes[_OWNER].notna()].sort_values(["vehicle_id", "time"])
    last = rows[["vehicle_id", _OWNER, "time", "lon", "lat"]].shift()
    east = (rows["lon"] - last["lon"]) * np.cos(np.radians(rows["lat"]))
    metres = np.hypot(east, rows["lat"] - last["lat"]) * DEGREE_M
    is_other = rows[_IS_TRACK] | ~(
        metres <= 100 + 70 * (rows["time"] - last["time"]).dt.total_seconds()
    )
    crosses = (rows["vehicle_id"] == last["vehicle_id"]) & (rows[_OWNER] != last[_OWNER])
    shares = is_other[crosses].groupby(rows["vehicle_id"][crosses]).mean()
    shared = fixes["vehicle_id"].isin(shares.index[shares > 0.2]) & fixes[_OWNER].notna()
    if shared.any():
        fixes.loc[shared, "vehicle_id"] = fixes[_OWNER] + "/" + fixes["vehicle_id"]
    return fixes.drop(columns=[_OWNER, _IS_TRACK])


def settled_options(
    reports: Mapping[str, Mapping[str, Any] | None], given_units: Mapping[str, str]
) -> dict[str, dict[str, Any]]:
    """Return, for each file that could not settle an option alone, what the others agree on.

    A file that could not be read has no report.
    """
    from geoengine.tables.dates import DATE_ORDERS
    from geoengine.tables.numbers import ASSUMED

    read = {label: report for label, report in reports.items() if report}
    notes = {note for report in read.values() for note in report["notes"]}
    orders = [day_first for day_first, note in DATE_ORDERS.items() if note in notes]
    speeds = {label: report["units"].get("speed_kph", "") for label, report in read.items()}
    columns = {label: str(report["columns"]) for label, report in read.items()}
    units: dict[str, set[str]] = {each: set() for each in columns.values()}
    for label, unit in speeds.items():
        units[columns[label]] |= set() if ASSUMED in unit else {unit.partition(" (")[0]}

    settled: dict[str, dict[str, Any]] = {}
    for label in reports:
        if label not in read and len(orders) == 1:
            settled[label] = {"day_first": orders[0]}
        elif (
            ASSUMED in speeds.get(label, "")
            and len(agreed := units[columns[label]]) == 1
            and agreed != {"km/h"}
        ):
            settled[label] = {"units": {**given_units, "speed_kph": next(iter(agreed))}}
    return settled


def joined_report(
    reports: Mapping[str, Mapping[str, Any]], skipped: Sequence[str], timezone: str
) -> str:
    """Return one read report for all the files, which names each that was skipped."""
    whole = ReadReport.of(*reports)
    for label, report in reports.items():
        whole["rows"] += report["rows"]
        for key in ("format", "other_columns", "timezone", "notes"):
            whole.add(key, *report[key])
        whole["passed_over"] += [
            f"in {label}, " * (len(reports) > 1) + text for text in report["passed_over"]
        ]
    for key in ("columns", "units"):
        for role in dict.fromkeys(role for report in reports.values() for role in report[key]):
            seen = dict.fromkeys(each[key][role] for each in reports.values() if role in each[key])
            whole[key][role] = " or ".join(seen)
    text = str(whole).replace("the network's local time", timezone)
    return "\n".join([text, *(f"  skipped: {each}" for each in skipped)])


def _files_in(path: Path, output: Path) -> list[Path]:
    """Return a file, or a folder's files, leaving out hidden ones and the output's."""
    if not path.is_dir():
        return [path]
    return [
        file
        for file in path.rglob("*")
        if file.is_file()
        and not re.search(_HIDDEN, file.relative_to(path).as_posix())
        and (path.is_relative_to(output) or not file.is_relative_to(output))
    ]
