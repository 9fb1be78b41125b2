"""Open any file or frame as a raw table."""

import contextlib
import csv
import gzip
import itertools
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TextIO, TypeAlias

import polars as pl

from geoengine.errors import InputError
from geoengine.storage import PathLike
from geoengine.tables.columns import Role, is_known, known_names
from geoengine.tables.options import ReadOptions, check_options
from geoengine.tables.size import refuse_too_large
from geoengine.tables.table import ROW, SURPLUS, Table, unreadable

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "PathLike | pd.DataFrame | pl.DataFrame"

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq", ".geoparquet")
_JSON_LINES = (".jsonl", ".ndjson")
_GIS_FILES = (".gpkg", ".geojson", ".json", ".shp", ".zip", ".fgb", ".gpx", ".kml", ".gml")
_SEPARATORS = "\t;|,"  # a header that holds several is split on the one least often in a name
_FILE_ERRORS = (
    OSError,
    EOFError,
    UnicodeError,
    LookupError,
    zlib.error,
    zipfile.BadZipFile,
    csv.Error,
    pl.exceptions.PolarsError,
)
_MAX_TITLE_ROWS = 100
_WORD = re.compile(r"\W*[^\W\d]")
_MAX_COLUMNS = 20_000
_PIECE_CHARS, _MAX_LINE_PIECES = 1_000_000, 50  # the top of a file is read in pieces of lines


def open_table(
    source: Source,
    roles: Sequence[Role],
    options: ReadOptions,
    *,
    name: str = "table",
    in_chunks: bool = False,
) -> Table:
    """Open a file by its suffix, or take a frame, which messages then call `name`.

    The header is the row near the top that names the most `roles`, else the first row. Geometry
    becomes the columns that `geometry.flatten` describes. Text and Parquet may be of any size if
    they will be read `in_chunks`.
    """
    check_options(options)
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        frame = _from_frame(_with_time_index(source, roles), options, name)
        return Table(name, frame.lazy().with_row_index(ROW), options)

    path, name = Path(source), str(source)
    suffix = path.suffix.lower()
    is_text = suffix not in (*_WORKBOOKS, *_PARQUET, *_JSON_LINES, *_GIS_FILES)
    for option in ["sheet"] if is_text else ["separator"]:
        if options.get(option):
            raise InputError(f"{name}: the {option} option does not apply to this kind of file")
    try:
        with path.open("rb") as file:
            if not file.read(1):
                raise InputError(f"{name}: is empty")
        if not (in_chunks and (is_text or suffix in _PARQUET)):
            refuse_too_large(path, is_parquet=suffix in _PARQUET)
        if suffix in _WORKBOOKS:
            return _by_hand(name, _workbook(path, roles, options), options)
        if (layer := read_geometries(path, options)) is not None:
            rows = _from_frame(layer, options, name).lazy()
        elif suffix in _PARQUET:
            rows = pl.scan_parquet(path, glob=False)
        elif suffix in _JSON_LINES:
            rows = pl.read_ndjson(path.read_bytes(), infer_schema_length=None).lazy()
        else:
            return _by_hand(name, _delimited(path, roles, options), options)
        rows.collect_schema()
    except _FILE_ERRORS as error:
        raise unreadable(name, error) from error
    return Table(name, rows.with_row_index(ROW, offset=1), options)


def _by_hand(name: str, rows: pl.LazyFrame, options: ReadOptions) -> Table:
    return Table(name, rows, options, typed_by_hand=True).without_units_row()


def _with_time_index(frame: Any, roles: Sequence[Role]) -> Any:
    """Make a column of an index of times, where one is needed and there is no other."""
    timed = [role for role in roles if role.name in ("time", "depart", "date")]
    index = getattr(frame, "index", None)
    if not timed or getattr(getattr(index, "dtype", None), "kind", None) != "M":
        return frame
    known = known_names(timed, {})
    return frame if any(is_known(name, known) for name in frame) else frame.assign(time=index)


def _from_frame(frame: Any, options: ReadOptions, name: str) -> pl.DataFrame:
    import pandas as pd

    if isinstance(frame, pl.DataFrame):
        return frame
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{name}: must be a file or a data frame, not {type(frame).__name__}")
    if getattr(frame, "active_geometry_name", None):
        from geoengine.tables.geometry import flatten

        frame = flatten(frame, options.get("crs"), name=name)
    return from_pandas(frame)


def from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    """Convert a frame, whatever its columns hold."""
    names = _distinct(frame.columns)
    return pl.DataFrame([_from_column(frame.iloc[:, i]).alias(n) for i, n in enumerate(names)])


def _from_column(values: "pd.Series") -> pl.Series:
    import pandas as pd

    if isinstance(values.dtype, pd.DatetimeTZDtype):  # polars takes no fixed offset as a zone
        values = values.dt.tz_convert(getattr(values.dtype.tz, "key", None) or "UTC")
    elif isinstance(values.dtype, pd.CategoricalDtype):
        return _from_column(pd.Series(values.to_numpy()))
    elif isinstance(values.dtype, pd.PeriodDtype | pd.IntervalDtype):
        values = values.astype("str")
    elif values.dtype == object:
        if any(map(pd.api.types.is_list_like, values.dropna()[:1])):
            with contextlib.suppress(ValueError, TypeError):
                return pl.Series(values)
        values = values.astype("str")  # mixed values, which are parsed as a file's would be
    return pl.Series(values)


