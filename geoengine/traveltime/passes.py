"""Which passes along a link have a time that can be used: one rule for models and studies."""

from typing import Any, TypeVar

Column = TypeVar("Column", bound=Any)  # a numpy array or a polars expression

FASTEST_M_S = 70.0

_WHOLE = 0.999
_LONG_GAP_S = 120.0


def longest_gap_s(median_gap_s: float) -> float:
    """Return the gap between fixes that may hide a stop or a detour, given a fleet's usual gap."""
    return max(_LONG_GAP_S, 3 * median_gap_s)


def pass_faults(
    *,
    vacant: Column,
    share: Column,
    wrong_way: Column,
    fix_gap_s: Column,
    seconds: Column,
    length_m: Column,
    max_gap_s: float,
) -> dict[str, Column]:
    """Return the test of each fault, by its name. A pass counts under the first that it has.

    Give `seconds` as 0 where it is not known.
    """
    return {
        "with no passenger": vacant,
        "partly driven": share < _WHOLE,
        "driven the wrong way": wrong_way,
        f"with fixes over {max_gap_s:g} s apart": fix_gap_s > max_gap_s,
        "with no time or an impossible speed": seconds * FASTEST_M_S < length_m,
    }
