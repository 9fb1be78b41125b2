"""What the routing commands share: making a planner, and reading places."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from geoengine.cli.command import with_options_of
from geoengine.cli.options import (
    SIDE_TABLE,
    ModelFile,
    NetworkFile,
    RainFile,
    RainLabel,
    SnapRadius,
)
from geoengine.cli.reading import Reading, is_table
from geoengine.errors import InputError

if TYPE_CHECKING:
    from geoengine.network.network import Network
    from geoengine.planner import Place, Planner

_WHAT_IF = "What if"
_ROADS = "Link ids such as 12,13, ways such as way:4217,4218, or a GIS file of areas."


class Planning(NamedTuple):
    """A planner, and the rain options for its questions."""

    planner: "Planner"
    rain: dict[str, Any]


def _plan(
    network: NetworkFile,
    *,
    model: ModelFile = None,
    vehicle: Annotated[
        str | None,
        typer.Option(
            help="car, taxi, bus or truck, perhaps with sizes: truck,weight_t=7.5,height_m=3.4."
        ),
    ] = None,
    rain_mm_h: Annotated[float | None, typer.Option(help="Steady rain. Default: dry.")] = None,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    snap_radius_m: SnapRadius = 500,
    snap_nearest: Annotated[
        bool,
        typer.Option("--snap-nearest", help="Take the nearest road, even one that is cut off."),
    ] = False,
    avoid: Annotated[
        list[str] | None, typer.Option(help="toll, motorway or ferry.", rich_help_panel=_WHAT_IF)
    ] = None,
    close: Annotated[
        list[str] | None,
        typer.Option(metavar="ROADS", help=_ROADS, rich_help_panel=_WHAT_IF),
        SIDE_TABLE,
    ] = None,
    no_through: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROADS",
            help="Open only to trips that start or end there.",
            rich_help_panel=_WHAT_IF,
        ),
        SIDE_TABLE,
    ] = None,
    slow: Annotated[
        list[str] | None,
        typer.Option(metavar="ROADS", help="As for --close.", rich_help_panel=_WHAT_IF),
        SIDE_TABLE,
    ] = None,
    slow_factor: Annotated[
        float | None,
        typer.Option(help="How many times as long they take.", rich_help_panel=_WHAT_IF),
    ] = None,
    hours: Annotated[
        str | None,
        typer.Option(help="When those apply, as in 'Mo-Fr 07:30-19:30'.", rich_help_panel=_WHAT_IF),
    ] = None,
    speeds: Annotated[
        Path | None,
        typer.Option(
            help="speed_kph by link_id, osm_way_id, or u and v.", rich_help_panel=_WHAT_IF
        ),
        SIDE_TABLE,
    ] = None,
    read: Reading,
) -> Planning:
    import geoengine as ge

    roads = ge.Network.load(network)
    learned = None if model is None else ge.TravelTimeModel.load(model, roads)
    planner = ge.Planner(
        roads,
        learned,
        vehicle=vehicle,
        snap_radius_m=snap_radius_m,
        prefer_connected=not snap_nearest,
    )
    if avoid or close or no_through or slow or speeds or (slow_factor, hours) != (None, None):
        from geoengine.tables.pairs import read_roads

        planner = planner.with_scenario(
            closed=chosen_links(roads, close, "--close", read),
            no_through=chosen_links(roads, no_through, "--no-through", read),
            hours=hours,
            slowed=chosen_links(roads, slow, "--slow", read),
            slow_factor=slow_factor,
            avoid=[kind for kinds in avoid or () for kind in kinds.split(",")],
            speeds=None if speeds is None else read.table(read_roads, speeds),
        )
        print(f"Scenario: {planner.scenario}", file=sys.stderr)
    return Planning(planner, {"rain_mm_h": rain_mm_h, "rain": read.rain(rain, rain_label)})


with_planner = with_options_of(_plan)


def steady_rain(planning: Planning) -> float | None:
    """Return --rain-mm-h, for a command that cannot follow a table of rain."""
    if planning.rain["rain"] is not None:
        raise InputError("--rain: this command takes steady rain; give --rain-mm-h")
    return planning.rain["rain_mm_h"]


def parse_place(text: str, option: str, network: "Network") -> "Place":
    """Return LON,LAT or a name as a `Place`. Either may end with an approach, such as ,kerb."""
    from geoengine.planner import Place

    where, _, side = text.strip("()[] ").rpartition(",")
    if (side := side.strip()) not in ("any", "kerb", "curb", "opposite"):
        where, side = text, "any"
    try:
        lon, lat = map(float, where.strip("()[] ").split(","))
        return Place(lon, lat, approach=side)
    except ValueError:
        expected = f"{option}: expected LON,LAT such as 24.938,60.166, or a name"
    if not any(map(str.isalpha, where)):
        raise InputError(f"{expected}, not {text!r}")
    try:
        found = network.geocoder.locate(where)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    print(f"{option}: {found}", file=sys.stderr)
    return Place(found.lon, found.lat, found.name, side)


def chosen_links(network: Any, texts: list[str] | None, option: str, read: Reading) -> Any:
    """Return the ids of the links that the values of one option name."""
    import numpy as np

    from geoengine.planner.selection import select_links
    from geoengine.tables.features import read_features

    def chosen(text: str) -> Any:
        if not is_table(text):
            ids = [int(each) for each in text.removeprefix("way:").replace(",", " ").split()]
            return {"osm_way_id": ids} if text.startswith("way:") else ids
        if not Path(text).is_file():
            raise InputError(
                f"{option}: {text!r} is no file, and no list such as 12,13 or way:4217"
            )
        areas = read.table(read_features, text)
        if "geometry" not in areas and "link_id" not in areas:
            raise InputError(f"{option}: {text} has no geometry, and no link_id column")
        return areas.geometry if "geometry" in areas else areas["link_id"].to_numpy()

    masks = [select_links(network, chosen(text), option) for text in texts or ()]
    return np.flatnonzero(np.any(masks, axis=0)) if masks else None
