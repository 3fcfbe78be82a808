"""The backward pass of a cross entropy stores softmax * dy for the whole row in the logits' dtype, then reads the
label's cell back and takes dy from it. For a confident row the two nearly cancel, so the early rounding is all that is
left: the label's gradient is far off, or zero, and the row's gradients no longer add up to zero.

By hand: bfloat16 logits [[7, 0]], label 0, dy 1. The label's gradient is 0, and should be -0.00091.

Source: https://github.com/linkedin/Liger-Kernel/pull/1341
"""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

KIND = "mismatch"
SHOWS_ON = ("emulator", "cuda")

INPUTS = dict(
    B=Int(1, 32),
    V=Int(1, 1024),
    T=Choice("float32", "bfloat16", "float16"),
    logits=Tensor("B V", "T", low=-20, high=20),
    labels=Tensor("B", "int64", low=0, high="V-1"),
)


def reference(logits, labels):
    return torch.nn.functional.cross_entropy(logits.float(), labels, reduction="none")


@triton.jit
def _forward(logits, labels, loss, vocabulary, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    tokens = tl.arange(0, BLOCK)
    values = tl.load(logits + row * vocabulary + tokens, mask=tokens < vocabulary, other=float("-inf")).to(tl.float32)
    top = tl.max(values, axis=0)
    chosen = tl.load(logits + row * vocabulary + tl.load(labels + row)).to(tl.float32)
    tl.store(loss + row, tl.log(tl.sum(tl.exp(values - top), axis=0)) - (chosen - top))


@triton.jit
def _backward(logits, labels, dy, dx, vocabulary, BLOCK: tl.constexpr, BUG: tl.constexpr):
    row = tl.program_id(0)
    tokens = tl.arange(0, BLOCK)
    inside = tokens < vocabulary
    values = tl.load(logits + row * vocabulary + tokens, mask=inside, other=float("-inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values, axis=0))
    shares = weights / tl.sum(weights, axis=0)
    label, scale = tl.load(labels + row), tl.load(dy + row)
    if not BUG:
        shares -= (tokens == label).to(tl.float32)
    tl.store(dx + row * vocabulary + tokens, (shares * scale).to(dx.dtype.element_ty), mask=inside)
    if BUG:
        tl.debug_barrier()
        cell = dx + row * vocabulary + label
        tl.store(cell, (tl.load(cell).to(tl.float32) - scale).to(dx.dtype.element_ty))


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits, labels, bug):
        ctx.save_for_backward(logits, labels)
        ctx.bug = bug
        loss = torch.empty(len(labels), dtype=torch.float32, device=logits.device)
        _forward[(len(labels),)](logits, labels, loss, logits.shape[1], BLOCK=1024)
        return loss

    @staticmethod
    def backward(ctx, dy):
        logits, labels = ctx.saved_tensors
        dx = torch.empty_like(logits)
        _backward[(len(labels),)](logits, labels, dy.contiguous(), dx, logits.shape[1], BLOCK=1024, BUG=ctx.bug)
        return dx, None, None


@target(reference=reference, inputs=INPUTS, gradients=("logits",))
def buggy(logits, labels):
    return CrossEntropy.apply(logits, labels, True)


@target(reference=reference, inputs=INPUTS, gradients=("logits",))
def fixed(logits, labels):
    return CrossEntropy.apply(logits, labels, False)
