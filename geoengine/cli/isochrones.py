"""The ``isochrones`` command."""

from pathlib import Path
from typing import Annotated

import typer

from geoengine.cli.command import save_map
from geoengine.cli.options import WRITES_TABLE, Arrive, Depart, MapOutput
from geoengine.cli.planning import Planning, parse_place, with_planner
from geoengine.errors import InputError


@with_planner
def isochrones(
    planning: Planning,
    *,
    origin: Annotated[
        str | None, typer.Option("--from", metavar="PLACE", help="Times from this place.")
    ] = None,
    destination: Annotated[
        str | None, typer.Option("--to", metavar="PLACE", help="Times to this place.")
    ] = None,
    minutes: Annotated[
        list[str] | None, typer.Option(metavar="M,M,...", help="The limits. Default: 5,10,15.")
    ] = None,
    depart: Depart = None,
    arrive: Arrive = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The areas, as .gpkg, .geojson or the like."),
        WRITES_TABLE,
    ] = None,
    links: Annotated[
        Path | None, typer.Option(help="The links reached, likewise."), WRITES_TABLE
    ] = None,
    map_file: MapOutput = None,
) -> None:
    """Find what lies within some minutes from a place, or to it."""
    from geoengine.tables.write import write_table

    if (origin is None) == (destination is None):
        raise InputError("give one of --from and --to")
    try:
        limits = [float(each) for each in ",".join(minutes or ["5,10,15"]).split(",")]
    except ValueError:
        raise InputError(f"--minutes: expected numbers such as 5,10, not {minutes}") from None

    found = planning.planner.isochrones(
        parse_place(
            origin or destination or "",
            "--to" if origin is None else "--from",
            planning.planner.network,
        ),
        limits,
        direction="to" if origin is None else "from",
        depart=depart,
        arrive=arrive,
        **planning.rain,
    )
    polygons = found.polygons
    if output is not None:
        write_table(polygons, output)
    if links is not None:
        write_table(found.links, links)
    save_map(found, map_file)
    equal_area = f"+proj=laea +lon_0={found.waypoint.lon} +lat_0={found.waypoint.lat}"
    for limit, area_m2 in zip(found.minutes, polygons.to_crs(equal_area).area, strict=True):
        print(f"{limit:g} min: {area_m2 / 1e6:.2f} km2")
    print(f"Rain: {found.rain}")
