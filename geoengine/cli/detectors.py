"""The ``detectors`` commands: check, repair, forecast, state, now and evaluate."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoengine.cli.reading import rain_table, with_read_options
from geoengine.cli.traveltime import RainFile, RainLabel
from geoengine.errors import InputError
from geoengine.storage import refuse_overwrite

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.detectors.table import Detectors

detectors = typer.Typer(help="Repair, forecast and classify road detectors' readings.")


def _option(kind: Any, text: str, *flags: str, panel: str | None = None, **more: Any) -> Any:
    return Annotated[kind, typer.Option(*flags, help=text, rich_help_panel=panel, **more)]


Output = Annotated[Path, typer.Option("--output", "-o", help="The table to write.")]
MaybeOutput = Annotated[Path | None, typer.Option("--output", "-o", help="The table to write.")]
MapFile = Annotated[Path | None, typer.Option("--map", help="Write a map to this HTML file.")]
ModelFile = Annotated[Path | None, typer.Option(help="Use this saved model; do not train.")]
SaveModel = Annotated[Path | None, typer.Option(help="Also save the model that is trained.")]
Form = Annotated[str | None, typer.Option(help="full (the default), or paper for as published.")]
Effort = Annotated[float | None, typer.Option(help="Scales the length of training. Default: 1.")]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same model.")]
Now = Annotated[str | None, typer.Option(metavar="TIME", help="Use only what had arrived by then.")]

_PANEL = "Reading detectors"
_TABLE_OPTIONS = {
    "sites": _option(Path | None, "Their positions, if in a file of their own.", panel=_PANEL),
    "network": _option(Path | None, "A network to attach them to.", panel=_PANEL),
    "id_columns": _option(str | None, "Columns that together are the id: A,B.", panel=_PANEL),
    "quantity": _option(str | None, "flow, speed_kph or occupancy, alone.", panel=_PANEL),
    "start": _option(str | None, "The first time of a table with no time column.", panel=_PANEL),
    "period": _option(str | None, "The step between readings, such as 5min.", panel=_PANEL),
    "states": _option(list[str] | None, "A label's meaning, as in 3=congested.", panel=_PANEL),
    "resample": _option(str | None, "Join periods into longer ones, such as 15min.", panel=_PANEL),
}
_WRITTEN = ("output", "map_file", "save_model")


def _command(command: Callable[..., None]) -> Callable[..., None]:
    """Register a command whose first parameter, `Detectors`, is read from the files it is given."""
    own = list(inspect.signature(command).parameters.values())[1:]
    kind = inspect.Parameter.KEYWORD_ONLY
    file = Annotated[Path, typer.Argument(help="Long, wide, or a row per day.")]
    parameters = [
        inspect.Parameter("readings", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=file),
        *own,
        *(
            inspect.Parameter(n, kind, default=None, annotation=a)
            for n, a in _TABLE_OPTIONS.items()
        ),
        inspect.Parameter("read", kind),
    ]

    @functools.wraps(command)
    def run(readings: Path, read: dict[str, Any], **arguments: Any) -> None:
        _check_outputs({"readings": readings, **arguments})
        given = {name: arguments.pop(name) for name in _TABLE_OPTIONS}
        command(_read(readings, read, **given), **arguments)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return detectors.command()(with_read_options(run))


@_command
def check(table: "Detectors", *, output: MaybeOutput = None, map_file: MapFile = None) -> None:
    """Count faulty readings and list sites that are off the roads. -o writes the sites."""
    print(table.summary())
    if table.sites["lon"].count() >= 3:
        print(f"Moran's I of {table.quantities[0]}: {table.moran_i():.2f}")
    _write(table.sites, output)
    _draw(table, map_file)


@_command
def repair(
    table: "Detectors",
    *,
    output: Output,
    map_file: MapFile = None,
    model: ModelFile = None,
    save_model: SaveModel = None,
    form: Form = None,
    effort: Effort = None,
    seed: Seed = None,
) -> None:
    """Fill an archive's gaps and faults with RU-Net, and mark what was filled."""
    from geoengine.detectors.repair import Repairer

    print(table.summary())
    repaired = _model(
        Repairer, table, model, save_model, form=form, effort=effort, seed=seed
    ).repair(table)
    readings = repaired.readings
    print(f"Repaired {readings['repaired'].sum():,} of {len(readings):,} rows")
    _write(readings, output)
    _draw(repaired, map_file)


