"""What a converter writes to."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from tf2trt_ext.ir import folding, inference
from tf2trt_ext.ir.dtypes import BOOL, INT32, INT64, carrier_of
from tf2trt_ext.ir.errors import Refusal
from tf2trt_ext.ir.graph import Shape
from tf2trt_ext.ir.network import Network, Op, Operand, Size, Value
from tf2trt_ext.ir.options import Options

PLUGIN_DOMAIN = "trt.plugins"
# Larger constants keep their ops, so that a weight is stored once, in TensorFlow's own layout.
_MAX_FOLDED_ELEMENTS = 4096

Input = Operand | Sequence[Size] | np.ndarray | None


class Builder:
    """Emits ONNX ops of opset 20, and folds those whose result is already known."""

    def __init__(self, options: Options = Options()) -> None:  # noqa: B008 - it is frozen.
        self.options = options
        self.network = Network()
        self.source = ""  # The TensorFlow node being converted.
        self._scopes = [self.network]
        # What a request must meet, each with its TensorFlow node. See convert/ops/assertions.py.
        self.assertions: list[list[tuple[str, Value]]] = [[]]  # One list for each open body.
        self.size_assertions: list[tuple[str, Value]] = []

    def has_quirk(self, name: str) -> bool:
        """Ask only where the answer changes the network, which then records what it relies on."""
        if self.options.target.has(name):
            return True
        self.network.assumed_absent.add(name)
        return False

    # Ops

    def op(self, op_type: str, *inputs: Input, rank: int | None = None, **attrs: Any) -> Value:
        """Emits an op with one output.

        A Python number takes the type of the op's other operands; a list becomes an int64 vector;
        None leaves an optional input out. Give `rank` where ONNX cannot infer it.
        """
        return self.ops(op_type, 1, *inputs, rank=rank, **attrs)[0]

    def ops(
        self, op_type: str, count: int, *inputs: Input, rank: int | None = None, **attrs: Any
    ) -> list[Value]:
        """Like `op`, for an op with `count` outputs."""
        values = self.operands(inputs, first_typed=int(op_type == "Where"))
        known = [v.constant for v in values if v is not None and v.constant is not None]
        foldable = op_type in folding.FOLDABLE_OPS
        if foldable and len(known) == len(values) and all(map(_is_small, known)):
            return [self.constant(folding.compute(op_type, known, attrs))]
        outputs = []
        for dtype, shape in inference.infer(op_type, values, attrs, count):
            if shape is None and rank is None:
                raise Refusal(f"the rank of the result of ONNX's {op_type} is unknown")
            outputs.append(Value(self, dtype, (None,) * (rank or 0) if shape is None else shape))
        return self.append(Op(op_type, values, outputs, attrs, self.source))

    def append(self, op: Op) -> list[Value]:
        """Adds a finished op."""
        fixed = op.type in folding.FOLDABLE_OPS and all(v.is_fixed for v in op.operands())
        for value in op.outputs:
            value.producer, value.is_fixed = op, fixed
        self._scopes[0 if fixed else -1].ops.append(op)
        return op.outputs

    def plugin(
        self,
        name: str,
        inputs: Sequence[Value],
        outputs: Sequence[tuple[DTypeLike, Shape]],
        fields: dict[str, Any] | None = None,
        *,
        version: str = "1",
        namespace: str = "",
    ) -> list[Value]:
        """Emits a TensorRT plugin node, given each output's type and shape."""
        if self.has_quirk("no_plugins"):
            raise Refusal(f"it needs the plugin {name!r}, and TensorRT-RTX has no plugins")
        attrs = {**(fields or {}), "plugin_version": version, "plugin_namespace": namespace}
        results = [Value(self, np.dtype(dtype), tuple(shape)) for dtype, shape in outputs]
        operands: list[Value | None] = list(map(_without_carrier, inputs))
        return self.append(Op(name, operands, results, attrs, self.source, PLUGIN_DOMAIN))

    def operands(self, inputs: Sequence[Input], first_typed: int = 0) -> list[Value | None]:
        """The inputs as Values. Numbers take the type of the first tensor from `first_typed` on."""
        typed = inputs[first_typed:]
        dtype = next((x.dtype for x in typed if isinstance(x, Value | np.ndarray)), None)
        values: list[Value | None] = []
        for x in inputs:
            if isinstance(x, np.ndarray):
                x = self.constant(x)
            elif isinstance(x, Sequence):
                x = self.vector(x)
            elif x is not None and not isinstance(x, Value):
                _require_type_to_hold(dtype, x)
                x = self.constant(x, dtype)
            if x is not None and x.unusable:
                raise Refusal(x.unusable)
            values.append(x)
        return values

    # Values

    def input(self, dtype: DTypeLike, shape: Shape) -> Value:
        """Adds an input to the network, or to the subnetwork that is open."""
        self._scopes[-1].inputs.append(Value(self, np.dtype(dtype), shape))
        return self._scopes[-1].inputs[-1]

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(value, dtype)
        return Value(self, array.dtype, array.shape, array, is_fixed=True)

    def evaluate(self, value: Value) -> np.ndarray:
        """The contents of a value that `is_fixed`."""
        if value.constant is not None or value.producer is None:
            return value.require_constant("an operand")
        op = value.producer
        return folding.compute(op.type, [self.evaluate(v) for v in op.operands()], op.attrs)

    def carrier(self, dtype: tf.DType) -> np.dtype[Any]:
        """The type that carries a TensorFlow type inside an engine: int32 for uint8, say."""
        return carrier_of(dtype, self.options)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        target = np.dtype(dtype)
        if x.dtype == target:
            return x
        result = self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(target))
        if x.elements is not None and target.kind == "i" and result.constant is None:
            # A narrowing cast may wrap, which sizes never do but data can.
            keeps = x.dtype.itemsize <= target.itemsize or _holds_sizes(x)
            result.elements = list(x.elements) if keeps else None
        return result

    def where(self, condition: Value | bool, x: Operand, y: Operand) -> Any:
        """`x` or `y` at once if the condition is a Python bool, and otherwise a Where."""
        if not isinstance(condition, Value):
            return x if condition else y
        if not any(isinstance(v, Value) and v.dtype == BOOL for v in (x, y)):
            return self.op("Where", condition, x, y)
        # ONNX Runtime has no Where for bool, and TensorRT-RTX rejects `x & False` and `x | True`.
        if (known := _known_truth(y)) is not None:
            return ~condition | x if known else condition & x
        if (known := _known_truth(x)) is not None:
            return condition | y if known else ~condition & y
        return (condition & x) | (~condition & y)

    def maximum(self, a: Operand, b: Operand) -> Any:
        """Like `minimum`, it gives a Python number if both operands are."""
        return self.op("Max", a, b) if isinstance(a, Value) or isinstance(b, Value) else max(a, b)

    def minimum(self, a: Operand, b: Operand) -> Any:
        return self.op("Min", a, b) if isinstance(a, Value) or isinstance(b, Value) else min(a, b)

    # Sizes: a Python int where known, and otherwise an int64 scalar

    def sizes(self, x: Value) -> list[Size]:
        """The size of each axis."""
        if x.size is not None:
            return [size or 0 for size in x.shape]
        shape = self.op("Shape", x)
        shape.elements = list(x.shape)
        return self.elements(shape)

    def elements(self, vector: Value) -> list[Size]:
        """The elements of an integer scalar, or of a vector of known length, as sizes."""
        if vector.constant is not None:
            return [int(n) for n in vector.constant.reshape(-1)]
        if vector.rank == 0:
            known = vector.elements[0] if vector.elements else None
            return [self.cast(vector, INT64) if known is None else known]
        if vector.rank != 1 or vector.size is None:
            raise Refusal("the length of a shape operand is not known at conversion")
        wide = self.cast(vector, INT64)
        return [
            self.op("Gather", wide, np.array(i, INT64)) if known is None else known
            for i, known in enumerate(vector.elements or [None] * vector.size)
        ]

    def vector(self, sizes: Sequence[Size]) -> Value:
        """An int64 vector of sizes."""
        known = [self.elements(n)[0] if isinstance(n, Value) else int(n) for n in sizes]
        if not any(isinstance(n, Value) for n in known):
            return self.constant(np.array(known, INT64))
        parts = [self.unsqueeze(n, [0]) if isinstance(n, Value) else [n] for n in known]
        result = self.op("Concat", *parts, axis=0)
        result.elements = list(known)
        return result

    # Moving data

    def reshape(self, x: Value, sizes: Sequence[Size]) -> Value:
        """As in TensorFlow: one size may be -1, and 0 means empty."""
        target = self.vector(sizes)
        if target.constant is not None and x.shape == tuple(target.constant):
            return x
        result = self.op("Reshape", x, target, rank=len(sizes), allowzero=1)
        return self.refine(result, [n if isinstance(n, int) and n >= 0 else None for n in sizes])

    def expand(self, x: Value, sizes: Sequence[Size]) -> Value:
        """Broadcasts `x` against a shape."""
        result = self.op("Expand", x, sizes, rank=max(x.rank, len(sizes)))
        known = [n if isinstance(n, int) and n != 1 else None for n in sizes]
        return self.refine(result, [None] * (result.rank - len(sizes)) + known)

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        order = [int(axis) % x.rank for axis in perm]
        return x if order == sorted(order) else self.op("Transpose", x, perm=order)

    def unsqueeze(self, x: Value, axes: Sequence[int]) -> Value:
        return self.op("Unsqueeze", x, list(axes)) if len(axes) else x

    def squeeze(self, x: Value, axes: Sequence[int]) -> Value:
        return self.op("Squeeze", x, list(axes)) if len(axes) else x

    def refine(self, x: Value, shape: Sequence[int | None]) -> Value:
        """Notes sizes that ONNX could not infer. It emits nothing."""
        x.shape = tuple(b if a is None else a for a, b in zip(x.shape, shape, strict=True))
        return x

    # Control flow

    @property
    def open_network(self) -> Network:
        """The network that new ops go to."""
        return self._scopes[-1]

    @contextlib.contextmanager
    def subnetwork(self) -> Iterator[Network]:
        """Until the block ends, ops and inputs go to a new network. Set its `outputs` inside."""
        self._scopes.append(Network())
        try:
            yield self._scopes[-1]
            self._scopes[-1].drop_dead_ops()
        finally:
            self._scopes.pop()

    def loop(
        self,
        trip_count: Size | None,
        condition: Value | None,
        state: Sequence[Value],
        step: Callable[[Value, list[Value]], tuple[Value | None, Sequence[Value], Sequence[Value]]],
    ) -> tuple[list[Value], list[Value]]:
        """Emits a Loop, and returns its last state and what it collected, stacked on a new axis 0.

        `step(index, state)` returns whether to go on (None in a loop without `condition`), the next
        state, of unchanged shapes, and the values to collect. Without a `trip_count` there is no
        index that TensorRT can read.
        """
        with self.subnetwork() as body:
            index, _ = self.input(INT64, ()), self.input(BOOL, ())
            go_on, following, collected = step(index, [self.input(v.dtype, v.shape) for v in state])
            body.outputs = [self.constant(True) if go_on is None else go_on, *following, *collected]
        steps = trip_count if isinstance(trip_count, int) and condition is None else None
        outputs = [Value(self, v.dtype, v.shape) for v in state]
        outputs += [Value(self, v.dtype, (steps, *v.shape)) for v in collected]
        count = self.constant(trip_count, INT64) if isinstance(trip_count, int) else trip_count
        # Given any condition, even a constant one, TensorRT's parser tests it in every step.
        inputs = [count, condition, *state]
        self.append(Op("Loop", inputs, outputs, {"body": body}, self.source))
        return outputs[: len(state)], outputs[len(state) :]

    def conditional(
        self,
        condition: Value,
        if_true: Callable[[], Sequence[Value]],
        if_false: Callable[[], Sequence[Value]],
    ) -> list[Value]:
        """Emits an If."""
        branches = {}
        for key, emit in (("then_branch", if_true), ("else_branch", if_false)):
            with self.subnetwork() as branches[key]:
                branches[key].outputs = list(emit())
        outputs = []
        for a, b in zip(*(branch.outputs for branch in branches.values()), strict=True):
            if a.rank != b.rank:
                raise Refusal("its branches give results of different ranks")
            shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True))
            outputs.append(Value(self, a.dtype, shape))
        return self.append(Op("If", [condition], outputs, branches, self.source))


