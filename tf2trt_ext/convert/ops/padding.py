"""Ops that add a border."""

from collections.abc import Sequence

import numpy as np

from tf2trt_ext.convert.ops.size_arrays import as_scalar, index_range, known_sizes, size_array
from tf2trt_ext.convert.ops.size_checks import checked, checked_size, non_negative
from tf2trt_ext.convert.registry import register_converter
from tf2trt_ext.ir.builder import Builder
from tf2trt_ext.ir.dtypes import BOOL, INT32
from tf2trt_ext.ir.graph import Node
from tf2trt_ext.ir.network import Size, Value
from tf2trt_ext.ir.provenance import same_size

Border = Sequence[Size]  # Before and after, on one axis.

_LIMITS = "paddings that are a matrix input leave a Reshape in TensorFlow"


def add_borders(
    net: Builder, x: Value, borders: Sequence[Border], value: Value | None = None
) -> Value:
    """Pads with `value`, or with zeros."""
    if all(same_size(n, 0) for border in borders for n in border):
        return x
    if x.dtype == BOOL:  # TensorRT pads only numbers.
        number = None if value is None else net.cast(value, INT32)
        return net.cast(add_borders(net, net.cast(x, INT32), borders, number), BOOL)
    pads = [checked_size(net, b[side], non_negative(b[side])) for side in (0, 1) for b in borders]
    result = net.op("Pad", x, pads, *([] if value is None else [value]), rank=x.rank)
    totals = (n + before + after for n, (before, after) in zip(net.sizes(x), borders, strict=True))
    return net.refine(result, known_sizes(totals))


def append_zeros(net: Builder, kernel: Value, axis: int, count: int) -> Value:
    """Unlike a Pad, a Concat is folded into a constant kernel."""
    if not count:
        return kernel
    shape = [count if i == axis else size or 0 for i, size in enumerate(kernel.shape)]
    return net.op("Concat", kernel, np.zeros(shape, kernel.dtype), axis=axis)


@register_converter("Pad", "PadV2", limits=_LIMITS, keeps_range=True)
def pad(net: Builder, node: Node, x: Value, paddings: Value, value: Value | None = None) -> Value:
    return add_borders(net, x, size_array(net, paddings).tolist(), value)


@register_converter("MirrorPad", limits=_LIMITS, keeps_range=True)
def mirror_pad(net: Builder, node: Node, x: Value, paddings: Value) -> Value:
    repeats_edge = int(node.attr("mode") == "SYMMETRIC")
    borders = size_array(net, paddings).tolist()
    for axis, (length, (before, after)) in enumerate(zip(net.sizes(x), borders, strict=True)):
        if same_size(before, 0) and same_size(after, 0):
            continue
        conditions = [non_negative(before), non_negative(after)]
        conditions += [n < length + repeats_edge for n in (before, after)]
        position = checked(net, index_range(net, before + length + after, INT32), *conditions)
        position -= as_scalar(net, before, INT32)
        position = net.maximum(position, -repeats_edge - position)
        far_mirror = as_scalar(net, 2 * length - 2 + repeats_edge, INT32)
        x = net.op("Gather", x, net.minimum(position, far_mirror - position), axis=axis)
    return x
