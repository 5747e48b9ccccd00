"""Ops whose result has a size that their operands' contents decide."""

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tf2trt_ext.testing import random_array

pytestmark = pytest.mark.engine

PADS = {
    "Pad": tf.pad,
    "PadV2": lambda x, paddings: tf.pad(x, paddings, constant_values=2.5),
    "MirrorPad": lambda x, paddings: tf.pad(x, paddings, "SYMMETRIC"),
}
SEGMENT_OPS = [f"Segment{kind}" for kind in ("Max", "Mean", "Min", "Prod", "Sum")]


def converted(folder, function, specs, samples):
    source = support.export(folder / "source", function, *specs)
    options = {"minimum_segment_size": 1, "dynamic_shape_profile_strategy": "Range"}
    return source, support.convert(source, folder / "out", samples, **options)


def padded(paddings, dtype=np.int32):
    return {"x": random_array(4, 5), "paddings": np.array(paddings, dtype)}


def padding_model(folder, pad, dtype=np.int32):
    specs = tf.TensorSpec([4, 5], name="x"), tf.TensorSpec([2, 2], dtype, "paddings")
    samples = [padded(each, dtype) for each in ([[0, 0], [0, 0]], [[3, 4], [2, 5]])]
    return converted(folder, lambda x, p: tf.exp(pad(tf.tanh(x), p)), specs, samples)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("op", PADS)
def test_paddings_may_be_a_matrix_input(tmp_path, op, dtype):
    source, report = padding_model(tmp_path, PADS[op], dtype)
    assert len(report["engines"]) == 1
    assert support.left_ops(report) == {"Reshape"}
    requests = [padded(each, dtype) for each in ([[1, 2], [0, 3]], [[2, 0], [1, 4]])]
    support.assert_engines_agree(source, tmp_path / "out", requests)


def test_negative_paddings_get_tensorflows_error(tmp_path):
    padding_model(tmp_path, tf.pad)
    with pytest.raises(tf.errors.InvalidArgumentError, match="non-negative"):
        support.answers(tmp_path / "out", [padded([[1, -1], [0, 3]])])


def rows(ids, dtype=np.int32, count=None):
    return {"x": random_array(count or len(ids), 3, 2), "ids": np.array(ids, dtype)}


def segment_model(folder, samples, ops=("SegmentSum",), dtype=np.int32):
    def function(x, ids):
        operands = (tf.tanh(x), tf.sin(x[:, 1, 0]))
        reductions = [getattr(tf.raw_ops, op) for op in ops]
        return [tf.exp(f(data=y, segment_ids=ids)) for f in reductions for y in operands]

    specs = tf.TensorSpec([None, 3, 2], name="x"), tf.TensorSpec([None], dtype, "ids")
    return converted(folder, function, specs, [rows(ids, dtype) for ids in samples])


SAMPLED_IDS = [[0], [0, 0, 1, 1, 1, 4, 6, 6, 9]]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_segment_ids_may_come_with_the_request(tmp_path, dtype):
    source, report = segment_model(tmp_path, SAMPLED_IDS, SEGMENT_OPS, dtype)
    assert len(report["engines"]) == 1
    assert support.left_ops(report) == {"Max"}
    requests = [rows(ids, dtype) for ids in ([1, 1, 1, 2, 7], [0, 0, 0, 0], [8], [0, 1, 2, 3, 3])]
    support.assert_engines_agree(source, tmp_path / "out", requests)


def test_no_ids_give_no_segments(tmp_path):
    source, _ = segment_model(tmp_path, [[], *SAMPLED_IDS], SEGMENT_OPS)
    support.assert_engines_agree(source, tmp_path / "out", [rows([]), rows([2, 2, 5])])


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="the CPU kernel's errors")
@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (rows([0, 2, 1, 2]), "not increasing"),
        (rows([-1, 0, 3]), "out of range"),
        (rows([0, 1, 2], count=4), "same size"),
    ],
)
def test_bad_ids_get_tensorflows_error(tmp_path, request_, message):
    segment_model(tmp_path, SAMPLED_IDS)
    # Then the call waits for the engine, which hands on what fails a check.
    with support.fallback_forbidden(), pytest.raises(tf.errors.OpError, match=message):
        support.answers(tmp_path / "out", [request_])


def test_too_many_segments_stay_in_tensorflow(tmp_path):
    source, report = segment_model(tmp_path, [[0], np.arange(1100)])
    assert "SegmentSum" in support.left_ops(report)
    support.assert_engines_agree(source, tmp_path / "out", [rows(np.arange(900) // 2)])


def test_a_models_own_minimum_is_not_taken_for_the_last_id(tmp_path):
    def function(x, ids):
        return tf.exp(tf.math.segment_sum(tf.tanh(x), tf.minimum(ids, 5)))

    specs = tf.TensorSpec([None, 3, 2], name="x"), tf.TensorSpec(None, tf.int32, "ids")
    source, _ = converted(tmp_path, function, specs, [rows([7]), rows(SAMPLED_IDS[1])])
    requests = [rows([0, 1, 1]), rows([2, 8, 9])]
    support.assert_same(*(support.answers(each, requests) for each in (tmp_path / "out", source)))
