"""The interpreter as a back end: takes over Triton's launches, and answers what is asked of a driver."""

import contextlib
from collections.abc import Iterator
from typing import Any

from fuzzer.backends import socs, toolchain
from fuzzer.backends.host import HostBackend, Memory
from fuzzer.backends.interface import Execution, Settings
from fuzzer.backends.interpreter.checker import Stop
from fuzzer.backends.standin import driver, wrappers


class InterpreterBackend(HostBackend):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        import triton

        from fuzzer.backends.interpreter import dialect, launch

        def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            return launch.run(function, args, kwargs, *(self._checked or (Memory(), Execution())))

        self._checked: tuple[Memory, Execution] | None = None
        self._distribution = "triton-ascend" if dialect.IS_ASCEND else "triton"
        triton.JITFunction.run = run
        stand_in = driver.CardDriver if dialect.IS_ASCEND else driver.GpuDriver
        triton.runtime.driver.set_active(stand_in(socs.find(settings.soc)))
        if dialect.IS_ASCEND:
            from fuzzer.backends.interpreter import library

            library.install()
        else:
            wrappers.pose_as_cuda()

    def environment(self) -> dict[str, str]:
        versions = {name: toolchain.version(name) or "unknown" for name in (self._distribution, "torch", "numpy")}
        return {"device": "interpreter", **versions}

    @contextlib.contextmanager
    def checking(self, memory: Memory, execution: Execution) -> Iterator[None]:
        outer, self._checked = self._checked, (memory, execution)
        try:
            with contextlib.suppress(Stop):
                yield
        finally:
            self._checked = outer
