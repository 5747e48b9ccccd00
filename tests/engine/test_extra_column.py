"""TensorRT-RTX gets no convolution of one pixel, and no batch of products of one row."""

import dataclasses

import numpy as np
import onnx
import pytest
import tensorflow as tf

from tests import support
from tests.networks import recipe_in
from tests.targets.lowering import TENSORRT_10
from tf2trt_ext.engine.build import extra_column, loop_free
from tf2trt_ext.engine.build.recipe import graphs_of
from tf2trt_ext.engine.reference import ReferenceSession
from tf2trt_ext.testing import random_array

pytestmark = pytest.mark.engine

CHANNELS = 8
PICTURES = tf.TensorSpec((None, None, None, CHANNELS), name="x")


@pytest.fixture
def built(monkeypatch):
    """The recipes that the builder has been given."""
    recipes, add_profiles = [], loop_free.with_loop_free_profiles

    def note(recipe, profiles):
        recipes.append(recipe)
        return add_profiles(recipe, profiles)

    monkeypatch.setattr(loop_free, "with_loop_free_profiles", note)
    return recipes


def convolve(x, kernel=3, stride=2, padding="SAME", **options):
    weights = random_array(*[kernel] * (x.shape.rank - 2), CHANNELS, CHANNELS)
    return tf.nn.convolution(x, weights, stride, padding, **options) + random_array(CHANNELS)


def depthwise(x):
    padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    return tf.nn.depthwise_conv2d(padded, random_array(3, 3, CHANNELS, 1), [1, 2, 2, 1], "VALID")


def in_a_loop(x):
    return tf.while_loop(
        lambda i, _: i < 3, lambda i, x: (i + 1, tf.tanh(convolve(x, stride=1))), (0, x)
    )[1]


def requests_of(*shapes):
    return [{"x": random_array(*shape, CHANNELS)} for shape in shapes]


def convert(folder, function, samples, specs=(PICTURES,), **options):
    source = support.export(folder / "source", lambda *xs: {"y": function(*xs)}, *specs)
    report = support.convert(source, folder / "out", samples, minimum_segment_size=1, **options)
    assert not report["left_in_tensorflow"]
    return source, folder / "out"


def layers(recipe):
    graphs = graphs_of(onnx.ModelProto.FromString(recipe.network).graph)
    return [node for graph in graphs for node in graph.node if node.op_type in ("Conv", "MatMul")]


def are_widened(recipe):
    return {node.output[0].endswith("_wider") for node in layers(recipe)}


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (convolve, [(1, 2, 2), (3, 2, 2)]),
        (convolve, [(1, 1, 2), (3, 8, 7), (2, 5, 4)]),
        (convolve, [(1, 2), (3, 9), (2, 4)]),
        (convolve, [(1, 2, 2, 2), (3, 2, 2, 2)]),
        (lambda x: convolve(x, 4, 1, "VALID"), [(1, 4, 4), (3, 6, 6), (2, 4, 5)]),
        (lambda x: convolve(x, 1, 3), [(1, 3, 3), (3, 7, 8), (2, 4, 6)]),
        (lambda x: convolve(x, 3, 1, "VALID", dilations=2), [(1, 5, 5), (3, 7, 8)]),
        (depthwise, [(1, 2, 2), (3, 5, 6), (2, 3, 3)]),
        (in_a_loop, [(1, 1, 1), (3, 1, 1)]),
    ],
    ids=["always", "once", "1D", "3D", "valid", "strided", "dilated", "depthwise", "loop"],
)
def test_another_column_changes_no_answer(function, shapes, built, tmp_path):
    requests = requests_of(*shapes)
    spec = tf.TensorSpec([None] * len(shapes[0]) + [CHANNELS], name="x")
    options = {"dynamic_shape_profile_strategy": "Range"}
    source, converted = convert(tmp_path, function, requests[:2], [spec], **options)
    assert are_widened(built[-1]) == {True}
    session = ReferenceSession(built[-1])
    for request in requests:
        support.assert_same(session.run([request["x"]]), [function(tf.constant(request["x"]))])
    support.assert_engines_agree(source, converted, requests)


