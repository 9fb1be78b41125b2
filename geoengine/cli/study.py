"""The ``study`` commands: one for each study, under its name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

import geoengine as ge
from geoengine.cli.command import save_map, with_options_of
from geoengine.cli.options import (
    MOMENT,
    SIDE_TABLE,
    TABLE,
    MapOutput,
    MaybeTableOutput,
    NetworkFile,
    RainFile,
    RainLabel,
    Threads,
)
from geoengine.cli.planning import Planning, chosen_links, parse_place, steady_rain, with_planner
from geoengine.cli.reading import Reading
from geoengine.errors import InputError

if TYPE_CHECKING:
    from geoengine.studies import Study

study = typer.Typer(
    help="Run a network study, print its top rows, and save it or its map.",
    context_settings={"token_normalize_func": lambda name: name.replace("_", "-")},  # as in Python
)

_SHOWN_ROWS, _SHOWN_COLUMNS = 10, 8
_WHEN = "Which passes"

MatchFolder = Annotated[Path, typer.Argument(help="A folder made by `geoengine match`.")]
OdFile = Annotated[Path, typer.Argument(help="Pairs of places or zones, with their trips."), TABLE]
By = Annotated[str | None, typer.Option(metavar="link|street", help="What a row stands for.")]
Period = Annotated[str | None, typer.Option(help="Such as 15min, 1h or 1d; or none for one row.")]
Fold = Annotated[str | None, typer.Option(metavar="day|week", help="Pool the days or the weeks.")]
MinPasses = Annotated[int | None, typer.Option(help="With fewer, a figure is left blank.")]
Days = Annotated[
    str | None,
    typer.Option(help="weekdays, weekends, holidays, or Tue,Wed.", rich_help_panel=_WHEN),
]
Hours = Annotated[str | None, typer.Option(help="Such as 7-9:30.", rich_help_panel=_WHEN)]
Zones = Annotated[Path | None, typer.Option(help="A GIS file of zones."), SIDE_TABLE]
ZoneId = Annotated[str | None, typer.Option(help="The column that names a zone.")]
Trips = Annotated[str | None, typer.Option(help="The column of counts. Default: trips.")]
Depart = Annotated[str | None, typer.Option(metavar="TIME", help="When the trips leave."), MOMENT]


class _Traces(NamedTuple):
    """A match, which of its passes to take, and where the result goes."""

    matched: "ge.Matched"
    selection: dict[str, Any]
    output: Path | None
    map_file: Path | None

    def run(self, name: str, *given: Any, **options: Any) -> None:
        found = getattr(ge.studies, name)(self.matched, *given, **_given(options | self.selection))
        _finish(found, self.output, self.map_file)


def _traces(
    network: NetworkFile,
    *,
    matched: MatchFolder,
    output: MaybeTableOutput = None,
    map_file: MapOutput = None,
    since: Annotated[
        str | None, typer.Option(help="From this time.", rich_help_panel=_WHEN), MOMENT
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="Before this time.", rich_help_panel=_WHEN), MOMENT
    ] = None,
    days: Days = None,
    hours: Hours = None,
    vacant: Annotated[
        bool, typer.Option("--vacant", help="Also use vacant vehicles.", rich_help_panel=_WHEN)
    ] = False,
    max_gap_s: Annotated[
        float | None, typer.Option(help="The longest step between fixes.", rich_help_panel=_WHEN)
    ] = None,
) -> _Traces:
    selection = {"since": since, "until": until, "vacant": vacant, "max_gap_s": max_gap_s}
    found = ge.Matched.load(matched, ge.Network.load(network))
    return _Traces(found, selection | _days_and_hours(days, hours), output, map_file)


with_traces = with_options_of(_traces)


@study.command()
@with_traces
def link_speeds(
    traces: _Traces,
    *,
    period: Period = None,
    fold: Fold = None,
    by: By = None,
    min_passes: MinPasses = None,
) -> None:
    """Find the observed speed on each link, by the hour unless told."""
    traces.run("link_speeds", period=period, fold=fold, by=by, min_passes=min_passes)


@study.command()
@with_traces
def reliability(
    traces: _Traces,
    *,
    period: Period = None,
    fold: Fold = None,
    by: By = None,
    min_passes: MinPasses = None,
) -> None:
    """Find how far each link's travel time can be relied on."""
    traces.run("reliability", period=period, fold=fold, by=by, min_passes=min_passes)


@study.command()
@with_traces
def bottlenecks(
    traces: _Traces,
    *,
    period: Period = None,
    fold: Fold = None,
    by: By = None,
    min_passes: MinPasses = None,
    fleet_share: Annotated[
        float | None, typer.Option(help="The traced share of traffic, such as 0.05.")
    ] = None,
) -> None:
    """Rank the links by the time lost on them."""
    traces.run(
        "bottlenecks",
        period=period,
        fold=fold,
        by=by,
        min_passes=min_passes,
        fleet_share=fleet_share,
    )


@study.command()
@with_traces
def junction_delays(
    traces: _Traces, *, period: Period = None, fold: Fold = None, min_passes: MinPasses = None
) -> None:
    """Rank the turns at junctions by their delay."""
    traces.run("junction_delays", period=period, fold=fold, min_passes=min_passes)


