"""The ``info`` command: what a network, a model or a table holds."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoengine.cli.options import TABLE, AsJson
from geoengine.cli.reading import Reading
from geoengine.errors import InputError
from geoengine.storage import kind_of

if TYPE_CHECKING:
    from geoengine.tables.report import ReadReport

# Each kind of table: its roles in `tables.roles`, and those of which it needs one from each group.
_KINDS = {
    "trips": ("TRIPS", "links|duration_s|arrive depart"),
    "pairs": ("PAIRS", "origin_lon"),
    "rain": ("RAIN", "rain_mm|rain_mm_h"),
    "readings": ("READINGS", "flow|occupancy|pct_observed time|date"),
    "traces": ("TRACES", "lon|geometry|lat_lon|lon_lat time|date|fix_times|vehicle_id"),
    "speeds": ("SPEEDS", "link_id|osm_way_id|u"),
    "places": ("PLACES", "lon|geometry|lat_lon|lon_lat|address"),
    "roads": ("", ""),
}


def info(
    file: Annotated[
        Path, typer.Argument(help="A saved network or model, an OSM file, or any table."), TABLE
    ],
    *,
    kind: Annotated[
        str | None, typer.Option(help=f"Read a table as {', '.join(_KINDS)}. Default: detected.")
    ] = None,
    as_json: AsJson = False,
    read: Reading,
) -> None:
    """Report a network's size and islands, a model's training, or how a table would be read."""
    from geoengine.cli.network import is_osm

    saved, options = kind_of(file), read.options(file)
    if kind not in (None, *_KINDS):
        raise InputError(f"--kind: must be one of {', '.join(_KINDS)}, not {kind!r}")
    if saved or is_osm(file) or file.suffix in (".net", ".model"):
        if options or kind:
            raise InputError(
                f"{file}: is no table, so --{next(iter(options), 'kind')} does not apply"
            )
        result = _saved_report(file, saved)
        print(json.dumps(dataclasses.asdict(result), default=str) if as_json else result)
        return
    kind = kind or _kind_of_table(file, options)
    report = _read_report(file, kind, options)
    print(json.dumps({"kind": kind, **report}) if as_json else f"A table of {kind}\n{report}")


def _saved_report(file: Path, saved: str | None) -> Any:
    import geoengine as ge
    from geoengine.cli.network import is_osm

    if saved == "travel-time model":
        return ge.TravelTimeModel.load(file).report
    return (ge.Network.from_osm if is_osm(file) else ge.Network.load)(file).info()


def _kind_of_table(file: Path, options: dict[str, Any]) -> str:
    from geoengine.tables import roles
    from geoengine.tables.files import open_table
    from geoengine.tables.polylines import holds_trips
    from geoengine.tables.table import GEOMETRY_LON

    errors = []
    for kind, (name, needs) in list(_KINDS.items())[:-1]:
        try:
            table = open_table(file, getattr(roles, name), options, in_chunks=True)  # type: ignore[arg-type]
        except InputError as error:  # an option may name a role of another kind
            errors.append(error)
            continue
        found = {*table.found, *["lon"] * (GEOMETRY_LON in table.columns)}
        if (
            kind == "traces"
            and "detector" in " ".join(table.columns).lower()
            and "speed_kph" in found
        ):
            return "readings"
        if kind in ("speeds", "places") and GEOMETRY_LON in table.columns and holds_trips(table):
            return "roads"
        if all(found & set(group.split("|")) for group in needs.split()):
            return kind
    if len(errors) == len(_KINDS) - 1:
        raise errors[-1]
    raise InputError(
        f"{file}: its columns {table.columns[:12]} fit no kind of table; say which it is with "
        "--kind, and name its columns with --columns or --header"
    )


def _read_report(file: Path, kind: str, options: dict[str, Any]) -> "ReadReport":
    import geoengine as ge
    from geoengine.tables.pairs import read_pairs, read_roads
    from geoengine.tables.traces import scan_traces

    if kind == "roads":
        from collections import Counter

        from geoengine.network.layers import as_tags, open_layer

        layer, report = open_layer(file, options.pop("crs", None), options)  # type: ignore[arg-type]
        as_tags(layer, options, report, skipped := Counter[str]())  # type: ignore[arg-type]
        report.add("passed_over", *(f"{count:,} {what}" for what, count in (+skipped).items()))
        return report
    if kind == "traces":  # in chunks, since they may not fit in memory
        return [chunk.attrs["report"] for chunk in scan_traces(file, **options)][-1]
    if kind == "readings":
        return ge.read_detectors(file, **options).readings.attrs["report"]
    readers: dict[str, Any] = {"pairs": read_pairs, "speeds": read_roads}
    return (readers.get(kind) or getattr(ge, f"read_{kind}"))(file, **options).attrs["report"]
