"""The ``carry`` command."""

from pathlib import Path
from typing import Annotated

import typer

from geoengine.cli.match import JudgedAs
from geoengine.errors import InputError
from geoengine.storage import check_output


def carry(
    source: Annotated[Path, typer.Argument(help="A model, or the folder of a match.")],
    network: Annotated[Path, typer.Argument(help="A newer network of the same city.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model or folder to write.")],
    *,
    vehicle: JudgedAs = None,
    max_gap_s: Annotated[float | None, typer.Option(help="For a match; else as it was.")] = None,
    parked_s: Annotated[float | None, typer.Option(help="For a match; else as it was.")] = None,
) -> None:
    """Carry a model or a match to a new build of its city, and report what carried over."""
    from geoengine.network.network import Network

    if source.is_dir():
        from geoengine.matching.carry import carry_folder

        before, after = carry_folder(
            source, Network.load(network), output,
            vehicle=vehicle, max_gap_s=max_gap_s, parked_s=parked_s,
        )  # fmt: skip
        print(f"Before: {before}\nAfter: {after}")
        return

    from geoengine.traveltime.model import TravelTimeModel

    if (vehicle, max_gap_s, parked_s) != (None, None, None):
        raise InputError("--vehicle, --max-gap-s and --parked-s: are for a match, not a model")
    check_output(output, "model", inputs=[source, network])
    moved, carried = TravelTimeModel.load(source).carry(Network.load(network))
    moved.save(output)
    print(carried)
