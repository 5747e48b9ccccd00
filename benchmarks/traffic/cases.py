"""Requests, each with TensorFlow's answer.

A model's rows are independent, and BERT-base masks its padding. So each request is cut from a large
one, and its answer from that one's.
"""

import bisect
import math
from collections.abc import Callable

import numpy as np

from benchmarks.workloads import LENGTHS, Files

Request = dict[str, np.ndarray]
Call = Callable[[Request], np.ndarray]  # It fetches all outputs, and returns the compared one.
Shape = tuple[int, ...]  # A batch size, and for tokens a length.

# The models that get all kinds of traffic, with the samples of their conversion.
SAMPLES: dict[str, list[Shape]] = {
    "ResNet50": [(1,), (8,), (16,), (32,)],
    "BERT-base": [(1, 4), (1, 128), (8, 32), (8, 128), (32, 128)],
}
_PLACES = 128


class Case:
    def __init__(self, request: Request, answer: np.ndarray, shape: Shape = ()) -> None:
        self.request, self.answer, self.shape = request, answer, shape
        self._step = answer.size // _PLACES | 1
        self._wanted = answer.flat[:: self._step].tolist()
        self._norm = math.hypot(*self._wanted)

    def error(self, y: np.ndarray) -> float:
        """Relative, at places all over the answer. It takes microseconds, and keeps the GIL."""
        if y.shape != self.answer.shape:
            return math.inf
        return _or_inf(math.dist(y.flat[:: self._step].tolist(), self._wanted) / self._norm)

    def whole_error(self, y: np.ndarray) -> float:
        if y.shape != self.answer.shape:
            return math.inf
        # Not np.linalg.norm, whose threads would spin on into the next measurement.
        return _or_inf(math.sqrt(np.square(y - self.answer).sum() / np.square(self.answer).sum()))


def _or_inf(error: float) -> float:
    return math.inf if math.isnan(error) else error


class Cases:
    def __init__(self, files: Files, with_large_batch: bool = True) -> None:
        """Unsampled requests need no large batch, which makes a ladder of lengths much longer."""
        files.wait()
        self.files, self.batches = files, files.workload.batches
        self._largest = files.request(self.batches[-1]), files.answer(self.batches[-1])
        self._lengths = None
        if files.workload.pad_values:
            self._lengths = files.request("lengths"), files.answer("lengths")
        size = self.batches[-1]
        # Neighbours differ, so that the answer to the request before is a wrong one.
        self.by_batch = {1: [Case(*_cut(self._largest, np.s_[i : i + 1])) for i in range(size)]}
        self._samples = SAMPLES.get(files.name, [])
        if with_large_batch:
            self.by_batch[size] = [Case(*_cut(self._largest, np.s_[::step])) for step in (1, -1)]
        else:
            self._samples = [shape for shape in self._samples if shape[0] < size]

    def of_shape(self, shape: Shape, turn: int = 0) -> Case:
        batch, *length = shape
        if self._lengths is None:
            start = turn % (self.batches[-1] - batch + 1)
            return Case(*_cut(self._largest, np.s_[start : start + batch]), shape)
        end = bisect.bisect(LENGTHS, length[0])
        return Case(*_cut(self._lengths, np.s_[end - batch : end, : length[0]]), shape)

    def samples(self) -> list[Case]:
        if self._samples:
            return [self.of_shape(shape) for shape in self._samples]
        return self.one_of_each_batch()

    def one_of_each_batch(self) -> list[Case]:
        return [cases[0] for cases in self.by_batch.values()]

    def unsampled(self, count: int) -> list[Case]:
        """Pictures in batches up to 16, or batches up to 8 of lengths log-normal around 30."""
        random, cases = np.random.default_rng(0), []
        while len(cases) < count:
            shape: Shape = (int(random.integers(1, 17)),)
            if self._lengths is not None:
                length = np.clip(random.lognormal(math.log(30), 0.6), LENGTHS[0], LENGTHS[-1])
                shape = int(random.integers(1, 9)), int(length)
            if shape not in self._samples:
                cases.append(self.of_shape(shape, len(cases)))
        return cases

    def next_larger_sample(self, shape: Shape) -> Shape:
        holding = (s for s in self._samples if min(np.subtract(s, shape)) >= 0)
        return min(holding, key=math.prod)


def _cut(whole: tuple[Request, np.ndarray], part: object) -> tuple[Request, np.ndarray]:
    request, answer = whole
    return {name: np.ascontiguousarray(x[part]) for name, x in request.items()}, answer[part]
