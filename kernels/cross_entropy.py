"""Each row's cross entropy in one pass over the vocabulary, with ignored labels and logits masked out by -inf."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

IGNORED = -100
LOWEST = torch.finfo(torch.float32).min
BLOCK = 512


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _cross_entropy(
    logits, labels, losses, m, n, row_stride, IGNORED: tl.constexpr, LOWEST: tl.constexpr, BLOCK: tl.constexpr
):
    lanes = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0).to(tl.int64), m, tl.num_programs(0)):
        source = logits + row * row_stride
        label = tl.load(labels + row)
        loss = 0.0
        if label != IGNORED:
            # The peak starts finite, or a first block that is all -inf would give -inf - -inf, which is NaN.
            peak, total = LOWEST, 0.0
            for start in range(0, n, BLOCK):
                block = tl.load(source + start + lanes, mask=start + lanes < n, other=float("-inf")).to(tl.float32)
                higher = tl.maximum(peak, tl.max(block))
                total = total * tl.exp(peak - higher) + tl.sum(tl.exp(block - higher))
                peak = higher
            # The two large terms cancel first, so that the logarithm's digits are not rounded away.
            loss = (peak - tl.load(source + label).to(tl.float32)) + tl.log(total)
        tl.store(losses + row, loss)


@target(
    reference=lambda logits, labels: torch.nn.functional.cross_entropy(
        logits.float(), labels, ignore_index=IGNORED, reduction="none"
    ),
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 8192),
        T=Choice("float32", "float16", "bfloat16"),
        CORES=Int(1, 48),
        logits=Tensor("M N", "T", layout="rows", low=-65504, high=65504, also=(float("-inf"), LOWEST)),
        labels=Tensor("M", "int64", low=0, high="N-1", also=(IGNORED,)),
    ),
)
def cross_entropy(logits, labels, CORES):
    losses = logits.new_empty(len(logits), dtype=torch.float32)
    _cross_entropy[(CORES,)](logits, labels, losses, *logits.shape, logits.stride(0), IGNORED, LOWEST, BLOCK)
    return losses
