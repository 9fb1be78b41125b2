import json
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.matching import fleet
from tests.builders import along, trace
from tests.matching.test_batch import driven


@pytest.fixture
def files(taxis, tmp_path):
    """The taxis in order of time, cut across their trips into CSV and Parquet files."""
    (tmp_path / "gps").mkdir()
    by_time = taxis.sort_values("time")
    for number, rows in enumerate(np.array_split(np.arange(len(taxis)), 4)):
        if number % 2:
            by_time.iloc[rows].to_csv(tmp_path / "gps" / f"{number}.csv", index=False)
        else:
            by_time.iloc[rows].to_parquet(tmp_path / "gps" / f"{number}.parquet")
    return tmp_path / "gps"


def assert_same(one, other):
    for table in ("points", "links", "paths"):
        pd.testing.assert_frame_equal(getattr(one, table), getattr(other, table))


@pytest.mark.parametrize("part_fixes", [300, 10**6])
def test_trips_that_span_files_stay_whole(town, taxis, files, tmp_path, part_fixes):
    matched = ge.match_files(town, files, tmp_path / "out", part_fixes=part_fixes)
    whole = ge.match(town, taxis)
    pd.testing.assert_frame_equal(driven(matched), driven(whole))
    assert matched.summary.fixes == whole.summary.fixes
    assert matched.paths["path_id"].is_unique
    assert matched.points["time"].is_monotonic_increasing
    assert len(matched.points) == len(taxis)


def test_id_is_one_vehicle_as_a_number_and_as_text(town, taxis, tmp_path):
    one = taxis[taxis["trip_id"] == "t0-0"].assign(vehicle_id=7)
    one.head(10).to_csv(tmp_path / "a.csv", index=False)
    one.iloc[10:].to_parquet(tmp_path / "b.parquet")
    matched = ge.match_files(town, str(tmp_path / "[ab].*"), tmp_path / "out", part_fixes=5)
    assert matched.paths["vehicle_id"].tolist() == ["7"]


def test_interrupted_run_leaves_no_output_and_resumes(town, files, tmp_path, monkeypatch):
    expected = ge.match_files(town, files, tmp_path / "expected", part_fixes=300)
    calls, fresh_tables = [], fleet.FreshTables

    def interrupted(*arguments, **options):
        calls.append(options["first_path"])
        if len(calls) == 3:
            raise MemoryError
        return fresh_tables(*arguments, **options)

    monkeypatch.setattr(fleet, "FreshTables", interrupted)
    with pytest.raises(MemoryError):
        ge.match_files(town, files, tmp_path / "out", part_fixes=300, threads=1)
    assert not (tmp_path / "out").exists()
    assert_same(ge.match_files(town, files, tmp_path / "out", part_fixes=300), expected)
    assert calls.count(calls[0]) == calls.count(calls[1]) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["expected", "gps", "out"]


