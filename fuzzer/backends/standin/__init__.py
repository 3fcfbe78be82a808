"""All that an Ascend library expects of its host, with no card. See docs/pytest.md.

`npu` is a real torch device, served from Python: `allocator` is its memory, `operators` and `autocast` its kernels, and
`wrappers` what torch has no hook for. `modules` is torch_npu. `cann` and `driver` describe the chip, `language` has
Triton's newer names, `upstream` the vendor's for upstream Triton, `native` stands in for a package's own native
library, and `detection` answers those who ask a third party whether there is a card.
"""

import functools
import sys
from importlib import import_module

import torch
from torch.utils import backend_registration

from fuzzer.backends import socs, toolchain
from fuzzer.backends.standin import allocator, autocast, cann, detection, language, modules, native, operators, wrappers
from fuzzer.backends.tuners import run_trial
from fuzzer.errors import BackendUnavailable


def install(soc: str, as_gpu: bool = False) -> None:
    """Makes this process look like a host with one card of that SoC, for good. A later call changes the SoC."""
    modules.card.soc = socs.find(soc)
    cann.export_ub_size()
    _install_once(as_gpu)


@functools.cache
def _install_once(as_gpu: bool) -> None:
    if not (hasattr(backend_registration, "_setup_privateuseone_for_python_backend") and hasattr(torch._C, "_acc")):
        raise BackendUnavailable(
            f"the emulator and the interpreter need torch 2.10 or later, and this is {torch.__version__}, which cannot "
            "serve a device from Python: run `pip install 'torch>=2.10'`"
        )
    if (taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise BackendUnavailable(
            f"torch has room for one extra device, and {taken!r} has taken it: do not import its package before "
            "npufuzz starts, and set TORCH_DEVICE_BACKEND_AUTOLOAD=0"
        )
    from fuzzer.backends.standin import guard  # It builds on the hooks.

    modules.install()
    backend_registration._setup_privateuseone_for_python_backend(
        "npu", sys.modules["torch_npu.npu"], None, guard.Guard()
    )
    torch.autograd.Variable._execution_engine = guard.Engine()
    torch.autograd.set_multithreading_enabled(False)  # A thread for the device would not survive a fork.
    operators.install()
    autocast.install()
    wrappers.install()
    allocator.unwritten.wrap_factories()
    cann.install()
    testing = import_module("triton.testing")
    if as_gpu:
        wrappers.pose_as_cuda()
    else:
        if not toolchain.front_end().is_ascend:
            import_module("fuzzer.backends.standin.upstream").install()
        language.install()
    # A tuner written by hand would store the host's timings as the card's.
    vars(testing)["do_bench"] = run_trial
    detection.install()
    native.install()
