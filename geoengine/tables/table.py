"""A raw table: the rows of a file or frame, and the column that plays each role."""

import multiprocessing
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NoReturn

import polars as pl

from geoengine.errors import GeoEngineError, InputError
from geoengine.tables import layout
from geoengine.tables.columns import Role, find_columns, known_names, role_of
from geoengine.tables.options import ReadOptions
from geoengine.tables.publishers import PUBLISHERS, Convention
from geoengine.tables.report import ReadReport

ROW = "\0row"  # each row's number, as the user's editor shows it
SURPLUS = "\0surplus"  # the first field of a row that lies beyond the header's last column
# Where a GIS layer's geometry goes, already in WGS84. It outranks any other column.
GEOMETRY_LON, GEOMETRY_LAT = "\0east", "\0north"

_first_process = cache(os.getpid)


class Table:
    """Rows under their header, with their values not yet understood.

    Attributes
    ----------
    lazy, rows
        The user's columns and `ROW`: of the whole table, and of what was last loaded.
    is_text
        Whether every value is text, and there may be empty rows and a footer.
    notes, metadata
        What stands above and below the table, as lines and as records.
    found, used
        The columns that fit each role, and those that have been taken.
    zone
        What `zones.stated_zone` gives for the times that were last parsed.
    """

    def __init__(
        self,
        lazy: pl.LazyFrame,
        roles: Sequence[Role],
        options: ReadOptions,
        report: ReadReport,
        preamble: Sequence[layout.Cells] | None = None,
    ) -> None:
        self.name, self.options, self.report = report["files"][0], options, report
        self.lazy, self.roles = lazy, {role.name: role for role in roles}
        self.is_text = preamble is not None
        self.notes, self.metadata = layout.read_preamble(preamble or ())
        self.used: set[str] = set()
        self.zone: tuple[str | pl.Series | None, str] = None, ""
        self.decimal = options.get("decimal")
        chosen = dict(options.get("columns") or {})
        for role in {*chosen, *(options.get("units") or {})} - self.roles.keys():
            self.fail(f"{role!r} is not one of the standard columns: {', '.join(self.roles)}")
        if self.notes:
            report.add("passed_over", f"the lines above the table, from {self.notes[0][:30]!r}")
        if self.is_text and not options.get("header"):
            self._drop_units_row(known_names(roles, chosen))
        self.rows = pl.DataFrame(schema=self.lazy.collect_schema())
        self.columns = [name for name in self.rows.columns if name not in (ROW, SURPLUS)]
        self.publisher = next(filter(self._is_from, PUBLISHERS), Convention("", "", ""))
        report.add("format", *[f"{self.publisher.name} layout"] * bool(self.publisher.name))
        for role, pattern in self.publisher.columns.items():
            fits = [name for name in self.columns if re.fullmatch(pattern, name)]
            if fits and fits[0] not in chosen.values():
                chosen.setdefault(role, fits[0])
        self.found = find_columns(self.columns, roles, chosen, table=self.name)

    def __contains__(self, role: str) -> bool:
        return role in self.found

    def peek(self, role: str) -> pl.Series:
        """Return a role's column. It is an error if there is none, or there are two."""
        if role not in self.found:
            names = [repr(name[:30]) for name in self.columns if name[0] != "\0"]
            self.fail(
                f"has no {role} column among [{', '.join(names[:12])}{', ...' * (len(names) > 12)}]"
                "; name it with the columns option, or give the header option if the file has no "
                "header row"
            )
        name, *rivals = self.found[role]
        if rivals:
            self.fail(
                f"both {name!r} and {rivals[0]!r} could be {role}; "
                f"choose with the columns option, as in {role}={name}"
            )
        return self.rows[name]

    def take(self, role: str) -> pl.Series:
        """Return a role's column, and report it as used."""
        self.use(role, self.peek(role).name)
        return self.peek(role)

    def use(self, role: str, *names: str) -> None:
        """Report that some columns play a role."""
        self.used.update(names)
        hidden = {"lon": "geometry", "lat": self.report["columns"].get("lon")}.get(role, "the row")
        self.report["columns"][role] = " + ".join(n for n in names if n[0] != "\0") or hidden

    def load(self, *, bare_ids: bool = False) -> None:
        """Load all the rows of data. With `bare_ids`, a last row of only an id is one of them."""
        self._keep(self.collect(self.lazy), last=True, bare_ids=bare_ids)

    def chunks(self, size: int) -> Iterator[None]:
        """Load about `size` rows at each step. An empty table has one empty chunk."""
        held = self.rows
        with errors_reported(self.name):
            for chunk in self.lazy.collect_batches(chunk_size=size, lazy=True):
                if min(held.height, chunk.height) > layout.MOST_FOOTER_ROWS:
                    self._keep(held, last=False)
                    yield
                    held = chunk
                else:
                    held = pl.concat([held, chunk])
        self._keep(held, last=True)
        yield

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        """Run a query on `lazy`, reporting a damaged file in one line."""
        with errors_reported(self.name):
            return query.collect()

    def refuse(self, values: pl.Series, bad: pl.Series, why: str) -> None:
        """Raise for the first row that is `bad`, if any, showing its value."""
        if bad.any():
            at = bad.arg_true()[0]
            value = "an empty value" if values[at] is None else repr(str(values[at])[:60])
            self.fail(f"row {self.rows[ROW][at]}, column {values.name!r}: {value} {why}")

    def refuse_unnamed(self, role: str, fits: Callable[[pl.Series], bool]) -> None:
        """Ask whether an unused column that `fits` plays a role, unless the user has said."""
        for name in [] if role in (self.options.get("columns") or {}) else self.columns:
            if name[0] != "\0" and name not in self.used and fits(self.rows[name]):
                self.fail(
                    f"has no {role} column, unless it is {name!r}; say so with the columns option, "
                    f"as {role}={name}, or as {role}= if it has none"
                )

    def fail(self, why: str) -> NoReturn:
        """Raise for a fault of the whole table."""
        raise InputError(f"{self.name}: {why}")

    def _is_from(self, publisher: Convention) -> bool:
        def fits(pattern: str) -> bool:
            has = any(re.fullmatch(pattern.lstrip("!"), name) for name in self.columns)
            return has != pattern.startswith("!")

        return publisher.role in self.roles and all(map(fits, publisher.signature.split()))

    def _drop_units_row(self, known: dict[str, str]) -> None:
        """Move any row of units below the header into the names of the columns that play roles."""
        height, units = layout.units_rows(self.collect(self.lazy.head(3)))
        names = {n: f"{n} ({u})" for n, u in units.items() if role_of(n, known) and "(" not in n}
        self.lazy = self.lazy.slice(height).rename(names) if height else self.lazy
        self.report.add("passed_over", *["a row of units"] * bool(units))

    def _keep(self, rows: pl.DataFrame, *, last: bool, bare_ids: bool = False) -> None:
        def is_blank(cells: pl.Expr) -> pl.Expr:
            is_spaces = cells.str.starts_with(" ") & (cells.str.strip_chars() == "")
            return cells.is_null() | (cells == "") | is_spaces

        if self.is_text and rows.select(is_blank(pl.nth(1)).any()).item():
            is_empty = pl.all_horizontal(is_blank(pl.col(pl.String)))
            height, rows = rows.height, rows.filter(~is_empty)
            self.report.add("passed_over", *["empty rows"] * (rows.height < height))
        if self.is_text and last:
            rows = self._without_footer(rows, bare_ids)
        times = [self.found[role][0] for role in ("date", "time") if role in self]
        if self.is_text and any(rows[name].has_nulls() for name in times):
            height, rows = rows.height, rows.filter(~layout.is_subtotal(times))
            self.report.add("passed_over", *["subtotals"] * (rows.height < height))
        if SURPLUS in rows.columns:
            for row in rows.filter(pl.col(SURPLUS).str.strip_chars() != "")[ROW].head(1):
                self.fail(
                    f"row {row} has more fields than the header; "
                    "a value that holds the separator needs quotes"
                )
        self.rows = rows.drop(SURPLUS, strict=False)
        self.report["rows"] += rows.height

    def _without_footer(self, rows: pl.DataFrame, bare_ids: bool) -> pl.DataFrame:
        tail = rows.tail(layout.MOST_FOOTER_ROWS + 1)
        measures = [names[0] for role, names in self.found.items() if not role.endswith("id")]
        measures = list(dict.fromkeys(measures))
        height = layout.footer_height(tail, tail[ROW], measures, bare_ids=bare_ids)
        height += layout.ends_in_sums(rows.head(rows.height - height), measures)
        for number, *cells in tail.tail(height).iter_rows():
            self.notes.append(" ".join(filter(None, cells)))
            self.report.add("passed_over", f"row {number}, a footer: {self.notes[-1][:30]!r}")
        return rows.head(rows.height - height)


