"""Memoisation: a small cache of things that are slow to make and large to keep."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class Memo(Generic[_Value]):
    """Keeps the values made most recently. Threads share it, and each value is made once.

    Unlike ``lru_cache`` on a method, it is freed as soon as its owner is. It is pickled empty.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[Hashable, _Value] = {}
        self._making = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self._size,)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def get(self, key: Hashable, make: Callable[..., _Value], *arguments: Any) -> _Value:
        """Return the value kept for `key`, or else keep and return ``make(*arguments)``."""
        value = self._values.get(key)
        if value is None:
            with self._making:
                if (value := self._values.get(key)) is None:
                    value = self._values[key] = make(*arguments)
                if len(self._values) > self._size:
                    del self._values[next(iter(self._values))]
        return value
