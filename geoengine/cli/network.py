"""The ``build`` and ``info`` commands."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoengine.cli.options import WRITES_NETWORK, AsJson
from geoengine.errors import InputError

if TYPE_CHECKING:
    from geoengine.network.network import Network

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
    crs: Annotated[str | None, typer.Option(help="The CRS of a layer that states none.")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The local time zone; by default, that of the position.")
    ] = None,
) -> None:
    """Build a road network and save it."""
    from geoengine.progress import progress_bar

    if sum(given is not None for given in (source, place, bbox)) != 1:
        raise InputError("give one of a file, --place and --bbox")
    with progress_bar("Reading roads"):
        network = _read(source, place, bbox, crs, timezone)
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
    source: Path | None, place: str | None, bbox: str | None, crs: str | None, timezone: str | None
) -> "Network":
    from geoengine.network.network import Network

    if source is not None and source.suffix.lower() in _GIS_SUFFIXES:
        return Network.from_lines(source, crs=crs, timezone=timezone)
    if crs is not None:
        raise InputError("--crs: is for GIS layers; OSM data is always in WGS84")
    if source is not None:
        return Network.from_osm(source, timezone=timezone)
    if place is not None:
        return Network.from_place(place, timezone=timezone)
    try:
        west, south, east, north = map(float, str(bbox).split(","))
    except ValueError:
        raise InputError(f"--bbox: expected WEST,SOUTH,EAST,NORTH, not {bbox!r}") from None
    return Network.from_bbox((west, south, east, north), timezone=timezone)
