"""The saved form of a match: a folder of three Parquet tables and a manifest.

A table is one file, or for a large job a folder of the same name with one file for each part;
pandas, polars and DuckDB open both. Results are made in a hidden draft folder beside the output,
which takes the output's name only when it is whole.
"""

import dataclasses
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import pandas as pd
import polars as pl

from geoengine import storage
from geoengine.errors import InputError, StorageError
from geoengine.matching.summary import Summary
from geoengine.network.network import Network
from geoengine.tables.table import refuse_forked

if TYPE_CHECKING:
    import geopandas as gpd

MatchedWith = dict[str, Any]  # the options of `match`, as JSON holds them; format 1 has none
FORMAT_VERSION = 2
SOURCE_COLUMNS = ["source_file", "source_row"]
_MANIFEST = "match.json"
_TABLES = ("points", "links", "paths")
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


class FolderTables:
    """Reads each table of a saved match when it is first wanted."""

    def __init__(self, folder: storage.PathLike, network: Network | None) -> None:
        self._folder = Path(folder).resolve()
        if not (self._folder / _MANIFEST).is_file():
            raise StorageError(f"{folder}: is not a finished match; `geoengine match` makes one")
        with storage.damage_reported(folder):
            manifest = json.loads((self._folder / _MANIFEST).read_bytes())
            if manifest["version"] > FORMAT_VERSION:
                raise StorageError(f"{folder}: has a newer format; upgrade geoengine")
            if network is not None and manifest["network"] != network.fingerprint:
                raise InputError(
                    f"{folder}: was matched on another network; `geoengine carry` takes it to this"
                )
            if manifest["files"] != _sizes(self._folder):
                raise ValueError("its files are not those that were written")
            self._summary = Summary(**manifest["summary"])
            self._options: MatchedWith = manifest.get("options", {})

    def points(self) -> pd.DataFrame:
        """Return the points, in the order of their input."""
        points = self._read(pd.read_parquet, "points")
        if (self._folder / "points.parquet").is_dir():
            return points.sort_values(SOURCE_COLUMNS, ignore_index=True)
        return points

    def links(self) -> pd.DataFrame:
        """Return the links."""
        return self._read(pd.read_parquet, "links")

    def paths(self) -> "gpd.GeoDataFrame":
        """Return the paths."""
        import geopandas as gpd

        return self._read(gpd.read_parquet, "paths")

    def summary(self) -> Summary:
        """Return the summary."""
        return self._summary

    def options(self) -> MatchedWith:
        """Return the options that it was matched with."""
        return self._options

    def parts(self) -> Iterator[tuple[int | None, pd.DataFrame]]:
        """Yield each part's number, as `write_part` takes it, and its points."""
        is_whole = (self._folder / "points.parquet").is_file()
        for number, path in enumerate(_files(self._folder, "points")):
            with storage.damage_reported(path):
                points = pd.read_parquet(path)
            yield None if is_whole else number, points

    def scan(self, table: str) -> pl.LazyFrame:
        """Return a table without reading it."""
        refuse_forked()
        return pl.scan_parquet(_files(self._folder, table), glob=False)

    def _read(self, read: Any, table: str) -> Any:
        try:
            return read(self._folder / f"{table}.parquet")
        except (OSError, ValueError) as error:
            raise StorageError(f"{self._folder}: its {table} cannot be read: {error}") from error


def write_part(frames: Iterable[pd.DataFrame], folder: Path, part: int | None) -> None:
    """Write the three tables of one part, or of the whole where `part` is None."""
    name = "" if part is None else f"part-{part:05d}.parquet"
    for table, frame in zip(_TABLES, frames, strict=True):
        repeats = ["vehicle_id", "trip_id", "link_id", "match_status", "source_file", "fix_gap_s"]
        repeats += ["violation", "rival_link_id"]
        with storage.atomic_path(folder / f"{table}.parquet" / name) as draft:
            try:
                frame.rename(columns=str).to_parquet(draft, use_dictionary=repeats)
            except (TypeError, ValueError) as error:
                raise InputError(f"traces: a column cannot be saved: {error}") from error


def finish(folder: Path, network: Network, summary: Summary, options: MatchedWith) -> None:
    """Write the manifest, which marks a folder as whole."""
    for leftover in folder.rglob(".draft-*"):
        leftover.unlink()
    manifest = {
        "version": FORMAT_VERSION,
        "network": network.fingerprint,
        "options": options,
        "summary": dataclasses.asdict(summary),
        "files": _sizes(folder),
    }
    (folder / _MANIFEST).write_text(json.dumps(manifest, indent=1))


@contextmanager
def drafted(folder: storage.PathLike) -> Iterator[Path]:
    """Yield a draft folder, whose subfolder ``result`` becomes `folder` if the block succeeds.

    After an interruption the draft stays, for the next run to resume from.
    """
    target = Path(folder).resolve()
    draft = target.with_name(f".{target.name}.unfinished-match")
    _refuse_foreign(target)
    try:
        draft.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(draft / "lock", timeout=0):
            if (draft / "replaced").exists() and not target.exists():  # killed between two renames
                (draft / "replaced").rename(target)
            shutil.rmtree(draft / "replaced", ignore_errors=True)
            yield draft
            _refuse_foreign(target)
            if target.exists():
                target.rename(draft / "replaced")
            (draft / "result").rename(target)
    except filelock.Timeout:
        raise StorageError(f"{folder}: another run is writing it") from None
    except OSError as error:
        raise StorageError(f"{folder}: cannot be written: {error.strerror or error}") from error
    except InputError:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    shutil.rmtree(draft, ignore_errors=True)


def _refuse_foreign(target: Path) -> None:
    """Raise unless replacing `target` would lose nothing but an earlier match."""
    if not target.exists():
        return
    if not target.is_dir():
        raise StorageError(f"{target}: is a file; name a folder to write")
    present = {path.relative_to(target).as_posix() for path in target.rglob("*") if path.is_file()}
    try:
        ours = {_MANIFEST, *json.loads((target / _MANIFEST).read_bytes())["files"]}
    except (OSError, ValueError, LookupError, TypeError):
        ours = set()
    if foreign := sorted(name for name in present - ours if Path(name).name not in _CLUTTER):
        raise StorageError(
            f"{target}: holds {foreign[0]}, which no match wrote; move it, or name another folder"
        )


def _files(folder: Path, table: str) -> list[Path]:
    path = folder / f"{table}.parquet"
    return [path] if path.is_file() else sorted(path.glob("part-*.parquet"))


def _sizes(folder: Path) -> dict[str, int]:
    paths = [path for table in _TABLES for path in _files(folder, table)]
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in paths}
