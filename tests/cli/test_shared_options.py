"""What a command gets from its signature, tried on one that only reads and writes."""

import os
import stat
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
import typer

import geoengine as ge
from geoengine.cli.command import prepared
from geoengine.cli.options import TABLE, Depart, MapOutput, MaybeTableOutput, RainFile
from geoengine.cli.reading import Reading
from geoengine.storage import FileFormat, Saved
from geoengine.tables.write import write_table

PLACES, RAIN = "id,lon,lat\nA,24.9,60.1\n", "time,rain\n2024-09-02 08:00,2\n"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(flags, *, places=PLACES, rain=RAIN):
        seen, app = {}, typer.Typer()

        def probe(
            places: Annotated[Path | None, typer.Argument(), TABLE] = None,
            *,
            rain: RainFile = None,
            depart: Depart = None,
            output: MaybeTableOutput = None,
            map_file: MapOutput = None,
            read: Reading,
        ):
            seen.update(depart=depart, rain=read.rain(rain, None), outputs=(output, map_file))
            seen.update(places=places and read.table(ge.read_places, places))

        Path("p.csv").write_text(places)
        Path("r.csv").write_text(rain)
        app.command()(prepared(probe))
        app(flags.split(), standalone_mode=False)
        return seen

    return call


def test_the_zone_is_for_every_table_and_for_the_departure(command):
    seen = command("p.csv --rain r.csv --timezone UTC --depart 2024-09-02T08:00")
    assert seen["rain"].time[0] == pd.Timestamp(seen["depart"]) == pd.Timestamp("2024-09-02 08:00Z")


@pytest.mark.parametrize("name", ["rain", "r.csv"])
def test_an_option_for_one_table(command, name):
    seen = command(f"p.csv --rain r.csv --timezone {name}:UTC --depart 2024-09-02T08:00")
    assert (str(seen["rain"].time.dt.tz), seen["depart"]) == ("UTC", "2024-09-02T08:00")


def test_rain_takes_a_shared_option_only_if_it_needs_it(command):
    seen = command("p.csv --rain r.csv --header id,lon,lat", places="A,24.9,60.1\n")
    assert (len(seen["places"]), len(seen["rain"])) == (1, 1)
    seen = command("p.csv --rain r.csv --day-first", rain="time,rain\n01/02/2024 08:00,2\n")
    assert seen["rain"].time[0].month == 2


def test_a_role_goes_to_the_table_that_has_it(command):
    flags = "p.csv --rain r.csv --units rain_mm=in --columns lon=e"
    seen = command(flags, places=PLACES.replace("lon", "e"))
    assert (seen["rain"].rain_mm[0], seen["places"].lon[0]) == (50.8, 24.9)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--encoding gbk", "no table to read"),
        ("p.csv --timezone rian:UTC", "is not known"),
        ("p.csv -o p.csv", "also an input"),
        ("p.csv -o a.csv --map a.csv", "same name"),
        ("p.csv --map r.csv", "other than a web page"),
        ("p.csv -o .", "is a folder"),
    ],
)
def test_a_command_stops_before_its_work(command, flags, cause):
    with pytest.raises(ge.GeoEngineError, match=cause):
        command(flags)


def save(path, kind):
    FileFormat(kind, version=1).save(path, Saved({}, {"a": np.zeros(1)}))


def test_no_output_replaces_a_file_of_another_kind(tmp_path):
    table = pd.DataFrame({"a": [1]})
    write_table(table, tmp_path / "mine.xlsx")
    save(tmp_path / "city.csv", "network")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for write in (
        lambda: save(tmp_path / "mine.xlsx", "network"),
        lambda: save(tmp_path / "city.csv", "travel-time model"),
        lambda: write_table(table, tmp_path / "city.csv"),
    ):
        with pytest.raises(ge.StorageError, match="holds"):
            write()
    save(tmp_path / "city.csv", "network")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_output_keeps_its_permissions_and_a_pipe_stays_a_pipe(tmp_path):
    table, private, pipe = pd.DataFrame({"a": [1]}), tmp_path / "a.csv", tmp_path / "pipe.csv"
    private.touch(0o600)
    write_table(table, private)
    assert stat.S_IMODE(private.stat().st_mode) == 0o600

    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_table(table, pipe)
        assert (reader.read(), pipe.is_fifo()) == (b"a\n1\n", True)
