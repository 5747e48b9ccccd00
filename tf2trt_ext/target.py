"""Which TensorRT and which GPUs an engine is for, and where they differ from ONNX's promises."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

DATA_CENTRE, RTX = "TensorRT", "TensorRT-RTX"


@dataclass(frozen=True)
class Target:
    library: str  # DATA_CENTRE or RTX.
    version: str
    gpus: tuple[int, ...] = ()  # Compute capabilities, 90 for 9.0. Empty for the library's default.

    def has(self, quirk: str) -> bool:
        return QUIRKS[quirk].applies_to(self)

    @property
    def quirks(self) -> list[str]:
        return list(filter(self.has, QUIRKS))

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(int(part) for part in self.version.split(".")[:2])

    def __str__(self) -> str:
        return f"{self.library} {self.version}"


class Quirk(NamedTuple):
    applies_to: Callable[[Target], bool]
    evidence: str


def _rtx(target: Target) -> bool:
    """What was seen with 1.6 on Hopper is assumed of all, as nothing else has been run."""
    return target.library == RTX


def _data_centre(target: Target) -> bool:
    return target.library == DATA_CENTRE


QUIRKS = {
    "no_plugins": Quirk(_rtx, "TensorRT-RTX has no plugin registry."),
    "always_tf32": Quirk(
        _rtx, "1.6 takes the builder flag that turns TF32 off, and rounds to TF32 all the same."
    ),
    "no_quantised_convolutions": Quirk(
        lambda target: _rtx(target) and target.release < (1, 7),
        "1.6 builds no convolution in INT8, and on an H200 its FP8 ones gave no finite answer.",
    ),
    "channel_scales_overflow": Quirk(
        _rtx,
        "Given a weight scale for each channel, 1.6 on an H200 overflowed float16 with the sums "
        "before it scaled them.",
    ),
    "no_matmul_in_if": Quirk(
        _rtx,
        "1.6 builds an If that holds a matrix multiplication, a convolution or a pooling of "
        'varying size, and on an H200 then fails with "No valid engine configs".',
    ),
    "late_if_shapes": Quirk(
        _rtx,
        "Where the results of an If's branches take a size from different tensors, 1.6 knows it "
        "only once the If has run, even if both are reshaped to the same sizes.",
    ),
    "skips_counted_while_loops": Quirk(
        _rtx,
        "On an H200, 1.6 ran no step of a Loop that had both a trip count and a condition, when "
        "a size varied.",
    ),
    "loses_scalar_loop_variables": Quirk(
        _rtx,
        "On an H200, when a size varied, 1.6 gave wrong answers for a Loop with a counter or a "
        "flag that began as a constant, and that its plan kept on the host.",
    ),
    "no_transposed_loop_state": Quirk(
        _rtx,
        "1.6 does not build the loops of tf.image.non_max_suppression_padded, where a state begins "
        'as a Transpose: "root and lead have incompatible strides".',
    ),
    "no_strided_dilated_deconvolution": Quirk(
        _rtx, "1.6 cannot both stride and dilate a transposed convolution."
    ),
    "weak_deconvolution": Quirk(
        _rtx,
        "On an H200, 1.6 has no kernel for a transposed convolution whose result is smaller than "
        "its stride, and takes ten times too long where the windows do not overlap.",
    ),
    "slow_first_convolution": Quirk(
        _rtx,
        "On an H200, 1.6 takes twice as long as it need for a 16-bit convolution of up to 4 "
        "channels and 64 filters or more.",
    ),
    "confuses_matmuls": Quirk(
        _rtx,
        "On an H200, 1.6 can run a matrix multiplication with the sizes of an earlier one that "
        "differs only in its number of columns, if the right operands lie by row and are no "
        "batch: after 22x24 by 24x160, 22x24 by 24x96 is wrong.",
    ),
    "one_pixel_convolutions": Quirk(
        _rtx,
        "On an H200, 1.6 mistakes what it fuses into a convolution whose result is one pixel: a "
        "bias reaches only the first row, or the first row of another tensor reaches all.",
    ),
    "one_row_products": Quirk(
        _rtx,
        "On an H100 or H200, where each of a batch of matrix products is one row, a scalar that "
        "1.6 fuses into them can reach only the first.",
    ),
    "fuses_by_form": Quirk(
        _rtx,
        "Where the Reshapes stand decides how many kernels 1.6 makes of a transformer's layer.",
    ),
    "slow_erf": Quirk(
        _rtx,
        "With 1.6 on an H200, a 16-bit GELU's Erf takes as long as the matrix "
        "multiplication before it.",
    ),
    "kernels_race": Quirk(
        lambda target: _rtx(target) and 90 in target.gpus,
        "With 1.6 on an H100 or H200, a kernel can read an input before the last kernel has "
        "written it: ResNet50 gave 100 different answers to 100 equal requests.",
    ),
    "refuses_gpu": Quirk(
        lambda target: _rtx(target) and target.release >= (1, 7) and 90 in target.gpus,
        "1.7 loads no engine on compute capability 9.0, by NVIDIA's decision.",
    ),
    "uint8_casts_only_floats": Quirk(
        _data_centre,
        "NvInferRuntimeBase.h allows uint8 to be converted only from and to float32 and float16.",
    ),
    "no_int8_edges": Quirk(
        _data_centre,
        "The parser's operators.md has int8 only as the result of quantising floats, and neither "
        "Cast nor Identity takes it.",
    ),
    "no_integer_cumsum": Quirk(
        _data_centre,
        "The parser's operators.md lists only floats for CumSum, although the page of the "
        "Cumulative layer lists integers too.",
    ),
    "no_boolean_scatter": Quirk(
        _data_centre, "The parser's operators.md lists no bool for ScatterND or ScatterElements."
    ),
    "restricted_quantisers": Quirk(
        _data_centre,
        "By NvInfer.h, IQuantizeLayer takes no scalar, and a scale for each channel only on "
        "weights.",
    ),
    "infer_shapes_crashes": Quirk(
        lambda target: _data_centre(target) and target.release < (10, 13),
        "Before 10.13, the Python binding of infer_shapes sets an error without holding the GIL "
        "(pyCore.cpp).",
    ),
}

# What converters assume unless they are told otherwise. It is what the package depends on.
DEFAULT_TARGET = Target(RTX, "1.6")
