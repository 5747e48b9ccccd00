"""Which requests an engine takes, and what becomes of the others."""

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tests.runtime.serving import Served, batch, floats, ints
from tf2trt_ext import TrtGraphConverterV2
from tf2trt_ext.testing import random_array
from tf2trt_ext.testing.op_checks import fallback_forbidden, wait_until_idle

pytestmark = pytest.mark.engine
ENGINE, FALLBACK = "engine", "fallback"


@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ({}, {3, 4, 5, 6}),
        ({"dynamic_shape_profile_strategy": "range"}, {3, 4, 5, 6}),
        ({"dynamic_shape_profile_strategy": "Optimal"}, {3, 6}),
        ({"dynamic_shape_profile_strategy": "Range+Optimal"}, {3, 4, 5, 6}),
        ({"dynamic_shape_profile_strategy": "ImplicitBatchModeCompatible"}, {1, 2, 3, 4, 5, 6}),
        ({"use_dynamic_shape": False}, {1, 2, 3, 4, 5, 6}),
    ],
)
def test_strategies(dense, tmp_path, options, taken):
    support.convert(dense, tmp_path / "out", [batch(3), batch(6)], **options)
    served = Served(dense, tmp_path / "out")
    assert {size for size in range(1, 8) if served.route(batch(size)) == ENGINE} == taken


def test_a_built_model_never_builds_and_warns_once(dense, tmp_path, capfd):
    support.convert(dense, tmp_path / "out", [batch(1), batch(8)])
    served = Served(dense, tmp_path / "out")
    routes = served.routes(*map(batch, (1, 2, 1, 8, 9, 10)))
    wait_until_idle()
    assert routes == [ENGINE] * 4 + [FALLBACK] * 2
    assert served.stats["builds"] == 0
    assert served.stats["fallback_causes"] == {"outside the profiles": 2}
    assert capfd.readouterr().err.count("[9,6] are outside its profiles") == 1
    with fallback_forbidden(), pytest.raises(tf.errors.AbortedError, match="outside its profiles"):
        served.answer(batch(9))


def test_declared_ranges(dense, tmp_path):
    converter = TrtGraphConverterV2(dense, use_dynamic_shape=True)
    converter.convert()
    with pytest.raises(ValueError, match="min <= opt <= max"):
        converter.build(shape_ranges={"x": [(4, 6), (2, 6), (9, 6)]})
    converter.build(shape_ranges={"x": [(2, 6), (4, 6), (9, 6)]})
    converter.save(tmp_path / "out")
    widest = converter.report().to_dict()["engines"][0]["profiles"][-1]
    assert [widest[c]["shapes"][0][0] for c in ("min", "opt", "max")] == [2, 4, 9]
    routes = Served(dense, tmp_path / "out").routes(*map(batch, (1, 2, 7, 9, 10)))
    assert routes == [FALLBACK, ENGINE, ENGINE, ENGINE, FALLBACK]


def test_only_the_target_gets_value_ranges(tmp_path):
    def request(target, data):
        return {"x": random_array(12), "target": np.int32(target), "data": np.int32(data)}

    served = Served.of(
        tmp_path,
        lambda x, target, data: {
            "y": tf.reshape(x, target) + tf.cast(tf.reduce_max(data), x.dtype)
        },
        [floats("x", 12), ints("target", 2), ints("data", None)],
        [request([3, 4], [1, 2]), request([3, 4], [1, 2, 3])],
    )
    (engine,) = served.report["engines"]
    assert [engine["inputs"][i]["tensor"] for i in engine["shape_inputs"]] == ["target:0"]
    assert served.routes(request([3, 4], [900, -7]), request([4, 3], [1, 2])) == [ENGINE, FALLBACK]


@pytest.mark.parametrize("dynamic", [True, False])
def test_a_request_that_tensorflow_rejects_gets_its_error(tmp_path, dynamic):
    served = Served.of(
        tmp_path,
        lambda x: {"y": tf.reshape(x + 1, [-1, 4])},
        [floats("x", None, 6)],
        [batch(2), batch(8)] if dynamic else [batch(8)],
        use_dynamic_shape=dynamic,
    )
    with fallback_forbidden():
        for _ in range(3):
            assert served.routes(batch(2), batch(4)) == [ENGINE, ENGINE]
            with pytest.raises(tf.errors.InvalidArgumentError, match="multiple of 4"):
                served.answer(batch(3))
            wait_until_idle()


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_a_range_with_invalid_corners_is_split(tmp_path, dtype):
    targets = [(12, [3, 4]), (12, [4, 3]), (24, [-1, 4]), (36, [-1, 4]), (0, [0, 5]), (30, [6, 5])]
    requests = [{"x": random_array(n), "to": np.array(t, dtype.name)} for n, t in targets]
    served = Served.of(
        tmp_path,
        lambda x, to: {"y": tf.reshape(x * 2, to)},
        [floats("x", None), ints("to", 2, dtype=dtype)],
        requests,
        dynamic_shape_profile_strategy="Range",
    )
    between = {"x": random_array(28), "to": np.array([-1, 4], dtype.name)}
    for _ in range(3):  # The later turns replay graphs, which must each keep their own values.
        assert set(served.routes(*requests, between)) == {ENGINE}
        wait_until_idle()


