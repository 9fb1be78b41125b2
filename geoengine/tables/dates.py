"""Times as people write them: in one column or several, as text or as numbers."""

import re

import polars as pl

from geoengine.errors import InputError
from geoengine.tables.columns import plain
from geoengine.tables.moment import zone
from geoengine.tables.numbers import filled_down, is_missing
from geoengine.tables.spellings import SHORT_DATE, iso_format, read_spellings
from geoengine.tables.table import Table
from geoengine.tables.zones import offset_s, stated_zone

_CLOCK = r"(?i)^\s*(\d{1,2}(:\d\d|$)|[上下]午)"
_EPOCH_MICROSECONDS = {"epoch_s": 1e6, "epoch_ms": 1e3, "epoch_us": 1.0, "epoch_ns": 1e-3}
_EPOCH_SECONDS = (4e8, 4e9)  # 1982 to 2096: no other unit's range overlaps it
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?$"
_EXCEL_DAYS_TO_1970 = 25569
_PERIOD = r"( \d\d?:\d\d) ?[-\u2013] ?(\d\d?:\d\d)$"
_LABELS = {
    "start": r"(?i)start|begin|^(from|von)\b",
    "end": r"(?i)(^|[\W_]|period|interval|hour|time)end(e|ing|time)?(\b|_)",
}
_SAMPLE_ROWS = 1000
DATE_ORDERS = {True: "dates have the day first", False: "dates have the month first"}


