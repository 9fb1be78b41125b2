"""Intrinsics for kernels: integer casts, and the processor's prefetch instruction."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Typed as plain ints. An unsigned index spares the test for a negative one, and a constant passed
# through `i64` does not make numba compile the callee once more for that one value.
i64 = cast("Callable[[Any], int]", np.int64)
u32 = cast("Callable[[Any], int]", np.uint32)
u64 = cast("Callable[[Any], int]", np.uint64)


def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Start loading the item at a flat index of a contiguous array. Any index is safe."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        item = builder.gep(data, [context.cast(builder, values[1], index, types.intp)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep, is_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.bitcast(item, cgutils.voidptr_t), read, keep, is_data])

    return types.void(array, index), generate


prefetch: Any = intrinsic(_prefetch)
