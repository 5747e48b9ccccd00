"""Matrix multiplications, convolutions, and the other ops on pictures."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf2trt_ext.selftest.case import Case, Draw, weights


def _pictures(draw: Draw, n: int) -> list[np.ndarray]:
    return [draw(n, n + 6, 2 * n + 5, 4)]


def _matmuls(x: tf.Tensor, y: tf.Tensor) -> dict[str, Any]:
    return {
        "matmul": x[:, 0] @ weights(64, 48),
        "large_weight": tf.concat([x, tf.sin(x)], -1) @ weights(128, 136),
        "batch_matmul": tf.matmul(x, y, transpose_b=True),
        "einsum": tf.einsum("btd,dhk->bhtk", x, weights(64, 4, 8)),
    }


def _similar_matmuls(x: tf.Tensor, y: tf.Tensor) -> dict[str, Any]:
    """Sizes that TensorRT-RTX 1.6 confuses. It fuses no softmax into a multiplication."""
    products = {
        "weight_96": x @ weights(24, 96),
        "weight_160": tf.tanh(x) @ weights(24, 160),
        "computed_128": tf.sin(x) @ y[:, :128],
        "computed_192": tf.cos(x) @ y,
    }
    return {name: tf.nn.softmax(product) for name, product in products.items()}


def _dot_products(x: tf.Tensor, y: tf.Tensor) -> dict[str, Any]:
    """Each product is one row."""
    first = y[..., :1]
    return {"scaled": x @ first * 3, "shifted": tf.sin(x) @ first + 5, "row": tf.cos(x) @ y * 3}


def _convolutions(x: tf.Tensor) -> dict[str, Any]:
    return {
        "strided": tf.nn.conv2d(x, weights(3, 2, 4, 6), (2, 3), "SAME"),
        "dilated": tf.nn.conv2d(x, weights(3, 3, 4, 5), 1, "VALID", dilations=2),
        "depthwise": tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 2), [1, 1, 1, 1], "SAME"),
        "conv3d": tf.nn.conv3d(x[..., None], weights(2, 3, 2, 1, 5), [1] * 5, "SAME"),
    }


def _one_pixel_convolutions(x: tf.Tensor, y: tf.Tensor, gate: tf.Tensor) -> dict[str, Any]:
    """Those of `x` always give one pixel, and that of `y` for the first sample."""
    depthwise = tf.nn.depthwise_conv2d(x, weights(3, 3, 16, 1), [1, 2, 2, 1], "SAME")
    return {
        "bias": depthwise + weights(16),
        "gated": tf.nn.conv2d(x, weights(2, 2, 16, 16), 1, "VALID") * gate,
        "varying": tf.nn.conv2d(y, weights(3, 3, 16, 16), 1, "SAME") + weights(16, seed=1),
    }


def _transposed(x: tf.Tensor, kernel: np.ndarray, stride: int, dilation: int = 1) -> tf.Tensor:
    batch, height, width, _ = tf.unstack(tf.shape(x))
    return tf.raw_ops.Conv2DBackpropInput(
        input_sizes=[batch, height * stride, width * stride, kernel.shape[2]],
        filter=kernel,
        out_backprop=x,
        strides=[1, stride, stride, 1],
        padding="SAME",
        dilations=[1, dilation, dilation, 1],
    )


def _transposed_convolutions(x: tf.Tensor) -> dict[str, Any]:
    one_column = tf.ensure_shape(x[:2, :4, :1], (2, 4, 1, 4))
    return {
        "overlapping": _transposed(x, weights(3, 3, 5, 4), 2),
        "not_overlapping": _transposed(x, weights(2, 2, 5, 4), 2),
        "narrower_than_its_stride": tf.nn.conv2d_transpose(
            one_column, weights(3, 4, 5, 4), [2, 8, 2, 5], (2, 3)
        ),
    }


def _dilated_by_zeros(x: np.ndarray) -> dict[str, Any]:
    """TensorFlow's CPU kernel takes no dilations."""
    kernel = np.zeros((5, 5, 5, 4), np.float32)
    kernel[::2, ::2] = weights(3, 3, 5, 4)
    return {"y": _transposed(x, kernel, 2)}


