"""Brings Keras's attention into the form that TensorRT runs as one kernel.

That form is MatMul, Where, Softmax, MatMul, with nothing in between.
"""

import math

from tf2trt_ext.convert.registry import register_fusion
from tf2trt_ext.ir.bounds import magnitude_bound
from tf2trt_ext.ir.builder import Builder, matrix_transpose
from tf2trt_ext.ir.dtypes import INT32
from tf2trt_ext.ir.graph import Node
from tf2trt_ext.ir.network import Value

_BATCH_MATMULS = ("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
_UNDERFLOW = 110  # A logit this far below another gets the probability 0 in float32.
_ROUNDING_MARGIN = 1.25


@register_fusion("Transpose")
def transposed_matmul(net: Builder, node: Node, result: Value, perm: Value) -> Value | None:
    """Keras computes K Q', and transposes that into Q K'."""
    matmul, rank = result.producer, result.rank
    swap = [*range(rank - 2), rank - 1, rank - 2]
    if matmul is None or matmul.type != "MatMul" or not result.inputs_if_from(*_BATCH_MATMULS):
        return None
    a, b = matmul.operands()
    if perm.constant is None or perm.constant.tolist() != swap or not a.rank == b.rank == rank:
        return None
    net.source = matmul.source
    return net.op("MatMul", matrix_transpose(net, b), matrix_transpose(net, a))


@register_fusion(*_BATCH_MATMULS)
def masked_again(net: Builder, node: Node, weights: Value, values: Value) -> Value | None:
    """Keras masks once more after the softmax. That mask moves out of the way where it can."""
    after = weights.inputs_if_from("SelectV2")
    masked = after[1].inputs_if_from("Softmax") if after else []
    before = masked[0].inputs_if_from("SelectV2") if masked else []
    if not before or node.attr("adj_x") or node.attr("adj_y") or weights.dtype != values.dtype:
        return None
    (mask, probabilities, zero), (first_mask, logits, filler) = after, before
    if first_mask is not mask or mask.rank != weights.rank or _scalar(zero) != 0:
        return None
    if not math.isfinite(masked_logit := _scalar(filler)):
        return None
    if masked_logit < -_ROUNDING_MARGIN * magnitude_bound(logits) - _UNDERFLOW:
        # Masked probabilities are 0 already, except in a row that is all masked.
        attends = net.op("ReduceMax", net.cast(mask, INT32), [mask.rank - 1]) > 0
        if mask.shape[-2] == 1:  # On the values, it joins a copy that TensorRT makes anyway.
            return net.op("MatMul", probabilities, net.where(attends, values, 0))
        return net.where(attends, net.op("MatMul", probabilities, values), 0)
    if mask.shape[-2] == 1:  # All queries see the same keys, so the values can take the mask.
        keys = matrix_transpose(net, net.cast(mask, values.dtype))
        return net.op("MatMul", probabilities, values * keys)
    return None


def _scalar(value: Value) -> float:
    return float(value.constant) if value.rank == 0 and value.constant is not None else math.nan
