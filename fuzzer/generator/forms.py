"""Short ways to write the commonest expressions."""

from fuzzer.generator.rules import make
from fuzzer.generator.tree import Expr, Shape, arange, const


def cast(value: Expr, dtype: str) -> Expr:
    return value if value.dtype == dtype else make("cast", value, attrs=(dtype,))


def along(line: Expr, axis: int, rank: int) -> Expr:
    return line if rank == 1 else make("expand", line, attrs=(tuple(each == axis for each in range(rank)),))


def spread(value: Expr, shape: Shape) -> Expr:
    if value.shape == shape:
        return value
    return make("broadcast" if value.shape else "full", value, attrs=(shape,))


def row_major(shape: Shape) -> Expr:
    """The position of each lane."""
    total, stride = None, 1
    for axis in reversed(range(len(shape))):
        term = along(arange(shape[axis]), axis, len(shape))
        term = make("*", term, const(stride)) if stride > 1 else term
        total, stride = make("+", term, total) if total else term, stride * shape[axis]
    return total or const(0)


def offset(pointer: Expr, by: Expr) -> Expr:
    return pointer if by == const(0) else make("offset", pointer, by, attrs=("+",))
