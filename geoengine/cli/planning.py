"""What the routing commands share: making a planner, reading places and rain, saving a map."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from geoengine.cli.reading import rain_table
from geoengine.errors import InputError
from geoengine.storage import refuse_overwrite

if TYPE_CHECKING:
    from geoengine.explorable import Explorable
    from geoengine.planner import Planner

_WHAT_IF = "What if"
_ROADS = "Link ids such as 12,13, ways such as way:4217,4218, or a GIS file of areas."

Depart = Annotated[str | None, typer.Option(metavar="TIME", help="Such as '2024-09-02 08:15'.")]
Arrive = Annotated[str | None, typer.Option(metavar="TIME", help="Arrive by this time instead.")]
Shortest = Annotated[bool, typer.Option("--shortest", help="Least distance, not least time.")]
MapFile = Annotated[Path | None, typer.Option("--map", help="Also write a map, as HTML.")]


class Planning(NamedTuple):
    """A planner, the rain options for its questions, and the files that they came from."""

    planner: "Planner"
    rain: dict[str, Any]
    inputs: list[Path | None]

    def protect(self, outputs: Iterable[Path | None], *inputs: Path | None) -> None:
        """Refuse to write over any input."""
        for output in filter(None, outputs):
            refuse_overwrite(output, [*self.inputs, *inputs])


def _plan(
    network: Annotated[Path, typer.Argument(help="A network made by `geoengine build`.")],
    *,
    model: Annotated[Path | None, typer.Option(help="A model made by `geoengine train`.")] = None,
    rain_mm_h: Annotated[float | None, typer.Option(help="Steady rain. Default: dry.")] = None,
    rain: Annotated[Path | None, typer.Option(help="A table of forecast rain instead.")] = None,
    rain_label: Annotated[
        str | None,
        typer.Option(metavar="start|end", help="Where a rain row's time is in its period."),
    ] = None,
    snap_radius_m: Annotated[float, typer.Option(help="How far a place may be from a road.")] = 500,
    snap_nearest: Annotated[
        bool,
        typer.Option("--snap-nearest", help="Take the nearest road, even one that is cut off."),
    ] = False,
    avoid: Annotated[
        list[str] | None, typer.Option(help="toll, motorway or ferry.", rich_help_panel=_WHAT_IF)
    ] = None,
    close: Annotated[
        list[str] | None, typer.Option(metavar="ROADS", help=_ROADS, rich_help_panel=_WHAT_IF)
    ] = None,
    slow: Annotated[
        list[str] | None,
        typer.Option(metavar="ROADS", help="As for --close.", rich_help_panel=_WHAT_IF),
    ] = None,
    slow_factor: Annotated[
        float | None,
        typer.Option(help="How many times as long they take.", rich_help_panel=_WHAT_IF),
    ] = None,
    speeds: Annotated[
        Path | None,
        typer.Option(
            help="speed_kph by link_id, osm_way_id, or u and v.", rich_help_panel=_WHAT_IF
        ),
    ] = None,
) -> Planning:
    import geoengine as ge

    roads = ge.Network.load(network)
    learned = None if model is None else ge.TravelTimeModel.load(model, roads)
    planner = ge.Planner(
        roads, learned, snap_radius_m=snap_radius_m, prefer_connected=not snap_nearest
    )
    if avoid or close or slow or speeds or slow_factor is not None:
        from geoengine.tables.pairs import read_roads

        planner = planner.with_scenario(
            closed=_chosen_links(roads, close, "--close"),
            slowed=_chosen_links(roads, slow, "--slow"),
            slow_factor=slow_factor,
            avoid=[kind for kinds in avoid or () for kind in kinds.split(",")],
            speeds=None if speeds is None else read_roads(speeds),
        )
        print(f"Scenario: {planner.scenario}", file=sys.stderr)
    table = rain_table(rain, rain_label)
    inputs = [
        network,
        model,
        rain,
        speeds,
        *map(Path, filter(_is_file, [*(close or ()), *(slow or ())])),
    ]
    return Planning(planner, {"rain_mm_h": rain_mm_h, "rain": table}, inputs)


def with_planner(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the arguments that make a `Planning`, in place of its first parameter."""
    shared = inspect.signature(_plan).parameters
    network, *options = shared.values()
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(_plan(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [network, *own, *options]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def parse_place(text: str, option: str) -> Any:
    """Return LON,LAT or LON,LAT,kerb as a `Place`."""
    from geoengine.planner import Place

    try:
        lon, lat, *approach = text.strip("()[] ").split(",")
        (side,) = approach or ["any"]
        if side.strip().isalpha():
            return Place(float(lon), float(lat), approach=side.strip())
    except ValueError:
        pass
    raise InputError(f"{option}: expected LON,LAT such as 24.938,60.166, not {text!r}")


def save_map(result: "Explorable", path: Path | None) -> None:
    """Write a result's map, if one was asked for."""
    if path is not None:
        from geoengine.maps import page

        page.save_map(result.explore(), path)
        print(f"Map: {path}", file=sys.stderr)


def _is_file(text: str) -> bool:
    return not text.removeprefix("way:").replace(",", "").replace(" ", "").isdecimal()


def _chosen_links(network: Any, texts: list[str] | None, option: str) -> Any:
    """Return the ids of the links that the values of one option name."""
    import numpy as np

    from geoengine.planner.selection import select_links
    from geoengine.tables.geometry import read_layer

    def chosen(text: str) -> Any:
        if not _is_file(text):
            ids = [int(each) for each in text.removeprefix("way:").replace(",", " ").split()]
            return {"osm_way_id": ids} if text.startswith("way:") else ids
        if not Path(text).is_file():
            raise InputError(
                f"{option}: {text!r} is no file, and no list such as 12,13 or way:4217"
            )
        return read_layer(Path(text), {}).geometry

    masks = [select_links(network, chosen(text), option) for text in texts or ()]
    return np.flatnonzero(np.any(masks, axis=0)) if masks else None
