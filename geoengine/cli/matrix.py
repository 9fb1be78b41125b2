"""The ``matrix`` and ``pairs`` commands."""

from pathlib import Path
from typing import Annotated

import typer

from geoengine.cli.options import MOMENT, TABLE, Depart, Shortest, TableOutput, Threads
from geoengine.cli.planning import Planning, with_planner
from geoengine.cli.reading import Reading
from geoengine.errors import InputError

Eta = Annotated[bool, typer.Option("--eta", help="Add the model's estimate and its range.")]
Quantile = Annotated[
    float | None, typer.Option(help="Add the time kept with this probability, such as 0.9.")
]


@with_planner
def matrix(
    planning: Planning,
    origins: Annotated[Path, typer.Argument(help="A table of places: id, lon, lat."), TABLE],
    destinations: Annotated[
        Path | None, typer.Argument(help="Default: the origins."), TABLE
    ] = None,
    *,
    output: TableOutput,
    depart: Annotated[
        list[str] | None,
        typer.Option(metavar="TIME", help="Such as '2024-09-02 08:15'. Repeatable."),
        MOMENT,
    ] = None,
    shortest: Shortest = False,
    eta: Eta = False,
    quantile: Quantile = None,
    threads: Threads = None,
    read: Reading,
) -> None:
    """Write the time and distance from every origin to every destination, one trip a row."""
    from geoengine.tables.places import read_places

    planner = planning.planner
    paths = dict.fromkeys((origins, destinations or origins))
    places = {path: read.table(read_places, path) for path in paths}
    starts = planner.snap(places[origins])
    ends = planner.snap(places[destinations or origins], role="destination")
    for path, snapped in ((origins, starts), (destinations or origins, ends)):
        if all(snapped.reasons):
            why = f"; the first {snapped.reasons[0]}" if len(snapped) else ""
            raise InputError(f"{path}: has no place on the network{why}")
    counts = planner.write_matrix(
        starts, ends, output, depart=depart or None,
        shortest=shortest, eta=eta, quantile=quantile, threads=threads, **planning.rain,
    )  # fmt: skip
    _report(counts["trips"], counts["missing"], output)


@with_planner
def pairs(
    planning: Planning,
    table: Annotated[
        Path,
        typer.Argument(
            help="origin_lon, origin_lat, destination_lon, destination_lat, and any id and depart."
        ),
        TABLE,
    ],
    *,
    output: TableOutput,
    depart: Depart = None,
    shortest: Shortest = False,
    eta: Eta = False,
    quantile: Quantile = None,
    threads: Threads = None,
    read: Reading,
) -> None:
    """Write the time and distance of each trip in a list, each with its own departure."""
    from geoengine.tables.pairs import read_pairs
    from geoengine.tables.write import write_table

    trips = planning.planner.pairs(
        read.table(read_pairs, table), depart=depart,
        shortest=shortest, eta=eta, quantile=quantile, threads=threads, **planning.rain,
    ).to_frame()  # fmt: skip
    if trips["reason"].notna().all():
        why = f"; the first: {trips['reason'].iloc[0]}" if len(trips) else ""
        raise InputError(f"{table}: has no pair with a route{why}")
    write_table(trips, output)
    _report(len(trips), int(trips["reason"].notna().sum()), output)


def _report(trips: int, missing: int, output: Path) -> None:
    blank = f"; {missing:,} have no duration, and the reason column says why" if missing else ""
    print(f"{trips:,} trips written to {output}{blank}")
