"""SIMD vectors for kernels: LANES numbers of one type, which operators take lane by lane.

Lanes are int32, float32 or bool. A scalar beside a vector is cast to its type, and stands in every
lane. Each operation rounds as it does on scalars. LLVM fits vectors to the registers that the
processor has, which it does not reliably do for short loops over arrays that may overlap.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32

Vector = Any  # for annotations

_ELEMENTS = {types.int32: ir.IntType(32), types.float32: ir.FloatType(), types.bool_: ir.IntType(1)}
# The instruction for whole numbers and bools, and that for floats.
_ARITHMETIC = {
    operator.add: ("add", "fadd"), operator.sub: ("sub", "fsub"), operator.mul: ("mul", "fmul"),
    operator.truediv: ("", "fdiv"), operator.and_: ("and_", ""), operator.or_: ("or_", ""),
}  # fmt: skip
_COMPARISONS = {operator.lt: "<", operator.gt: ">", operator.ge: ">=", operator.eq: "=="}


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.code = dtype, ir.VectorType(_ELEMENTS[dtype], LANES)
        super().__init__(f"Vector({dtype})")


@register_model(_VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.code)


_INTS, _FLOATS, _MASK = map(_VectorType, _ELEMENTS)


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)


def _broadcast(context: Any, builder: Any, kinds: Any, values: Any, wanted: Any) -> list[Any]:
    """Return values as vectors of one type."""
    zeros, vectors = ir.Constant(_INTS.code, None), []
    for kind, value in zip(kinds, values, strict=True):
        if kind == wanted:
            vectors.append(value)
            continue
        scalar = context.cast(builder, value, kind, wanted.dtype)
        one = builder.insert_element(ir.Constant(wanted.code, None), scalar, cgutils.int32_t(0))
        vectors.append(builder.shuffle_vector(one, one, zeros))
    return vectors


def _define(operation: Callable[..., Any]) -> None:
    @type_callable(operation)
    def infer(_context: Any) -> Any:
        def result(one: Any, other: Any) -> Any:
            kind = _first_vector(one, other)
            return _MASK if kind is not None and operation in _COMPARISONS else kind

        return result

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _first_vector(*signature.args)
        vectors = _broadcast(context, builder, signature.args, values, kind)
        if operation in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[operation][kind == _FLOATS])(*vectors)
        compare = builder.fcmp_ordered if kind == _FLOATS else builder.icmp_signed
        return compare(_COMPARISONS[operation], *vectors)

    for pair in ((_VectorType,) * 2, (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(operation, *pair)(generate)


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _define(_operation)


def _intrinsic(typer: Callable[..., Any]) -> Any:
    return intrinsic(typer)


def _row(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], kinds[1], types.intp)
    return builder.gep(builder.bitcast(data, _INTS.code.as_pointer()), [row])


@_intrinsic
def load(_context: Any, table: Any, row: Any) -> Any:
    """Return a row of a contiguous int32 array that is LANES wide."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row(context, builder, signature.args, values), align=4)

    return _INTS(table, row), generate


@_intrinsic
def store(_context: Any, table: Any, row: Any, vector: Any) -> Any:
    """Write a row of such an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        (written,) = _broadcast(context, builder, [vector], values[2:], _INTS)
        builder.store(written, _row(context, builder, signature.args, values), align=4)

    return types.void(table, row, vector), generate


@_intrinsic
def where(_context: Any, mask: Any, one: Any, other: Any) -> Any:
    """Return `one` in the lanes of a mask, and `other` in the rest."""
    kind = _first_vector(one, other) or (_FLOATS if one == types.float32 else _INTS)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vectors = _broadcast(context, builder, [one, other], values[1:], kind)
        return builder.select(values[0], *vectors)

    return kind(mask, one, other), generate


@_intrinsic
def to_floats(_context: Any, ints: Any) -> Any:
    """Convert whole numbers."""
    return _FLOATS(ints), lambda _, builder, __, values: builder.sitofp(values[0], _FLOATS.code)


@_intrinsic
def to_ints(_context: Any, floats: Any) -> Any:
    """Truncate floats, all of which must fit an int32."""
    return _INTS(floats), lambda _, builder, __, values: builder.fptosi(values[0], _INTS.code)


def _reduction(name: str, kind: _VectorType) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        element = kind.code.element
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(element, [kind.code]),
            f"llvm.vector.reduce.{name}.v{LANES}{element}",
        )
        return builder.call(function, values)

    return _intrinsic(lambda _context, vector: (kind.dtype(vector), generate))


any_lane = _reduction("or", _MASK)
lowest, highest = _reduction("smin", _INTS), _reduction("smax", _INTS)
