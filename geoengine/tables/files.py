"""Any file or frame as a raw table: text, workbooks, Parquet, JSON and GIS layers."""

import csv
import gzip
import json
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from geoengine.errors import InputError
from geoengine.storage import PathLike
from geoengine.tables import layout, tracks
from geoengine.tables.columns import Role, known_names, role_of
from geoengine.tables.delimited import read_delimited, zipped_texts
from geoengine.tables.frames import from_pandas
from geoengine.tables.options import ReadOptions, check_options
from geoengine.tables.report import ReadReport
from geoengine.tables.table import ROW, Table, errors_reported, refuse_forked
from geoengine.tables.weather_services import open_meteo_rows
from geoengine.tables.workbooks import read_workbook

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "PathLike | pd.DataFrame | pl.DataFrame"

_SUFFIXES = {
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "Parquet": (".parquet", ".pq", ".geoparquet"),
    "JSON": (".jsonl", ".ndjson"),
    "GIS layer": (".gpkg", ".geojson", ".json", ".shp", ".zip", ".fgb", ".kml", ".kmz", ".gml"),
}
_GEOJSON = rb'"type"\s*:\s*"(Feature|Topology)|"features"\s*:|^\s*\{\s*"(type|coordinates)"'
_ERRORS = EOFError, ValueError, LookupError, SyntaxError, zlib.error, zipfile.BadZipFile, csv.Error
_MOST_BYTES = 4 * 10**9


def open_table(
    source: Source,
    roles: Sequence[Role],
    options: ReadOptions,
    *,
    name: str = "table",
    in_chunks: bool = False,
    bare_ids: bool = False,
) -> Table:
    """Open a file by its suffix, or take a frame, which messages then call `name`.

    Its rows are loaded, unless they will be read `in_chunks`, when text and Parquet may be of any
    size. `bare_ids` is as for `Table.load`.
    """
    check_options(options)
    refuse_forked()
    known = known_names(roles, options.get("columns"))
    if isinstance(source, str) or hasattr(source, "__fspath__"):
        report = ReadReport.of(str(source))
        with errors_reported(str(source), *_ERRORS):
            rows, preamble = _open_file(Path(source), known, options, report, in_chunks)
            table = Table(rows, roles, options, report, preamble)
    else:
        rows = _from_frame(source, known, options, name).lazy().with_row_index(ROW)
        table = Table(rows, roles, options, ReadReport.of(name))
    if not in_chunks:
        table.load(bare_ids=bare_ids)
    return table


def file_kind(path: Path) -> str:
    """Return "text", "zipped text", "tracks", or a key of `_SUFFIXES`."""
    suffix = path.suffix.lower()
    kind = next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), "text")
    with errors_reported(str(path), *_ERRORS), path.open("rb") as file:
        if not (start := file.read(1 << 16)):
            raise InputError(f"{path}: is empty")
        if suffix == ".json" and not re.search(_GEOJSON, start):
            return "JSON"
        if suffix == ".gpx" or (suffix in (".kml", ".kmz") and b"Track>" in tracks.read_xml(path)):
            return "tracks"
        if suffix == ".zip" and zipped_texts(path):
            return "zipped text"
        is_geo = kind == "Parquet" and "geo" in pl.read_parquet_metadata(path)
        return "GIS layer" if is_geo else kind