def _pooling_and_resizing(x: tf.Tensor) -> dict[str, Any]:
    return {
        "max_pool": tf.nn.max_pool2d(x, 3, 2, "SAME"),
        "avg_pool": tf.nn.avg_pool2d(x, (2, 3), 1, "SAME"),
        "bilinear": tf.image.resize(x, (13, 6)),
        "nearest": tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest"),
        "depth_to_space": tf.nn.depth_to_space(x, 2),
    }


def _long_sums(x: tf.Tensor) -> dict[str, Any]:
    """Before they are scaled, the sums of these 8-bit numbers are beyond float16."""
    return {"y": x @ (np.abs(weights(1024, 48)) * np.linspace(0.02, 0.2, 48, dtype=np.float32))}


def _trained_quantisers(x: tf.Tensor) -> dict[str, Any]:
    """As in a model that was trained quantised."""
    limits = np.linspace(2, 4, 5, dtype=np.float32)
    return {
        "one_scale": tf.quantization.quantize_and_dequantize_v2(x, -3, 3, range_given=True),
        "channel_scales": tf.raw_ops.QuantizeAndDequantizeV3(
            input=x, input_min=-limits, input_max=limits, num_bits=8, axis=2
        ),
    }


def _sums_of_two_matmuls(x: tf.Tensor) -> dict[str, Any]:
    """TensorRT adds the first result within the second kernel, which does not otherwise need it."""
    for seed in range(0, 16, 2):
        first, second = weights(256, 256, seed=seed), weights(256, 256, seed=seed + 1)
        x = tf.nn.relu(x @ first + tf.nn.relu(x) @ second) - 0.5
    return {"y": x}


def _before_a_loop(x: tf.Tensor) -> dict[str, Any]:
    x = _sums_of_two_matmuls(x)["y"]
    return {"y": tf.while_loop(lambda x: tf.reduce_max(x) > 100, lambda x: [x / 2], [x])[0]}


def _race_case(name: str, function: Any, precision: str, has_cuda_graph: bool) -> Case:
    return Case(
        name,
        function,
        lambda draw, _: [draw(3136, 256)],
        precision,
        ("kernels_race",),
        has_cuda_graph=has_cuda_graph,
        repeats=50,
    )


CASES = [
    Case(
        "matmuls",
        _matmuls,
        lambda draw, n: [draw(n, 7, 64), draw(n, n + 4, 64)],
        quirks=("always_tf32", "refuses_gpu"),
    ),
    Case(
        "similar_matmuls",
        _similar_matmuls,
        lambda draw, _: [draw(22, 24), draw(24, 192)],
        "TF32",
        ("confuses_matmuls",),
    ),
    Case(
        "dot_products",
        _dot_products,
        lambda draw, n: [draw(n - 1, 1, 64), draw(n - 1, 64, 5)],
        "TF32",
        ("one_row_products",),
    ),
    Case("convolutions", _convolutions, _pictures, "TF32"),
    Case(
        "one_pixel_convolutions",
        _one_pixel_convolutions,
        lambda draw, n: [draw(n - 1, 2, 2, 16), draw(1, n - 1, n - 1, 16), draw(n - 1, 1, 1, 16)],
        "TF32",
        ("one_pixel_convolutions",),
    ),
    Case(
        "transposed_convolutions",
        _transposed_convolutions,
        _pictures,
        "TF32",
        ("weak_deconvolution",),
    ),
    Case(
        "transposed_dilated",
        lambda x: {"y": _transposed(x, weights(3, 3, 5, 4), 2, dilation=2)},
        _pictures,
        "TF32",
        ("no_strided_dilated_deconvolution",),
        _dilated_by_zeros,
    ),
    Case("pooling_and_resizing", _pooling_and_resizing, _pictures),
    *(
        Case(
            f"long_sums_{precision.lower()}",
            _long_sums,
            lambda draw, n: [draw(8 * n, 1024, low=0) * draw(8 * n, 1, low=0.1, high=1)],
            precision,
            ("channel_scales_overflow",),
        )
        for precision in ("INT8", "FP8")
    ),
    Case(
        "trained_quantisers",
        _trained_quantisers,
        lambda draw, n: [draw(n, 13, 5)],
        "FP16",
        ("restricted_quantisers",),
    ),
    _race_case("equal_answers", _sums_of_two_matmuls, "TF32", has_cuda_graph=True),
    _race_case("equal_answers_without_graph", _before_a_loop, "FP16", has_cuda_graph=False),
]
