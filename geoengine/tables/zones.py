"""The time zone that a table states: in a column's name, a column of zones, or its notes."""

import re
from functools import cache
from zoneinfo import available_timezones

import polars as pl

from geoengine.tables.columns import plain
from geoengine.tables.publishers import STANDARD_TIME
from geoengine.tables.table import Table

_NAMED = r"\b(Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US|Canada|Etc)/[\w/+-]+"
_UTC = r"(?i)(?<![odm])(?:utc|gmt)(?!.?offset)|[(\[_]z\b|zulu|^z$|universal time|(?-i:in UT\b|UT\))"
_OFFSET = r"(?i)(?:utc|gmt).?offset\w*[:= ]+([-+]?\d[\d:.]*)$"
_ABOUT_TIMES = (
    r"(?i)time|zon[ea]|zeit|heure|hour|hor[aá]|date|stamp|period|aika|tijd|\btz\b|时区|时间"
    r"|(\bin |[:=] ?|\()(utc|gmt)\b|(utc|gmt) ?[-+]"
)
_ABOUT_THE_FILE = (
    r"(?i)[^,;]*(generated|exported|created|printed|download|updated|retrieved|issued"
    r"|report date|erstellt)((?!times\b|time ?zone)[^,;])*"
)
_UNCLEAR = (
    r"[(\[][A-Z]{1,3}[TZ][)\]]|(?i:time ?zone|zeitzone) ?[:=] ?(?!(?i:local))\S"
    r"| ([ECMP][SD]T|CES?T|EES?T|[BIJK]ST|AE[SD]T|MES?Z)\b|(?i:_([ecmp][sd]t|[ce]es?t|bst)$)"
    r"|(?i:times? (are )?(in )?(pacific|mountain|central|eastern))"
    r"|(?i:(pacific|mountain|central|eastern)( (standard|daylight))? time\b)"
)
# UTC is named, but the clock is another: as in Windows' "(UTC-05:00) Eastern Time".
_NOT_UTC = (
    r"(?i)\b(not|local\b.*) (in )?(utc|gmt)(?! ?[-+])|\((utc|gmt)[-+]\d\d:\d\d\) \w|gmt standard"
    r"|^(?!.*\b(no|not|without|all year)\b)"
    r"(?=.*(utc|gmt)).*\b(bst|dst|in summer|summer ?time|daylight)\b"
)
# Beside an offset, a name that people also use for their clock in summer: "CET (UTC+1)".
_SEASONAL = (
    r"(?i)^(?!.*\b(no|not|without|all year|fixed)\b)(?:.*(?<![a-z])(?:(?-i:[CE]ET|MEZ|AEST|NZST)"
    r"|european time)(?![a-z])|(?=.*(utc|gmt) ?-).*(?<![a-z])(?:(?-i:[ECMP]S?T)"
    r"|(pacific|mountain|central|eastern) time)(?![a-z]))"
)
_known_zones = cache(available_timezones)


def stated_zone(table: Table, name: str) -> tuple[str | pl.Series | None, str]:
    """Return the zone of the column `name`, or each row's, and where it is stated.

    A zone is an IANA name, an offset such as UTC+02:00, or `STANDARD_TIME`.
    """
    option = table.options.get("timezone")
    if zone := _zone_in(table, name):
        return zone, "the column's name"
    for column in filter(_holds_zones, table.rows[table.found.get("timezone", [])]):
        texts = column.cast(pl.String).str.strip_chars()
        zones = {text: _zone_in(table, f"timezone: {text}") for text in texts.unique().drop_nulls()}
        if any(zones.values()):
            each = texts.replace_strict(zones, default=None, return_dtype=pl.String)
            table.use("timezone", column.name)
            return each.fill_null(""), f"column {column.name!r}"
    clauses = (re.sub(_ABOUT_THE_FILE, "", note[:500]) for note in table.notes)
    notes = [note for note in clauses if re.search(_ABOUT_TIMES, note)]
    offsets = [note for note in table.notes if re.search(_OFFSET, note)]
    stated = sorted({zone for note in offsets or notes if (zone := _zone_in(table, note))})
    if len(stated) == 1:
        return stated[0], "the file's notes"
    if stated and not option:
        table.fail(f"its notes name the zones {' and '.join(stated)}; give the timezone option")
    if table.publisher.zone == STANDARD_TIME or (table.publisher.zone and not option):
        return table.publisher.zone, table.publisher.name
    return None, ""


def offset_s(zone: str) -> int | None:
    """Return the seconds east of UTC of a zone such as UTC+02:00, and None for a named one."""
    if not (parts := re.fullmatch(r"UTC(?:([-+])(\d\d):(\d\d))?", zone)):
        return None
    return (-60 if parts[1] == "-" else 60) * (int(parts[2] or 0) * 60 + int(parts[3] or 0))


def _holds_zones(values: pl.Series) -> bool:
    """Say whether a column is of time zones. One called zone may well be of districts."""
    is_plain = values.cast(pl.String).str.contains(
        rf"^(UTC|GMT|{_NAMED}|[-+]\d\d:\d\d$|\+\d{{4}}$)"
    )
    return is_plain.all() or plain(values.name) not in ("zone", "offset")


def _zone_in(table: Table, text: str) -> str | None:
    """Return the zone in a text. An abbreviation is a question: EST may mean EDT in summer."""
    if (named := re.search(_NAMED, text)) and named.group() in _known_zones():
        return named.group()
    text = text.replace("\u2212", "-")
    is_denied = re.search(_NOT_UTC, text)
    if number := re.search(_OFFSET, text) or re.search(r"(?i)timezone: ([-+]?\d[\d:.]*)$", text):
        if zone := _fixed_zone(number[1]):
            return zone
        is_denied = number
    elif not is_denied and (utc := re.search(_UTC, text) or re.search(_UTC, text.split(": ")[-1])):
        east = re.match(r" ?[-+] ?\d\d?([:.]?\d\d?)?\b(?![-/.]\d)", utc.string[utc.end() :])
        zone = _fixed_zone(east[0].replace(" ", "")) if east else "UTC"
        if zone and not (east and re.search(_SEASONAL, text)):
            return zone
        is_denied = east
    if re.search(r"(?i)(\b|_)lst\b|local standard time", text):
        return STANDARD_TIME
    if "北京时" in text:
        return "Asia/Shanghai"
    if (is_denied or re.search(_UNCLEAR, text)) and not table.options.get("timezone"):
        table.fail(
            f"{text[:60]!r} names a zone; give the timezone option, such as America/New_York for "
            "a clock with daylight saving, or UTC-5 for one without"
        )
    return None


def _fixed_zone(offset: str) -> str | None:
    """Return the zone of hours, hh:mm, hhmm or seconds. The sign of minutes differs by program."""
    if clock := re.fullmatch(r"[-+]?(0?\d|1[0-4])(?::|(?<=\d\d))([0-5]\d)(?::00)?", offset):
        minutes = 60 * int(clock[1]) + int(clock[2])
    elif re.fullmatch(r"[-+]?\d+(\.\d+)?", offset):
        size = abs(float(offset))
        minutes = round(size * 60 if size <= 14 else size / 60)
    else:
        return None
    if minutes % 15 or 0 < minutes < 60 or minutes > 14 * 60:
        return None
    return f"UTC{'-' if offset[0] == '-' else '+'}{minutes // 60:02}:{minutes % 60:02}"
