"""A raw table: the rows of a file or frame, with their values not yet understood."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

import polars as pl

from geoengine.errors import InputError
from geoengine.tables.options import ReadOptions

ROW = "\0row"  # each row's number, as the user's editor shows it
SURPLUS = "\0surplus"  # the first field of a row that lies beyond the header's last column

# A number, date, time or list: what a title, a row of units or a footer does not hold.
_VALUE = r"^[-+(\[]*[.,]?\d[-+\d\s.,:/()\[\]eETZ]*$|\d:\d\d"
_TOTAL = r"(?i)^(grand |sub)?(totals?|sum|summe|gesamt|average|mean|count)\b|^(合计|总计|平均)"
_NOTE = (
    r"(?i)^(sources?|notes?|exported|generated|printed|created|copyright|end|page)\b"
    r"|^[#*©`(=-]|^(注|备注|数据来源|制表|共)|\b(rows?|records?)\b|\w[:：]\s|(\S+\s+){3}\S"  # noqa: RUF001
)
_MAX_FOOTER_ROWS = 30


@dataclass(frozen=True)
class Table:
    """Rows under their header. Text files and workbooks give every value as text.

    Attributes
    ----------
    name
        What messages call the table.
    rows
        The user's columns and `ROW`.
    options
        How the user asked for it to be read.
    typed_by_hand
        Whether it may hold empty rows, a row of units and a footer.
    """

    name: str
    rows: pl.LazyFrame
    options: ReadOptions
    typed_by_hand: bool = False

    @property
    def columns(self) -> list[str]:
        """The user's names for the columns."""
        return [name for name in self.rows.collect_schema() if name not in (ROW, SURPLUS)]

    def read(self) -> pl.DataFrame:
        """Return all the rows of data."""
        return self._data_rows(self.collect(self.rows), first=True, last=True)

    def chunks(self, size: int) -> Iterator[pl.DataFrame]:
        """Yield the rows of data, about `size` at a time. An empty table yields one empty chunk."""
        held, first = pl.DataFrame(schema=self.rows.collect_schema()), True
        try:
            for chunk in self.rows.collect_batches(chunk_size=size, lazy=True):
                if held.height > _MAX_FOOTER_ROWS and chunk.height > _MAX_FOOTER_ROWS:
                    yield self._data_rows(held, first=first, last=False)
                    held, first = chunk, False
                else:
                    held = pl.concat([held, chunk])
        except (pl.exceptions.PolarsError, OSError) as error:
            raise unreadable(self.name, error) from error
        yield self._data_rows(held, first=first, last=True)

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        """Run a query on `rows`, reporting a damaged file in one line."""
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise unreadable(self.name, error) from error

    def refuse(self, rows: pl.DataFrame, column: str, bad: pl.Series, why: str) -> None:
        """Raise for the first of `rows` that is `bad`, if any, showing its value in `column`."""
        if bad.any():
            row = rows.filter(bad).row(0, named=True)
            value = "an empty value" if row[column] is None else repr(str(row[column])[:60])
            raise InputError(f"{self.name}: row {row[ROW]}, column {column!r}: {value} {why}")

    def fail(self, why: str) -> NoReturn:
        """Raise for a fault of the whole table."""
        raise InputError(f"{self.name}: {why}")

    def _data_rows(self, rows: pl.DataFrame, *, first: bool, last: bool) -> pl.DataFrame:
        if not self.typed_by_hand:
            return rows
        cells = pl.col(pl.String)
        rows = rows.filter(~pl.all_horizontal(cells.is_null() | (cells == "") | _is_spaces(cells)))
        if first and rows.height > 1 and _is_units(rows[0]) and _values_in(rows[1]).item():
            rows = rows[1:]
        if last:
            rows = rows.head(rows.height - _footer_height(rows.tail(_MAX_FOOTER_ROWS + 1)))
        if SURPLUS in rows.columns:
            surplus = rows.filter(pl.col(SURPLUS).str.strip_chars() != "")
            if surplus.height:
                self.fail(
                    f"row {surplus[ROW][0]} has more fields than the header; "
                    "a value that holds the separator needs quotes"
                )
        return rows.drop(SURPLUS, strict=False)


def unreadable(name: str, error: Exception) -> InputError:
    """Turn a library's complaint about a file into one line."""
    if isinstance(error, UnicodeError) or "utf-8" in str(error).lower():
        return InputError(
            f"{name}: is not text in the expected encoding; save it as UTF-8, "
            "or name its encoding (such as gbk, cp1252 or utf-16) with the encoding option"
        )
    cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
    return InputError(f"{name}: cannot be read: {cause[:200]}")


def _is_spaces(cells: pl.Expr) -> pl.Expr:
    return cells.str.starts_with(" ") & (cells.str.strip_chars() == "")


def _values_in(rows: pl.DataFrame) -> pl.Series:
    found = pl.col(pl.String).str.strip_chars().str.contains(_VALUE)
    return rows.select(pl.sum_horizontal(found)).to_series()


def _is_units(row: pl.DataFrame) -> bool:
    """Say whether a row has words, and only words, beyond its first cell."""
    words = [cell for cell in row.drop(ROW).row(0)[1:] if cell and cell.strip()]
    missing = all(word.strip().lower() in ("na", "n/a", "nan", "null") for word in words)
    return not missing and not _values_in(row).item()


def _footer_height(tail: pl.DataFrame) -> int:
    """Count the last rows that are notes or totals, and not data."""
    values = _values_in(tail)
    label = tail.select(pl.coalesce(pl.col(pl.String)).str.strip_chars()).to_series()
    usual = values.max() or 0
    # A place may be called Total, but then its row is as full as any other.
    is_total = label.str.contains(_TOTAL) & (values < usual)
    after_gap = (tail[ROW].diff() > 1).fill_null(False).cum_max()
    is_note = label.str.contains(_NOTE) & ~label.str.contains(r"^-?\d+[-/.,:]\d|^-?\d+$")
    is_prose = (is_note & (values < usual) & (values <= 1)) | (after_gap & (values == 0))
    return int((is_total | is_prose).fill_null(False).reverse().cum_min().sum())
