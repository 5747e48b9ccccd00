"""Finds TensorRT, and hides how the Python APIs of data-centre TensorRT and TensorRT-RTX differ."""

import ctypes
import functools
import importlib
import importlib.metadata
import importlib.util
import os
from pathlib import Path
from typing import Any

from tf2trt_ext.engine import driver
from tf2trt_ext.engine import gpus as hardware
from tf2trt_ext.gpu_names import TURING
from tf2trt_ext.target import DATA_CENTRE, RTX, Target

INSTALL_HINT = "Run: pip install 'tensorrt-rtx<1.7', or for a data-centre GPU: pip install tensorrt"
CHOICE_VARIABLE = "TF2TRT_TENSORRT"
# The name of a data-centre engine that no CUDA graph can hold. TensorRT-RTX can be asked instead.
NOT_CAPTURABLE = "not_capturable"
_REQUIREMENTS = {"tensorrt": "tensorrt", "tensorrt_rtx": "'tensorrt-rtx<1.7'"}
# Part of the key of cached plans. Raise it with any change to `configure` or to the extra column.
SETTINGS_VERSION = 2


class TensorRtMissingError(ImportError):
    pass


def module_named(typed: str) -> str | None:
    """The module that a user means by "tensorrt", "TensorRT-RTX" or "rtx"."""
    name = "_".join(typed.lower().replace("-", " ").split())
    return name if name in _REQUIREMENTS else {"rtx": "tensorrt_rtx"}.get(name)


@functools.cache
def module_name() -> str:
    """The user's choice. Else data-centre TensorRT, unless it has no driver to parse with."""
    if typed := os.environ.get(CHOICE_VARIABLE, "").strip():
        if (chosen := module_named(typed)) is None:
            raise TensorRtMissingError(
                f"{CHOICE_VARIABLE} is {typed!r}. Unset it, or choose tensorrt or tensorrt-rtx."
            )
        if not _is_installed(chosen):
            raise TensorRtMissingError(
                f"{CHOICE_VARIABLE} or --tensorrt asks for {typed}, which is not installed. Leave "
                f"the choice out, or run: pip install {_REQUIREMENTS[chosen]}"
            )
        return chosen
    for name in _REQUIREMENTS if _has_driver() else reversed(_REQUIREMENTS):
        if _is_installed(name):
            return name
    raise TensorRtMissingError(f"TensorRT is not installed. {INSTALL_HINT}")


def _is_installed(name: str) -> bool:
    """A plain folder of that name, such as a checkout, has no origin."""
    return (spec := importlib.util.find_spec(name)) is not None and spec.origin is not None


def _has_driver() -> bool:
    return driver.library() is not None


def how_to_use(name: str) -> str:
    """What the user must do to change to the other TensorRT, whose module is `name`."""
    steps = [] if _is_installed(name) else [f"run: pip install {_REQUIREMENTS[name]}"]
    if not steps or name == "tensorrt_rtx" or os.environ.get(CHOICE_VARIABLE, "").strip():
        steps.insert(0, f"set {CHOICE_VARIABLE}={name.replace('_', '-')}")
    return " and ".join(steps)


def is_rtx() -> bool:
    return module_name() == "tensorrt_rtx"


@functools.cache
def module() -> Any:
    try:
        trt = importlib.import_module(module_name())
    except (ImportError, OSError) as error:
        raise TensorRtMissingError(
            f"{RTX if is_rtx() else DATA_CENTRE} does not load ({error}). Install it again, or to "
            f"use the other TensorRT, {how_to_use('tensorrt' if is_rtx() else 'tensorrt_rtx')}"
        ) from error
    if not is_rtx() and _version(trt) < (10, 8):
        raise TensorRtMissingError(
            f"TensorRT {trt.__version__} is older than 10.8. Run: pip install --upgrade tensorrt, "
            f"or to use TensorRT-RTX, {how_to_use('tensorrt_rtx')}"
        )
    if not is_rtx() and not _has_driver():
        raise TensorRtMissingError(
            f"TensorRT needs a GPU to convert. Without one, {how_to_use('tensorrt_rtx')}"
        )
    return trt


