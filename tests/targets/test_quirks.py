"""Each quirk changes the network for its own targets, and for no other."""

from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from tests.convert.cases.control_flow import doubled_until_large
from tests.convert.cases.non_max_suppression import disjoint_boxes
from tests.convert.cases.quantisation import along_axis
from tests.cuts.cutting import TracedCase
from tests.networks import without_quirk
from tests.targets.lowering import RTX_6, RTX_7, TENSORRT_10, TENSORRT_11, Lowered
from tf2trt_ext import register_converter
from tf2trt_ext.engine.build import plans
from tf2trt_ext.passes import table
from tf2trt_ext.passes.precision.policy import TOLERANCES
from tf2trt_ext.target import QUIRKS
from tf2trt_ext.testing import OpCase, random_array

RTX_ONLY, DATA_CENTRE_ONLY = (RTX_6, RTX_7), (TENSORRT_10, TENSORRT_11)
NOT_OF_THE_NETWORK = {
    "infer_shapes_crashes",
    "kernels_race",
    "one_pixel_convolutions",
    "one_row_products",
    "refuses_gpu",
}
ROWS, WEIGHTS, IMAGE = random_array(4, 16), random_array(16, 16), random_array(1, 6, 6, 3)


class Example(NamedTuple):
    targets: tuple
    function: object
    inputs: list
    precision: str | None = None
    shapes: list | None = None
    mismatch: str | None = None  # What the parser's table finds without the workaround.
    reference: object = None


def convolution(x):
    return tf.nn.conv2d(x, random_array(3, 3, 3, 64), 1, "SAME")


def deconvolution(x, kernel=random_array(2, 2, 4, 3), dilations=None):  # noqa: B008
    return tf.nn.conv2d_transpose(x, kernel, (1, 12, 12, 4), 2, "SAME", dilations=dilations)


def with_gaps(x):
    """TensorFlow's CPU kernel does not dilate."""
    kernel = np.zeros((3, 3, 4, 3), np.float32)
    kernel[::2, ::2] = random_array(2, 2, 4, 3)
    return deconvolution(x, kernel)


def two_projections(x):
    query, key = (tf.reshape(x @ weights, (4, 2, 8)) for weights in (WEIGHTS, -WEIGHTS.T))
    return tf.matmul(query, key, transpose_b=True)


def suppression(scores):
    boxes = disjoint_boxes(20)[None, :, None]
    return tf.image.combined_non_max_suppression(boxes, scores, 5, 5).nmsed_boxes


def quantised_by_channel(x):
    limits = np.linspace(1, 3, 16, dtype=np.float32)
    return along_axis(x, -limits, limits, axis=1)


EXAMPLES = {
    "no_plugins": Example(RTX_ONLY, tf.atanh, [ROWS]),
    "always_tf32": Example(RTX_ONLY, lambda x: x @ WEIGHTS, [ROWS]),
    "no_quantised_convolutions": Example((RTX_6,), convolution, [IMAGE], "INT8"),
    "channel_scales_overflow": Example(RTX_ONLY, lambda x: x @ WEIGHTS, [ROWS], "INT8"),
    "no_matmul_in_if": Example(
        RTX_ONLY,
        lambda x: tf.cond(x[0, 0] > 0, lambda: x * tf.reduce_sum(x @ WEIGHTS), lambda: -x),
        [ROWS],
        shapes=[(None, 16)],
    ),
    "late_if_shapes": Example(
        RTX_ONLY,
        lambda x, y: tf.cond(x[0, 0] > 0, lambda: tf.tanh(x), lambda: tf.exp(y)),
        [ROWS, ROWS],
        shapes=[(None, 16)] * 2,
    ),
    "skips_counted_while_loops": Example(RTX_ONLY, suppression, [random_array(1, 20, 1)]),
    "loses_scalar_loop_variables": Example(
        RTX_ONLY, doubled_until_large, [ROWS], shapes=[(None, 16)]
    ),
    "no_transposed_loop_state": Example(
        RTX_ONLY, lambda x: doubled_until_large(tf.transpose(x)), [ROWS]
    ),
    "no_strided_dilated_deconvolution": Example(
        RTX_ONLY, lambda x: deconvolution(x, dilations=2), [IMAGE], reference=with_gaps
    ),
    "weak_deconvolution": Example(RTX_ONLY, deconvolution, [IMAGE]),
    "slow_first_convolution": Example(RTX_ONLY, convolution, [IMAGE], "FP16"),
    "confuses_matmuls": Example(RTX_ONLY, lambda x: x @ WEIGHTS, [ROWS]),
    "fuses_by_form": Example(RTX_ONLY, two_projections, [ROWS], "FP16"),
    "slow_erf": Example(RTX_ONLY, lambda x: tf.nn.gelu(x @ WEIGHTS), [ROWS], "FP16"),
    "uint8_casts_only_floats": Example(
        DATA_CENTRE_ONLY,
        lambda x: x * 3,
        [np.arange(256, dtype=np.uint8)],
        mismatch="Cast takes uint8 from or to no float",
    ),
    "no_int8_edges": Example(
        DATA_CENTRE_ONLY, lambda x: x * 3, [np.int8([-128, 5])], mismatch="an edge of int8"
    ),
    "no_integer_cumsum": Example(
        DATA_CENTRE_ONLY, tf.cumsum, [np.int32([2**30 + 1, -3, 2**30])], mismatch="CumSum has int32"
    ),
    "no_boolean_scatter": Example(
        DATA_CENTRE_ONLY,
        lambda x: tf.tensor_scatter_nd_update(x, [[0], [2]], [False, True]),
        [np.array([True, True, False])],
        mismatch="ScatterND has bool",
    ),
    "restricted_quantisers": Example(
        DATA_CENTRE_ONLY,
        quantised_by_channel,
        [ROWS],
        "FP16",
        mismatch="QuantizeLinear scales an activation by channel",
    ),
}


