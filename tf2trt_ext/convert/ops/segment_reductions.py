"""Reductions over the rows that share a segment id."""

import numpy as np

from tf2trt_ext.convert.ops.assertions import require
from tf2trt_ext.convert.ops.filling import filled
from tf2trt_ext.convert.ops.numerics import equal, widened
from tf2trt_ext.convert.ops.scatter import MAX_COMBINED, scatter
from tf2trt_ext.convert.ops.size_arrays import index_range, product, size_tensor
from tf2trt_ext.convert.ops.size_checks import checked, checked_size
from tf2trt_ext.convert.registry import register_converter
from tf2trt_ext.ir.builder import Builder
from tf2trt_ext.ir.dtypes import FLOATS, INT32, INT64, NUMBERS, edge_type
from tf2trt_ext.ir.errors import Refusal
from tf2trt_ext.ir.graph import Node
from tf2trt_ext.ir.network import Value
from tf2trt_ext.ir.provenance import is_size_arithmetic

# TensorRT cannot scatter with a reduction, so each segment makes its own pass over the data.
_MAX_SEGMENTS = 64
_MAX_GROWTH = 16  # Of the data, when sorted segments are padded to one length.
_MAX_PAIRS = MAX_COMBINED**2  # Of a run-time id and a segment.
_NEUTRAL = {"Max": -np.inf, "Mean": 0, "Min": np.inf, "Prod": 1, "Sum": 0}


@register_converter(
    "UnsortedSegmentMax",
    "UnsortedSegmentMin",
    "UnsortedSegmentProd",
    "UnsortedSegmentSum",
    dtypes=NUMBERS,
    limits=f"up to {_MAX_SEGMENTS} segments, as a constant; except for Prod, any number with up to "
    f"{MAX_COMBINED} ids; Max and Min may skip a NaN",
)
def unsorted_segments(net: Builder, node: Node, data: Value, ids: Value, segments: Value) -> Value:
    """Ids out of range are dropped, as on TensorFlow's GPU."""
    (count,) = net.elements(segments)
    kind = node.op.removeprefix("UnsortedSegment")
    dtype = edge_type(node.attr("T"), net.options)
    data = widened(data)
    neutral = {"Max": dtype.min, "Min": dtype.max, "Prod": 1, "Sum": 0}[kind]
    start = net.constant(neutral, data.dtype)
    if isinstance(count, Value) or not 1 <= count <= _MAX_SEGMENTS:
        if kind == "Prod":
            raise Refusal(f"a product needs a constant number of segments, up to {_MAX_SEGMENTS}")
        result = filled(net, start, [count, *net.sizes(data)[ids.rank :]])
        combiner = "Add" if kind == "Sum" else kind
        return scatter(net, result, net.unsqueeze(ids, [ids.rank]), data, combiner)
    if kind == "Prod" and ids.constant is not None and data.rank == 1 and is_size_arithmetic(data):
        return _products_of_sizes(net, data, ids.constant, count)
    labels = np.arange(count, dtype=ids.dtype).reshape([count] + [1] * data.rank)
    belongs = equal(net.unsqueeze(ids, range(ids.rank, data.rank)), net.constant(labels))
    result = net.where(belongs, data, start)
    if ids.rank:
        result = net.op(f"Reduce{kind}", result, list(range(1, ids.rank + 1)), keepdims=0)
    # An empty segment gives the type's finite bound, even if there are no rows at all.
    return net.op(kind, result, start) if kind in ("Max", "Min") else result


def _products_of_sizes(net: Builder, sizes: Value, ids: np.ndarray, count: int) -> Value:
    """TensorFlow lowers StableHLO's dot_general to this, and a Reshape that reads it."""
    pairs = list(zip(net.elements(sizes), np.broadcast_to(ids, sizes.size or 0), strict=True))
    products = [product(size for size, i in pairs if i == segment) for segment in range(count)]
    return size_tensor(net, products, sizes.dtype)