def matrix_transpose(net: Builder, x: Value) -> Value:
    """Swaps the last two axes."""
    return net.transpose(x, [*range(x.rank - 2), -1, -2])


def _known_truth(x: Operand) -> bool | None:
    """Of a constant scalar."""
    if not isinstance(x, Value):
        return bool(x)
    return None if x.constant is None or x.rank else bool(x.constant)


def _without_carrier(x: Value) -> Value:
    """The 8-bit tensor itself, if `x` is one cast to int32 and back."""
    origin = x
    for dtype in (INT32, x.dtype):
        cast = origin.producer
        if cast is None or cast.type != "Cast" or next(cast.operands()).dtype != dtype:
            return x
        origin = next(cast.operands())
    return origin if x.dtype in (np.int8, np.uint8) else x


def _require_type_to_hold(dtype: np.dtype[Any] | None, number: float) -> None:
    kind = "" if dtype is None else dtype.kind
    if (kind in ("i", "u") and not float(number).is_integer()) or (
        kind == "b" and number not in (0, 1)
    ):
        raise TypeError(
            f"{number} would take the other operand's type, {dtype}, which cannot hold it. "
            'Cast that operand first, as with net.cast(x, "float32").'
        )


def _is_small(array: np.ndarray) -> bool:
    return array.size <= _MAX_FOLDED_ELEMENTS


def _holds_sizes(vector: Value) -> bool:
    """Whether every element is a small number or the size of an axis."""
    return all(
        abs(n) < 2**31 if isinstance(n, int) else n is not None and is_axis_size(n)
        for n in vector.elements or []
    )


def is_axis_size(size: Value) -> bool:
    gather = size.producer
    shape = gather.inputs[0] if gather is not None and gather.type == "Gather" else None
    return shape is not None and shape.producer is not None and shape.producer.type == "Shape"
