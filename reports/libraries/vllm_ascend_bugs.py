"""The bugs of vllm-ascend 0.23.0's Triton ops in ../vllm-ascend.md, shown with plain torch. Each test fails while its
bug stands, and each first passes a neighbouring case, which shows that the comparison is fair.

    pytest --npu-emulator --npu-cann=9.1 reports/libraries/vllm_ascend_bugs.py    # On a card, leave the options out.
"""

import runpy
from pathlib import Path

import torch
import torch.nn.functional as F
import torch_npu  # noqa: F401

import_op = runpy.run_path(str(Path(__file__).parents[2] / "examples/vllm-ascend/without_vllm.py"))["import_op"]


def test_swiglu_quant_reads_past_its_cumulative_group_list():
    def rows_done(next_in_memory):
        """Two experts have two tokens each. The list is the start of a longer buffer."""
        groups = torch.tensor([2, 4, next_in_memory]).npu()[:2]
        x = torch.full((4, 16), 1.0 + next_in_memory).npu()
        got, _ = import_op("activation.swiglu_quant").swiglu_quant(x, groups, 0, need_quant=False)
        return int(torch.isclose(got, F.silu(x[:, :8]) * x[:, 8:]).all(1).sum())

    assert rows_done(next_in_memory=4) == 4, "control"
    assert rows_done(next_in_memory=1) == 4


def test_q_rms_overflows_in_float16():
    def first_result(value):
        return import_op("rms_norm").triton_q_rms(torch.full((1, 1, 64), value).half().npu(), 1e-6)[0, 0, 0].item()

    assert first_result(16.0) == 1, "control"
    assert first_result(32.0) == 1


def test_rope_siso_does_not_fit_for_many_heads():
    def rotate(heads):
        query, angles = (torch.ones(shape).bfloat16().npu() for shape in ((1, heads, 128), (1, 32)))
        import_op("rope").rope_forward_triton_siso(query, angles, angles, rope_dim=64, is_neox_style=False)

    try:
        rotate(heads=64)
    except Exception as error:
        raise AssertionError("control") from error
    rotate(heads=128)
