"""The spellings of a time: pandas reads each distinct date, and a pattern the clock after it."""

import re
from datetime import datetime

import pandas as pd
import polars as pl

# A date whose day and month could be either way round.
SHORT_DATE = r"^\s*(?<first>\d{1,2})[-/.](?<second>\d{1,2})[-/.](?<year>\d{4}|\d\d)\b"

_MONTH, _DAY = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*", r"\d\d?(?:st|nd|rd|th)?"
_FIELDS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>\d{8}|\d{4}[-/.]\d\d?[-/.]\d\d?"
    rf"|{_DAY}\W*{_MONTH}\W*(?:\d\d){{1,2}}|{_MONTH}\W+{_DAY}\W+\d{{4}}|\d{{4}}-{_MONTH}-{_DAY})日?"
    r"(?:[t ,_日]+(?<early_half>[上下]午)? ?(?<hour>\d\d?)(?:[:.时点](?<minute>\d\d?)?"
    r"(?:[:.分](?:(?<second>\d\d?)(?:[.,](?<fraction>\d+))?秒?)?)?)?"
    r" ?(?:(?<half>[ap])\.?m\.?)?"
    r" ?(?<zone>z|utc|gmt)? ?(?:(?<sign>[-+])(?<east_h>[01]?\d):?(?<east_min>[0-5]\d)?)?)?$"
)


def iso_format(example: str) -> str | None:
    """Return the strftime format of a time in full ISO form, or None for any other."""
    form = re.fullmatch(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)?", example)
    if form is None:
        return None
    return f"%Y-%m-%d{form[1]}%H:%M:%S{'%.f' if form[2] else ''}{'%#z' if form[3] else ''}"


def read_spellings(text: pl.Series, *, day_first: bool) -> pl.DataFrame:
    """Return each text's `wall` time, null if it has none, and its `offset` east of UTC.

    A large file has few distinct dates and clock times, so these are read apart, once each.
    """
    date = text.str.replace(r",?(?:[ T]|\s*[上下]午 ?)\d\d?:\d.*", "")
    clock = "1970-01-01" + text.str.strip_prefix(date)
    day, time = (_each_once(part, day_first) for part in (date, clock))
    since_midnight = time["wall"] - datetime(1970, 1, 1)
    is_twice = (day["wall"] != day["wall"].dt.truncate("1d")) & (date != text)
    wall = (day["wall"] + since_midnight).set(is_twice.fill_null(False), None)
    return pl.DataFrame({"wall": wall, "offset": time["offset"].fill_null(day["offset"])})


def _each_once(text: pl.Series, day_first: bool) -> pl.DataFrame:
    distinct = text.unique()
    row = text.replace_strict(distinct, range(len(distinct)), return_dtype=pl.UInt32)
    return _read(distinct, day_first).select(pl.all().gather(row.cast(pl.UInt32)))


def _read(text: pl.Series, day_first: bool) -> pl.DataFrame:
    tidy = pl.first().str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    tidy = (
        tidy.str.strip_chars(" '")
        .str.replace_many(["年", "月", "日"], ["-", "-", "日 "])
        .str.strip_chars()
    )
    tidy = tidy.str.replace(r"^(\d{8})[t ]?(\d\d)(\d\d)?(\d\d)?($|[^:\d])", "$1 $2:$3:$4$5")
    order = "${second}-${first}" if day_first else "${first}-${second}"
    tidy = tidy.str.replace(SHORT_DATE, "${year}-" + order).str.replace(r"^(\d\d-\d)", "20$1")
    fields = text.to_frame().select(tidy.str.extract_groups(_FIELDS).struct.unnest())
    dates = fields["date"].unique().drop_nulls()
    days = pd.to_datetime(dates.to_numpy(), format="mixed", errors="coerce").as_unit("us")
    midnight = pl.col("date").replace_strict(dates, pl.Series(days), default=None)

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    half = pl.coalesce("half", pl.col("early_half").replace({"上午": "a", "下午": "p"}))
    hour = number("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p").cast(int))
    seconds = hour * 3600 + number("minute") * 60 + number("second")
    micros = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(int, strict=False).fill_null(0)
    is_clock = (number("minute") < 60) & (number("second") <= 60) & (seconds <= 86_400)
    is_clock &= half.is_null() | (number("hour") <= 12)
    east_min = number("east_h") * 60 + number("east_min")
    east_min *= pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    has_zone = pl.col("zone").is_not_null() | pl.col("sign").is_not_null()
    return fields.select(
        wall=pl.when(is_clock).then(
            midnight.cast(pl.Datetime("us")) + pl.duration(seconds=seconds, microseconds=micros)
        ),
        offset=pl.when(has_zone).then(pl.duration(minutes=east_min)),
    )
