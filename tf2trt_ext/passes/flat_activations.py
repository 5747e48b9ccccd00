"""Computes a layer and its GELU on a matrix.

For more than one row in the batch, TensorRT-RTX flattens the multiplication itself. Its Reshape
then stands before the activation, which so costs a kernel and a pass over the widest tensor.
"""

from dataclasses import replace

from tf2trt_ext.ir.dtypes import BFLOAT16, FLOAT16
from tf2trt_ext.ir.network import Network, Op, Value
from tf2trt_ext.passes.rewriter import Rewriter


def flatten_before_gelus(network: Network) -> Network:
    has_gelu = any(op.type == "Gelu" for op in network.all_ops())
    return _Flattening(network).run() if has_gelu else network


class _Flattening(Rewriter):
    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._readers = network.readers()

    def emit(self, op: Op) -> None:
        if op.type != "Gelu" or (layer := self._layer_behind(next(op.operands()))) is None:
            super().emit(op)
            return
        net, (matmul, bias) = self.net, layer
        x, weight = map(self.get, matmul.operands())
        leading, (depth, width) = net.sizes(x)[:-1], net.sizes(weight)
        rows = net.reshape(x, [-1, depth])
        flat = Value(net, x.dtype, (rows.shape[0], weight.shape[1]))
        net.append(replace(matmul, inputs=[rows, weight], outputs=[flat]))
        result = net.reshape(net.op("Gelu", flat + self.get(bias), **op.attrs), [*leading, width])
        self.values[op.outputs[0]] = net.refine(result, op.outputs[0].shape)

    def _layer_behind(self, y: Value) -> tuple[Op, Value] | None:
        """The MatMul and the bias, if nothing else reads their results."""
        is_16_bit = y.dtype in (FLOAT16, BFLOAT16)
        if not is_16_bit or y.rank < 3 or y.producer is None or y.producer.type != "Add":
            return None
        multiplied, bias = y.producer.operands()
        matmul = multiplied.producer
        if matmul is None or matmul.type != "MatMul" or not bias.is_fixed:
            return None
        weight = list(matmul.operands())[1]
        is_alone = len(self._readers[y]) == len(self._readers[multiplied]) == 1
        is_layer = weight.is_fixed and weight.rank == 2 and all(weight.shape)
        return (matmul, bias) if is_alone and is_layer and bias.shape == weight.shape[1:] else None
