"""What the ops behind a size, or behind another value, reveal about it."""

import pickle
from collections.abc import Iterator

from tf2trt_ext.ir.dtypes import BFLOAT16, FLOAT16
from tf2trt_ext.ir.network import Network, Op, Size, Value
from tf2trt_ext.ir.op_kinds import ELEMENTWISE, SIZE_ARITHMETIC

Linear = tuple[int, int]  # factor * n + offset.

_KEEPS_ELEMENTS = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_MAX_SIZES = 16
_MAX_COMPARED = 4096  # Elements of two constants that may be equal.


def sources(value: Value) -> Iterator[Value]:
    """The inputs, of the network or of a loop, whose contents reach `value`."""
    seen, pending = set(), [value]
    while pending:
        value = pending.pop()
        if value.is_fixed or value in seen:
            continue
        seen.add(value)
        if value.producer is None:
            yield value
        elif value.producer.type != "Shape":
            pending += value.producer.operands()


def follows_from_shapes(value: Value) -> bool:
    return next(sources(value), None) is None


def is_size_arithmetic(value: Value) -> bool:
    """Whether TensorRT can compute these few integers or booleans on the host, from shapes."""
    seen, pending = set(), [value]
    while pending:
        x = pending.pop()
        if x.dtype.kind not in "ib" or x.size is None or x.size > _MAX_SIZES:
            return False
        if x.is_fixed or x in seen or (x.producer is not None and x.producer.type == "Shape"):
            continue
        if x.producer is None or x.producer.type not in SIZE_ARITHMETIC:
            return False
        seen.add(x)
        pending += x.producer.operands()
    return True


def first_equal_values(network: Network) -> dict[Value, Value]:
    """For each op's result, the first that the same ops compute from the same operands."""
    first: dict[Value, Value] = {}
    by_recipe: dict[object, Value] = {}

    def identity(x: Value | None) -> object:
        if x is not None and x.constant is not None and x.constant.size <= _MAX_COMPARED:
            return x.dtype, x.shape, x.constant.tobytes()
        return None if x is None else id(first.get(x, x))

    for op in network.all_ops():
        if not (op.subnetworks or op.domain):
            recipe = op.type, pickle.dumps(op.attrs), *map(identity, op.inputs)
            for port, value in enumerate(op.outputs):
                first[value] = by_recipe.setdefault((port, recipe), value)
    return first


def same_size(a: Size, b: Size) -> bool:
    """Whether two sizes plainly are one and the same."""
    a, b = uncast(a), uncast(b)
    return a is b if isinstance(a, Value) or isinstance(b, Value) else a == b


def plainly_same_shape(a: Value, b: Value) -> bool:
    """Whether each size is static in both, or comes from the same axis of the same tensors."""
    return a.rank == b.rank and all(
        _size_origins(a, axis) == _size_origins(b, axis) if m is None else m == n
        for axis, m, n in zip(range(-a.rank, 0), a.shape, b.shape, strict=True)
    )


def _size_origins(x: Value, axis: int) -> set[Value]:
    """The tensors from which elementwise ops have handed a size on. `axis` counts from the end."""
    origins, seen, pending = set(), set(), [x]
    while pending:
        if (x := pending.pop()) in seen or x.rank < -axis or x.shape[axis] == 1:
            continue
        seen.add(x)
        if x.producer is not None and x.producer.type in ELEMENTWISE:
            pending += x.producer.operands()
        else:
            origins.add(x)
    return origins


def uncast(size: Size) -> Size:
    """The value behind casts between integer types."""
    while isinstance(size, Value) and size.producer is not None and size.producer.type == "Cast":
        (operand,) = size.producer.operands()
        if operand.dtype.kind != "i":
            break
        size = operand
    return size


def in_terms_of(size: Size, x: Value, axis: int) -> Linear | None:
    """`size` as a linear function of the size of one axis of `x`, if it plainly is one."""
    return (0, size) if isinstance(size, int) else _element(size, 0, x, axis)


def _element(value: Value, index: int, x: Value, axis: int) -> Linear | None:
    if value.dtype.kind != "i" or value.rank > 1 or value.size is None:
        return None
    index = index if value.size > 1 else 0  # Broadcasting.
    if value.constant is not None:
        return 0, int(value.constant.reshape(-1)[index])
    op = value.producer
    if op is None:
        return None
    operands = list(op.operands())
    if op.type == "Shape":
        return (1, 0) if operands[0] is x and index == axis and not op.attrs else None
    if op.type in ("Add", "Sub", "Mul"):
        a, b = (_element(operand, index, x, axis) for operand in operands)
        return None if a is None or b is None else _combine(op.type, a, b)
    source = _moved_from(op, index)
    return None if source is None else _element(*source, x, axis)


def _combine(op_type: str, a: Linear, b: Linear) -> Linear | None:
    if op_type == "Mul":
        return None if a[0] and b[0] else (a[0] * b[1] + a[1] * b[0], a[1] * b[1])
    sign = 1 if op_type == "Add" else -1
    return a[0] + sign * b[0], a[1] + sign * b[1]


def _moved_from(op: Op, index: int) -> tuple[Value, int] | None:
    """The vector and the place from which an op took an element of its result."""
    operands = list(op.operands())
    if op.type in _KEEPS_ELEMENTS:
        return operands[0], index
    if op.type == "Gather" and operands[1].constant is not None and operands[0].size:
        return operands[0], int(operands[1].constant.reshape(-1)[index]) % operands[0].size
    if op.type == "Concat":
        for part in operands:
            if part.size is None:
                break
            if index < part.size:
                return part, index
            index -= part.size
    return None


def was_16_bits(x: Value) -> bool:
    while x.producer is not None and x.producer.type in ("Cast", "Transpose"):
        x = next(x.producer.operands())
    return x.dtype in (FLOAT16, BFLOAT16)
