"""TensorRT must know the shapes of an engine's outputs before the engine runs."""

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tf2trt_ext.testing import OpCase, check_op_case, random_array

pytestmark = pytest.mark.engine

THROUGH_VARYING_TENSORS = {
    "StridedSlice": lambda sizes: tf.range(sizes[1])[-1],
    "Sum": lambda sizes: tf.reduce_sum(tf.ones([sizes[1]], tf.int32)),
    "Max": lambda sizes: tf.reduce_max(sizes[: sizes[0] % 2 + 1]),
}
ON_THE_HOST = {
    "sum": tf.reduce_sum,
    "tile": lambda sizes: tf.tile(sizes, [2])[3],
    "table": lambda sizes: tf.gather(tf.range(64) // 2, sizes[1]),
}
ONLY_ON_THE_GPU = {
    "ArgMax": lambda sizes: tf.argmax(sizes, output_type=tf.int32),
    "Cumsum": lambda sizes: tf.cumsum(sizes)[1],
    "GatherV2": lambda sizes: tf.gather(tf.range(65) // 2, sizes[1]),
}


def ops_left(folder, size_of):
    def function(x):
        return tf.tanh(tf.fill([size_of(tf.shape(x)), 3], tf.reduce_mean(x)))

    source = support.export(folder / "source", function, tf.TensorSpec([None, None], name="x"))
    *samples, request = ({"x": random_array(*shape)} for shape in ((1, 3), (3, 9), (3, 6)))
    report = support.convert(source, folder / "out", samples, minimum_segment_size=1)
    support.assert_engines_agree(source, folder / "out", [*samples, request])
    return support.left_ops(report)


@pytest.mark.parametrize("op", THROUGH_VARYING_TENSORS)
def test_a_size_from_a_tensor_of_varying_size_cuts_the_segment(tmp_path, op):
    assert ops_left(tmp_path, THROUGH_VARYING_TENSORS[op]) == {op}


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_a_size_from_tensors_of_fixed_sizes_does_not(tmp_path, name):
    assert not ops_left(tmp_path, ON_THE_HOST[name])


@pytest.mark.parametrize("op", ONLY_ON_THE_GPU)
def test_a_size_that_the_host_cannot_compute_cuts_the_segment(tmp_path, op):
    assert op in ops_left(tmp_path, ONLY_ON_THE_GPU[op])


def test_a_conditional_between_two_inputs_has_its_shape_before_it_runs():
    def either(x, y):
        return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.tanh(x), lambda: tf.exp(y))

    first, *rest = (
        [sign * np.abs(random_array(*shape)), random_array(*shape, seed=1)]
        for sign, shape in ((1, (1, 3)), (-1, (3, 9)), (1, (2, 6)))
    )
    check_op_case(OpCase("either", either, first, shapes=[(None, None)] * 2, more_inputs=rest))
