"""GPS fixes: how the columns of a table of traces are recognised and parsed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from geoengine.errors import InputError
from geoengine.geodesy import DEGREE_M
from geoengine.tables.columns import known_names, role_of
from geoengine.tables.dates import TimeParser, looks_like_times
from geoengine.tables.files import Source, open_table
from geoengine.tables.frames import to_frame
from geoengine.tables.numbers import (
    ASSUMED,
    as_ids,
    filled_down,
    parse_flags,
    parse_ids,
    parse_numbers,
)
from geoengine.tables.options import ReadOptions
from geoengine.tables.polylines import ELAPSED, holds_trips, unroll
from geoengine.tables.positions import parse_positions
from geoengine.tables.roles import SPEED_UNITS, TRACES
from geoengine.tables.table import Table
from geoengine.tables.times import with_zone

_FLAG_WORDS = {
    "occupied": {"occupied": True, "hired": True, "重车": True, "载客": True, "重": True}
    | {"vacant": False, "empty": False, "free": False, "空车": False, "空载": False, "空": False},
    "valid": {"a": True, "valid": True, "有效": True, "v": False, "invalid": False, "无效": False},
}
_OPTIONAL = ("trip_id", "occupied", "speed_kph", "heading_deg", "accuracy_m", "valid")
_SAMPLE_FIXES = 200_000


def read_fixes(
    source: Source, options: ReadOptions, *, step_s: float | None, chunk_rows: int | None
) -> Iterator[pd.DataFrame]:
    """Yield a table's fixes in chunks, or all in one if `chunk_rows` is None."""
    if step_s is not None and not 0 < step_s < np.inf:
        raise InputError(f"step_s: must be a positive number of seconds, not {step_s}")
    table = open_table(source, TRACES, options, name="traces", in_chunks=chunk_rows is not None)
    parser = _FixParser(table, step_s)
    for _ in [None] if chunk_rows is None else table.chunks(chunk_rows):
        frame = to_frame(table, parser.parse(), whole=chunk_rows is None)
        frame["time"] = with_zone(table, frame["time"], frame["vehicle_id"])
        yield frame


def standardise(frame: pd.DataFrame, crs: object) -> pd.DataFrame:
    """Parse those columns of a caller's frame that play a role, and leave the others alone."""
    for name in frame.columns[frame.columns.duplicated()]:
        raise InputError(f"traces: has two columns called {name!r}")
    geometry, names = getattr(frame, "active_geometry_name", None), known_names(TRACES)
    known = [name for name in frame if name == geometry or role_of(name, names)]
    is_whole = len(known) > 2 and any(role_of(name, names) in ("time", "date") for name in known)
    table = open_table(frame[known] if is_whole else frame, TRACES, {"crs": crs}, name="traces")
    if holds_trips(table):
        return next(read_fixes(frame, {"crs": crs}, step_s=None, chunk_rows=None))
    parsed = to_frame(table, _FixParser(table, None).parse(), others=False).set_axis(frame.index)
    for name in {"vehicle_id", "trip_id"} & set(frame):
        parsed[name] = frame[name].array
    parsed["time"] = with_zone(table, parsed["time"], parsed["vehicle_id"])
    taken = {*table.used, *parsed, geometry}
    others = [name for name in frame if str(name).strip() not in taken]
    return pd.concat([parsed, pd.DataFrame(frame[others])], axis="columns", sort=False)


class _FixParser:
    """Parses the chunks of one table. What the first chunk settles holds for the rest."""

    def __init__(self, table: Table, step_s: float | None) -> None:
        self.table, self.step_s, self.found = table, step_s, table.found
        self.is_first = True
        self.times: TimeParser | None = None
        self.vehicle: str | None = None  # the role that tells vehicles apart
        self.speed_size = 1.0

    def parse(self) -> list[pl.Series]:
        """Return the standard columns of the rows that are loaded."""
        table = self.table
        table.found = self.found  # as it was before the last chunk was unrolled
        if holds_trips(table):
            unroll(table, self.step_s)
        elif self.step_s is not None:
            table.fail("has a fix in each row, so the step_s option does not apply")
        lon, lat = parse_positions(table, strict=False)
        if self.is_first:
            self.times, self.vehicle = _time_parser(table), _vehicle_role(table)
        time = (
            lon.clear(len(lon)).cast(pl.Datetime("us"))
            if self.times is None
            else self.times.parse(strict=False)
        )
        if ELAPSED in table.rows.columns:
            time += (
                (table.rows[ELAPSED].fill_null(0) * 1e6)
                .round()
                .cast(pl.Int64)
                .cast(pl.Duration("us"))
            )
        if self.vehicle is None:
            name = Path(Path(table.name).name.removesuffix(".gz")).stem
            vehicle = pl.repeat(name, len(lon), eager=True)
            table.report.add("notes", "no vehicle column, so a file is one vehicle")
        else:
            vehicle = as_ids(table, filled_down(table, table.peek(self.vehicle)))
            table.use("vehicle_id", vehicle.name)
        fixes = pl.DataFrame([vehicle.alias("vehicle_id"), time.alias("time"), lon, lat])
        fixes = fixes.with_columns(_optional(table, role) for role in _OPTIONAL if role in table)
        if self.vehicle is None and "vehicle_id" not in (table.options.get("columns") or {}):
            _check_one_vehicle(table, fixes)
        if (
            self.is_first
            and ASSUMED in table.report["units"].get("speed_kph", "")
            and (unit := _speed_unit(fixes))
        ):
            table.report["units"]["speed_kph"] = f"{unit} (the distances between fixes)"
            self.speed_size = SPEED_UNITS[unit]
        self.is_first = False
        for column in (fixes["lon"], fixes["time"]) if self.times else (fixes["lon"],):
            if column.has_nulls():
                table.report.add("notes", f"some rows have no readable {column.name}")
        scaled = "speed_kph" if self.speed_size != 1 else None
        return [c * self.speed_size if c.name == scaled else c for c in fixes]


