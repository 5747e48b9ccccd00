"""Stores a tensor that a fused kernel would otherwise compute many times over.

TensorRT's code generator writes out all that leads to a tensor for each place at which a kernel
reads it. Where slices, gathers and concatenations alternate with arithmetic, as on a detector's
boxes, the code grows exponentially: Mask R-CNN had a kernel of 31 MB, and one of 13 MB that took
three minutes to compile.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tf2trt_ext.ir.dtypes import BOOL, INT32, INT64, is_float
from tf2trt_ext.ir.network import Network, Op, Value
from tf2trt_ext.ir.op_kinds import ELEMENTWISE, MAX_HOST_ELEMENTS, MOVING
from tf2trt_ext.ir.provenance import follows_from_shapes
from tf2trt_ext.passes.rewriter import Rewriter

# How many ops are written out for an element of a tensor: by the op at that element's position
# which brings them in, and by the latest stage that can compute them.
Code = dict[tuple[Op, float], int]

_MOST_REPEATED_OPS = 500
# They read their operands at other positions than that of the element which they write.
_REINDEXING = MOVING - {"Identity", "MaxPool", "ReduceMax", "ReduceMin"}
_FUSIBLE = ELEMENTWISE | _REINDEXING


def store_recomputed_tensors(network: Network) -> Network:
    stored = {value for scope in network.scopes() for value in _recomputed(scope)}
    return _Storing(network, stored).run() if stored else network


def _recomputed(network: Network) -> Iterator[Value]:
    ops = [op for op in network.ops if op.type != "Shape" and not op.outputs[0].is_fixed]
    earliest, latest = _stages(ops)
    fusible = [op for op in ops if op.type in _FUSIBLE]
    # Where kernels read each tensor: through a reindexing op, or with None at their own position.
    places: dict[Value, set[Op | None]] = defaultdict(set)
    for op in reversed(fusible):
        reading = {op} if op.type in _REINDEXING else places[op.outputs[0]] or {None}
        for value in _data(op):
            places[value] |= {p for p in reading if earliest[(p or op).outputs[0]] < latest[value]}
    code: dict[Value, Code] = defaultdict(dict)
    for op in fusible:
        written: Code = defaultdict(int, {(op, latest[op.outputs[0]]): 1})
        for value in _data(op):
            for (source, due), count in code[value].items():
                if due <= earliest[op.outputs[0]]:
                    continue  # An earlier kernel has left it in memory.
                if op.type in _REINDEXING:
                    written[op, due] += count
                else:  # What two operands have in common is written once.
                    written[source, due] = count
        for value in op.outputs:
            repeated = sum(written.values()) * (len(places[value]) - 1)
            if repeated > _MOST_REPEATED_OPS and _can_store(value):
                yield value
            else:
                code[value] = written


def _stages(ops: list[Op]) -> tuple[dict[Value, float], dict[Value, float]]:
    """The earliest and the latest stage that can compute each tensor.

    A stage is what may be one kernel. It ends at an op that is not fusible.
    """
    earliest: dict[Value, float] = defaultdict(int)
    for op in ops:
        ready = max((earliest[value] for value in _data(op)), default=0)
        earliest |= dict.fromkeys(op.outputs, ready + (op.type not in _FUSIBLE))
    latest: dict[Value, float] = defaultdict(lambda: math.inf)
    for op in reversed(ops):
        due = min((latest if op.type in _FUSIBLE else earliest)[value] for value in op.outputs)
        for value in _data(op):
            latest[value] = min(latest[value], due)
    return earliest, latest


def _data(op: Op) -> list[Value]:
    """Without constants, and without the sizes and axes that the host computes."""
    takes_sizes = op.type in _REINDEXING and not op.type.startswith(("Concat", "Gather"))
    return [
        value for value in list(op.operands())[: 1 if takes_sizes else None] if not value.is_fixed
    ]


def _can_store(x: Value) -> bool:
    """What may become a size has to stay among the ops that TensorRT can run on the host."""
    is_small = x.size is not None and x.size <= MAX_HOST_ELEMENTS
    if is_float(x.dtype):
        return not (is_small and follows_from_shapes(x))
    return x.dtype in (BOOL, INT32, INT64) and not is_small


class _Storing(Rewriter):
    def __init__(self, network: Network, stored: set[Value]) -> None:
        super().__init__(network)
        self._stored = stored

    def emit(self, op: Op) -> None:
        super().emit(op)
        for value in op.outputs:
            if value in self._stored:
                self.values[value] = through_memory(self.values[value])


def through_memory(x: Value) -> Value:
    """The same values, which TensorRT must store in this order, as it fuses no scatter.

    This one writes to a spare element, so `x` may be empty.
    """
    net, spare = x.net, x.net.constant(np.zeros(1, x.dtype))
    flat = net.op("Concat", spare, net.op("Reshape", x, [-1], rank=1), axis=0)
    flat = net.op("ScatterND", flat, net.constant(np.zeros((1, 1), INT64)), spare)
    result: Value = net.reshape(net.op("Slice", flat, [1], [np.iinfo(INT64).max]), net.sizes(x))
    return result
