"""Lays the weight of each matrix multiplication out by column.

By row, TensorRT-RTX 1.6 can mistake one multiplication for another, and is slower in TF32.
The MatMul reads the weight through a Transpose, which the recipe does not fold and which costs no
kernel.
"""

import itertools
from collections import defaultdict
from dataclasses import replace

from tf2trt_ext.ir.builder import Builder, matrix_transpose
from tf2trt_ext.ir.dtypes import FLOAT32
from tf2trt_ext.ir.network import Network, Op, Value
from tf2trt_ext.ir.op_kinds import ELEMENTWISE
from tf2trt_ext.ir.provenance import first_equal_values
from tf2trt_ext.passes.precision.flow import Flow
from tf2trt_ext.passes.rewriter import Rewriter

_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")


def store_weights_by_column(network: Network) -> Network:
    return _ByColumn(network).run() if any(map(_has_weight, network.all_ops())) else network


def is_weight(x: Value) -> bool:
    while x.producer is not None and x.producer.type in _QUANTISERS:
        x = next(x.producer.operands())
    return x.is_fixed


def transposed_from(x: Value) -> Value | None:
    """The tensor whose last axis a Transpose has made the second last of `x`."""
    op = x.producer
    is_swapped = op is not None and op.type == "Transpose" and op.attrs["perm"][-2] == x.rank - 1
    return next(op.operands()) if op is not None and is_swapped else None


def _has_weight(op: Op) -> bool:
    return op.type == "MatMul" and is_weight(_weight(op)) and _weight(op).rank >= 2


def _weight(op: Op) -> Value:
    return list(op.operands())[1]


def _sliced_by_column(network: Network) -> set[Value]:
    """The tensors whose last axis is cut, at once or after ops that keep it."""

    def same_columns(op: Op) -> list[Value]:
        operands = op.operands() if op.type in ELEMENTWISE | {"Reshape"} else ()
        return [x for x in operands if x.shape[-1:] == op.outputs[0].shape[-1:]]

    cuts = ((next(op.operands()), op) for op in network.all_ops() if op.type in ("Slice", "Split"))
    sliced = [x for x, op in cuts if x.shape[-1] != op.outputs[0].shape[-1]]
    return Flow(network).upstream(sliced, same_columns)


class _ByColumn(Rewriter):
    """TensorRT would join the weights that one tensor meets, and by row. So that is done here."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._sliced = _sliced_by_column(network)
        self._siblings: dict[Op, list[Op]] = {}
        first_equal = first_equal_values(network)
        for scope in network.scopes():
            by_operand: dict[object, list[Op]] = defaultdict(list)
            for op in filter(_has_weight, scope.ops):
                x, weight = op.operands()
                key = first_equal.get(x, x), weight.shape[:-1]
                self._siblings[op] = by_operand[key] if weight.is_fixed else []
                self._siblings[op].append(op)

    def emit(self, op: Op) -> None:
        if op not in self._siblings:
            super().emit(op)
        elif op is self._siblings[op][0]:
            self._multiply(self._siblings[op])

    def get(self, value: Value) -> Value:
        """A later sibling's weight is needed before its turn."""
        if value.is_fixed and value.producer is not None and value not in self.values:
            super().emit(value.producer)
        return super().get(value)

    def _multiply(self, siblings: list[Op]) -> None:
        net, first = self.net, siblings[0]
        x, weights = self.get(next(first.operands())), [self.get(_weight(op)) for op in siblings]
        weight = net.op("Concat", *weights, axis=weights[0].rank - 1) if weights[1:] else weights[0]
        shape = (*first.outputs[0].shape[:-1], weight.shape[-1])
        product = Value(net, first.outputs[0].dtype, shape)
        net.append(replace(first, inputs=[x, _by_column(net, weight)], outputs=[product]))
        if product.dtype != FLOAT32 and (siblings[1:] or first.outputs[0] in self._sliced):
            # In 16 bits, it would also cut the weight as the result is cut, and join the pieces.
            product = net.op("Max", product, product)
        ends = list(itertools.accumulate(w.shape[-1] or 0 for w in weights))
        for op, start, end in zip(siblings, [0, *ends], ends, strict=False):
            part = net.op("Slice", product, [start], [end], [-1]) if siblings[1:] else product
            self.values[op.outputs[0]] = net.refine(part, op.outputs[0].shape)


def _by_column(net: Builder, weight: Value) -> Value:
    """Not by `net.transpose`, which would fold a small weight back."""
    rank, view = weight.rank, Value(net, weight.dtype, weight.shape)
    attrs = {"perm": [*range(rank - 2), rank - 1, rank - 2]}
    return net.append(Op("Transpose", [_transposed(net, weight)], [view], attrs, net.source))[0]


def _transposed(net: Builder, weight: Value) -> Value:
    """Ahead of its Q/DQ pair, if it has one."""
    if weight.is_fixed or (quantiser := weight.producer) is None:
        return matrix_transpose(net, weight)
    x, *scale_and_zero = quantiser.operands()
    swapped, last = _transposed(net, x), weight.rank - 1
    attrs = dict(quantiser.attrs)
    if scale_and_zero[0].rank:
        axis = attrs.get("axis", 1) % weight.rank
        attrs["axis"] = {last: last - 1, last - 1: last}.get(axis, axis)
    result = Value(net, weight.dtype, swapped.shape)
    inputs: list[Value | None] = [swapped, *scale_and_zero]
    return net.append(replace(quantiser, inputs=inputs, outputs=[result], attrs=attrs))[0]
