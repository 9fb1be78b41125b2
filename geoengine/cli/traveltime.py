"""The ``train``, ``evaluate`` and ``carry`` commands."""

import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoengine.cli.reading import with_read_options
from geoengine.errors import InputError
from geoengine.storage import refuse_overwrite

if TYPE_CHECKING:
    from geoengine.conditions.rain import Rain
    from geoengine.network.network import Network

NetworkFile = Annotated[Path, typer.Argument(help="A network made by `geoengine build`.")]
Sources = Annotated[
    list[Path],
    typer.Argument(help="Folders made by `geoengine match`, or tables of trips with their links."),
]
ModelOutput = Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")]
RainFile = Annotated[Path | None, typer.Option(help="The rain that fell on those days.")]
RainLabel = Annotated[
    str | None,
    typer.Option(metavar="start|end", help="Whether a rain row's time starts or ends its period."),
]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="Use trips from this date on.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="Use trips before this date.")]
Holidays = Annotated[
    list[str] | None,
    typer.Option("--holidays", "--holiday", metavar="DATES", help="Dates that count as Sundays."),
]
PublicHolidays = Annotated[bool, typer.Option(help="Count the country's holidays as Sundays too.")]
LeaveOut = Annotated[list[str] | None, typer.Option(metavar="DATES", help="Dates not to use.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same model.")]

_TRIP_ROLES = {"trip_id", "depart", "links", "duration_s"}


@with_read_options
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
    seed: Seed = 0,
    read: dict[str, Any],
) -> None:
    """Learn travel times from matched traces or trips. Separate several dates with commas."""
    from geoengine.traveltime.model import TravelTimeModel

    _check_output(output, [network, rain, *trips])
    roads, sources, weather = _read(network, trips, rain, rain_label, read)
    model = TravelTimeModel.fit(
        roads,
        sources,
        rain=weather,
        since=since,
        until=until,
        holidays=_dates(holidays),
        public_holidays=public_holidays,
        leave_out=_dates(leave_out),
        seed=seed,
        progress=True,
    )
    model.save(output)
    print(model.report)


@with_read_options
def evaluate(
    network: NetworkFile,
    trips: Sources,
    *,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write the scores to this table.")
    ] = None,
    chart: Annotated[
        Path | None,
        typer.Option(help="The chart to write. Default: named as the table, or evaluation.png."),
    ] = None,
    older: Annotated[
        Path | None, typer.Option("--older", "--model", help="An older model to score as well.")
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
    read: dict[str, Any],
) -> None:
    """Train on the earlier trips, and score each method on the later ones."""
    from geoengine.tables.write import table_format, write_table
    from geoengine.traveltime import evaluation
    from geoengine.traveltime.model import TravelTimeModel

    inputs = [network, rain, older, *trips]
    if output is not None:
        table_format(output)
        _check_output(output, inputs)
    chart = chart or _unused((output or Path("evaluation")).with_suffix(".png"))
    evaluation.check_chart_path(chart)
    _check_output(chart, inputs)
    roads, sources, weather = _read(network, trips, rain, rain_label, read)
    for note in weather.notes if weather else ():
        print(note, file=sys.stderr)
    result = evaluation.evaluate(
        roads,
        sources,
        rain=weather,
        test_from=test_from,
        older=None if older is None else TravelTimeModel.load(older, roads),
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
    result.chart(chart)
    print(f"\nChart: {chart}")


def carry(
    model: Annotated[Path, typer.Argument(help="A model made by `geoengine train`.")],
    network: Annotated[Path, typer.Argument(help="A newer network of the same city.")],
    output: ModelOutput,
) -> None:
    """Carry a model to a newer extract of its city, and report what carried over."""
    from geoengine.network.network import Network
    from geoengine.traveltime.model import TravelTimeModel

    _check_output(output, [model, network])
    moved, carried = TravelTimeModel.load(model).carry(Network.load(network))
    moved.save(output)
    print(carried)


def _read(
    network: Path, trips: list[Path], rain: Path | None, label: Any, read: dict[str, Any]
) -> tuple["Network", list[Any], "Rain | None"]:
    """Open the inputs. --columns and --units go to the table that has the role they name."""
    from geoengine.conditions.rain import Rain
    from geoengine.network.network import Network
    from geoengine.tables.rain import read_rain
    from geoengine.tables.trips import read_trips

    def options(*, of_trips: bool) -> dict[str, Any]:
        own = {name: value for name, value in read.items() if not (of_trips and name == "crs")}
        for name in {"columns", "units"} & set(read) if rain is not None and tables else ():
            own[name] = {k: v for k, v in read[name].items() if (k in _TRIP_ROLES) == of_trips}
        return own

    tables = [path for path in trips if not path.is_dir()]
    if rain is None and (label or (read and not tables)):
        flag = "rain-label" if label else next(iter(read)).replace("_", "-")
        raise InputError(f"--{flag}: says how to read the rain table, but --rain is not given")
    roads = Network.load(network)
    sources = [read_trips(p, **options(of_trips=True)) if p in tables else p for p in trips]
    if rain is None:
        return roads, sources, None
    table = read_rain(rain, label=label, **options(of_trips=False))
    with warnings.catch_warnings(action="ignore"):  # the commands print the notes themselves
        return roads, sources, Rain.of(table, roads, name=str(rain))


def _dates(given: list[str] | None) -> list[str]:
    return [date for each in given or () for date in each.split(",")]


def _check_output(output: Path, inputs: list[Path | None]) -> None:
    """Fail before training, not after it."""
    inside = [file for each in inputs if each and each.is_dir() for file in each.rglob("*")]
    refuse_overwrite(output, [*inputs, *inside])
    if output.is_dir():
        raise InputError(f"{output}: is a folder; name a file to write")


def _unused(path: Path) -> Path:
    """Return a name that replaces nothing, for a file that the user did not name."""
    free, number = path, 1
    while free.exists():
        number += 1
        free = path.with_stem(f"{path.stem}-{number}")
    return free
