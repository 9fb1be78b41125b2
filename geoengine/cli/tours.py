"""The ``tours`` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoengine.cli.command import save_map, save_table
from geoengine.cli.options import TABLE, WRITES_PAGE, MapOutput, MaybeTableOutput, Threads
from geoengine.cli.planning import Planning, with_planner
from geoengine.cli.reading import Reading
from geoengine.words import counted

if TYPE_CHECKING:
    from geoengine.tours.plan import TourPlan

_MOST_UNSERVED = 20  # that are printed, where a table has them all


@with_planner
def tours(
    planning: Planning,
    stops: Annotated[
        Path,
        typer.Argument(help="id, lon and lat or address; any service, window and demand."),
        TABLE,
    ],
    vehicles: Annotated[
        Path,
        typer.Argument(help="id, lon and lat or address, start; any end, capacity and kind."),
        TABLE,
    ],
    *,
    day: Annotated[
        str | None, typer.Option(metavar="DATE", help="The day of times that have no date.")
    ] = None,
    probability: Annotated[
        float | None, typer.Option(help="Be on time at each stop with this chance, such as 0.9.")
    ] = None,
    keep_order: Annotated[
        bool, typer.Option("--keep-order", help="Time the stops as they are listed.")
    ] = False,
    vehicle_cost_s: Annotated[
        float, typer.Option(help="Use one more vehicle only to save this much driving.")
    ] = 0,
    effort: Annotated[float, typer.Option(help="How many times as long to search.")] = 1,
    seed: Annotated[int, typer.Option(help="The same seed gives the same plan.")] = 0,
    output: MaybeTableOutput = None,
    sheets: Annotated[
        Path | None, typer.Option(help="Write a page to print, a sheet a driver."), WRITES_PAGE
    ] = None,
    map_file: MapOutput = None,
    threads: Threads = None,
    read: Reading,
) -> None:
    """Share stops among vehicles and order them, so that each is on time by the clock."""
    from geoengine.tours.reading import read_stops, read_vehicles

    plan = planning.planner.tours(
        read.table(read_stops, stops), read.table(read_vehicles, vehicles),
        day=day, probability=probability, keep_order=keep_order, vehicle_cost_s=vehicle_cost_s,
        effort=effort, seed=seed, threads=threads, **planning.rain,
    )  # fmt: skip
    print(_describe(plan, in_full=output is None))
    save_table(plan.to_frame(), output)
    save_map(plan, map_file)
    if sheets is not None:
        plan.save_sheets(sheets)
        print(f"Wrote {sheets}")


def _describe(plan: "TourPlan", *, in_full: bool) -> str:
    lines = [plan.summary]
    for tour in plan.vehicles.itertuples():
        lines.append(
            f"{tour.id}: {counted(tour.stops, 'stops')}, {tour.start:%a %H:%M} to "
            f"{tour.end:%H:%M}, {tour.distance_m / 1000:.1f} km"
        )
        for stop in plan.stops[plan.stops["vehicle_id"] == tour.id].itertuples() if in_full else ():
            lines.append(f"  {stop.arrive:%H:%M} to {stop.depart:%H:%M}  {stop.id}")
    unserved = plan.unserved if in_full else plan.unserved.head(_MOST_UNSERVED)
    lines += [f"Not served: {id_}: {why}" for id_, why in unserved[["id", "reason"]].values]
    if more := len(plan.unserved) - len(unserved):
        lines.append(f"Not served: {more:,} more, with their reasons in the table")
    return "\n".join(lines + plan.notes)
