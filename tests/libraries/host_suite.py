"""What a library asks of its host. test_libraries.py runs this under `pytest --npu-emulator --npu-soc=910_9579`."""

import importlib.util
import os
import sys

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra.cann import extension, libdevice
from triton.language.extra.cann.extension import extract_slice

from fuzzer.backends.emulator.backend import EmulatorBackend
from fuzzer.backends.interface import Call, Settings
from fuzzer.cases.case import TensorData

pytestmark = pytest.mark.filterwarnings("error")


@triton.jit
def swap_halves(x, out):
    values = tl.load(x + tl.arange(0, 8))
    left, right = extract_slice(values, (0,), (4,), (1,)), extract_slice(values, (4,), (4,), (1,))
    swapped = extension.insert_slice(values, right, (0,), (4,), (1,))
    swapped = tl.extra.cann.extension.insert_slice(swapped, libdevice.pow(left, 2.0), (4,), (4,), (1,))
    tl.store(out + tl.arange(0, 8), swapped + extension.get_element(values, (1,)))


def test_the_newer_names():
    x = torch.arange(8.0).npu()
    out = torch.empty_like(x)
    swap_halves[(1,)](x, out)
    assert out.tolist() == [5, 6, 7, 8, 1, 2, 5, 10]


def test_every_source_describes_the_chosen_chip():
    from tbe.common.platform import get_soc_spec, set_current_compile_soc_info

    name = torch.npu.get_device_name(torch.npu.current_device())
    set_current_compile_soc_info(name)
    with torch.npu.device(0):
        properties = triton.runtime.driver.active.utils.get_device_properties(0)
    assert (name, get_soc_spec("SHORT_SOC_VERSION")) == ("Ascend910_9579", "Ascend910_95")
    assert (properties["num_aicore"], properties["num_vectorcore"], get_soc_spec("CORE_NUM")) == (28, 56, 28)
    assert 8 * get_soc_spec("UB_SIZE") == int(os.environ["ASCEND_UB_CAPACITY_BITS"]) == 8 * 248 * 1024
    with pytest.raises(RuntimeError, match="UB_SIZE"):
        get_soc_spec("COLOUR")


@triton.jit(do_not_specialize=["groups"])
def _count_rows(ends, out, groups):
    count = 0.0
    for _ in range(tl.load(ends + groups) // 40):
        count = tl.sqrt(count * count + 1)
    tl.store(out + tl.program_id(0), count * 0)


def test_a_loop_whose_bound_is_read_out_of_bounds_is_no_hang():
    def launcher(inputs):
        _count_rows[(40,)](inputs["ends"], torch.empty(40, device="npu"), 2)

    call = Call(launcher, {"ends": TensorData(np.array([1, 2], np.int32), (1,), 0)}, poison=0x7B)
    execution = EmulatorBackend(Settings("emulator", "Ascend910_9579")).execute(call)
    assert execution.completed and [fault.kind for fault in execution.faults] == ["out-of-bounds"]


def test_autocast_on_the_card():
    class Product(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="npu")
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @torch.npu.amp.custom_bwd
        def backward(ctx, gradient):
            return gradient * torch.is_autocast_enabled(device_type="npu")

    x = torch.ones(2, 2, device="npu", requires_grad=True)
    assert Product.apply(x).dtype is torch.float32
    with torch.autocast("npu"):
        y = Product.apply(x)
    y.sum().backward()
    assert y.dtype is torch.float16 and x.grad.all()


@pytest.mark.skipif(bool(importlib.util.find_spec("transformers")), reason="the real one answers")
def test_transformers_says_yes_without_passing_for_installed(tmp_path, monkeypatch):
    from transformers.utils import is_torch_npu_available

    assert is_torch_npu_available()
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("transformers")

    (tmp_path / "transformers").mkdir()
    (tmp_path / "transformers" / "__init__.py").write_text("from .utils import REAL")
    (tmp_path / "transformers" / "utils.py").write_text("REAL = True")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "transformers.utils", sys.modules["transformers.utils"])  # To have it put back.
    assert importlib.import_module("transformers").REAL
    del sys.modules["transformers"]
