"""The runtime's Engine and Context (cc/runtime/engine.h), with ONNX Runtime on the CPU."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np

from tf2trt_ext.engine.build.recipe import Recipe
from tf2trt_ext.engine.reference import ReferenceSession


class ReferenceEngine:
    def __init__(self, recipe: Recipe) -> None:
        self._session = ReferenceSession(recipe)
        self.input_bindings = [(True, dtype.itemsize) for dtype in self._session.input_types]
        self.output_bindings = [(True, dtype.itemsize) for dtype in self._session.output_types]

    def create_context(self, profile: int, specialised: bool, stream: int) -> "ReferenceContext":
        return ReferenceContext(self._session)

    def save_kernels(self) -> None:
        """It has none. The runtime asks this and the next only of a model that is on a GPU."""

    def races_on(self, compute_capability: int) -> bool:
        return False


class ReferenceContext:
    """ONNX Runtime knows its output shapes only by running, so `prepare` does all the work."""

    def __init__(self, session: ReferenceSession) -> None:
        self._session = session
        self._results: list[np.ndarray] = []

    def prepare(
        self, shapes: Sequence[Sequence[int]], addresses: Sequence[int]
    ) -> tuple[list[list[int]], int]:
        inputs = []
        for shape, address, dtype in zip(shapes, addresses, self._session.input_types, strict=True):
            memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
            inputs.append(np.frombuffer(memoryview(memory), dtype).reshape(shape))
        self._results = self._session.run(inputs)
        return [list(result.shape) for result in self._results], 0

    def enqueue(
        self, outputs: Sequence[int], scratch: int, scratch_bytes: int, stream: int
    ) -> None:
        for address, result in zip(outputs, self._results, strict=True):
            ctypes.memmove(address, result.ctypes.data, result.nbytes)
        self._results = []
