"""Integer casts for kernels, typed as plain ints.

An unsigned index spares the test for a negative one. A constant passed through `i64` does not
make numba compile the callee once more for that one value.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

i64 = cast("Callable[[Any], int]", np.int64)
u32 = cast("Callable[[Any], int]", np.uint32)
u64 = cast("Callable[[Any], int]", np.uint64)
