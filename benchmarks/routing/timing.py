"""One way to time a job, for both sides. It needs only the standard library."""

import time
from collections.abc import Callable, Sequence
from typing import Any

ROUNDS = 3


def cpu_s(
    job: Callable[[Any], object], items: Sequence[Any] = (None,), rounds: int = ROUNDS
) -> float:
    """Return the CPU seconds that a job takes for an item, in the best of some rounds."""
    taken = []
    for _ in range(rounds):
        start = time.process_time()
        for item in items:
            job(item)
        taken.append((time.process_time() - start) / len(items))
    return min(taken)


def spelt(seconds: float) -> str:
    """Return a time to three digits, in a unit that suits it."""
    scale, unit = next(
        (s, u) for s, u in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * s >= 1 or s == 1e6
    )
    return (
        f"{seconds * scale:.3g} {unit}"
        if seconds * scale < 999
        else f"{seconds * scale:,.0f} {unit}"
    )


def print_row(*cells: object, header: bool = False) -> None:
    """Print a row of a Markdown table."""
    print("\n" * header + "|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|---" * len(cells) + "|")
