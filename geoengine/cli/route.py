"""The ``route`` and ``profile`` commands."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoengine.cli.command import save_map
from geoengine.cli.options import Arrive, AsJson, Depart, MapOutput, MaybeTableOutput, Shortest
from geoengine.cli.planning import Planning, parse_place, with_planner
from geoengine.errors import InputError

if TYPE_CHECKING:
    from geoengine.planner.route import Route

_PLACE = "PLACE"
Origin = Annotated[
    str, typer.Option("--from", metavar=_PLACE, help="Where to start: LON,LAT, or a name.")
]
Destination = Annotated[
    str, typer.Option("--to", metavar=_PLACE, help="Where to end. Add ,kerb to arrive on its side.")
]
Probability = Annotated[
    float | None,
    typer.Option(help="With --arrive: leave so as to be on time this often, as in 0.9."),
]

_FAR_SNAP_M = 50


@with_planner
def route(
    planning: Planning,
    *,
    origin: Origin,
    destination: Destination,
    via: Annotated[
        list[str] | None, typer.Option(metavar=_PLACE, help="A stop on the way. Repeatable.")
    ] = None,
    depart: Depart = None,
    arrive: Arrive = None,
    probability: Probability = None,
    shortest: Shortest = False,
    alternatives: Annotated[int, typer.Option(min=0, max=3, help="Other routes to offer.")] = 0,
    steps: Annotated[bool, typer.Option("--steps", help="Also give directions.")] = False,
    as_json: AsJson = False,
    map_file: MapOutput = None,
) -> None:
    """Find the route between two places, and how long it takes."""
    planner = planning.planner
    options: dict[str, Any] = planning.rain | {"shortest": shortest, "arrive": arrive}
    ends = (
        parse_place(origin, "--from", planning.planner.network),
        parse_place(destination, "--to", planning.planner.network),
    )
    if sum(map(bool, (via, alternatives, probability is not None))) > 1:
        raise InputError("give only one of --via, --alternatives and --probability")
    if probability is not None and (arrive is None or depart is not None):
        raise InputError("--probability: goes with --arrive, and not with --depart")

    choices = None
    if alternatives:
        choices = planner.alternatives(*ends, count=alternatives, depart=depart, **options)
        best, others = choices[0], choices[1:]
    elif probability is not None:
        best, others = planner.latest_departure(*ends, probability=probability, **options), ()
    else:
        stops = [parse_place(stop, "--via", planning.planner.network) for stop in via or ()]
        best, others = planner.route(*ends, via=stops, depart=depart, **options), ()

    save_map(choices or best, map_file)
    routes = [best, *others]
    if as_json:
        first, *rest = (each.to_dict() | (_steps_data(each) if steps else {}) for each in routes)
        print(json.dumps(first | ({"alternatives": rest} if alternatives else {})))
        return
    for number, each in enumerate(routes):
        print(f"\nAlternative {number}\n{describe(each)}" if number else describe(each))
        if steps:
            print("", *_steps_text(each), sep="\n")
    if alternatives and not others:
        print("\nNo other route is both different enough and nearly as good.")


@with_planner
def profile(
    planning: Planning,
    *,
    origin: Origin,
    destination: Destination,
    day: Annotated[str, typer.Option("--day", "--date", metavar="DATE", help="The local day.")],
    step_min: Annotated[float, typer.Option(help="Minutes between departures.")] = 30,
    shortest: Shortest = False,
    output: MaybeTableOutput = None,
) -> None:
    """List how long one trip takes for each departure of a day."""
    ends = (
        parse_place(origin, "--from", planning.planner.network),
        parse_place(destination, "--to", planning.planner.network),
    )
    found = planning.planner.profile(
        *ends, day, step_min=step_min, shortest=shortest, **planning.rain
    )
    if output is not None:
        from geoengine.tables.write import write_table

        write_table(found.to_frame(), output)
        print(f"{len(found.departures)} departures written to {output}; rain: {found.rain}")
        return
    columns = {"duration": found.durations_s}
    if found.eta is not None:
        columns = {"ETA": found.eta.p50_s, "p10": found.eta.p10_s, "p90": found.eta.p90_s}
    print(f"Minutes; rain: {found.rain}\n{'depart':<12}", *(f"{name:>8}" for name in columns))
    for row, depart in enumerate(found.departures):
        print(f"{depart:%H:%M %z} ", *(f"{each[row] / 60:8.1f}" for each in columns.values()))
    if found.eta is not None:
        for note in filter(None, found.to_frame()["note"].unique()):
            print(f"Note: {note}")


def _steps_data(route: "Route") -> dict[str, Any]:
    return {"steps": json.loads(route.steps.drop(columns="geometry").to_json(orient="records"))}


def _steps_text(route: "Route") -> list[str]:
    """Return each instruction after how far along the route it comes."""
    steps = route.steps
    at_km = (steps["distance_m"].cumsum() - steps["distance_m"]) / 1000
    return [f"{km:6.2f} km  {text}" for km, text in zip(at_km, steps["instruction"], strict=True)]


def describe(route: "Route") -> str:
    """Return a route in a few lines, with one time: its ETA where it has one."""
    lines, eta = {}, route.eta
    if eta is not None:
        spread = f"{eta.p10_s / 60:.1f} to {eta.p90_s / 60:.1f} min"
        lines["ETA"] = f"{eta.p50_s / 60:.1f} min (8 trips in 10 take {spread})"
    else:
        lines["Duration"] = f"{route.duration_s / 60:.1f} min ({route.duration_s:.0f} s)"
    lines["Distance"] = f"{route.distance_m / 1000:.2f} km"
    if (expected := route.expected).depart is not None:
        lines["Depart"] = f"{expected.depart:%a %Y-%m-%d %H:%M:%S %Z}"
        lines["Arrive"] = f"{expected.arrive:%a %Y-%m-%d %H:%M:%S %Z}"
    lines["Rain"] = route.rain + (f"; {eta.rain_note}" if eta and eta.rain_note else "")
    if eta is not None:
        lines["Observed"] = f"{eta.observed_share:.0%} of the route was driven in training"
    moved_m = [waypoint.distance_m for waypoint in route.waypoints]
    if max(moved_m) > _FAR_SNAP_M:
        lines["Snapped"] = f"{', '.join(f'{each:.0f} m' for each in moved_m)} from the places given"
    unseen = [note for note in eta.notes if note != eta.rain_note] if eta else []
    rows = [*lines.items(), *(("Note", note) for note in (*unseen, *route.notes))]
    return "\n".join(f"{name:<10}{text}" for name, text in rows)
