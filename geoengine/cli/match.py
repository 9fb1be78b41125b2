"""The ``match`` command."""

from pathlib import Path
from typing import Annotated

import typer

from geoengine.cli.options import TABLE, NetworkFile, Threads
from geoengine.cli.reading import Reading

JudgedAs = Annotated[
    str | None,
    typer.Option(help="Whose rules to judge a match by: car, taxi, bus, or truck,weight_t=7.5."),
]


def match(
    network: NetworkFile,
    traces: Annotated[
        list[str], typer.Argument(help="Files of fixes, folders, or patterns."), TABLE
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    vehicle: JudgedAs = None,
    max_gap_s: Annotated[
        float | None,
        typer.Option(help="A step this long ends a trip; by default 600, or three usual steps."),
    ] = None,
    parked_s: Annotated[float, typer.Option(help="Standing this long ends a trip.")] = 300.0,
    step_s: Annotated[
        float | None, typer.Option(help="Seconds between fixes, where a row holds a whole trip.")
    ] = None,
    threads: Threads = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    *,
    read: Reading,
) -> None:
    """Match GPS traces to a network. An interrupted run resumes when it is started again."""
    from geoengine.matching.fleet import match_files
    from geoengine.network.network import Network

    matched = match_files(
        Network.load(network),
        traces,
        output,
        vehicle=vehicle,
        max_gap_s=max_gap_s,
        parked_s=parked_s,
        step_s=step_s,
        threads=threads,
        client=scheduler,
        progress=True,
        **read.options(traces[0]),
    )
    print(matched.summary)
