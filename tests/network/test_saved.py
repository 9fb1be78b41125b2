import json

import numpy as np
import pytest

import geoengine as ge
from geoengine import storage
from geoengine.network.saved import FORMAT
from tests.builders import grid, osm_xml


@pytest.fixture
def saved(helsinki, tmp_path):
    helsinki.save(tmp_path / "city.net")
    return tmp_path / "city.net"


def rewrite(path, *, version=FORMAT.version, kind="network", **changes):
    old = FORMAT.load(path, lambda contents: contents)
    path.unlink()
    storage.FileFormat(kind, version).save(path, storage.Saved(old.meta, old.arrays | changes))


def test_loaded_network_is_equal(helsinki, saved):
    loaded = ge.Network.load(saved)
    assert loaded.links.equals(helsinki.links)
    assert loaded.turns.equals(helsinki.turns)
    assert loaded.info() == helsinki.info()


@pytest.mark.parametrize("kept", [0, 0.5, 1])
def test_writing_over_a_file_in_use_changes_nothing(helsinki, saved, kept):
    loaded = ge.Network.load(saved)
    saved.write_bytes(bytes(int(kept * saved.stat().st_size)))  # in place, as cp does
    assert loaded.links.equals(helsinki.links)


def test_an_older_file_goes_through_each_later_upgrade(tmp_path):
    def rename(old, new):
        return lambda contents: contents.renamed({old: new})

    storage.FileFormat("toy", 2).save(tmp_path / "toy", storage.Saved({}, {"b": np.arange(3)}))
    newest = storage.FileFormat("toy", 4, {1: None, 2: rename("b", "c"), 3: rename("c", "d")})
    assert newest.load(tmp_path / "toy", lambda toy: toy.arrays["d"].tolist()) == [0, 1, 2]


def test_any_cut_or_flipped_byte_is_refused(saved):
    whole = saved.read_bytes()
    for place in [0, 5, 13, 17, 30, *np.random.default_rng(0).integers(len(whole), size=20)]:
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (whole[:place], flipped):
            saved.write_bytes(damaged)
            with pytest.raises(ge.StorageError, match=r"city\.net"):
                ge.Network.load(saved)


def test_id_out_of_range_is_refused(helsinki, saved):
    rewrite(saved, **{"turns.to_state": helsinki.graph.turns.to_state + 10**6})
    with pytest.raises(ge.StorageError, match="to_state is out of range"):
        ge.Network.load(saved)


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 99}, "upgrade"), ({"kind": "model"}, "holds a model")]
)
def test_newer_or_other_file_is_refused(saved, change, message):
    rewrite(saved, **change)
    with pytest.raises(ge.StorageError, match=message):
        ge.Network.load(saved)


def test_failed_write_leaves_the_old_file_and_no_draft(saved):
    before = saved.read_bytes()

    def write_to_a_full_disk():
        with storage.atomic_path(saved) as draft:
            draft.write_bytes(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(ge.StorageError, match="No space left"):
        write_to_a_full_disk()
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_build_then_info(run, tmp_path):
    nodes, ways = grid()
    nodes |= {90: (900, 0), 91: (950, 0)}
    ways |= {7: [90, 91], 8: ([1, 12], {"highway": "footway"})}
    (tmp_path / "a.osm").write_text(osm_xml(nodes, ways))
    built = run("build", tmp_path / "a.osm", "-o", tmp_path / "a.net")
    assert built.out == run("info", tmp_path / "a.net").out
    assert "1 ways that are not roads" in built.out
    report = json.loads(run("info", tmp_path / "a.net", "--json").out)
    assert (report["links"], report["islands"], report["island_links"]) == (50, 1, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["build", "a.osm", "-o", "a.osm"], "also an input"),
        (["build", "b.osm", "-o", "a.net"], "b.osm: no such file"),
        (["build", "a.osm", "-o", "a.net", "--timezone", "Mars"], "'Mars' is not known"),
        (["build", "a.osm"], "--output"),
        (["info", "a.net"], "a.net: cannot be read"),
    ],
)
def test_command_fails_in_one_line(run, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.osm").write_text(osm_xml(*grid()))
    code, _, error = run(*arguments)
    assert code != 0
    assert cause in error
    assert error.count("\n") == 1
