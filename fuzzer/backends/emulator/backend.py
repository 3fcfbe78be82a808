"""The `emulator` back end. Import it after `toolchain.activate()`."""

from contextlib import AbstractContextManager

from fuzzer.backends import toolchain
from fuzzer.backends.emulator import driver
from fuzzer.backends.host import HostBackend, Memory
from fuzzer.backends.interface import Execution, Settings


class EmulatorBackend(HostBackend):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._driver = driver.install(settings.soc, settings.cache)

    def environment(self) -> dict[str, str]:
        versions = {name: toolchain.version(name) for name in ("triton-ascend", "ascendnpu-ir", "llvmlite", "torch")}
        return {"device": f"{self._driver.get_arch()} (emulated)"} | {
            name: str(each) for name, each in versions.items()
        }

    def checking(self, memory: Memory, execution: Execution) -> AbstractContextManager[None]:
        return self._driver.checking(memory, execution)
