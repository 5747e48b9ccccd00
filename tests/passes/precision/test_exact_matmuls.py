"""Float32 matrix multiplications that TensorRT would round to TF32."""

import numpy as np
import pytest
import tensorflow as tf

from tests.networks import graph_of, network_of, op_counts
from tests.support import assert_engines_agree, convert, export
from tf2trt_ext.testing import OpCase, check_op_case, random_array


@pytest.mark.engine
def test_infinities_come_through():
    x = random_array(3, 8)
    x[0, 1], x[1, 2] = np.inf, np.nan
    check_op_case(OpCase("infinities", lambda x: x @ random_array(8, 5), [x]))


@pytest.mark.engine
def test_infinities_come_through_a_convolution():
    x = random_array(3, 4, 4, 8)
    x[0, 1, 1, 1], x[1, 2, 2, 2] = np.inf, np.nan
    check_op_case(OpCase("infinities", lambda x: convolve(x, 1, 5), [x]))


def convolve(x, taps, filters, stride=1):
    kernel = random_array(taps, taps, x.shape[3], filters) / (taps * x.shape[3] ** 0.5)
    return tf.nn.conv2d(x, kernel, stride, "SAME") + random_array(filters)


def bottleneck(x):
    """ResNet's, with a projection."""
    width = x.shape[3] // 2
    y = tf.nn.relu(convolve(tf.nn.relu(convolve(x, 1, width, 2)), 3, width))
    return tf.nn.relu(convolve(x, 1, 4 * width, 2) + convolve(y, 1, 4 * width))


def gated_depthwise(x):
    """MobileNetV3's block."""
    wide = 4 * x.shape[3]
    y = tf.nn.relu(convolve(x, 1, wide))
    y = tf.nn.relu(tf.nn.depthwise_conv2d(y, random_array(5, 5, wide, 1) / 5, [1] * 4, "SAME"))
    gate = tf.nn.relu(convolve(tf.reduce_mean(y, [1, 2], keepdims=True), 1, wide // 4))
    return x + convolve(y * tf.sigmoid(convolve(gate, 1, wide)), 1, x.shape[3])


@pytest.mark.engine
@pytest.mark.parametrize(
    ("block", "size", "channels"),
    [(bottleneck, 56, 64), (bottleneck, 14, 512), (gated_depthwise, 14, 40)],
)
def test_blocks_of_real_networks(block, size, channels):
    """At their real sizes, by which TensorRT picks its kernels."""
    first, *rest = ([random_array(batch, size, size, channels)] for batch in (1, 3, 4))
    shapes = [(None, size, size, channels)]
    check_op_case(OpCase(block.__name__, block, first, shapes=shapes, more_inputs=rest))


@pytest.mark.engine
@pytest.mark.parametrize("width", [40, 64])
def test_a_gated_feed_forward_layer(width):
    """The four products with the input's leading digits are joined into one."""

    def gated(x):
        gate, up = (tf.tensordot(x, random_array(24, width, seed=n), 1) for n in (1, 2))
        return tf.tensordot(tf.nn.silu(gate) * up, random_array(width, 24), 1)

    first, *rest = ([random_array(*sizes, 24)] for sizes in ((1, 6), (3, 16), (2, 11)))
    check_op_case(OpCase("gated", gated, first, shapes=[(None, None, 24)], more_inputs=rest))


@pytest.mark.parametrize(("tf32", "matmuls"), [(True, 1), (False, 2)])  # Two of three are joined.
def test_tensorflows_switch_decides(tmp_path, monkeypatch, tf32, matmuls):
    monkeypatch.setattr(tf.config.experimental, "tensor_float_32_execution_enabled", lambda: tf32)
    source = export(tmp_path / "source", lambda x: x @ random_array(8, 5), tf.TensorSpec((3, 8)))
    (engine,) = convert(source, tmp_path / "out", minimum_segment_size=1)["engines"]
    assert (engine["tf32"], op_counts(graph_of(tmp_path / "out"))["MatMul"]) == (tf32, matmuls)


FREQUENCIES = (1e4 ** -np.linspace(0, 1, 7)).astype(np.float32)
OUTER_PRODUCTS = {
    "einsum": lambda positions: tf.einsum("i,j->ij", positions, FREQUENCIES),
    "matmul": lambda positions: positions[:, None] @ FREQUENCIES[None],
    "batched": lambda positions: FREQUENCIES[None, :, None] @ positions[None, None],
    "dense": lambda positions: tf.tensordot(positions[None, :, None], FREQUENCIES[None], 1),
}


@pytest.mark.engine
@pytest.mark.parametrize("precision", ["FP32", "FP16"])
@pytest.mark.parametrize("form", OUTER_PRODUCTS)
def test_rotary_angles_keep_their_phase_far_beyond_the_samples(form, precision, tmp_path):
    def rotary(ids):
        return tf.cos(OUTER_PRODUCTS[form](tf.cast(ids, tf.float32)))

    source = export(tmp_path / "source", rotary, tf.TensorSpec([5], tf.int32, "ids"))
    options = {"precision_mode": precision, "minimum_segment_size": 1}
    convert(source, tmp_path / "out", [np.arange(5, dtype=np.int32)], **options)
    far = [{"ids": np.array([3, 2049, 4099, 30011, 100003], np.int32)}]
    assert_engines_agree(source, tmp_path / "out", far, tolerance=1e-3)


@pytest.mark.parametrize("form", OUTER_PRODUCTS)
def test_an_outer_product_never_meets_tf32(form, tmp_path):
    counts = op_counts(network_of(tmp_path, OUTER_PRODUCTS[form], tf.TensorSpec([5])))
    assert (counts["Mul"], counts["MatMul"]) == (1, 0)
