"""Any file or frame as a raw table: text, workbooks, Parquet, JSON and GIS layers."""

import csv
import gzip
import io
import itertools
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import polars as pl

from geoengine.errors import InputError
from geoengine.storage import PathLike
from geoengine.tables import layout, tracks
from geoengine.tables.columns import Role, known_names, role_of
from geoengine.tables.frames import distinct_names, from_pandas
from geoengine.tables.options import ReadOptions, check_options
from geoengine.tables.report import ReadReport
from geoengine.tables.table import ROW, SURPLUS, Table, errors_reported, refuse_forked

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "PathLike | pd.DataFrame | pl.DataFrame"
_Sheet: TypeAlias = tuple[pl.LazyFrame, Sequence[layout.Cells]]  # and the rows above it

_SUFFIXES = {
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "Parquet": (".parquet", ".pq", ".geoparquet"),
    "JSON": (".jsonl", ".ndjson"),
    "GIS layer": (".gpkg", ".geojson", ".json", ".shp", ".zip", ".fgb", ".gpx", ".kml", ".gml"),
}
KNOWN_SUFFIXES = {suffix for suffixes in _SUFFIXES.values() for suffix in suffixes}
_GEOJSON = rb'"type"\s*:\s*"(Feature|Topology)|"features"\s*:|^\s*\{\s*"(type|coordinates)"'
_SEPARATORS = "\t;|,"  # a header that holds several is split on the one least often in a name
# What Excel and other Windows programs save, the world over.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1257))),
)
_ERRORS = EOFError, ValueError, LookupError, SyntaxError, zlib.error, zipfile.BadZipFile, csv.Error
_MOST_BYTES, _MOST_COLUMNS, _MOST_LINE_MB = 4 * 10**9, 20_000, 50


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
        if suffix == ".gpx" or (suffix == ".kml" and b"Track>" in start + file.read()):
            return "tracks"
        if suffix == ".zip" and _zipped_texts(path):
            return "zipped text"
        return (
            "GIS layer" if kind == "Parquet" and "geo" in pl.read_parquet_metadata(path) else kind
        )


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
        return _delimited(path, known, options, report)
    report.add("format", kind)
    if kind == "workbook":
        return _workbook(path, known, options, report)
    if kind == "tracks" and not options.get("sheet"):
        return tracks.read_tracks(path, report).lazy().with_row_index(ROW, offset=1), []
    if kind == "Parquet":
        rows = pl.scan_parquet(path, glob=False)
    elif kind == "JSON":
        read = pl.read_json if path.suffix.lower() == ".json" else pl.read_ndjson
        rows = read(path.read_bytes(), infer_schema_length=None).lazy()
    else:
        from geoengine.tables.geometry import read_layer

        rows = _from_frame(read_layer(path, options, report), known, options, str(path)).lazy()
    return _unnested(rows, known).with_row_index(ROW, offset=1), None


def _unnested(rows: pl.LazyFrame, known: Mapping[str, str]) -> pl.LazyFrame:
    """Spread nested records over columns such as position.latitude, and a wrapper's over rows."""
    schema = rows.collect_schema()
    if sum(bool(role_of(name, known)) for name in schema) >= 3:
        return rows
    lists = [n for n, kind in schema.items() if getattr(kind, "inner", None) == pl.Struct]
    if len(lists) == 1:
        outer = [field.name for field in schema[lists[0]].inner.fields]  # type: ignore[attr-defined]
        rows = rows.drop(outer, strict=False).explode(lists).unnest(lists)
    while records := [name for name, kind in rows.collect_schema().items() if kind == pl.Struct]:
        rows = rows.unnest(records, separator=".")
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


def _delimited(
    path: Path, known: Mapping[str, str], options: ReadOptions, report: ReadReport
) -> _Sheet:
    opened = _opener(path, options, report)
    encoding = options.get("encoding") or _encoding(opened)
    with io.TextIOWrapper(opened(), encoding) as file:
        pieces = iter(lambda: file.readline(10**6), "")
        top = [line.lstrip("\ufeff") for line in itertools.islice(pieces, layout.MOST_TITLE_ROWS)]
        line_end = "\r" if file.newlines == "\r" else "\n"
    if [len(piece) for piece in top[-_MOST_LINE_MB:]] == [10**6] * _MOST_LINE_MB:
        raise InputError(f"{path}: has a line of over {_MOST_LINE_MB} MB, which is the limit")

    separator, header = options.get("separator"), options.get("header")
    split = re.compile(f"[{re.escape(separator or _SEPARATORS)}]").split
    at = _table_start([split(line.strip()) for line in top], known, options, path)
    line = top[at]
    while at and re.match(r'[^"]*[^"\t;|, ]"([\t;|,]|$)', top[at]):  # a name with a line break
        at -= 1
        line = top[at].rstrip() + line
    separator = separator or _separator(line, known, path)
    if len(separator.encode()) != 1:
        raise InputError(f"separator: must be one ASCII character, not {separator!r}")
    report.add("format", encoding.lower(), f"split at {separator!r}")
    cells = [next(csv.reader([line[: 10**5].rstrip()], delimiter=separator)) for line in top]
    at = _table_start(cells, known, options, path) if header else at
    reader = csv.reader(top[at:], delimiter=separator)
    names = distinct_names(_header(header, len(cells[at])) or next(reader))
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"{path}: has over {_MOST_COLUMNS:,} columns, which is the limit")

    data: Path | IO[str] = path
    if encoding.lower() not in ("utf-8", "utf-8-sig") or path.suffix.lower() == ".zip":
        # polars reads only UTF-8, and keeps the nameless copy open while it needs it
        data, line_end = tempfile.TemporaryFile("w+", encoding="utf-8", newline=""), "\n"  # noqa: SIM115
        with io.TextIOWrapper(opened(), encoding) as file:
            shutil.copyfileobj(file, data)
        data.seek(0)
    rows = pl.scan_csv(
        data,
        has_header=False,
        skip_lines=at + reader.line_num,
        separator=separator,
        eol_char=line_end,
        schema=dict.fromkeys([*names, SURPLUS], pl.String),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        glob=False,
    )
    if separator + " " in "".join(top[at : at + 2]) or " " + separator in top[at]:
        rows = rows.with_columns(pl.all().str.strip_chars().replace("", None))
    return rows.with_row_index(ROW, offset=at + reader.line_num + 1), cells[:at]


