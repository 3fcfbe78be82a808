"""What `npu` and `cuda` share: upload, launch, wait, download, and check the poison."""

import base64
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch

from fuzzer.backends import launches, poison, toolchain
from fuzzer.backends.device.buffers import HugeBuffer, InputBuffer
from fuzzer.backends.device.guards import Guards
from fuzzer.backends.diagnosis import diagnose
from fuzzer.backends.error_texts import is_out_of_memory
from fuzzer.backends.interface import Call, Execution, Settings
from fuzzer.cases.budget import exceeds_budget, is_huge
from fuzzer.cases.case import Alias, TensorData
from fuzzer.cases.storage import all_values
from fuzzer.cases.transfers import default_device, map_tensors
from fuzzer.errors import BackendUnavailable, Unsupported
from fuzzer.faults import Fault, Kind

# torch keeps what a huge stride took, which other workers on the card would then lack.
MOST_IDLE_BYTES = 1 << 30
# Values that fit an int32 and that unwritten host memory will not hold by chance.
_PULSE_BASE, _PULSES = 0x5A3C0000, 1 << 24
_NO_ROOM = "the card has no room for the case"
_SILENT_QUEUE = Fault(
    Kind.CRASH,
    "device: queue stopped",
    "the card no longer runs what is queued; the launcher may have caught and dropped its error",
    fatal=True,
)


class DeviceBackend(ABC):
    """A card of the type that `settings.name` names: torch has a module and a device of that name."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.api = getattr(torch, settings.name)
        self._device = torch.device(settings.name, settings.device)
        self._is_broken = False
        self._pulse = 0
        count = self.api.device_count()
        if not 0 <= settings.device < count:
            raise BackendUnavailable(f"there is no {settings.name} device {settings.device}: {count} are visible")
        try:
            self._start()
        except (RuntimeError, OSError, ValueError) as error:
            raise BackendUnavailable(f"cannot start {self._device}: {error}. Try `npufuzz doctor`.") from error

    @abstractmethod
    def prepare(self) -> None:
        """Sets the card's modes, once it is the current one."""

    @abstractmethod
    def versions(self) -> dict[str, str]:
        """The pieces of this toolchain beside torch. Compiled kernels are kept apart for each set of values."""

    @abstractmethod
    def admit(self, name: str, data: TensorData) -> None:
        """Raises `Unsupported` for an input that this card cannot take."""

    def environment(self) -> dict[str, str]:
        return {"device": self.api.get_device_name(self._device.index), "torch": torch.__version__, **self.versions()}

    def repeat_on_device(self, reference: Callable[[], object]) -> None:  # noqa: B027
        """A card serves every request itself."""

    def execute(self, call: Call) -> Execution:
        if self._is_broken:
            raise Unsupported("the card has faulted, and only a new process can use it again")
        execution = Execution()
        try:
            self._run(call, execution)
        except RuntimeError as error:  # From a copy or the wait: the launcher's own errors are faults already.
            if is_out_of_memory(str(error)):
                raise Unsupported(_NO_ROOM) from None
            execution.faults.append(_fatal(diagnose(error)))
        execution.faults = _most_telling(execution.faults)
        self._is_broken = any(fault.fatal for fault in execution.faults)
        execution.completed &= not self._is_broken
        if not self._is_broken and self.api.memory_reserved() > MOST_IDLE_BYTES:
            self.api.empty_cache()
        return execution

    def _start(self) -> None:
        from triton.runtime import driver

        self.api.set_device(self._device.index)
        self.prepare()
        cache = toolchain.compile_cache(self.settings.name, *self.environment().values(), root=self.settings.cache)
        os.environ["TRITON_CACHE_DIR"] = str(cache)
        # The driver builds its helpers on first use, which no case should be timed for.
        driver.active.get_current_target()
        self._beacon = torch.zeros(1, dtype=torch.int32, device=self._device)

    def _run(self, call: Call, execution: Execution) -> None:
        tensors = {name: data for name, data in call.inputs.items() if isinstance(data, TensorData)}
        buffers = [self._upload(name, data, call) for name, data in tensors.items()]
        views = {name: view for buffer in buffers for name, view in buffer.views().items()}
        others = {name: each for name, each in call.inputs.items() if name not in views}
        inputs = {**call.inputs, **map_tensors(lambda tensor: tensor.to(self._device), others), **views}
        self.api.manual_seed_all(torch.initial_seed())
        guards = Guards(self._device.type, call.poison)
        allocations = poison.Allocations(call.poison, guard=guards.guard)
        with launches.recording(call, self.settings, execution) as kernels, allocations.watching():
            texts = execution.artifacts
            execution.artifacts = lambda: texts() | _binaries(kernels)
            with default_device():
                result = self._launch(call, inputs, execution)
        if any(fault.fatal for fault in execution.faults):
            return
        self.api.synchronize()
        if not self._queue_is_alive():
            execution.faults.append(_SILENT_QUEUE)
            return
        execution.result = map_tensors(
            lambda tensor: tensor.detach() if is_huge(tensor) else tensor.detach().cpu(), result
        )
        for buffer in buffers:
            values, fault = buffer.download()
            execution.after |= values
            execution.faults += filter(None, [fault])
        execution.faults += guards.stray_writes()

    def _upload(self, name: str, data: TensorData, call: Call) -> InputBuffer | HugeBuffer:
        self.admit(name, data)
        aliases = {key: each for key, each in call.inputs.items() if isinstance(each, Alias) and each.base == name}
        if exceeds_budget(data.size):
            return HugeBuffer(name, data, aliases, self._device)
        data = TensorData.dense(all_values(data)) if data.repeated_to else data
        return InputBuffer(name, data, aliases, call.poison, self._device)

    def _launch(self, call: Call, inputs: dict[str, Any], execution: Execution) -> object:
        try:
            result = call.launcher(inputs)
        except (Exception, SystemExit) as error:
            if is_out_of_memory(str(error)):
                self.api.synchronize()  # A fault of its earlier launches belongs to this case.
                raise Unsupported(_NO_ROOM) from None
            execution.faults.append(diagnose(error))
            return None
        execution.completed = True
        return result

    def _queue_is_alive(self) -> bool:
        """torch_npu raises a queue's error once. If the launcher swallowed it, all later work is dropped unheard."""
        self._pulse = self._pulse % _PULSES + 1
        return bool(self._beacon.fill_(_PULSE_BASE + self._pulse).cpu().item() == _PULSE_BASE + self._pulse)


def _fatal(fault: Fault) -> Fault:
    """An error of the card's that we have no name for is a crash all the same."""
    if fault.fatal:
        return fault
    return Fault(Kind.CRASH, f"device: {fault.signature}", fault.summary, artifacts=fault.artifacts, fatal=True)


def _most_telling(faults: list[Fault]) -> list[Fault]:
    """One fault per signature. After a device fault, whatever else the launcher met may be its effect."""
    fatal = [fault for fault in faults if fault.fatal]
    return fatal[:1] or list({fault.signature: fault for fault in faults}.values())


def _binaries(kernels: list[Any]) -> dict[str, str]:
    """The Ascend compiler is reported to give different binaries for one input, so the ones that ran are kept."""
    texts = {}
    for name in ("npubin", "cubin"):
        if binaries := [kernel.asm[name] for kernel in kernels if name in kernel.asm]:
            texts[f"{name}.sha256"] = "\n".join(hashlib.sha256(binary).hexdigest() for binary in binaries)
            texts[f"{name}.base64"] = "\n".join(base64.b64encode(binary).decode() for binary in binaries)
    return texts
