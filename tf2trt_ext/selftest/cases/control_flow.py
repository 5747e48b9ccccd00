"""Loops and Ifs."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf2trt_ext.selftest.case import Case, Draw, weights


def _advance(x: tf.Tensor) -> tf.Tensor:
    return tf.tanh(x @ weights(6, 6)) + 1


def _counted_loop(x: tf.Tensor, count: tf.Tensor) -> dict[str, Any]:
    def step(i: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return i + 1, _advance(x) - x / 2

    return {"y": tf.while_loop(lambda i, _: i < count, step, [0, x])[1]}


def _loop_with_a_condition(x: tf.Tensor) -> dict[str, Any]:
    """It has a trip count as well, which only some requests reach."""
    steps, y = tf.while_loop(
        lambda _, x: tf.reduce_max(x) < 9,
        lambda i, x: [i + 1, x * 1.5],
        [0, x],
        maximum_iterations=6,
    )
    return {"steps": steps, "y": y}


def _loop_on_a_transpose(x: tf.Tensor) -> dict[str, Any]:
    return _loop_with_a_condition(tf.transpose(x))


def _small_or_large(draw: Draw, n: int) -> list[np.ndarray]:
    return [draw(n, 6) * np.float32(1 if n % 2 else 0.01)]


def _nested_loops(x: tf.Tensor) -> dict[str, Any]:
    return {"y": tf.map_fn(lambda rows: _counted_loop(rows, 3)["y"], x)}


def _if_with_layers(x: tf.Tensor) -> dict[str, Any]:
    def convolve() -> tf.Tensor:
        return tf.nn.max_pool2d(tf.nn.conv2d(x, weights(3, 3, 8, 8), 1, "SAME"), 2, 1, "SAME")

    rows, is_positive = x[:, 0, 0], tf.reduce_min(x) > 0
    return {
        "matmul": tf.cond(is_positive, lambda: tf.nn.relu(rows @ weights(8, 8)), lambda: rows),
        "convolution": tf.cond(is_positive, convolve, lambda: -x),
    }


def _either_sign(draw: Draw, n: int) -> list[np.ndarray]:
    return [draw(n, 6, 7, 8, low=1 if n % 2 else -2)]


def _case(name: str, function: Any, inputs: Any, *quirks: str) -> Case:
    return Case(name, function, inputs, "TF32", quirks, has_cuda_graph=False)


CASES = [
    _case("counted_loop", _counted_loop, lambda draw, n: [draw(n, 6), np.int32(n - 2)]),
    _case(
        "loop_with_a_condition",
        _loop_with_a_condition,
        _small_or_large,
        "loses_scalar_loop_variables",
    ),
    _case("loop_on_a_transpose", _loop_on_a_transpose, _small_or_large, "no_transposed_loop_state"),
    _case("nested_loops", _nested_loops, lambda draw, n: [draw(n, n + 2, 6)]),
    _case(
        "if",
        lambda x: {"y": tf.cond(tf.reduce_min(x) > 0, lambda: tf.sqrt(x), lambda: x * x)},
        _either_sign,
    ),
    _case("if_with_layers", _if_with_layers, _either_sign, "no_matmul_in_if"),
    _case(
        "if_between_two_tensors",
        lambda x, y: {"y": tf.cond(tf.reduce_min(x) > 0, lambda: tf.sqrt(x), lambda: tf.exp(y))},
        lambda draw, n: _either_sign(draw, n) * 2,
        "late_if_shapes",
    ),
]
