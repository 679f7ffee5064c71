"""Translations of torch's operators that keep float64, where the stock ones lose it or do not exist.

onnxruntime has no float64 kernel for the inverse and hyperbolic functions, nor, in older releases, for cos.
"""

import math
from typing import Any

import torch
from onnxscript import ir, opset18

op: Any = opset18
OPSET = op.version
Value = Any
"""A tensor in the graph that is being built."""


def scalar_tensor(
    value: float, dtype: int = -1, layout: str = "", device: str = "", pin_memory: bool = False
) -> Value:
    """The stock translation rounds every number through float32."""
    return op.Constant(value=ir.tensor(value, ir.DataType.FLOAT if dtype == -1 else ir.DataType(dtype)))


def _like(x: Value, number: float) -> Value:
    return op.CastLike(scalar_tensor(number, ir.DataType.DOUBLE), x)


def take(values: Value, index: Value) -> Value:
    return op.Gather(op.Reshape(values, [-1]), index)


def isin(values: Value, known: Value, assume_unique: bool = False, invert: bool = False) -> Value:
    matches = op.Cast(op.Equal(op.Unsqueeze(values, [-1]), known), to=ir.DataType.UINT8)
    found = op.Cast(op.ReduceMax(matches, [-1], keepdims=0), to=ir.DataType.BOOL)
    return op.Not(found) if invert else found


def log1p(x: Value) -> Value:
    """log(1 + x), less what rounding added to that sum."""
    one = _like(x, 1)
    rounded = op.Add(x, one)
    return op.Sub(op.Log(rounded), op.Div(op.Sub(op.Sub(rounded, one), x), rounded))


def log2(x: Value) -> Value:
    return op.Div(op.Log(x), _like(x, math.log(2)))


def log10(x: Value) -> Value:
    return op.Div(op.Log(x), _like(x, math.log(10)))


def sigmoid(x: Value) -> Value:
    """Older runtimes fuse x · sigmoid(a x) into a kernel that they have only in float32."""
    if x.dtype != ir.DataType.DOUBLE:
        return op.Sigmoid(x)
    return op.Reciprocal(op.Add(op.Exp(op.Neg(x)), _like(x, 1)))


def cos(x: Value) -> Value:
    return op.Sin(op.Add(x, _like(x, math.pi / 2)))


def tan(x: Value) -> Value:
    return op.Div(op.Sin(x), cos(x))


def cosh(x: Value) -> Value:
    return op.Div(op.Add(op.Exp(x), op.Exp(op.Neg(x))), _like(x, 2))


def sinh(x: Value) -> Value:
    """A difference of exponentials would cancel for small x."""
    return op.Mul(op.Tanh(x), cosh(x))


def atan(x: Value) -> Value:
    """In float32, then corrected by the tangent of what is left."""
    x = op.Clip(x, _like(x, -1e30), _like(x, 1e30))
    angle = op.CastLike(op.Atan(op.Cast(x, to=ir.DataType.FLOAT)), x)
    sine, cosine = op.Sin(angle), cos(angle)
    return op.Add(angle, op.Div(op.Sub(op.Mul(x, cosine), sine), op.Add(cosine, op.Mul(x, sine))))


def atan2(y: Value, x: Value) -> Value:
    zero, pi = _like(x, 0), _like(x, math.pi)
    angle = atan(op.Where(op.And(op.Equal(y, zero), op.Equal(x, zero)), y, op.Div(y, x)))
    turned = op.Where(_is_negative(y), op.Sub(angle, pi), op.Add(angle, pi))
    return op.Where(_is_negative(x), turned, angle)


def asin(x: Value) -> Value:
    return atan2(x, _other_side(x))


def acos(x: Value) -> Value:
    return atan2(_other_side(x), x)


def remainder(x: Value, divisor: Value) -> Value:
    """With the sign of the divisor, as in Python. The stock x − d · floor(x / d) differs at multiples."""
    if x.dtype.is_integer():
        return op.Mod(x, divisor)
    rest = op.Mod(x, divisor, fmod=1)
    return op.Where(op.Less(op.Mul(op.Sign(rest), divisor), _like(x, 0)), op.Add(rest, divisor), rest)


def floor_divide(x: Value, divisor: Value) -> Value:
    quotient = op.Div(op.Sub(x, remainder(x, divisor)), divisor)
    if x.dtype.is_integer():
        return quotient
    return op.Where(op.Equal(divisor, _like(x, 0)), op.Div(x, divisor), op.Round(quotient))


def _is_negative(x: Value) -> Value:
    """As −0 is."""
    return op.Less(op.Add(x, op.Reciprocal(x)), _like(x, 0))


def _other_side(x: Value) -> Value:
    return op.Sqrt(op.Mul(op.Sub(_like(x, 1), x), op.Add(_like(x, 1), x)))


aten = torch.ops.aten
LOGARITHMS = log1p, log2, log10
ANGLES = cos, tan, cosh, sinh, atan, atan2, asin, acos
TRANSLATIONS: dict[Any, Any] = {
    aten.isin.Tensor_Tensor: isin,
    aten.remainder.Tensor: remainder,
    **{
        getattr(aten, function.__name__).default: function
        for function in (scalar_tensor, take, floor_divide, sigmoid, *LOGARITHMS, *ANGLES)
    },
}
