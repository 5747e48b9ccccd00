"""Einsum as Transpose, Reshape and MatMul, which TensorRT fuses best."""

from typing import NamedTuple

from tf2trt_ext.convert.ops.matmul import multiply_matrices
from tf2trt_ext.convert.ops.numerics import equal, positions, widened
from tf2trt_ext.convert.ops.size_arrays import product
from tf2trt_ext.convert.registry import register_converter
from tf2trt_ext.ir.builder import Builder
from tf2trt_ext.ir.dtypes import FLOATS
from tf2trt_ext.ir.errors import Refusal
from tf2trt_ext.ir.graph import Node
from tf2trt_ext.ir.network import Size, Value

# A letter, or for an axis of the ellipsis its place counted from the end: -1, -2...
Label = str | int


class _Term(NamedTuple):
    value: Value
    labels: list[Label]

    def arranged(self, order: list[Label]) -> Value:
        return self.value.net.transpose(self.value, [self.labels.index(n) for n in order])


@register_converter("Einsum", dtypes=FLOATS, limits="no label is repeated in the output")
def einsum(net: Builder, node: Node, *operands: Value) -> Value:
    subscripts, result = node.attr("equation").replace(" ", "").split("->")
    terms = [
        _Term(x, _labels(text, x.rank - len(text.replace("...", ""))))
        for x, text in zip(operands, subscripts.split(","), strict=True)
    ]
    unnamed = {label for term in terms for label in term.labels if isinstance(label, int)}
    output = _labels(result, len(unnamed))
    if len(set(output)) < len(output):
        raise Refusal("its output repeats a label; write that with tf.linalg.diag")
    terms = [_diagonal(net, term) for term in terms]
    if len(terms) == 1:
        return _summed(net, terms[0], output).arranged(output)
    left = _summed(net, terms[0], output + terms[1].labels)
    right = _summed(net, terms[1], output + terms[0].labels)
    if _is_better_swapped(left, right, output):
        left, right = right, left
    return _contracted(net, left, right, output).arranged(output)


def _labels(subscript: str, ellipsis_rank: int) -> list[Label]:
    before, ellipsis, after = subscript.partition("...")
    return [*before, *range(-ellipsis_rank if ellipsis else 0, 0), *after]


def _diagonal(net: Builder, term: _Term) -> _Term:
    """Leaves one axis for each label."""
    x, labels = term.value, list(term.labels)
    for axis in reversed(range(x.rank)):
        first = labels.index(labels[axis])
        if first != axis:
            on_diagonal = equal(positions(x, first), positions(x, axis))
            x = net.op("ReduceSum", net.where(on_diagonal, x, 0), [axis], keepdims=0)
            del labels[axis]
    return _Term(x, labels)


def _summed(net: Builder, term: _Term, needed: list[Label]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    if not axes:
        return term
    total = net.op("ReduceSum", widened(term.value), axes, keepdims=0)
    return _Term(net.cast(total, term.value.dtype), [n for n in term.labels if n in needed])


def _is_better_swapped(left: _Term, right: _Term, output: list[Label]) -> bool:
    """A weight goes on the right; failing that, the operand that has the output's last axis."""
    if left.value.is_fixed != right.value.is_fixed:
        return left.value.is_fixed
    return bool(output) and output[-1] not in right.labels


def _contracted(net: Builder, left: _Term, right: _Term, output: list[Label]) -> _Term:
    """[batch..., rows..., inner] times [batch..., inner, columns]; the rows keep their axes."""
    batch = [n for n in output if n in left.labels and n in right.labels]
    rows = [n for n in output if n not in right.labels]
    columns = [n for n in output if n not in left.labels]
    inner = [n for n in left.labels if n not in output]

    a = _merged(net, left.arranged(batch + rows + inner), len(batch + rows), len(inner))
    b = right.arranged(batch + inner + columns)
    column_sizes = net.sizes(b)[len(batch + inner) :]
    b = _merged(net, _merged(net, b, len(batch), len(inner)), len(batch) + 1, len(columns))
    if not rows:
        a = net.unsqueeze(a, [len(batch)])
    elif batch:
        b = net.unsqueeze(b, range(len(batch), len(batch + rows) - 1))
    result = multiply_matrices(net, a, b)
    if not rows or len(columns) != 1:
        # Only batch axes broadcast. Without any, nothing but the Reshape need read the result.
        leading = net.sizes(result if batch else a)[: len(batch + rows)]
        result = net.reshape(result, leading + column_sizes)
    return _Term(result, batch + rows + columns)


def _merged(net: Builder, x: Value, start: int, count: int) -> Value:
    """`x` with one axis in place of the `count` axes from `start` on."""
    if count <= 1:
        return x if count else net.unsqueeze(x, [start])
    sizes: list[Size] = net.sizes(x)
    sizes[start : start + count] = [product(sizes[start : start + count])]
    return net.reshape(x, sizes)
