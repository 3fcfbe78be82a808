"""Invalid kernels that Triton's Python layer lets through are the kernel's fault."""

import pytest
import torch
from emulation import only_fault, run, tl, triton


@triton.jit
def invalid(out, SLIP: tl.constexpr):
    i = tl.arange(0, 8)
    if SLIP == "mask":
        tl.store(out + i, tl.load(out + i, mask=i))
    if SLIP == "if":  # noqa: SIM102
        if i > 1:
            tl.store(out, 1)
    if SLIP == "choice":
        tl.store(out + i, 1 if i > 1 else 2)
    if SLIP == "while":
        while i > 1:
            i -= 1


@pytest.mark.parametrize(
    ("slip", "words", "line"),
    [
        ("mask", "'tt.load' op operand #1 must be 1-bit", "mask=i"),
        ("if", "must be a scalar", "if i > 1:"),
        ("choice", "must be a scalar", "else 2"),
        ("while", "must be a scalar", "while i > 1"),
    ],
)
def test_the_fault_says_what_is_invalid_and_where(slip, words, line):
    fault = only_fault(run(lambda: invalid[(1,)](torch.zeros(8), slip)), "compile-error")
    assert fault.blame == "kernel" and words in fault.summary and line in fault.site.text, fault.summary
