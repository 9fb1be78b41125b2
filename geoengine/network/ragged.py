"""Compressed sparse rows (CSR): lists of lists as one flat array, and where each list starts."""

import numpy as np

from geoengine.jit import Ints


def firsts(counts: Ints) -> Ints:
    """Return the ``first`` array for lists of the given sizes: [2, 1] gives [0, 2, 3]."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)


def owners(first: Ints) -> Ints:
    """Return the list that each item belongs to: [0, 2, 3] gives [0, 0, 1]."""
    return np.repeat(np.arange(len(first) - 1, dtype=np.int32), np.diff(first))


def grouped(keys: Ints, size: int) -> tuple[Ints, Ints]:
    """Return ``first`` and the rows that hold each key below `size`, in their own order.

    The links that leave each node are ``grouped(links.tail, n_nodes)``.
    """
    return firsts(np.bincount(keys, minlength=size)), keys.argsort(kind="stable").astype(np.int32)


def ranges(starts: Ints, counts: Ints, steps: Ints | None = None) -> Ints:
    """Return many ranges end to end: starts [5, 9] and counts [2, 1] give [5, 6, 9]."""
    first = firsts(counts)
    position = np.arange(first[-1]) - np.repeat(first[:-1], counts)
    if steps is not None:
        position *= np.repeat(steps, counts)
    return np.repeat(starts, counts) + position
