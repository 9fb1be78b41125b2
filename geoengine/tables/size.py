"""The limit on a table that is read whole, checked before any of it is."""

import gzip
import zipfile
from pathlib import Path

import polars as pl

from geoengine.errors import InputError

MOST_BYTES = 4 * 10**9
_PROBE_BYTES = 1 << 26
_BEST_RATIO = 1032  # that gzip can reach


def refuse_too_large(path: Path, *, is_parquet: bool) -> None:
    """Raise if a file holds more than `MOST_BYTES` once unpacked."""
    size = _parquet_bytes(path) if is_parquet else _unpacked_bytes(path)
    if size > MOST_BYTES:
        raise InputError(
            f"{path}: holds about {size / 1e9:,.0f} GB, and the limit is {MOST_BYTES / 1e9:g} GB; "
            "split it, or give traces as CSV or Parquet to `geoengine match`, which takes any size"
        )


def _unpacked_bytes(path: Path) -> float:
    is_packed = path.suffix.lower() == ".gz"
    if not is_packed and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return sum(part.file_size for part in archive.infolist())
    size = path.stat().st_size
    if not is_packed or size * _BEST_RATIO < MOST_BYTES:
        return size
    with path.open("rb") as packed, gzip.open(packed) as text:  # judged by how its start unpacks
        return size * len(text.read(_PROBE_BYTES)) / packed.tell()


def _parquet_bytes(path: Path) -> int:
    rows = pl.scan_parquet(path, glob=False)
    return 8 * len(rows.collect_schema()) * int(rows.select(pl.len()).collect().item())
