"""External hash partitioning of fixes by vehicle, through scratch files.

Each chunk of a file is sorted by a hash of the vehicle id into *buckets*, and stored. A *part* is
a range of buckets, so it holds whole vehicles, whichever files their fixes were in.
"""

import json
import zlib
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from geoengine.errors import InputError
from geoengine.matching.datum import check_axes, check_datum
from geoengine.matching.frames import positions
from geoengine.matching.inputs import kept_apart, with_vehicle
from geoengine.network.network import Network
from geoengine.network.ragged import firsts
from geoengine.storage import atomic_path
from geoengine.tables.times import from_utc_ns, to_utc_ns
from geoengine.tables.traces import scan_traces

_BUCKETS = 2048
_IDS = ("vehicle_id", "trip_id")


class Slice(NamedTuple):
    """Rows of one stored chunk."""

    path: str
    start: int
    stop: int


class Spilled(NamedTuple):
    """One file's stored chunks, and its read report."""

    chunks: list[Path]
    report: dict[str, Any]


def spill(
    network: Network,
    source: Path,
    label: str,
    vehicle: str | None,
    folder: Path,
    options: dict[str, Any],
) -> Spilled:
    """Store a file's chunks in a folder, unless an earlier run did.

    `vehicle` is what to call a file that is one of several, where its rows name no vehicle.
    """
    done = folder / "read.json"
    if not done.exists():
        names, n_rows = [], 0
        for number, chunk in enumerate(scan_traces(source, **options)):
            if number == 0:
                _check_positions(network, chunk, label, converted=options.get("crs") is not None)
            chunk = chunk if vehicle is None else with_vehicle(chunk, vehicle)
            report = chunk.attrs.pop("report")
            chunk = chunk.assign(source_file=label, source_row=n_rows + np.arange(len(chunk)))
            names.append(f"{number:06d}.arrow")
            _store(network, chunk, label, folder / names[-1])
            n_rows += len(chunk)
        with atomic_path(done) as draft:
            draft.write_text(json.dumps([names, report]))
    names, report = json.loads(done.read_text())
    return Spilled([folder / name for name in names], report)


def plan_parts(chunks: list[Path], part_fixes: int) -> tuple[list[list[Slice]], pa.Schema]:
    """Return the slices of each part of about `part_fixes` rows, and column types that fit all."""
    schemas = [_open(path).schema for path in chunks]
    first = np.array([np.frombuffer(schema.metadata[b"first"], np.int32) for schema in schemas])
    before = first.sum(axis=0, dtype=np.int64)
    n_parts = max(-(-int(before[-1]) // part_fixes), 1)
    inner = np.searchsorted(before, np.arange(1, n_parts) * before[-1] / n_parts)
    cuts = [0, *np.unique(inner[before[inner] < before[-1]]).tolist(), _BUCKETS]
    parts = [
        [
            Slice(str(path), *rows[[low, high]].tolist())
            for path, rows in zip(chunks, first, strict=True)
        ]
        for low, high in pairwise(cuts)
    ]
    return parts, _common_schema(schemas)


def gather(slices: list[Slice], schema: pa.Schema) -> pd.DataFrame:
    """Return a part's rows, in the order of their files and rows."""
    tables = []
    for path, start, stop in slices:
        rows = _open(Path(path)).read_all().slice(start, stop - start)
        rows = rows.take(rows["source_row"].to_numpy().argsort(kind="stable"))
        columns = [
            rows[name].cast(kind, safe=False)
            if name in rows.schema.names
            else pa.nulls(len(rows), kind)
            for name, kind in zip(schema.names, schema.types, strict=True)
        ]
        tables.append(pa.table(columns, schema=schema))
    # A column keeps one type in every part, whether or not this part has a gap in it.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return kept_apart(
        pa.concat_tables(tables).combine_chunks().to_pandas(types_mapper=nullable.get)
    )


def _check_positions(network: Network, chunk: pd.DataFrame, label: str, *, converted: bool) -> None:
    if not converted:
        check_datum(network, *positions(chunk), name=label)
    check_axes(network, *positions(chunk), name=label)


def _store(network: Network, chunk: pd.DataFrame, label: str, path: Path) -> None:
    for name in _IDS:  # a gap in a column of numbers turns 7 into 7.0
        if name in chunk and chunk[name].dtype.kind == "f" and not (chunk[name] % 1 > 0).any():
            chunk[name] = chunk[name].astype("Int64")
    vehicle, ids = pd.factorize(chunk["vehicle_id"])
    time_ns = to_utc_ns(chunk["time"], network.timezone, name=f"{label}: time", groups=vehicle)
    chunk["time"] = from_utc_ns(time_ns, network.timezone)
    buckets = [zlib.crc32(str(one).encode()) % _BUCKETS for one in ids.tolist()]
    bucket = np.array([*buckets, 0], np.int16)[vehicle]
    try:
        table = pa.Table.from_pandas(chunk, preserve_index=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{label}: a column cannot be saved: {error}") from error
    first = firsts(np.bincount(bucket, minlength=_BUCKETS)).tobytes()
    table = table.take(np.argsort(bucket, kind="stable")).replace_schema_metadata({"first": first})
    with atomic_path(path) as draft, pa.ipc.new_file(str(draft), table.schema) as writer:
        writer.write_table(table)


def _open(path: Path) -> pa.ipc.RecordBatchFileReader:
    return pa.ipc.open_file(pa.memory_map(str(path)))


def _common_schema(schemas: list[pa.Schema]) -> pa.Schema:
    """Return all the chunks' columns. One that is a number here and text there becomes text."""
    kinds: dict[str, set[pa.DataType]] = {}
    for schema in schemas:
        for name, kind in zip(schema.names, schema.types, strict=True):
            kind = kind.value_type if pa.types.is_dictionary(kind) else kind
            kinds.setdefault(name, set()).add(
                pa.int64() if pa.types.is_signed_integer(kind) else kind
            )
    fields = []
    for name, seen in kinds.items():
        try:
            alone = [pa.schema([(name, kind)]) for kind in seen]
            fields.append(pa.unify_schemas(alone, promote_options="permissive").field(0))
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            fields.append(pa.field(name, pa.large_string()))
    return pa.schema(fields)
