"""What Python writes to, and reads from, the engine file of cc/format/engine_file.h."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

import onnx

from tf2trt_ext import _core
from tf2trt_ext.axes import padding
from tf2trt_ext.engine import cache, watch
from tf2trt_ext.engine.build.recipe import Recipe, graphs_of
from tf2trt_ext.engine.run.tensorrt_engine import kernel_cache_key
from tf2trt_ext.target import Target

Section = _core.Section


def serialize(
    recipe: Recipe,
    profiles: bytes,
    plan: bytes,
    report: dict[str, Any],
    plan_pieces: bytes = b"",
    more: Mapping[_core.Section, bytes] | None = None,
) -> bytes:
    description = {
        "tf32": recipe.tf32,
        "workspace_bytes": recipe.workspace_bytes,
        "seldom_loops": sorted(recipe.seldom_loops),
        "target": asdict(recipe.target) | {"quirks": recipe.target.quirks},
        "report": report,
    }
    assertions = report.get("assertion_output")
    sections = {
        Section.PROFILES: profiles,
        Section.DESCRIPTION: json.dumps(description, sort_keys=True).encode(),
        Section.PLAN: b"" if plan_pieces else plan,
        Section.PLAN_PIECES: plan_pieces,
        Section.KERNELS: plan and cache.get(kernel_cache_key(plan), Section.KERNELS),
        Section.OPEN_LOOPS: "\n".join(recipe.open_loops()).encode(),
        Section.WATCH: watch.section(recipe, report),
        Section.PADDING: padding.section(report.get("padding")),
        Section.ASSERTIONS: b"" if assertions is None else str(assertions).encode(),
        **(more or {}),
    }
    return bytes(_core.EngineFile.write({key: part for key, part in sections.items() if part}))


def description_of(file: _core.EngineFile) -> dict[str, Any]:
    return dict(json.loads(file.read(Section.DESCRIPTION)))


def recipe_of(file: _core.EngineFile, read_weights: Callable[[int, int], bytes]) -> Recipe:
    if not file.has(Section.NETWORK):
        raise ValueError("the model keeps no ONNX graph, as allow_build_at_runtime was off")
    description = description_of(file)
    network = file.read(Section.NETWORK)
    recipe = Recipe(network, read_weights, description["tf32"], description["workspace_bytes"])
    if "target" not in description:
        return replace(recipe, seldom_loops=_loops_marked_by_version_1(network))
    saved = description["target"]
    target = Target(saved["library"], saved["version"], tuple(saved["gpus"]))
    return replace(recipe, seldom_loops=frozenset(description["seldom_loops"]), target=target)


def _loops_marked_by_version_1(network: bytes) -> frozenset[str]:
    graphs = graphs_of(onnx.ModelProto.FromString(network).graph)
    return frozenset(n.output[0] for g in graphs for n in g.node if n.doc_string == "seldom runs")
