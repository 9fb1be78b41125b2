"""The number of threads that a job runs on."""

import os
from numbers import Integral

from geoengine.errors import InputError

_MOST_THREADS = 1024


def thread_count(threads: int | None = None) -> int:
    """Return the number asked for, or else one for each core that this process may use."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if not isinstance(threads, Integral) or not 1 <= threads <= _MOST_THREADS:
        raise InputError(f"threads: must be from 1 to {_MOST_THREADS}, not {threads!r}")
    return int(threads)
