"""The math functions of `triton.language`."""

import math

import torch
from forms import FLOATS, HAS_OLD_NAMES, elementwise, tiled

from fuzzer import Derived, Tensor

# Triton leaves `clamp` undefined for a NaN bound, and for bounds out of order.
BOUND = Tensor("N", "T", exclude=(math.nan,))
BOUNDS = dict(
    one=BOUND,
    other=BOUND,
    y=Derived(lambda one, other: torch.minimum(one.double(), other.double()).to(one.dtype)),
    z=Derived(lambda one, other: torch.maximum(one.double(), other.double()).to(one.dtype)),
)

for name in ("exp", "exp2", "log", "log2", "sin", "cos", "erf", "sqrt", "rsqrt", "sigmoid", "floor"):
    elementwise(name, f"tl.{name}(x)", getattr(torch, name), FLOATS)
elementwise("ceil", "tl.ceil(x)", lambda x: x.ceil() if x.is_floating_point() else x, FLOATS)
elementwise("sqrt_rn", "tl.sqrt_rn(x)", torch.sqrt, FLOATS)
elementwise("fdiv", "tl.fdiv(x, y)", torch.div, FLOATS)
elementwise("div_rn", "tl.div_rn(x, y)", torch.div, FLOATS)
elementwise("fma", "tl.fma(x, y, z)", lambda x, y, z: x * y + z, FLOATS)
elementwise("clamp", "tl.clamp(x, y, z, tl.PropagateNan.ALL)", torch.clamp, FLOATS, **BOUNDS)
tiled("softmax", "tl.softmax(x)", lambda x: x.softmax(1), FLOATS, "16", x=Tensor("N 16", "T"))

if HAS_OLD_NAMES:
    elementwise("tanh", "tl.tanh(x)", torch.tanh, FLOATS)
    elementwise("atan2", "tl.math.atan2(x, y)", torch.atan2, FLOATS)
    elementwise("rint", "tl.math.rint(x)", torch.round, FLOATS)
    elementwise("isfinited", "tl.math.isfinited(x)", torch.isfinite, FLOATS, gives=torch.bool)
    elementwise("finitef", "tl.math.finitef(x)", torch.isfinite, ["float32"], gives=torch.bool)
