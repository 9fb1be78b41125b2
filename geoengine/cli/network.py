"""The ``build`` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoengine.cli.options import TABLE, WRITES_NETWORK
from geoengine.cli.reading import Reading, meanings
from geoengine.errors import InputError

if TYPE_CHECKING:
    from geoengine.network.network import Network

_CALENDAR = "Calendar"
_OSM_SUFFIXES = (".pbf", ".osm", ".xml", ".o5m", ".opl")


def build(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The network file to write."), WRITES_NETWORK
    ],
    source: Annotated[
        Path | None,
        typer.Argument(help="An OSM file, a GIS layer of lines, or OSMnx's GraphML."),
        TABLE,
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
    oneway_codes: Annotated[
        str | None,
        typer.Option(metavar="CODE=MEANING,...", help="A layer's own codes: 1=yes,2=-1,3=closed."),
    ] = None,
    *,
    read: Reading,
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
    layer = read.options(source or "") | ({"crs": crs} if crs else {})
    if oneway_codes:
        layer["oneway_codes"] = meanings(oneway_codes.split(","), "--oneway-codes")
    with progress_bar("Reading roads"):
        network = _read(source, place, bbox, layer, options)
    if days:
        network = network.with_calendar(Calendar(network.calendar.country, **days))
    with progress_bar("Preparing routes"):
        network.save(output)
    print(network.info())


def is_osm(path: Path) -> bool:
    """Say whether a file is named as OSM data, packed or not."""
    name = path.name.lower().removesuffix(".gz").removesuffix(".bz2")
    return name.endswith(_OSM_SUFFIXES) or (
        path.is_file() and "." not in name and name != path.name.lower()
    )


def _read(
    source: Path | None,
    place: str | None,
    bbox: str | None,
    layer: dict[str, Any],
    options: dict[str, Any],
) -> "Network":
    from geoengine.network.network import Network

    is_graph = source is not None and source.suffix.lower() == ".graphml"
    if source is not None and source.suffix and not (is_graph or is_osm(source)):
        return Network.from_lines(source, **layer, **options)
    for name in layer.keys() - ({"crs"} if is_graph else set()):
        raise InputError(f"--{name.replace('_', '-')}: is for GIS layers, and this is none")
    if source is not None and is_graph:
        return Network.from_networkx(source, **layer, **options)
    if source is not None:
        return Network.from_osm(source, **options)
    if place is not None:
        return Network.from_place(place, **options)
    try:
        west, south, east, north = map(float, str(bbox).split(","))
    except ValueError:
        raise InputError(f"--bbox: expected WEST,SOUTH,EAST,NORTH, not {bbox!r}") from None
    return Network.from_bbox((west, south, east, north), **options)
