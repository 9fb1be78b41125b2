"""The arguments and options that several commands share, and the marks that say what each is for.

A mark goes last in a parameter's annotation, and `command.prepared` acts on it.
"""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer


class Reads(NamedTuple):
    """Marks tables. A side table, such as rain, takes a shared option only where it needs it."""

    is_side: bool


class Writes(NamedTuple):
    """Marks a file to write: a table, or a `kind` as `storage.check_output` takes it."""

    kind: str | None


TABLE, SIDE_TABLE = Reads(is_side=False), Reads(is_side=True)
MOMENT = "moment"  # marks times, to which --timezone applies
WRITES_TABLE, WRITES_PAGE, WRITES_FILE = Writes("table"), Writes("web page"), Writes(None)
WRITES_NETWORK, WRITES_MODEL = Writes("network"), Writes("model")

NetworkFile = Annotated[Path, typer.Argument(help="A network made by `geoengine build`.")]
ModelFile = Annotated[Path | None, typer.Option(help="A model made by `geoengine train`.")]
RainFile = Annotated[Path | None, typer.Option(help="A table of rain."), SIDE_TABLE]
RainLabel = Annotated[
    str | None,
    typer.Option(metavar="start|end", help="Whether a rain row's time starts or ends its period."),
]
Depart = Annotated[
    str | None, typer.Option(metavar="TIME", help="Such as '2024-09-02 08:15'."), MOMENT
]
Arrive = Annotated[
    str | None, typer.Option(metavar="TIME", help="Arrive by this time instead."), MOMENT
]
Shortest = Annotated[bool, typer.Option("--shortest", help="Least distance, not least time.")]
SnapRadius = Annotated[float, typer.Option(help="How far a place may be from a road.")]
Threads = Annotated[int | None, typer.Option(help="By default, one for each core.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_TABLE_OUTPUT = typer.Option("--output", "-o", help="The table to write: .csv, .parquet, .xlsx...")
TableOutput = Annotated[Path, _TABLE_OUTPUT, WRITES_TABLE]
MaybeTableOutput = Annotated[Path | None, _TABLE_OUTPUT, WRITES_TABLE]
MapOutput = Annotated[
    Path | None, typer.Option("--map", help="Also write a map, as HTML."), WRITES_PAGE
]