def _version(trt: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in trt.__version__.split(".")[:2])


@functools.cache
def cuda_build() -> int | None:
    """The major version of CUDA that the TensorRT in use is for. None if pip did not install it.

    The builds for CUDA 12 and 13 have the same files, so the last one installed is in use.
    """
    for major in (12, 13):
        try:
            files = importlib.metadata.files(f"{module_name()}_cu{major}_libs") or []
        except importlib.metadata.PackageNotFoundError:
            continue
        sizes = {Path(file.locate()): file.size for file in files if ".so" in file.suffixes}
        if sizes and all(p.exists() and p.stat().st_size == size for p, size in sizes.items()):
            return major
    return None


def target(gpus: tuple[int, ...] | None = None) -> Target:
    """That of the TensorRT in use. Unless GPUs are given, its plans run on the GPU at hand."""
    library = RTX if is_rtx() else DATA_CENTRE
    version = module().__version__
    return Target(library, version, hardware.default_for(library) if gpus is None else gpus)


def target_for(named_gpus: tuple[int, ...], precision: str) -> Target:
    """That of a conversion. Raises ValueError if it cannot serve the GPUs that the user names."""
    if named_gpus:
        hardware.check_named(target(named_gpus), precision)
        return target(named_gpus)
    default = target()
    # On a T4, an engine in BF16 can only be meant for other GPUs.
    return (
        default if all(hardware.has_precision(g, precision) for g in default.gpus) else target(())
    )


def describe() -> str:
    return str(target(()))


def load_failure_hint() -> str:
    with hardware.of_current_context():
        gpu = hardware.at_hand()
    if gpu and target((gpu.number,)).has("refuses_gpu"):
        return (
            f"{describe()} refuses data-centre GPUs such as the H100 and H200; "
            f"for those, {how_to_use('tensorrt')}"
        )
    hint = f"it was built for another GPU, or with a TensorRT other than this {describe()}"
    if build := cuda_build():
        hint += f" for CUDA {build}"
    if gpu and gpu.number == TURING and is_rtx():
        hint += f'; to convert elsewhere for the {gpu.name}, give gpus="7.5" or --gpus 7.5'
    return hint


def load_plugin_library(path: str) -> None:
    """Its plugins register themselves as it loads."""
    module()  # The library links TensorRT, which only the import makes findable.
    ctypes.CDLL(path, ctypes.RTLD_GLOBAL)


def create_network(builder: Any) -> Any:
    """Strongly typed, so that precision is what the network says."""
    flag = getattr(module().NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    return builder.create_network(0 if flag is None else 1 << int(flag))


def configure(config: Any, tf32: bool, workspace_bytes: int) -> None:
    trt = module()
    (config.set_flag if tf32 else config.clear_flag)(trt.BuilderFlag.TF32)
    if hasattr(trt.BuilderFlag, "STRICT_NANS"):
        config.set_flag(trt.BuilderFlag.STRICT_NANS)  # 0 * inf is NaN in TensorFlow.
    if workspace_bytes < config.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE):
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_bytes)
    config.max_aux_streams = 0


def set_gpus(config: Any, capabilities: list[int], compatibility: str | None) -> None:
    """TensorRT-RTX takes compute capabilities, and data-centre TensorRT a compatibility level."""
    trt = module()
    if capabilities:
        config.num_compute_capabilities = len(capabilities)
    for index, capability in enumerate(capabilities):
        config.set_compute_capability(getattr(trt.ComputeCapability, f"SM{capability}"), index)
    if compatibility:
        config.hardware_compatibility_level = getattr(trt.HardwareCompatibilityLevel, compatibility)
