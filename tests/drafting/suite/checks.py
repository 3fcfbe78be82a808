"""The suite that `run --tests` is given. It is run under the name test_checks.py."""

import os

import numpy as np
import pytest
import torch
import torch_npu  # noqa: F401

import kernels


def assert_near(one, other):
    assert (one.cpu() - other.cpu()).abs().max() < 1e-4


@pytest.mark.parametrize("n", [128, 512])
def test_tail(n):
    x, y = torch.randn(n), torch.randn(n)
    got = kernels.drops_tail(x.npu(), y.npu(), 0.5).cpu()
    np.testing.assert_allclose(got.numpy(), (x + 0.5 * y).numpy(), rtol=1e-5)


def test_crash():
    os.abort()


def test_gigabytes():
    x = torch.randn(32768, 32768, device="npu")
    y = torch.rand_like(x) * 2
    torch.testing.assert_close(kernels.huge_add(x, y), x + y)


def test_in_place():
    kernels.init_cores()
    x, y = torch.randn(40, device="npu"), torch.randn(40, device="npu")
    expected = x.clone()
    for _ in range(2):
        expected += y
    kernels.add_in_place(x, y)
    assert_near(x, expected)
    with pytest.raises(AssertionError):
        kernels.add_in_place(x[:3], y[:3])


def test_maxima():
    for shape in [(4, 100), (7, 33)]:
        x = torch.randn(shape).npu()
        assert torch.equal(kernels.pads_with_zeros(x), x.amax(1))


@pytest.mark.parametrize(("heads", "groups"), [(8, 2), (4, 4), (9, 3)])
def test_grouped(heads, groups):
    q, k = torch.randn(5, heads, 32).npu(), torch.randn(5, groups, 32).npu()
    share = heads // groups
    assert torch.allclose(kernels.grouped(q, k)[:, 1:], (q * k.repeat_interleave(share, 1))[:, 1:])


def test_move():
    cache, sources, slots = torch.randn(9, 20).npu(), torch.tensor([0, 5]).npu(), torch.tensor([7, 2]).npu()
    kernels.move_rows(cache, sources, slots)


class Plain(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x * self.weight


def test_module():
    width = 24
    ours, plain = kernels.Scaling(width).npu(), Plain(width).npu()
    plain.weight.data = ours.weight.data.clone()
    x = torch.randn(5, width).npu()
    assert_near(plain(x.clone().requires_grad_()), ours(x.clone().requires_grad_()))


def test_small_values():
    x = torch.rand(4, 128).npu() / 2 - 0.25
    got = kernels.saturates(x)
    for one, other in [(got, 2 * x)]:
        if not torch.allclose(one, other):
            pytest.fail("They differ")


def test_what_has_no_launcher():
    kernels.bare[(1,)](torch.empty(1).npu())
    kernels.with_a_handle(torch.randn(4).npu(), iter(()))
