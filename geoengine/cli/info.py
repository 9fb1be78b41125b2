"""The ``info`` command: what a network, a model, a match or a table holds."""

import dataclasses
import functools
import json
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import geoengine as ge
from geoengine.cli.network import is_osm
from geoengine.cli.options import TABLE, AsJson
from geoengine.cli.reading import Reading, meanings
from geoengine.errors import InputError
from geoengine.storage import kind_of

if TYPE_CHECKING:
    from geoengine.tables.report import ReadReport
    from geoengine.tables.table import Table

_POSITION = "lon|geometry|lat_lon|lon_lat"
# Each kind of table: its roles in `tables.roles`, and the `_signs` that it needs one of each of.
_KINDS = {
    "trips": ("TRIPS", "links|duration_s|arrive depart"),
    "pairs": ("PAIRS", "origin_lon"),
    "rain": ("RAIN", "rain_mm|rain_mm_h"),
    "readings": ("READINGS", "flow|occupancy|slots|sensors time|date"),
    "traces": ("TRACES", f"{_POSITION} time|date|fix_times|vehicle_id|tracks"),
    "roads": ("SPEEDS", "lines"),
    "speeds": ("SPEEDS", "link_id|osm_way_id|u"),
    "sites": ("SITES", f"{_POSITION} sensors"),
    "places": ("PLACES", f"{_POSITION}|address"),
}
_own = functools.partial(typer.Option, rich_help_panel="As for the commands that read that kind")


def info(
    file: Annotated[
        Path,
        typer.Argument(
            help="A network, model or match, an OSM file, a table or a folder of traces."
        ),
        TABLE,
    ],
    *,
    kind: Annotated[
        str | None, typer.Option(help=f"Read a table as {', '.join(_KINDS)}. Default: detected.")
    ] = None,
    as_json: AsJson = False,
    step_s: Annotated[float | None, _own(help="Traces.")] = None,
    label: Annotated[str | None, _own("--label", "--rain-label", help="Rain, readings.")] = None,
    id_columns: Annotated[str | None, _own(help="Readings, sites.")] = None,
    quantity: Annotated[str | None, _own(help="Readings.")] = None,
    start: Annotated[str | None, _own(help="Readings.")] = None,
    period: Annotated[str | None, _own(help="Readings.")] = None,
    states: Annotated[list[str] | None, _own(help="Readings.")] = None,
    oneway_codes: Annotated[str | None, _own(help="Roads.")] = None,
    read: Reading,
) -> None:
    """Report a network's size and islands, a model's training, or how a table would be read."""
    own = {"step_s": step_s, "label": label, "quantity": quantity, "start": start, "period": period}
    more: dict[str, Any] = own | {"id_columns": id_columns and id_columns.split(",")}
    more |= {"states": meanings(states, "--states")}
    more |= {"oneway_codes": meanings(oneway_codes and oneway_codes.split(","), "--oneway-codes")}
    more, options = {name: value for name, value in more.items() if value}, read.options(file)
    if kind not in (None, *_KINDS):
        raise InputError(f"--kind: must be one of {', '.join(_KINDS)}, not {kind!r}")
    if (saved := _saved_report(file)) is not None:
        for name in [*options, *more, *["kind"] * bool(kind)]:
            raise InputError(f"{file}: is no table, so --{name.replace('_', '-')} does not apply")
        facts = dataclasses.asdict(saved) if dataclasses.is_dataclass(saved) else {"kind": saved}  # type: ignore[arg-type]
        print(json.dumps(facts, default=str) if as_json else saved)
    elif file.is_dir():
        text = _folder_report(file, options | more)
        print(json.dumps({"kind": "traces", "report": text}) if as_json else text)
    else:
        kind = kind or ("readings" if quantity else _kind_of_table(file, options))
        report = _read_report(file, kind, options | more)
        print(json.dumps({"kind": kind, **report}) if as_json else f"A table of {kind}\n{report}")


def _saved_report(file: Path) -> object:
    """Return the report of one of our own files or of an OSM file, and None for any other."""
    if (file / "match.json").exists():
        from geoengine.matching.folder import FolderTables

        return FolderTables(file, None).summary()
    saved = kind_of(file)
    if saved == "travel-time model" or (saved is None and file.suffix == ".model"):
        return ge.TravelTimeModel.load(file).report
    if saved == "network" or (saved is None and file.suffix == ".net"):
        return ge.Network.load(file).info()
    return ge.Network.from_osm(file).info() if saved is None and is_osm(file) else saved


def _kind_of_table(file: Path, options: Any) -> str:
    from geoengine.tables import roles
    from geoengine.tables.files import open_table

    errors = []
    for kind, (name, needs) in _KINDS.items():
        try:
            table = open_table(file, getattr(roles, name), options, in_chunks=True)
        except InputError as error:  # an option may name a role of another kind
            errors.append(error)
            continue
        if all(_signs(table) & set(group.split("|")) for group in needs.split()):
            return kind
    if {"oneway", "highway", "maxspeed"} & {*options.get("columns", ())}:
        return "roads"
    if len(errors) == len(_KINDS):
        raise errors[-1]
    raise InputError(
        f"{file}: its columns fit no kind of table; say which it is with --kind, or name its "
        f"columns with --columns or --header. It has {', '.join(table.columns[:12])}"
    )


def _signs(table: "Table") -> set[str]:
    """Return the roles that a table has, and what else tells its kind."""
    from geoengine.tables.polylines import holds_trips
    from geoengine.tables.table import GEOMETRY_LON

    names = " ".join(table.columns)
    signs = {
        "lon": GEOMETRY_LON in table.columns,
        "lines": GEOMETRY_LON in table.columns and holds_trips(table),
        "tracks": "tracks" in table.report["format"] and "name" not in table.columns,
        "slots": re.search(r"(?i)\bv01 v02\b", names),
        "sensors": re.search(r"(?i)detector|sensor|% observed", names),
    }
    return {*table.found, *(sign for sign, shows in signs.items() if shows)}


def _folder_report(folder: Path, options: Any) -> str:
    """Read each file by itself. One that fails so is named, though the others may settle it."""
    from geoengine.matching.inputs import find_files, joined_report

    found = find_files(folder, folder / ".none")
    reports, skipped = {}, list(found.others)
    for name, path in found.files.items():
        try:
            reports[name] = _read_report(path, "traces", options)
        except InputError as error:
            skipped.append(str(error))
    return joined_report(reports, skipped, "the network's local time")


def _read_report(file: Path, kind: str, options: Any) -> "ReadReport":
    from geoengine.tables.detectors import read_sites
    from geoengine.tables.pairs import read_pairs, read_roads
    from geoengine.tables.traces import scan_traces

    if kind == "roads":
        from geoengine.network.layers import as_tags, open_layer

        layer, report = open_layer(file, options.pop("crs", None), options)
        as_tags(layer, options, report, skipped := Counter[str]())
        report.add("passed_over", *(f"{count:,} {what}" for what, count in (+skipped).items()))
        return report
    if kind == "traces":  # in chunks, since they may not fit in memory
        return [chunk.attrs["report"] for chunk in scan_traces(file, **options)][-1]
    if kind == "readings":
        return ge.read_detectors(file, **options).readings.attrs["report"]
    readers: dict[str, Any] = {"pairs": read_pairs, "speeds": read_roads, "sites": read_sites}
    return (readers.get(kind) or getattr(ge, f"read_{kind}"))(file, **options).attrs["report"]
