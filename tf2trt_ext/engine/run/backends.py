"""The runtime's Backend (cc/runtime/engine.h): where a loading model gets its engines."""

import contextlib
import json
import logging
import os
import threading
from collections.abc import Iterator
from typing import Any

from tf2trt_ext import _core
from tf2trt_ext.engine import gpus, tensorrt_api
from tf2trt_ext.engine.run.tensorrt_engine import TensorRtEngine

EXECUTOR_VARIABLE = "TF2TRT_EXECUTOR"


class _Backend:
    name: str
    needs_gpu: bool

    def build(self, blueprint: _core.Blueprint, serialised_profiles: bytes) -> Any:
        # Not at the top: it needs TensorFlow, which loading a saved engine does not.
        from tf2trt_ext.engine.run import rebuilding

        with gpus.of_current_context():  # The model's GPU, which the runtime has made current.
            return rebuilding.build(blueprint, serialised_profiles)


class _TensorRtBackend(_Backend):
    name, needs_gpu = "tensorrt", True

    def load(self, blueprint: _core.Blueprint, plan: memoryview) -> TensorRtEngine:
        kernels = b""
        with contextlib.suppress(_core.FormatError):  # They can be compiled again.
            kernels = blueprint.file.read(_core.Section.KERNELS)
        _warn_of_version_1(blueprint.file)
        return TensorRtEngine(plan, kernels)


def _warn_of_version_1(file: _core.EngineFile) -> None:
    """Such a file has no network that the passes could lower again."""
    with contextlib.suppress(_core.FormatError, ValueError):  # A plan needs no description.
        is_version_1 = "target" not in json.loads(file.read(_core.Section.DESCRIPTION))
        if is_version_1 and tensorrt_api.target(()).has("confuses_matmuls"):
            logging.getLogger(__name__).warning(
                "An engine was built by an earlier tf2trt_ext, without the workaround for a fault "
                "of TensorRT-RTX that makes matrix multiplications wrong for a few sizes. Convert "
                "the model again."
            )


class _ReferenceBackend(_Backend):
    name, needs_gpu = "onnxruntime", False

    def load(self, blueprint: _core.Blueprint, plan: memoryview) -> Any:
        # Not at the top: ONNX and its runtime would delay a process that TensorRT serves.
        from tf2trt_ext.engine import engine_file
        from tf2trt_ext.engine.run.reference_engine import ReferenceEngine

        return ReferenceEngine(engine_file.recipe_of(blueprint.file, blueprint.read_weights))


# The runtime holds no reference to a backend, so these must live as long as the interpreter.
_BACKENDS = {backend.name: backend for backend in (_TensorRtBackend(), _ReferenceBackend())}


def choose_backend() -> _Backend:
    name = os.environ.get(EXECUTOR_VARIABLE, "").strip().lower() or "tensorrt"
    if name not in _BACKENDS:
        raise ValueError(
            f"{EXECUTOR_VARIABLE} is {name!r}. Unset it, or choose from: {', '.join(_BACKENDS)}"
        )
    if name == "tensorrt":
        tensorrt_api.module_name()
    return _BACKENDS[name]


@contextlib.contextmanager
def importing_meanwhile() -> Iterator[None]:
    """Imports TensorRT while the runtime starts CUDA and reads a plan, which need no GIL."""

    def import_tensorrt() -> None:
        with contextlib.suppress(Exception):  # The backend's own import reports it.
            if choose_backend().needs_gpu:
                tensorrt_api.module()

    thread = threading.Thread(target=import_tensorrt, name="tf2trt_import")
    thread.start()
    try:
        yield
    finally:
        thread.join()