def _optional(table: Table, role: str) -> pl.Series:
    if role in _FLAG_WORDS:
        return parse_flags(table, table.take(role), **_FLAG_WORDS[role]).alias(role)
    if role == "trip_id":
        return parse_ids(table, role)
    return parse_numbers(table, role, strict=False, small=role != "accuracy_m")


def _time_parser(table: Table) -> TimeParser | None:
    """Return None for fixes with no times, unless a column of another name may hold them."""
    is_zero = "time" in table and set(table.peek("time").head(999).cast(pl.String)) == {"0"}
    has_times = any(table.peek(role).count() for role in ("time", "date", "day") if role in table)
    if not is_zero and (ELAPSED in table.rows.columns or has_times):
        parser = TimeParser(table)
        if parser.bare_dates and table.rows.select(parser.columns).n_unique() > 1:
            table.fail(
                f"column {parser.columns[0]!r} has dates with no time of day, which fixes need"
            )
        return parser
    if not is_zero:
        table.refuse_unnamed("time", looks_like_times)
    table.used.update(table.found.get("time", ()))
    table.report.add("notes", "no times, so the fixes count in the order of their rows")
    return None


def _vehicle_role(table: Table) -> str | None:
    """Return the role that tells vehicles apart, or None if the table is one vehicle's."""
    if (chosen := (table.options.get("columns") or {}).get("vehicle_id")) is not None:
        return "vehicle_id" if chosen else None
    for role in filter(table.__contains__, ("vehicle_id", "id", "trip_id")):
        values = table.peek(role)
        is_blank = 0 < values.len() == values.null_count()
        numbers_rows = role == "id" and values.n_unique() >= max(values.len(), 2)
        if not (is_blank or numbers_rows):
            return role
    return None


def _steps(fixes: pl.DataFrame) -> pl.DataFrame:
    """Add the rough metres and the seconds since each vehicle's last fix, to a sample of fixes."""
    east = pl.col("lon").diff() * pl.col("lat").radians().cos()
    same = pl.col("vehicle_id") == pl.col("vehicle_id").shift()
    return (
        fixes.head(_SAMPLE_FIXES)
        .drop_nulls(["time", "lon", "lat"])
        .sort("vehicle_id", "time", maintain_order=True)
        .with_columns(
            metres=(east**2 + pl.col("lat").diff() ** 2).sqrt() * DEGREE_M,
            seconds=pl.when(same).then(pl.col("time").diff().dt.total_milliseconds() / 1000),
        )
    )


def _check_one_vehicle(table: Table, fixes: pl.DataFrame) -> None:
    """Refuse a fleet whose vehicle column has a name that is not known here."""
    steps = _steps(fixes)
    leaps = int((steps["metres"] > 100 + 70 * steps["seconds"]).sum())
    if leaps >= max(3, steps.height / 5) and steps["time"].n_unique() > 1:
        table.fail(
            "has no vehicle_id column, and its fixes leap too far to be one vehicle's; "
            f"name one of {table.columns[:12]} with the columns option"
        )


def _speed_unit(fixes: pl.DataFrame) -> str | None:
    """Return the unit of speed that the movement shows, if it shows one."""
    metres, seconds = pl.col("metres"), pl.col("seconds")
    reported = (pl.col("speed_kph") + pl.col("speed_kph").shift()) / 2
    moving = seconds.is_between(0.5, 30) & (metres > 5 * seconds) & (reported > 0)
    ratios = _steps(fixes).select((3.6 * metres / seconds / reported).filter(moving)).to_series()
    if ratios.len() < 20:
        return None
    ratio = float(np.median(ratios))
    errors = {unit: abs(ratio / size - 1) for unit, size in SPEED_UNITS.items()}
    return min(errors, key=errors.__getitem__) if min(errors.values()) < 0.15 else None
