"""Numbers in words, for pages and summaries."""

import math


def noun_for(count: float, plural: str) -> str:
    """Return a regular plural, or its singular for a count of one.

    >>> [noun_for(1, noun) for noun in ("passes", "fixes", "trips cut off")]
    ['pass', 'fix', 'trip cut off']
    """
    noun, space, rest = plural.partition(" ")
    ending = "es" if noun.endswith(("sses", "xes")) else "s"
    return noun.removesuffix(ending) + space + rest if count == 1 else plural


def counted(count: float, plural: str) -> str:
    """Return a count with its noun, as in "1 pass" and "1,200 passes"."""
    return f"{count:,.0f} {noun_for(round(count), plural)}"


def rounded(value: float) -> str:
    """Write a whole number as it is, and any other with three digits, or all before its point.

    >>> [rounded(value) for value in (3, 0.04567, 21.1585, 1234.5678)]
    ['3', '0.0457', '21.2', '1,235']
    """
    if not math.isfinite(value) or value % 1 == 0:
        return f"{value:,.0f}"
    return f"{value:,.{min(max(2 - math.floor(math.log10(abs(value))), 0), 6)}f}"


def sentence(text: str) -> str:
    """Give some words a capital and a full stop."""
    return text[0].upper() + text[1:].removesuffix(".") + "."
