"""Whether an engine is faster than the TensorFlow ops that it replaces.

Only the ratios of the times matter. They are near microseconds a call for small tensors, and
docs/performance.md sets them beside what benchmarks/segment_cost.py measures.
"""

import math

import tensorflow as tf

from tf2trt_ext.ir.graph import BOOKKEEPING_OPS, Graph, Node, Segment, Spec

_ENGINE = 76
_NODE = 11
_EDGE = 4  # The copy of one more tensor into or out of the engine's CUDA graph.
_NODE_WITHOUT_KERNEL = 2
_VIEWS_AND_SIZES = frozenset(
    {"Bitcast", "EnsureShape", "ExpandDims", "IdentityN", "Reshape", "Squeeze", "StopGradient"}
    | {"Rank", "Shape", "ShapeN", "Size"}
)
_LONGEST_SHAPE = 8
_SLOWER_NODES = {
    ("MatMul", "BatchMatMul", "Einsum"): 32,
    ("Conv", "DepthwiseConv"): 71,
    # TensorFlow runs these on the CPU, or step by step.
    ("CombinedNonMaxSuppression", "NonMaxSuppression", "CudnnRNN"): math.inf,
    ("While", "StatelessWhile"): math.inf,
}
_FEWEST_NODES_OF_A_WHOLE_GRAPH = 3


def why_unprofitable(graph: Graph, segment: Segment, is_main: bool) -> str | None:
    """`is_main` is false for the body of a loop or of a conditional."""
    nodes = [graph.nodes[name] for name in segment.nodes]
    nodes = [node for node in nodes if node.op not in BOOKKEEPING_OPS]
    # Then the engine costs a call once, not at each cut, and large tensors gain from fusion.
    if is_main and len(nodes) >= _FEWEST_NODES_OF_A_WHOLE_GRAPH and _is_whole(graph, nodes):
        return None
    if sum(_time_in_tensorflow(graph, node) for node in nodes) >= _time_as_engine(segment):
        return None
    return "its segment is too small to pay for an engine"


def why_unprofitable_in_condition(graph: Graph, segment: Segment) -> str | None:
    """In each step of a loop, the host would wait for the engine. Only layers make up for that."""
    times = (_time_in_tensorflow(graph, graph.nodes[name]) for name in segment.nodes)
    if sum(time for time in times if time > _NODE) >= _time_as_engine(segment):
        return None
    return "its segment is a loop's condition, which is too small to pay for an engine"


def _time_as_engine(segment: Segment) -> float:
    return _ENGINE + _EDGE * max(len(segment.inputs) + len(segment.outputs) - 2, 0)


def _time_in_tensorflow(graph: Graph, node: Node) -> float:
    for ops, time in _SLOWER_NODES.items():
        if node.op.startswith(ops):
            return time
    specs = [*map(graph.spec, node.inputs), *node.outputs]
    if node.op in _VIEWS_AND_SIZES or (not node.bodies and all(map(_is_sizes, specs))):
        return _NODE_WITHOUT_KERNEL
    return _NODE


def _is_sizes(spec: Spec) -> bool:
    """TensorFlow computes these on the host, and launches nothing."""
    if spec.dtype != tf.int32 or spec.shape is None or len(spec.shape) > 1:
        return False
    return all(size is not None and size <= _LONGEST_SHAPE for size in spec.shape)


def _is_whole(graph: Graph, nodes: list[Node]) -> bool:
    """It stops counting early, or many small segments would take quadratic time."""
    return all(count < len(nodes) for count, _ in enumerate(graph.computing_nodes()))
