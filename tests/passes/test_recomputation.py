"""Tensors go through memory where a fused kernel's code would grow exponentially."""

import numpy as np
import pytest
import tensorflow as tf

from integration import models
from tests import support
from tests.networks import file_in, graph_of, network_of, op_counts
from tf2trt_ext import _core
from tf2trt_ext.testing import OpCase, check_op_case, random_array


def mixed(x, combine=lambda a, b: (a - b) / 2, rounds=14):
    """Each round reads the last one's result at three places."""
    for _ in range(rounds):
        x = combine(x, tf.concat([x[..., 1:], x[..., :1]], -1))
    return x


@pytest.mark.engine
@pytest.mark.parametrize(
    ("dtype", "combine"),
    [(np.float32, tf.subtract), (np.int32, tf.subtract), (bool, tf.not_equal)],
)
def test_a_stored_tensor_keeps_its_values(dtype, combine):
    first, *rest = (
        [random_array(rows, 9, dtype=np.int32, low=0, high=2).astype(dtype)] for rows in (3, 0, 20)
    )
    case = OpCase("mixed", lambda x: mixed(x, combine), first, shapes=[(None, 9)], more_inputs=rest)
    check_op_case(case)


@pytest.mark.engine
def test_a_tensor_is_stored_within_a_loop():
    def looped(x):
        return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, mixed(y, rounds=9)), (0, x))[
            1
        ]

    check_op_case(OpCase("looped", looped, [random_array(3, 9)]))


def test_the_kernels_grow_no_faster_than_the_network(tmp_path):
    def plan_bytes(rounds):
        spec, output = tf.TensorSpec((3, 9)), tmp_path / f"converted {rounds}"
        source = support.export(tmp_path / f"{rounds}", lambda x: mixed(x, rounds=rounds), spec)
        support.convert(source, output, [random_array(3, 9)])
        assert op_counts(graph_of(output))["ScatterND"]
        return len(file_in(output)[0].read(_core.Section.PLAN))

    assert plan_bytes(12) < 3 * plan_bytes(8)


def test_sizes_are_not_stored(tmp_path):
    def resized(x):
        return tf.reshape(x, mixed(tf.shape(x), lambda a, b: a + b - a, rounds=7))

    assert not op_counts(network_of(tmp_path, resized, tf.TensorSpec((None, None))))["ScatterND"]


def test_what_a_layer_reads_is_in_memory_already(tmp_path):
    def deep(x):
        for _ in range(14):
            x = mixed(x, rounds=1) + x @ random_array(9, 9)
        return x

    assert not op_counts(network_of(tmp_path, deep, tf.TensorSpec((3, 9))))["ScatterND"]


def test_a_transformer_stays_as_it_is(tmp_path):
    support.convert(models.encoder(12, 64, 50).export(tmp_path / "source"), tmp_path / "out")
    assert not op_counts(graph_of(tmp_path / "out"))["ScatterND"]
