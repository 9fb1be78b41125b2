"""The ``train`` and ``evaluate`` commands."""

import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoengine.cli.options import (
    TABLE,
    WRITES_FILE,
    WRITES_MODEL,
    MaybeTableOutput,
    NetworkFile,
    RainFile,
    RainLabel,
)
from geoengine.cli.reading import Reading
from geoengine.errors import InputError

if TYPE_CHECKING:
    from geoengine.conditions.rain import Rain
    from geoengine.network.network import Network

_SHARED_BY = 3  # as in `TravelTimeModel.fit`, which loads too much to import for help

Sources = Annotated[
    list[Path],
    typer.Argument(help="Folders made by `geoengine match`, or tables of trips or fares."),
    TABLE,
]
ModelOutput = Annotated[
    Path, typer.Option("--output", "-o", help="The model file to write."), WRITES_MODEL
]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="Use trips from this date on.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="Use trips before this date.")]
Holidays = Annotated[
    list[str] | None,
    typer.Option("--holidays", "--holiday", metavar="DATES", help="Further holidays."),
]
PublicHolidays = Annotated[bool, typer.Option(help="Count the country's holidays too.")]
LeaveOut = Annotated[list[str] | None, typer.Option(metavar="DATES", help="Dates not to use.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same model.")]


def train(
    network: NetworkFile,
    trips: Sources,
    output: ModelOutput,
    *,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    since: Since = None,
    until: Until = None,
    holidays: Holidays = None,
    public_holidays: PublicHolidays = True,
    leave_out: LeaveOut = None,
    update: Annotated[
        Path | None, typer.Option(metavar="OLD.model", help="Add these later trips to a model.")
    ] = None,
    shared_by: Annotated[
        int, typer.Option(help="Keep only stretches that this many trips share.")
    ] = _SHARED_BY,
    seed: Seed = 0,
    read: Reading,
) -> None:
    """Learn travel times from matches, trips or fares. Separate several dates with commas."""
    from geoengine.traveltime.model import TravelTimeModel

    roads, sources, weather = _read(network, trips, rain, rain_label, read)
    if update is not None:
        if holidays or not public_holidays or shared_by != _SHARED_BY:
            raise InputError("--update: keeps the old model's holidays and --shared-by")
        old = TravelTimeModel.load(update, roads)
        model = old.update(
            sources, rain=weather, since=since, until=until, leave_out=_dates(leave_out), seed=seed
        )
        model.save(output)
        print(model.report)
        return
    model = TravelTimeModel.fit(
        roads,
        sources,
        rain=weather,
        since=since,
        until=until,
        holidays=_dates(holidays),
        public_holidays=public_holidays,
        leave_out=_dates(leave_out),
        shared_by=shared_by,
        seed=seed,
        progress=True,
    )
    model.save(output)
    print(model.report)


def evaluate(
    network: NetworkFile,
    trips: Sources,
    *,
    output: MaybeTableOutput = None,
    chart: Annotated[
        Path | None,
        typer.Option(help="The chart to write. Default: named as the table, or evaluation.png."),
        WRITES_FILE,
    ] = None,
    older: Annotated[
        list[Path] | None,
        typer.Option("--older", "--model", help="A saved model to score as well. Repeatable."),
    ] = None,
    train: Annotated[
        bool, typer.Option(help="Without training, score only the saved models.")
    ] = True,
    save: Annotated[
        Path | None, typer.Option(help="Write the model that was trained."), WRITES_MODEL
    ] = None,
    test_from: Annotated[
        str | None, typer.Option(metavar="DATE", help="Test from then on. Default: the last fifth.")
    ] = None,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    since: Since = None,
    until: Until = None,
    holidays: Holidays = None,
    public_holidays: PublicHolidays = True,
    leave_out: LeaveOut = None,
    seed: Seed = 0,
    read: Reading,
) -> None:
    """Train on the earlier trips, and score each method on the later ones."""
    from geoengine.tables.write import write_table
    from geoengine.traveltime import evaluation
    from geoengine.traveltime.model import TravelTimeModel

    if not train and (save or not older):
        raise InputError("--no-train: needs a --model to score, and leaves nothing to --save")
    chart = chart or _unused((output or Path("evaluation")).with_suffix(".png"))
    evaluation.check_chart_path(chart)
    roads, sources, weather = _read(network, trips, rain, rain_label, read)
    for note in weather.notes if weather else ():
        print(note, file=sys.stderr)
    result = evaluation.evaluate(
        roads,
        sources,
        rain=weather,
        test_from=test_from,
        older={
            "older model" if len(older or ()) == 1 else str(path): TravelTimeModel.load(path, roads)
            for path in older or ()
        },
        train=train,
        since=since,
        until=until,
        holidays=_dates(holidays),
        public_holidays=public_holidays,
        leave_out=_dates(leave_out),
        seed=seed,
        progress=True,
    )
    print(result)
    if output is not None:
        write_table(result.table, output)
    if save is not None:
        result.model.save(save)
    result.chart(chart)
    print(f"\nChart: {chart}")


def _read(
    network: Path, trips: list[Path], rain: Path | None, label: str | None, read: Reading
) -> tuple["Network", list[Any], "Rain | None"]:
    from geoengine.conditions.rain import Rain
    from geoengine.network.network import Network
    from geoengine.tables.trips import read_trips

    roads = Network.load(network)
    sources = [path if path.is_dir() else read.table(read_trips, path) for path in trips]
    table = read.rain(rain, label)
    if table is None:
        return roads, sources, None
    with warnings.catch_warnings(action="ignore"):  # the commands print the notes themselves
        return roads, sources, Rain.of(table, roads, name=str(rain))


def _dates(given: list[str] | None) -> list[str]:
    return [date for each in given or () for date in each.split(",")]


def _unused(path: Path) -> Path:
    """Return a name that replaces nothing, for a file that the user did not name."""
    free, number = path, 1
    while free.exists():
        number += 1
        free = path.with_stem(f"{path.stem}-{number}")
    return free
