"""One moment in time, as given for a departure. Nothing heavy is imported."""

import re
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

from geoengine.errors import InputError


def zone(name: str) -> ZoneInfo:
    """Return the time zone of an IANA name, or of whole hours from UTC, as in UTC-5."""
    try:
        hours = re.fullmatch(r"(?:UTC|GMT)?([-+]\d\d?)(?::?00)?", name)
        return ZoneInfo(f"Etc/GMT{-int(hours[1]):+d}" if hours else name)
    except (KeyError, ValueError, OSError, TypeError):
        raise InputError(
            f"timezone: {name!r} is not known; give a name such as Europe/Helsinki, UTC or UTC-5"
        ) from None


def to_moment(value: object, timezone: str, *, name: str) -> datetime:
    """Return an ISO text, a datetime, a date or "now" as an aware datetime in `timezone`.

    A time with no zone is local. One that the clocks skip or repeat is an error.

    >>> to_moment("2024-09-02 8:15", "Europe/Helsinki", name="depart").isoformat()
    '2024-09-02T08:15:00+03:00'
    """
    local = zone(timezone)
    try:
        moment = _parse(value)
        if not 1678 <= moment.year <= 2261:  # what nanoseconds since 1970 can hold
            raise ValueError
    except (ValueError, TypeError):
        raise InputError(
            f"{name}: {value!r} is not a date and time; write it like 2024-09-02 08:15"
        ) from None
    if moment.tzinfo is not None:
        return moment.astimezone(local)

    earlier, later = (moment.replace(tzinfo=local, fold=fold) for fold in (0, 1))
    if earlier.utcoffset() == later.utcoffset():
        return earlier
    if earlier.astimezone(UTC) > later.astimezone(UTC):
        raise InputError(f"{name}: {moment} does not occur in {timezone}, as the clocks go forward")
    raise InputError(
        f"{name}: {moment} occurs twice in {timezone}, as the clocks go back; "
        f"write {earlier.isoformat()} or {later.isoformat()}"
    )


def _parse(value: object) -> datetime:
    if isinstance(value, str):
        text = value.strip().upper()
        if text == "NOW":
            return datetime.now(UTC)
        if text[12:13] == ":" and text[10] in " T":  # an hour of one digit
            text = f"{text[:11]}0{text[11:]}"
        return datetime.fromisoformat(text.replace("/", "-"))
    if isinstance(value, datetime):  # a pandas Timestamp becomes a plain datetime
        return datetime.fromisoformat(value.isoformat())
    if isinstance(value, date):
        return datetime.combine(value, time())
    if type(value).__name__ == "datetime64":
        return datetime.fromisoformat(str(value))
    raise TypeError
