"""Adds Q/DQ pairs before matrix multiplications and convolutions, to run them in INT8 or FP8."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from tf2trt_ext.ir.builder import matrix_transpose
from tf2trt_ext.ir.dtypes import FLOAT32
from tf2trt_ext.ir.network import Network, Op, Value
from tf2trt_ext.passes.precision.limits import Limits
from tf2trt_ext.passes.precision.lowering import Lowering


@dataclass(frozen=True)
class Format:
    name: str
    dtype: np.dtype[Any]
    largest: float


INT8 = Format("INT8", np.dtype(np.int8), 127)
FP8 = Format("FP8", np.dtype(ml_dtypes.float8_e4m3fn), 448)

_SMALLEST_SCALE = 2.0**-24  # That of float16, in which the scales are stored.
_SMALLEST_SHARE = 2.0**-14  # The smallest that float16 holds with all its digits.


def quantisable_ops(network: Network, form: Format) -> list[Op]:
    """The layers with a constant weight for which TensorRT has kernels in this format."""
    found = []
    for op in network.ops:
        if op.type not in ("MatMul", "Conv"):
            continue
        x, weight, *_ = op.operands()
        if x.is_fixed or not weight.is_fixed or x.dtype != FLOAT32 or weight.rank < 2:
            continue
        if x.producer is not None and x.producer.type == "DequantizeLinear":
            continue  # It keeps the scale that it was trained with.
        aligned = all(size and size % 16 == 0 for size in weight.shape[:2])
        is_plain = weight.rank == 2 if op.type == "MatMul" else weight.rank == 4
        if form is INT8 or (aligned and is_plain and op.attrs.get("group", 1) == 1):
            found.append(op)
    return found


class Quantisation(Lowering):
    """Lowers to float16, and quantises the ops that are calibrated. Weights go by channel."""

    def __init__(
        self, network: Network, limits: Limits, form: Format, clips: Mapping[Op, float]
    ) -> None:
        super().__init__(network, limits)
        self._form, self._clips = form, clips
        self.quantised: list[str] = []

    def emit(self, op: Op) -> None:
        if not self._clips.get(op) or not self._can_lower(op, self._data(op)):
            return super().emit(op)
        limit = self._clips[op]
        x, weight, *_ = op.operands()
        activation = self._as(x, self._low)
        activation = self.once((activation, limit), lambda: self._pair(activation, limit))
        axis = 0 if op.type == "Conv" else weight.rank - 1
        others = tuple(other for other in range(weight.rank) if other != axis)
        limits = np.abs(self.net.evaluate(weight)).max(others, keepdims=True)
        y = self._layer(op, activation, limits, axis)
        self.values[op.outputs[0]] = self.net.refine(y, op.outputs[0].shape)
        self.quantised.append(op.source)
        return None

    def _layer(self, op: Op, activation: Value, limits: np.ndarray, axis: int) -> Value:
        """`limits` has the weight's largest magnitude in each output channel, along `axis`."""
        weight, *bias = (self._as(value, self._low) for value in list(op.operands())[1:])
        exact = np.maximum(limits.reshape(-1) / self._form.largest, _SMALLEST_SCALE)
        scales = exact.astype(self._low)
        # A tiny scale has few digits. If it were rounded down, the largest weights would clip.
        scales = np.where(scales < exact, np.nextafter(scales, np.inf, dtype=self._low), scales)
        kernel = self._scaled_pair(weight, scales, axis=axis)
        return self.copy(op, [activation, kernel, *bias], lambda _: self._low)[0]

    def _pair(self, x: Value, limit: float) -> Value:
        scale = max(limit / self._form.largest, _SMALLEST_SCALE)
        return self._scaled_pair(x, np.asarray(scale, x.dtype))

    def _scaled_pair(self, x: Value, scale: np.ndarray, **attrs: Any) -> Value:
        zero = np.zeros(scale.shape, self._form.dtype)
        quantised = self.net.op("QuantizeLinear", x, scale, zero, **attrs)
        return self.net.op("DequantizeLinear", quantised, scale, zero, **attrs)


class OneScaleQuantisation(Quantisation):
    """Each channel is scaled up to the widest, so that one scale serves, and down again after."""

    def _layer(self, op: Op, activation: Value, limits: np.ndarray, axis: int) -> Value:
        net = self.net
        _, weight, *bias = op.operands()
        widest = max(float(limits.max()), _SMALLEST_SCALE)
        shares = np.maximum(limits / widest, _SMALLEST_SHARE).astype(self._low)
        scaled = net.cast(self.get(weight) * (1 / shares.astype(FLOAT32)), self._low)
        if op.type == "MatMul":  # TensorRT-RTX's fast 8-bit kernels read a weight by column.
            kernel = matrix_transpose(net, self._pair(matrix_transpose(net, scaled), widest))
        else:
            kernel = self._pair(scaled, widest)
        (y,) = self.copy(op, [activation, kernel], lambda _: self._low)
        by_channel = [-1] + [1] * (y.rank - 2 if op.type == "Conv" else 0)
        y = y * shares.reshape(by_channel)
        for value in bias:
            y = y + net.reshape(self._as(value, self._low), by_channel)
        return y
