"""The `interpreter` back end. Import it once the Triton that it is to use is on the path."""

from contextlib import AbstractContextManager

import triton

from fuzzer.backends import socs, toolchain
from fuzzer.backends.emulator import plugin
from fuzzer.backends.emulator.machine import Kernel
from fuzzer.backends.emulator.plugin import Arguments, Grid
from fuzzer.backends.host import HostBackend, Memory
from fuzzer.backends.interface import Execution, Settings
from fuzzer.backends.interpreter import compiler, library
from fuzzer.errors import Unsupported


class _Launcher(plugin.Launcher):
    lower = staticmethod(compiler.lower_ir)

    def admit(self, kernel: Kernel, execution: Execution) -> None:
        if kernel.compiled.unsupported:
            raise Unsupported(kernel.compiled.unsupported)

    def launch(self, kernel: Kernel, grid: Grid, arguments: Arguments, memory: Memory, execution: Execution) -> None:
        self.driver.machine.launch(kernel, grid, arguments, memory, execution)


class InterpreterBackend(HostBackend):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        chip = socs.find(settings.soc)
        cache = toolchain.compile_cache(settings.name, chip.name, plugin.LIBRARY, settings.as_gpu, root=settings.cache)
        plugin.prepare(cache)
        compiler.install(settings.as_gpu)
        self.driver = plugin.Driver(chip, cache, _Launcher, settings.as_gpu)
        triton.runtime.driver.set_active(self.driver)
        if self.driver.front_end.is_ascend:
            library.install()

    def environment(self) -> dict[str, str]:
        names = (self.driver.front_end.distribution, "llvmlite", "torch")
        return {"device": "interpreter", **{name: toolchain.version(name) or "unknown" for name in names}}

    def checking(self, memory: Memory, execution: Execution) -> AbstractContextManager[None]:
        return self.driver.checking(memory, execution)
