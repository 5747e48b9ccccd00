"""Gives an op the sizes of its result in a form that an engine can take: a scalar or a vector.

The op itself stays and reads the same values, so its fallback answers and raises as before.
"""

import tensorflow as tf

from tf2trt_ext.ir.graph import ARGUMENT, Graph, Node, Spec, Tensor
from tf2trt_ext.saved_model.simplify.inserting import Inserter, rewrite_each

_SORTED_SEGMENT_OPS = tuple(f"Segment{kind}" for kind in ("Max", "Mean", "Min", "Prod", "Sum"))


def expose_shape_values(graph: Graph) -> None:
    """Rewrites a folded graph in place."""
    rewrite_each(graph, ("Pad", "PadV2", "MirrorPad"), _flatten_paddings)
    rewrite_each(graph, _SORTED_SEGMENT_OPS, _name_last_segment)


def _flatten_paddings(graph: Graph, pad: Node) -> None:
    """The first Reshape stays in TensorFlow, where it copies nothing."""
    x, paddings, *value = pad.inputs
    spec = graph.spec(paddings)
    if spec.shape is None or None in spec.shape or not _is_from_matrix_argument(graph, paddings):
        return
    add, types = Inserter(graph, pad), {"T": spec.dtype, "Tshape": tf.int32}
    for shape in ((tf.TensorShape(spec.shape).num_elements(),), spec.shape):
        operands = [paddings, add.constant(shape, tf.int32)]
        paddings = add.op("Reshape", operands, Spec(spec.dtype, shape), **types)
    pad.inputs = [x, paddings, *value]


def _is_from_matrix_argument(graph: Graph, integers: Tensor) -> bool:
    seen, pending = set(), [integers]
    while pending:
        tensor = pending.pop()
        spec, node = graph.spec(tensor), graph.nodes[tensor.node]
        if tensor not in seen and spec.dtype.is_integer and len(spec.shape or ()) > 1:
            if node.op == ARGUMENT:
                return True
            seen.add(tensor)
            pending += node.inputs
    return False


def _name_last_segment(graph: Graph, node: Node) -> None:
    """The ids become `minimum(ids, max(ids))`, in which the converter finds the result's length."""
    data, ids = node.inputs
    spec = graph.spec(ids)
    if ids in graph.constants or len(spec.shape or ()) != 1:
        return
    add, dtype = Inserter(graph, node), spec.dtype
    last = add.op("Max", [ids, add.constant(0, tf.int32)], Spec(dtype, ()), T=dtype, Tidx=tf.int32)
    node.inputs = [data, add.op("Minimum", [ids, last], spec, T=dtype)]
