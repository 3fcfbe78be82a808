"""The bug of flash-linear-attention 0.6.2 in ../flash-linear-attention.md, shown with plain torch. The test fails while
the bug stands. It first passes a neighbouring case, which shows that the comparison is fair.

    pytest --npu-emulator --npu-cann=9.1 reports/libraries/fla_bugs.py    # On a card, leave the options out.
"""

import torch
import torch_npu  # noqa: F401
from fla.modules.norm.l2norm import l2norm


def test_l2norm_backward_overflows_in_float16():
    def largest_gradient(value):
        """Of the sum of a row of equal values. It is 0, because scaling the row changes nothing."""
        x = torch.full((1, 64), value).half().npu().requires_grad_()
        l2norm(x).sum().backward()
        return x.grad.abs().max().item()

    assert largest_gradient(4.0) == 0, "control"
    assert largest_gradient(8.0) == 0
