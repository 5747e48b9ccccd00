"""TensorRT-RTX 1.6 confuses multiplications whose right operands lie by row. On a GPU, each engine
test here has sizes for which it does."""

import pytest
import tensorflow as tf

from tests import support
from tests.networks import network_of, op_counts
from tf2trt_ext.testing import random_array


def alone(product):
    """A multiplication into which TensorRT fuses the next op is safe."""
    return tf.nn.softmax(product)


def weight(columns, seed=0):
    return random_array(24, columns, seed=seed) / 3


def two_layers(x):
    return [alone(x @ weight(96)), alone(tf.tanh(x) @ weight(160))]


def joined_layers(x):
    """As in Mistral, where TensorRT makes one multiplication of each pair."""
    return [
        tf.sigmoid(y @ weight(n, 1)) * (y @ weight(n, 2)) for y, n in ((x, 48), (tf.tanh(x), 80))
    ]


def split_layers(x):
    """As in GPT-2."""
    halves = [tf.split(y @ weight(n) + 1, 2, 1) for y, n in ((x, 96), (tf.tanh(x), 160))]
    return [tf.sigmoid(a) * b for a, b in halves]


def layers_in_a_loop(x):
    def step(count, y):
        return count + 1, y + sum(part[:, :24] for part in two_layers(y))

    return [tf.while_loop(lambda count, y: tf.reduce_max(y) < 1.05, step, (0, x))[1]]


def quantised_layers(x):
    def rounded(y):
        return tf.quantization.fake_quant_with_min_max_args(y, -1, 1, narrow_range=True)

    return [alone(rounded(y) @ rounded(weight(n))) for y, n in ((x, 96), (-x, 160))]


def assert_right(folder, function, specs, samples, requests, precision="FP32"):
    source = support.export(folder / "source", lambda *xs: tf.concat(function(*xs), -1), *specs)
    options = {"precision_mode": precision, "dynamic_shape_profile_strategy": "Range"}
    report = support.convert(source, folder / "out", samples, minimum_segment_size=1, **options)
    assert not report["left_in_tensorflow"]
    support.assert_engines_agree(source, folder / "out", requests, tolerance=1e-2)


@pytest.mark.engine
@pytest.mark.parametrize("precision", ["FP32", "FP16"])
@pytest.mark.parametrize(
    "layers", [two_layers, joined_layers, split_layers, layers_in_a_loop, quantised_layers]
)
def test_layers_that_differ_only_in_width(layers, precision, tmp_path):
    samples, requests = (
        [{"x": random_array(rows, 24)} for rows in counts] for counts in ((6, 48), (17, 22, 30))
    )
    specs = [tf.TensorSpec((None, 24), name="x")]
    assert_right(tmp_path, layers, specs, samples, requests, precision)


@pytest.mark.engine
@pytest.mark.parametrize(
    "multiply",
    [
        lambda x, y: x @ tf.tanh(y),
        lambda x, y: x @ y,
        lambda x, y: tf.reshape(x, (2, 11, 24)) @ y[None, None],
        lambda x, y: tf.transpose(tf.transpose(y) @ weight(22)),
        lambda x, y: tf.transpose(tf.tanh(tf.reshape(y, (-1, 24))) @ weight(22)),
        lambda x, y: x[None] @ y[None],
        lambda x, y: tf.stack([x, -x]) @ tf.stack([y, -y]),
    ],
    ids=[
        "computed",
        "an input",
        "broadcast",
        "transposed",
        "result transposed",
        "a batch of one",
        "a batch",
    ],
)
def test_one_layer_whose_width_varies(multiply, tmp_path):
    samples, requests = (
        [{"x": random_array(22, 24), "y": random_array(24, n)} for n in widths]
        for widths in ((8, 200), (160, 96, 192, 128))
    )
    specs = [tf.TensorSpec((22, 24), name="x"), tf.TensorSpec((24, None), name="y")]
    assert_right(tmp_path, lambda x, y: [alone(multiply(x, y))], specs, samples, requests)


def test_the_weights_that_one_tensor_meets_are_joined_by_column(tmp_path):
    graph = network_of(tmp_path, lambda x: tf.concat(joined_layers(x), 1), tf.TensorSpec((3, 24)))
    assert (op_counts(graph)["MatMul"], op_counts(graph)["Transpose"]) == (2, 2)
    shapes = [tuple(w.dims) for w in graph.initializer if len(w.dims) == 2]
    assert sorted(shapes) == [(96, 24), (160, 24)]


def test_a_tensor_that_is_computed_twice_counts_as_one(tmp_path):
    def function(x):
        return tf.tanh(x * 2) @ weight(48, 1) + tf.tanh(x * 2) @ weight(48, 2)

    assert op_counts(network_of(tmp_path, function, tf.TensorSpec((3, 24))))["MatMul"] == 1


@pytest.mark.parametrize(
    ("left", "right", "is_stored"),
    [
        ((22, 24), (24, None), True),
        ((None, 22, 24), (1, 24, None), True),
        ((None, 24), (24, 96), False),
        ((None, 2, None, 24), (None, 2, 24, None), False),
    ],
)
def test_only_an_operand_that_could_be_confused_is_stored(left, right, is_stored, tmp_path):
    specs = tf.TensorSpec(left, name="x"), tf.TensorSpec(right, name="y")
    assert op_counts(network_of(tmp_path, tf.matmul, *specs))["ScatterND"] == is_stored
