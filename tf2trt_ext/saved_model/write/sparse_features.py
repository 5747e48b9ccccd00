"""Keeps the index arithmetic of sparse features on the CPU, where their strings are parsed.

TensorFlow would move it to the GPU. There each of these small ops is a launch, and the host waits
for the GPU to learn the size of each sparse result.
"""

import tensorflow as tf

from tf2trt_ext.ir.graph import Graph, Node
from tf2trt_ext.saved_model import protos
from tf2trt_ext.saved_model.functions import CPU, has_cpu_kernel

_SPARSE_OPS = ("Ragged", "Sparse", "Unique")
_LARGEST_SETTING = 8  # The elements of an axis, a shape or a default value, unlike a weight.


def keep_on_cpu(graph: Graph) -> None:
    """Of what follows from strings, it places all but the arithmetic on dense floats."""
    sparse = graph.ancestors(n.name for n in graph.nodes.values() if n.op.startswith(_SPARSE_OPS))
    on_cpu: set[str] = set()
    settings: dict[str, set[str]] = {}  # Each with the nodes that compute it.
    for node in graph.nodes.values() if sparse else ():
        if node.bodies or node.op in protos.CALL_OPS:
            continue
        operands = {tensor.node for tensor in node.inputs}
        if _needs_cpu(graph, node):
            on_cpu.add(node.name)
        elif operands <= settings.keys() and _is_setting(node):
            settings[node.name] = {node.name}.union(*map(settings.__getitem__, operands))
        elif operands & on_cpu and operands - on_cpu <= settings.keys() and _may_move(node):
            is_dense = node.name not in sparse and any(s.dtype.is_floating for s in node.outputs)
            # For an id outside a table the GPU gives zeros, where the CPU would fail the request.
            is_lookup = node.op.startswith("Gather") and node.inputs[0].node in settings
            if not is_dense and not is_lookup:
                on_cpu.add(node.name)
                # Its settings too, which each request would otherwise fetch from the GPU.
                for name in {node.name}.union(*map(settings.__getitem__, operands - on_cpu)):
                    graph.nodes[name].device = CPU


def _needs_cpu(graph: Graph, node: Node) -> bool:
    specs = [*map(graph.spec, node.inputs), *node.outputs]
    return node.op.startswith("LookupTable") or any(spec.dtype == tf.string for spec in specs)


def _may_move(node: Node) -> bool:
    return node.device in ("", CPU) and not node.is_stateful and has_cpu_kernel(node.op)


def _is_setting(node: Node) -> bool:
    sizes = (tf.TensorShape(spec.shape).num_elements() for spec in node.outputs)
    return all(size is not None and size <= _LARGEST_SETTING for size in sizes) and _may_move(node)
