"""Formulas that several families of converters share. It registers nothing."""

from collections.abc import Sequence

import numpy as np

from tf2trt_ext.ir.dtypes import BFLOAT16, FLOAT32, INT32, is_float
from tf2trt_ext.ir.errors import Refusal
from tf2trt_ext.ir.network import Operand, Value


def widened(x: Value) -> Value:
    """A 16-bit float as float32, so that a formula of several steps rounds only once."""
    return x.net.cast(x, FLOAT32) if is_float(x.dtype) else x


def without_bfloat16(x: Value) -> Value:
    """For the many ONNX ops that take float16 but not bfloat16."""
    return widened(x) if x.dtype == BFLOAT16 else x


def equal(a: Value, b: Operand) -> Value:
    return a.net.op("Equal", a, b)


def is_finite(x: Value) -> Value:
    x = widened(x)
    return ~(x.net.op("IsNaN", x) | x.net.op("IsInf", x))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule; the coefficients start with the constant term."""
    result = x * float(coefficients[-1])
    for coefficient in reversed(coefficients[1:-1]):
        result = (result + float(coefficient)) * x
    return result + float(coefficients[0])


def log1p(x: Value) -> Value:
    """log(1 + x) for float32, with full relative accuracy near 0."""
    net = x.net
    ratio = x / (2 + x)  # log(1 + x) = 2 atanh(ratio), whose series converges fast.
    series = ratio * polynomial(ratio * ratio, [2 / n for n in range(1, 15, 2)])
    return net.where(net.op("Abs", x) < 0.5, series, net.op("Log", 1 + x))


def checked_axis(axis: int, x: Value) -> int:
    """The axis of `x`, counted from the front."""
    if not -x.rank <= axis < x.rank:
        raise Refusal(f"the axis {axis} is out of range for rank {x.rank}")
    return int(axis) % x.rank


def positions(x: Value, axis: int) -> Value:
    """The int32 indices along an axis of `x`, shaped to broadcast against it."""
    net, length = x.net, x.net.sizes(x)[axis]
    if isinstance(length, int):
        indices = net.constant(np.arange(length), INT32)
    else:
        indices = net.cast(net.op("Range", 0, length, 1), INT32)
    return net.unsqueeze(indices, range(1, x.rank - axis % x.rank))


def per_channel(parameter: Value, x: Value, axis: int) -> Value:
    """A scalar as it is, and a vector shaped to broadcast along an axis of `x`."""
    if parameter.size == 1:
        return x.net.reshape(parameter, [])
    return x.net.unsqueeze(parameter, range(1, x.rank - checked_axis(axis, x)))


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    return x.net.maximum(x.net.minimum(x, high), low)
