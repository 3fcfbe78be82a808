"""The `cuda` back end: upstream Triton on an NVIDIA GPU."""

import os

import torch

from fuzzer.backends import toolchain
from fuzzer.backends.device.backend import DeviceBackend
from fuzzer.cases.case import TensorData


class CudaBackend(DeviceBackend):
    def prepare(self) -> None:
        # As on Ascend, a float32 `dot` keeps all its digits unless the kernel asks otherwise.
        os.environ.setdefault("TRITON_F32_DEFAULT", "ieee")
        torch.backends.cudnn.allow_tf32 = False

    def versions(self) -> dict[str, str]:
        import triton

        return {"triton": toolchain.version("triton") or triton.__version__, "cuda": str(torch.version.cuda)}

    def admit(self, name: str, data: TensorData) -> None:
        """A GPU takes every dtype and value."""
