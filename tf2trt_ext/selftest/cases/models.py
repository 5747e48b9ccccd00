"""A small CNN, transformer and RNN. They use no Keras, whose graphs change with its version."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf2trt_ext.selftest.case import Case, Draw, drawing, weights

_WIDTH, _HEADS, _WORDS = 64, 4, 100
_CNN_QUIRKS = {
    "FP16": ("slow_first_convolution",),
    "INT8": ("no_quantised_convolutions",),
    "FP8": ("no_quantised_convolutions",),
}


def _convolution_block(x: tf.Tensor, size: int, filters: int, stride: int, seed: int) -> tf.Tensor:
    x = tf.nn.conv2d(x, weights(size, size, x.shape[-1], filters, seed=seed), stride, "SAME")
    draw = drawing(seed)
    scale, variance = (draw(filters, low=0.5, high=1.5) for _ in range(2))
    offset, mean = (draw(filters, low=-0.2, high=0.2) for _ in range(2))
    return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0]


def _cnn(x: tf.Tensor) -> dict[str, Any]:
    """Its head is dense: a mean over the picture would give every picture much the same answer."""
    x = tf.nn.max_pool2d(tf.nn.relu(_convolution_block(x, 3, 64, 2, seed=1)), 3, 2, "SAME")
    branch = tf.nn.relu(_convolution_block(x, 1, 16, 1, seed=2))
    x = tf.nn.relu(x + _convolution_block(branch, 3, 64, 1, seed=3))
    return {"logits": _dense(tf.reshape(x, (-1, 4 * 3 * 64)), 16, seed=4)}


def _dense(x: tf.Tensor, units: int, seed: int) -> tf.Tensor:
    return tf.matmul(x, weights(x.shape[-1], units, seed=seed)) + weights(64, units, seed=seed)[0]


def _layer_norm(x: tf.Tensor) -> tf.Tensor:
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    scale, offset = weights(64, _WIDTH)[:2]
    return tf.nn.batch_normalization(x, mean, variance, offset, scale + 1, 1e-5)


def _transformer(ids: tf.Tensor) -> dict[str, Any]:
    """One encoder layer. The id 0 is padding."""
    batch, length = tf.unstack(tf.shape(ids))
    x = tf.gather(weights(_WORDS, _WIDTH) * 10, ids) + tf.constant(weights(64, _WIDTH))[:length]
    by_head = batch, length, _HEADS, _WIDTH // _HEADS
    query, key, value = (
        tf.transpose(tf.reshape(_dense(x, _WIDTH, seed), by_head), (0, 2, 1, 3))
        for seed in (1, 2, 3)
    )
    logits = tf.where(ids[:, None, None] > 0, tf.matmul(query, key, transpose_b=True) / 4, -1e9)
    attended = tf.transpose(tf.nn.softmax(logits) @ value, (0, 2, 1, 3))
    x = _layer_norm(x + _dense(tf.reshape(attended, (batch, length, _WIDTH)), _WIDTH, seed=4))
    hidden = tf.nn.gelu(_dense(x, 2 * _WIDTH, seed=5))
    return {"states": _layer_norm(x + _dense(hidden, _WIDTH, seed=6))}


def _sentences(draw: Draw, n: int) -> list[np.ndarray]:
    ids = draw(n, 8 * n, dtype=np.int32, low=1, high=_WORDS)
    ids[0, n:] = 0
    return [ids]


def _lstm(x: tf.Tensor) -> dict[str, Any]:
    def step(state: tuple[tf.Tensor, tf.Tensor], row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        output, cell = state
        gates = _dense(tf.concat([row, output], 1), 4 * 16, seed=1)
        take, keep, new, show = tf.split(gates, 4, 1)
        cell = tf.sigmoid(keep) * cell + tf.sigmoid(take) * tf.tanh(new)
        return tf.sigmoid(show) * tf.tanh(cell), cell

    zeros = tf.zeros((tf.shape(x)[0], 16))
    outputs, cells = tf.scan(step, tf.transpose(x, (1, 0, 2)), (zeros, zeros))
    return {"outputs": outputs, "last_cell": cells[-1]}


_PRECISIONS = ("FP32", "TF32", "FP16", "BF16", "INT8", "FP8")

CASES = [
    *(
        Case(
            f"cnn_{precision.lower()}",
            _cnn,
            lambda draw, n: [draw(n, 16, 12, 3)],
            precision,
            _CNN_QUIRKS.get(precision, ()),
            repeats=10,
            profile_strategy=None if precision == "FP16" else "Range",
        )
        for precision in _PRECISIONS
    ),
    *(
        Case(
            f"transformer_{precision.lower()}",
            _transformer,
            _sentences,
            precision,
            ("slow_erf", "fuses_by_form") if precision in ("FP16", "BF16") else (),
            repeats=10,
        )
        for precision in _PRECISIONS
    ),
    *(
        Case(
            f"lstm_{precision.lower()}",
            _lstm,
            lambda draw, n: [draw(n, 3 * n, 8)],
            precision,
            has_cuda_graph=False,
        )
        for precision in ("FP32", "FP16")
    ),
]
