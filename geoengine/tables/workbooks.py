"""Excel and OpenDocument workbooks, through calamine, with every cell as text."""

import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from geoengine.errors import InputError
from geoengine.tables import layout
from geoengine.tables.frames import distinct_names
from geoengine.tables.numbers import ROUNDED
from geoengine.tables.options import ReadOptions
from geoengine.tables.report import ReadReport
from geoengine.tables.table import ROW, errors_reported


def read_workbook(
    path: Path, known: Mapping[str, str], options: ReadOptions, report: ReadReport
) -> layout.Sheet:
    """Read the named sheet, or the one that names the most roles."""
    import fastexcel

    with errors_reported(str(path), fastexcel.FastExcelError):
        book = fastexcel.read_excel(_compact_ods(path) if path.suffix.lower() == ".ods" else path)
        wanted = options.get("sheet")
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([wanted] if wanted else book.sheet_names)
        }
    tops = {n: each[: layout.MOST_TITLE_ROWS].rows() for n, each in sheets.items() if each.height}
    scores = {name: max(layout.header_scores(top, known))[0] for name, top in tops.items()}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) != 1:
        why = f"has tables in sheets {best}; choose with the sheet option" if best else "is empty"
        raise InputError(f"{path}: {why}")
    report.add("passed_over", *(f"sheet {n!r}" for n in book.sheet_names if n != best[0]))
    cells, top = sheets[best[0]], tops[best[0]]
    header = layout.given_names(options.get("header"), cells.width)
    at = layout.table_start(top, known, header, path)
    if header and len(header) != cells.width:
        raise InputError(f"{path}: has {cells.width} columns, and the header option {len(header)}")
    cells.columns = distinct_names(header or top[at])
    cells = cells.with_row_index(ROW, offset=1).slice(at if header else at + 1)
    for long in cells.select(pl.col(pl.String).str.extract(r"^\d{16,}$", 0)):
        if long.count():  # only a cell that holds a number can be read as a boolean
            flags = book.load_sheet(best[0], header_row=None, skip_rows=0, dtypes="boolean")
            place = cells.columns.index(long.name) - 1
            is_number = flags.to_polars()[:, place].tail(cells.height).is_not_null()
            report.add("notes", *[ROUNDED.format(long.name)] * _are_rounded(long.filter(is_number)))
    # A workbook stores a bare date as its midnight, and a bare time on its day zero.
    text = pl.col(pl.String)
    is_dates = ~text.str.contains(r"^\d{4}-\d\d-\d\d (\d[1-9]|[1-9]0|00:(\d[1-9]|[1-9]0))").any()
    dates = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    clocks = text.str.replace(r"^(1899-12-3[01]|1904-01-01) ", "")
    cells = cells.with_columns(clocks.str.strip_chars())
    return cells.with_columns(pl.when(is_dates).then(dates).otherwise(text)).lazy(), top[:at]


def _are_rounded(digits: pl.Series) -> bool:
    """Say whether long numbers are beyond a float's precision, or cut to Excel's 15 digits."""
    is_cut = digits.count() > 0 and digits.str.ends_with("0").all()
    return is_cut or (digits.cast(pl.Float64) >= 2.0**53).any()


def _compact_ods(path: Path) -> bytes:
    """Remove the line breaks that GDAL puts between cells, and that calamine cannot pass."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb">\s*\n\s*<", b"><", old.read(name)))
    return packed.getvalue()
