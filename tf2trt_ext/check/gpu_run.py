"""Runs a freshly built engine on the GPU, through the same op that will serve it."""

import contextlib
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tf2trt_ext.engine import engine_file, gpus, tensorrt_api
from tf2trt_ext.engine.build import plans
from tf2trt_ext.engine.build.part import Part, Request
from tf2trt_ext.engine.build.recipe import Recipe
from tf2trt_ext.engine.build.recipe_maker import RecipeMaker
from tf2trt_ext.engine.run import backends
from tf2trt_ext.environment import variables_set
from tf2trt_ext.ir.builder import Builder
from tf2trt_ext.ir.graph import ARGUMENT, Segment, Tensor
from tf2trt_ext.op_library import runtime_stats
from tf2trt_ext.saved_model import protos
from tf2trt_ext.saved_model.functions import FunctionWriter
from tf2trt_ext.saved_model.runnable import Runnable, to_arrays
from tf2trt_ext.saved_model.write import resources
from tf2trt_ext.saved_model.write.splice import Replacement, Splicer

# Once a shape has come twice, it gets the kernels and the CUDA graph that will serve it. Nothing is
# padded here, so that the kernels of the ranges are checked as well as those of the ladder.
_ROUNDS = 3


class NotLoadedError(RuntimeError):
    """There is a GPU, and the engine does not load on it."""


def run_on_gpu(
    part: Part, recipes: RecipeMaker, library: protos.Library, requests: Sequence[Request]
) -> list[list[np.ndarray]] | None:
    """The answers of generic kernels, then of specialised ones; an empty one if the engine failed.

    None if engines do not run in this process.
    """
    if part.built is None or not _serves_on_gpu():
        return None
    engine = _named(part.segment, part.shape_tensors, recipes)
    report = {"assertion_output": part.assertion_output}
    with _loaded(engine, recipes.recipe_of(part.lowered.exported), part.built, report) as handle:
        run = _op_alone(part, engine, library)
        answers = []
        for _ in range(_ROUNDS):
            try:
                answers += [to_arrays(run([*request, handle])) for request in requests]
            except tf.errors.OpError:  # It fell back, and has no weights to do so with.
                return [[]]
            _wait_for_jobs(engine.name)
        return answers if not _stats(engine.name)["fallback_calls"] else [[]]


def compile_ladder(part: Part, recipes: RecipeMaker) -> None:
    """Has the kernels of an unchecked engine's ladder cached, from where save() takes them."""
    padding = part.findings.get("padding")
    if part.built is None or not padding or not _serves_on_gpu():
        return
    engine = _named(part.segment, part.shape_tensors, recipes)
    recipe, report = recipes.recipe_of(part.lowered.exported), {"padding": padding}
    with contextlib.suppress(NotLoadedError), _loaded(engine, recipe, part.built, report):
        _wait_for_jobs(engine.name)


def why_no_node_is_at_fault(recipes: RecipeMaker, loads: bool) -> str | None:
    """For an engine that gave no answer: the reason, if it lies with the GPU at hand."""
    settings, gpu = recipes.settings, gpus.at_hand()
    if gpu and (reason := gpus.why_not_on(gpu, settings.options.target, settings.precision)):
        return reason
    if not loads and refuses_every_engine(recipes):
        return f"{tensorrt_api.describe()} loads no engine on this GPU"
    return None


def refuses_every_engine(recipes: RecipeMaker) -> bool:
    """Whether not even one ReLU loads. If so, no node is at fault for an engine that does not."""
    net = Builder()
    net.network.outputs.append(net.op("Relu", net.input(np.float32, (1,))))
    recipe, profiles = recipes.recipe(net.network), plans.Profiles([[1]])
    profiles.add_sample([[1]])
    try:
        with _loaded(
            _named(Segment((), (), ()), [], recipes), recipe, plans.build(recipe, profiles), {}
        ):
            return False
    except NotLoadedError:
        return True


def _serves_on_gpu() -> bool:
    has_gpu = bool(tf.config.list_logical_devices("GPU"))
    return has_gpu and backends.choose_backend().name == "tensorrt"


def _named(segment: Segment, shape_tensors: list[int], recipes: RecipeMaker) -> Replacement:
    name = f"check_{uuid.uuid4().hex[:8]}"
    return Replacement(name, segment, shape_tensors, (), recipes.settings.edge_type)


@contextlib.contextmanager
def _loaded(
    engine: Replacement, recipe: Recipe, built: plans.Built, report: dict[str, Any]
) -> Iterator[tf.Tensor]:
    with tempfile.TemporaryDirectory() as folder, tf.device("GPU:0"):
        path = Path(folder, "engine")
        path.write_bytes(engine_file.serialize(recipe, built.profiles, built.plan, report))
        loader = resources.loader(engine, str(path))
        with variables_set(TF2TRT_CAPTURE_WHILE_SERVING="true"):
            (handle,) = Runnable(loader, list(loader.nodes), [], loader.results, {})([])
        if not _stats(engine.name)["engines"]:
            raise NotLoadedError
        yield handle


def _wait_for_jobs(name: str) -> None:
    while _stats(name)["pending_jobs"]:
        time.sleep(0.005)


def _stats(name: str) -> dict[str, object]:
    return next(stats for stats in runtime_stats() if stats["name"] == name)


def _op_alone(part: Part, engine: Replacement, library: protos.Library) -> Runnable:
    held = {part.graph.nodes[name].module for name in part.segment.nodes}
    # The splicer would put the call of any other JAX module beside the op.
    modules = {name: module for name, module in part.graph.modules.items() if name in held}
    graph = replace(part.graph, results=list(part.segment.outputs), effects=[], modules=modules)
    writer = FunctionWriter(library)
    spliced = Splicer({graph: [engine]}, writer, lambda _: (0, 0, 0)).splice(graph, [engine])
    nodes = [
        n.name for n in spliced.nodes.values() if n.name not in graph.nodes and n.op != ARGUMENT
    ]
    inputs = [*part.segment.inputs, Tensor(spliced.arguments[-1])]
    return Runnable(spliced, nodes, inputs, spliced.results, {**library, **writer.functions})
