"""The options that every command which reads a user's table shares."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoengine.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_PANEL = "Reading tables"
# The reader's option -> its flag, type, placeholder and help.
_FLAGS: dict[str, tuple[str, Any, str | None, str]] = {
    "columns": ("--columns", list[str], "ROLE=NAME", "Name a column, as in lon=gps_x. Repeatable."),
    "units": ("--units", list[str], "ROLE=UNIT", "Name a unit, as in speed_kph=mph. Repeatable."),
    "header": ("--header", str, "A,B,C", "The column names of a file with no header row."),
    "separator": ("--separator", str, "CHAR", "What separates the columns."),
    "decimal": ("--decimal", str, "MARK", "The decimal mark: a point or a comma."),
    "encoding": ("--encoding", str, "NAME", "Such as gbk, cp1252 or utf-16. Default: UTF-8."),
    "sheet": ("--sheet", str, "NAME", "The sheet of a workbook, or the layer of a GIS file."),
    "time_format": (
        "--time-format",
        str,
        "FORMAT",
        "A strftime format, epoch_s, epoch_ms or excel.",
    ),
    "day_first": ("--day-first/--month-first", bool, None, "How to read 01/02/2024."),
    "timezone": ("--timezone", str, "ZONE", "The zone of times with none. Default: the network's."),
    "repeated_hour": ("--repeated-hour", str, "CHOICE", "In autumn: earlier, later or skip."),
    "crs": ("--crs", str, "CRS", "Such as EPSG:3067, gcj02 or bd09. Default: WGS84."),
}


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the readers' flags in place of its keyword parameter `read`.

    `read` receives the options that were given, ready for ``read_traces(path, **read)``. A
    parameter that the command has already, such as its own `crs`, is left to it.
    """
    own = {n: p for n, p in inspect.signature(command).parameters.items() if n != "read"}
    added = {
        name: inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None, typer.Option(flag, metavar=value, help=text, rich_help_panel=_PANEL)
            ],
        )
        for name, (flag, kind, value, text) in _FLAGS.items()
        if name not in own
    }

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in added}
        command(**arguments, read={n: _parsed(n, v) for n, v in given.items() if v is not None})

    parameters = own | added
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run


def rain_table(path: Path | None, label: Any) -> "pd.DataFrame | None":
    """Return the table of --rain and --rain-label, or None where there is none."""
    if path is None:
        if label is not None:
            raise InputError("--rain-label: goes with --rain")
        return None
    from geoengine.tables.rain import read_rain

    return read_rain(path, label=label)


def _parsed(name: str, value: Any) -> Any:
    if name == "header":
        return value.split(",")
    if name == "separator":
        return value.replace("\\t", "\t")
    if name not in ("columns", "units"):
        return value
    for pair in value:
        if "=" not in pair:
            raise InputError(f"--{name}: {pair!r} needs an equals sign, as in lon=gps_x")
    return dict(pair.split("=", 1) for pair in value)
