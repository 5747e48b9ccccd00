"""An engine behind a size that depends on data serves every such size, whatever the samples had."""

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tf2trt_ext.check import node_check
from tf2trt_ext.engine.build import plans
from tf2trt_ext.report.summary import warnings_of
from tf2trt_ext.testing import random_array

pytestmark = pytest.mark.engine

ROWS = 37
SPEC = tf.TensorSpec((ROWS, 5), name="x")
BLANK = np.zeros((ROWS, 5), np.float32)


def head(rows):
    return tf.tanh(tf.tanh(rows @ random_array(rows.shape[-1], 6)) @ random_array(6, 3))


def passing(x):
    return tf.boolean_mask(x, x[:, 4] > 0)


def with_passing(count, rows=ROWS):
    """Boxes that hardly overlap, of which `count` have a positive score."""
    rng = np.random.default_rng(count)
    corners = rng.uniform(0, 1, (rows, 2))
    scores = rng.uniform(0.1, 1, rows) * np.where(rng.permutation(rows) < count, 1, -1)
    return np.column_stack([corners, corners + 0.01, scores]).astype(np.float32)


def converted(folder, function, samples=(BLANK,), spec=SPEC, **options):
    source = support.export(folder / "source", lambda x: {"y": function(x)}, spec)
    options = {"minimum_segment_size": 3} | options
    report = support.convert(source, folder / "out", list(samples), **options)
    assert "MatMul" in support.engine_ops(report)
    return report


def assert_serves(folder, *arrays):
    support.assert_engines_agree(folder / "source", folder / "out", [{"x": x} for x in arrays])


def counts_of(report):
    return [count for engine in report["engines"] for count in engine["counts"]]


def spans(report):
    return {(c["op"], c["min"], c["max"], c["capped_by"]) for c in counts_of(report)}


def suppressed(x):
    return head(tf.gather(x, tf.image.non_max_suppression(x[:, :4], x[:, 4], 20, 0.5, 0.0)))


def masked_then_suppressed(x):
    return suppressed(passing(x))


def soft(x):
    _, scores = tf.image.non_max_suppression_with_scores(x[:, :4], x[:, 4], 20, 0.5, 0.0, 0.5)
    return head(scores[:, None])


def combined(x):
    found = tf.image.combined_non_max_suppression(
        x[None, :, None, :4], x[None, :, 4:], 20, 20, score_threshold=0.0
    )
    return head(found.nmsed_boxes[0, : found.valid_detections[0]])


def padded(x):
    kept, count = tf.image.non_max_suppression_padded(x[:, :4], x[:, 4], 20, 0.5, 0.0, True)
    return head(tf.gather(x, kept[:count]))


def counted(x):
    return head(x[: tf.math.count_nonzero(x[:, 4] > 0)])


def partitioned(x):
    return tf.concat(list(map(head, tf.dynamic_partition(x, tf.cast(x[:, 4] > 0, "int32"), 2))), 0)


def distinct(x):
    return head(tf.unique(tf.nn.relu(x[:, 4])).y[:, None])


def in_a_branch(x):
    rows = passing(x)
    return tf.cond(
        tf.size(rows) > 0, lambda: head(tf.math.lgamma(rows + 2)), lambda: tf.zeros((0, 3))
    )


def in_a_loop(x):
    return tf.map_fn(lambda each: tf.reduce_sum(head(passing(each)), 0), tf.stack([x, -x]))


def on_the_second_axis(x):
    return head(tf.math.lgamma(passing(x)[None] + 2)[0])


