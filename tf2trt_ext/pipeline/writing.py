"""Hands a conversion's engines and weights to the writer of SavedModels."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tf2trt_ext.engine import engine_file
from tf2trt_ext.engine.build.part import Part
from tf2trt_ext.engine.build.recipe import with_weights_moved
from tf2trt_ext.engine.build.recipe_maker import RecipeMaker
from tf2trt_ext.engine.engine_file import Section
from tf2trt_ext.engine.plan_pieces import store_common_plans
from tf2trt_ext.engine.saved_engines import SHARED_WITH
from tf2trt_ext.engine.sharing import file_owners
from tf2trt_ext.ir import portable
from tf2trt_ext.ir.graph import Graph
from tf2trt_ext.report import stored
from tf2trt_ext.saved_model.program import Program
from tf2trt_ext.saved_model.read.source import Source
from tf2trt_ext.saved_model.write import converted_copy, output_folder, user_files
from tf2trt_ext.saved_model.write.graph_edits import Edits
from tf2trt_ext.saved_model.write.splice import Replacement


@contextlib.contextmanager
def saving(output: Path, report: dict[str, Any]) -> Iterator[Path]:
    """Yields a folder to write a model in, which then gets the report and becomes `output`."""
    with output_folder.replacing(output, stored.extra_files) as draft:
        yield draft
        extra_files = user_files.extra_files(draft)
        stored.write(draft, report | ({"extra_files": extra_files} if extra_files else {}))


def write_model(
    source: Source,
    parts: Mapping[Program, Sequence[Part]],
    reports: Mapping[str, dict[str, Any]],
    recipes: RecipeMaker,
    folder: Path,
    with_plans: bool,
) -> None:
    """`reports` has each engine's part of the report, by its name."""
    settings, weights = recipes.settings, recipes.weights
    by_name = {part.name: part for each in parts.values() for part in each}
    replacements: dict[Graph, list[Replacement]] = {}
    for program, each in parts.items():
        for part in each:
            inputs = part.segment.inputs if part.graph is program.graph else ()
            resident = [i for i, tensor in enumerate(inputs) if program.resident_key(tensor)]
            replacements.setdefault(program.as_saved(part.graph), []).append(
                Replacement(
                    part.name, part.segment, part.shape_tensors, resident, settings.edge_type
                )
            )

    owners = file_owners(by_name.values(), reports)
    distinct = [part for name, part in by_name.items() if owners[name] == name]
    # Now, as they add their constants to the weights file.
    converted = {
        part.name: portable.dumps(part.converted, weights.store)
        for part in distinct
        if settings.allow_build_at_runtime
    }

    def engine_files(weights_file: Path, offsets: Mapping[int, int]) -> Iterator[tuple[str, bytes]]:
        plans = {part.name: part.built.plan for part in distinct if part.built and with_plans}
        pieces = store_common_plans(plans, weights_file)
        for part in distinct:
            name, built = part.name, part.built
            sharers = [reports[other] for other, owner in owners.items() if owner == name != other]
            more = {}
            if name in converted:
                more[Section.NETWORK] = with_weights_moved(part.onnx, offsets)
                more[Section.CONVERTED_NETWORK] = with_weights_moved(converted[name], offsets)
                more[Section.PASS_CONTEXT] = part.lowered.context.to_json()
            content = engine_file.serialize(
                recipes.recipe_of(part.lowered.exported),
                built.profiles if built else part.new_profiles(settings.strategy).serialize(),
                plans.get(name, b""),
                reports[name] | ({SHARED_WITH: sharers} if sharers else {}),
                plan_pieces=pieces.get(name, b""),
                more=more,
            )
            yield name, content

    edits = Edits(
        list(parts),
        replacements,
        owners,
        engine_files,
        weights,
        settings.maximum_cached_engines,
        settings.convert_calls,
    )
    converted_copy.write(source, edits, folder)
