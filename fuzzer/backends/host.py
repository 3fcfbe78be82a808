"""What the emulator and the interpreter share: the stand-in device, and which of its memory a kernel may touch."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from fuzzer.backends import poison, standin
from fuzzer.backends.diagnosis import diagnose
from fuzzer.backends.interface import Call, Execution, Settings
from fuzzer.backends.launches import recording
from fuzzer.backends.standin import allocator, generators
from fuzzer.backends.standin.huge import LauncherBudget
from fuzzer.backends.views import View as View
from fuzzer.backends.views import covering, is_backed
from fuzzer.cases.budget import OutOfReach
from fuzzer.cases.case import Alias, TensorData
from fuzzer.cases.storage import TORCH_DTYPES, image_of, to_numpy
from fuzzer.cases.transfers import copy_to_host, default_device, map_tensors
from fuzzer.dtypes import DTYPES
from fuzzer.errors import Unsupported
from fuzzer.faults import Kind


class Bounds(NamedTuple):
    """What a kernel may touch through one pointer argument."""

    readable: View
    writable: View
    input_name: str | None  # The drawn input that owns this memory; None for the launcher's own.
    read_only: bool  # A store that changes it is a lead for `input-modified`.


@dataclass
class Memory:
    """The drawn inputs of one call. With none, every tensor counts as the launcher's own."""

    poison: int = poison.POISONS[0]
    _inputs: dict[int, Bounds] = field(default_factory=dict)  # By the address of the storage.

    def add_input(self, name: str, tensor: torch.Tensor, read_only: bool) -> None:
        if 0 not in (view := View.of(tensor)).shape and is_backed(tensor):
            self._inputs[tensor.untyped_storage().data_ptr()] = Bounds(view, view, name, read_only)

    @property
    def inputs(self) -> list[Bounds]:
        """For pointers that reach a kernel as integers."""
        return list(self._inputs.values())

    def bounds(self, tensor: torch.Tensor, arguments: Sequence[torch.Tensor]) -> Bounds:
        """The bounds for `tensor`, one of a launch's tensor `arguments`.

        Through any view of a drawn input, a kernel may touch that input's elements and nothing between or beside them.
        A launcher's own buffer may be read whole, but is written only within the views of it that were passed.
        """
        storage = tensor.untyped_storage()
        address = storage.data_ptr()
        if drawn := self._inputs.get(address):
            return drawn
        view = View.of(tensor)
        whole = View(address, view.itemsize, (storage.nbytes() // view.itemsize,), (1,))
        if tensor.numel() == whole.shape[0] and tensor.is_contiguous():
            return Bounds(whole, whole, None, False)
        passed = [tensor, *(other for other in arguments if other.untyped_storage().data_ptr() == address)]
        if not all(map(is_backed, passed)):
            return Bounds(whole, whole, None, False)
        views = {View.of(each) for each in passed if each.numel()}
        return Bounds(whole, covering(views) if views - {view} else view, None, False)


def pointer(place: int, value: Any) -> tuple[int, torch.Tensor]:
    """The address that a kernel's argument stands for, and a tensor of the memory that it may touch from there.

    As in Triton, anything with `data_ptr()` is a pointer. Host memory is refused in the words of triton-ascend, whose
    later releases check. 3.2.0 hands the address to the card.
    """
    address = value.data_ptr() if hasattr(value, "data_ptr") else operator.index(value or 0)
    # `triton.reinterpret` wraps a view. Any other object says nothing of the view that it came from.
    tensor = value.base if type(value).__name__ == "TensorWrapper" else value
    if isinstance(tensor, torch.Tensor) and allocator.is_npu(tensor):
        return address, tensor
    if not address:
        return address, torch.zeros(0, device="cpu")
    # One that ends at the address will do only if none starts there.
    around = [each for each in allocator.allocations() if 0 <= address - each.data_ptr() <= each.nbytes()]
    if not around:
        raise ValueError(f"Pointer argument (at {place}) cannot be accessed from Triton (cpu tensor?)")
    storage, dtype = max(around, key=lambda each: each.data_ptr()), getattr(value, "dtype", None)
    fits = isinstance(dtype, torch.dtype) and not storage.nbytes() % dtype.itemsize
    return address, allocator.whole(storage, dtype if dtype and fits else torch.uint8)


class HostBackend(ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        standin.install(settings.soc, settings.as_gpu)

    @abstractmethod
    def environment(self) -> dict[str, str]: ...

    @abstractmethod
    def checking(self, memory: Memory, execution: Execution) -> AbstractContextManager[None]:
        """Holds the launches made within the block to `memory`, and adds what they show to `execution`.

        To stop a launcher, as after a hang, add the fault and raise a BaseException that this block swallows.
        """

    def execute(self, call: Call) -> Execution:
        execution = Execution()
        try:
            self._execute(call, execution)
        except Unsupported:
            if not _may_be_stuck_on_poison(call, execution):
                raise
        return self.execute(replace(call, poison=0)) if _may_be_stuck_on_poison(call, execution) else execution

    def repeat_on_device(self, reference: Callable[[], object]) -> None:
        if allocator.redirected.is_set():
            with allocator.poisoned(0), suppress(Exception, Unsupported):
                reference()
            allocator.redirected.clear()

    def _execute(self, call: Call, execution: Execution) -> None:
        memory = Memory(call.poison)
        inputs = _upload(call, memory, execution)
        storages = {name: inputs[name].untyped_storage() for name in call.writable if name in execution.after}
        generators.default.manual_seed(torch.initial_seed())
        with (
            recording(call, self.settings, execution),
            self.checking(memory, execution),
            allocator.poisoned(call.poison),
            default_device(),
        ):
            try:
                with LauncherBudget(execution) if call.is_large else nullcontext():
                    execution.result = call.launcher(inputs)
                execution.completed = True
            except OutOfReach as reason:
                execution.leave_out(str(reason))
            except (Exception, SystemExit) as error:
                if isinstance(error, AttributeError) and getattr(error.obj, "__name__", "").startswith("torch_npu"):
                    raise Unsupported(f"without a card, there is no torch_npu attribute '{error.name}'") from None
                execution.faults.append(diagnose(error))
        for name, storage in storages.items():  # As after `x.data = new`.
            if inputs[name].untyped_storage() is not storage and inputs[name].shape == execution.after[name].shape:
                execution.after[name] = to_numpy(allocator.on_host(inputs[name])).astype(execution.after[name].dtype)
        execution.result = map_tensors(allocator.on_host, execution.result)


def _upload(call: Call, memory: Memory, execution: Execution) -> dict[str, Any]:
    """The inputs on the device. `execution.after` gets views of them now, since a launcher may reshape its own."""
    inputs: dict[str, Any] = {}
    for name, value in call.inputs.items():
        if isinstance(value, TensorData):
            flat, execution.after[name] = image_of(value, call.poison)
            storage, dtype = allocator.adopt(flat.untyped_storage()), TORCH_DTYPES[value.values.dtype]
            inputs[name] = allocator.over(storage, dtype, value.offset, value.shape, value.strides)
            memory.add_input(name, inputs[name], read_only=name not in call.writable)
        elif isinstance(value, Alias):
            storage, dtype = inputs[value.base].untyped_storage(), TORCH_DTYPES[DTYPES[value.dtype]]
            inputs[name] = allocator.over(storage, dtype, value.offset, value.shape, value.strides)
            execution.after[name] = to_numpy(allocator.on_host(inputs[name]))
        else:
            inputs[name] = map_tensors(lambda tensor: allocator.from_host(copy_to_host(tensor)), value)
    return inputs


def _may_be_stuck_on_poison(call: Call, execution: Execution) -> bool:
    """A loop whose bound came from a bad read is no second fault, and ends when that reads as zero."""
    if execution.completed or not call.poison:
        return False
    has_overread = any(
        each.kind is Kind.OUT_OF_BOUNDS and each.details.get("access") == "read" for each in execution.faults
    )
    return has_overread and all(each.kind in (Kind.OUT_OF_BOUNDS, Kind.RACE, Kind.HANG) for each in execution.faults)
