"""A raw table: the rows of a file or frame, with their values not yet understood."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    r"(?i)^(sources?|notes?|exported|generated|printed|created|copyright|end of|page \d)\b"
    r"|^[#*©`(=-]|^(注|备注|数据来源|制表|共\s*\d)|\d (rows?|records?)\b|\w[:\uff1a]\s"
)
# In a row of units: those that change what a value means, and any at all.
_TELLING_UNIT = r"(?i)^[(\[]?(mph|m/s|knots|kn|ft|cm|in|inch(es)?|(mm|in)/hr?|min|utc|gmt)[)\]]?$"
_UNIT = rf"{_TELLING_UNIT}|^[(\[].*[)\]]$|^(deg(rees)?|mm|m|km|s|h|km/h|kph|%|°|度|units?)$|yyyy"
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
        Whether it may hold empty rows and a footer.
    """

    name: str
    rows: pl.LazyFrame
    options: ReadOptions
    typed_by_hand: bool = False

    @property
    def columns(self) -> list[str]:
        """The user's names for the columns."""
        return [name for name in self.rows.collect_schema() if name not in (ROW, SURPLUS)]

    def read(self, *, bare_ids: bool = False) -> pl.DataFrame:
        """Return all the rows of data. With `bare_ids`, a last row of only an id is one of them."""
        return self._data_rows(self.collect(self.rows), last=True, bare_ids=bare_ids)

    def without_units_row(self) -> "Table":
        """Drop any row of units below the header, adding those that matter to the names."""
        top = self.collect(self.rows.head(2))
        if top.height < 2 or _values_in(top).to_list()[0] or not _values_in(top)[1]:
            return self
        cells = {name: (top[name][0] or "").strip() for name in self.columns}
        if cells[self.columns[0]] and not any(re.search(_UNIT, cell) for cell in cells.values()):
            return self
        names = {
            name: f"{name} ({cell.strip('()[]')})"
            for name, cell in cells.items()
            if re.search(_TELLING_UNIT, cell)
        }
        return replace(self, rows=self.rows.slice(1).rename(names))

    def chunks(self, size: int) -> Iterator[pl.DataFrame]:
        """Yield the rows of data, about `size` at a time. An empty table yields one empty chunk."""
        held = pl.DataFrame(schema=self.rows.collect_schema())
        try:
            for chunk in self.rows.collect_batches(chunk_size=size, lazy=True):
                if held.height > _MAX_FOOTER_ROWS and chunk.height > _MAX_FOOTER_ROWS:
                    yield self._data_rows(held, last=False)
                    held = chunk
                else:
                    held = pl.concat([held, chunk])
        except (pl.exceptions.PolarsError, OSError) as error:
            raise unreadable(self.name, error) from error
        yield self._data_rows(held, last=True)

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

    def _data_rows(self, rows: pl.DataFrame, *, last: bool, bare_ids: bool = False) -> pl.DataFrame:
        if not self.typed_by_hand:
            return rows
        cells = pl.col(pl.String)
        rows = rows.filter(~pl.all_horizontal(cells.is_null() | (cells == "") | _is_spaces(cells)))
        if last:
            rows = rows.head(
                rows.height - _footer_height(rows.tail(_MAX_FOOTER_ROWS + 1), bare_ids)
            )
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
    if "CSV malformed" in str(error):
        return InputError(
            f"{name}: cannot be read: it has a double quote that is never closed, or inside a value"
        )
    cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
    return InputError(f"{name}: cannot be read: {cause[:200]}")


def _is_spaces(cells: pl.Expr) -> pl.Expr:
    return cells.str.starts_with(" ") & (cells.str.strip_chars() == "")


def _values_in(rows: pl.DataFrame) -> pl.Series:
    found = pl.col(pl.String).str.strip_chars().str.contains(_VALUE)
    return rows.select(pl.sum_horizontal(found)).to_series()


def _footer_height(tail: pl.DataFrame, bare_ids: bool) -> int:
    """Count the last rows that are notes or totals, and not data."""
    values = _values_in(tail)
    label = tail.select(pl.coalesce(pl.col(pl.String)).str.strip_chars()).to_series()
    usual = values.max() or 0
    # A place may be called Total, but then its row is as full as any other.
    is_total = label.str.contains(_TOTAL) & (values < usual)
    after_gap = (tail[ROW].diff() > 1).fill_null(False).cum_max()
    is_note = label.str.contains(_NOTE) & ~label.str.contains(r"^-?\d+[-/.,:]\d|^-?\d+$")
    is_words = (values == 0) & (after_gap if bare_ids else label.is_unique())
    is_prose = is_words | (is_note & (values < usual) & (values <= 1))
    return int((is_total | is_prose).fill_null(False).reverse().cum_min().sum())
