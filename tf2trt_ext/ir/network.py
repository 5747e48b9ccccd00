"""An ONNX graph as Python objects, which passes can walk and rewrite."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2trt_ext.ir import operators
from tf2trt_ext.ir.errors import Refusal

if TYPE_CHECKING:
    from tf2trt_ext.ir.graph import Node, Shape

    _Method = Callable[["Value", "Operand"], "Value"]


def _operator(emit: Callable[[Value, Value], Value] | str, reflected: bool = False) -> _Method:
    """The method for a function of two Values, or for an ONNX op."""

    def method(self: Value, other: Operand) -> Value:
        if other is None or isinstance(other, str):
            return NotImplemented
        pair: list[Any] = self.net.operands([other, self] if reflected else [self, other])
        return self.net.op(emit, *pair) if isinstance(emit, str) else emit(*pair)

    return method


def _both_ways(emit: Callable[[Value, Value], Value] | str) -> tuple[_Method, _Method]:
    return _operator(emit), _operator(emit, reflected=True)


@dataclass(eq=False, repr=False)
class Value:
    """A tensor in a network. Its rank is always known; a size that is not is None.

    Operators emit ONNX ops, and take Python numbers on either side. That includes `==`, so tell
    Values apart with `is`, or keep them in a set or a dict, which go by identity.
    """

    net: Any  # The Builder that made it, to which its operators emit.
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
    # It is a Where that chooses between a size and an impossible one, to turn a request down.
    is_checked_size: bool = False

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
        raise TypeError(
            "A Value is known only at run time, so Python cannot branch on it, or find it in a "
            "list. Choose with net.where(x == 1, a, b). What is known at conversion is in x.shape "
            "and x.constant, and a size from net.sizes(x) is known if isinstance(size, int). "
            "To tell two Values apart, use `is`."
        )

    def __neg__(self) -> Value:
        return self.net.op("Neg", self)

    def __abs__(self) -> Value:
        return self.net.op("Abs", self)

    def __invert__(self) -> Value:
        return operators.logical("Not", self)

    __add__, __radd__ = _both_ways("Add")
    __sub__, __rsub__ = _both_ways("Sub")
    __mul__, __rmul__ = _both_ways("Mul")
    __truediv__, __rtruediv__ = _both_ways("Div")
    __floordiv__, __rfloordiv__ = _both_ways(operators.floored_quotient)
    __mod__, __rmod__ = _both_ways(operators.floored_remainder)
    __pow__, __rpow__ = _both_ways(operators.power)
    __and__, __rand__ = _both_ways(partial(operators.logical, "And"))
    __or__, __ror__ = _both_ways(partial(operators.logical, "Or"))
    __xor__, __rxor__ = _both_ways(partial(operators.logical, "Xor"))
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __eq__ = _operator(operators.equal)  # type: ignore[assignment]
    __ne__ = _operator(operators.not_equal)  # type: ignore[assignment]
    __hash__ = object.__hash__


Operand = Value | int | float | bool
Size = int | Value  # A Value here is an int64 scalar.


class Hint(enum.Enum):
    """What a converter knows of an op, and ONNX cannot say. Saved networks hold these values."""

    SELDOM_RUNS = "seldom runs"  # A Loop whose condition is usually false from the start.
    DOUBLES = "doubles"  # A Resize that repeats each pixel twice along every spatial axis.
    KEEPS_FLOAT32 = "keeps float32"  # A MatMul that is no layer, and that fewer bits would spoil.


@dataclass(eq=False)
class Op:
    type: str
    inputs: list[Value | None]  # None stands for an optional input that is left out.
    outputs: list[Value]
    attrs: dict[str, Any]
    source: str  # The TensorFlow node that it came from.
    domain: str = ""
    hint: Hint | None = None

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
    # Quirks that its converters did not work around, as their target was free of them.
    assumed_absent: set[str] = field(default_factory=set)

    def all_ops(self) -> Iterator[Op]:
        for op in self.ops:
            for network in op.subnetworks:
                yield from network.all_ops()
            yield op

    def scopes(self) -> list[Network]:
        """Itself, and the bodies of all its loops and conditionals."""
        return [self, *(inner for op in self.all_ops() for inner in op.subnetworks)]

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
