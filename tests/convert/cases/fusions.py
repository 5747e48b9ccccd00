import keras
import numpy as np
import tensorflow as tf

from tests.convert.shorthand import case
from tf2trt_ext.testing import random_array

IMAGES = [(2, 11, 13, 3)], [(4, 14, 17, 3)]


def dilated(x, padding, rates=(2, 3, 2)):
    rank = x.shape.rank - 2
    kernel = random_array(*(3, 2, 4)[:rank], 3, 5)
    return tf.nn.with_space_to_batch(
        x,
        rates[:rank],
        padding,
        lambda y, _, padding: tf.nn.convolution(y, kernel, padding=padding),
        filter_shape=kernel.shape,
    )


def same_and_valid(x):
    return [dilated(x, "SAME"), dilated(x, "VALID")]


def depthwise(x):
    return tf.nn.with_space_to_batch(
        x,
        [2, 2],
        "SAME",
        lambda y, _, padding: tf.nn.depthwise_conv2d(y, random_array(3, 3, 3, 2), [1] * 4, padding),
        filter_shape=[3, 3, 3, 2],
    )


def by_hand(x, crops=((1, 0), (0, 1)), strides=1):
    batched = tf.space_to_batch(x, [3, 2], [[2, 2], [0, 3]])
    y = tf.nn.conv2d(batched, random_array(2, 3, 3, 5), strides, "VALID")
    return tf.batch_to_space(tf.nn.bias_add(y, random_array(5)), [3, 2], crops)


FOLDED = [
    case("Conv2D BatchToSpaceND / static", same_and_valid, IMAGES[0]),
    case("Conv2D BatchToSpaceND", same_and_valid, *IMAGES),
    case("Conv2D BatchToSpaceND / one dimension", same_and_valid, [(2, 11, 3)], [(4, 14, 3)]),
    case("Conv3D BatchToSpaceND", same_and_valid, [(2, 7, 8, 9, 3)], [(1, 10, 6, 11, 3)]),
    case("DepthwiseConv2dNative BatchToSpaceND", depthwise, *IMAGES),
    case("Conv2D BiasAdd BatchToSpaceND / constant borders", by_hand, *IMAGES),
]
UPSAMPLED = [
    case("Tile / UpSampling2D static", keras.layers.UpSampling2D((2, 4)).call, IMAGES[0]),
    case("Tile / UpSampling2D", keras.layers.UpSampling2D((2, 4)).call, *IMAGES),
    case(
        "Tile / UpSampling3D",
        keras.layers.UpSampling3D().call,
        [(2, 4, 5, 6, 3)],
        [(1, 7, 8, 9, 3)],
    ),
]
LOOKALIKES = [
    case(
        "Conv2D BatchToSpaceND / no dilated convolution",
        lambda x: [by_hand(x, strides=2), by_hand(x, crops=[[3, 0], [1, 0]])],
        *IMAGES,
    ),
    case(
        "Tile / no upsampling by powers of two",
        lambda x: [
            tf.repeat(x, 3, axis=1),
            tf.reshape(tf.tile(tf.expand_dims(x, 2), [1, 1, 2, 1, 1]), tf.shape(x) * [1, 1, 2, 1]),
        ],
        *IMAGES,
    ),
]


def attend(logits, mask, values, filler=-1e9):
    """As Keras masks: before the softmax, and after it."""
    return tf.where(mask, tf.nn.softmax(tf.where(mask, logits, filler)), 0.0) @ values


def normalised(x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-6)


def attend_after_a_norm(x, mask, gain=1.0):
    y = normalised(x)
    return attend(tf.matmul(y @ (gain * np.eye(6, dtype="f")), y, transpose_b=True), mask, y)


def float16_group_norm(x):
    groups = tf.reshape(tf.cast(x, tf.float32), [2, 9, 11, 2, 3])
    mean, variance = tf.nn.moments(groups, [1, 2, 4], keepdims=True)
    return tf.reshape((groups - mean) * tf.math.rsqrt(variance + 1e-3), x.shape)


# Left padding: the first keys have a bias as low as the mask, and the first queries see no other.
PADDED = np.where(np.arange(5) < 2, np.float32(-1e9), random_array(2, 5, 5))
CAUSAL, KEYS = np.tri(5, dtype=bool)[None], np.arange(5) < np.reshape([2, 0], (2, 1, 1))
EXTREMES = [
    case("Softmax / visible logits as low as the mask", attend, [PADDED, CAUSAL, (2, 5, 3)]),
    case("Softmax / low logits and a mask of keys", attend, [PADDED, KEYS, (2, 5, 3)]),
    case(
        "Softmax / bounded logits",
        lambda x, mask: [attend_after_a_norm(x, mask, gain) for gain in (1.0, -1e9)],
        [(2, 5, 6), np.tri(5, k=-1, dtype=bool)[None] | np.diag([False, True] * 2 + [True])],
    ),
    case("Softmax / bounded logits and no key", attend_after_a_norm, [(2, 5, 6), KEYS]),
    case(
        "Softmax / a mask of minus infinity",
        lambda *inputs: attend(*inputs, filler=-np.inf),
        [(2, 5, 5), KEYS, (2, 5, 3)],
    ),
    case(
        "Rsqrt / a float16 group far from zero",
        float16_group_norm,
        [random_array(2, 9, 11, 6, dtype=np.float16, low=1998, high=2003)],
        tolerance=1e-3,
    ),
]
CASES = FOLDED + UPSAMPLED + LOOKALIKES + EXTREMES
