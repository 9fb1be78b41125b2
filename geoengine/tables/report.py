"""The read report: what a reader took from its files, and what it passed over."""

import textwrap
from typing import Any, Self

_MOST_SHOWN = 8


class ReadReport(dict[str, Any]):
    """What was read, as ``frame.attrs["report"]``. Printing it gives a few lines.

    It holds the number of ``rows``; ``columns`` and ``units``, by role; and lists of text for
    ``files``, ``format``, ``other_columns``, ``timezone``, ``notes`` and ``passed_over``.
    """

    @classmethod
    def of(cls, *files: str) -> Self:
        """Return the report of files that are yet to be read."""
        lists = ("format", "other_columns", "timezone", "notes", "passed_over")
        return cls(files=list(files), rows=0, columns={}, units={}, **{key: [] for key in lists})

    def add(self, key: str, *texts: str) -> None:
        """Add to one of the lists what it does not hold yet."""
        self[key] = list(dict.fromkeys([*self[key], *texts]))

    def __deepcopy__(self, memo: object) -> Self:
        return self  # pandas copies attrs at every step

    def __str__(self) -> str:
        files, units = self["files"], self["units"]
        roles = [
            (role if name == role else f"{role} = {name}")
            + (f", in {units[role]}" if role in units else "")
            for role, name in self["columns"].items()
        ]
        lines = {
            "columns": "; ".join(roles),
            "other columns": _listed(self["other_columns"], ", ", 2 * _MOST_SHOWN),
            "time zone": _listed(self["timezone"]),
            "notes": _listed(self["notes"]),
            "passed over": _listed(self["passed_over"]),
        }
        name = files[0] if len(files) == 1 else f"{len(files):,} files"
        rows = f"{self['rows']:,} row{'s' * (self['rows'] != 1)}"
        top = f"Read {name}: {', '.join([rows, *self['format']])}"
        shown = [f"{label}: {text}" for label, text in lines.items() if text]
        indents = {"initial_indent": "  ", "subsequent_indent": "    ", "break_on_hyphens": False}
        return "\n".join([top, *(textwrap.fill(line, 100, **indents) for line in shown)])  # type: ignore[arg-type]


def _listed(texts: list[str], separator: str = "; ", most: int = _MOST_SHOWN) -> str:
    more = [f"and {len(texts) - most:,} more"] * (len(texts) > most)
    return separator.join([*texts[:most], *more])