@_command
def forecast(
    table: "Detectors",
    *,
    output: Output,
    now: Now = None,
    backtest_from: Annotated[
        str | None, typer.Option(metavar="TIME", help="Forecast every period from then on.")
    ] = None,
    ahead_min: Annotated[float | None, typer.Option(help="How far ahead to backtest.")] = None,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    model: ModelFile = None,
    save_model: SaveModel = None,
    k: Annotated[int | None, typer.Option(help="How many nearest detectors to read.")] = None,
    form: Form = None,
    effort: Effort = None,
    seed: Seed = None,
) -> None:
    """Forecast the next hour with KNN-LSTM: flow, unless --quantity names another."""
    from geoengine.detectors.forecast import Forecaster
    from geoengine.learning.metrics import error_scores

    if now and backtest_from:
        raise InputError("give --now or --backtest-from, not both")
    if ahead_min is not None and not backtest_from:
        raise InputError("--ahead-min: goes with --backtest-from; a forecast gives the whole hour")
    weather, past = rain_table(rain, rain_label), table.between(end=now or backtest_from)
    options = {"k": k, "form": form, "effort": effort, "seed": seed}
    forecaster = _model(
        Forecaster, past, model, save_model, rain=None if model else weather, **options
    )
    print(f"Forecast of {forecaster.quantity}, from each detector and its {forecaster.k} nearest")
    if not backtest_from:
        _write(forecaster.predict(table, now=now, rain=weather), output)
        return
    found = forecaster.backtest(table, start=backtest_from, ahead_min=ahead_min, rain=weather)
    scores = error_scores(found["observed"].to_numpy(), found["forecast"].to_numpy())
    print("MAE {mae:.3g}, RMSE {rmse:.3g}, MAPE {mape:.1%} where not 0".format(**scores))
    _write(found, output)


@_command
def state(
    table: "Detectors",
    *,
    output: Output,
    mode: Annotated[str | None, typer.Option(help="nearest or weighted.")] = None,
    model: ModelFile = None,
    save_model: SaveModel = None,
    form: Form = None,
    effort: Effort = None,
    seed: Seed = None,
) -> None:
    """Call each reading free, slow or congested, learning from a state column if there is one."""
    from geoengine.detectors.model import choice
    from geoengine.detectors.state import MODES, StateClassifier

    choice(mode or MODES[0], MODES, "--mode")
    classifier = _model(
        StateClassifier, table, model, save_model, form=form, effort=effort, seed=seed
    )
    found = classifier.predict(table, mode=mode)
    shares = found["state"].value_counts(normalize=True, sort=False)
    source = "Learned from labels" if classifier.labelled else "Derived from clusters"
    print(f"{source}: " + ", ".join(f"{share:.1%} {name}" for name, share in shares.items()))
    _write(found, output)


@_command
def now(
    table: "Detectors",
    *,
    now: Now = None,
    output: MaybeOutput = None,
    map_file: MapFile = None,
    ahead_min: Annotated[float, typer.Option(help="How far ahead to forecast.")] = 15,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    model: ModelFile = None,
    save_model: SaveModel = None,
    effort: Effort = None,
    seed: Seed = None,
) -> None:
    """Repair, forecast and classify every detector at one moment, by default the latest."""
    from geoengine.detectors.monitor import Monitor

    weather, options = rain_table(rain, rain_label), {"effort": effort, "seed": seed}
    monitor = _model(
        Monitor,
        table.between(end=now),
        model,
        save_model,
        rain=None if model else weather,
        **options,
    )
    snapshot = monitor.step(table, now, ahead_min=ahead_min, rain=weather)
    print(snapshot.summary())
    _write(snapshot.table, output)
    _draw(snapshot, map_file)