@contextmanager
def errors_reported(name: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file into one line."""
    caught: tuple[type[Exception], ...] = (pl.exceptions.PolarsError, OSError, *kinds)
    try:
        yield
    except GeoEngineError:
        raise
    except caught as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        if isinstance(error, UnicodeError) or "utf-8" in str(error).lower():
            cause = (
                "it is not text in one encoding; name it, such as cp1252, with the encoding option"
            )
        elif "CSV malformed" in str(error):
            cause = "it has a double quote that is never closed, or inside a value"
        raise InputError(f"{name}: cannot be read: {cause[:200]}") from error


def refuse_forked() -> None:
    """Raise in a process that was forked after polars had started its threads, as it would hang."""
    if _first_process() != os.getpid() or _lost_its_threads(os.getpid()):
        raise GeoEngineError(
            "tables cannot be read or written in a process forked from one that has used polars; "
            'start the workers with multiprocessing.get_context("spawn"), or use joblib or Dask'
        )


@cache
def _lost_its_threads(process: int) -> bool:
    """Say whether polars counts on threads that this process lacks. Only Linux lists them."""
    if multiprocessing.parent_process() is None:
        return False
    before = set(Path(f"/proc/{process}/task").glob("*/comm"))
    pl.thread_pool_size()  # which starts them, unless it has before
    with suppress(OSError):  # a thread has just ended
        is_same = set(Path(f"/proc/{process}/task").glob("*/comm")) == before != set()
        return is_same and not any(re.match(rb"polars-\d", name.read_bytes()) for name in before)
    return False