def test_changed_input_is_not_resumed(town, taxis, files, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(fleet.folder, "finish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            ge.match_files(town, files, tmp_path / "out")
    taxis.head(0).to_parquet(files / "0.parquet")
    assert len(ge.match_files(town, files, tmp_path / "out").points) < 0.8 * len(taxis)


def test_command(run, town, files, tmp_path):
    town.save(tmp_path / "town.net")
    code, out, _ = run("match", tmp_path / "town.net", files, "-o", tmp_path / "out")
    assert code == 0
    assert "on 90 paths" in out
    assert "of the distance was used" in out


@pytest.mark.parametrize(
    ("change", "output", "cause"),
    [
        (lambda f: f.rename(columns={"lon": "lat", "lat": "lon"}), "out", "a.csv: .*swapped"),
        (lambda f: f.assign(lon=0.0), "out", "a.csv: nothing could be matched.*off_network"),
        (lambda f: f.drop(columns="lat"), "out", "a.csv.*lat"),
        (lambda f: f.head(0), "out", "a.csv"),
        (lambda f: f, ".", "holds an input"),
        (lambda f: f, "a.csv", "holds an input"),
    ],
)
def test_bad_job_is_refused_and_leaves_nothing(town, taxis, tmp_path, change, output, cause):
    change(taxis).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ge.GeoEngineError, match=cause):
        ge.match_files(town, tmp_path / "a.csv", tmp_path / output)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def write_each(taxis, folder, names, **options):
    """Write the first taxis to one file each, with no column for the vehicle."""
    for name, (_, rows) in zip(names, taxis.groupby("vehicle_id"), strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        rows.assign(trip_id=1).to_csv(
            folder / name, **{"columns": ["time", "lon", "lat"]} | options, index=False
        )


@pytest.mark.parametrize(
    ("names", "columns", "vehicles"),
    [
        (["cab1/2024-09-02.csv", "cab2/2024-09-02.csv"], [], ["cab1", "cab2"]),
        (["02.09.2024 van.csv", "02.09.2024 bus.txt"], [], ["bus", "van"]),
        (["van.csv", "bus.csv"], ["trip_id"], ["bus/1", "van/1"]),
    ],
)
def test_files_with_no_vehicle_column_stay_apart(town, taxis, tmp_path, names, columns, vehicles):
    together = taxis.assign(
        time=taxis["time"].min() + pd.to_timedelta(taxis.groupby("vehicle_id").cumcount() * 10, "s")
    )
    write_each(together, tmp_path / "gps", names, columns=["time", "lon", "lat", *columns])
    matched = ge.match_files(town, tmp_path / "gps", tmp_path / "out")
    assert sorted(matched.points["vehicle_id"].unique()) == vehicles


def test_files_that_each_call_their_vehicle_1_stay_apart(town, tmp_path):
    for name, north in (("a", 0), ("_b", 400)):
        drive = trace(along([(0, north), (600, north)], 60)).drop(
            columns="vehicle_id", errors="ignore"
        )
        drive.assign(id=1).to_csv(tmp_path / f"{name}.csv", index=False)
    matched = ge.match_files(town, tmp_path, tmp_path / "out")
    assert matched.points["vehicle_id"].nunique() == 2


def test_tracks_of_one_name_are_a_vehicle_each(town, taxis, tmp_path):
    point = '<trkpt lat="{0.lat}" lon="{0.lon}"><time>{0.time:%Y-%m-%dT%H:%M:%S}Z</time></trkpt>'
    for name, track, (_, rows) in zip(
        "abc", ["Log", "Log", "van"], taxis.groupby("vehicle_id"), strict=False
    ):
        points = "".join(map(point.format, rows.itertuples()))
        (tmp_path / f"{name}.gpx").write_text(
            f"<gpx><trk><name>{track}</name><trkseg>{points}</trkseg></trk></gpx>"
        )
    matched = ge.match_files(town, tmp_path / "*.gpx", tmp_path / "out")
    assert matched.points["vehicle_id"].unique().tolist() == ["a/Log", "b/Log", "van"]


def test_every_file_of_a_folder_is_read_or_named(town, taxis, tmp_path):
    write_each(
        taxis.assign(time=taxis["time"].dt.tz_localize(None)), tmp_path / "gps", ["a.csv", "b.log"]
    )
    for name, text in {"c.csv": "", "notes.txt": "Week 36", "photo.jpg": "x"}.items():
        (tmp_path / "gps" / name).write_text(text)
    said = str(ge.match_files(town, tmp_path / "gps", tmp_path / "out").summary)
    for part in ("2 files", "c.csv: is empty", "skipped: notes.txt", "photo.jpg", town.timezone):
        assert part in said


def test_what_one_file_shows_holds_for_the_others(town, tmp_path):
    drive = trace(along([(0, 0), (1000, 0)], 20), seconds=2 * np.arange(51)).assign(speed=10)
    for name, day, rows in (("a", 13, drive), ("b", 3, drive.head(9))):
        times = rows["time"].dt.strftime(f"{day}/09/2024 %H:%M:%S")
        rows.assign(time=times).to_csv(tmp_path / f"{name}.csv", index=False)
    points = ge.match_files(town, tmp_path / "*.csv", tmp_path / "out").points
    assert (set(points["time"].dt.month), set(points["speed_kph"])) == ({9}, {36})


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes on loopback."""
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", str(file)]
    worker = [
        "worker",
        "--nthreads",
        "1",
        "--no-nanny",
        "--local-directory",
        str(tmp_path / "dask"),
    ]
    processes = [
        subprocess.Popen([*dask, *role, *local], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with pytest.importorskip("distributed").Client(scheduler_file=file, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, json.loads(file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_equals_the_local_run_even_if_a_worker_is_killed(run, town, files, tmp_path, cluster):
    client, address, workers = cluster
    town.save(tmp_path / "town.net")
    command = [
        "match",
        tmp_path / "town.net",
        files,
        "-o",
        tmp_path / "far",
        "--scheduler",
        address,
    ]
    assert run(*command).code == 0
    assert_same(
        ge.Matched.load(tmp_path / "far", town), ge.match_files(town, files, tmp_path / "near")
    )

    def kill_once_a_part_is_done():
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and not list(tmp_path.glob(".far*/summaries/*.json")):
            time.sleep(0.005)
        workers[0].kill()

    killer = threading.Thread(target=kill_once_a_part_is_done, daemon=True)
    killer.start()
    far = ge.match_files(town, files, tmp_path / "far", client=client, part_fixes=50)
    assert workers[0].poll() is not None
    assert_same(far, ge.match_files(town, files, tmp_path / "near", part_fixes=50))