@pytest.mark.parametrize(
    ("function", "op", "bound"),
    [
        (masked_then_suppressed, "Where", ROWS),
        (suppressed, "NonMaxSuppressionV4", 20),
        (soft, "NonMaxSuppressionV5", 20),
        (combined, "CombinedNonMaxSuppression", 20),
        (padded, "Minimum", 20),
        (counted, "Sum", ROWS),
        (partitioned, "DynamicPartition", ROWS),
        (distinct, "Unique", ROWS),
        (in_a_branch, "Where", ROWS),
        (in_a_loop, "Where", ROWS),
    ],
)
def test_after_a_blank_sample_no_count_falls_back(tmp_path, function, op, bound):
    report = converted(tmp_path, function)
    assert (op, 0, bound, None) in spans(report)
    assert_serves(tmp_path, *map(with_passing, (0, 1, 2, 13, ROWS)))


def test_tensorflow_suppresses_no_boxes_where_no_engine_does(tmp_path):
    """The padded op that stands for the source's has a GPU kernel that fails on none."""
    converted(tmp_path, masked_then_suppressed, op_denylist=["NonMaxSuppressionV4"])
    functions = support.meta_graph(tmp_path / "out").graph_def.library.function
    nodes = [n for f in functions for n in f.node_def if n.op == "NonMaxSuppressionV4"]
    assert {node.device for node in nodes} == {"/device:CPU:0"}
    assert_serves(tmp_path, *map(with_passing, (0, 13)))


@pytest.mark.parametrize("options", [{"use_dynamic_shape": False}, {}])
def test_a_count_need_not_be_the_first_axis(tmp_path, options):
    converted(tmp_path, on_the_second_axis, [with_passing(5)], **options)
    assert_serves(tmp_path, *map(with_passing, (0, 3, ROWS)))


def test_the_bound_follows_the_largest_sample(tmp_path):
    samples = [with_passing(2, rows) for rows in (4, 50, 9)]
    report = converted(
        tmp_path, lambda x: head(passing(x)), samples, tf.TensorSpec((None, 5), name="x")
    )
    assert spans(report) == {("Where", 0, 50, None)}
    assert_serves(tmp_path, with_passing(50, 50), with_passing(0, 4), with_passing(30, 31))


def test_a_count_may_reach_an_engine_as_a_shape_value(tmp_path):
    def function(x):
        rows = passing(x)
        missing = tf.bitcast(tf.bitcast(ROWS - tf.shape(rows)[0], tf.float32), tf.int32)
        return tf.concat([head(rows), tf.ones((missing, 3))], 0)

    report = converted(tmp_path, function, op_denylist=["Bitcast"])
    assert report["engines"][-1]["shape_inputs"]
    assert_serves(tmp_path, *map(with_passing, (0, 5, ROWS)))


def test_tensorrt_builds_the_loops_of_an_unpadded_suppression_in_tiles(tmp_path):
    def function(x):
        kept, _ = tf.image.non_max_suppression_padded(x[:, :4], x[:, 4], 20, 0.5, 0.0)
        return head(tf.gather(x, kept))

    report = converted(tmp_path, function, [with_passing(5)])
    assert [node for node in report["left_in_tensorflow"] if "rejects" in node["reason"]] == []
    assert_serves(tmp_path, *map(with_passing, (1, 9, ROWS)))


def test_in_fp16(tmp_path):
    converted(tmp_path, lambda x: head(passing(x)), precision_mode="FP16")
    requests = [{"x": with_passing(count)} for count in (0, 5, ROWS)]
    support.assert_engines_agree(tmp_path / "source", tmp_path / "out", requests, tolerance=1e-2)


def test_an_engine_with_a_ladder_serves_all_counts(tmp_path):
    def large(x):
        return head(tf.tanh(passing(x) @ random_array(5, 600)) @ (random_array(600, 500) / 20))

    report = converted(tmp_path, large, [BLANK, with_passing(9)])
    assert report["engines"][-1]["padding"]
    assert_serves(tmp_path, *map(with_passing, (0, 3, 9, 10, ROWS)))


