"""Decides which nodes go into which engine. The installed TensorRT has the last word."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tf2trt_ext import bugs
from tf2trt_ext.check.blame import first_rejected_node
from tf2trt_ext.convert import segments
from tf2trt_ext.engine.build import plans
from tf2trt_ext.engine.build.node_ranges import NodeRanges
from tf2trt_ext.engine.build.part import Leftover, Part
from tf2trt_ext.engine.build.recipe import Recipe
from tf2trt_ext.engine.build.recipe_maker import RecipeMaker
from tf2trt_ext.ir.export import source_of
from tf2trt_ext.ir.graph import BOOKKEEPING_OPS, Graph, Segment
from tf2trt_ext.pipeline import whole_modules
from tf2trt_ext.segment import cost, minimum_size
from tf2trt_ext.segment.segmenter import find_segments


@dataclass
class Partition:
    parts: list[Part] = field(default_factory=list)
    leftovers: list[Leftover] = field(default_factory=list)


class Partitioner:
    """Remembers refusals and finished parts, so that asking again after `refuse` is cheap."""

    def __init__(self, recipes: RecipeMaker) -> None:
        self._settings, self.recipes = recipes.settings, recipes
        self._refusals: dict[Graph, segments.Refusals] = {}
        self._parts: dict[Graph, dict[Segment, Part]] = defaultdict(dict)
        self._bodies: set[Graph] = set()  # Of the loops and conditionals that stay.
        self._conditions: set[Graph] = set()  # Of the loops that stay in TensorFlow.

    def refuse(self, graph: Graph, refusals: segments.Refusals) -> None:
        self._refusals[graph] |= refusals

    def partition(self, graph: Graph, path: str = "") -> Partition:
        """The parts of a graph, and of the bodies of the loops and conditionals that stay."""
        parts, reasons = self._split(graph, is_main=not path)
        result = Partition(parts)
        result.leftovers += whole_modules.leftovers(graph, reasons)
        for node in graph.computing_nodes():
            if node.name in reasons and not node.module:
                result.leftovers.append(Leftover(path + node.name, node.op, reasons[node.name]))
                for key, body in node.bodies.items():
                    self._bodies.add(body)
                    if key == "cond":
                        self._conditions.add(body)
                    inner = self.partition(body, f"{path}{node.name}/{key}/")
                    result.parts += inner.parts
                    result.leftovers += inner.leftovers
        return result

    def _split(self, graph: Graph, is_main: bool) -> tuple[list[Part], segments.Refusals]:
        names = [node.name for node in segments.candidates(graph)]
        if is_main and self._settings.minimum_segment_size == -1:
            return [], dict.fromkeys(names, "minimum_segment_size=-1 leaves the main graph alone")
        if graph not in self._refusals:
            self._refusals[graph] = self.recipes.refusals(graph)
        refusals = self._refusals[graph]
        while True:
            count = len(refusals)
            reasons: segments.Refusals = {}
            convertible = set(names) - refusals.keys() - whole_modules.refused(graph, refusals)
            parts = list(self._parts_of(graph, convertible, reasons))
            if len(refusals) == count:
                return parts, reasons | refusals

    def _parts_of(
        self, graph: Graph, convertible: set[str], reasons: segments.Refusals
    ) -> Iterator[Part]:
        found, candidates = [], find_segments(graph, convertible)
        if minimum := self._settings.minimum_segment_size:
            candidates = minimum_size.topped_up(graph, candidates, minimum)
        if divided := whole_modules.divided(graph, candidates):
            self._refusals[graph] |= divided
            return
        for segment in candidates:
            if reason := self._not_worth_it(graph, segment):
                reasons |= dict.fromkeys(segment.nodes, reason)
            else:
                found.append(segment)
        limit = self._settings.max_engines
        surplus = set(sorted(found, key=lambda s: -len(s.nodes))[limit or len(found) :])
        for segment in found:
            if segment in surplus:
                reason = f"TF_TRT_MAX_ALLOWED_ENGINES keeps only the {limit} largest segments"
                reasons |= dict.fromkeys(segment.nodes, reason)
                continue
            made = self._parts[graph].get(segment) or self._make_part(graph, segment)
            if isinstance(made, Part):
                self._parts[graph][segment] = made
                yield made
            else:
                self._refusals[graph] |= made

    def _not_worth_it(self, graph: Graph, segment: Segment) -> str | None:
        minimum = self._settings.minimum_segment_size
        if not segment.outputs or all(graph.nodes[n].op in BOOKKEEPING_OPS for n in segment.nodes):
            return "its segment computes nothing that is read"
        if minimum is None and graph in self._conditions:
            return cost.why_unprofitable_in_condition(graph, segment)
        if minimum is None:
            return cost.why_unprofitable(graph, segment, is_main=graph not in self._bodies)
        if (size := minimum_size.size_of(graph, segment.nodes)) < minimum:
            return (
                f"its segment has {size} of the {minimum} nodes that minimum_segment_size asks for"
            )
        return None

    def _make_part(self, graph: Graph, segment: Segment) -> Part | segments.Refusals:
        part = self.recipes.part(graph, segment)
        if not isinstance(part, Part) or not (rejected := self._parse(part)):
            return part

        def rejections(piece: Segment) -> segments.Refusals:
            made = self.recipes.part(graph, piece)
            return self._parse(made) if isinstance(made, Part) else {}

        return NodeRanges(graph, segment).with_later_faults(rejected, rejections)

    def _parse(self, part: Part) -> segments.Refusals:
        """Notes the part's shape tensors, or gives the first node that the parser rejects."""
        recipes, segment = self.recipes, part.segment
        try:
            part.shape_tensors = self._shape_tensors(recipes.recipe_of(part.lowered.exported))
        except plans.RejectedError as error:
            node = source_of(error.onnx_node)
            if node not in segment.nodes:
                node = first_rejected_node(
                    segment, part.lowered.network, lambda n: self._shape_tensors(recipes.recipe(n))
                )
            is_ours = isinstance(error.__cause__, bugs.StepError)
            return {node: str(error) if is_ours else f"TensorRT's parser rejects it: {error}"}
        return {}

    def _shape_tensors(self, recipe: Recipe) -> list[int]:
        try:
            with bugs.required("the folding of constants"):
                recipe.model()
        except bugs.StepError as error:
            self.recipes.bug_log.add(error, bugs.COSTS_NODES)
            raise plans.RejectedError(str(error)) from error
        return plans.find_shape_tensors(recipe)
