"""The `emulator` back end. Import it after `toolchain.activate()`."""

from contextlib import AbstractContextManager

from fuzzer.backends import toolchain
from fuzzer.backends.emulator import driver
from fuzzer.backends.host import HostBackend, Memory
from fuzzer.backends.interface import Execution, Settings


class EmulatorBackend(HostBackend):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.driver = driver.install(settings)

    def environment(self) -> dict[str, str]:
        return {
            "device": f"{self.driver.get_arch()} (emulated)",
            "triton-ascend": str(toolchain.version("triton-ascend")),
            **({} if toolchain.bundled_later_passes(self.settings.cann) else toolchain.pins_of(self.settings.cann)),
            **{name: str(toolchain.version(name)) for name in ("llvmlite", "torch")},
        }

    def checking(self, memory: Memory, execution: Execution) -> AbstractContextManager[None]:
        return self.driver.checking(memory, execution)
