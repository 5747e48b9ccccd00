"""Non-maximum suppression of drawn scenes, from one round to many."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.convert.cases.non_max_suppression import combined, detections
from tf2trt_ext.testing import OpCase, check_op_case


def scene(random, batch, count, classes, sets, levels):
    """Boxes on whole coordinates, in a field that is anything from crowded to nearly empty."""
    field = random.choice([4, 15, 60, 300])
    starts = random.integers(0, field, (batch, count, sets, 2))
    boxes = np.concatenate([starts, starts + random.integers(-9, 10, starts.shape)], -1)
    size = batch * count * classes
    scores = random.integers(1, levels + 1, size) if levels else random.permutation(size) + 1
    return [np.float32(boxes), np.float32(scores / (levels or size)).reshape(batch, count, classes)]


def without_ties(scores):
    """Each pair's place in the documented order, as a score. TensorFlow leaves that order open."""
    by_class = scores.transpose(0, 2, 1)
    order = np.argsort(-by_class.reshape(len(scores), -1), kind="stable")
    return np.float32(order.shape[1] - order.argsort()).reshape(by_class.shape).transpose(0, 2, 1)


@st.composite
def suppressions(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    classes, total = int(random.choice([1, 2, 7])), int(random.choice([1, 30, 200, 900]))
    sets, per_class = random.choice([1, classes]), int(random.choice([3, 60, 900]))
    iou, threshold = random.choice([0, 0.25, 0.5, 1]), random.choice([0, 0.5])
    first, *rest = (
        scene(random, random.integers(1, 4), random.integers(1, 2000), classes, sets, levels)
        for levels in (None, 1, 3, 100)
    )

    def suppress(boxes, scores):
        return tf.image.combined_non_max_suppression(
            boxes, scores, per_class, total, iou, threshold, clip_boxes=False
        )

    def reference(boxes, scores):
        places = np.where(scores > threshold, without_ties(scores), 0)
        kept, kept_places, *others = suppress(boxes, places)
        rising = np.pad(np.sort(scores.reshape(len(scores), -1)), [(0, 0), (1, 0)])
        return [kept, np.take_along_axis(rising, np.int64(kept_places), 1), *others]

    return OpCase(
        f"{classes} classes, {sets} sets, limits {per_class} and {total}, IoU {iou}",
        suppress,
        first,
        shapes=[(None, None, *x.shape[2:]) for x in first],
        more_inputs=rest,
        tolerance=0,
        reference=reference,
    )


@settings(max_examples=5)
@given(suppressions())
def test_builds_and_onnx_runtime_agrees(case):
    check_op_case(case, executor="onnxruntime")


@pytest.mark.gpu
@settings(max_examples=10)
@given(suppressions())
def test_engine_agrees(case):
    check_op_case(case, executor="tensorrt")


@pytest.mark.gpu
def test_engine_takes_an_empty_batch():
    """Not among the op cases, as ONNX Runtime's TopK divides by its number of rows."""
    case = combined("no_images", detections(2, 9, 3), 4, 7, more=[detections(0, 9, 3)])
    check_op_case(case, executor="tensorrt")
