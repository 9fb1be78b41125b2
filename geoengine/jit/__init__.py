"""Just-in-time compilation of kernels by numba, and the array types that they take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from geoengine.jit.cache import keep_on_disk
from geoengine.jit.compiler import InlineCompiler, KernelCompiler

Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Index = Any  # an integer of any width; an unsigned one spares the check for negative indices
Records = Any  # a structured array, whose fields kernels read as attributes

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Bundle = TypeVar("_Bundle", bound=tuple[Any, ...])

# No fastmath: searches rely on infinity, and tables on NaN.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL: dict[str, Any] = _OPTIONS | {"nogil": True, "pipeline_class": KernelCompiler}
_INLINED = _OPTIONS | {"_nrt": False, "forceinline": True, "pipeline_class": InlineCompiler}


def kernel(function: _Function) -> _Function:
    """Compile a function that may allocate arrays: cached on disk, and free of the GIL."""
    return cast("_Function", keep_on_disk(numba.njit(**_KERNEL)(function)))


def step(function: _Function) -> _Function:
    """Compile a function that allocates nothing and returns no array.

    It does no reference counting, which otherwise costs two atomic operations for every array
    of every bundle at each call. Inner loops belong in steps.
    """
    options: dict[str, Any] = _KERNEL | {"_nrt": False}
    return cast("_Function", keep_on_disk(numba.njit(**options)(function)))


def inlined(function: _Function) -> _Function:
    """Compile a step that only compiled code calls into each of its callers.

    It then costs no call, and compiles several times quicker for having no machine code of its own.
    """
    return register_jitable(**_INLINED)(function)


def subroutine(function: _Function) -> _Function:
    """Like `inlined`, for a step that is too large or too seldom run to be copied into callers."""
    return register_jitable(**_INLINED | {"forceinline": False})(function)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return an array as a contiguous, read-only view.

    Built, memory-mapped and pandas' arrays then have one type, so each kernel compiles once.
    """
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def frozen(bundle: _Bundle) -> _Bundle:
    """Return a named bundle with each of its arrays made `read_only`."""
    fields = (read_only(field) if isinstance(field, np.ndarray) else field for field in bundle)
    return type(bundle)(*fields)