def test_the_budget_caps_a_count_and_the_summary_says_so(tmp_path):
    def pairwise(x):
        rows = head(passing(x))
        return tf.reduce_sum(tf.tanh(tf.matmul(rows, rows, transpose_b=True)), 1)

    blank, budget = np.zeros((100_000, 5), np.float32), 16 << 20
    spec = tf.TensorSpec(blank.shape, name="x")
    report = converted(tmp_path, pairwise, [blank], spec, max_workspace_size_bytes=budget)
    (count,) = counts_of(report)
    assert (count["bound"], count["capped_by"]) == (100_000, "the memory budget")
    assert budget / 4 < 3 * 4 * count["max"] ** 2 <= budget
    assert "100000 needs a larger max_workspace_size_bytes" in warnings_of(report, "")[-1]
    assert_serves(tmp_path, with_passing(count["max"], 100_000))
    with pytest.raises(tf.errors.OpError, match="outside its profiles"):
        assert_serves(tmp_path, with_passing(count["max"] + 1, 100_000))


def test_a_mask_that_guards_indices_leaves_the_other_counts_free(tmp_path):
    def function(x):
        ids = tf.cast(x[:, 0] * 10, tf.int32) - 1
        looked_up = tf.gather(random_array(10, 5), tf.boolean_mask(ids, ids >= 0))
        return tf.concat([head(passing(x)), tf.math.lgamma(looked_up[:, :3])], 0)

    if tf.config.list_logical_devices("GPU"):
        pytest.skip("the GPU's Gather takes any index")
    report = converted(tmp_path, function)
    assert ("Where", 0, ROWS, None) in spans(report)
    assert "TensorFlow" in {count["capped_by"] for count in counts_of(report)}


def test_a_loop_that_a_set_count_never_ends_is_stopped(tmp_path):
    def function(x):
        def step(rows, total):
            return passing(rows - 0.3), total + tf.reduce_sum(head(rows), 0)

        shapes = (tf.TensorShape((None, 5)), tf.TensorShape(3))
        return tf.while_loop(lambda rows, _: tf.size(rows) > 0, step, (x, tf.zeros(3)), shapes)[1]

    report = converted(tmp_path, function, [with_passing(9)])
    assert {count["capped_by"] for count in counts_of(report)} == {"TensorFlow"}
    assert_serves(tmp_path, with_passing(9))


def test_no_engine_takes_an_empty_request_that_tensorflow_rejects(tmp_path):
    report = converted(tmp_path, lambda x: tf.argmax(head(passing(x))), [with_passing(5)])
    assert spans(report) == {("Where", 1, ROWS, None)}
    with pytest.raises(tf.errors.InvalidArgumentError, match="empty"):
        support.answers(tmp_path / "out", [{"x": with_passing(0)}])


def test_the_check_sees_other_counts_and_leaves_a_wrong_empty_answer_out(tmp_path, monkeypatch):
    run, checked = node_check.NodeCheck._compare, set()

    def wrong_when_empty(self, part, executor):
        comparison, rows = run(self, part, executor), {len(y[0]) for _, y in self.examples}
        checked.update(rows)
        return node_check.Comparison(executor, {}) if comparison and 0 in rows else comparison

    monkeypatch.setattr(node_check.NodeCheck, "_compare", wrong_when_empty)
    report = converted(tmp_path, lambda x: head(passing(x)), [with_passing(5)])
    assert checked >= {0, 1, 5, 7, ROWS}
    assert spans(report) == {("Where", 1, ROWS, None)}
    assert_serves(tmp_path, with_passing(1), with_passing(ROWS))


def test_a_range_that_tensorrt_rejects_leaves_the_samples_profiles(tmp_path, monkeypatch):
    build_plan = plans.build_plan

    def only_exact(recipe, profiles):
        if any(each["min"] != each["max"] for each in profiles.profiles):
            raise plans.RejectedError("no ranges")
        return build_plan(recipe, profiles)

    monkeypatch.setattr(plans, "build_plan", only_exact)
    report = converted(tmp_path, lambda x: head(passing(x)), [with_passing(5)])
    assert spans(report) == {("Where", None, None, "TensorRT")}
    assert_serves(tmp_path, with_passing(5))
