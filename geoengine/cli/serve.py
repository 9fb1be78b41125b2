"""`geoengine serve`: the HTTP service."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from geoengine.cli.options import ModelFile, NetworkFile, SnapRadius
from geoengine.errors import GeoEngineError

_LIVE = "Live data"


def serve(
    network: NetworkFile,
    *,
    model: ModelFile = None,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free one.")] = 5000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="One for each core.")] = 1,
    snap_radius_m: SnapRadius = 500,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="GEOENGINE_TOKEN",
            help="Take live data from whoever sends this.",
            rich_help_panel=_LIVE,
        ),
    ] = None,
    readings: Annotated[
        Path | None, typer.Option(help="The detectors' past readings.", rich_help_panel=_LIVE)
    ] = None,
    sites: Annotated[
        Path | None, typer.Option(help="Where the detectors stand.", rich_help_panel=_LIVE)
    ] = None,
    monitor: Annotated[
        Path | None,
        typer.Option(help="A model saved by `geoengine detectors now`.", rich_help_panel=_LIVE),
    ] = None,
) -> None:
    """Serve OSRM's HTTP API with time and rain, and a planner for the browser."""
    if not all(map(find_spec, ("uvicorn", "httptools", "msgspec", "orjson"))):
        raise GeoEngineError("serve: needs the server extra; install geoengine with [server]")
    if not host.strip():
        raise GeoEngineError(
            "--host: is empty; give 127.0.0.1, or 0.0.0.0 to let other machines in"
        )
    from geoengine.server import run

    def announce(address: str) -> None:
        print(f"Serving {network} at {address} (API: {address}/docs). Ctrl+C stops.", flush=True)

    settings = run.Settings(network, model, snap_radius_m, token, sites, readings, monitor)
    run.serve(settings, host=host, port=port, workers=workers, announce=announce)
