"""tf.cond."""

import functools
from typing import Any

from tf2trt_ext.convert.nodes import convert_body
from tf2trt_ext.convert.ops import assertions
from tf2trt_ext.convert.ops.size_checks import checked_size, equal
from tf2trt_ext.convert.ops.tensor_lists import TensorList
from tf2trt_ext.convert.registry import register_converter
from tf2trt_ext.ir.builder import Builder, is_axis_size
from tf2trt_ext.ir.dtypes import BOOL
from tf2trt_ext.ir.errors import Refusal
from tf2trt_ext.ir.graph import Node
from tf2trt_ext.ir.network import Network, Op, Size, Value
from tf2trt_ext.ir.op_kinds import MATMUL_LIKE
from tf2trt_ext.ir.provenance import plainly_same_shape

_BRANCHES = ("then_branch", "else_branch")
# Ops that cost less than waiting for the condition, and that no data can make fail.
_CHEAP_OPS = frozenset(
    {"Abs", "Add", "And", "Cast", "Concat", "Equal", "Expand", "Greater", "GreaterOrEqual", "Less"}
    | {"LessOrEqual", "Max", "Min", "Mul", "Neg", "Not", "Or", "Relu", "Reshape", "Slice"}
    | {"Shape", "Squeeze", "Sub", "Transpose", "Unsqueeze", "Where"}
)


def truth(net: Builder, condition: Value) -> Value:
    if condition.rank != 0:
        raise Refusal("its condition is not a scalar")
    return condition if condition.dtype == BOOL else ~net.op("Equal", condition, 0)


@register_converter(
    "If",
    "StatelessIf",
    limits="a scalar condition; both branches convert, and give equal shapes; on TensorRT-RTX, "
    "both run if one has a matrix multiplication, a convolution or a pooling of varying size, and "
    "no loop in them may then have a condition; without such a loop, both also run if their "
    "results take a varying size from different tensors",
    keeps_range=True,
)
def conditional(net: Builder, node: Node, condition: Value, *inputs: Any) -> list[Any]:
    condition = truth(net, condition)
    if condition.constant is not None:
        return convert_body(net, node.bodies[_BRANCHES[not condition.constant]], inputs)
    if node.guards_assert:
        assertions.require(net, condition)
        return convert_body(net, node.bodies["then_branch"], inputs)
    if not node.outputs and not node.asserts:
        raise Refusal("it has only side effects")

    def run(branch: str) -> list[Value]:
        """Its results, and last whether it has passed its assertions."""
        with assertions.own_assertions(net):
            results = [*convert_body(net, node.bodies[branch], inputs), assertions.passed(net)]
        return [x.stacked(net) if isinstance(x, TensorList) else x for x in results]

    # Both branches are tried outside the If, so that no shape depends on the condition. If only
    # shapes are read from these ops, TensorRT does not run them.
    start = len(net.open_network.ops)
    tried = list(map(run, _BRANCHES))
    tried_ops = list(Network(ops=net.open_network.ops[start:]).all_ops())
    # Arithmetic in float64 has conditions too, without any Assert.
    asserts = node.asserts or not all(results[-1].constant for results in tried)
    pairs = list(zip(*tried, strict=True))
    shapes = [_common_sizes(net, a, b) for a, b in (pairs if asserts else pairs[:-1])]

    def shaped(results: list[Value]) -> list[Value]:
        return [net.reshape(x, sizes) for x, sizes in zip(results, shapes, strict=False)]

    fits_an_if = not (
        any(map(_is_layer_of_varying_size, tried_ops)) and net.has_quirk("no_matmul_in_if")
    )
    may_never_end = any(op.type == "Loop" and op.inputs[1] is not None for op in tried_ops)
    is_foreseen = all(plainly_same_shape(a, b) for a, b in pairs) or not net.has_quirk(
        "late_if_shapes"
    )
    if fits_an_if and (is_foreseen or may_never_end) and not all(map(_is_cheap, tried_ops)):
        first, second = _BRANCHES
        outputs = net.conditional(
            condition, lambda: shaped(run(first)), lambda: shaped(run(second))
        )
    elif may_never_end:
        raise Refusal("both its branches would have to run, and a loop in one might never end")
    else:
        outputs = list(map(functools.partial(net.where, condition), *map(shaped, tried)))
    if asserts:
        assertions.require(net, outputs[-1])
    return [
        TensorList(sizes[0], x.dtype, x) if spec.dtype.name == "variant" else x
        for x, sizes, spec in zip(outputs, shapes, node.outputs, strict=False)
    ]


def _is_cheap(op: Op) -> bool:
    return op.type in _CHEAP_OPS or is_axis_size(op.outputs[0])


def _is_layer_of_varying_size(op: Op) -> bool:
    is_heavy = op.type in MATMUL_LIKE or op.type.endswith("Pool")
    return is_heavy and any(None in x.shape for x in op.operands())


def _common_sizes(net: Builder, a: Value, b: Value) -> list[Size]:
    """The sizes of both, and impossible ones for a request in which they differ."""
    pairs = list(zip(net.sizes(a), net.sizes(b), strict=False))
    if a.rank != b.rank or any(equal(net, m, n) is False for m, n in pairs):
        raise Refusal(f"its branches give different shapes, {a.shape} and {b.shape}")
    return [checked_size(net, m, equal(net, m, n)) for m, n in pairs]