@_command
def evaluate(
    table: "Detectors",
    *,
    task: Annotated[
        list[str] | None, typer.Option(help="repair, forecast or state. Default: all that apply.")
    ] = None,
    output: MaybeOutput = None,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    effort: Effort = None,
    seed: Seed = None,
) -> None:
    """Train on the first four fifths, and score the rest beside the papers and simple methods."""
    import pandas as pd

    from geoengine.detectors import evaluation
    from geoengine.detectors.model import choice

    jobs: dict[str, Callable[..., pd.DataFrame]] = {
        "repair": evaluation.evaluate_repair,
        "forecast": functools.partial(
            evaluation.evaluate_forecast, rain=rain_table(rain, rain_label)
        ),
        "state": evaluation.evaluate_states,
    }
    tasks = task or [name for name in jobs if name != "state" or table.panel.states is not None]
    for name in tasks:
        choice(name, tuple(jobs), "--task")
    if rain and "forecast" not in tasks:
        raise InputError("--rain: only forecasts use it")
    scores = {}
    for name in tasks:
        scores[name] = jobs[name](table, progress=True, **_given(effort=effort, seed=seed))
        print(f"\n{name.capitalize()}\n{scores[name].round(3).to_string(index=False, na_rep='')}")
    print("\nScores count known readings only, and MAPE leaves out zeros.")
    _write(pd.concat(scores, names=["task"]).reset_index(level=0), output)


def _read(
    readings: Path,
    read: dict[str, Any],
    *,
    network: Path | None,
    id_columns: str | None,
    period: str | None,
    states: list[str] | None,
    resample: str | None,
    **layout: Any,
) -> "Detectors":
    from geoengine.detectors.table import Detectors
    from geoengine.network.network import Network
    from geoengine.tables.detectors import read_detectors

    if any("=" not in pair for pair in states or ()):
        raise InputError("--states: each needs an equals sign, as in 3=congested")
    roads = None if network is None else Network.load(network)
    tables = read_detectors(
        readings,
        id_columns=id_columns.split(",") if id_columns else None,
        period=period if layout["start"] else None,
        states=dict(pair.split("=", 1) for pair in states or ()),
        **layout,
        **read,
    )
    table = Detectors(*tables, network=roads, timezone=read.get("timezone"), period=period)
    return table.resample(resample) if resample else table


def _check_outputs(arguments: dict[str, Any]) -> None:
    """Fail before training, not after it."""
    from geoengine.tables.write import table_format

    paths = {name: path for name, path in arguments.items() if isinstance(path, Path)}
    written = [paths.pop(name) for name in _WRITTEN if name in paths]
    if len({path.resolve() for path in written}) < len(written):
        raise InputError("two outputs have the same name")
    for path in written:
        refuse_overwrite(path, paths.values())
        if path.is_dir():
            raise InputError(f"{path}: is a folder; name a file to write")
    if arguments.get("output"):
        table_format(arguments["output"])


def _model(
    kind: Any, table: "Detectors", saved: Path | None, save: Path | None, **options: Any
) -> Any:
    options = _given(**options)
    if saved is not None:
        for name in [*options, *["save-model"] * (save is not None)]:
            raise InputError(f"--{name}: is for training, and --model is already trained")
        return kind.load(saved)
    model = kind.fit(table, progress=True, **options)
    if save is not None:
        model.save(save)
    return model


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _write(frame: "pd.DataFrame", path: Path | None) -> None:
    from geoengine.tables.write import write_table

    if path is not None:
        write_table(frame, path)
        print(f"Wrote {path}")


def _draw(result: Any, path: Path | None) -> None:
    if path is not None:
        from geoengine.maps.page import save_map

        save_map(result.explore(), path)
        print(f"Map: {path}")
