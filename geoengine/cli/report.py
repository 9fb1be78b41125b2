"""The ``report`` command."""

from pathlib import Path
from typing import Annotated

import typer

import geoengine as ge
from geoengine.cli.options import WRITES_PAGE, ModelFile, NetworkFile, RainFile, RainLabel
from geoengine.cli.reading import Reading
from geoengine.errors import InputError


def report(
    network: NetworkFile,
    source: Annotated[
        Path | None, typer.Argument(help="A folder made by `geoengine match`, or a model.")
    ] = None,
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The HTML file to write."), WRITES_PAGE
    ],
    model: ModelFile = None,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    title: Annotated[str | None, typer.Option(help="The page's title.")] = None,
    read: Reading,
) -> None:
    """Write one page on a match or a model: coverage, the worst roads, peaks, rain and trust."""
    if (path := source or model) is None or (source and model):
        raise InputError("give one match folder or one model")
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: the name must end in .html")
    roads = ge.Network.load(network)
    found = ge.Matched.load(path, roads) if path.is_dir() else ge.TravelTimeModel.load(path, roads)
    page = ge.report(found, network=roads, rain=read.rain(rain, rain_label), title=title)
    ge.save_map(page, output)
    print(f"Report: {output}")
