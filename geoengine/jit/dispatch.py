"""Static dispatch: calling a kernel without numba's look-up of its arguments' types."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import typeof

_Function = TypeVar("_Function", bound=Callable[..., Any])


def direct(kernel: _Function) -> _Function:
    """Return a kernel for a caller whose arguments have the same types at every call.

    The look-up takes a tenth of a whole route. Nothing checks the types after the first call, so
    pass only arrays that the package itself has made.
    """
    compiled = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = cast("Any", kernel).compile(tuple(map(typeof, arguments)))
        return compiled(*arguments)

    return cast("_Function", call)
