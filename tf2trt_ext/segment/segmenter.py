"""Groups convertible nodes into segments, in time linear in the graph.

A node's *stage* is the largest number of times that a path to it leaves the convertible nodes and
returns. No path between two convertible nodes of one stage passes through an unconvertible node,
so any such nodes can share an engine without making a cycle.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping

import tensorflow as tf

from tf2trt_ext.ir.graph import Graph, Segment, Tensor
from tf2trt_ext.segment.merging import Groups, join_across_stages


def find_segments(graph: Graph, convertible: Collection[str]) -> list[Segment]:
    """The largest connected sets of convertible nodes, ordered by their first node."""
    followers = followers_in(graph)
    stages = _earliest_stages(graph, convertible)
    _delay_lists(graph, convertible, followers, stages)
    groups = Groups(graph.nodes)
    _join_neighbours(graph, convertible, stages, groups)
    _join_later_stages(graph, convertible, followers, stages, groups)
    join_across_stages(graph, convertible, groups)
    return segments_of(graph, {n: groups.leader(n) for n in graph.nodes if n in convertible})


def segments_of(graph: Graph, labels: Mapping[str, Hashable]) -> list[Segment]:
    """A segment for each label, ordered by their first node."""
    members: dict[Hashable, list[str]] = defaultdict(list)
    for name in graph.nodes:
        if name in labels:
            members[labels[name]].append(name)
    leaving = _read_by_others(graph, labels.get)
    return [with_edges(graph, names, leaving) for names in members.values()]


def segment_of(graph: Graph, names: list[str]) -> Segment:
    """The given nodes, which are in topological order, with their edges."""
    return with_edges(graph, names, _read_by_others(graph, set(names).__contains__))


def followers_in(graph: Graph) -> dict[str, list[str]]:
    followers: dict[str, list[str]] = defaultdict(list)
    for node in graph.nodes.values():
        for before in node.predecessors:
            followers[before].append(node.name)
    return followers


def _earliest_stages(graph: Graph, convertible: Collection[str]) -> dict[str, int]:
    """An unconvertible node of stage n runs after the engines of stage n - 1, before those of n."""
    stages: dict[str, int] = {}
    for name, node in graph.nodes.items():
        leaves = name not in convertible
        stages[name] = max(
            (stages[p] + (leaves and p in convertible) for p in node.predecessors), default=0
        )
    return stages


def _delay_lists(
    graph: Graph,
    convertible: Collection[str],
    followers: dict[str, list[str]],
    stages: dict[str, int],
) -> None:
    """A TensorList cannot pass from engine to engine, so it is made in the stage that reads it."""
    for name, node in reversed(graph.nodes.items()):
        is_list = bool(node.outputs) and all(spec.dtype == tf.variant for spec in node.outputs)
        if is_list and name in convertible:
            latest = (stages[f] - (f not in convertible) for f in followers[name])
            stages[name] = min(latest, default=stages[name])


def _join_neighbours(
    graph: Graph, convertible: Collection[str], stages: dict[str, int], groups: Groups
) -> None:
    first_readers: dict[tuple[Tensor, int], str] = {}
    first_members: dict[tuple[str, int], str] = {}
    for name, node in graph.nodes.items():
        if name not in convertible:
            continue
        if node.module:
            groups.join(name, first_members.setdefault((node.module, stages[name]), name))
        for tensor in node.inputs:
            if tensor.node in convertible and stages[tensor.node] == stages[name]:
                groups.join(name, tensor.node)
            elif tensor not in graph.constants:
                groups.join(name, first_readers.setdefault((tensor, stages[name]), name))
        for control in node.controls:
            if control in convertible and stages[control] == stages[name]:
                groups.join(name, control)


def _join_later_stages(
    graph: Graph,
    convertible: Collection[str],
    followers: dict[str, list[str]],
    stages: dict[str, int],
    groups: Groups,
) -> None:
    """Moves a group that nothing needs sooner, such as a mask's preparation, to its consumer."""
    by_stage: dict[int, list[str]] = defaultdict(list)
    for name in graph.nodes:
        by_stage[stages[name]].append(name)
    never = len(by_stage) + 1
    for stage in sorted(by_stage, reverse=True):
        members = defaultdict(list)
        for name in by_stage[stage]:
            if name in convertible:
                members[groups.leader(name)].append(name)
        for names in members.values():
            outside = {f for name in names for f in followers[name]} - set(names)
            latest = min((stages[f] - (f not in convertible) for f in outside), default=stage)
            consumers = [f for f in sorted(outside) if f in convertible and stages[f] == latest]
            for consumer in consumers:
                groups.join(consumer, names[0])
            if consumers:
                stages.update(dict.fromkeys(names, latest))
        # Unconvertible nodes wait as long as they can, to leave the groups before them free.
        for name in reversed(by_stage[stage]):
            if name not in convertible:
                stages[name] = min((stages[f] for f in followers[name]), default=never)


def _read_by_others(graph: Graph, group_of: Callable[[str], object]) -> set[Tensor]:
    return set(graph.results) | {
        tensor
        for name, node in graph.nodes.items()
        for tensor in node.inputs
        if group_of(tensor.node) != group_of(name)
    }


def with_edges(graph: Graph, names: list[str], leaving: set[Tensor]) -> Segment:
    """The given nodes as a segment, whose outputs are their results that are in `leaving`."""
    inside = set(names)
    nodes = [graph.nodes[name] for name in names]
    inputs = (
        t for n in nodes for t in n.inputs if t.node not in inside and t not in graph.constants
    )
    outputs = (tensor for node in nodes for tensor in node.tensors if tensor in leaving)
    return Segment(tuple(names), tuple(dict.fromkeys(inputs)), tuple(outputs))
