"""The options that every reader takes."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from geoengine.errors import InputError

RepeatedHour = Literal["earlier", "later", "skip"]


class ReadOptions(TypedDict, total=False):
    """How to read a table, where the file does not say. None leaves an option unset.

    Attributes
    ----------
    columns
        Standard name to the file's name, such as ``{"lon": "gps_x"}``. An empty name says that
        no column plays that role.
    units
        Standard name to the unit that the file uses, such as ``{"speed_kph": "mph"}``.
    header
        The column names of a file that has no header row. A last "..." stands for the rest.
    separator, encoding
        Of a text file. Both are detected unless given.
    decimal
        The decimal mark, "." or ",".
    sheet
        The sheet of a workbook, the layer of a GIS file, or the table in a zip file.
    time_format
        A strftime format, "epoch_s", "epoch_ms", "epoch_us", "epoch_ns", or "excel" for
        spreadsheet serial numbers.
    day_first
        Whether 01/02/2024 is in February.
    timezone
        The IANA zone of times for which the file states none. By default, the network's.
    repeated_hour
        With `timezone`: what to make of a time in the hour that occurs twice in autumn, where
        the rows around it do not settle it.
    crs
        Any CRS that pyproj knows, "gcj02" or "bd09".
    """

    columns: Mapping[str, str] | None
    units: Mapping[str, str] | None
    header: Sequence[str] | None
    separator: str | None
    encoding: str | None
    decimal: str | None
    sheet: str | None
    time_format: str | None
    day_first: bool | None
    timezone: str | None
    repeated_hour: RepeatedHour | None
    crs: object


def check_options(options: ReadOptions) -> None:
    """Refuse a misspelt option, which would otherwise be ignored."""
    known = ReadOptions.__annotations__
    for name in options:
        if name not in known:
            raise InputError(f"{name}: no such option; the readers take {', '.join(known)}")
    if options.get("decimal") not in (None, ".", ","):
        raise InputError(f"decimal: must be '.' or ',', not {options['decimal']!r}")
    if options.get("repeated_hour") and not options.get("timezone"):
        raise InputError("repeated_hour: needs the timezone option as well")
