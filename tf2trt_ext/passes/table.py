"""Every rewrite of the network, in order. To add one, add a row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tf2trt_ext import bugs
from tf2trt_ext.ir.network import Network
from tf2trt_ext.passes.context import Context
from tf2trt_ext.passes.convolution_folding import fold_into_convolutions
from tf2trt_ext.passes.counted_loops import count_steps_in_condition
from tf2trt_ext.passes.deconvolution import rewrite_deconvolutions
from tf2trt_ext.passes.few_channels import widen_few_channels
from tf2trt_ext.passes.gelu import approximate_gelus
from tf2trt_ext.passes.group_norm import expand_group_norms
from tf2trt_ext.passes.joined_heads import split_heads_before_slicing
from tf2trt_ext.passes.layout import delay_transposes
from tf2trt_ext.passes.matmul_folding import fold_into_matmuls
from tf2trt_ext.passes.missing_types import scatter_booleans_as_integers, sum_integers_by_digit
from tf2trt_ext.passes.operands_by_column import store_operands_by_column
from tf2trt_ext.passes.pairwise_broadcasts import expand_pairwise_broadcasts
from tf2trt_ext.passes.plain_quantisers import expand_quantisers, expand_restricted_quantisers
from tf2trt_ext.passes.precision.exact_matmuls import split_matmuls
from tf2trt_ext.passes.precision.policy import lower_precision
from tf2trt_ext.passes.recomputation import store_recomputed_tensors
from tf2trt_ext.passes.scalar_loop_variables import pair_scalar_loop_variables
from tf2trt_ext.passes.transposed_state import copy_transposed_state
from tf2trt_ext.passes.uint8_edges import cast_uint8_through_float
from tf2trt_ext.passes.upsampled_convolution import convolve_before_upsampling
from tf2trt_ext.passes.weights_by_column import store_weights_by_column


@dataclass(frozen=True)
class Pass:
    rewrite: Callable[..., Network]  # It leaves its argument as it is.
    reason: str
    quirk: str | None = None  # It applies only to targets that have this. With None, to all.
    is_required: bool = False  # Without it, the engine would be wrong or would not run.
    reads_context: bool = False

    @property
    def name(self) -> str:
        return self.rewrite.__name__

    def applies(self, context: Context) -> bool:
        is_for_target = self.quirk is None or context.target.has(self.quirk)
        return is_for_target and self.name not in context.skipped_passes


PASSES = [
    Pass(
        count_steps_in_condition,
        "A Loop with both a trip count and a condition tests the count in its condition.",
        quirk="skips_counted_while_loops",
        is_required=True,
    ),
    Pass(
        pair_scalar_loop_variables,
        "A Loop carries each scalar as a pair, which stays on the GPU.",
        quirk="loses_scalar_loop_variables",
        is_required=True,
    ),
    Pass(
        expand_quantisers,
        "Q/DQ pairs around a convolution that cannot run in INT8 become arithmetic.",
        quirk="no_quantised_convolutions",
        is_required=True,
    ),
    Pass(
        rewrite_deconvolutions,
        "Transposed convolutions with no kernel, or with a slow one, become other convolutions.",
        quirk="weak_deconvolution",
        is_required=True,
    ),
    Pass(delay_transposes, "Pictures stay channels-first from one convolution to the next."),
    Pass(fold_into_convolutions, "Padding, biases and batch normalisation then cost no kernel."),
    Pass(fold_into_matmuls, "A bias or a scale behind a Reshape then costs no kernel."),
    Pass(
        lower_precision,
        "Casts and Q/DQ pairs put the chosen precision where it is fast and safe.",
        reads_context=True,
    ),
    Pass(
        split_matmuls,
        "Where TensorFlow is exact and TensorRT would round to TF32, three multiplications stand "
        "for one.",
        is_required=True,
        reads_context=True,
    ),
    Pass(convolve_before_upsampling, "A 3D convolution of a doubled volume then does less work."),
    Pass(expand_group_norms, "TensorRT's own layer leaves most of the GPU idle.", is_required=True),
    Pass(
        approximate_gelus, "A 16-bit GELU is computed by a formula without Erf.", quirk="slow_erf"
    ),
    Pass(
        widen_few_channels,
        "A first convolution gets more channels, for which there is a faster kernel.",
        quirk="slow_first_convolution",
    ),
    Pass(
        store_weights_by_column,
        "The weights that a tensor is multiplied by are joined, and stored transposed. In TF32 "
        "that is faster too.",
        quirk="confuses_matmuls",
        is_required=True,
    ),
    Pass(
        split_heads_before_slicing,
        "One kernel then lays out the query, the key and the value for attention, not three.",
        quirk="fuses_by_form",
    ),
    Pass(
        store_operands_by_column,
        "A computed matrix on the right of a multiplication is stored transposed, where its "
        "number of columns varies or differs from another's.",
        quirk="confuses_matmuls",
        is_required=True,
    ),
    Pass(
        expand_restricted_quantisers,
        "A Q/DQ pair on a scalar, or on each channel of an activation, becomes arithmetic.",
        quirk="restricted_quantisers",
        is_required=True,
    ),
    Pass(
        expand_pairwise_broadcasts,
        "A column that meets its own row is broadcast by an Expand. Otherwise TensorRT-RTX 1.6 "
        "can pair each element with itself.",
        is_required=True,
    ),
    Pass(
        store_recomputed_tensors,
        "A tensor that a fused kernel would compute many times over goes through memory. Otherwise "
        "one kernel can take many minutes to compile.",
    ),
    Pass(
        copy_transposed_state,
        "A Loop's state does not begin as the result of a Transpose.",
        quirk="no_transposed_loop_state",
        is_required=True,
    ),
    Pass(
        sum_integers_by_digit,
        "A running sum of integers becomes one in float32 for each byte, which is exact.",
        quirk="no_integer_cumsum",
        is_required=True,
    ),
    Pass(
        scatter_booleans_as_integers,
        "Booleans are scattered as int32.",
        quirk="no_boolean_scatter",
        is_required=True,
    ),
    Pass(
        cast_uint8_through_float,
        "A uint8 input or output is cast from or to a float, and to nothing else.",
        quirk="uint8_casts_only_floats",
        is_required=True,
    ),
]


def before_precision() -> list[Pass]:
    """The passes that run once. Samples are measured on their result."""
    return PASSES[: [each.name for each in PASSES].index("lower_precision")]


def from_precision() -> list[Pass]:
    """The passes that run again when samples have shown something new."""
    return PASSES[len(before_precision()) :]


def run(passes: Sequence[Pass], network: Network, context: Context) -> Network:
    """A bug in a required pass raises StepError. Any other pass is then left out."""
    for _, network in results(passes, network, context):  # noqa: B007, B020 - the last one counts.
        pass
    return network


def results(
    passes: Sequence[Pass], network: Network, context: Context
) -> Iterator[tuple[Pass, Network]]:
    """The network after each pass that applies."""
    for each in passes:
        if not each.applies(context):
            continue
        step, cost = f"the pass {each.name}", "An engine goes without that pass."
        with bugs.required(step) if each.is_required else bugs.optional(step, cost):
            network = each.rewrite(network, *[context] * each.reads_context)
        yield each, network