def traced_example(quirk):
    _, function, inputs, _, shapes, _, reference = EXAMPLES[quirk]
    return TracedCase(OpCase(quirk, function, inputs, shapes=shapes, reference=reference))


@pytest.fixture
def atanh_is_a_plugin(own_registry):
    @register_converter("Atanh", priority=1)
    def plugin(net, node, x):
        return net.plugin("Atanh", [x], [(x.dtype, x.shape)])


@pytest.mark.usefixtures("atanh_is_a_plugin")
@pytest.mark.parametrize("quirk", sorted(QUIRKS.keys() - NOT_OF_THE_NETWORK))
def test_a_quirk_changes_the_network_only_for_its_targets(quirk):
    example, traced = EXAMPLES[quirk], traced_example(quirk)
    targets, precision, mismatch = example.targets, example.precision, example.mismatch
    has_pass = any(each.quirk == quirk for each in table.PASSES)
    for target in RTX_ONLY + DATA_CENTRE_ONLY:
        ours = Lowered(traced, target, precision, tf32=False)
        with without_quirk(quirk):
            plain = Lowered(traced, target, precision, tf32=False)
        assert (ours.onnx != plain.onnx) == (target in targets), target
        if quirk != "no_plugins":  # ONNX Runtime runs no plugin.
            ours.assert_agrees(TOLERANCES[precision] if precision else None)
        if mismatch and target in targets:
            assert mismatch in plain.mismatches and not ours.mismatches
        if has_pass:  # It can run again, so nothing bars a rebuild on the quirk's targets.
            assert all(quirk not in part.converted.assumed_absent for part in ours.parts)


@pytest.mark.parametrize("quirk", sorted(EXAMPLES.keys() - {"no_plugins"}))
def test_the_installed_parser_takes_the_data_centre_form(quirk):
    """TensorRT-RTX has nearly the same parser, which makes this a second opinion on the table."""
    ours = Lowered(traced_example(quirk), TENSORRT_10, EXAMPLES[quirk].precision)
    for part in ours.parts:
        assert plans.find_shape_tensors(ours.recipes.recipe_of(part.lowered.exported)) == []


@pytest.mark.parametrize("target", [RTX_6, TENSORRT_10], ids=str)
def test_an_ordinary_model_can_be_rebuilt_for_any_target(target):
    def function(picture, ids):
        x = deconvolution(tf.cast(picture, tf.float32))
        return tf.cond(ids[0] > 0, lambda: tf.tanh(x), lambda: x), tf.cumsum(ids)

    case = OpCase("ordinary", function, [IMAGE.astype(np.uint8), np.int32([1, 2])])
    (part,) = Lowered(TracedCase(case), target).parts
    assert not part.converted.assumed_absent
