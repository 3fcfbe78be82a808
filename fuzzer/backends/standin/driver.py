"""What Triton and its users ask of a driver and of its `utils`, answered alike on the emulator and the interpreter."""

from collections.abc import Callable
from typing import Any

import torch
from triton.backends.compiler import GPUTarget

from fuzzer.backends.socs import Soc
from fuzzer.backends.standin.allocator import NPU
from fuzzer.backends.tuners import run_trial

GPU = GPUTarget("cuda", 90, 32)


class CardDriver:
    def __init__(self, soc: Soc, as_gpu: bool) -> None:
        """`as_gpu` is for a cross-check on launchers that were written for a GPU."""
        self.utils = self
        self._soc = soc
        self._target, self._shared = (GPU, soc.ub_bytes) if as_gpu else (GPUTarget("npu", soc.name, 0), 1)

    def get_current_target(self) -> GPUTarget:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        """There is only one."""

    def get_active_torch_device(self) -> torch.device:
        return NPU

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_interface(self) -> Any:
        return torch.npu  # type: ignore[attr-defined]

    def get_empty_cache_for_benchmark(self) -> torch.Tensor:
        return torch.zeros(1)

    def get_benchmarker(self) -> Callable[..., Any]:
        return run_trial

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": self._shared,
            "num_aicore": self._soc.cube_cores,
            "num_vectorcore": self._soc.vector_cores,
        }

    def get_arch(self) -> str:
        return self._soc.name

    def get_aicore_num(self) -> int:
        return self._soc.cube_cores

    def get_aivector_core_num(self) -> int:
        return self._soc.vector_cores
