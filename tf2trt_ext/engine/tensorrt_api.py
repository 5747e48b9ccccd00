"""Finds TensorRT. The only module that knows how data-centre TensorRT and TensorRT-RTX differ."""

import ctypes
import functools
import importlib
import importlib.util
from typing import Any

INSTALL_HINT = "Run: pip install 'tensorrt-rtx<1.7', or for a data-centre GPU: pip install tensorrt"
# Part of the key of cached plans. Raise it with any change to `configure`.
SETTINGS_VERSION = 1


class TensorRtMissingError(ImportError):
    pass


@functools.cache
def module_name() -> str:
    """Data-centre TensorRT is preferred, but cannot even parse without a GPU."""
    names = ("tensorrt", "tensorrt_rtx")
    for name in names if _has_driver() else reversed(names):
        # A plain folder of that name, such as a checkout, has no origin.
        if (spec := importlib.util.find_spec(name)) is not None and spec.origin is not None:
            return name
    raise TensorRtMissingError(f"TensorRT is not installed. {INSTALL_HINT}")


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def is_rtx() -> bool:
    return module_name() == "tensorrt_rtx"


def has_plugins() -> bool:
    return not is_rtx()


@functools.cache
def module() -> Any:
    try:
        trt = importlib.import_module(module_name())
    except (ImportError, OSError) as error:
        raise TensorRtMissingError(f"TensorRT does not load ({error}). {INSTALL_HINT}") from error
    if not is_rtx() and _version(trt) < (10, 8):
        raise TensorRtMissingError(
            f"TensorRT {trt.__version__} is older than 10.8. Run: pip install --upgrade tensorrt, "
            "or to use TensorRT-RTX: pip uninstall tensorrt"
        )
    if not is_rtx() and not _has_driver():
        raise TensorRtMissingError(
            "TensorRT needs a GPU to convert. Without one, run: pip install 'tensorrt-rtx<1.7'"
        )
    return trt


def _version(trt: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in trt.__version__.split(".")[:2])


def describe() -> str:
    return f"{'TensorRT-RTX' if is_rtx() else 'TensorRT'} {module().__version__}"


def can_turn_tf32_off() -> bool:
    """TensorRT-RTX takes the builder flag, and uses TF32 all the same."""
    return not is_rtx()


def quantises_convolutions() -> bool:
    """TensorRT-RTX 1.6 builds none in INT8, and on an H200 its FP8 ones give no finite answer."""
    return not is_rtx() or _version(module()) >= (1, 7)


def refuses_gpu(compute_capability: tuple[int, int]) -> bool:
    return is_rtx() and _version(module()) >= (1, 7) and compute_capability == (9, 0)


def kernels_race_on(compute_capability: int) -> bool:
    """On 9.0, TensorRT-RTX's products may read a residual before the last kernel has written it."""
    return is_rtx() and compute_capability == 90


def prevent_overlap(context: Any) -> None:
    """With a profiler, TensorRT records events between its kernels, which keeps them apart."""
    context.enqueue_emits_profile = False
    context.profiler = _unheard_profiler()


@functools.cache
def _unheard_profiler() -> Any:
    return module().Profiler()


def load_failure_hint() -> str:
    if is_rtx() and _version(module()) >= (1, 7):
        return (
            f"{describe()} refuses data-centre GPUs such as the H100 and H200; "
            "for those, run: pip install tensorrt"
        )
    return f"it was built for another GPU, or with a TensorRT other than this {describe()}"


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


def can_capture(context: Any, stream: int) -> bool:
    """Only TensorRT-RTX can tell beforehand. Elsewhere, the capture itself fails cleanly."""
    tell = getattr(context, "is_stream_capturable", None)
    return tell is None or bool(tell(stream))


class ContextFactory:
    """Makes an engine's contexts. TensorRT-RTX compiles kernels for them, and can cache those.

    Two contexts that share a cache crash when they run at once, so each gets a copy of its own.
    Version 1.6 leaks GPU memory whenever a cache is serialised or deserialised.
    """

    def __init__(self, engine: Any, cached_kernels: bytes) -> None:
        self._engine, self._kernels = engine, cached_kernels
        self._newest_cache: Any = None

    def create(self, specialised: bool, profile: int, stream: int) -> tuple[Any, object]:
        """The context, which is None on failure, and what must outlive it."""
        context, support = self._create(specialised)
        if context is None or not context.set_optimization_profile_async(profile, stream):
            return None, None
        return context, support

    def _create(self, specialised: bool) -> tuple[Any, object]:
        if not is_rtx():
            return self._engine.create_execution_context(_user_managed()), None
        strategies = module().DynamicShapesKernelSpecializationStrategy
        config = self._engine.create_runtime_config()
        config.set_execution_context_allocation_strategy(_user_managed())
        strategy = strategies.EAGER if specialised else strategies.NONE
        config.dynamic_shapes_kernel_specialization_strategy = strategy
        self._newest_cache = cache = config.create_runtime_cache()
        if self._kernels and not cache.deserialize(self._kernels):
            cache.reset()
        config.set_runtime_cache(cache)
        return self._engine.create_execution_context(config), (config, cache)

    def kernels(self) -> bytes:
        """Takes over those of the newest context, on which nothing may be running."""
        if self._newest_cache is not None:
            self._kernels, self._newest_cache = bytes(self._newest_cache.serialize()), None
        return self._kernels


def _user_managed() -> Any:
    return module().ExecutionContextAllocationStrategy.USER_MANAGED
