"""What TensorRT gets to see of Keras's layers, and that the rewrites change no answer."""

import functools

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import layers

from tests import support
from tests.networks import graph_of, op_counts, unsplit_matmuls
from tf2trt_ext.testing import random_array

pytestmark = pytest.mark.engine


def ops_of(folder, function, shape, *others):
    """Converts for a dynamic batch, compares the answers, and counts the ONNX ops."""
    arrays = [random_array(*shape), *others]
    function(*map(tf.constant, arrays))
    specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, f"x{i}") for i, x in enumerate(arrays)]
    traced = tf.function(function).get_concrete_function(*specs)
    for seed, variable in enumerate(v for v in traced.variables if v.dtype.is_floating):
        variable.assign(random_array(*variable.shape, low=0.1, high=0.6, seed=seed))
    source = support.export(folder / "source", lambda *xs: {"y": function(*xs)}, *specs)
    requests = [{s.name: x[:n] for s, x in zip(specs, arrays, strict=True)} for n in (1, shape[0])]
    options = {"dynamic_shape_profile_strategy": "Range", "tolerance": np.inf}
    support.convert(source, folder / "out", requests, minimum_segment_size=1, **options)
    support.assert_engines_agree(source, folder / "out", requests, tolerance=2e-5)
    with unsplit_matmuls():
        support.convert(source, folder / "out", minimum_segment_size=1)
    return op_counts(graph_of(folder / "out"))


def chain(*steps):
    return lambda x: functools.reduce(lambda y, step: step(y), steps, x)


def test_a_convolutional_network_is_transposed_only_at_its_edges(tmp_path):
    first, second, squeeze = layers.Conv2D(6, 3), layers.Conv2D(5, 1), layers.Conv2D(12, 1)

    def function(x):
        x = tf.pad(tf.nn.relu(first(x)), [[0, 0], [1, 2], [0, 1], [0, 0]], "REFLECT")
        a, b = tf.split(x, [2, 4], -1)
        x = tf.concat([b, tf.tile(a, [1, 1, 1, 4])], -1)[:, 1:, ::2]
        x = x * tf.sigmoid(squeeze(tf.reduce_mean(x, [1, 2], keepdims=True))) + random_array(12)
        return second(tf.gather(x, [2, 0, 1], axis=2))

    assert ops_of(tmp_path, function, (2, 7, 9, 3))["Transpose"] == 2


def test_padding_bias_and_batch_norm_fold_into_the_convolution(tmp_path):
    block = chain(
        layers.ZeroPadding2D(((1, 2), (0, 3))),
        layers.Conv2D(4, 3, 2),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.ZeroPadding2D(1),
        layers.MaxPooling2D(3, 2),
    )
    expected = {"Transpose": 2, "Conv": 1, "Relu": 1, "MaxPool": 1, "Identity": 1}
    assert ops_of(tmp_path, block, (2, 9, 11, 3)) == expected


def test_what_must_not_fold(tmp_path):
    convolution = layers.Conv2D(4, 3)

    def function(x):
        y = convolution(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=2.0))
        y = tf.pad(y * random_array(5, 1) + y - 30, [[0, 0], [1, 1], [1, 1], [0, 0]])
        return tf.nn.max_pool2d(y, 3, 1, "VALID")

    assert ops_of(tmp_path, function, (2, 7, 5, 3))["Pad"] == 2


def with_moments(x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return tf.nn.batch_normalization(
        x, mean, variance, random_array(7), random_array(7, seed=1), 1e-3
    )


@pytest.mark.parametrize(
    "make",
    [
        layers.LayerNormalization,
        lambda: layers.LayerNormalization([1, 2], center=False, scale=False),
        lambda: tf_keras.layers.LayerNormalization(epsilon=1e-12),
        lambda: with_moments,
    ],
)
def test_layer_norm_is_one_op(tmp_path, make):
    assert ops_of(tmp_path, make(), (2, 5, 7)) == {"LayerNormalization": 1, "Identity": 1}


@pytest.mark.parametrize(
    "finish",
    [
        lambda x, mean, scale: (x + mean) * scale,
        lambda x, mean, scale: x * scale - mean * scale * 2,
        lambda x, mean, scale: (x - mean) * scale * random_array(5, 1),
        lambda x, mean, scale: (x - tf.reduce_mean(x, 1, keepdims=True)) * scale,
    ],
)
def test_what_only_looks_like_a_layer_norm(tmp_path, finish):
    def function(x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return finish(x, mean, tf.math.rsqrt(variance + 1e-3)) + 1

    assert ops_of(tmp_path, function, (2, 5, 7))


def test_group_norm_stays_channels_first(tmp_path):
    block = chain(layers.Conv2D(6, 1), layers.GroupNormalization(3), layers.Conv2D(4, 1))
    assert ops_of(tmp_path, block, (2, 5, 7, 3))["Transpose"] == 2


@pytest.mark.parametrize(("factors", "resizes"), [(2, 0), ((2, 2, 1), 1), ((2, 4, 2), 1)])
def test_a_convolution_moves_before_the_doubling_of_a_volume(tmp_path, factors, resizes):
    shrink, enlarge = layers.MaxPooling3D(factors), layers.UpSampling3D(factors)
    first, second = (layers.Conv3D(filters, 3, padding="same") for filters in (5, 7))

    def function(x):
        y = first(enlarge(shrink(x)))
        return second(tf.concat([x, enlarge(shrink(y)), y], -1))

    assert ops_of(tmp_path, function, (2, 6, 8, 10, 3))["Resize"] == 2 * resizes


def test_dense_and_gelu_need_no_reshape(tmp_path):
    expected = {"Transpose": 1, "MatMul": 1, "Add": 1, "Gelu": 1, "Identity": 1}
    assert ops_of(tmp_path, layers.Dense(4, "gelu"), (2, 5, 7)) == expected


def test_attention_has_the_form_that_tensorrt_fuses(tmp_path):
    attention = layers.MultiHeadAttention(2, 4, dropout=0.1)
    mask = random_array(3, 5, 5, dtype=bool)
    mask[0, 2] = False
    norm = layers.LayerNormalization()  # It bounds the logits, which a mask for each query needs.
    counts = ops_of(
        tmp_path, lambda x, m: attention(y := norm(x), y, attention_mask=m), (3, 5, 6), mask
    )
    assert (counts["MatMul"], counts["Mul"]) == (4, 0)  # Query, key and value are one.
    nodes = graph_of(tmp_path / "out").node
    makers = {name: node for node in nodes for name in node.output}
    (softmax,) = (node for node in nodes if node.op_type == "Softmax")
    masking = makers[softmax.input[0]]
    assert (masking.op_type, makers[masking.input[1]].op_type) == ("Where", "MatMul")
    assert [node.op_type for node in nodes if softmax.output[0] in node.input] == ["MatMul"]


def test_a_patch_embedding_is_a_matmul(tmp_path):
    counts = ops_of(tmp_path, layers.Conv2D(7, (4, 5), (4, 5)), (2, 12, 10, 3))
    assert (counts["Conv"], counts["MatMul"]) == (0, 1)
