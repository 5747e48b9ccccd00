"""What `minimum_segment_size` asks of a segment, and how a short one can get there."""

from collections.abc import Collection, Iterable, Iterator

from tf2trt_ext.ir.graph import BOOKKEEPING_OPS, Graph, Node, Segment, Tensor
from tf2trt_ext.segment.segmenter import followers_in, segments_of


def size_of(graph: Graph, names: Collection[str]) -> int:
    return sum(1 for _ in _counted(graph, names))


def _counted(graph: Graph, names: Iterable[str]) -> Iterator[Node | Tensor]:
    """The nodes, and each constant that they read, as TF-TRT counted them."""
    seen: set[Tensor] = set()
    for node in map(graph.nodes.__getitem__, names):
        if node.op not in BOOKKEEPING_OPS:
            yield node
        for tensor in node.inputs:
            if tensor in graph.constants and tensor not in seen:
                seen.add(tensor)
                yield tensor


def _can_spare(graph: Graph, group: set[str], leaving: Collection[str], minimum: int) -> bool:
    """It stops counting early, or many short segments would take quadratic time."""
    kept = _counted(graph, (name for name in group if name not in leaving))
    return any(count >= minimum for count, _ in enumerate(kept, 1))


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
                if _can_spare(graph, group_of[name], [*taken, name], minimum)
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
