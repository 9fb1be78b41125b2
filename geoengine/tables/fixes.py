"""How the columns of a table of GPS fixes are recognised and parsed."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from geoengine.errors import InputError
from geoengine.geodesy import DEGREE_M
from geoengine.tables.columns import Column, find_columns, is_known, known_names
from geoengine.tables.dates import TimeReader, time_columns
from geoengine.tables.files import Source, open_table
from geoengine.tables.numbers import parse_flags, parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.polylines import ELAPSED, holds_trips, unroll
from geoengine.tables.positions import parse_positions, position_columns
from geoengine.tables.result import to_frame, with_zone
from geoengine.tables.roles import SPEED_UNITS, TRACES
from geoengine.tables.table import Table

_FLAG_WORDS = {
    "occupied": {"occupied": True, "hired": True, "重车": True, "载客": True, "重": True}
    | {"vacant": False, "empty": False, "free": False, "空车": False, "空载": False, "空": False},
    "valid": {"a": True, "valid": True, "有效": True, "v": False, "invalid": False, "无效": False},
}
_MEASURES = ("speed_kph", "heading_deg", "accuracy_m")
_SAMPLE_FIXES = 200_000


def read_fixes(
    source: Source, options: ReadOptions, *, step_s: float | None, chunk_rows: int | None
) -> Iterator[pd.DataFrame]:
    """Yield a table's fixes in chunks, or all in one if `chunk_rows` is None."""
    if step_s is not None and not 0 < step_s < np.inf:
        raise InputError(f"step_s: must be a positive number of seconds, not {step_s}")
    table = open_table(source, TRACES, options, name="traces", in_chunks=chunk_rows is not None)
    parser = _Parser(table, step_s)
    for raw in [table.read()] if chunk_rows is None else table.chunks(chunk_rows):
        rows, standard, used = parser.parse(raw)
        frame = to_frame(table, rows, standard, used, whole=chunk_rows is None)
        frame["time"] = with_zone(table, frame["time"], frame["vehicle_id"])
        yield frame


def standardise(frame: pd.DataFrame, crs: object) -> pd.DataFrame:
    """Parse those columns of a caller's frame that play a role, and leave the others alone."""
    if not frame.columns.is_unique:
        raise InputError(
            f"traces: has two columns called {frame.columns[frame.columns.duplicated()][0]!r}"
        )
    geometry = getattr(frame, "active_geometry_name", None)
    names = known_names(TRACES, {})
    known = [name for name in frame if name == geometry or is_known(name, names)]
    playing = frame[known] if len(known) > 2 else frame  # with too few, a message lists them all
    table = open_table(playing, TRACES, {"crs": crs}, name="traces")
    rows, standard, used = _Parser(table, None).parse(table.read())
    if rows.height != len(frame):  # a trip in each row
        return next(read_fixes(frame, {"crs": crs}, step_s=None, chunk_rows=None))
    parsed = to_frame(table, rows.select(), standard, used).set_axis(frame.index)
    for name in {"vehicle_id", "trip_id"} & set(frame):
        parsed[name] = frame[name].array
    others = [n for n in frame if str(n).strip() not in used and n not in parsed and n != geometry]
    return pd.concat([parsed, pd.DataFrame(frame[others])], axis="columns", sort=False)


class _Parser:
    """Parses the chunks of one table. What the first chunk settles holds for the rest."""

    def __init__(self, table: Table, step_s: float | None) -> None:
        self.table, self.step_s = table, step_s
        self.found = find_columns(table.columns, TRACES, table.options, table=table.name)
        self.times: tuple[TimeReader, list[str]] | None = None
        self.vehicle: str | None = None
        self.speed_scale: float | None = None

    def parse(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[pl.Series], list[str]]:
        """Return the rows with one fix each, their standard columns, and the columns used."""
        table, found = self.table, self.found
        if holds_trips(table, rows, found):
            rows, found = unroll(table, rows, found, self.step_s)
        elif self.step_s is not None:
            table.fail("has a fix in each row, so the step_s option does not apply")
        lon, lat = parse_positions(table, rows, found, strict=False)
        if self.times is None:
            names = time_columns(table, rows, found)
            self.times = TimeReader(table, names, rows), names
            self.vehicle = _vehicle_column(table, rows, found)
            if self.times[0].bare_dates and rows.height > 1:
                table.fail(f"column {names[0]!r} has dates with no time of day, which fixes need")
        time = self.times[0].parse(rows, strict=False)
        if ELAPSED in rows.columns:
            time += (
                (rows[ELAPSED].fill_null(0) * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
            )

        if self.vehicle is None:
            vehicle = pl.repeat(Path(table.name).name.partition(".")[0], rows.height, eager=True)
        else:
            vehicle = parse_ids(rows[self.vehicle])
        standard = {"vehicle_id": vehicle, "time": time, "lon": lon, "lat": lat}
        standard |= self._optional(rows, found)
        if self.vehicle is None and "vehicle_id" not in (table.options.get("columns") or {}):
            _check_one_vehicle(table, pl.DataFrame(standard))
        if "speed_kph" in found and found["speed_kph"].scale is None:
            self.speed_scale = self.speed_scale or _speed_scale(pl.DataFrame(standard))
            standard["speed_kph"] *= self.speed_scale
        used = [found[role].name for role in standard if role in found]
        used += [*position_columns(table, found), *self.times[1], self.vehicle or ""]
        return rows, [column.alias(name) for name, column in standard.items()], used

    def _optional(self, rows: pl.DataFrame, found: Mapping[str, Column]) -> dict[str, pl.Series]:
        parsed = {}
        for role, (name, scale) in found.items():
            if role == "trip_id":
                parsed[role] = parse_ids(rows[name])
            elif role in _FLAG_WORDS:
                parsed[role] = parse_flags(self.table, rows, name, **_FLAG_WORDS[role])
            elif role in _MEASURES:
                numbers = parse_numbers(
                    self.table, rows, name, strict=False, small=role != "accuracy_m"
                )
                parsed[role] = numbers * (scale or 1)
        return parsed


def _vehicle_column(table: Table, rows: pl.DataFrame, found: Mapping[str, Column]) -> str | None:
    """Return the column that tells vehicles apart, or None if the table is one vehicle's."""
    if "vehicle_id" in found:
        return found["vehicle_id"].name
    if "vehicle_id" in (table.options.get("columns") or {}):
        return None
    if "id" in found and rows[found["id"].name].n_unique() < max(rows.height, 2):
        return found["id"].name  # ids that never repeat number the rows
    if "trip_id" in found:
        return found["trip_id"].name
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
    if leaps >= max(3, steps.height / 5):
        table.fail(
            "has no vehicle_id column, and its fixes leap too far to be one vehicle's; "
            f"name one of {table.columns[:12]} with the columns option"
        )


def _speed_scale(fixes: pl.DataFrame) -> float:
    """Return the size of an unnamed unit of speed: km/h, unless the movement shows another."""
    metres, seconds = pl.col("metres"), pl.col("seconds")
    reported = (pl.col("speed_kph") + pl.col("speed_kph").shift()) / 2
    moving = seconds.is_between(0.5, 30) & (metres > 5 * seconds) & (reported > 0)
    ratios = _steps(fixes).select((3.6 * metres / seconds / reported).filter(moving)).to_series()
    if ratios.len() >= 20:
        ratio = float(np.median(ratios))
        nearest = min(SPEED_UNITS.values(), key=lambda size: abs(ratio / size - 1))
        if abs(ratio / nearest - 1) < 0.15:
            return nearest
    return 1.0
