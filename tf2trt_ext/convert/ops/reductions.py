"""Reductions over axes."""

import functools
import math

import numpy as np

from tf2trt_ext.convert.ops.numerics import checked_axis, clamp, equal, widened
from tf2trt_ext.convert.ops.size_arrays import product
from tf2trt_ext.convert.registry import register_converter
from tf2trt_ext.ir.builder import Builder
from tf2trt_ext.ir.dtypes import BOOLS, FLOATS, INT32, INT64, NUMBERS, is_float, storage_of
from tf2trt_ext.ir.errors import Refusal
from tf2trt_ext.ir.graph import Node
from tf2trt_ext.ir.network import Value
from tf2trt_ext.ir.operators import quotient

_CONSTANT_AXES = "constant axes"
_MAX_SHAPE_LENGTH = 8
_PAIRWISE = {"Max": "Max", "Min": "Min", "Prod": "Mul", "Sum": "Add"}


@register_converter("Sum", dtypes=NUMBERS, limits=_CONSTANT_AXES)
def total(net: Builder, node: Node, x: Value, axes: Value) -> Value:
    if not is_float(x.dtype):
        return _integer_sum(net, node, x, _axes(x, axes))
    return _reduce(net, node, "Sum", widened(x), _axes(x, axes))


@register_converter(
    "Prod", dtypes=NUMBERS, limits=f"{_CONSTANT_AXES}; an integer product above 2^53 may differ"
)
def prod(net: Builder, node: Node, x: Value, axes: Value) -> Value:
    wide = widened(x) if is_float(x.dtype) else net.cast(x, INT64)
    return _reduce(net, node, "Prod", wide, _axes(x, axes))


@register_converter(
    "Max", "Min", dtypes=NUMBERS, limits=f"{_CONSTANT_AXES}; a NaN may be skipped", keeps_range=True
)
def extremum(net: Builder, node: Node, x: Value, axes: Value) -> Value:
    reduced = _axes(x, axes)
    result = _reduce(net, node, node.op, x, reduced)
    storage = storage_of(node.attr("T"), net.options)
    if storage != x.dtype and _may_be_empty(x, reduced):  # Nothing gives the 8-bit type's bound.
        bounds = np.iinfo(storage)
        return clamp(result, bounds.min, bounds.max)
    return result


@register_converter("Mean", dtypes=NUMBERS, limits=_CONSTANT_AXES, keeps_range=True)
def mean(net: Builder, node: Node, x: Value, axes: Value) -> Value:
    reduced = _axes(x, axes)
    count = product([net.sizes(x)[axis] for axis in reduced])
    if not is_float(x.dtype):  # TensorFlow sums integers in 64 bits.
        return quotient(_integer_sum(net, node, x, reduced), net.maximum(count, 1))
    result = _reduce(net, node, "Mean", widened(x), reduced)
    if _may_be_empty(x, reduced):  # ONNX leaves the mean of nothing open.
        has_terms = count > 0 if isinstance(count, Value) else net.constant(False)
        return net.where(has_terms, result, math.nan)
    return result


@register_converter("EuclideanNorm", dtypes=FLOATS, limits=_CONSTANT_AXES)
def euclidean_norm(net: Builder, node: Node, x: Value, axes: Value) -> Value:
    x = widened(x)
    return net.op("Sqrt", _reduce(net, node, "Sum", x * x, _axes(x, axes)))


@register_converter("L2Loss", dtypes=FLOATS)
def l2_loss(net: Builder, node: Node, x: Value) -> Value:
    x = widened(x)
    halves = x * x * 0.5
    return net.op("ReduceSum", halves, list(range(x.rank)), keepdims=0) if x.rank else halves


@register_converter("Any", dtypes=BOOLS, limits=_CONSTANT_AXES)
def any_true(net: Builder, node: Node, x: Value, axes: Value) -> Value:
    return _reduce(net, node, "Sum", net.cast(x, INT32), _axes(x, axes)) > 0


@register_converter("All", dtypes=BOOLS, limits=_CONSTANT_AXES)
def all_true(net: Builder, node: Node, x: Value, axes: Value) -> Value:
    return equal(_reduce(net, node, "Sum", net.cast(~x, INT32), _axes(x, axes)), 0)


def _axes(x: Value, axes: Value) -> list[int]:
    found = [checked_axis(axis, x) for axis in axes.require_constant("the axis list").reshape(-1)]
    if len(set(found)) < len(found):
        raise Refusal("TensorFlow rejects an axis list that names an axis twice")
    return sorted(found)


def _may_be_empty(x: Value, axes: list[int]) -> bool:
    return not all(x.shape[axis] for axis in axes)


def _reduce(net: Builder, node: Node, kind: str, x: Value, axes: list[int]) -> Value:
    keep_dims = node.attr("keep_dims")
    if not axes:  # To ONNX, no axes would mean all.
        return x
    if _may_be_shape(x):  # TensorRT must be able to reduce a shape on the host.
        sizes = [n if isinstance(n, Value) else net.constant(n, INT64) for n in net.elements(x)]
        result = functools.reduce(functools.partial(net.op, _PAIRWISE[kind]), sizes)
        return net.cast(net.vector([result]) if keep_dims else result, x.dtype)
    return net.op(f"Reduce{kind}", x, axes, keepdims=int(keep_dims))


def _integer_sum(net: Builder, node: Node, x: Value, axes: list[int]) -> Value:
    """The exact sum as int64. ONNX allows a sum to saturate, or to go through float64."""
    if x.dtype != INT64 or not axes or _may_be_shape(x):
        return _reduce(net, node, "Sum", net.cast(x, INT64), axes)
    high = quotient(x, 2**32)
    low = x - high * 2**32
    return _reduce(net, node, "Sum", high, axes) * 2**32 + _reduce(net, node, "Sum", low, axes)


def _may_be_shape(x: Value) -> bool:
    return x.dtype.kind == "i" and x.rank == 1 and 0 < (x.size or 0) <= _MAX_SHAPE_LENGTH