@study.command()
@with_traces
def rain_effect(
    traces: _Traces,
    *,
    rain: Annotated[Path, typer.Option(help="The rain that fell."), TABLE],
    rain_label: RainLabel = None,
    wet_mm_h: Annotated[
        float | None, typer.Option(help="The least rain that is wet. Default: 1.")
    ] = None,
    by: By = None,
    min_passes: MinPasses = None,
    read: Reading,
) -> None:
    """Find how much longer each link takes in rain."""
    traces.run(
        "rain_effect", read.rain(rain, rain_label), wet_mm_h=wet_mm_h, by=by, min_passes=min_passes
    )


@study.command()
@with_traces
def compare(
    traces: _Traces,
    matched: MatchFolder,  # noqa: ARG001  (named here to come first)
    after: Annotated[
        Path | None, typer.Argument(help="A later match, or else give --split.")
    ] = None,
    *,
    split: Annotated[
        str | None, typer.Option(metavar="TIME", help="When 'after' starts."), MOMENT
    ] = None,
    rain: RainFile = None,
    rain_label: RainLabel = None,
    period: Period = None,
    fold: Fold = None,
    by: By = None,
    min_passes: MinPasses = None,
    false_discovery_rate: Annotated[float | None, typer.Option(help="Default: 0.05.")] = None,
    read: Reading,
) -> None:
    """Find the links whose travel time clearly changed, before against after."""
    later = None if after is None else ge.Matched.load(after, traces.matched.network)
    traces.run(
        "compare", later, split=split, rain=read.rain(rain, rain_label), period=period, fold=fold,
        by=by, min_passes=min_passes, false_discovery_rate=false_discovery_rate,
    )  # fmt: skip


@study.command()
@with_traces
def corridor(
    traces: _Traces,
    *,
    origin: Annotated[str, typer.Option("--from", metavar="PLACE", help="Where it starts.")],
    destination: Annotated[str, typer.Option("--to", metavar="PLACE", help="Where it ends.")],
    via: Annotated[str | None, typer.Option(metavar="PLACE", help="A place on it.")] = None,
    period: Period = None,
    fold: Fold = None,
    min_passes: MinPasses = None,
) -> None:
    """Find the observed times and reliability between two places."""
    network = traces.matched.network
    ends = parse_place(origin, "--from", network), parse_place(destination, "--to", network)
    passed = None if via is None else parse_place(via, "--via", network)
    traces.run("corridor", *ends, via=passed, period=period, fold=fold, min_passes=min_passes)


@study.command()
@with_traces
def od_table(
    traces: _Traces,
    *,
    zones: Zones = None,
    zone_id: ZoneId = None,
    cell_m: Annotated[
        float | None,
        typer.Option(help="With no zones, the size of a grid's squares. Default: 1000."),
    ] = None,
    period: Period = None,
    fold: Fold = None,
    read: Reading,
) -> None:
    """Count the trips between each two zones."""
    if zones is not None and cell_m is not None:
        raise InputError("give --zones or --cell-m, not both")
    areas = read_zones(zones, read)
    if areas is None:
        areas = ge.studies.grid_zones(traces.matched.network, **_given({"cell_m": cell_m}))
    traces.run("od_table", areas, zone_id=zone_id, period=period, fold=fold)


@study.command()
def learned_speeds(
    network: NetworkFile,
    model: Annotated[Path, typer.Argument(help="A model made by `geoengine train`.")],
    *,
    output: MaybeTableOutput = None,
    map_file: MapOutput = None,
    days: Days = None,
    hours: Hours = None,
    period: Period = None,
    fold: Fold = None,
    by: By = None,
    rain_mm_h: Annotated[float | None, typer.Option(help="Steady rain. Default: dry.")] = None,
) -> None:
    """List a model's speed on each link, by the hour of a working day unless told."""
    roads = ge.Network.load(network)
    options: dict[str, Any] = {"period": period, "fold": fold, "by": by, "rain_mm_h": rain_mm_h}
    options = _given(options | _days_and_hours(days, hours))
    _finish(ge.TravelTimeModel.load(model, roads).link_speeds(roads, **options), output, map_file)


@study.command()
@with_planner
def accessibility(
    planning: Planning,
    places: Annotated[Path, typer.Argument(help="The places to reach."), TABLE],
    *,
    output: MaybeTableOutput = None,
    map_file: MapOutput = None,
    minutes: Annotated[str, typer.Option(metavar="M,M,...", help="The limits.")] = "10",
    weight: Annotated[str | None, typer.Option(help="A column to add up, such as jobs.")] = None,
    origins: Annotated[Path | None, typer.Option(help="Default: every node."), TABLE] = None,
    depart: Annotated[
        list[str] | None, typer.Option(metavar="TIME", help="Repeatable."), MOMENT
    ] = None,
    also: Annotated[
        list[Path] | None,
        typer.Option(help="A bike or walk network, as a further mode. Repeatable."),
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Follow the clock along each route.")
    ] = False,
    threads: Threads = None,
    read: Reading,
) -> None:
    """Count the places within some minutes of every node."""
    try:
        limits = [float(each) for each in minutes.split(",")]
    except ValueError:
        raise InputError(f"--minutes: expected numbers such as 5,10, not {minutes!r}") from None
    others = [ge.Planner(ge.Network.load(path)) for path in also or ()]
    found = ge.studies.accessibility(
        [planning.planner, *others] if others else planning.planner,
        read.table(ge.read_places, places),
        minutes=limits,
        weight=weight,
        origins=None if origins is None else read.table(ge.read_places, origins),
        depart=depart or None,
        rain_mm_h=steady_rain(planning),
        exact=exact,
        threads=threads,
    )
    _finish(found, output, map_file)


