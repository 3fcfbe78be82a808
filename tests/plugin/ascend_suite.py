"""An ordinary Ascend test file, which `test_pytest_plugin.py` runs under the plugin. Some of its tests must fail."""

import subprocess
import sys
import unittest

import pytest
import torch
import torch_npu
import triton
import triton.language as tl
from triton.compiler.errors import MLIRCompilationError


@triton.jit
def double(out, x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)


@triton.jit
def last_one_wins(out):
    tl.store(out, tl.program_id(0))


@triton.jit
def spin(flag):
    while tl.load(flag) == 0:
        tl.store(flag, 0)


tuned_double = triton.autotune([triton.Config({"BLOCK": block}) for block in (65536, 4)], key=[])(double)


def test_correct(worker_id):
    x = torch.randn(6).npu()
    out = torch.empty(6, device="npu")
    double[(2,)](out, x, 6, BLOCK=4)
    torch.npu.synchronize()
    assert worker_id == "master" and torch.equal(out.cpu(), 2 * x.cpu())


def test_overrun():
    out = torch.zeros(5).npu()
    double[(2,)](out, torch.ones(6).npu(), 6, BLOCK=4)
    assert out.tolist() == [2] * 5


@pytest.fixture
def raced():
    last_one_wins[(2,)](torch.zeros(1, dtype=torch.int32).npu())


def test_race_in_a_fixture(raced):
    assert raced is None


def test_unwritten_input():
    out = torch.zeros(6).npu()
    double[(2,)](out, torch.empty(6).npu(), 6, BLOCK=4)
    assert out.isfinite().all()


@triton.jit
def count_down(out):
    for i in tl.range(4, -1, -1, loop_unroll_factor=2):
        tl.store(out + i, 1.0)


def test_crashes_the_front_end():
    with pytest.raises(Exception):  # noqa: B017 (no handler would see it on a card)
        count_down[(1,)](torch.zeros(8).npu())


def test_hang():
    spin[(1,)](torch.zeros(1, dtype=torch.int32).npu())


def test_too_large():
    x = torch.ones(6).npu()
    double[(1,)](x, x, 6, BLOCK=65536)
    assert x.tolist() == [2] * 6


def test_expects_the_refusal():
    with pytest.raises(MLIRCompilationError, match="ub overflow"):
        test_too_large()


def test_tuner_passes_over_what_does_not_fit():
    out = torch.zeros(4).npu()
    tuned_double[(1,)](out, torch.ones(4).npu(), 4)
    assert tuned_double.best_config.kwargs == {"BLOCK": 4} and out.tolist() == [2] * 4


def test_needs_a_card():
    torch_npu.npu_rms_norm(torch.ones(1))


class Classic(unittest.TestCase):
    def test_a_method_needs_a_card(self):
        test_needs_a_card()

    def test_a_subtest_needs_a_card(self):
        with self.subTest():
            test_needs_a_card()

    def test_a_fault_outranks_the_skip(self):
        test_overrun()
        test_needs_a_card()

    def test_a_fault_explains_the_failure(self):
        test_overrun()
        self.fail()


def test_torchscript_knows_the_wrapped_functions():
    @torch.jit.script
    def scripted(x: torch.Tensor, device: torch.device):
        made = (
            torch.zeros_like(torch.empty_like(x))
            + torch.arange(2, device=device)
            + torch.tensor([1, 1], device=device)
            + x.new_ones(2)
        )
        return made.to(torch.device("cpu")), torch.is_autocast_enabled()

    made, is_autocast = scripted(torch.ones(2, device="npu"), torch.device("npu"))
    assert made.tolist() == [2, 3] and not is_autocast


def test_soc():
    assert torch.npu.get_device_name(0) == triton.runtime.driver.active.get_current_target().arch == "Ascend910B1"


def test_a_script_gets_the_emulator_too():
    script = "import torch, triton, torch_npu, test_suite; test_suite.test_soc(); test_suite.test_overrun()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "RuntimeError: out-of-bounds: write of out[5]" in done.stderr


def test_moves_copy_as_on_a_card():
    host = torch.zeros(2, 3) + 1
    for card in (
        host.npu(),
        host.to("npu:0"),
        host.to(torch.device("npu")),
        host.to(device=torch.npu.current_device()),
    ):
        assert card.npu() is card and card[0].npu().data_ptr() == card.data_ptr()
        card += 1
        card.cpu().add_(1)
        assert (host == 1).all() and (card == 2).all()
    assert host.T.npu().stride() == (1, 3) and host[:, ::2].npu().is_contiguous() and host.T.npu().cpu().is_contiguous()


def test_the_device_name_works_wherever_torch_takes_one():
    generator = torch.Generator(device="npu").manual_seed(0)
    x = torch.randn(2, device="npu", generator=generator, requires_grad=True)
    torch.nn.Linear(2, 1, device="npu").to("npu").npu()(x).sum().backward()
    assert x.is_npu and not torch.ones(1).is_npu and x.grad.shape == (2,)
    assert x.device == torch.device("npu", 0) and isinstance(x.device, torch.device)
    assert torch.zeros_like(x).is_npu and x.new_ones(1, device="npu").to("npu", torch.half).dtype == torch.half
    with torch.device("meta"):
        assert torch.zeros(1).is_meta
