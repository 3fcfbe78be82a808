"""The `npu` back end: triton-ascend and torch_npu on an Ascend card. It has not yet run on one: see docs/cards.md."""

import shutil
import subprocess
from contextlib import suppress
from functools import cached_property

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from fuzzer.backends import releases, toolchain
from fuzzer.backends.device.backend import DeviceBackend
from fuzzer.backends.interface import Call, Execution, Settings
from fuzzer.cases.case import TensorData
from fuzzer.cases.storage import to_torch
from fuzzer.dtypes import is_float
from fuzzer.errors import BackendUnavailable, Unsupported

# The default is 547 s, for which a hung kernel would hold the card after its worker was killed.
OPERATION_TIMEOUT_MS = 60_000
# torch_npu turns float64 into float32 with only a warning, and has no type for the others.
_MISSING_DTYPES = ("float64", "float8_e4m3fn", "float8_e5m2")


class NpuBackend(DeviceBackend):
    def __init__(self, settings: Settings) -> None:
        try:
            import torch_npu  # noqa: F401  It adds `torch.npu`.
        except (ImportError, RuntimeError, OSError) as error:
            raise BackendUnavailable(f"torch_npu does not load: {error}. Try `npufuzz doctor`.") from error
        super().__init__(settings)

    def prepare(self) -> None:
        self.api.config.allow_internal_format = False  # A private format such as NZ has no strides to speak of.
        # Some releases of torch_npu start CANN's operator compiler for this. If that is broken, nothing uses hf32.
        with suppress(RuntimeError):
            self.api.matmul.allow_hf32 = self.api.conv.allow_hf32 = False
        if hasattr(self.api, "set_op_timeout_ms"):  # Older releases lack it.
            torch.zeros(1, device=self._device)  # The first use of a stream sets the default again.
            self.api.set_op_timeout_ms(OPERATION_TIMEOUT_MS)
        self._saturates = not self.api.utils.is_support_inf_nan()

    def versions(self) -> dict[str, str]:
        return {
            **{name: str(toolchain.version(name)) for name in ("triton-ascend", "torch_npu")},
            "cann": self.api.utils.get_cann_version(),
            "bishengir-compile": self._compiler_version,
            "overflow": "saturates" if self._saturates else "inf and NaN",
        }

    @cached_property
    def _compiler_version(self) -> str:
        """It can be upgraded apart from CANN, and triton-ascend's cache key knows of neither."""
        bundled = toolchain.bundled_later_passes(releases.default())
        compiler = shutil.which("bishengir-compile", path=bundled / "bin" if bundled else None)
        said = subprocess.run([compiler, "--version"], capture_output=True, text=True).stdout if compiler else ""
        return " ".join(said.split()) or "unknown"

    def admit(self, name: str, data: TensorData) -> None:
        dtype = data.values.dtype
        if dtype.name in _MISSING_DTYPES:
            raise Unsupported(f"an Ascend card has no {dtype.name}")
        if self._saturates and is_float(dtype) and not np.isfinite(data.values).all():
            raise Unsupported("this chip saturates, and so takes no infinities or NaN")

    def execute(self, call: Call) -> Execution:
        execution = super().execute(call)
        if self._saturates and execution.completed and not execution.faults:
            written = [to_torch(execution.after[name]) for name in call.writable if name in execution.after]
            if any(map(_has_saturated, [*tree_leaves(execution.result), *written])):
                raise Unsupported("this chip saturates, and a result has reached its type's largest value")
        return execution


def _has_saturated(output: object) -> bool:
    if not (isinstance(output, torch.Tensor) and output.is_floating_point()):
        return False
    return bool((output.abs() == torch.finfo(output.dtype).max).any())