class _Flows(NamedTuple):
    """A planner, an origin-destination table with its options, and where the result goes."""

    planner: "ge.Planner"
    od: Any
    options: dict[str, Any]
    output: Path | None
    map_file: Path | None

    def run(self, name: str, **options: Any) -> None:
        found = getattr(ge.studies, name)(self.planner, self.od, **_given(options | self.options))
        _finish(found, self.output, self.map_file)


@with_planner
def _flows(
    planning: Planning,
    *,
    od: OdFile,
    output: MaybeTableOutput = None,
    map_file: MapOutput = None,
    trips: Trips = None,
    zones: Zones = None,
    zone_id: ZoneId = None,
    depart: Depart = None,
    read: Reading,
) -> _Flows:
    from geoengine.tables.pairs import read_pairs, read_zone_pairs

    options = {
        "trips": trips,
        "zones": read_zones(zones, read),
        "zone_id": zone_id,
        "depart": depart,
    }
    options["rain_mm_h"] = steady_rain(planning)
    table = (
        read.table(read_zone_pairs, od, counts=trips or "trips")
        if zones
        else read.table(read_pairs, od)
    )
    return _Flows(planning.planner, table, options, output, map_file)


with_flows = with_options_of(_flows)


@study.command()
@with_flows
def link_loads(flows: _Flows, *, by: By = None) -> None:
    """Put a table's trips on their fastest routes, and count those on each link."""
    flows.run("link_loads", by=by)


@study.command()
@with_flows
def closure_impact(
    flows: _Flows,
    *,
    closed: Annotated[
        list[str],
        typer.Option(metavar="ROADS", help="The closure to study, written as for --close."),
        SIDE_TABLE,
    ],
    by: Annotated[
        str | None, typer.Option(metavar="link|street|pair", help="What a row stands for.")
    ] = None,
    read: Reading,
) -> None:
    """Find what closing some roads does to a table's trips."""
    flows.run(
        "closure_impact",
        closed=chosen_links(flows.planner.network, closed, "--closed", read),
        by=by,
    )


@study.command()
@with_flows
def critical_links(
    flows: _Flows,
    *,
    top: Annotated[int, typer.Option(help="How many of the busiest to close.")] = 100,
    by: By = None,
    threads: Threads = None,
) -> None:
    """Find what closing each of the busiest roads would cost."""
    flows.run("critical_links", top=top, by=by, threads=threads)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Leave what was not given to the study's own default."""
    given = {name: value for name, value in options.items() if value is not None}
    return given | {"period": None} if given.get("period") == "none" else given


def _days_and_hours(days: str | None, hours: str | None) -> dict[str, Any]:
    def hour(text: str) -> float:
        whole, _, minutes = text.partition(":")
        return float(whole) + int(minutes or 0) / 60

    try:
        span = None if hours is None else tuple(map(hour, hours.replace(",", "-").split("-")))
    except ValueError:
        raise InputError(
            f"--hours: expected a start and an end, such as 7-9:30, not {hours!r}"
        ) from None
    return {"days": None if days is None else days.split(","), "hours": span}


def read_zones(path: Path | None, read: Reading) -> Any:
    """Return the table of --zones, or None where there is none."""
    from geoengine.tables.features import read_features

    return None if path is None else read.table(read_features, path)


def _finish(found: "Study", output: Path | None, map_file: Path | None) -> None:
    """Save a study and its map, and print its figures and first rows."""
    from geoengine.studies.passes import listed
    from geoengine.studies.zones import ENDS
    from geoengine.words import counted, noun_for, rounded

    if output is not None:
        found.save(output)
    save_map(found, map_file)
    assert found.about is not None
    about, top = (
        found.about,
        found.head(_SHOWN_ROWS).drop(columns=["geometry", *ENDS], errors="ignore"),
    )
    print(f"{about.title}: {about.subtitle}")
    for what, value in about.totals.items():
        print(f"  {rounded(value)} {noun_for(value, what)}")
    if len(top):
        print(top.iloc[:, :_SHOWN_COLUMNS].to_string(index=False, na_rep="-", float_format=rounded))
    print(
        *filter(None, about.notes),
        *[f"Left out: {listed(about.left_out)}"] * bool(about.left_out),
        sep="\n",
    )
    rows = counted(len(found), "rows")
    print(f"Wrote {rows} to {output}" if output else f"{rows} in all; -o FILE saves them")
