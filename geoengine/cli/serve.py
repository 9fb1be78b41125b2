"""`geoengine serve`: the HTTP service."""

import functools
import sys
from contextlib import redirect_stderr
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from geoengine.cli.options import TABLE, SnapRadius
from geoengine.cli.reading import Reading, meanings
from geoengine.errors import GeoEngineError, InputError

_LIVE = "Live data"
_layout = functools.partial(typer.Option, rich_help_panel="The layout of --readings")


def serve(
    networks: Annotated[
        list[Path], typer.Argument(help="Made by `geoengine build`: for driving, bikes or walking.")
    ],
    *,
    model: Annotated[
        list[Path] | None, typer.Option(help="Made by `geoengine train`; one for each network.")
    ] = None,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free one.")] = 5000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="One for each core.")] = 1,
    snap_radius_m: SnapRadius = 500,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="GEOENGINE_TOKEN",
            help="Take live data and reloads from whoever sends this.",
            rich_help_panel=_LIVE,
        ),
    ] = None,
    state_dir: Annotated[
        Path | None,
        typer.Option(help="Keep live data here, through a restart.", rich_help_panel=_LIVE),
    ] = None,
    readings: Annotated[
        Path | None,
        typer.Option(help="The detectors' past readings.", rich_help_panel=_LIVE),
        TABLE,
    ] = None,
    sites: Annotated[
        Path | None, typer.Option(help="Where the detectors stand.", rich_help_panel=_LIVE), TABLE
    ] = None,
    monitor: Annotated[
        Path | None,
        typer.Option(help="A model saved by `geoengine detectors now`.", rich_help_panel=_LIVE),
    ] = None,
    id_columns: Annotated[str | None, _layout(help="Columns that make the id: A,B.")] = None,
    quantity: Annotated[str | None, _layout(help="flow, speed_kph or occupancy, alone.")] = None,
    start: Annotated[str | None, _layout(help="The first time, with no time column.")] = None,
    period: Annotated[str | None, _layout(help="The step from that time on: 5min.")] = None,
    label: Annotated[str | None, _layout(help="Whether times start or end periods.")] = None,
    states: Annotated[list[str] | None, _layout(help="A label's meaning: 3=congested.")] = None,
    read: Reading,
) -> None:
    """Serve OSRM's HTTP API with time and rain, and a planner for the browser."""
    if not all(map(find_spec, ("uvicorn", "httptools", "msgspec", "orjson", "prometheus_client"))):
        raise GeoEngineError("serve: needs the server extra; install geoengine with [server]")
    if not host.strip():
        raise GeoEngineError(
            "--host: is empty; give 127.0.0.1, or 0.0.0.0 to let other machines in"
        )
    if (sites or monitor) and not readings:
        raise InputError("--sites and --monitor: go with --readings")
    layout = {"quantity": quantity, "start": start, "period": period, "label": label}
    lists = {
        "id_columns": id_columns and id_columns.split(","),
        "states": meanings(states, "--states"),
    }
    given = {name: value for name, value in (layout | lists).items() if value}
    for name in [] if readings else given:
        raise InputError(f"--{name.replace('_', '-')}: goes with --readings")
    from geoengine.server import run
    from geoengine.server.settings import Settings

    def announce(address: str) -> None:
        names = ", ".join(map(str, networks))
        print(f"Serving {names} at {address} (API: {address}/docs). Ctrl+C stops.")
        with redirect_stderr(sys.stdout):  # a server's standard error is for faults
            read.print_reports()
        sys.stdout.flush()

    tables = None if readings is None else read.detectors(readings, sites, **given)
    settings = Settings(networks, model or [], snap_radius_m, token, tables, monitor, state_dir)
    run.serve(settings, host=host, port=port, workers=workers, announce=announce)