def _opener(path: Path, options: ReadOptions, report: ReadReport) -> Callable[[], Any]:
    """Return a function that opens a text's bytes, unpacked."""
    if path.suffix.lower() != ".zip":
        return partial(gzip.open if path.suffix.lower() == ".gz" else open, path, "rb")
    texts = _zipped_texts(path)
    # Beside its table, whose name starts with produkt, DWD packs files that describe the station.
    fits = [name for name in texts if name.startswith(options.get("sheet") or "produkt")] or texts
    if len(fits) > 1:
        raise InputError(f"{path}: holds the tables {texts[:9]}; choose with the sheet option")
    report.add("passed_over", *(name for name in texts if name != fits[0]))
    return partial(zipfile.ZipFile(path).open, fits[0])


def _zipped_texts(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    is_gis = any(re.search(r"(?i)\.(shp|gpkg|gdb|geojson|gml|kml)\b", name) for name in names)
    return [] if is_gis else [name for name in names if re.search(r"(?i)\.(csv|tsv|txt)$", name)]


def _encoding(opened: Callable[[], IO[bytes]]) -> str:
    """Ask chardet, showing it the first lines that are not plain ASCII, if 16 MB hold any."""
    import chardet

    with opened() as file:
        first = file.read(1 << 16) + file.readline(999)
        blocks = itertools.chain(
            [first], (file.read(1 << 16) + file.readline(999) for _ in range(255))
        )
        telling = itertools.islice(itertools.filterfalse(bytes.isascii, blocks), 8)
        lines = [line for block in telling for line in block.splitlines(True) if not line.isascii()]
    sample = b"".join(lines) or first[:1024]
    found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    return (found["encoding"] or "utf-8").replace("ascii", "utf-8")


def _separator(line: str, known: Mapping[str, str], path: Path) -> str:
    if role_of(line, known) and not set(line) & set(_SEPARATORS):  # a table of one column
        return "\t"
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(line[:2000].strip("\n"), delimiters=_SEPARATORS).delimiter
    except csv.Error:
        raise InputError(
            f"{path}: no comma, semicolon, tab or bar separates the columns of {line[:60]!r}; "
            "name the separator with the separator option"
        ) from None


def _workbook(
    path: Path, known: Mapping[str, str], options: ReadOptions, report: ReadReport
) -> _Sheet:
    import fastexcel

    with errors_reported(str(path), fastexcel.FastExcelError):
        book = fastexcel.read_excel(_compact_ods(path) if path.suffix.lower() == ".ods" else path)
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([options["sheet"]] if options.get("sheet") else book.sheet_names)
        }
    tops = {
        n: cells.head(layout.MOST_TITLE_ROWS).rows() for n, cells in sheets.items() if cells.height
    }
    scores = {name: max(layout.header_scores(top, known))[0] for name, top in tops.items()}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) != 1:
        why = f"has tables in sheets {best}; choose with the sheet option" if best else "is empty"
        raise InputError(f"{path}: {why}")
    report.add("passed_over", *(f"sheet {n!r}" for n in book.sheet_names if n != best[0]))
    cells, top = sheets[best[0]], tops[best[0]]
    at, header = (
        _table_start(top, known, options, path),
        _header(options.get("header"), cells.width),
    )
    if header and len(header) != cells.width:
        raise InputError(f"{path}: has {cells.width} columns, and the header option {len(header)}")
    cells.columns = distinct_names(header or top[at])
    cells = cells.with_row_index(ROW, offset=1).slice(at if header else at + 1)
    # A workbook stores a bare date as its midnight, and a bare time on its day zero.
    text = pl.col(pl.String)
    is_dates = ~text.str.contains(r"^\d{4}-\d\d-\d\d (\d[1-9]|[1-9]0|00:(\d[1-9]|[1-9]0))").any()
    dates = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    cells = cells.with_columns(
        text.str.replace(r"^(1899-12-3[01]|1904-01-01) ", "").str.strip_chars()
    )
    return cells.with_columns(pl.when(is_dates).then(dates).otherwise(text)).lazy(), top[:at]


def _compact_ods(path: Path) -> bytes:
    """Remove the line breaks that GDAL puts between cells, and that calamine cannot pass."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb">\s*\n\s*<", b"><", old.read(name)))
    return packed.getvalue()


def _table_start(
    top: Sequence[layout.Cells], known: Mapping[str, str], options: ReadOptions, path: Path
) -> int:
    if not any(map(any, top)):
        raise InputError(f"{path}: is empty")
    header = _header(options.get("header"), len(top[-1]))
    return layout.first_data_row(top, len(header)) if header else layout.header_row(top, known)


def _header(names: Sequence[str] | None, width: int) -> list[str]:
    """Return the header option's names, of which a last "..." stands for all further columns."""
    names = list(names or ())
    return [*names[:-1], *[""] * (width - len(names) + 1)] if names[-1:] == ["..."] else names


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
