"""The spellings of a date and time, brought to one form."""

import re

import polars as pl

# A date whose day and month could be either way round.
SHORT_DATE = r"^\s*(?<first>\d{1,2})[-/.](?<second>\d{1,2})[-/.](?<year>\d{4}|\d\d)\b"

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = rf"((?:{'|'.join(_MONTHS)}))[a-z]*\.?"
_REWRITES = (  # each brings one family of spellings to year-month-day
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (rf"^(\d\d?)(?:st|nd|rd|th|\.)?[- /]?{_MONTH}[- /,]*(\d{{4}})\b", "$3-$2-$1"),
    (rf"^(\d\d?)-{_MONTH}-(\d\d)\b", "20$3-$2-$1"),
    (rf"^{_MONTH} (\d\d?)(?:st|nd|rd|th)?,? (\d{{4}})\b", "$3-$1-$2"),
    (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)", "$1-$2-$3 $4:$5"),
    (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)$", "$1-$2-$3 $4:00"),
    (r"^(\d{4})(\d\d)(\d\d)\b", "$1-$2-$3"),
    (r"上午 ?(.*)", " $1 am"),
    (r"下午 ?(.*)", " $1 pm"),
)
_FIELDS = (
    r"^(?<year>\d{4})[-/.年](?<month>\d\d?)[-/.月](?<day>\d\d?)日?"
    r"(?:(?:[t ,_日]+)(?<hour>\d\d?)(?:[:.时点](?<minute>\d\d?)?"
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


def to_iso(text: pl.Series, *, day_first: bool) -> pl.DataFrame:
    """Return each text's `wall` time, null if it has none, and its `offset` east of UTC."""
    tidy = pl.first().str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    tidy = tidy.str.strip_chars(" '")
    order = "${second}-${first}" if day_first else "${first}-${second}"
    tidy = tidy.str.replace(SHORT_DATE, "${year}-" + order).str.replace(r"^(\d\d-\d)", "20$1")
    for pattern, rewritten in _REWRITES:
        tidy = tidy.str.replace(pattern, rewritten)
    tidy = tidy.str.replace_many({f"-{name}-": f"-{n}-" for n, name in enumerate(_MONTHS, 1)})
    fields = text.to_frame().select(tidy.str.extract_groups(_FIELDS).struct.unnest())

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    half, hour = pl.col("half"), number("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p").cast(int))
    seconds = hour * 3600 + number("minute") * 60 + number("second")
    micros = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(int, strict=False).fill_null(0)
    is_clock = (number("minute") < 60) & (number("second") <= 60) & (seconds <= 86_400)
    is_clock &= half.is_null() | (number("hour") <= 12)
    day = pl.concat_str("year", "month", "day", separator="-")
    midnight = day.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))
    east_min = number("east_h") * 60 + number("east_min")
    east_min *= pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    has_zone = pl.col("zone").is_not_null() | pl.col("sign").is_not_null()
    return fields.select(
        wall=pl.when(is_clock).then(midnight + pl.duration(seconds=seconds, microseconds=micros)),
        offset=pl.when(has_zone).then(pl.duration(minutes=east_min)),
    )
