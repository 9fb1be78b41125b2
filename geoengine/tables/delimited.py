"""Delimited text: chardet tells its encoding, `csv.Sniffer` its separator, and polars reads it."""

import csv
import gzip
import io
import itertools
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from geoengine.errors import InputError
from geoengine.tables import layout
from geoengine.tables.columns import role_of
from geoengine.tables.frames import distinct_names
from geoengine.tables.options import ReadOptions
from geoengine.tables.report import ReadReport
from geoengine.tables.table import ROW, SURPLUS

_SEPARATORS = "\t;|,"  # a header that holds several is split on the one least often in a name
_ENDS_A_QUOTE = r'[^"]*[^"\t;|, ]"([\t;|,]|$)'
# What Excel and other Windows programs save, the world over.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1257))),
)
_MOST_COLUMNS, _MOST_LINE_MB = 20_000, 50


def read_delimited(
    path: Path, known: Mapping[str, str], options: ReadOptions, report: ReadReport
) -> layout.Sheet:
    """Scan a text file, a gzipped one, or one in a zip file."""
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
    at = layout.table_start([split(line.strip()) for line in top], known, header, path)
    line = top[at]
    while at and not header and re.match(_ENDS_A_QUOTE, top[at]):  # a name with a line break
        at -= 1
        line = top[at].rstrip() + line
    separator = separator or _separator(line, known, path)
    if len(separator.encode()) != 1:
        raise InputError(f"separator: must be one ASCII character, not {separator!r}")
    report.add("format", encoding.lower(), f"split at {separator!r}")
    cells = [next(csv.reader([line[: 10**5].rstrip()], delimiter=separator)) for line in top]
    at = layout.table_start(cells, known, header, path) if header else at
    reader = csv.reader(top[at:], delimiter=separator)
    names = distinct_names(layout.given_names(header, len(cells[at])) or next(reader))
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
    texts = zipped_texts(path)
    # Beside its table, whose name starts with produkt, DWD packs files that describe the station.
    fits = [name for name in texts if name.startswith(options.get("sheet") or "produkt")] or texts
    if len(fits) > 1:
        raise InputError(f"{path}: holds the tables {texts[:9]}; choose with the sheet option")
    report.add("passed_over", *(name for name in texts if name != fits[0]))
    return partial(zipfile.ZipFile(path).open, fits[0])


def zipped_texts(path: Path) -> list[str]:
    """Return the names of the text tables in a zip file, unless it holds a GIS layer."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    is_gis = any(re.search(r"(?i)\.(shp|gpkg|gdb|geojson|gml|kml)\b", name) for name in names)
    return [] if is_gis else [name for name in names if re.search(r"(?i)\.(csv|tsv|txt)$", name)]


def _encoding(opened: Callable[[], IO[bytes]]) -> str:
    """Ask chardet, showing it the first lines that are not plain ASCII, if 16 MB hold any."""
    import chardet

    with opened() as file:
        blocks = (file.read(1 << 16) + file.readline(999) for _ in range(256))
        telling = itertools.islice(itertools.filterfalse(bytes.isascii, blocks), 8)
        lines = [line for block in telling for line in block.splitlines(True) if not line.isascii()]
        file.seek(0)
        sample = b"".join(lines) or file.read(1024)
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
