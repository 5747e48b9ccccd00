"""Follows the host memory while BERT-base, without padding, meets thousands of shapes.

    python -m benchmarks.many_shapes [--output FILE]

A shape that comes once is only enqueued. One that comes three times is captured too.
"""

import itertools
import os
from pathlib import Path

import numpy as np

import tf2trt_ext
from benchmarks import jobs, memory, results_file
from benchmarks.workloads import FP16_FOR_SAMPLES
from tf2trt_ext.call.fallback import FALLBACK_VARIABLE

REPEATS = (1, 3)
_BATCHES, _LENGTHS = range(1, 25), range(4, 129)
_STEP = 250  # Shapes between two rows.
_REAL_TOKENS = _LENGTHS[0]  # The rest are masked, so every request has the same answer for these.


def _request(batch: int, length: int) -> dict[str, np.ndarray]:
    ids = np.tile(np.arange(1, length + 1, dtype=np.int32), (batch, 1))
    return {"ids": ids, "mask": np.int32(ids <= _REAL_TOKENS)}


def convert(root: Path) -> jobs.Steps:
    with jobs.making(root / "ready"):
        from integration import models
        from tests import support

        source = models.encoder().export(root / "source")
        samples = [_request(_BATCHES[end], _LENGTHS[end]) for end in (0, -1)]
        np.save(root / "answer.npy", support.answers(source, samples[:1])[0]["output_0"])
        options = FP16_FOR_SAMPLES | {"dynamic_shape_profile_strategy": "Range"}
        support.convert(source, root / "converted", samples, **options)
    yield from ()


def serve(root: Path, repeats: int) -> jobs.Steps:
    """Nothing is timed, so it never pauses for the other jobs."""
    jobs.wait_for(root / "ready")
    os.environ[FALLBACK_VARIABLE] = "false"
    shapes = np.random.default_rng(0).permutation(list(itertools.product(_BATCHES, _LENGTHS)))
    expected, error, peak = np.load(root / "answer.npy"), 0.0, 0
    with tf2trt_ext.load(root / "converted") as model:
        model(**_request(_BATCHES[-1], _LENGTHS[-1]))
        start = memory.on_host()
        for count, shape in enumerate(shapes, 1):
            for _ in range(repeats):
                answer = model(**_request(*shape))["output_0"][:, :_REAL_TOKENS]
                error = np.maximum(error, np.abs(answer - expected).max() / np.abs(expected).max())
            peak = max(peak, memory.on_host() - start)
            if count % _STEP == 0:
                figures = {"host_growth_mb": memory.on_host() - start, "peak_growth_mb": peak}
                yield {"repeats": repeats, "shapes": count, "error": float(error)} | figures


def plan(root: Path) -> list[jobs.Job]:
    return [(convert, (root,)), *((serve, (root, repeats)) for repeats in REPEATS)]


if __name__ == "__main__":
    results_file.run_and_write("many_shapes", __doc__, plan, 540)
