"""A numba type that holds one float64 for each particle of a block, and does arithmetic on all at once.

It is an LLVM vector, several registers wide, so that a block's coordinates stay in registers around the ring
and the registers' chains of multiply-adds hide each other's latency. Floats mix freely with it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable

FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
REGISTER = 8 if "+avx512f" in FEATURES else 4 if "+avx" in FEATURES else 2
"""Doubles in one vector register of the CPU that numba compiles for."""
WIDTH = 4 * REGISTER
"""Particles in a block."""

VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Lanes) -> None:
        super().__init__(manager, lanes_type, VECTOR)


lanes = Lanes()
_intrinsic: Callable[[Callable], Any] = intrinsic


def _define(function: Callable, arity: int, emit: Callable) -> None:
    """Makes `function` work on lanes. `emit` takes an LLVM builder and the operands as vectors."""

    def result(*operands: Any) -> Lanes | None:
        fits = lanes in operands and all(isinstance(each, Lanes | types.Number) for each in operands)
        return lanes if fits else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *each) for each in operands))

    typer = (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b))
    type_callable(function)(lambda context: typer)
    for operands in (
        [(Lanes,)] if arity == 1 else [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]
    ):
        lower_builtin(function, *operands)(lower)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == lanes:
        return value
    first = builder.insert_element(VECTOR(None), context.cast(builder, value, kind, types.float64), INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INDEX, WIDTH)(None))


def _instruction(name: str) -> Callable:
    # "contract" lets a product and a sum fuse, and allows no other rearrangement.
    return lambda builder, *operands: getattr(builder, name)(*operands, flags=["contract"])


def _builtin(name: str) -> Callable:
    def emit(builder: Any, operand: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, [operand])

    return emit


_define(operator.add, 2, _instruction("fadd"))
_define(operator.sub, 2, _instruction("fsub"))
_define(operator.mul, 2, _instruction("fmul"))
_define(operator.truediv, 2, _instruction("fdiv"))
_define(operator.neg, 1, _instruction("fneg"))
_define(abs, 1, _builtin("fabs"))
_define(math.sqrt, 1, _builtin("sqrt"))
_define(np.rint, 1, _builtin("rint"))
_define(max, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))

SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(11)))
PI_REMAINDER = math.sin(math.pi)


@overload(math.sin)
def _sine(angle: Any) -> Callable | None:
    """LLVM would call the C library lane by lane, which is a third of a small ring's time."""

    def sine(angle: Any) -> Any:
        half_turns = np.rint(angle / math.pi)
        rest = angle - half_turns * math.pi - half_turns * PI_REMAINDER
        odd = 2.0 * abs(0.5 * half_turns - np.rint(0.5 * half_turns))
        series = 0.0 * rest
        for coefficient in SINE_SERIES:
            series = series * (rest * rest) + coefficient
        return (1.0 - 2.0 * odd) * rest * series

    return sine if angle == lanes else None


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    item = cgutils.get_item_pointer(context, builder, kind, array, values[1:3])
    return builder.bitcast(item, VECTOR.as_pointer())


@_intrinsic
def load(typing_context: Any, array: Any, row: Any, start: Any) -> Any:
    """`array[row, start : start + WIDTH]`, of a C-ordered float64 array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8, typ=VECTOR)

    return lanes(array, types.intp, types.intp), emit


@_intrinsic
def store(typing_context: Any, array: Any, row: Any, start: Any, value: Any) -> Any:
    """`array[row, start : start + WIDTH] = value`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp, lanes), emit


@_intrinsic
def spread(typing_context: Any, value: Any) -> Any:
    """One number in every lane."""
    return lanes(value), lambda context, builder, signature, values: _as_vector(
        context, builder, values[0], value
    )