def test_a_size_from_data_cuts_the_segment(tmp_path):
    def request(count):
        return {"x": random_array(8, 3), "mask": (np.arange(8) < count).astype(np.int32)[::-1]}

    served = Served.of(
        tmp_path,
        lambda x, mask: {"y": tf.tanh(x)[: tf.reduce_sum(mask)] * 2},
        [floats("x", 8, 3), ints("mask", 8)],
        [request(2), request(6)],
    )
    assert [left["op"] for left in served.report["left_in_tensorflow"]] == ["Sum"]
    assert served.routes(request(4), request(7)) == [ENGINE, FALLBACK]


def test_shapes_cross_edges_in_the_middle_of_a_model(tmp_path):
    def function(x):
        shape = tf.shape(x + 1)
        distinct = tf.unique(tf.concat([shape, shape], 0)).y  # It has no converter.
        return {
            "shape": shape,
            "y": tf.tile(x * 2, tf.reverse(tf.ensure_shape(distinct, [2]), [0])),
        }

    served = Served.of(
        tmp_path,
        function,
        [floats("x", None, 6)],
        [batch(2), batch(5)],
        op_denylist=["EnsureShape"],
    )
    assert len(served.report["engines"]) == 2
    assert served.routes(batch(3), batch(7)) == [ENGINE, FALLBACK]


def test_unrelated_leading_dimensions(tmp_path):
    def request(rows):
        return {"a": random_array(rows, 5), "b": random_array(1)}

    specs = [floats("a", None, 5), floats("b", None)]
    served = Served.of(
        tmp_path, lambda a, b: {"y": tf.exp(a * b)}, specs, [request(25)], use_dynamic_shape=False
    )
    assert served.route(request(7)) == ENGINE


def test_an_empty_batch_before_a_convolution(tmp_path):
    kernel = random_array(3, 3, 2, 4)

    def request(*kept):
        return {"x": random_array(3, 5, 6, 2), "keep": np.isin(np.arange(3), kept)}

    served = Served.of(
        tmp_path,
        lambda x, keep: {
            "y": tf.nn.relu(tf.nn.conv2d(tf.boolean_mask(x, keep), kernel, 1, "SAME"))
        },
        [floats("x", 3, 5, 6, 2), tf.TensorSpec([3], tf.bool, "keep")],
        [request(), request(0, 1, 2)],
    )
    for _ in range(3):
        assert served.routes(request(), request(1), request(0, 2)) == [ENGINE] * 3
        wait_until_idle()


def test_the_fallback_places_a_cpu_only_op(tmp_path):
    def request(count):
        boxes = np.sort(random_array(1, count, 1, 2, 2, low=0, high=1), 3).reshape(1, count, 1, 4)
        return {"boxes": boxes, "scores": random_array(1, count, 3)}

    def function(boxes, scores):
        found = tf.image.combined_non_max_suppression(boxes, scores * 0.5, 4, 5)
        return dict(found._asdict())

    specs = [floats("boxes", 1, None, 1, 4), floats("scores", 1, None, 3)]
    served = Served.of(tmp_path, function, specs, [request(9)])
    assert served.routes(request(9), request(20)) == [ENGINE, FALLBACK]


@pytest.mark.engine
def test_a_loop_that_would_not_end_on_zeros_or_ones(tmp_path):
    def squares(x):
        return {"y": tf.while_loop(lambda x: tf.reduce_max(x) < 99, lambda x: [x * x], [x])[0]}

    requests = [{"x": np.full((size, 3), 1.5, np.float32)} for size in (1, 4, 2, 2)]
    with fallback_forbidden():
        served = Served.of(tmp_path, squares, [floats("x", None, 3)], requests[:2])
        assert served.routes(*requests) == ["engine"] * 4
        wait_until_idle()
