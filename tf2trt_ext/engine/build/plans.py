"""From a recipe and samples to a plan."""

import errno
import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache as memoize
from pathlib import Path
from typing import Any

import numpy as np

from tf2trt_ext import _core
from tf2trt_ext.engine import cache, plugins, tensorrt_api
from tf2trt_ext.engine.build import builder_process, extra_column, hardware, loop_free
from tf2trt_ext.engine.build.recipe import Recipe
from tf2trt_ext.engine.reference import ReferenceSession

Profiles = _core.TrtShapeOptimizationProfile
Validator = Callable[[Sequence[Sequence[int]], dict[int, list[int]]], bool]


class RejectedError(RuntimeError):
    """TensorRT's parser or builder refused a network, or died of it."""

    def __init__(self, message: str, onnx_node: str = "") -> None:
        super().__init__(" ".join(message.split()))
        self.onnx_node = onnx_node


@dataclass(frozen=True)
class Built:
    plan: bytes
    profiles: bytes  # Serialised.


def find_shape_tensors(recipe: Recipe) -> list[int]:
    """Parses the network, and returns the inputs whose values TensorRT takes for sizes."""
    with tempfile.TemporaryDirectory() as folder:
        return list(_ask_worker(recipe, Path(folder), {})["shape_tensors"])


def build(
    recipe: Recipe, profiles: Profiles, accepts: Validator | None = None, exact_samples: int = 0
) -> Built:
    """Builds for the profiles, which it makes from their samples if there are none yet.

    If there are at most `exact_samples`, each also gets a profile of its own, for which TensorRT
    finds kernels up to twice as fast as for a range.
    """
    if profiles.profiles:
        return Built(build_plan(recipe, profiles), profiles.serialize())
    profiles.init_profiles(
        accepts or validator(recipe), also_exact=len(profiles.samples) <= exact_samples
    )
    try:
        return Built(build_plan(recipe, profiles), profiles.serialize())
    except RejectedError:
        if all(profile["min"] == profile["max"] for profile in profiles.profiles):
            raise
    # TensorRT can reject a range whose corners are valid. It takes the samples themselves.
    strategy, profiles.strategy = profiles.strategy, "Optimal"
    profiles.init_profiles(lambda shapes, values: False)
    profiles.strategy = strategy
    return Built(build_plan(recipe, profiles), profiles.serialize())


def build_plan(recipe: Recipe, profiles: Profiles) -> bytes:
    at_risk = extra_column.nodes_at_risk(recipe)
    samples = _decisive_samples(profiles) if at_risk else []
    network, corners = loop_free.with_loop_free_profiles(recipe, profiles.profiles)
    gpu_job, stack = hardware.settings_for(recipe.target)
    context = repr((corners, samples, stack, plugins.digests(), tensorrt_api.SETTINGS_VERSION))
    key = hashlib.sha256(network.digest() + context.encode()).hexdigest()
    if plan := cache.get(key, _core.Section.PLAN):
        return plan
    # Only now, as a cached plan must not need the builder.
    if at_risk and (narrow := at_risk & _narrow_layers(recipe, samples)):
        widened = extra_column.with_another_column(recipe, narrow)
        network, _ = loop_free.with_loop_free_profiles(widened, profiles.profiles)
    timings_key = f"{hashlib.sha256(repr((stack, plugins.digests())).encode()).hexdigest()}-timings"
    with tempfile.TemporaryDirectory() as folder:
        path, timings = Path(folder, "plan"), Path(folder, "timings")
        timings.write_bytes(cache.get(timings_key, _core.Section.KERNELS))
        job = {"plan": str(path), "timings": str(timings), "profiles": corners, "tf32": recipe.tf32}
        job |= gpu_job | {"workspace_bytes": recipe.workspace_bytes}
        _ask_worker(network, Path(folder), job)
        plan = path.read_bytes()
        cache.put(timings_key, _core.Section.KERNELS, timings.read_bytes())
    cache.put(key, _core.Section.PLAN, plan)
    return plan


def _decisive_samples(profiles: Profiles) -> list[Any]:
    """Those that get kernels of their own, and each profile's largest."""
    covered = [sample for sample in profiles.samples if profiles.match(*sample) is not None]
    return [*covered[: _core.PLANNED_SAMPLES], *(each["max"] for each in profiles.profiles)]


def _narrow_layers(recipe: Recipe, samples: list[Any]) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        return set(_ask_worker(recipe, Path(folder), {"samples": samples})["narrow"])


def validator(recipe: Recipe) -> Validator:
    """Tells whether the network takes given shapes and values, by running it on ones.

    Where it cannot be run so, TensorRT is the only judge.
    """

    @memoize
    def session() -> ReferenceSession | None:
        try:
            return None if recipe.open_loops() else ReferenceSession(recipe)
        except Exception:  # A plugin, say.
            return None

    def accepts(shapes: Sequence[Sequence[int]], values: dict[int, list[int]]) -> bool:
        if (reference := session()) is None:
            return True
        try:
            reference.run(
                [
                    np.array(values[i], dtype).reshape(shape)
                    if i in values
                    else np.ones(shape, dtype)
                    for i, (shape, dtype) in enumerate(
                        zip(shapes, reference.input_types, strict=True)
                    )
                ]
            )
        except Exception:  # ONNX Runtime's errors share no other base.
            return False
        return True

    return accepts


def _ask_worker(recipe: Recipe, folder: Path, job: dict[str, Any]) -> dict[str, Any]:
    tensorrt_api.module()  # If it is missing, that is no fault of this network.
    network = folder / "network.onnx"
    recipe.write(network)
    job = job | {"network": str(network), "plugin_libraries": plugins.loaded_libraries()}
    try:
        answer = builder_process.ask(job | {"visible_gpu": hardware.visible_gpu()})
    except builder_process.BuilderDiedError as error:
        raise RejectedError(str(error)) from None
    if "errno" in answer:
        raise OSError(answer["errno"], os.strerror(answer["errno"]), str(folder))
    if "gpu_error" in answer:  # No fault of this network either.
        raise OSError(
            errno.EBUSY,
            f"TensorRT's builder cannot work on the GPU: {answer['gpu_error']} If TensorFlow has "
            "taken the GPU's memory, set TF_FORCE_GPU_ALLOW_GROWTH=true. `tf2trt doctor` checks "
            "the driver",
        )
    if "error" in answer:
        raise RejectedError(answer["error"], answer.get("node", ""))
    return answer
