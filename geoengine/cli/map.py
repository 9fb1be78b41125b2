"""The ``map`` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from geoengine.cli.options import TABLE, WRITES_PAGE, NetworkFile
from geoengine.cli.reading import Reading
from geoengine.errors import InputError

_SPEEDS, _MATCHES, _TABLES = "Speeds, with --model", "Matches", "Tables"
_LAYERS = "Folders made by `geoengine match`, GIS files, or tables with link_id or lon and lat."


def map(
    network: NetworkFile,
    layers: Annotated[list[Path] | None, typer.Argument(help=_LAYERS), TABLE] = None,
    *,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="An .html page, or a .png, .pdf or .svg picture."),
        WRITES_PAGE,
    ],
    model: Annotated[Path | None, typer.Option(help="Show this model's speeds.")] = None,
    column: Annotated[str | None, typer.Option(help="The column to colour by.")] = None,
    title: Annotated[str | None, typer.Option(help="The title of the last layer.")] = None,
    tiles: Annotated[
        str | None, typer.Option(help="A tile provider or URL. Without, the page needs no network.")
    ] = None,
    attr: Annotated[str | None, typer.Option(help="The credit for a tile URL.")] = None,
    day: Annotated[str | None, typer.Option(help="Such as Fri.", rich_help_panel=_SPEEDS)] = None,
    time: Annotated[
        str | None, typer.Option(help="Such as 16:30.", rich_help_panel=_SPEEDS)
    ] = None,
    rain_mm_h: Annotated[
        float | None, typer.Option(help="The rain of the switch.", rich_help_panel=_SPEEDS)
    ] = None,
    vehicle_id: Annotated[
        list[str] | None, typer.Option(help="Only this vehicle.", rich_help_panel=_MATCHES)
    ] = None,
    trip_id: Annotated[
        list[str] | None, typer.Option(help="Only this trip.", rich_help_panel=_MATCHES)
    ] = None,
    max_fixes: Annotated[
        int | None, typer.Option(help="Sample past this many.", rich_help_panel=_MATCHES)
    ] = None,
    slider: Annotated[
        str | None, typer.Option(help="A column such as the hour.", rich_help_panel=_TABLES)
    ] = None,
    size: Annotated[
        str | None, typer.Option(help="The column that gives the width.", rich_help_panel=_TABLES)
    ] = None,
    colour: Annotated[
        list[str] | None,
        typer.Option(
            help="Such as teal. Give one for each table, in order.", rich_help_panel=_TABLES
        ),
    ] = None,
    opacity: Annotated[
        list[float] | None,
        typer.Option(help="From 0 to 1. Give one for each table.", rich_help_panel=_TABLES),
    ] = None,
    read: Reading,
) -> None:
    """Draw a network, a model's speeds, matches or tables as one page that opens offline."""
    import geoengine as ge
    from geoengine.maps.explore import explore, options_of
    from geoengine.maps.page import save_map
    from geoengine.storage import PICTURE_SUFFIXES

    if output.suffix.lower() not in (".html", ".htm", *PICTURE_SUFFIXES):
        raise InputError(f"{output}: the name must end in .html, .png, .pdf or .svg")
    roads = ge.Network.load(network)
    results: list[Any] = [] if model is None else [ge.TravelTimeModel.load(model, roads)]
    results += [_read_layer(path, roads, read) for path in layers or ()]
    results = results or [roads]

    given: dict[str, Any] = {
        "column": column,
        "day": day,
        "time": time,
        "rain_mm_h": rain_mm_h,
        "size": size,
    }
    given |= {
        "vehicle_id": vehicle_id,
        "trip_id": trip_id,
        "max_fixes": max_fixes,
        "slider": slider,
    }
    chosen: list[dict[str, Any]] = [
        {"network": roads} if "network" in options_of(result) else {} for result in results
    ]
    tables = [at for at, result in enumerate(results) if "colour" in options_of(result)]
    for at in tables:
        chosen[at]["title"] = (layers or [])[at - (model is not None)].stem
    for name, values in (("colour", colour or []), ("opacity", opacity or [])):
        if len(values) > len(tables):
            raise InputError(f"--{name}: is given more often than there are tables")
        for at, each in zip(tables, values, strict=False):
            chosen[at][name] = each
    chosen[-1] |= {"tiles": tiles, "attr": attr} | ({"title": title} if title else {})
    for name, value in given.items():  # each option goes to the last layer that takes it
        takers = [at for at, result in enumerate(results) if name in options_of(result)]
        if value is not None and not takers:
            raise InputError(f"--{name.replace('_', '-')}: applies to nothing on this map")
        if value is not None:
            chosen[takers[-1]][name] = value

    page: Any = None
    for result, options in zip(results, chosen, strict=True):
        page = explore(result, m=page, **options)
    save_map(page, output)
    print(f"Map: {output}")


def _read_layer(path: Path, network: Any, read: Reading) -> Any:
    import geoengine as ge

    if path.is_dir():
        return ge.Matched.load(path, network)
    if path.suffix == ".model":
        return ge.TravelTimeModel.load(path, network)
    from geoengine.tables.features import read_features

    return read.table(read_features, path)
