"""The reading flags of every command, and which of its tables each one is for."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from geoengine.cli.options import Reads
from geoengine.errors import InputError
from geoengine.tables.moment import to_moment, zone

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.tables.detectors import DetectorTables

_Result = TypeVar("_Result")

_PANEL = "Reading tables (for one alone, as in --timezone rain:UTC)"
_HELP = {
    "columns": ("ROLE=NAME", "Name a column, as in lon=gps_x. Repeatable."),
    "units": ("ROLE=UNIT", "Name a unit, as in speed_kph=mph. Repeatable."),
    "header": ("A,B,C", "The column names of a file with no header row."),
    "separator": ("CHAR", "What separates the columns."),
    "decimal": ("MARK", "The decimal mark: a point or a comma."),
    "encoding": ("NAME", "Such as gbk or cp1252. Default: detected."),
    "sheet": ("NAME", "The sheet of a workbook, or the layer of a GIS file."),
    "time_format": ("FORMAT", "strftime, epoch_s, epoch_ms, excel, day-first or month-first."),
    "timezone": ("ZONE", "The zone of times with none. Default: the network's."),
    "repeated_hour": ("CHOICE", "In autumn: earlier, later or skip."),
    "crs": ("CRS", "Such as EPSG:3067, gcj02 or bd09. Default: WGS84."),
}
_DATE_ORDERS = {"day-first": True, "month-first": False}
_FOR_EVERY_TABLE = ("timezone", "repeated_hour")
# Of the tables that a command was given, the first here with a role takes --columns and --units.
_ROLE_OWNERS = {
    "readings": ("time",),
    "rain": ("time", "rain_mm", "rain_mm_h", "gauge_id"),
    "speeds": ("link_id", "osm_way_id", "u", "v", "speed_kph"),
}


def _flag(name: str, kind: Any, *names: str, **text: str) -> inspect.Parameter:
    annotation = Annotated[kind | None, typer.Option(*names, rich_help_panel=_PANEL, **text)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


FLAGS = {
    name: _flag(name, list[str], f"--{name.replace('_', '-')}", metavar=value, help=text)
    for name, (value, text) in _HELP.items()
} | {
    "day_first": _flag(
        "day_first", bool, "--day-first/--month-first", help="How to read 01/02/2024."
    )
}


class Reading:
    """The reading flags that were given, sorted by the table that each is for.

    Parameters
    ----------
    given
        The values of the `FLAGS`.
    tables
        The mark and the values of each parameter that names tables.
    has_moments
        Whether a time was given, such as --depart, which is a use for --timezone.
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        tables: Mapping[str, tuple[Reads, list[Any]]],
        *,
        has_moments: bool = False,
    ) -> None:
        self._names = {
            name: files
            for name, (_, values) in tables.items()
            if (files := list(filter(is_table, values)))
        }
        self._main = [p for n, ps in self._names.items() if not tables[n][0].is_side for p in ps]
        files = [file for files in self._names.values() for file in files]
        self._own: dict[Any, dict[str, Any]] = {file: {} for file in files}
        self._shared: dict[str, Any] = {}
        self._reports: list[object] = []
        for option, values in given.items():
            for value in [values] if isinstance(values, bool) else values or ():
                chosen, value = self._tables_for(option, value)
                for options in [self._own[file] for file in chosen] or [self._shared]:
                    _add(options, option, value)
        for option in self._shared:
            if not files and not (has_moments and option == "timezone"):
                raise InputError(f"--{option.replace('_', '-')}: there is no table to read")

    def options(self, path: Path | str) -> dict[str, Any]:
        """Return the options for a table, ready for ``read_traces(path, **options)``."""
        return _merged(self._shared, self._own.get(path, {}))

    def table(self, reader: Callable[..., _Result], path: Path | str, **more: Any) -> _Result:
        """Read a table with its options, and print what was read."""
        everywhere = {name: self._shared[name] for name in _FOR_EVERY_TABLE if name in self._shared}
        least, options = _merged(everywhere, self._own.get(path, {})), self.options(path)
        if self._main and path not in self._main and least != options:
            try:
                return self._reported(reader(path, **more, **least))
            except InputError:
                pass  # this side table needs the shared options too
        try:
            return self._reported(reader(path, **more, **options))
        except InputError as error:
            if len(self._own) < 2 or not re.search(rf"({'|'.join(_HELP)}) option", str(error)):
                raise
            hint = f"for this table alone, start the option's value with {Path(path).name}:"
            raise InputError(f"{error} ({hint})") from error

    def rain(self, path: Path | None, label: str | None) -> "pd.DataFrame | None":
        """Return the table of --rain and --rain-label, or None where there is none."""
        if path is None:
            if label is not None:
                raise InputError("--rain-label: is for the rain table, but --rain is not given")
            return None
        from geoengine.tables.rain import read_rain

        return self.table(read_rain, path, label=label)

    def detectors(self, readings: Path, sites: Path | None, **layout: Any) -> "DetectorTables":
        """Return the tables of detectors, whose two files are read together."""
        from geoengine.tables.detectors import read_detectors

        theirs = self.options(sites or "")
        own = {name: theirs.get(name) for name in self._own[readings] | self._own.get(sites, {})}
        return self.table(read_detectors, readings, sites=sites, sites_options=own, **layout)

    def moments(self, texts: str | list[str], option: str) -> str | list[str]:
        """Give the zone of --timezone to times that have none."""
        if not isinstance(texts, str):
            return [str(self.moments(text, option)) for text in texts]
        timezone = self._shared.get("timezone")
        return to_moment(texts, timezone, name=option).isoformat() if timezone else texts

    def print_reports(self) -> None:
        """Print what has been read since the last call."""
        while self._reports:
            print(self._reports.pop(0), file=sys.stderr)

    def _reported(self, result: _Result) -> _Result:
        """Tell a terminal at once, and a log at the end, where a failure stays one line."""
        for frame in result if isinstance(result, tuple) else [result]:
            self._reports += filter(None, [getattr(frame, "attrs", {}).get("report")])
        if sys.stderr.isatty():
            self.print_reports()
        return result

    def _tables_for(self, option: str, value: str | bool) -> tuple[list[Any], str | bool]:
        """Return the tables that a value is for, if not all, and the value without their name."""
        if isinstance(value, bool):
            return [], value
        for name, files in self._names.items():
            by_file = {n: [f] for f in files if isinstance(f, Path) for n in (str(f), f.name)}
            for prefix, chosen in (by_file | {name: files}).items():
                if value.startswith(f"{prefix}:"):
                    return chosen, value.removeprefix(f"{prefix}:")
        role = value.partition("=")[0] if option in ("columns", "units") else None
        owners = [name for name, roles in _ROLE_OWNERS.items() if role in roles]
        return next((self._names[name] for name in owners if name in self._names), []), value


def is_table(value: Path | str) -> bool:
    """Tell a table from a saved match or model, and from ids such as way:12,13."""
    if isinstance(value, str):
        return not value.removeprefix("way:").replace(",", "").replace(" ", "").isdecimal()
    return value.suffix not in (".model", ".net") and not (value / "match.json").exists()


def meanings(pairs: Iterable[str] | None, option: str) -> dict[str, str]:
    """Return the values of an option such as --columns lon=gps_x as a mapping."""
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"{option}: {pair!r} needs an equals sign, as in NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs or ())


def _add(options: dict[str, Any], name: str, value: Any) -> None:
    if name in ("columns", "units"):
        options.setdefault(name, {}).update(meanings([value], f"--{name}"))
    elif name == "timezone":
        options[name] = zone(value).key
    elif name == "time_format" and value in _DATE_ORDERS:
        options["day_first"] = _DATE_ORDERS[value]
    elif name == "header":
        options[name] = value.split(",")
    else:
        options[name] = value.replace("\\t", "\t") if name == "separator" else value


def _merged(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    both = {name for name in ("columns", "units") if name in shared and name in own}
    return shared | own | {name: shared[name] | own[name] for name in both}
