"""The bugs of sgl-kernel-npu's Triton ops in ../sgl-kernel-npu.md, shown with plain torch. Each test fails while its
bug stands, and each first passes a neighbouring case, which shows that the comparison is fair.

    PYTHONPATH=sgl-kernel-npu/python/sgl_kernel_npu pytest --npu-emulator reports/libraries/sgl_kernel_npu_bugs.py
"""

from importlib import import_module

import pytest
import torch
import torch_npu  # noqa: F401

pytest.importorskip("sgl_kernel_npu")


def test_move_intermediate_cache_ignores_the_destinations_strides():
    def is_copied(destination):
        source, first = torch.arange(32.0).view(1, 1, 1, 2, 4, 4).npu(), torch.zeros(1, dtype=torch.int32).npu()
        move = import_module("sgl_kernel_npu.mamba.mamba_state_update_triton").move_intermediate_cache
        return torch.equal(move(destination, source, first, first, first), source[:, :, 0])

    assert is_copied(torch.zeros(1, 1, 2, 4, 4).npu()), "control"
    assert is_copied(torch.zeros(1, 1, 2, 4, 4).npu().mT)