@pytest.mark.parametrize("precision", ["FP16", "BF16"])
def test_it_builds_in_each_precision(precision, built, tmp_path):
    convert(tmp_path, convolve, requests_of((1, 2, 2), (3, 2, 2)), precision_mode=precision)
    assert are_widened(built[-1]) == {True}


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (convolve, [(1, 2, 3), (3, 8, 8)]),
        (convolve, [(1, 2, 8), (1, 8, 2)]),  # Their range has 2x2, which gets generic kernels.
        (lambda x: convolve(x, 1, 1), [(1, 1, 1), (3, 1, 1)]),
    ],
    ids=["two pixels", "only in the range", "pointwise"],
)
def test_other_convolutions_pay_nothing(function, shapes, built, tmp_path):
    convert(tmp_path, function, requests_of(*shapes), dynamic_shape_profile_strategy="Range")
    assert are_widened(built[-1]) == {False}


def test_only_the_last_stage_is_widened(built, tmp_path):
    convert(tmp_path, lambda x: convolve(tf.tanh(convolve(x))), requests_of((1, 4, 4), (2, 9, 9)))
    first, last = (node.output[0] for node in layers(built[-1]))
    assert last.endswith("_wider") and not first.endswith("_wider")


@pytest.mark.parametrize(("least", "is_widened"), [(2, True), (3, False)])
def test_a_size_that_an_input_holds(least, is_widened, built, tmp_path):
    specs = PICTURES, tf.TensorSpec([2], tf.int32, "size")
    samples = [requests_of((1, 6, 6))[0] | {"size": np.int32([n, n])} for n in (5, least)]
    convert(tmp_path, lambda x, size: convolve(tf.image.resize(x, size)), samples, specs)
    assert are_widened(built[-1]) == {is_widened}


def dot_products(x):
    return tf.matmul(x, tf.sin(x), transpose_b=True) * 3


def first_row(x):
    return tf.matmul(x[:, :1], tf.sin(x), transpose_b=True) * 3


def by_einsum(x):
    return tf.einsum("bik,bjk->bij", x, tf.sin(x)) + 5


@pytest.mark.parametrize(
    ("function", "shapes", "is_widened"),
    [
        (dot_products, [(1, 1), (3, 1), (2, 1)], True),
        (by_einsum, [(1, 1), (3, 1), (2, 1)], True),
        (dot_products, [(1, 1), (3, 4), (3, 1), (2, 3)], True),
        (dot_products, [(2, 1), (3, 1)], True),
        (first_row, [(2, 5), (3, 4), (2, 3)], True),
        (first_row, [(2, 2), (3, 4), (2, 3)], True),
        (dot_products, [(1, 2), (3, 4)], False),
        (lambda x: x @ random_array(CHANNELS, 1), [(1, 1), (3, 1)], False),
    ],
    ids=["dot", "einsum", "varying", "no batch of 1", "odd", "even", "two rows", "one weight"],
)
def test_a_batch_of_products(function, shapes, is_widened, built, tmp_path):
    requests, spec = requests_of(*shapes), tf.TensorSpec((None, None, CHANNELS), name="x")
    source, converted = convert(tmp_path, function, requests[:3], [spec])
    assert are_widened(built[-1]) == {is_widened}
    session = ReferenceSession(built[-1])
    for request in requests:
        support.assert_same(session.run([request["x"]]), [function(tf.constant(request["x"]))])
    support.assert_engines_agree(source, converted, requests)


@pytest.mark.parametrize(("batch", "is_widened"), [(3, True), (1, False)])
def test_a_fixed_number_of_products(batch, is_widened, built, tmp_path):
    requests, spec = requests_of((batch, 4)), tf.TensorSpec((batch, 4, CHANNELS), name="x")
    source, converted = convert(tmp_path, first_row, requests, [spec])
    assert are_widened(built[-1]) == {is_widened}
    support.assert_engines_agree(source, converted, requests)


def test_an_engine_that_is_built_while_serving(built, tmp_path):
    support.assert_engines_agree(*convert(tmp_path, convolve, None), requests_of((1, 2, 2)))
    assert are_widened(built[-1]) == {True}


def test_data_centre_tensorrt_is_spared(tmp_path):
    recipe = recipe_in(convert(tmp_path, convolve, None)[1])
    assert extra_column.nodes_at_risk(recipe)
    assert not extra_column.nodes_at_risk(dataclasses.replace(recipe, target=TENSORRT_10))