@register_converter(
    *(f"Segment{kind}" for kind in _NEUTRAL),
    dtypes=FLOATS,
    limits=f"with run-time ids, their number times that of the segments is at most {_MAX_PAIRS:,}, "
    "and TensorFlow finds the largest id; Max and Min may skip a NaN",
)
def sorted_segments(net: Builder, node: Node, data: Value, ids: Value) -> Value:
    """An empty segment gives 0, or 1 for a product."""
    kind, clipped = node.op.removeprefix("Segment"), ids.inputs_if_from("Minimum")
    # See saved_model/simplify/shape_values.py.
    if ids.constant is None and ids.rank == 1 and clipped and not clipped[1].rank:
        return _by_run_time_ids(net, kind, widened(data), ids, last=clipped[1])
    known = ids.require_constant("the list of segment ids, which decides the result's size,")
    return _by_constant_ids(net, kind, data, known)


def _by_run_time_ids(net: Builder, kind: str, data: Value, ids: Value, last: Value) -> Value:
    """Each segment makes its own pass over the data."""
    (rows,), last = net.sizes(ids), net.maximum(net.cast(last, INT64), -1)
    is_small = last < _MAX_PAIRS // net.maximum(rows, 1)
    count = checked_size(net, last + 1, is_small, net.sizes(data)[0] == rows)
    _require_sorted(net, ids, last)
    labels = net.unsqueeze(index_range(net, count, ids.dtype), range(1, data.rank + 1))
    belongs = equal(net.unsqueeze(ids, range(1, data.rank)), labels)
    table = net.where(belongs, data, net.constant(_NEUTRAL[kind], data.dtype))
    result = net.op("ReduceSum" if kind == "Mean" else f"Reduce{kind}", table, [1], keepdims=0)
    lengths = net.op("ReduceSum", net.cast(belongs, INT32), [1], keepdims=0)
    if kind == "Mean":
        return result / net.cast(net.maximum(lengths, 1), data.dtype)
    return net.where(lengths > 0, result, 0) if kind in ("Max", "Min") else result


def _require_sorted(net: Builder, ids: Value, last: Value) -> None:
    """They start at 0 or above, and end at `last`, which is -1 if there are none."""
    ids = net.cast(ids, INT64)
    chain = net.op("Concat", np.full(1, -1, INT64), ids, axis=0)
    is_wrong = (ids < net.op("Slice", chain, [0], [-1])) | (ids < 0)
    require(net, net.op("ReduceSum", net.cast(is_wrong, INT32), keepdims=0) == 0)
    require(net, net.op("ReduceMax", chain, keepdims=0) == last)


def _by_constant_ids(net: Builder, kind: str, data: Value, known: np.ndarray) -> Value:
    """Lays the segments side by side, each as long as the longest."""
    if not known.size or known[0] < 0 or (np.diff(known) < 0).any():
        raise Refusal("its segment ids are empty, negative or not sorted")
    if known[-1] * np.unique(known, return_counts=True)[1].max() > _MAX_GROWTH * known.size:
        raise Refusal("its segments differ too much in length")
    lengths = np.bincount(known)[:, None]
    steps = np.arange(lengths.max())
    places = np.minimum(np.cumsum(lengths)[:, None] - lengths + steps, known.size - 1)
    data = widened(checked(net, data, net.sizes(data)[0] == known.size))
    trailing = (1,) * (data.rank - 1)
    filler = np.where(lengths > 0, _NEUTRAL[kind], kind == "Prod").reshape(-1, 1, *trailing)
    table = net.where(
        net.constant((steps < lengths).reshape(places.shape + trailing)),
        net.op("Gather", data, places, axis=0),
        net.constant(filler, data.dtype),
    )
    if kind != "Mean":
        return net.op(f"Reduce{kind}", table, [1], keepdims=0)
    divisors = net.constant(np.maximum(lengths, 1).reshape(-1, *trailing), data.dtype)
    return net.op("ReduceSum", table, [1], keepdims=0) / divisors
