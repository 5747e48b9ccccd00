"""Makes and sets up TensorRT's execution contexts."""

import functools
from typing import Any

from tf2trt_ext.engine.tensorrt_api import NOT_CAPTURABLE, is_rtx, module


def prevent_overlap(context: Any) -> None:
    """With a profiler, TensorRT records events between its kernels, which keeps them apart."""
    context.enqueue_emits_profile = False
    context.profiler = _no_op_profiler()


@functools.cache
def _no_op_profiler() -> Any:
    return module().Profiler()


def can_capture(context: Any, engine: Any, stream: int) -> bool:
    """TensorRT-RTX can tell. For data-centre TensorRT, the builder has left word."""
    tell = getattr(context, "is_stream_capturable", None)
    return engine.name != NOT_CAPTURABLE if tell is None else bool(tell(stream))


def output_shapes(context: Any, engine: Any, names: list[str]) -> list[list[int]] | None:
    """None if the inputs' sizes do not fit each other, or if only a run would tell a size."""
    shapes = []
    for name in names:
        dims = context.get_tensor_shape(name)
        # On failure the rank can be -1, which len() refuses.
        if dims.__len__() != len(engine.get_tensor_shape(name)) or any(d < 0 for d in dims):
            return None
        shapes.append(list(dims))
    return shapes


class ContextFactory:
    """Makes an engine's contexts. TensorRT-RTX compiles kernels for them, and can cache those.

    Two contexts that share a cache crash when they enqueue at once, so each gets a copy of its own.
    That is slow and large, so those that enqueue only on one thread can be pooled on one copy.
    Version 1.6 leaks GPU memory whenever a cache is serialised or deserialised.
    """

    def __init__(self, engine: Any, cached_kernels: bytes) -> None:
        # These two come first, as they must be freed before the engine.
        self._newest_cache: Any = None
        self._pool: tuple[Any, Any] | None = None  # The config that made its cache, and that cache.
        self._engine, self._kernels = engine, cached_kernels

    def create(
        self, specialised: bool, profile: int, stream: int, pooled: bool = False
    ) -> tuple[Any, object]:
        """The context, which is None on failure, and what must outlive it."""
        context, support = self._create(specialised, pooled)
        if context is None or not context.set_optimization_profile_async(profile, stream):
            return None, None
        return context, support

    def _create(self, specialised: bool, pooled: bool) -> tuple[Any, object]:
        if not is_rtx():
            return self._engine.create_execution_context(_user_managed()), None
        strategies = module().DynamicShapesKernelSpecializationStrategy
        config = self._engine.create_runtime_config()
        config.set_execution_context_allocation_strategy(_user_managed())
        strategy = strategies.EAGER if specialised else strategies.NONE
        config.dynamic_shapes_kernel_specialization_strategy = strategy
        if pooled:
            _, cache = self._pool = self._pool or (config, self._new_cache(config))
        else:
            cache = self._new_cache(config)
        self._newest_cache = cache
        config.set_runtime_cache(cache)
        return self._engine.create_execution_context(config), (config, cache)

    def _new_cache(self, config: Any) -> Any:
        cache = config.create_runtime_cache()
        if self._kernels and not cache.deserialize(self._kernels):
            cache.reset()
        return cache

    def kernels(self) -> bytes:
        """Takes over those of the newest context, on whose cache nothing may be enqueuing."""
        if self._newest_cache is not None:
            self._kernels, self._newest_cache = bytes(self._newest_cache.serialize()), None
        return self._kernels


def _user_managed() -> Any:
    return module().ExecutionContextAllocationStrategy.USER_MANAGED
