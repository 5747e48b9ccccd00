"""An ONNX graph as Python objects, which passes can walk and rewrite."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2trt_ext.convert.errors import Refusal

if TYPE_CHECKING:
    from tf2trt_ext.convert.builder import Builder
    from tf2trt_ext.graph import Node, Shape


@dataclass(eq=False, repr=False)
class Value:
    """A tensor in a network. Its rank is always known; a size that is not is None.

    Arithmetic and comparison operators emit ONNX ops, and take Python numbers on either side.
    """

    net: Builder
    dtype: np.dtype[Any]
    shape: Shape
    constant: np.ndarray | None = None
    producer: Op | None = None
    # Known at conversion, although computed by ops: a transposed weight, say.
    is_fixed: bool = False
    # For an integer vector of known length, its elements where they are known or already scalars.
    elements: list[int | Value | None] | None = None
    # The TensorFlow node that this value is the result of, with its inputs. Fusions read it.
    origin: tuple[Node, list[Value]] | None = None
    # Why this constant can be read by a converter, but cannot enter the network.
    unusable: str = ""

    __array_ufunc__ = None  # Makes `numpy_scalar * value` come to our operators.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int | None:
        sizes = [size for size in self.shape if size is not None]
        return math.prod(sizes) if len(sizes) == self.rank else None

    def require_constant(self, role: str) -> np.ndarray:
        """The value, or a refusal that says "<role> is not a constant"."""
        if self.constant is None:
            raise Refusal(f"{role} is not a constant")
        return self.constant

    def inputs_if_from(self, *ops: str) -> list[Value]:
        """The inputs of the TensorFlow node behind this value if it is of one of `ops`, or []."""
        return self.origin[1] if self.origin is not None and self.origin[0].op in ops else []

    def __repr__(self) -> str:
        return f"Value({self.dtype}, {self.shape})"

    def __bool__(self) -> bool:
        raise TypeError("A Value is known only at run time; use net.where to choose by it.")

    def __add__(self, other: Operand) -> Value:
        return self.net.op("Add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return self.net.op("Add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return self.net.op("Sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return self.net.op("Sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self.net.op("Mul", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return self.net.op("Mul", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return self.net.op("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.net.op("Div", other, self)

    # For sizes, so that one formula serves ints and Values. It rounds towards zero.
    __floordiv__ = __truediv__
    __rfloordiv__ = __rtruediv__

    def __neg__(self) -> Value:
        return self.net.op("Neg", self)

    def __lt__(self, other: Operand) -> Value:
        return self.net.op("Less", self, other)

    def __le__(self, other: Operand) -> Value:
        return self.net.op("LessOrEqual", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.net.op("Greater", self, other)

    def __ge__(self, other: Operand) -> Value:
        return self.net.op("GreaterOrEqual", self, other)

    def __and__(self, other: Operand) -> Value:
        return self.net.op("And", self, other)

    def __or__(self, other: Operand) -> Value:
        return self.net.op("Or", self, other)

    def __invert__(self) -> Value:
        return self.net.op("Not", self)


Operand = Value | int | float | bool
Size = int | Value  # A Value here is an int64 scalar.


@dataclass(eq=False)
class Op:
    type: str
    inputs: list[Value | None]  # None stands for an optional input that is left out.
    outputs: list[Value]
    attrs: dict[str, Any]
    source: str  # The TensorFlow node that it came from.
    domain: str = ""
    note: str = ""  # The doc_string of its ONNX node.

    @property
    def subnetworks(self) -> list[Network]:
        return [value for value in self.attrs.values() if isinstance(value, Network)]

    def operands(self) -> Iterator[Value]:
        """All that the op reads, its subnetworks' reads from outside included."""
        yield from (value for value in self.inputs if value is not None)
        for network in self.subnetworks:
            yield from network.outputs
            for op in network.ops:
                yield from op.operands()


@dataclass(eq=False)
class Network:
    """Ops in topological order. A subnetwork may use the values of the networks around it."""

    inputs: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def all_ops(self) -> Iterator[Op]:
        for op in self.ops:
            for network in op.subnetworks:
                yield from network.all_ops()
            yield op

    def drop_dead_ops(self) -> None:
        needed, live = set(self.outputs), []
        for op in reversed(self.ops):
            if not needed.isdisjoint(op.outputs):
                live.append(op)
                needed.update(op.operands())
        self.ops = live[::-1]

    def readers(self) -> dict[Value, list[Op | None]]:
        """Who reads each value; None stands for the network's outputs."""
        found: dict[Value, list[Op | None]] = {value: [None] for value in self.outputs}
        for op in self.all_ops():
            direct = [v for v in op.inputs if v is not None]
            for value in direct + [v for inner in op.subnetworks for v in inner.outputs]:
                found.setdefault(value, []).append(op)
        return found
