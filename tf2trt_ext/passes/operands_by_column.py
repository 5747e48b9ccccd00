"""Lays a computed right operand of a matrix multiplication out by column, where it must be.

TensorRT-RTX 1.6 can confuse two multiplications whose right operands lie by row, and which differ
only in their number of columns. They may also be one layer in two requests. A batch of matrices on
the right, as in attention, is safe.
"""

from tf2trt_ext.ir.builder import matrix_transpose
from tf2trt_ext.ir.network import Network, Op, Value
from tf2trt_ext.ir.op_kinds import ELEMENTWISE
from tf2trt_ext.passes.precision.flow import Flow
from tf2trt_ext.passes.precision.masks import Readers, is_read_only_by
from tf2trt_ext.passes.recomputation import through_memory
from tf2trt_ext.passes.rewriter import Rewriter
from tf2trt_ext.passes.weights_by_column import is_weight, transposed_from

_RIGHT, _RESULT = "right operand", "result"


def store_operands_by_column(network: Network) -> Network:
    ports = set(_confusable(network))
    return _Storing(network, ports).run() if ports else network


def _confusable(network: Network) -> list[tuple[Op, str]]:
    """All that lie by row, unless that is one with a static number of columns."""
    matmuls, readers = (op for op in network.all_ops() if op.type == "MatMul"), network.readers()
    transposed = Flow(network).upstream(
        (next(op.operands()) for op in network.all_ops() if op.type == "Transpose"),
        lambda op: op.operands() if op.type in ELEMENTWISE else (),
    )
    found: dict[tuple[Op, str], int | None] = {}
    for op in matmuls:
        left, right = op.operands()
        # TensorRT runs a batch that meets one matrix as a single multiplication.
        is_single = right.rank == 2 or (_is_one_matrix(right) and not _is_one_matrix(left))
        if is_single and not _lies_by_column(right, readers):
            found[op, _RIGHT] = right.shape[-1]
        # To save a Transpose, it may multiply the other way round.
        if op.outputs[0] in transposed and left.rank == right.rank == 2:
            found[op, _RESULT] = left.shape[0]
    return list(found) if len(found) > 1 or None in found.values() else []


def _is_one_matrix(x: Value) -> bool:
    return x.rank >= 2 and all(size == 1 for size in x.shape[:-2])


def _lies_by_column(x: Value, readers: Readers) -> bool:
    """A weight does by now, and so does an input that is transposed only to be multiplied."""
    if (source := transposed_from(x)) is None:
        return False
    return is_weight(source) or (source.producer is None and is_read_only_by(x, "MatMul", readers))


class _Storing(Rewriter):
    def __init__(self, network: Network, ports: set[tuple[Op, str]]) -> None:
        super().__init__(network)
        self._ports = ports
        self._readers = network.readers()

    def emit(self, op: Op) -> None:
        if op.type != "MatMul":
            return super().emit(op)
        left, right = map(self.get, op.operands())
        if (op, _RIGHT) in self._ports:
            right = self.once(right, lambda: _by_column(right))
            left = self._of_its_own(op, left)
        # The right operand may have lost batch axes that the left one never had.
        missing = op.outputs[0].rank - max(left.rank, right.rank)
        (result,) = self.copy(op, [self.net.unsqueeze(left, range(missing)), right])
        if (op, _RESULT) in self._ports:
            self.values[op.outputs[0]] = through_memory(result)
        return None

    def _of_its_own(self, op: Op, left: Value) -> Value:
        """TensorRT would join the right operands that one tensor meets, and by row."""
        readers = self._readers[next(op.operands())]
        siblings = [reader for reader in readers if reader and reader.type == "MatMul"]
        for _ in range(siblings.index(op) + 1 if siblings[1:] else 0):
            left = self.net.op("Max", left, left)
        return left


def _by_column(x: Value) -> Value:
    """TensorRT would copy it again, by row, to drop batch axes that came after the Transpose."""
    net, batch = x.net, range(x.rank - 2)
    return matrix_transpose(net, through_memory(matrix_transpose(net, net.squeeze(x, batch))))
