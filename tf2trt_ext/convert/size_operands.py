"""Keeps tensors' contents from being taken for sizes.

TensorRT computes sizes on the host, before the engine runs, from the shapes and the values of its
inputs. If a size came from `sum(mask)`, the whole mask would count as a shape and every element
would need a range in the profile. So the node that turns contents into a size stays in
TensorFlow, and its result enters the next engine as a shape value.
"""

from collections.abc import Iterator

from tf2trt_ext.ir.dtypes import is_float
from tf2trt_ext.ir.graph import Graph
from tf2trt_ext.ir.network import Network, Op, Value
from tf2trt_ext.ir.op_kinds import MAX_HOST_ELEMENTS, SIZE_ARITHMETIC

_MAX_SHAPE_VALUES = 16
# For each ONNX op, the inputs whose values decide the shape of its result.
_SIZE_INPUTS = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "OneHot": (1,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (2, 3),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
    "Tile": (1,),
    "TopK": (1,),
}
# TensorFlow ops that take their input for data, though a short one becomes plain arithmetic.
_COUNTING_OPS = frozenset({"Cumsum", "Max", "Mean", "Min", "Sum"})


def sizes_from_data(network: Network, graph: Graph) -> dict[str, str]:
    """The TensorFlow nodes at which a segment must be cut, with the reason."""
    ops = list(network.all_ops())
    from_shapes: set[Value] = set()
    for op in ops:
        if op.type == "Shape" or all(v.is_fixed or v in from_shapes for v in op.operands()):
            from_shapes.update(op.outputs)
    cuts, seen = {}, set()
    pending = [value for op in ops for value in size_operands(op)]
    while pending:
        value = pending.pop()
        maker = value.producer
        if value in seen or value.is_fixed or maker is None or maker.type == "Shape":
            continue
        seen.add(value)
        operands = [v for v in maker.operands() if not v.is_fixed]
        if any(is_float(v.dtype) for v in operands):
            # TensorRT's host arithmetic need not round as float32 does.
            cuts[maker.source] = "it computes a size from floats, which TensorFlow must round"
        elif any(v in from_shapes and v.size is None for v in operands):
            # TensorRT would compute it on the GPU, and know the result's shape only afterwards.
            cuts[maker.source] = "it computes a size from a tensor whose own size varies"
        elif value in from_shapes and not _runs_on_host(maker):
            cuts[maker.source] = "it computes a size in a way that TensorRT has only on the GPU"
        elif value in from_shapes or (
            graph.nodes[maker.source].op not in _COUNTING_OPS
            and _is_size_arithmetic(maker, operands, from_shapes)
        ):
            pending += operands
        else:
            cuts[maker.source] = "it computes a size from a tensor's contents"
    return cuts


def size_operands(op: Op) -> Iterator[Value]:
    ports = _SIZE_INPUTS.get(op.type, ())
    if op.type == "Loop" and len(op.outputs) > len(op.inputs) - 2:
        ports = (0,)  # The trip count is the length of what the loop collects.
    return (v for port, v in enumerate(op.inputs) if port in ports and v is not None)


def _runs_on_host(op: Op) -> bool:
    is_small = all((value.size or 0) <= MAX_HOST_ELEMENTS for value in op.operands())
    return is_small and op.type not in ("ArgMax", "ArgMin", "CumSum", "TopK")


def _is_size_arithmetic(op: Op, operands: list[Value], from_shapes: set[Value]) -> bool:
    return op.type in SIZE_ARITHMETIC and all(
        value in from_shapes or _can_be_shape_value(value) for value in operands
    )


def _can_be_shape_value(value: Value) -> bool:
    if value.size is None or value.size > _MAX_SHAPE_VALUES:
        return False
    is_input = value.producer is None
    return not is_input or (value.rank <= 1 and value.dtype.name in ("int32", "int64"))
