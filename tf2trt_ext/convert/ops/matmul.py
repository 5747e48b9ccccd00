"""Matrix multiplications."""

import numpy as np

from tf2trt_ext.convert.ops.size_checks import checked, equal
from tf2trt_ext.convert.registry import register_converter
from tf2trt_ext.ir.builder import Builder, matrix_transpose
from tf2trt_ext.ir.dtypes import FLOAT32, FLOATS, INT32
from tf2trt_ext.ir.errors import Refusal
from tf2trt_ext.ir.graph import Node
from tf2trt_ext.ir.network import Hint, Value


@register_converter("MatMul", dtypes=FLOATS)
def matmul(net: Builder, node: Node, a: Value, b: Value) -> Value:
    a = matrix_transpose(net, a) if node.attr("transpose_a") else a
    b = matrix_transpose(net, b) if node.attr("transpose_b") else b
    return multiply_matrices(net, a, b)


@register_converter("BatchMatMul", "BatchMatMulV2", dtypes=FLOATS)
@register_converter(
    "BatchMatMulV3",
    dtypes=FLOATS | {"int8", "uint8"},
    limits="for an int32 result, 8-bit operands, a static inner size, and no sum beyond 2^24",
)
def batch_matmul(net: Builder, node: Node, x: Value, y: Value) -> Value:
    dtype = net.carrier(node.outputs[0].dtype)  # The operands of V3 have types of their own.
    x = matrix_transpose(net, x) if node.attr("adj_x") else x
    y = matrix_transpose(net, y) if node.attr("adj_y") else y
    if dtype.kind == "i":
        return _integer_matmul(net, node, x, y)
    return multiply_matrices(net, net.cast(x, dtype), net.cast(y, dtype))


def multiply_matrices(net: Builder, a: Value, b: Value) -> Value:
    """An outer product is a Mul. In TF32, a rotary embedding's angles would lose their phase."""
    return a * b if a.shape[-1] == b.shape[-2] == 1 else net.op("MatMul", a, b)


def float32_matmul(net: Builder, a: Value, b: Value) -> Value:
    """In every precision mode."""
    result = net.op("MatMul", net.cast(a, FLOAT32), net.cast(b, FLOAT32))
    assert result.producer is not None
    result.producer.hint = Hint.KEEPS_FLOAT32
    return result


def _integer_matmul(net: Builder, node: Node, x: Value, y: Value) -> Value:
    """As after Keras's quantize("int8"), where float32 holds every sum exactly.

    Longer sums cannot go by pieces: TensorRT-RTX 1.6 adds the pieces' int32 results in float32.
    """
    types, inner = [node.attr("Ta"), node.attr("Tb")], y.shape[-2]
    if any(dtype.size != 1 for dtype in types) or node.attr("Tout").name != "int32" or not inner:
        raise Refusal("integers convert only from 8 bits to int32, and with a static inner size")
    x_limit, y_limit = (max(-dtype.min, dtype.max) for dtype in types)
    column = np.abs(net.evaluate(y).astype(np.int64)).sum(-2) if y.is_fixed else inner * y_limit
    if x_limit * np.max(column, initial=0) > 2**24:
        raise Refusal("its sums can pass 2^24, beyond which float32 does not hold every integer")
    x = checked(net, x, equal(net, net.sizes(x)[-1], inner))
    return net.cast(float32_matmul(net, x, y), INT32)
