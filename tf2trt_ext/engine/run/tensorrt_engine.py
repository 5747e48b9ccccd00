"""The runtime's Engine and Context (cc/runtime/engine.h), through TensorRT's Python bindings."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

from tf2trt_ext import _core
from tf2trt_ext.engine import cache, tensorrt_api
from tf2trt_ext.engine.run import contexts

Shapes = list[list[int]]


@functools.cache
def _runtime() -> Any:
    trt = tensorrt_api.module()
    # Not a Python logger: TensorRT's own threads would then need the GIL.
    return trt.Runtime(trt.Logger(trt.Logger.ERROR))


def kernel_cache_key(plan: bytes | memoryview) -> str:
    return f"{hashlib.sha256(plan).hexdigest()}-kernels"


class TensorRtEngine:
    def __init__(self, plan: bytes | memoryview, saved_kernels: bytes) -> None:
        self.engine = _runtime().deserialize_cuda_engine(plan)
        if self.engine is None:
            raise RuntimeError(tensorrt_api.load_failure_hint())
        names = {self.engine.get_tensor_name(i) for i in range(self.engine.num_io_tensors)}
        self.inputs, self.outputs = (
            [f"{side}_{i}" for i in range(sum(name.startswith(side) for name in names))]
            for side in ("input", "output")
        )
        self.input_bindings = [self._binding(name) for name in self.inputs]
        self.output_bindings = [self._binding(name) for name in self.outputs]
        self.float_inputs = [i for i, name in enumerate(self.inputs) if self._is_float(name)]
        self.shares_contexts = tensorrt_api.is_rtx()  # Each of its contexts has its own kernels.
        self.host_outputs = [name for name in self.outputs if self._binding(name)[0]]
        self.has_host_tensors = any(self._binding(name)[0] for name in names)
        self.infer_shapes_crashes = tensorrt_api.target(()).has("infer_shapes_crashes")
        self._cache_key = kernel_cache_key(plan)
        kernels = cache.get(self._cache_key, _core.Section.KERNELS) or saved_kernels
        self._cached_bytes = len(kernels)
        self._contexts = contexts.ContextFactory(self.engine, kernels)

    def _binding(self, name: str) -> tuple[bool, int]:
        on_host = self.engine.get_tensor_location(name) == tensorrt_api.module().TensorLocation.HOST
        return on_host, self.engine.get_tensor_dtype(name).itemsize

    def _is_float(self, name: str) -> bool:
        return self.engine.get_tensor_dtype(name).name in ("FLOAT", "HALF", "BF16")

    def create_context(
        self, profile: int, specialised: bool, stream: int, pooled: bool = False
    ) -> "TensorRtContext":
        context, support = self._contexts.create(specialised, profile, stream, pooled)
        if context is None:
            raise RuntimeError(
                "TensorRT cannot create a context, and has logged why. If TensorFlow has taken all "
                "GPU memory, set TF_FORCE_GPU_ALLOW_GROWTH=true"
            )
        return TensorRtContext(self, context, support, profile)

    def create_pooled_context(self, profile: int, stream: int) -> "TensorRtContext | None":
        if not tensorrt_api.is_rtx():
            return None
        return self.create_context(profile, True, stream, pooled=True)

    def races_on(self, compute_capability: int) -> bool:
        return tensorrt_api.target((compute_capability,)).has("kernels_race")

    def save_kernels(self) -> None:
        kernels = self._contexts.kernels()
        if len(kernels) != self._cached_bytes:
            self._cached_bytes = len(kernels)
            cache.put(self._cache_key, _core.Section.KERNELS, kernels)


class TensorRtContext:
    """It tells TensorRT only what has changed since the last request."""

    def __init__(self, engine: TensorRtEngine, context: Any, support: object, profile: int) -> None:
        self._context = context  # First, as it must be freed before the next two.
        self._support, self._engine = support, engine
        self._scratch_bytes = engine.engine.get_device_memory_size_for_profile_v2(profile)
        self._scratch: int | None = None
        self._shapes: Shapes | None = None
        self._output_shapes: Shapes | None = None

    def prepare(self, shapes: Shapes, addresses: Sequence[int]) -> tuple[Shapes, int] | None:
        self._bind(self._engine.inputs, addresses)
        if shapes != self._shapes or self._engine.has_host_tensors:
            self._shapes, self._output_shapes = shapes, self._infer(shapes)
        return None if self._output_shapes is None else (self._output_shapes, self._scratch_bytes)

    def _infer(self, shapes: Shapes) -> Shapes | None:
        context = self._context
        if not all(map(context.set_input_shape, self._engine.inputs, shapes)):
            return None
        for name in self._engine.host_outputs:  # Inference would write to the last request's.
            context.set_tensor_address(name, 0)
        if not self._engine.infer_shapes_crashes:  # It does on sizes that do not fit each other.
            try:
                context.infer_shapes()
            except RuntimeError:
                return None
        return contexts.output_shapes(context, self._engine.engine, self._engine.outputs)

    def enqueue(
        self, outputs: Sequence[int], scratch: int, scratch_bytes: int, stream: int
    ) -> None:
        context = self._context
        self._bind(self._engine.outputs, outputs)
        if self._engine.host_outputs and not self._engine.infer_shapes_crashes:
            context.infer_shapes()
        if scratch != self._scratch:
            context.set_device_memory(scratch, scratch_bytes)
            self._scratch = scratch
        if not context.execute_async_v3(stream):
            raise RuntimeError("TensorRT could not enqueue it")
        if self._engine.host_outputs and self._engine.infer_shapes_crashes:
            context.infer_shapes()  # Only now are the sizes known to be valid.

    def _bind(self, names: Sequence[str], addresses: Sequence[int]) -> None:
        for name, address in zip(names, addresses, strict=True):
            if not self._context.set_tensor_address(name, address):
                raise RuntimeError(f"TensorRT refuses the address of {name}")

    def can_capture(self, stream: int) -> bool:
        return contexts.can_capture(self._context, self._engine.engine, stream)

    def prevent_overlap(self) -> None:
        contexts.prevent_overlap(self._context)
