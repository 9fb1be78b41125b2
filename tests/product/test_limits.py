"""Input past a stated limit is refused before it is read."""

import gzip
import tracemalloc

import pytest

import geoengine as ge

HEADER, ROW = b"vehicle_id,time,lon,lat\n", b"a,2024-09-02 08:00:00,24.94,60.17\n"


def sparse(path, size):
    with path.open("wb") as file:
        file.write(HEADER)
        file.truncate(size)


def packed(path, block, copies):
    path.write_bytes(gzip.compress(HEADER) + gzip.compress(block) * copies)


@pytest.mark.parametrize(
    ("name", "make", "read", "cause"),
    [
        ("planet.osm.pbf", lambda path: sparse(path, 80 * 10**9), ge.Network.from_osm, "is 5 GB"),
        ("gps.csv", lambda path: sparse(path, 5 * 10**9), ge.read_traces, "is 4 GB"),
        ("gps.gpx", lambda path: sparse(path, 5 * 10**9), ge.read_traces, "is 4 GB"),
        ("rain.csv.gz", lambda path: packed(path, ROW * 10**5, 3000), ge.read_rain, "is 4 GB"),
        ("gps.csv.gz", lambda path: packed(path, b"a" * 10**6, 999), ge.read_traces, "over 50 MB"),
    ],
)
def test_a_huge_file_is_refused_in_little_memory(tmp_path, name, make, read, cause):
    make(tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(ge.InputError, match=cause):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 300e6
    finally:
        tracemalloc.stop()


def test_a_matrix_too_large_for_memory_names_the_way_out(helsinki):
    with pytest.raises(ge.InputError, match="write_matrix"):
        ge.Planner(helsinki).matrix([(24.94, 60.17)] * 20_000)
