"""The models that are served. They share a folder, and their sources, with benchmarks.traffic."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import jobs
from benchmarks.jobs import Steps
from benchmarks.traffic import conversion
from benchmarks.traffic.cases import SAMPLES, Case
from benchmarks.traffic.measurements import Run
from benchmarks.workloads import Files

BERT, RESNET = "BERT-base", "ResNet50-uint8"
# BERT's answer has 393 kB. This one gives only the first token's 3 kB, as a classifier would.
POOLED_BERT = "BERT-base-pooled"
TINY = "tiny"  # To try the benchmark without a GPU.
FULL_SIZED = BERT, RESNET, POOLED_BERT
NAMES = *FULL_SIZED, TINY
OUTPUT = "output_0"
_BASES = {BERT: "BERT-base", POOLED_BERT: "BERT-base", RESNET: "ResNet50"}
_BATCH = 32


def plan(root: Path, names: list[str]) -> list[jobs.Job]:
    """The jobs that make what the folder lacks."""
    run, planned = Run(root, 0, 0), []
    for base in {_BASES[name] for name in names if name in _BASES}:
        if not (root / base / "ready").exists():
            planned.append((conversion.export, (run, base)))
    for name in names:
        if not (root / name / "converted.ready").exists():
            own = (conversion.convert, (run, BERT, conversion.PLAIN))
            planned.append(own if name == BERT else (_make, (root, name)))
    return planned


def cases(root: Path, name: str) -> list[Case]:
    """Requests of one row, each with TensorFlow's answer."""
    request = dict(np.load(root / name / f"request_{_BATCH}.npz"))
    answer = np.load(root / name / f"answer_{_BATCH}.npy")
    rows = (np.s_[i : i + 1] for i in range(_BATCH))
    return [Case({key: x[row] for key, x in request.items()}, answer[row]) for row in rows]


def _make(root: Path, name: str) -> Steps:
    folder = root / name
    with jobs.making(folder / "converted.ready"):
        import tensorflow as tf

        from tf2trt_ext import TrtGraphConverterV2
        from tf2trt_ext.execution import tf32_off

        module, function, request = _tiny() if name == TINY else _derived(root, name)
        specs = {k: tf.TensorSpec((None, *x.shape[1:]), x.dtype, k) for k, x in request.items()}
        signature = tf.function(function).get_concrete_function(**specs)
        tf.saved_model.save(module, str(folder / "source"), signature)
        np.savez(folder / f"request_{_BATCH}.npz", **request)
        with tf32_off():
            answer = signature(**{key: tf.constant(x) for key, x in request.items()})[OUTPUT]
        np.save(folder / f"answer_{_BATCH}.npy", answer)
        converter = TrtGraphConverterV2(  # This benchmark checks the answers itself.
            folder / "source",
            use_dynamic_shape=True,
            precision_mode="FP16",
            tolerance=math.inf,
            minimum_segment_size=1,
        )
        converter.convert()
        batches = (shape[0] for shape in SAMPLES["ResNet50"])
        converter.build([{key: x[:size] for key, x in request.items()} for size in batches])
        converter.save(folder / "converted")
    yield from ()


def _derived(root: Path, name: str) -> tuple[Any, Any, dict[str, np.ndarray]]:
    import tensorflow as tf

    files, module = Files(root, _BASES[name]), tf.Module()
    files.wait()
    module.base = tf.saved_model.load(str(files.source))
    inner, request = module.base.signatures["serving_default"], files.request(_BATCH)
    if name == POOLED_BERT:
        return module, lambda **inputs: {OUTPUT: inner(**inputs)[OUTPUT][:, 0]}, request
    pictures = {"image": request["image"].astype(np.uint8)}
    return module, lambda image: inner(image=tf.cast(image, tf.float32)), pictures


def _tiny() -> tuple[Any, Any, dict[str, np.ndarray]]:
    import tensorflow as tf

    random = np.random.default_rng(0)
    weights = random.normal(size=(24, 10)).astype(np.float32)
    request = {"x": random.random((_BATCH, 24), np.float32)}
    return tf.Module(), lambda x: {OUTPUT: tf.tanh(x @ weights + 1)}, request
