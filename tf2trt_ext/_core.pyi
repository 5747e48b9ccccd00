"""The types of the extension that cc/python defines."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

_Shapes: TypeAlias = Sequence[Sequence[int]]
_Values: TypeAlias = Mapping[int, Sequence[int]]
_Sample: TypeAlias = tuple[list[list[int]], dict[int, list[int]]]

PLANNED_SAMPLES: int

class TrtShapeOptimizationProfile:
    strategy: str
    def __init__(
        self,
        input_shapes: Sequence[Sequence[int | None]],
        shape_tensors: Sequence[int] = (),
        strategy: str = "Range",
    ) -> None: ...
    def add_sample(
        self, shapes: _Shapes, values: _Values = ..., *, preferred: bool = False
    ) -> None: ...
    def init_profiles(
        self,
        accepts: Callable[[list[list[int]], dict[int, list[int]]], bool] | None = None,
        *,
        also_exact: bool = False,
    ) -> None: ...
    def _add_exact_profile(self, shapes: _Shapes, /) -> None: ...
    def _add_profile(self, low: _Sample, opt: _Sample, high: _Sample, /) -> None: ...
    def match(self, shapes: _Shapes, values: _Values = ...) -> int | None: ...
    @property
    def samples(self) -> list[_Sample]: ...
    @property
    def profiles(self) -> list[dict[str, _Sample]]: ...
    def serialize(self) -> bytes: ...
    @staticmethod
    def deserialize(data: bytes) -> TrtShapeOptimizationProfile: ...

class FormatError(ValueError): ...

class Section:
    PROFILES: ClassVar[Section]
    DESCRIPTION: ClassVar[Section]
    NETWORK: ClassVar[Section]
    PLAN: ClassVar[Section]
    KERNELS: ClassVar[Section]
    OPEN_LOOPS: ClassVar[Section]
    WATCH: ClassVar[Section]
    PLAN_PIECES: ClassVar[Section]
    PADDING: ClassVar[Section]
    CONVERTED_NETWORK: ClassVar[Section]
    PASS_CONTEXT: ClassVar[Section]
    ASSERTIONS: ClassVar[Section]

class EngineFile:
    def __init__(self, data: bytes, /) -> None: ...
    def read(self, section: Section, /) -> bytes: ...
    def read_plan(self, weights: bytes, /) -> bytes: ...
    def has(self, section: Section, /) -> bool: ...
    @staticmethod
    def write(sections: Mapping[Section, bytes], /) -> bytes: ...

class Blueprint:
    @property
    def file(self) -> EngineFile: ...
    def read_weights(self, offset: int, count: int, /) -> bytes: ...

class GpuArray:
    """An array on a GPU, which any library takes by DLPack without a copy."""

    def __init__(self, array: Any, stream: int) -> None:
        """Takes a DLPack capsule of finished data, or anything with `__dlpack__`."""
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    def rows(self, start: int, stop: int) -> GpuArray: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class Miss:
    @property
    def cause(self) -> str: ...
    @property
    def detail(self) -> str: ...

class DirectEngine:
    """One segment's saved engine, called without TensorFlow. Any number of threads may call it."""

    def __init__(
        self,
        engine_path: str,
        weights_path: str,
        name: str,
        gpu: int | None,
        output_dtypes: Sequence[np.dtype[Any]],
    ) -> None: ...
    @property
    def failure(self) -> Miss | None:
        """Why it will never answer. It builds no engines."""
    @property
    def stream(self) -> int | None:
        """For the GpuArrays that it is given. None if it computes on the host."""
    def wait_until_warm(self) -> None: ...
    def run(
        self, inputs: Sequence[Sequence[np.ndarray | GpuArray]], split: bool = False
    ) -> tuple[list[Any], bool] | Miss:
        """Joins each input's arrays along axis 0. Gives the outputs, and whether they overflowed.

        With `split`, there is a list of outputs for each of the first input's arrays.
        """
    def note_fallback(self, cause: str, detail: str) -> None: ...

def attach(choose_backend: Callable[[], Any], /) -> None: ...
def recompute_overflows(on: bool, /) -> None:
    """In models that load while this is on, the op falls back for an answer that overflowed."""

def detach() -> None: ...
def runtime_stats() -> list[dict[str, Any]]: ...

class Refusal(Exception): ...  # noqa: N818

class Converter:
    @property
    def ops(self) -> list[str]: ...
    @property
    def dtypes(self) -> str: ...
    @property
    def limits(self) -> str: ...
    @property
    def keeps_range(self) -> bool: ...
    def run(self, net: Any, node: Any, inputs: Sequence[Any]) -> list[Any]: ...

def converters() -> list[Converter]: ...
