"""A small cache of things that are slow to make and large to keep."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Memo(Generic[_Value]):
    """Keeps the values most recently used. Threads share it, and each value is made once.

    Unlike ``lru_cache`` on a method, it is freed as soon as its owner is.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[Hashable, _Value] = {}
        self._making = threading.RLock()
        self._order = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        """Return the value kept for `key`, making it first if there is none."""
        with self._order:
            if key in self._values:
                value = self._values[key] = self._values.pop(key)
                return value
        with self._making:
            value = self._values.get(key) or make()
            with self._order:
                self._values[key] = value
                if len(self._values) > self._size:
                    del self._values[next(iter(self._values))]
            return value
