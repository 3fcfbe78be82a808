"""Bugs that only a value at a decision point shows, each with a twin whose name ends in `_fixed`."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, Int, Tensor, target


@triton.jit
def _kernel(x, out, n, limit, WHAT: tl.constexpr, BUG: tl.constexpr):
    offsets = tl.program_id(0) * 256 + tl.arange(0, 256)
    values = tl.load(x + offsets, mask=offsets < n, other=0)
    if WHAT == "threshold":
        values = tl.where(values >= limit if BUG else values > limit, values, -1.0)
    elif WHAT == "half_up":
        below = tl.floor(values)
        values = tl.floor(values + 0.5) if BUG else below + (values - below >= 0.5).to(tl.float32)
    else:
        values = tl.where((values * 3 + limit == 0) & BUG, 0, values)
    tl.store(out + offsets, values, mask=offsets < n)


def _twins(name, reference, **inputs):
    for suffix, bug in (("", True), ("_fixed", False)):

        def launcher(x, limit, bug=bug):
            out = torch.empty_like(x)
            _kernel[(triton.cdiv(len(x), 256),)](x, out, len(x), limit, name, bug)
            return out

        launcher.__name__ = name + suffix
        globals()[name + suffix] = target(reference=reference, inputs=dict(N=Int(1, 2000), **inputs))(launcher)


_twins(
    "threshold", lambda x, limit: torch.where(x > limit, x, -1), x=Tensor("N", low=0.3, high=0.4), limit=Choice(0.3317)
)
_twins("half_up", lambda x: x.floor() + (x.frac() >= 0.5), x=Tensor("N", low=0, high=50), limit=Choice(0))
_twins("sentinel", lambda x: x, x=Tensor("N", "int32", low=-(10**8), high=10**8), limit=Derived(lambda: 3 * 1_234_567))
