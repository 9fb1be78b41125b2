"""The ``export`` commands: the network and its costs, for other tools."""

from pathlib import Path
from typing import Annotated

import typer

import geoengine as ge
from geoengine.cli.options import WRITES_FILE, Depart
from geoengine.cli.planning import Planning, steady_rain, with_planner
from geoengine.cli.reading import Reading
from geoengine.cli.study import ZoneId, Zones, read_zones
from geoengine.words import counted

export = typer.Typer(help="Write the network with its costs for GMNS, pgRouting or OSRM.")


@export.command()
@with_planner
def gmns(
    planning: Planning,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")],
    depart: Depart = None,
    zones: Zones = None,
    zone_id: ZoneId = None,
    read: Reading,
) -> None:
    """Write GMNS's node, link, movement and config tables."""
    count = ge.studies.write_gmns(
        planning.planner,
        output,
        zones=read_zones(zones, read),
        zone_id=zone_id,
        depart=depart,
        rain_mm_h=steady_rain(planning),
    )
    print(f"Wrote {counted(count, 'links')} to {output}")


@export.command()
@with_planner
def pgrouting(
    planning: Planning,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .sql file."), WRITES_FILE],
    table: Annotated[str, typer.Option(help="The table that it makes.")] = "edges",
    depart: Depart = None,
) -> None:
    """Write a script with which psql makes an edge table for pgRouting."""
    count = ge.studies.write_pgrouting(
        planning.planner, output, table=table, depart=depart, rain_mm_h=steady_rain(planning)
    )
    print(f"Wrote {counted(count, 'edges')} to {output}")


@export.command()
@with_planner
def osrm(
    planning: Planning,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv file."), WRITES_FILE],
    depart: Depart = None,
) -> None:
    """Write a segment-speed file for osrm-customize."""
    count = ge.studies.write_osrm_speeds(
        planning.planner, output, depart=depart, rain_mm_h=steady_rain(planning)
    )
    print(f"Wrote {counted(count, 'segments')} to {output}")
