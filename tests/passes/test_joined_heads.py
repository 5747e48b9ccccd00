"""The form of a query, a key and a value for which TensorRT-RTX makes fewer kernels."""

import onnx
import pytest
import tensorflow as tf

from tests import support
from tests.networks import graph_of
from tf2trt_ext.testing import random_array

pytestmark = pytest.mark.engine

SPEC = tf.TensorSpec((None, None, 24), name="x")


def dense(x, width, seed, has_bias=True):
    y = x @ (random_array(24, width, seed=seed) / 3)
    return y + random_array(width, seed=seed) if has_bias else y


def heads_of(x, heads, seed, depth=8, has_bias=True):
    batch, length = tf.unstack(tf.shape(x)[:2])
    by_head = tf.reshape(dense(x, heads * depth, seed, has_bias), (batch, length, heads, depth))
    return tf.transpose(by_head, (0, 2, 1, 3))


def attend(query, key, value):
    return tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 4) @ value


def plain(x):
    return attend(*(heads_of(x, 3, seed) for seed in (1, 2, 3)))


def key_without_bias(x):
    return attend(heads_of(x, 3, 1), heads_of(x, 3, 2, has_bias=False), heads_of(x, 3, 3))


def one_key_for_all_heads(x):
    return attend(heads_of(x, 3, 1), heads_of(x, 1, 2), heads_of(x, 1, 3))


def deeper_value(x):
    return attend(heads_of(x, 3, 1), heads_of(x, 3, 2), heads_of(x, 3, 3, depth=16))


def with_a_gate(x):
    return plain(x) * tf.sigmoid(dense(x, 8, 4))[:, None]


def checked_graph(folder, function):
    source = support.export(folder / "source", function, SPEC)
    *samples, request = ({"x": random_array(*s, 24)} for s in ((1, 2), (5, 11), (4, 7)))
    options = {"precision_mode": "FP16", "dynamic_shape_profile_strategy": "Range"}
    report = support.convert(source, folder / "out", samples, **options)
    assert not report["left_in_tensorflow"] and not report["bugs"]
    support.assert_engines_agree(source, folder / "out", [request], tolerance=1e-2)
    return graph_of(folder / "out")


def ranks(graph, op_type):
    """Of the 16-bit results of such ops."""
    types = {info.name: info.type.tensor_type for info in graph.value_info}
    results = (types[node.output[0]] for node in graph.node if node.op_type == op_type)
    return {
        len(result.shape.dim) for result in results if result.elem_type == onnx.TensorProto.FLOAT16
    }


@pytest.mark.parametrize("function", [plain, key_without_bias, one_key_for_all_heads])
def test_joined_projections_are_cut_by_head(tmp_path, function):
    assert ranks(checked_graph(tmp_path, function), "Slice") == {4}


@pytest.mark.parametrize("function", [deeper_value, with_a_gate])
def test_unlike_projections_are_cut_by_column(tmp_path, function):
    assert ranks(checked_graph(tmp_path, function), "Slice") == {3}
