"""What `minimum_segment_size` asks of a segment, and how a short one can get there."""

from collections.abc import Collection, Iterator

from tf2trt_ext.ir.graph import BOOKKEEPING_OPS, Graph, Node, Segment
from tf2trt_ext.segment.segmenter import followers_in, segments_of


def size_of(graph: Graph, names: Collection[str]) -> int:
    """With the constants that the nodes read, as TF-TRT counted them."""
    nodes = [graph.nodes[name] for name in names]
    constants = {tensor for node in nodes for tensor in node.inputs if tensor in graph.constants}
    return sum(node.op not in BOOKKEEPING_OPS for node in nodes) + len(constants)


def topped_up(graph: Graph, segments: list[Segment], minimum: int) -> list[Segment]:
    """A short segment takes nodes that only it reads from an earlier one, if that can spare them.

    The short one waits for the earlier one already, so this makes no cycle.
    """
    followers, groups = followers_in(graph), [set(segment.nodes) for segment in segments]
    group_of = {name: group for group in groups for name in group}

    def movable(short: set[str], taken: list[str]) -> Iterator[str]:
        inside = short.union(taken)
        for name in sorted({p for n in inside for p in graph.nodes[n].predecessors} - inside):
            is_free = name in group_of and inside.issuperset(followers[name])
            if is_free and _is_plain(graph, graph.nodes[name]):
                yield name

    for short in groups:
        taken: list[str] = []
        while (size := size_of(graph, [*short, *taken])) < minimum:
            spare = (
                name
                for name in movable(short, taken)
                if size_of(graph, group_of[name].difference(taken, [name])) >= minimum
            )
            if (name := next(spare, None)) is None:
                break
            taken.append(name)
        for name in taken if size >= minimum else ():
            group_of[name].remove(name)
            group_of[name] = short
            short.add(name)
    return segments_of(graph, {name: n for n, group in enumerate(groups) for name in group})


def _is_plain(graph: Graph, node: Node) -> bool:
    """Only float32 and its like can cross an engine's edge anywhere."""
    varying = [graph.spec(tensor) for tensor in node.inputs if tensor not in graph.constants]
    types = {spec.dtype.name for spec in [*varying, *node.outputs]}
    return not node.module and types <= {"float16", "float32"}
