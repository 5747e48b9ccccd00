"""Lays the float32 weight of a matrix multiplication out by column.

The MatMul reads it through a Transpose, which the recipe does not fold and which costs no kernel.
Those in the body of a loop or a conditional stay as they are, as that Transpose would lie outside.
"""

from tf2trt_ext.ir.dtypes import FLOAT32
from tf2trt_ext.ir.network import Network, Op
from tf2trt_ext.passes.rewriter import Rewriter

_MIN_SIDE = 128  # Smaller multiplications take no longer than their launch.


def store_weights_by_column(network: Network) -> Network:
    return _ByColumn(network).run() if any(map(_has_large_weight, network.ops)) else network


def _has_large_weight(op: Op) -> bool:
    if op.type != "MatMul":
        return False
    x, weight = op.operands()
    is_matrix = weight.is_fixed and not x.is_fixed and weight.rank == 2
    return is_matrix and weight.dtype == FLOAT32 and min(n or 0 for n in weight.shape) >= _MIN_SIDE


class _ByColumn(Rewriter):
    def emit(self, op: Op) -> None:
        net = self.net
        if net.open_network is not net.network or not _has_large_weight(op):
            return super().emit(op)
        x, weight = map(self.get, op.operands())
        self.copy(op, [x, net.transpose(net.transpose(weight, [1, 0]), [1, 0])])
        return None
