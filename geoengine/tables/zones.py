"""The time zone that a table states: in a column's name, a column of zones, or its notes."""

import re

import polars as pl

from geoengine.tables.columns import plain
from geoengine.tables.publishers import STANDARD_TIME
from geoengine.tables.table import Table

_NAMED = r"\b(Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US|Canada|Etc)/[\w/+-]+"
_UTC = r"(?i)(?<![odm])(?:utc|gmt)(?!.?offset)|[(\[_]z\b|zulu|^z$|^(?=[-+]\d\d:?\d\d$)"
_OFFSET = r"(?i)(?:utc|gmt).?offset\w*[:= ]+([-+]?\d[\d:.]*)$"
_ABOUT_TIMES = r"(?i)time|zone|zeit|heure|hour|date|stamp|时区|时间"
_ABOUT_THE_FILE = r"(?i)generated|exported|created|printed|download|updated|retrieved|issued"
_UNCLEAR = (
    r"[(\[][A-Z]{1,3}[TZ][)\]]|(?i:time ?zone|zeitzone) ?[:=] ?(?!(?i:local))\w|^utc_offset: "
    r"| ([ECMP][SD]T|CES?T|EES?T|[BIJK]ST|AE[SD]T|MES?Z)\b|(?i:_([ecmp][sd]t|[ce]es?t|bst)$)"
)


def stated_zone(table: Table, name: str) -> tuple[str | pl.Series | None, str]:
    """Return the zone of the column `name`, or each row's, and where it is stated.

    A zone is an IANA name, an offset such as UTC+02:00, or `STANDARD_TIME`.
    """
    option = table.options.get("timezone")
    if zone := _zone_in(table, name):
        return zone, "the column's name"
    if "timezone" in table and _holds_zones(table.peek("timezone")):
        is_offset = "offset" in plain(table.peek("timezone").name)
        texts = table.peek("timezone").cast(pl.String).str.strip_chars()
        said = "utc_offset: " if is_offset else "timezone: "
        zones = {text: _zone_in(table, said + text) for text in texts.unique().drop_nulls()}
        if any(zones.values()):
            each = texts.replace_strict(zones, default=None, return_dtype=pl.String)
            return each.fill_null(""), f"column {table.take('timezone').name!r}"
    notes = [
        n for n in table.notes if re.search(_ABOUT_TIMES, n) and not re.search(_ABOUT_THE_FILE, n)
    ]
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
    is_plain = values.cast(pl.String).str.contains(rf"^(UTC|GMT|{_NAMED})").all()
    return is_plain or plain(values.name) != "zone"


def _zone_in(table: Table, text: str) -> str | None:
    """Return the zone in a text. An abbreviation is a question: EST may mean EDT in summer."""
    if named := re.search(_NAMED, text):
        return named.group()
    if offset := re.search(_OFFSET, text):
        text = f"utc_offset: {offset[1]}"
    if number := re.fullmatch(r"utc_offset: ([-+]?(\d\d?|\d+00))(\.0)?", text):
        minutes = int(number[1]) * 60 if abs(int(number[1])) <= 14 else int(number[1]) // 60
        text = f"UTC{'-' if minutes < 0 else '+'}{abs(minutes) // 60}:{abs(minutes) % 60:02}"
    value = text.rpartition(": ")[2]
    is_denied = re.search(r"(?i)\b(not|local\b.*) (in )?(utc|gmt)(?! ?[-+])", text)
    if not is_denied and (utc := re.search(_UTC, text) or re.search(_UTC, value)):
        east = re.match(r" ?([-+]) ?(\d\d?):?(\d\d)?", utc.string[utc.end() :])
        return f"UTC{east[1]}{int(east[2]):02}:{east[3] or '00'}" if east else "UTC"
    if re.search(r"(?i)(\b|_)lst\b|local standard time", text):
        return STANDARD_TIME
    if "北京时" in text:
        return "Asia/Shanghai"
    if (is_denied or re.search(_UNCLEAR, text)) and not table.options.get("timezone"):
        table.fail(f"{text[:60]!r} names a zone; give its IANA name as the timezone option")
    return None