def read_geometries(path: Path, options: ReadOptions) -> "pd.DataFrame | None":
    """Return a GIS or GeoParquet file as a GeoDataFrame, and None for any other file."""
    suffix = path.suffix.lower()
    try:
        if suffix in _GIS_FILES or (suffix in _PARQUET and "geo" in pl.read_parquet_metadata(path)):
            import geopandas

            from geoengine.tables.geometry import read_layer

            return geopandas.read_parquet(path) if suffix in _PARQUET else read_layer(path, options)
    except _FILE_ERRORS as error:
        raise unreadable(str(path), error) from error
    return None


def _delimited(path: Path, roles: Sequence[Role], options: ReadOptions) -> pl.LazyFrame:
    encoding = options.get("encoding")
    with _open_text(path, encoding) as file:
        lines = iter(lambda: file.readline(_PIECE_CHARS), "")
        top = [line.lstrip("\ufeff") for line in itertools.islice(lines, _MAX_TITLE_ROWS)]
        line_end = "\r" if getattr(file, "newlines", None) == "\r" else "\n"
    if [len(piece) for piece in top[-_MAX_LINE_PIECES:]] == [_PIECE_CHARS] * _MAX_LINE_PIECES:
        raise InputError(f"{path}: has a line of over {_MAX_LINE_PIECES} MB, which is the limit")

    separator = options.get("separator")
    split = re.compile(f"[{re.escape(separator or _SEPARATORS)}]").split
    at = _header_row([split(line.strip()) for line in top], roles, options, path)
    separator = separator or _sniff_separator(top[at], path)
    if len(separator.encode()) != 1:
        raise InputError(f"separator: must be one ASCII character, not {separator!r}")
    header = options.get("header")
    names = _distinct(header or next(csv.reader([top[at]], delimiter=separator)))
    skipped = at if header else at + 1

    if len(names) > _MAX_COLUMNS:
        raise InputError(f"{path}: has over {_MAX_COLUMNS:,} columns, which is the limit")

    data: Path | IO[str] = path
    if encoding:  # polars reads only UTF-8, and keeps the nameless copy open while it needs it
        data, line_end = tempfile.TemporaryFile("w+", encoding="utf-8", newline=""), "\n"  # noqa: SIM115
        with _open_text(path, encoding) as file:
            shutil.copyfileobj(file, data)
        data.seek(0)
    rows = pl.scan_csv(
        data,
        has_header=False,
        skip_lines=skipped,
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
    return rows.with_row_index(ROW, offset=skipped + 1)


def _open_text(path: Path, encoding: str | None) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding or "utf-8")
    return path.open(encoding=encoding or "utf-8")


def _sniff_separator(line: str, path: Path) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(line[:2000].strip("\n"), delimiters=_SEPARATORS).delimiter
    except csv.Error:
        raise InputError(
            f"{path}: no comma, semicolon, tab or bar separates the columns of {line[:60]!r}; "
            "name the separator with the separator option"
        ) from None


def _workbook(path: Path, roles: Sequence[Role], options: ReadOptions) -> pl.LazyFrame:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        wanted = [sheet] if (sheet := options.get("sheet")) else book.sheet_names
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in wanted
        }
    except fastexcel.FastExcelError as error:
        raise unreadable(str(path), error) from error

    scores = {
        name: max(_header_scores(cells.head(_MAX_TITLE_ROWS).rows(), roles, options))[0]
        for name, cells in sheets.items()
        if cells.height
    }
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) != 1:
        why = f"has tables in sheets {best}; choose with the sheet option" if best else "is empty"
        raise InputError(f"{path}: {why}")
    cells = sheets[best[0]]
    at = _header_row(cells.head(_MAX_TITLE_ROWS).rows(), roles, options, path)
    header = options.get("header")
    if header and len(header) != cells.width:
        raise InputError(f"{path}: has {cells.width} columns, and the header option {len(header)}")
    cells.columns = _distinct(header or cells.row(at))
    cells = cells.with_row_index(ROW, offset=1).slice(at if header else at + 1)
    # A workbook stores a bare date as its midnight.
    text = pl.col(pl.String)
    is_dates = ~text.str.contains(r"^\d{4}-\d\d-\d\d (\d[1-9]|[1-9]0|00:(\d[1-9]|[1-9]0))").any()
    dates = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    clocks = text.str.replace(r"^1899-12-3[01] ", "")  # and a bare time on its day zero
    cells = cells.with_columns(clocks.str.strip_chars())
    return cells.with_columns(pl.when(is_dates).then(dates).otherwise(text)).lazy()


def _header_row(
    top: Sequence[Sequence[str | None]], roles: Sequence[Role], options: ReadOptions, path: Path
) -> int:
    filled = [at for at, row in enumerate(top) if any(row)]
    if not filled:
        raise InputError(f"{path}: is empty")
    if options.get("header"):
        return filled[0]
    scores = _header_scores(top, roles, options)
    return max(filled, key=scores.__getitem__)


def _header_scores(
    top: Sequence[Sequence[str | None]], roles: Sequence[Role], options: ReadOptions
) -> list[tuple[int, int]]:
    """Count each row's names of roles and, to break ties between rows with some, its words."""
    known, scores = known_names(roles, options), []
    for row in top:
        words = {cell for cell in row[:500] if cell and len(cell) < 100 and _WORD.match(cell)}
        count = sum(is_known(word, known) for word in words)
        scores.append((count, len(words) if count else 0))
    return scores


def _distinct(names: Sequence[object]) -> list[str]:
    """Trim the names, and number those that are blank or repeated."""
    seen: dict[str, None] = {}
    for place, raw in enumerate(names, 1):
        name = ("" if raw is None else str(raw)).strip().strip('"') or f"column_{place}"
        seen[f"{name} ({place})" if name in seen else name] = None
    return list(seen)
