"""What ResNet50 in FP16 costs before it serves: seconds, disk and GPU memory.

    python -m benchmarks.startup [--output FILE]

Each step has a process of its own, with its imports done and its GPU initialised before the clock
starts. It needs CuPy, and a GPU that nothing else is using.
"""

import argparse
import math
import os
import tempfile
import time
from pathlib import Path

os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402

from benchmarks import jobs, results_file  # noqa: E402
from benchmarks.jobs import Steps  # noqa: E402
from tf2trt_ext import TrtGraphConverterV2  # noqa: E402
from tf2trt_ext.testing.op_checks import fallback_forbidden, wait_until_idle  # noqa: E402

_BATCHES = (1, 32)


def _request(batch: int) -> dict[str, np.ndarray]:
    return {"image": 255 * np.random.default_rng(batch).random((batch, 224, 224, 3), np.float32)}


def _initialise_gpu() -> None:
    (tf.constant(_request(1)["image"]) + 1).numpy()
    _gpu_bytes()


def _gpu_bytes() -> tuple[int, int]:
    """In use on the whole GPU, and in TensorFlow's tensors."""
    import cupy

    free, total = cupy.cuda.runtime.memGetInfo()
    return int(total - free), tf.config.experimental.get_memory_info("GPU:0")["current"]


def _disk_bytes(folder: Path, pattern: str = "*") -> int:
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())


def export(root: Path) -> Steps:
    from integration import models

    tf.config.set_visible_devices([], "GPU")
    models.application("ResNet50").export(root / "source")
    yield None


def convert(root: Path) -> Steps:
    os.environ["TF2TRT_CACHE_DIR"] = str(root / "conversion_cache")
    samples = [_request(batch) for batch in _BATCHES]
    _initialise_gpu()
    yield None
    times = [time.perf_counter()]
    converter = TrtGraphConverterV2(
        root / "source", use_dynamic_shape=True, precision_mode="FP16", tolerance=math.inf
    )
    converter.convert()
    times.append(time.perf_counter())
    converter.build(samples)
    times.append(time.perf_counter())
    converter.save(root / "converted")
    times.append(time.perf_counter())
    seconds = zip(("convert_s", "build_s", "save_s"), np.diff(times).round(2).tolist(), strict=True)
    yield {
        "step": "conversion",
        **dict(seconds),
        "source_bytes": _disk_bytes(root / "source"),
        "converted_bytes": _disk_bytes(root / "converted"),
        "engine_bytes": _disk_bytes(root / "converted", "*.engine"),
    }


def load(root: Path, step: str, folder: str) -> Steps:
    """The first load of the converted model fills the cache, and the second finds it warm."""
    os.environ["TF2TRT_CACHE_DIR"] = str(root / "serving_cache")
    request = {name: tf.constant(array) for name, array in _request(1).items()}
    _initialise_gpu()
    yield None
    before, start = _gpu_bytes(), time.perf_counter()
    with fallback_forbidden():
        loaded = tf.saved_model.load(str(root / folder))
        loaded.signatures["serving_default"](**request)["output_0"].numpy()
        answered = time.perf_counter()
        wait_until_idle()
    idle = time.perf_counter()
    device, tensors = np.subtract(_gpu_bytes(), before).tolist()
    yield {
        "step": step,
        "first_answer_s": round(answered - start, 2),
        "idle_s": round(idle - start, 2),
        "gpu_bytes": device,
        "tensorflow_gpu_bytes": tensors,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    results_file.add_option(parser, "startup")
    output = parser.parse_args().output
    loads = (("cold", "converted"), ("warm", "converted"), ("unconverted", "source"))
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        steps: list[jobs.Job] = [(export, (root,)), (convert, (root,))]
        steps += [(load, (root, *step)) for step in loads]
        rows = [row for step in steps for row in jobs.run([step], 600)]
    results_file.write(output, rows=rows)


if __name__ == "__main__":
    main()
