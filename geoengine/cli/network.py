"""The ``build`` and ``info`` commands."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoengine.cli.options import WRITES_NETWORK, AsJson
from geoengine.errors import InputError

if TYPE_CHECKING:
    from geoengine.network.network import Network

_CALENDAR = "Calendar"
_GIS_SUFFIXES = {".gpkg", ".shp", ".geojson", ".json", ".fgb", ".parquet", ".geoparquet", ".zip"}


def build(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The network file to write."), WRITES_NETWORK
    ],
    source: Annotated[
        Path | None, typer.Argument(help="An OSM file (.osm.pbf or XML), or a GIS layer of lines.")
    ] = None,
    place: Annotated[str | None, typer.Option(help="Download this place instead.")] = None,
    bbox: Annotated[
        str | None, typer.Option(metavar="W,S,E,N", help="Download this box instead.")
    ] = None,
    network_type: Annotated[
        str, typer.Option(help="drive (cars, taxis, buses and trucks), bike or walk.")
    ] = "drive",
    crs: Annotated[str | None, typer.Option(help="The CRS of a layer that states none.")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The local time zone; by default, that of the position.")
    ] = None,
    country: Annotated[
        str | None,
        typer.Option(
            help="Such as FI or GB-SCT; by default, that of the position.",
            rich_help_panel=_CALENDAR,
        ),
    ] = None,
    weekend: Annotated[
        str | None,
        typer.Option(help="Such as Fri,Sat; by default, the country's.", rich_help_panel=_CALENDAR),
    ] = None,
    holidays: Annotated[
        str,
        typer.Option(
            metavar="DATES",
            help="Further holidays, with commas between.",
            rich_help_panel=_CALENDAR,
        ),
    ] = "",
    working_days: Annotated[
        str,
        typer.Option(
            metavar="DATES", help="Dates that are worked after all.", rich_help_panel=_CALENDAR
        ),
    ] = "",
) -> None:
    """Build a road network and save it."""
    from geoengine.conditions.calendar import Calendar
    from geoengine.progress import progress_bar

    if sum(given is not None for given in (source, place, bbox)) != 1:
        raise InputError("give one of a file, --place and --bbox")
    days: dict[str, Any] = {
        name: [day.strip() for day in text.split(",")]
        for name, text in [
            ("weekend", weekend),
            ("holidays", holidays),
            ("working_days", working_days),
        ]
        if text
    }
    Calendar(country, **days)  # a mistake shows before the long work
    options = {"network_type": network_type, "timezone": timezone, "country": country}
    with progress_bar("Reading roads"):
        network = _read(source, place, bbox, crs, options)
    if days:
        network = network.with_calendar(Calendar(network.calendar.country, **days))
    with progress_bar("Preparing routes"):
        network.save(output)
    print(network.info())


def info(
    network: Annotated[Path, typer.Argument(help="A saved network, or an OSM file.")],
    as_json: AsJson = False,
) -> None:
    """Report a network's size, its islands and what was skipped."""
    from geoengine.network.network import Network

    is_osm = network.suffix.lower() in {".pbf", ".osm", ".xml", ".gz", ".bz2"}
    health = (Network.from_osm if is_osm else Network.load)(network).info()
    print(json.dumps(dataclasses.asdict(health)) if as_json else health)


def _read(
    source: Path | None,
    place: str | None,
    bbox: str | None,
    crs: str | None,
    options: dict[str, Any],
) -> "Network":
    from geoengine.network.network import Network

    if source is not None and source.suffix.lower() in _GIS_SUFFIXES:
        return Network.from_lines(source, crs=crs, **options)
    if crs is not None:
        raise InputError("--crs: is for GIS layers; OSM data is always in WGS84")
    if source is not None:
        return Network.from_osm(source, **options)
    if place is not None:
        return Network.from_place(place, **options)
    try:
        west, south, east, north = map(float, str(bbox).split(","))
    except ValueError:
        raise InputError(f"--bbox: expected WEST,SOUTH,EAST,NORTH, not {bbox!r}") from None
    return Network.from_bbox((west, south, east, north), **options)
