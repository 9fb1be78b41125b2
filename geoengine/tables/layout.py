"""Table detection: the header, the row of units and the footer among the rows of a sheet."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from geoengine.errors import InputError
from geoengine.tables.columns import plain, role_of

Cells = Sequence[str | None]
Sheet = tuple[pl.LazyFrame, Sequence[Cells]]  # a table's rows, and those above its header
MOST_TITLE_ROWS, MOST_FOOTER_ROWS = 100, 30

# A number, date, time or list: what a title, a row of units or a footer does not hold.
_VALUE = r"^[-+(\[]*[.,]?\d[-+\d\s.,:/()\[\]eETZ]*$|\d:\d\d|\d°"
_WORD = re.compile(r"\W*[^\W\d]")
_TOTAL = r"(?i)^(grand |sub)?(totals?|sum|summe|gesamt|average|mean|count)\b|^(合计|总计|平均)"
_NOTE = (
    r"(?i)^(sources?$|notes?$|exported|generated|printed|created|copyright|end of|page \d)\b"
    r"|^[#*©`(=-]|^(注|备注|数据来源|制表|共\s*\d)|\d (rows?|records?)\b|\w[:\uff1a]\s"
)
# What may be the name of a place as well as a note: "#7 Dock", "(old) Mill", "Depot: north".
_NAME_OR_NOTE = r"^# ?\d|^\(\w{2,}\) \w|^\w.*[:\uff1a]\s"
_NOTE_KEY = (
    r"(?i)^[^:\uff1a]*(\b(sources?|notes?|data|date|time ?zone|units?|crs|author|contact|licen[cs]e"
    r"|version|updated|exported|generated|printed|created|copyright|by|rows|records|quelle|stand"
    r"|fuente)\b|注|来源|制表)[^:\uff1a\d]*[:\uff1a]"
)
_UNIT = re.compile(
    r"(?i)^[(\[].*[)\]]$|yyyy|^(mph|m/s|knots|kn|ft|cm|in|inch(es)?|(mm|in|veh)/hr?|min|utc|gmt"
    r"|deg(rees)?|(0\.1 ?)?mm|m|km|s|h|km/h|kph|%|°|度|units?)$"
    r"|^20d$"  # USGS gives each column's width and type
)


def header_scores(top: Sequence[Cells], known: Mapping[str, str]) -> list[tuple[int, int]]:
    """Count each row's names of roles and, to break ties between rows with some, its words."""
    counts = [
        sum(role_of(word, known) not in (None, "timezone") for word in _words(row)) for row in top
    ]
    return [(n, len(_words(row)) if n else 0) for n, row in zip(counts, top, strict=True)]


def table_start(
    top: Sequence[Cells], known: Mapping[str, str], header: Sequence[str] | None, name: object
) -> int:
    """Return the row of the header or, given the `header`, the first row of values that fits it.

    The header names the most roles, unless that row only heads a short table of metadata.
    """
    if not (filled := [at for at, row in enumerate(top) if any(row)]):
        raise InputError(f"{name}: is empty")
    if header:
        width = len(given_names(header, len(top[filled[-1]])))
        valued = [at for at in filled if any(re.search(_VALUE, cell or "") for cell in top[at])]
        fitting = [at for at in valued if len(top[at]) >= width and not any(top[at][width:])]
        return [*fitting, *valued, *filled][0]
    best = max(filled, key=header_scores(top, known).__getitem__)
    roles = {
        at: {role_of(word, known) for word in _words(top[at]) if not _UNIT.search(word)} - {None}
        for at in filled[filled.index(best) :]
    }
    for place, (at, own) in enumerate(roles.items()):
        if len(own) > 1 and own - roles[best] and 1 < place <= len(roles) - place:
            return at
    return best


def given_names(header: Sequence[str] | None, width: int) -> list[str]:
    """Return the header option's names, of which a last "..." stands for all further columns."""
    names = list(header or ())
    return [*names[:-1], *[""] * (width - len(names) + 1)] if names[-1:] == ["..."] else names


