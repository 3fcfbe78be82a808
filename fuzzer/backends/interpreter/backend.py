"""The interpreter as a back end: takes over Triton's launches, and answers what is asked of a driver."""

import contextlib
import os
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

from fuzzer.backends import socs, toolchain
from fuzzer.backends.host import HostBackend, Memory
from fuzzer.backends.interpreter.checker import Stop
from fuzzer.backends.seam import Execution, Settings
from fuzzer.backends.standin import placement


class InterpreterBackend(HostBackend):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # Kernels stay JITFunctions, which autotuners and libraries' own decorators expect to find.
        os.environ.pop("TRITON_INTERPRET", None)
        import triton

        from fuzzer.backends.interpreter import dialect, launch

        def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            return launch.run(function, args, kwargs, *(self._checked or (Memory(), Execution())))

        self._checked: tuple[Memory, Execution] | None = None
        self._distribution = "triton-ascend" if dialect.IS_ASCEND else "triton"
        triton.JITFunction.run = run
        triton.runtime.driver.set_active(_driver(socs.find(settings.soc), dialect.IS_ASCEND))
        if dialect.IS_ASCEND:
            from fuzzer.backends.interpreter import library

            library.install()
        else:
            placement.pose_as_cuda()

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


def _driver(soc: socs.Soc, is_ascend: bool) -> SimpleNamespace:
    from triton.backends.compiler import GPUTarget

    def run_once(call: Callable[[], object], **options: object) -> list[float]:
        call()
        return [1.0] * 3

    target = GPUTarget("npu", soc.name, 0) if is_ascend else GPUTarget("cuda", 90, 32)
    properties = {"num_aicore": soc.cube_cores, "num_vectorcore": soc.vector_cores, "max_shared_mem": soc.ub_bytes}
    return SimpleNamespace(
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        get_current_stream=lambda device=None: 0,
        get_active_torch_device=lambda: torch.device("npu"),
        get_benchmarker=lambda: run_once,
        utils=SimpleNamespace(get_device_properties=lambda device: properties),
    )
