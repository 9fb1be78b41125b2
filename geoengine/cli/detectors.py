"""The ``detectors`` commands: check, repair, forecast, state, now and evaluate."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoengine.cli.command import save_map, save_table, with_options_of
from geoengine.cli.options import (
    MOMENT,
    TABLE,
    WRITES_MODEL,
    MapOutput,
    MaybeTableOutput,
    RainFile,
    RainLabel,
    TableOutput,
)
from geoengine.cli.reading import Reading, meanings
from geoengine.errors import InputError

if TYPE_CHECKING:
    from geoengine.detectors.table import Detectors

detectors = typer.Typer(help="Repair, forecast and classify road detectors' readings.")

TrainedModel = Annotated[Path | None, typer.Option(help="Use this saved model; do not train.")]
SaveModel = Annotated[
    Path | None, typer.Option(help="Also save the model that is trained."), WRITES_MODEL
]
Form = Annotated[str | None, typer.Option(help="full (the default), paper or head.")]
Effort = Annotated[float | None, typer.Option(help="Scales the length of training. Default: 1.")]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same model.")]
Now = Annotated[
    str | None, typer.Option(metavar="TIME", help="Use only what had arrived by then."), MOMENT
]

_option = functools.partial(typer.Option, rich_help_panel="Reading detectors")


def _read(
    readings: Annotated[Path, typer.Argument(help="Long, wide, or a row per day."), TABLE],
    *,
    sites: Annotated[Path | None, _option(help="Their positions, in a file."), TABLE] = None,
    network: Annotated[Path | None, _option(help="A network to attach them to.")] = None,
    id_columns: Annotated[str | None, _option(help="Columns that make the id: A,B.")] = None,
    quantity: Annotated[str | None, _option(help="flow, speed_kph or occupancy, alone.")] = None,
    start: Annotated[str | None, _option(help="The first time, with no time column.")] = None,
    period: Annotated[str | None, _option(help="The step between readings: 5min.")] = None,
    label: Annotated[str | None, _option(help="Whether times start or end periods.")] = None,
    states: Annotated[list[str] | None, _option(help="A label's meaning: 3=congested.")] = None,
    resample: Annotated[str | None, _option(help="Join periods into longer ones: 15min.")] = None,
    country: Annotated[str | None, _option(help="Whose holidays: FI, GB-SCT.")] = None,
    weekend: Annotated[str | None, _option(help="Its days, if not the country's: Fri,Sat.")] = None,
    read: Reading,
) -> "Detectors":
    from geoengine.conditions.calendar import Calendar
    from geoengine.detectors.table import Detectors
    from geoengine.network.network import Network

    roads = None if network is None else Network.load(network)
    tables = read.detectors(
        readings,
        sites,
        id_columns=id_columns.split(",") if id_columns else None,
        quantity=quantity,
        start=start,
        label=label,
        period=period if start else None,
        states=meanings(states, "--states"),
    )
    timezone = read.options(readings).get("timezone")
    table = Detectors(*tables, network=roads, timezone=timezone, period=period)
    if country or weekend:
        calendar = Calendar(country or table.clock.calendar.country, weekend=weekend)
        table = table.with_panel(
            table.panel._replace(clock=replace(table.clock, calendar=calendar))
        )
    return table.resample(resample) if resample else table


def _command(command: Callable[..., None]) -> Callable[..., None]:
    """Register a command whose first parameter, `Detectors`, is read from the files it is given."""
    return detectors.command()(with_options_of(_read)(command))


@_command
def check(
    table: "Detectors", *, output: MaybeTableOutput = None, map_file: MapOutput = None
) -> None:
    """Count faulty readings and list sites that are off the roads. -o writes the sites."""
    print(table.summary())
    if table.sites["lon"].count() >= 3:
        print(f"Moran's I of {table.quantities[0]}: {table.moran_i():.2f}")
    save_table(table.sites, output)
    save_map(table, map_file)


@_command
def repair(
    table: "Detectors",
    *,
    output: TableOutput,
    map_file: MapOutput = None,
    model: TrainedModel = None,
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
    save_table(readings, output)
    save_map(repaired, map_file)


@_command
def forecast(
    table: "Detectors",
    *,
    output: TableOutput,
    now: Now = None,
    backtest_from: Annotated[
        str | None, typer.Option(metavar="TIME", help="Forecast every period from then on."), MOMENT
    ] = None,
    ahead_min: Annotated[float | None, typer.Option(help="How far ahead to backtest.")] = None,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    model: TrainedModel = None,
    save_model: SaveModel = None,
    k: Annotated[int | None, typer.Option(help="How many nearest detectors to read.")] = None,
    form: Form = None,
    effort: Effort = None,
    seed: Seed = None,
    read: Reading,
) -> None:
    """Forecast the next hour with KNN-LSTM: flow, unless --quantity names another."""
    from geoengine.detectors.forecast import Forecaster
    from geoengine.learning.metrics import error_scores

    if now and backtest_from:
        raise InputError("give --now or --backtest-from, not both")
    if ahead_min is not None and not backtest_from:
        raise InputError("--ahead-min: goes with --backtest-from; a forecast gives the whole hour")
    weather, past = read.rain(rain, rain_label), table.between(end=now or backtest_from)
    options = {"k": k, "form": form, "effort": effort, "seed": seed}
    forecaster = _model(
        Forecaster, past, model, save_model, rain=None if model else weather, **options
    )
    print(f"Forecast of {forecaster.quantity}, from each detector and its {forecaster.k} nearest")
    if not backtest_from:
        save_table(forecaster.predict(table, now=now, rain=weather), output)
        return
    found = forecaster.backtest(table, start=backtest_from, ahead_min=ahead_min, rain=weather)
    scores = error_scores(found["observed"].to_numpy(), found["forecast"].to_numpy())
    print("MAE {mae:.3g}, RMSE {rmse:.3g}, MAPE {mape:.1%} where not 0".format(**scores))
    save_table(found, output)


@_command
def state(
    table: "Detectors",
    *,
    output: TableOutput,
    mode: Annotated[str | None, typer.Option(help="nearest or weighted.")] = None,
    model: TrainedModel = None,
    save_model: SaveModel = None,
    form: Form = None,
    effort: Effort = None,
    seed: Seed = None,
) -> None:
    """Call each reading free, slow or congested, learning from a state column if there is one."""
    from geoengine.detectors.model import require_one_of
    from geoengine.detectors.state import MODES, StateClassifier

    require_one_of(mode or MODES[0], MODES, "--mode")
    classifier = _model(
        StateClassifier, table, model, save_model, form=form, effort=effort, seed=seed
    )
    found = classifier.predict(table, mode=mode)
    shares = found["state"].value_counts(normalize=True, sort=False)
    source = "Learned from labels" if classifier.labelled else "Derived from clusters"
    print(f"{source}: " + ", ".join(f"{share:.1%} {name}" for name, share in shares.items()))
    save_table(found, output)


@_command
def now(
    table: "Detectors",
    *,
    now: Now = None,
    output: MaybeTableOutput = None,
    map_file: MapOutput = None,
    ahead_min: Annotated[float, typer.Option(help="How far ahead to forecast.")] = 15,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    model: TrainedModel = None,
    save_model: SaveModel = None,
    effort: Effort = None,
    seed: Seed = None,
    read: Reading,
) -> None:
    """Repair, forecast and classify every detector at one moment, by default the latest."""
    from geoengine.detectors.monitor import Monitor

    weather, options = read.rain(rain, rain_label), {"effort": effort, "seed": seed}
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
    save_table(snapshot.table, output)
    save_map(snapshot, map_file)


@_command
def evaluate(
    table: "Detectors",
    *,
    task: Annotated[
        list[str] | None, typer.Option(help="repair, forecast or state. Default: all that apply.")
    ] = None,
    output: MaybeTableOutput = None,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    effort: Effort = None,
    seed: Seed = None,
    read: Reading,
) -> None:
    """Train on the first four fifths, and score the rest beside the papers and simple methods."""
    import pandas as pd

    from geoengine.detectors import evaluation
    from geoengine.detectors.model import require_one_of

    jobs: dict[str, Callable[..., pd.DataFrame]] = {
        "repair": evaluation.evaluate_repair,
        "forecast": functools.partial(
            evaluation.evaluate_forecast, rain=read.rain(rain, rain_label)
        ),
        "state": evaluation.evaluate_states,
    }
    tasks = task or [name for name in jobs if name != "state" or table.panel.states is not None]
    for name in tasks:
        require_one_of(name, tuple(jobs), "--task")
    if rain and "forecast" not in tasks:
        raise InputError("--rain: only forecasts use it")
    scores = {}
    for name in tasks:
        scores[name] = jobs[name](table, progress=True, **_given(effort=effort, seed=seed))
        print(f"\n{name.capitalize()}\n{scores[name].round(3).to_string(index=False, na_rep='')}")
    print("\nScores count known readings only, and MAPE leaves out zeros.")
    save_table(pd.concat(scores, names=["task"]).reset_index(level=0), output)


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
