import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

from tf2trt_ext.ir.graph import ARGUMENT, Graph, Node, Spec, Tensor, topological_order
from tf2trt_ext.segment.minimum_size import topped_up
from tf2trt_ext.segment.segmenter import find_segments, segment_of

SPEC = Spec(tf.float32, ())
SEEDS = range(400)


def graph_of(**inputs):
    """From each node's inputs, of which `^name` is a control edge. `x` is the argument."""
    graph = Graph(arguments=["x"])
    graph.add(Node("x", ARGUMENT, outputs=[SPEC]))
    for name, text in inputs.items():
        data = [Tensor(word) for word in text.split() if word[0] != "^"]
        controls = [word[1:] for word in text.split() if word[0] == "^"]
        graph.add(Node(name, "AddN", data, [SPEC], controls=controls))
    graph.results = [Tensor(name)]
    return graph


def groups(graph, convertible):
    return ["".join(segment.nodes) for segment in find_segments(graph, set(convertible))]


def random_case(seed):
    draw = random.Random(seed)
    names, inputs = ["x"], {}
    reach, share = draw.choice([3, 8, 60]), draw.choice([0.5, 0.7, 0.9])
    for index in range(draw.randint(2, 50)):
        words = draw.choices(names[-reach:], k=draw.randint(1, 2))
        inputs[f"n{index}"] = " ".join(words + [f"^{draw.choice(names)}"] * (draw.random() < 0.1))
        names.append(f"n{index}")
    return graph_of(**inputs), [name for name in inputs if draw.random() < share]


def has_cycle(graph, node_sets):
    owners = {name: nodes[0] for nodes in node_sets for name in nodes}
    waits = {owners.get(name, name): set() for name in graph.nodes}
    for name, node in graph.nodes.items():
        owner = owners.get(name, name)
        waits[owner] |= {owners.get(p, p) for p in node.predecessors} - {owner}
    return len(topological_order(waits)) < len(waits)


@pytest.fixture(scope="module")
def cases():
    drawn = map(random_case, SEEDS)
    return [(graph, names, find_segments(graph, set(names))) for graph, names in drawn]


def test_each_convertible_node_is_in_one_segment(cases):
    for _, convertible, segments in cases:
        assert sorted(name for s in segments for name in s.nodes) == sorted(convertible)


def test_segments_make_no_cycle(cases):
    for graph, _, segments in cases:
        assert not has_cycle(graph, [segment.nodes for segment in segments])


def test_a_short_segment_takes_what_an_earlier_one_can_spare():
    graph = graph_of(a="x", b="a", c="b", u="b", d="c u")
    segments = find_segments(graph, set("abcd"))
    by_minimum = {n: ["".join(s.nodes) for s in topped_up(graph, segments, n)] for n in (1, 2, 3)}
    assert by_minimum == {1: ["abc", "d"], 2: ["ab", "cd"], 3: ["abc", "d"]}


def test_topping_up_makes_no_cycle_and_loses_no_node(cases):
    gains = 0
    for graph, convertible, segments in cases:
        after = [segment.nodes for segment in topped_up(graph, segments, 3)]
        assert not has_cycle(graph, after)
        assert sorted(itertools.chain(*after)) == sorted(convertible)
        before = {name for s in segments if len(s.nodes) >= 3 for name in s.nodes}
        now = {name for nodes in after if len(nodes) >= 3 for name in nodes}
        assert before <= now
        gains += before < now
    assert gains


def test_any_two_neighbours_would_make_a_cycle(cases):
    pairs = 0
    for graph, _, segments in cases:
        for a, b in itertools.permutations(segments, 2):
            if any(p in a.nodes for name in b.nodes for p in graph.nodes[name].predecessors):
                others = [segment.nodes for segment in segments if segment not in (a, b)]
                assert has_cycle(graph, [a.nodes + b.nodes, *others])
                pairs += 1
    assert pairs > len(cases)


def test_edges_are_the_tensors_that_cross(cases):
    for graph, _, segments in cases:
        for segment in segments:
            reads = [
                (n.name in segment.nodes, t) for n in graph.nodes.values() for t in n.inputs
            ] + [(False, tensor) for tensor in graph.results]
            crossing = {(inside, t) for inside, t in reads if inside != (t.node in segment.nodes)}
            assert set(segment.inputs) == {t for inside, t in crossing if inside}
            assert set(segment.outputs) == {t for inside, t in crossing if not inside}
            assert segment_of(graph, list(segment.nodes)) == segment


def test_neither_names_nor_the_order_of_the_set_matter(cases):
    """Renaming changes every hash, as another process does."""
    for graph, convertible, segments in cases:
        new = {name: name if name == "x" else f"m{name[::-1]}" for name in graph.nodes}
        words = {
            new[n.name]: " ".join(
                [new[t.node] for t in n.inputs] + [f"^{new[c]}" for c in n.controls]
            )
            for n in list(graph.nodes.values())[1:]
        }
        again = find_segments(graph_of(**words), [new[name] for name in reversed(convertible)])
        assert [s.nodes for s in again] == [tuple(map(new.get, s.nodes)) for s in segments]


def test_a_detour_splits():
    assert groups(graph_of(a="x", u="a", b="a u"), "ab") == ["a", "b"]


def test_a_detour_by_control_edges_splits():
    assert groups(graph_of(a="x", u="x ^a", b="a ^u"), "ab") == ["a", "b"]


def test_two_segments_do_not_wait_for_each_other():
    graph = graph_of(a="x", b="x", u="a", v="b", c="a v", d="b u", e="c d")
    assert groups(graph, "abcde") == ["ab", "cde"]


def test_a_side_branch_joins_its_late_consumer():
    graph = graph_of(w="x", m="w", a="x", u="a", b="u m")
    assert groups(graph, "mab") == ["mb", "a"]


def test_constants_are_no_inputs_and_join_nothing():
    graph = graph_of(k="", u="x", a="x k", b="u k", v="a b")
    graph.constants[Tensor("k")] = np.float32(1)
    assert [s.inputs for s in find_segments(graph, {"a", "b"})] == [(Tensor("x"),), (Tensor("u"),)]
