"""Times as people write them: in one column or several, as text or as numbers."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta

import polars as pl

from geoengine.tables.columns import Column, missing_column, plain
from geoengine.tables.moment import zone
from geoengine.tables.numbers import is_missing
from geoengine.tables.spellings import SHORT_DATE, iso_format, to_iso
from geoengine.tables.table import Table

_CLOCK = r"(?i)^\s*(\d{1,2}(:\d\d|$)|[上下]午)"
_EPOCH_MICROSECONDS = {"epoch_s": 1e6, "epoch_ms": 1e3, "epoch_us": 1.0, "epoch_ns": 1e-3}
_EPOCH_SECONDS = (4e8, 4e9)  # 1982 to 2096: no other unit's range overlaps it
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?$"
_EXCEL_DAYS_TO_1970 = 25569
_SAMPLE_ROWS = 1000


def time_columns(
    table: Table, rows: pl.DataFrame, found: Mapping[str, Column], role: str = "time"
) -> list[str]:
    """Return the columns that together give the time, from the year down to the second."""

    def present(*roles: str) -> list[str]:
        return [found[role].name for role in roles if role in found]

    date = present("date") or present("year", "month", "day")
    if "date" not in found and len(date) < 3:
        date = (
            present("day") if present("day") and not _holds_clocks(rows, found["day"].name) else []
        )
    if role in found:
        clock = found[role].name
        joins = _holds_clocks(rows, clock) or " " in (table.options.get("time_format") or "")
        return [*date, clock] if joins and not _holds_dates(rows, clock) else [clock]
    if not date:
        raise missing_column(role, table.columns, table=table.name)
    others = [name for name in table.columns if name not in [c.name for c in found.values()]]
    clocks = [name for name in others if _share(rows, name, r"^\s*\d{1,2}:\d\d") > 0.5]
    if "hour" not in found and clocks and _share(rows, date[0], r":") < 0.5:
        table.fail(f"column {clocks[0]!r} may be the time of day; say so with the columns option")
    return date + present("hour", "minute", "second") if "hour" in found else date


class TimeReader:
    """Parses the times of one table, chunk after chunk, always in the same way.

    Parameters
    ----------
    table
        The whole table, which is searched if the order of day and month is in doubt.
    columns
        As `time_columns` returns them.
    first_rows
        The first chunk.
    local_zone
        The zone of times with none, where others in the table have one.
    """

    def __init__(
        self,
        table: Table,
        columns: Sequence[str],
        first_rows: pl.DataFrame,
        *,
        local_zone: str | None = None,
    ) -> None:
        self._table, self._columns = table, list(columns)
        self._day_first = table.options.get("day_first")
        self._local_zone = table.options.get("timezone") or local_zone
        self._named_offset = _offset_in_name(table, " ".join(columns))
        if self._local_zone:
            zone(self._local_zone)
        self._values = _joined(first_rows, self._columns)
        sample = first_rows.select(self._values).to_series().drop_nulls()
        sample = sample.gather_every(1 + sample.len() // _SAMPLE_ROWS)
        self._format = table.options.get("time_format") or self._guess_format(sample)
        self.bare_dates = self._are_bare_dates(sample)

    def parse(self, rows: pl.DataFrame, *, strict: bool = True) -> pl.Series:
        """Return datetimes, which are naive where the table gives no zone. A blank is null.

        Other text is an error. If not `strict`, only a whole column of it is.
        """
        values = rows.select(self._values).to_series()
        if values.dtype in (pl.Datetime, pl.Date):
            times = values if values.dtype == pl.Datetime else values.cast(pl.Datetime("us"))
        elif self._format in _EPOCH_MICROSECONDS or self._format == "excel":
            times = _from_number(_as_number(values), self._format)
            if not self._table.options.get("time_format"):  # 0 then stands for no time
                times = times.set(
                    (times.dt.epoch("s") < _EPOCH_SECONDS[0] / 2).fill_null(False), None
                )
        else:
            times = self._from_text(values.cast(pl.String))
        if times.null_count() > values.null_count() and (strict or times.is_null().all()):
            name = " ".join(self._columns)
            bad = times.is_null() & ~is_missing(values)
            why = "is not a date and time; write ISO times, or give the time_format option"
            self._table.refuse(rows.with_columns(values.alias(name)), name, bad, why)
        if self._named_offset is not None and getattr(times.dtype, "time_zone", None) is None:
            times = (times - self._named_offset).dt.replace_time_zone("UTC")
        return times.alias("time")

    def _are_bare_dates(self, sample: pl.Series) -> bool:
        if sample.is_empty() or self._format in _EPOCH_MICROSECONDS:
            return False
        if sample.dtype == pl.Datetime:  # the only type that some tools have for a date
            is_date = plain(self._columns[0]) in ("date", "day", "日期")
            return is_date and (sample == sample.dt.truncate("1d")).all()
        if self._format == "excel":
            return (_as_number(sample) % 1 == 0).all()
        if self._table.options.get("time_format"):
            return not re.search("%-?[HITRXcs+]", str(self._format))
        return (
            not sample.cast(pl.String)
            .str.contains(r"\d:\d|\d{10}|\dT\d|\d \d\d?\.\d|\d[时点]")
            .any()
        )

    def _guess_format(self, sample: pl.Series) -> str | None:
        if sample.dtype in (pl.Datetime, pl.Date) or sample.is_empty():
            return None
        if not (sample.dtype.is_numeric() or sample.dtype in (pl.String, pl.Time)):
            self._table.fail(f"column {self._columns[0]!r} holds {sample.dtype} values, not times")
        text = sample.cast(pl.String)
        numbers = _as_number(sample).drop_nulls()
        if numbers.len() <= sample.len() / 2:
            return iso_format(text[text.len() // 2])
        if text.str.contains(_COMPACT).sum() >= numbers.len():
            return None
        if sample.dtype == pl.String and text.str.contains(r"^\d[.,]\d{1,6}E\+").all():
            self._table.fail(
                f"column {self._columns[0]!r} has times such as {text[0]}, which a spreadsheet "
                "has cut short; export the file again"
            )
        middle = numbers.sort()[numbers.len() // 2]
        for unit, microseconds in _EPOCH_MICROSECONDS.items():
            if _EPOCH_SECONDS[0] <= middle * microseconds / 1e6 <= _EPOCH_SECONDS[1]:
                return unit
        return self._table.fail(
            f"column {self._columns[-1]!r} holds numbers such as {middle:g}, which are no recent "
            "epoch times; give the time_format option: excel for spreadsheet serial dates, "
            "epoch_s for seconds, or a format such as %Y%m%d %H%M"
        )

    def _from_text(self, text: pl.Series) -> pl.Series:
        if self._table.options.get("time_format"):
            try:
                return _strptime(text.str.strip_chars(), str(self._format))
            except pl.exceptions.PolarsError as error:
                self._table.fail(f"time_format: {str(error).splitlines()[0]}")
        if self._format:  # the usual case, and by far the fastest
            times = _strptime(text, self._format)
            if times.null_count() == text.null_count():
                return times

        distinct = text.unique().drop_nulls()
        if self._day_first is None and distinct.str.contains(SHORT_DATE).any():
            self._day_first = self._settle_day_first()
        parts = to_iso(distinct, day_first=bool(self._day_first))
        times, offset = parts["wall"], parts["offset"].filter(parts["wall"].is_not_null())
        if offset.n_unique() > 3 and distinct.str.contains(r" \d\d?:\d\d ?- ?\d\d?:\d\d$").all():
            self._table.fail(
                f"column {self._columns[0]!r} holds periods; give the end of each alone"
            )
        if offset.is_not_null().any():
            utc = (times - parts["offset"]).dt.replace_time_zone("UTC")
            if offset.has_nulls():
                utc = utc.fill_null(self._localised(times.set(parts["offset"].is_not_null(), None)))
            times = utc
        return text.replace_strict(distinct, times, default=None, return_dtype=times.dtype)

    def _localised(self, wall: pl.Series) -> pl.Series:
        """Give a zone to the times that lack one, in a column where the others have one."""
        if self._named_offset is not None:
            return (wall - self._named_offset).dt.replace_time_zone("UTC")
        if local := self._local_zone:
            times = wall.dt.replace_time_zone(local, ambiguous="null", non_existent="null")
            if times.null_count() == wall.null_count():
                return times.dt.convert_time_zone("UTC")
        return self._table.fail(
            f"column {self._columns[-1]!r} mixes times with a zone and times with none, such as "
            f"{wall.drop_nulls()[0]}; give all a UTC offset, or give the timezone option"
        )

    def _settle_day_first(self) -> bool:
        """Find a date in the whole table that can be read in one way only."""
        fields = self._values.cast(pl.String).str.extract_groups(SHORT_DATE).struct.unnest()
        dates = self._table.collect(self._table.rows.select(fields).drop_nulls().unique())
        first, second = dates["first"].cast(int), dates["second"].cast(int)
        day_first = ((first > 12) & (second <= 12)).any()
        month_first = ((second > 12) & (first <= 12)).any()
        # In 24/09/02 the year may come first, unless that field changes more than the last.
        year_first = (
            day_first
            and len(dates["year"][0]) == 2
            and first.n_unique() <= dates["year"].n_unique()
        )
        if (day_first != month_first and not year_first) or (first == second).all():
            return day_first
        example = "/".join(dates.filter(first != second).sort(pl.all()).row(0))
        if day_first and month_first:
            self._table.fail(f"column {self._columns[0]!r} mixes day-first and month-first dates")
        return self._table.fail(
            f"column {self._columns[0]!r} has dates such as {example}, and none shows whether the "
            "day or the month comes first; say which with the day_first or time_format option"
        )


def _offset_in_name(table: Table, name: str) -> timedelta | None:
    """Return the UTC offset that a name such as time_utc or "Time (GMT+8)" states."""
    if stated := re.search(r"(?i)(?:utc|gmt) ?(?:([-+]) ?(\d\d?):?(\d\d)?)?", name):
        offset = timedelta(hours=int(stated[2] or 0), minutes=int(stated[3] or 0))
        return -offset if stated[1] == "-" else offset
    if re.search(r"[(\[]([A-Z]{1,3}T|\w+/[A-Z]\w{3,})[)\]]", name) and not table.options.get(
        "timezone"
    ):
        table.fail(f"column {name!r} names a zone; give its IANA name as the timezone option")
    return None


def _share(rows: pl.DataFrame, column: str, pattern: str) -> float:
    if rows[column].dtype.is_nested() or rows[column].dtype in (pl.Binary, pl.Duration):
        return 0
    sample = rows[column].head(_SAMPLE_ROWS).drop_nulls().cast(pl.String)
    return int(sample.str.contains(pattern).sum()) / max(sample.len(), 1)


def _holds_clocks(rows: pl.DataFrame, column: str) -> bool:
    return _share(rows, column, _CLOCK) > 0.5


def _holds_dates(rows: pl.DataFrame, column: str) -> bool:
    return _share(rows, column, r"\d[-/.]\d+[-/.]\d") > 0.5


def _joined(rows: pl.DataFrame, columns: list[str]) -> pl.Expr:
    """Return the one column as it is, or several as one text such as 2024-9-2 8:15."""
    if len(columns) == 1:
        return pl.col(columns[0])
    parts = [pl.col(c).cast(pl.String).str.strip_chars().str.strip_suffix(".0") for c in columns]
    width = 3 if len(columns) >= 3 and _share(rows, columns[0], r"^\s*\d{4}(\.0)?\s*$") > 0.5 else 1
    date = pl.concat_str(parts[:width], separator="-").str.replace(r"[ T]00:00(:00(\.0+)?)?$", "")
    if len(parts) == width:
        return date
    clock = pl.concat_str(parts[width:], separator=":").str.replace(r"^(\d{1,2})$", "$1:00")
    return pl.concat_str(date, clock, separator=" ")


def _as_number(values: pl.Series) -> pl.Series:
    if values.dtype != pl.String:
        return values if values.dtype.is_numeric() else values.clear(values.len()).cast(pl.Int64)
    whole = values.cast(pl.Int64, strict=False)
    if whole.null_count() == values.null_count():
        return whole
    return values.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)


def _from_number(numbers: pl.Series, unit: str) -> pl.Series:
    if unit == "excel":  # days, which are exact to about a millisecond
        millis = ((numbers.cast(pl.Float64) - _EXCEL_DAYS_TO_1970) * 86_400_000).round()
        return _from_number(millis, "epoch_ms").dt.replace_time_zone(None)
    micros = (numbers.cast(pl.Float64) * _EPOCH_MICROSECONDS[unit]).round()
    micros = micros.set(~(micros.abs() < 9e15).fill_null(False), None)
    return micros.cast(pl.Int64).cast(pl.Datetime("us", "UTC"))


def _strptime(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.to_datetime(pattern.replace(".%f", "%.f"), time_unit="us", strict=False)
