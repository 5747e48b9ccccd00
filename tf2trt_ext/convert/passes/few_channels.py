"""Moves the last axis of a window into the channels, where a convolution has only a few.

That is a network's first layer, for which TensorRT-RTX otherwise has only slow kernels.
"""

from dataclasses import replace

import numpy as np

from tf2trt_ext.convert.builder import Builder
from tf2trt_ext.convert.dtypes import BFLOAT16, FLOAT16
from tf2trt_ext.convert.network import Network, Op, Value
from tf2trt_ext.convert.ops.padding import add_borders
from tf2trt_ext.convert.ops.slicing import take_slices
from tf2trt_ext.convert.passes.rewriter import replace_ops

_MAX_CHANNELS = 4
_MAX_TAPS = 8
_CHANNEL_MULTIPLE = 8  # The fast kernels read 16 bytes at a time.


def widen_few_channels(network: Network) -> Network:
    return replace_ops(network, _has_few_channels, _widened)


def _has_few_channels(op: Op) -> bool:
    if op.type != "Conv" or "pads" not in op.attrs or op.attrs.get("group", 1) != 1:
        return False
    x, kernel, *_ = op.operands()
    if x.dtype not in (FLOAT16, BFLOAT16) or not kernel.is_fixed:
        return False
    is_dense = set(op.attrs.get("dilations", [1])) == {1}
    return (
        is_dense
        and (kernel.shape[1] or 0) <= _MAX_CHANNELS
        and 1 < (kernel.shape[-1] or 0) <= _MAX_TAPS
    )


def _widened(net: Builder, op: Op, x: Value, kernel: Value, *bias: Value) -> Value:
    filters, channels, *window, taps = (size or 0 for size in kernel.shape)
    *strides, stride = op.attrs["strides"]
    pads, last = np.reshape(op.attrs["pads"], (2, -1)).tolist(), x.rank - 1
    x = add_borders(net, x, [*[(0, 0)] * last, (pads[0][-1], pads[1][-1])])
    shifted = [
        take_slices(net, x, {last: slice(tap, tap + 1 - taps or None, stride)})
        for tap in range(taps)
    ]
    spare = -taps * channels % _CHANNEL_MULTIPLE
    x = add_borders(
        net, net.op("Concat", *shifted, axis=1), [(0, 0), (0, spare), *[(0, 0)] * (last - 1)]
    )
    kernel = net.reshape(
        net.transpose(kernel, [0, last, *range(1, last)]), [filters, -1, *window, 1]
    )
    if spare:  # Unlike a Pad, a Concat is folded into the constant.
        kernel = net.op(
            "Concat", kernel, np.zeros((filters, spare, *window, 1), kernel.dtype), axis=1
        )
    pads = [*pads[0][:-1], 0, *pads[1][:-1], 0]
    attrs = {"strides": [*strides, 1], "pads": pads}
    result = Value(net, x.dtype, op.outputs[0].shape)  # ONNX infers none for bfloat16.
    return net.append(replace(op, inputs=[x, kernel, *bias], outputs=[result], attrs=attrs))[0]