class TimeParser:
    """Parses the times that play a `role`, chunk after chunk, always in the same way.

    Attributes
    ----------
    columns
        Those that together give the time, from the year down to the second.
    bare_dates
        Whether they have no time of day.
    """

    def __init__(self, table: Table, role: str = "time", *, in_groups: bool = False) -> None:
        self._table, self._role, self.columns = table, role, _time_columns(table, role)
        table.use(role, *self.columns)
        # A report may write a date once for several rows, or `in_groups` a whole time.
        self._grouped = self.columns if in_groups else self.columns[:-1]
        self._fill_groups()
        self._is_first = True
        self._day_first = table.options.get("day_first")
        self._values = _joined(table.rows, self.columns)
        sample = table.rows.select(self._values).to_series().drop_nulls()
        sample = sample.gather_every(1 + sample.len() // _SAMPLE_ROWS)
        self._are_periods = _are_periods(sample)
        if self._are_periods:
            self._values = self._values.str.replace(_PERIOD, "$1")
        self._format = table.options.get("time_format") or self._guess_format(sample)
        self.bare_dates = self._are_bare_dates(sample)

    def parse(self, *, strict: bool = True) -> pl.Series:
        """Return datetimes, with null for a blank. Those with no offset need `times.with_zone`.

        Other text is an error. If not `strict`, only a whole column of it is.
        """
        table, name = self._table, " ".join(self.columns)
        self._fill_groups()
        values = table.rows.select(self._values).to_series().alias(name)
        if values.dtype in (pl.Datetime, pl.Date):
            times = values if values.dtype == pl.Datetime else values.cast(pl.Datetime("us"))
        elif self._format in _EPOCH_MICROSECONDS or self._format == "excel":
            times = _from_number(_as_number(values), self._format)
            if not table.options.get("time_format"):  # 0 then stands for no time
                is_none = times.dt.epoch("s") < _EPOCH_SECONDS[0] / 2
                times = times.set(is_none.fill_null(False), None)
        else:
            times = self._from_text(values.cast(pl.String))
        if times.null_count() > values.null_count() and (strict or times.is_null().all()):
            why = "is not a date and time; write ISO times, or give the time_format option"
            if _mostly(values, r"^\d\d?:\d\d[:\d]*$"):
                why = "has no date; name a date, or year, month and day, with the columns option"
            table.refuse(values, times.is_null() & ~is_missing(values), why)
        if getattr(times.dtype, "time_zone", None) is None:
            before, zone_now = table.zone, stated_zone(table, name)
            if self._is_first or isinstance(zone_now[0], pl.Series):
                table.zone = zone_now
            elif zone_now != before and not table.options.get("timezone"):
                table.fail(f"only its footer says {zone_now[0]}; give that as the timezone option")
        self._is_first = False
        return times.alias(self._role)

    def label(self, given: str | None) -> str | None:
        """Return whether the times start or end their periods: as given, named, or published."""
        if given not in (None, "start", "end"):
            raise InputError(f"label: must be start or end, not {given!r}")
        if self._are_periods:
            return "start"
        named = (key for key, name in _LABELS.items() if re.search(name, self.columns[-1]))
        return given or next(named, self._table.publisher.label)

    def _fill_groups(self) -> None:
        table = self._table
        table.rows = table.rows.with_columns(
            filled_down(table, table.rows[n]) for n in self._grouped
        )

    def _are_bare_dates(self, sample: pl.Series) -> bool:
        if sample.is_empty() or self._format in _EPOCH_MICROSECONDS:
            return False
        if sample.dtype == pl.Datetime:  # the only type that some tools have for a date
            is_date = plain(self.columns[0]) in ("date", "day", "日期")
            return is_date and (sample == sample.dt.truncate("1d")).all()
        if self._format == "excel":
            return (_as_number(sample) % 1 == 0).all()
        if self._table.options.get("time_format"):
            return not re.search("%-?[HITRXcs+]", str(self._format))
        clock = r"\d:\d|\d{10}|\dT\d|\d \d\d?\.\d|\d[时点]"
        return not sample.cast(pl.String).str.contains(clock).any()

    def _guess_format(self, sample: pl.Series) -> str | None:
        if sample.dtype in (pl.Datetime, pl.Date) or sample.is_empty():
            return None
        if not (sample.dtype.is_numeric() or sample.dtype in (pl.String, pl.Time)):
            self._table.fail(f"column {self.columns[0]!r} holds {sample.dtype} values, not times")
        text = sample.cast(pl.String)
        numbers = _as_number(sample).drop_nulls()
        if numbers.len() <= sample.len() / 2:
            return iso_format(text[text.len() // 2])
        if text.str.contains(_COMPACT).sum() >= numbers.len():
            return None
        if sample.dtype == pl.String and text.str.contains(r"^\d[.,]\d{1,6}E\+").all():
            self._table.fail(
                f"column {self.columns[0]!r} has times such as {text[0]}, which a spreadsheet "
                "has cut short; export the file again"
            )
        middle = numbers.sort()[numbers.len() // 2]
        for unit, microseconds in _EPOCH_MICROSECONDS.items():
            if _EPOCH_SECONDS[0] <= middle * microseconds / 1e6 <= _EPOCH_SECONDS[1]:
                return unit
        return self._table.fail(
            f"column {self.columns[-1]!r} holds numbers such as {middle:g}, which are no recent "
            "epoch times; give the time_format option: excel for spreadsheet serial dates, "
            "epoch_s for seconds, or a format such as %Y%m%d %H%M"
        )

    def _from_text(self, text: pl.Series) -> pl.Series:
        if self._table.options.get("time_format"):
            text, pattern = text.str.strip_chars(), str(self._format)
            if re.search("%-?[HI]", pattern) and not re.search("%-?M", pattern):
                text, pattern = text + " 00", pattern + " %M"  # polars takes no hour alone
            try:
                return _strptime(text, pattern)
            except pl.exceptions.PolarsError as error:
                self._table.fail(f"time_format: {str(error).splitlines()[0]}")
        if self._format:  # the usual case, and by far the fastest
            times = _strptime(text, self._format)
            if times.null_count() == text.null_count():
                return times

        if self._day_first is None and text.str.contains(SHORT_DATE).any():
            self._day_first = self._settle_day_first()
            self._table.report.add("notes", DATE_ORDERS[self._day_first])
        parts = read_spellings(text, day_first=bool(self._day_first))
        times, offset = parts["wall"], parts["offset"].filter(parts["wall"].is_not_null())
        if offset.is_not_null().any():
            utc = (times - parts["offset"]).dt.replace_time_zone("UTC")
            if offset.has_nulls():
                utc = utc.fill_null(self._localised(times.set(parts["offset"].is_not_null(), None)))
            times = utc
        return times

    def _localised(self, wall: pl.Series) -> pl.Series:
        """Give a zone to the times that lack one, in a column where the others have one."""
        stated = stated_zone(self._table, " ".join(self.columns))[0]
        if isinstance(stated, str) and (east_s := offset_s(stated)) is not None:
            return wall.dt.offset_by(f"{-east_s}s").dt.replace_time_zone("UTC")
        if name := self._table.options.get("timezone"):
            local = zone(name).key
            times = wall.dt.replace_time_zone(local, ambiguous="null", non_existent="null")
            if times.null_count() == wall.null_count():
                return times.dt.convert_time_zone("UTC")
        return self._table.fail(
            f"column {self.columns[-1]!r} mixes times with a zone and times with none, such as "
            f"{wall.drop_nulls()[0]}; give all a UTC offset, or give the timezone option"
        )

    def _settle_day_first(self) -> bool:
        """Find a date in the whole table that can be read in one way only."""
        text = pl.col(self.columns[0]).cast(pl.String)
        fields = text.str.extract_groups(SHORT_DATE).struct.unnest()
        dates = self._table.collect(self._table.lazy.select(fields).drop_nulls().unique())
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
            self._table.fail(f"column {self.columns[0]!r} mixes day-first and month-first dates")
        return self._table.fail(
            f"column {self.columns[0]!r} has dates such as {example}, and none shows whether the "
            "day or the month comes first; say which with the day_first or time_format option"
        )


def looks_like_times(values: pl.Series) -> bool:
    """Say whether a column holds dates, times of day or epoch times, or numbers that count time."""
    is_named = re.search(
        r"(?i)time|stamp|sec(ond)?s?(\b|_)|zeit|(?<!up)date|elapsed|^t_|^ms$", values.name
    )
    pattern = r"\d:\d\d|\d[-/.]\d+[-/.]\d|^(1\d{9}(\d{3}){0,3}|20\d{10,12})(\.\d*)?$"
    return bool(is_named and values.count()) or _mostly(values, pattern)


def _time_columns(table: Table, role: str) -> list[str]:
    def present(*roles: str) -> list[str]:
        return [table.peek(role).name for role in roles if role in table]

    own = plain(table.peek(role).name) if role in table else ""
    twin = [n for n in table.columns if plain(n) == own.replace("time", "date") != own]
    date = twin or present("date") or present("year", "month", "day")  # end_time has end_date
    if not twin and "date" not in table and len(date) < 3:
        date = [name for name in present("day") if not _mostly(table.rows[name], _CLOCK)]
    if role in table or not date:
        clock = table.peek(role)
        joins = _mostly(clock, _CLOCK) or " " in (table.options.get("time_format") or "")
        has_dates = _mostly(clock, r"\d[-/.]\d+[-/.]\d")
        return [*date, clock.name] if joins and not has_dates else [clock.name]
    if "hour" in table:
        return date + present("hour", "minute", "second")
    for name in [] if _mostly(table.rows[date[0]], ":") else table.columns:
        if [name] not in table.found.values() and _mostly(table.rows[name], r"^\s*\d{1,2}:\d\d"):
            table.fail(f"column {name!r} may be the time of day; say so with the columns option")
    return date


def _are_periods(sample: pl.Series) -> bool:
    """Tell 08:00-09:00 from a time with its offset: the ends vary, and follow the starts."""
    if not _mostly(sample, _PERIOD):
        return False
    starts, ends = (sample.str.extract(_PERIOD, at).str.strip_chars().str.zfill(5) for at in (1, 2))
    return ends.n_unique() > 1 and (ends.replace("00:00", "24:00") > starts).all()


def _mostly(values: pl.Series, pattern: str) -> bool:
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Duration):
        return False
    sample = values.head(_SAMPLE_ROWS).drop_nulls().cast(pl.String)
    return sample.str.contains(pattern).sum() > sample.len() / 2


def _joined(rows: pl.DataFrame, columns: list[str]) -> pl.Expr:
    """Return the one column as it is, or several as one text such as 2024-9-2 8:15."""
    if len(columns) == 1:
        return pl.col(columns[0])
    parts = [pl.col(c).cast(pl.String).str.strip_chars().str.strip_suffix(".0") for c in columns]
    width = 3 if len(columns) >= 3 and _mostly(rows[columns[0]], r"^\s*\d{4}(\.0)?\s*$") else 1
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
