"""A command that fails or is killed leaves the earlier output, or a whole new one."""

import random
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import geopandas as gpd
import pytest

TRIP = "city.net --from 24.938,60.166 --to 24.951,60.177"
REACH = "isochrones city.net --from 24.94,60.17 -o"
WRITERS = [
    "build city.osm.pbf -o out.net",
    "match city.net gps.csv -o out",
    "train city.net week35 -o out.model",
    "carry city.model newer.net -o out.model",
    f"route {TRIP} --map out.html",
    f"profile {TRIP} --day 2024-09-02 -o out.xlsx",
    "matrix city.net origins.csv destinations.csv -o out.parquet",
    "pairs city.net trips.csv -o out.csv",
    f"{REACH} out.gpkg",
    f"{REACH} out.geojson",
    f"{REACH} out.fgb",
    f"{REACH} out.parquet",
    "map city.net -o out.html",
    "detectors check readings.csv --sites sites.csv -o out.csv.gz",
]


def contents(path):
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return {file.relative_to(path): file.read_bytes() for file in files if file.is_file()}


def earlier_output(folder, command):
    output = folder / command.split()[-1]
    if output.suffix in (".net", ".model"):  # only a file of the same kind is replaced
        shutil.copy(folder / {".net": "newer.net", ".model": "city.model"}[output.suffix], output)
    elif output.suffix:
        output.write_text("earlier")
    else:
        shutil.copytree(folder / "week35", output)
    return output


@contextmanager
def room_for(size):
    """Make every write past `size` bytes of a file fail, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_leaves_the_earlier_output(command, folder, run):
    output = earlier_output(folder, command)
    before = contents(output)
    with room_for(100):
        code, _, err = run(*command.split())

    assert code == 1
    assert err.splitlines()[-1].startswith("error: ")
    assert "cannot be written" in err
    assert contents(output) == before
    assert not list(folder.glob(".draft-*"))


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".fgb", ".csv", ".parquet"])
def test_no_room_for_the_last_byte_is_noticed(suffix, folder, run):
    output = folder / f"out{suffix}"
    assert run(*REACH.split(), output).code == 0
    before = output.read_bytes()
    with room_for(len(before) - 1):
        assert run(*REACH.split(), output).code == 1
    assert output.read_bytes() == before


@pytest.mark.parametrize("command", [WRITERS[0], WRITERS[1], WRITERS[6]])
def test_a_kill_while_writing_leaves_the_old_output_or_the_new(command, folder, run):
    output = earlier_output(folder, command)
    before = contents(output)
    process = subprocess.Popen([sys.executable, "-m", "geoengine", *command.split()])
    while process.poll() is None and not any(folder.glob(".*")):  # drafts are hidden
        pass
    time.sleep(random.Random(command).uniform(0, 0.003))
    process.kill()
    process.wait()
    after = contents(output)

    assert run(*command.split()).code == 0
    assert after in (before, contents(output))


@pytest.mark.parametrize(
    "command",
    [
        "build city.osm.pbf -o city.osm.pbf",
        "match city.net gps.csv -o .",
        "match city.net gps.csv -o sample_data",
        "train city.net matched -o matched/links.parquet",
        "train city.net matched --rain rain.csv -o rain.csv",
        "evaluate city.net matched --rain rain.csv -o rain.csv",
        "carry city.model newer.net -o city.model",
        f"route {TRIP} --map city.net",
        "matrix city.net origins.csv destinations.csv -o sample_data/../destinations.csv",
        "pairs city.net trips.csv -o trips.csv",
        "isochrones city.net --from 24.94,60.17 --close zones.gpkg -o zones.gpkg",
        "detectors repair readings.csv --sites sites.csv -o sites.csv",
    ],
)
def test_no_command_replaces_an_input_or_a_folder_of_the_users(command, folder, run):
    before = contents(folder)
    assert run(*command.split()).code == 1
    assert contents(folder) == before


@pytest.mark.usefixtures("folder")
def test_a_geopackage_keeps_its_other_layers(run):
    zones = gpd.read_file("zones.gpkg")
    zones.to_file("work.gpkg", layer="districts")
    for minutes in ("1,2,3", "2"):
        assert run(*REACH.split(), "work.gpkg", "--minutes", minutes).code == 0
    assert len(gpd.read_file("work.gpkg", layer="districts")) == len(zones)
    assert len(gpd.read_file("work.gpkg", layer="work")) == 1
