"""Measures what a small segment costs as an engine and in TensorFlow, for the cost rule.

    python -m benchmarks.segment_cost [--output FILE]

Each model repeats a segment, with an op that has no converter after it.
"""

import functools
import math
from pathlib import Path

from benchmarks import jobs, results_file, timing

_REPEATS = 6
_SHAPE = (1, 8, 8, 32)
SEGMENTS = [("elementwise", n) for n in (1, 3, 6, 9)] + [
    ("matmul", 1),
    ("convolution", 1),
    ("int32 out", 3),
    ("int32 out", 8),
    ("reshape by shape", 3),  # Each is an elementwise node, and four that launch no kernel.
    ("reshape by shape", 6),
    ("inputs", 2),  # One node, with so many inputs.
    ("inputs", 10),
]


def segment(root: Path, kind: str, size: int) -> jobs.Steps:
    import tensorflow as tf

    from tf2trt_ext import TrtGraphConverterV2
    from tf2trt_ext.testing import random_array
    from tf2trt_ext.testing.op_checks import fallback_forbidden, wait_until_idle

    def function(x: tf.Tensor) -> dict[str, tf.Tensor]:
        for _ in range(_REPEATS):
            if kind == "inputs":
                x = tf.add_n([tf.math.lgamma(x + index) for index in range(size)])
            for index in range(0 if kind == "inputs" else size - (kind == "int32 out")):
                if kind == "matmul":
                    x = x @ random_array(32, 32)
                elif kind == "convolution":
                    x = tf.nn.conv2d(x, random_array(3, 3, 32, 32), 1, "SAME")
                else:
                    x = (tf.tanh, tf.exp)[index % 2](x)
                if kind == "reshape by shape":
                    x = tf.reshape(x, [tf.shape(x)[0], *((4, 16), (8, 8))[index % 2], 32])
            if kind == "int32 out":
                x = tf.bitcast(tf.cast(x, tf.int32), tf.float32)
            x = tf.math.lgamma(x)
        return {"y": x}

    source, converted = (root / f"{kind}_{size}_{name}" for name in ("source", "converted"))
    concrete = tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec((None, *_SHAPE[1:]) if kind == "reshape by shape" else _SHAPE, name="x")
    )
    tf.saved_model.save(tf.Module(), str(source), concrete)
    converter = TrtGraphConverterV2(
        source, minimum_segment_size=1, tolerance=math.inf, op_denylist=["AddV2", "Bitcast"]
    )
    converter.convert()
    converter.build([random_array(*_SHAPE)])
    converter.save(converted)
    with fallback_forbidden():
        signatures = [
            tf.saved_model.load(str(f)).signatures["serving_default"] for f in (source, converted)
        ]
        calls = [functools.partial(s, x=tf.identity(random_array(*_SHAPE))) for s in signatures]
        wait_until_idle()
        for call in calls:
            call()
        yield None
        before, after = (timing.latency(call)["median_ms"] for call in calls)
    yield {"kind": kind, "nodes": size, "saved_us": round((before - after) * 1000 / _REPEATS, 1)}


def plan(root: Path) -> list[jobs.Job]:
    return [(segment, (root, *each)) for each in SEGMENTS]


if __name__ == "__main__":
    results_file.run_and_write("segment_cost", __doc__, plan, 600)
