"""Gives a tensor the kinds of layout that the calls showed, and no other."""

from collections import Counter
from dataclasses import dataclass

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.combinations import Combinations
from fuzzer.drafting.inference.sheet import Sheet
from fuzzer.drafting.records import TensorSeen


@dataclass
class Layout:
    keyword: str = ""  # Of its spec.
    code: str = "{}"  # Lays out the drawn tensor, if no keyword says it.
    guess: str = ""


def _order(tensor: TensorSeen) -> tuple[int, ...]:
    """From the outermost axis. Those of one element stay where they are."""
    long = [axis for axis, size in enumerate(tensor.shape) if size > 1 and tensor.strides[axis]]
    moved = dict(zip(long, sorted(long, key=lambda axis: -tensor.strides[axis]), strict=True))
    return tuple(moved.get(axis, axis) for axis in range(len(tensor.shape)))


def _gaps(tensor: TensorSeen) -> set[int]:
    """The axes, from the end, whose stride is not the extent of those after them."""
    gaps, extent = set(), 1
    for axis in range(-1, -len(tensor.shape) - 1, -1):
        if tensor.shape[axis] > 1:
            gaps |= {axis} if tensor.strides[axis] != extent else set()
            extent = tensor.strides[axis] * tensor.shape[axis]
    return gaps if all(tensor.shape) else set()


def is_never_dense(column: Column) -> bool:
    return bool(column.tensors) and all(map(_gaps, column.tensors.values()))


class Layouts:
    def __init__(self, sheet: Sheet, table: Combinations) -> None:
        self._sheet, self._table = sheet, table
        self._gap = ""

    def of(self, column: Column, others: list[Column]) -> Layout:
        seen, name = list(column.tensors.values()), column.name
        ranks, gaps = {len(each.shape) for each in seen}, set().union(*map(_gaps, seen))
        if not gaps:
            return Layout()
        moved = [order for order in map(_order, seen) if list(order) != sorted(order)]
        if moved and len(ranks) == 1:
            return self._permuted(column, Counter(moved).most_common(1)[0][0])
        is_broadcast = any(
            n > 1 and not step for each in seen for n, step in zip(each.shape, each.strides, strict=True)
        )
        shares_strides = any(each is not column and _strides(each) == _strides(column) for each in others)
        if ranks <= {1} or (ranks <= {1, 2} and -1 not in gaps and not shares_strides):
            unless_none = f"{name} is None or " * (None in column.values)
            self._sheet.assumptions += [f"({unless_none}0 not in {name}.stride())"] * (not is_broadcast)
            return Layout("any" if -1 in gaps else "rows", guess=f"{name} may have gaps, as in some calls.")
        if moved or is_broadcast or min(gaps) < -min(ranks):
            return Layout()
        if not self._gap:
            self._gap = self._sheet.name("gap")
            self._sheet.drawn(self._gap, "Choice(0, 1, 16)")
        axis = max(gaps) + 1  # The gap follows this axis and those after it.
        flat = f"{{0}}.flatten({axis})" if axis else "{0}[..., None]"
        padded = f"torch.nn.functional.pad({flat}, (0, {self._gap}))"
        code = f"{padded}[..., : {flat}.shape[-1]].view({{0}}.shape)" if axis else f"{padded}[..., 0]"
        return Layout(code=code, guess=f"{name} may have gaps along axis {axis - 1}, as in some calls.")

    def _permuted(self, column: Column, order: tuple[int, ...]) -> Layout:
        back = tuple(order.index(axis) for axis in range(len(order)))
        code = f"{{0}}.permute{order}.contiguous().permute{back}"
        flags = [isinstance(each, TensorSeen) and _order(each) == order for each in column.values]
        if not all(flags[index] or not _is_telling(each) for index, each in column.tensors.items()):
            flag = self._sheet.name(f"{column.name}_is_transposed")
            self._table.add(flag, flags)
            code = f"({code} if {flag} else {{0}})"
        return Layout(code=code, guess=f"{column.name} may be transposed, as it was seen.")


def _is_telling(tensor: TensorSeen) -> bool:
    return sum(size > 1 for size in tensor.shape) > 1


def _strides(column: Column) -> dict[int, tuple[int, ...]]:
    return {index: tensor.strides for index, tensor in column.tensors.items()}
