"""Splits a joined query, key and value into heads before it cuts them apart.

TensorRT-RTX copies each of the three for its attention kernel. In this order one kernel makes all
three copies, and the multiplication adds the bias.
"""

from dataclasses import dataclass

import numpy as np

from tf2trt_ext.ir.network import Network, Op, Value
from tf2trt_ext.passes.rewriter import Rewriter


def split_heads_before_slicing(network: Network) -> Network:
    return _JoinedHeads(network).run() if any(map(_is_barrier, network.all_ops())) else network


def _is_barrier(op: Op) -> bool:
    """The Max that store_weights_by_column puts behind a joined multiplication."""
    return op.type == "Max" and op.inputs[0] is op.inputs[-1]


@dataclass(frozen=True)
class _Projection:
    """Columns of the joined product, on their way to being heads."""

    start: int
    bias: Value | None
    cut: Value
    flat: Value  # With the bias. Only a Reshape reads it.
    heads: int
    depth: int


class _JoinedHeads(Rewriter):
    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._readers = network.readers()
        self._is_done: set[Value] = set()

    def emit(self, op: Op) -> None:
        if _is_barrier(op) and (projections := self._projections(op)):
            self._split(self.get(next(op.operands())), projections)
        elif self._is_done.isdisjoint(op.outputs):
            super().emit(op)

    def _projections(self, op: Op) -> list[_Projection]:
        """Empty unless they are all that is read of the result, and all of it."""
        readers = self._readers.get(op.outputs[0], [])
        found = [each for reader in readers if reader and (each := self._projection(reader))]
        found.sort(key=lambda each: each.start)
        ends = np.cumsum([0, *(each.heads * each.depth for each in found)]).tolist()
        is_whole = ends == [*(each.start for each in found), op.outputs[0].shape[-1]]
        is_alike = len(found) == len(readers) > 1 and len({each.depth for each in found}) == 1
        return found if is_whole and is_alike else []

    def _projection(self, cut: Op) -> _Projection | None:
        if cut.type != "Slice" or len(cut.inputs) != 4:
            return None
        _, start, _, axes = (value.constant for value in cut.operands())
        if start is None or axes is None or axes.tolist() != [-1]:
            return None
        flat, bias = cut.outputs[0], None
        reader = self._only_reader(flat)
        if reader is not None and reader.type == "Add" and reader.inputs[0] is flat:
            flat, bias = reader.outputs[0], list(reader.operands())[1]
            if not bias.is_fixed or bias.shape != cut.outputs[0].shape[-1:]:
                return None
            reader = self._only_reader(flat)
        if reader is None or reader.type != "Reshape" or reader.outputs[0].rank != flat.rank + 1:
            return None
        heads, depth = reader.outputs[0].shape[-2:]
        if not heads or not depth or heads * depth != flat.shape[-1]:
            return None
        return _Projection(start.item(), bias, cut.outputs[0], flat, heads, depth)

    def _only_reader(self, value: Value) -> Op | None:
        readers = self._readers.get(value, [])
        return readers[0] if len(readers) == 1 else None

    def _split(self, product: Value, projections: list[_Projection]) -> None:
        net, depth = self.net, projections[0].depth
        if any(each.bias is not None for each in projections):
            product += net.op("Concat", *(self._bias(each) for each in projections), axis=0)
        product = net.op("Max", product, product)
        total = sum(each.heads for each in projections)
        heads = net.reshape(product, [*net.sizes(product)[:-1], total, depth])
        for each in projections:
            first = each.start // depth
            self.values[each.flat] = net.op("Slice", heads, [first], [first + each.heads], [-2])
            self._is_done |= {each.cut, each.flat}

    def _bias(self, projection: _Projection) -> Value:
        if projection.bias is None:
            return self.net.constant(np.zeros(projection.flat.shape[-1:]), projection.flat.dtype)
        return self.net.constant(self.net.evaluate(projection.bias))
