"""The operations on pointers and memory, and the rest of what the language asks of a builder."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from fuzzer.backends.host import Memory
from fuzzer.backends.interface import Execution
from fuzzer.backends.interpreter.arithmetic import Arithmetic
from fuzzer.backends.interpreter.checker import Access, Argument, Checker, Stop
from fuzzer.backends.interpreter.conversions import Conversions
from fuzzer.backends.interpreter.dialect import IS_ASCEND, Handle, handle, numpy_type, plain, semantics, unsigned
from fuzzer.backends.interpreter.folds import Fold
from fuzzer.backends.interpreter.tiles import Tiles
from fuzzer.backends.sites import assertion_fault
from fuzzer.dtypes import Array, bits
from fuzzer.errors import Unsupported

_PAD_ZERO = tl.core.ir.PADDING_OPTION.PAD_ZERO
_ATOMIC_UPDATES: dict[str, Callable[[Array, Array], Array]] = {
    "ADD": np.add,
    "FADD": np.add,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "UMAX": lambda old, new: np.maximum(unsigned(old), unsigned(new)),
    "UMIN": lambda old, new: np.minimum(unsigned(old), unsigned(new)),
    "XCHG": lambda old, new: new,
}


def pointer_type(dtype: Any, origins: tuple[Argument, ...]) -> Any:
    """A pointer's type remembers its tensors, because Triton's interpreter hands types on through every reshaping."""
    remembering = copy.copy(dtype.scalar)
    remembering.origins = origins
    return remembering


def _origins(pointers: Handle) -> tuple[Argument, ...]:
    return getattr(pointers.dtype, "origins", ())


class Block(NamedTuple):
    """A block pointer or a tensor descriptor."""

    base: Handle
    shape: list[Handle]
    strides: list[Handle]
    offsets: list[Handle]
    sizes: list[int]
    padding: Any = None

    def lanes(self, checked: Sequence[int]) -> tuple[Handle, Handle]:
        """Its pointers, and the mask of those that are inside `shape` on the checked axes."""
        positions = np.ix_(*(each.data + np.arange(size) for each, size in zip(self.offsets, self.sizes, strict=True)))
        mask = np.ones(self.sizes, bool)
        for axis in checked:
            mask &= (positions[axis] >= 0) & (positions[axis] < self.shape[axis].data)
        elements = sum(position * stride.data for position, stride in zip(positions, self.strides, strict=True))
        addresses = self.base.data + elements * numpy_type(self.base.get_element_ty()).itemsize
        return TensorHandle(addresses, self.base.dtype), TensorHandle(mask, tl.int1)


class Builder(Arithmetic, Conversions, Tiles, InterpreterBuilder):  # type: ignore[misc]
    def __init__(self, memory: Memory, execution: Execution, options: Any) -> None:
        super().__init__()
        self.options = options
        self.codegen_fns["min_dot_size"] = lambda left, right: (1, 1, 1)
        self.module_map: dict[str, Any] = {}
        self.semantic: Any = semantics(self)
        self.walker: Any = None  # That of the innermost function.
        self.open_fold: Fold | None = None  # Set while the language asks for its combining function.
        self.checker: Checker = Checker(memory, execution, lambda: self.walker.site())

    def __getattr__(self, name: str) -> NoReturn:
        raise Unsupported(f"the interpreter has no {name.removeprefix('create_')}")

    def _no_effect(self, *arguments: object) -> None:
        """A hint, a barrier within one program, or bookkeeping for IR that is never built."""

    create_assume = create_reduce_ret = create_scan_ret = _no_effect
    get_unit_attr = get_bool_attr = get_int32_attr = get_i64_array_attr = _no_effect
    get_insertion_point = restore_insertion_point = get_loc = set_loc = _no_effect

    def create_custom_op_for_inter_core_sync(self, operation: str, scope: str, event: int) -> None:
        if operation == "sync_block_all" and np.prod(self.grid_dim) > 1:
            raise Unsupported("a barrier across programs needs them to run at once")

    def create_reduce(self, operands: list[Handle], axis: int) -> Fold:
        return Fold(operands, plain(axis), scan=False)

    def create_scan(self, operands: list[Handle], axis: int, reverse: bool) -> Fold:
        return Fold(operands, plain(axis), scan=True, reverse=bool(reverse))

    def create_block_with_parent(self, fold: Fold, types: object) -> Fold:
        self.open_fold = fold
        return fold

    def create_assert(self, condition: Handle, message: str) -> None:
        if not condition.data.all():
            element = int(condition.data.argmin())
            fault = assertion_fault(self.walker.site(), self.checker.programs[-1], element, message)
            self.checker.execution.report(fault)
            raise Stop

    def create_addptr(self, pointers: Handle, offsets: Handle) -> Handle:
        size = numpy_type(pointers.get_element_ty()).itemsize
        return TensorHandle(pointers.data + offsets.data.astype(np.int64) * size, pointers.dtype)

    def create_bitcast(self, source: Handle, dtype: Any) -> Handle:
        if dtype.scalar.is_ptr():
            return TensorHandle(source.data, pointer_type(dtype, _origins(source)))
        return super().create_bitcast(source, dtype)

    def create_select(self, condition: Handle, left: Handle, right: Handle) -> Handle:
        return _merged(np.where(condition.data, left.data, right.data), left, right)

    def create_join(self, left: Handle, right: Handle) -> Handle:
        return _merged(np.stack([left.data, right.data], -1), left, right)

    def create_cat(self, left: Handle, right: Handle) -> Handle:
        return _merged(np.concatenate([left.data, right.data]), left, right)

    def create_masked_load(
        self, pointers: Handle, mask: Handle, other: Handle | None, cache: Any, eviction: Any, volatile: bool
    ) -> Handle:
        access, active = _access("read", pointers, mask)
        if other is not None:
            values = np.broadcast_to(other.data, active.shape).astype(access.dtype)
        elif IS_ASCEND:  # It passes a zero itself, unless the kernel says `care_padding=False`.
            values = self.checker.poison(active.shape, access.dtype)
        else:
            values = np.zeros(active.shape, access.dtype)
        values[active] = self.checker.load(access, acquires=bool(volatile))
        return TensorHandle(values, pointers.get_element_ty())

    def create_masked_store(self, pointers: Handle, values: Handle, mask: Handle, cache: Any, eviction: Any) -> None:
        access, active = _access("write", pointers, mask)
        self.checker.store(access, _active(values, active))

    def create_atomic_rmw(self, operation: Any, pointers: Handle, values: Handle, mask: Handle, *order: Any) -> Handle:
        combine = _ATOMIC_UPDATES[operation.name]
        return self._atomic(pointers, mask, lambda old, new: combine(old, new).astype(old.dtype), values)

    def create_atomic_cas(self, pointers: Handle, expected: Handle, values: Handle, *order: Any) -> Handle:
        def swap(old: Array, wanted: Array, new: Array) -> Array:
            return np.where(bits(old) == bits(wanted.astype(old.dtype)), new.astype(old.dtype), old)

        return self._atomic(pointers, self.get_int1(True), swap, expected, values)

    def _atomic(self, pointers: Handle, mask: Handle, update: Callable[..., Array], *operands: Handle) -> Handle:
        access, active = _access("atomic", pointers, mask)
        given = [_active(each, active) for each in operands]
        old = np.zeros(active.shape, access.dtype)
        old[active] = self.checker.atomic(
            access, lambda found, lanes: update(found, *(each[lanes] for each in given)), self.walker.uses_result()
        )
        return TensorHandle(old, pointers.get_element_ty())

    def create_make_block_ptr(
        self, base: Handle, shape: list[Handle], strides: list[Handle], offsets: list[Handle], sizes: Any, order: Any
    ) -> Block:
        return Block(base, shape, strides, offsets, [plain(size) for size in sizes])

    def create_advance(self, block: Block, steps: list[Handle]) -> Block:
        moved = [handle(old.data + step.data, old.dtype) for old, step in zip(block.offsets, steps, strict=True)]
        return block._replace(offsets=moved)

    def create_tensor_pointer_load(self, block: Block, checked: Any, padding: Any, *hints: Any) -> Handle:
        fill = np.nan if padding is not None and padding.name == "PAD_NAN" else 0
        other = None if padding is None else handle(np.array([fill]), block.base.get_element_ty())
        return self.create_masked_load(*block.lanes(checked), other, *hints)

    def create_tensor_pointer_store(self, block: Block, values: Handle, checked: Any, *hints: Any) -> None:
        pointers, mask = block.lanes(checked)
        self.create_masked_store(pointers, values, mask, *hints)

    def create_index_select_simd(
        self, base: Handle, index: Handle, axis: int, shape: Any, offsets: Any, sizes: Any, result_shape: Any
    ) -> Handle:
        """Reads a dense tensor at `index` along `axis`. On the others it stops at the tensor's end."""
        lengths, starts = ([int(each.data.flat[0]) for each in group] for group in (shape, offsets))
        ranges = [start + np.arange(plain(size)) for start, size in zip(starts, result_shape, strict=True)]
        positions = np.ix_(*ranges[:axis], index.data.astype(np.int64), *ranges[axis + 1 :])
        elements, mask = np.zeros(1, np.int64), np.ones(1, bool)
        for each, (position, length) in enumerate(zip(positions, lengths, strict=True)):
            elements, mask = elements * length + position, mask & ((position < length) | (each == axis))
        pointers = self.create_addptr(base, handle(elements, tl.int64))
        return self.create_masked_load(pointers, TensorHandle(mask, tl.int1), None, None, None, False)

    def create_make_tensor_descriptor(
        self, base: Handle, shape: list[Handle], strides: list[Handle], sizes: Any, signed: bool, padding: Any = None
    ) -> Block:
        return Block(base, shape, strides, [], [plain(size) for size in sizes], padding or _PAD_ZERO)

    def create_descriptor_load(self, block: Block, offsets: list[Handle], *hints: Any) -> Handle:
        placed = block._replace(offsets=offsets)
        return self.create_tensor_pointer_load(placed, range(len(offsets)), block.padding, *hints, False)

    def create_descriptor_store(self, block: Block, values: Handle, offsets: list[Handle]) -> None:
        self.create_tensor_pointer_store(block._replace(offsets=offsets), values, range(len(offsets)), None, None)


def _merged(data: Array, left: Handle, right: Handle) -> Handle:
    if not left.dtype.is_ptr():
        return TensorHandle(data, left.dtype)
    both = _origins(left) and _origins(right) and tuple(dict.fromkeys(_origins(left) + _origins(right)))
    return TensorHandle(data, pointer_type(left.dtype, both))


def _access(kind: str, pointers: Handle, mask: Handle) -> tuple[Access, Array]:
    active = np.broadcast_to(mask.data, pointers.data.shape).astype(bool, copy=False)
    return Access(kind, pointers.data[active], numpy_type(pointers.get_element_ty()), _origins(pointers)), active


def _active(values: Handle, active: Array) -> Array:
    chosen: Array = np.broadcast_to(values.data, active.shape)[active]
    return chosen
