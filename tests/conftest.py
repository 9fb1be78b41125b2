from pathlib import Path
from typing import NamedTuple

import pytest

import geoengine as ge
from geoengine.cli.main import main

ROOT = Path(__file__).parents[1]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets, which is not part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are absent")
    return folder


@pytest.fixture(scope="session")
def helsinki():
    return ge.Network.from_osm(ROOT / "networks" / "helsinki.osm.pbf")


@pytest.fixture
def run(capsys):
    """Run the command in this process: run("info", path) -> code, out, err."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run