def _open_file(
    path: Path, known: Mapping[str, str], options: ReadOptions, report: ReadReport, in_chunks: bool
) -> tuple[pl.LazyFrame, Sequence[layout.Cells] | None]:
    kind = file_kind(path)
    for option, kinds in {"separator": "text", "sheet": "workbook|GIS|tracks|zip"}.items():
        if options.get(option) and not re.search(kinds, kind):
            raise InputError(f"{path}: the {option} option does not apply to this kind of file")
    if not (in_chunks and kind in ("text", "Parquet")):
        _refuse_too_large(path, kind)
    if "text" in kind:
        return read_delimited(path, known, options, report)
    report.add("format", kind)
    if kind == "workbook":
        return read_workbook(path, known, options, report)
    if kind == "tracks" and not options.get("sheet"):
        return tracks.read_tracks(path, report).lazy().with_row_index(ROW, offset=1), []
    if kind == "Parquet":
        rows = pl.scan_parquet(path, glob=False)
    elif kind == "JSON":
        rows = _read_json(path, known)
    else:
        from geoengine.tables.geometry import read_layer

        layer = read_layer(path, options, report, times="fix_times" in known.values())
        rows = _from_frame(layer, known, options, str(path)).lazy()
    return _unnested(rows, known).with_row_index(ROW, offset=1), None


def _read_json(path: Path, known: Mapping[str, str]) -> pl.LazyFrame:
    """Read records, a record on each line, or whole columns as pandas writes them."""
    import pandas as pd

    text = path.read_bytes()
    is_lines = path.suffix.lower() != ".json" or re.match(rb"\s*\{.*\}\s*\n\{", text)
    rows = (pl.read_ndjson if is_lines else pl.read_json)(text, infer_schema_length=None)
    is_nested = rows.height == 1 and all(kind.is_nested() for kind in rows.dtypes)
    if is_nested and sum(bool(role_of(name, known)) for name in rows.columns) > 1:
        return from_pandas(pd.DataFrame(json.loads(text))).lazy()
    return rows.lazy() if (series := open_meteo_rows(rows.lazy())) is None else series


def _unnested(rows: pl.LazyFrame, known: Mapping[str, str]) -> pl.LazyFrame:
    """Spread nested records over columns such as position.latitude, and a wrapper's over rows."""
    if sum(bool(role_of(name, known)) for name in rows.collect_schema()) >= 3:
        return rows
    is_wrapper = True
    while True:
        schema = rows.collect_schema()
        lists = [n for n, kind in schema.items() if getattr(kind, "inner", None) == pl.Struct]
        records = [name for name, kind in schema.items() if kind == pl.Struct]
        if is_wrapper and len(lists) == 1:
            outer = [field.name for field in schema[lists[0]].inner.fields]  # type: ignore[attr-defined]
            rows, is_wrapper = rows.drop(outer, strict=False).explode(lists).unnest(lists), False
        elif records:
            rows = rows.unnest(records, separator=".")
        else:
            return rows


def _from_frame(
    frame: Any, known: Mapping[str, str], options: ReadOptions, name: str
) -> pl.DataFrame:
    import pandas as pd

    if isinstance(frame, pl.DataFrame):
        return frame
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{name}: must be a file or a data frame, not {type(frame).__name__}")
    has_times = any(role_of(column, known) in ("time", "depart", "date") for column in frame)
    if frame.index.dtype.kind == "M" and "time" in known and not has_times:
        frame = frame.assign(time=frame.index)
    if getattr(frame, "active_geometry_name", None):
        from geoengine.tables.geometry import flatten

        frame = flatten(frame, options.get("crs"), name=name)
    return from_pandas(frame)


def _refuse_too_large(path: Path, kind: str) -> None:
    size: float = path.stat().st_size
    if kind == "Parquet":
        rows = pl.scan_parquet(path, glob=False)
        size = 8 * len(rows.collect_schema()) * int(rows.select(pl.len()).collect().item())
    elif path.suffix.lower() == ".gz":
        with (
            path.open("rb") as packed,
            gzip.open(packed) as text,
        ):  # judged by how its start unpacks
            size *= len(text.read(1 << 26)) / packed.tell() if size > 3e6 else 1
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist())
    if size > _MOST_BYTES:
        raise InputError(
            f"{path}: holds about {size / 1e9:,.0f} GB, and the limit is {_MOST_BYTES / 1e9:g} GB; "
            "split it, or give traces as CSV or Parquet to `geoengine match`, which takes any size"
        )
