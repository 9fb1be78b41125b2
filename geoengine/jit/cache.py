"""numba's disk cache, made safe across upgrades and on disks that cannot be written."""

import contextlib
import hashlib
import logging
import re
import sys
import zlib
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching

_IMPORT = re.compile(rb"^from (geoengine[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _Files(caching.CompileResultCacheImpl):
    """Names the cache after all the source that a kernel can reach.

    numba watches the kernel's own file alone, so a change to a callee would go unnoticed.
    """

    def __init__(self, function: Any) -> None:
        self._digest = _digest(function.__module__)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return super().get_filename_base(f"{fullname}-{self._digest}", abiflags)


class _Cache(caching.FunctionCache):
    _impl_class = _Files

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = super().load_overload(sig, target_context)
        if found is None:
            _say_once("Compiling kernels, which takes up to a minute. Later runs reuse them.")
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the next run time, and no more
            super().save_overload(sig, data)


def keep_on_disk(dispatcher: Any) -> Any:
    """Cache a numba function beside its source or, if that is read-only, in the user's cache."""
    if hasattr(dispatcher, "py_func"):  # not so under NUMBA_DISABLE_JIT
        try:
            dispatcher._cache = _Cache(dispatcher.py_func)
        except RuntimeError:
            _say_once("Compiling kernels at every run. Set NUMBA_CACHE_DIR to a writable folder.")
    return dispatcher


@cache
def _say_once(message: str) -> None:
    logging.getLogger("geoengine").warning(message)


@cache
def _digest(module: str) -> str:
    """Hash a module, and those of this package that it imports at its top, however indirectly."""
    digests, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:10]


@cache
def _read(module: str) -> tuple[int, list[str]]:
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    named = [
        name
        for package, names in _IMPORT.findall(source)
        for name in [package, *(package + b"." + each for each in re.findall(rb"\w+", names))]
    ]
    return zlib.crc32(source), [name for name in map(bytes.decode, named) if name in sys.modules]
