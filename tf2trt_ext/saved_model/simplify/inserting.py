"""Adds nodes to a folded graph, for the rewrites that run on one."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf2trt_ext.ir.graph import Graph, Node, Spec, Tensor, topological_order
from tf2trt_ext.saved_model import protos


class Inserter:
    """Names the new nodes after the one that is rewritten."""

    def __init__(self, graph: Graph, owner: Node) -> None:
        self._graph, self._owner = graph, owner

    def op(self, op: str, inputs: list[Tensor], output: Spec, **types: tf.DType) -> Tensor:
        attrs = protos.default_attrs(op) | {k: protos.type_attr(t) for k, t in types.items()}
        return Tensor(self._graph.add(Node(self._name(op), op, inputs, [output], attrs)).name)

    def constant(self, value: object, dtype: tf.DType) -> Tensor:
        array = np.array(value, dtype.as_numpy_dtype)
        tensor = Tensor(self._graph.add(protos.const_node(self._name("Const"), array, dtype)).name)
        self._graph.constants[tensor] = array
        return tensor

    def _name(self, op: str) -> str:
        return self._graph.unused_name(f"{self._owner.name}/{op}")


def rewrite_each(
    graph: Graph, ops: tuple[str, ...], rewrite: Callable[[Graph, Node], None]
) -> None:
    """In the graph and its bodies, which it then puts in order again."""
    count = len(graph.nodes)
    for node in list(graph.computing_nodes()):
        for body in node.bodies.values():
            rewrite_each(body, ops, rewrite)
        if node.op in ops:
            rewrite(graph, node)
    if len(graph.nodes) > count:
        order = topological_order({name: node.predecessors for name, node in graph.nodes.items()})
        graph.nodes = {name: graph.nodes[name] for name in order}