def read_preamble(rows: Sequence[Cells]) -> tuple[list[str], list[dict[str, str]]]:
    """Return the statements above a header as text, and any small table there as records."""
    lines, records, keys = [], [], list[str]()
    for row in rows:
        cells = [cell.strip() for cell in row if cell and cell.strip()]
        if len(cells) == len(keys) > 1 and not any(re.search(_VALUE, key) for key in keys):
            records.append(dict(zip(keys, cells, strict=True)))
        else:
            keys = cells
        lines.append(" ".join(cells))
    pairs = [f"{key}: {value}" for each in records if len(each) > 2 for key, value in each.items()]
    return [*filter(None, lines), *pairs], records


def units_rows(top: pl.DataFrame) -> tuple[int, dict[str, str]]:
    """Count the rows of units among the first three, and return each column's unit in the first."""
    if not (height := next(iter((_values_in(top) > 0).arg_true()), 0)):
        return 0, {}
    cells = {column.name: (column[0] or "").strip() for column in top.select(pl.col(pl.String))}
    is_unlabelled = height == 1 and not next(iter(cells.values()))
    if not is_unlabelled and not any(map(_UNIT.search, cells.values())):
        return 0, {}
    return height, {name: cell.strip("()[]") for name, cell in cells.items() if plain(cell)}


def footer_height(
    tail: pl.DataFrame, numbers: pl.Series, measures: list[str], *, bare_ids: bool
) -> int:
    """Count the last rows that are notes or totals, and not data.

    A row with as many values in the columns of `measures` as any other is data, whatever it is
    called. With `bare_ids` so is a row of only an id, unless an empty row sets it apart.
    """
    values = _values_in(tail)
    measured = _values_in(tail.select(measures)) if measures else values
    label = tail.select(pl.coalesce(pl.col(pl.String)).str.strip_chars()).to_series()
    is_short = measured < (measured.max() or 0)
    after_gap = (numbers.diff() > 1).fill_null(False).cum_max()
    is_note = label.str.contains(_NOTE) & ~label.str.contains(r"^-?\d+[-/.,:]\d|^-?\d+$")
    is_words = (values == 0) & (after_gap if bare_ids else label.is_unique())
    is_name = label.str.contains(r"\w \w") & ((values == 0) | ((measured > 1) & bare_ids))
    is_total = label.str.contains(_TOTAL) & ~is_name
    if bare_ids and tail.height:
        first = tail.select(pl.col(pl.String)).to_series()
        is_among_numbers = first.is_not_null() & bool(re.search(_VALUE, first[0] or ""))
        may_be_name = label.str.contains(_NAME_OR_NOTE) & ~label.str.contains(_NOTE_KEY)
        has_begun = (is_short & (is_total | (is_note & ~may_be_name))).fill_null(False).cum_max()
        is_note &= ~may_be_name | is_among_numbers | after_gap | has_begun
    is_footer = is_words | (is_short & (is_total | (is_note & (values <= 1))))
    return int(is_footer.fill_null(False).reverse().cum_min().sum())


def is_subtotal(times: list[str]) -> pl.Expr:
    """Select the rows with a word such as Total in one of the `times`, and a blank in another."""
    is_called = pl.any_horizontal(pl.col(times).str.contains(_TOTAL).fill_null(False))
    return is_called & pl.any_horizontal(pl.col(times).is_null())


def ends_in_sums(rows: pl.DataFrame, measures: list[str]) -> bool:
    """Say whether the last row is called a total, and holds the sum of a column above it."""
    label = rows.tail(1).select(pl.coalesce(pl.col(pl.String)).str.strip_chars()).to_series()
    if rows.height < 3 or not measures or not label.str.contains(_TOTAL).any():
        return False
    numbers = pl.col(measures).str.replace(",", ".").cast(pl.Float64, strict=False)
    return any(rows.select((numbers.sum() / numbers.last() - 2).abs() < 1e-4).row(0))


def _words(row: Cells) -> set[str]:
    return {cell for cell in row[:500] if cell and len(cell) < 100 and _WORD.match(cell)}


def _values_in(rows: pl.DataFrame) -> pl.Series:
    found = pl.col(pl.String).str.strip_chars().str.contains(_VALUE)
    return rows.select(pl.sum_horizontal(found)).to_series()
