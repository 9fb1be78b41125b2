import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import geoengine as ge
from geoengine.cli.main import main

ROOT = Path(__file__).parents[1]
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each folder's tests in one process, which makes their fixtures and kernels once."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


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


@pytest.fixture(scope="session")
def browser():
    """Chromium from the PATH, or else the one that `playwright install chromium` fetched."""
    api = pytest.importorskip("playwright.sync_api", reason="no browser tests without playwright")
    with api.sync_playwright() as playwright:
        found = filter(None, map(shutil.which, (*BROWSERS, playwright.chromium.executable_path)))
        path = next(found, None)
        if path is None:
            pytest.skip("the browser tests need Chromium on the PATH")
        browser = playwright.chromium.launch(executable_path=path)
        yield browser.new_context(viewport={"width": 1000, "height": 700}, offline=True)
        browser.close()


@pytest.fixture
def run(capsys):
    """Run the command in this process: run("info", path) -> code, out, err."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run
