"""Triton's own functions of single elements, those of the devices' libraries, and printing and assertions."""

import re

from fuzzer.backends.emulator import host_calls
from fuzzer.backends.emulator.lowering import elementwise, externals, scalars
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Reg, is_float
from fuzzer.backends.emulator.mlir import Op
from fuzzer.errors import Unsupported

_TOWARD_ZERO = "0"  # As in Triton's `RoundingMode`.
# C's names for what MLIR names otherwise. The rounding of `_rn` is the usual one.
_MLIR_NAMES = {
    "pow": "powf", "fmod": "remf", "fabs": "absf", "abs": "absi", "fmax": "maxnumf", "fmin": "minnumf",
    "rint": "roundeven", "nearbyint": "roundeven", "popc": "ctpop", "scalbn": "ldexp", "reciprocal": "recip",
    "divide": "divf", "fdivide": "divf",
    **{f"{kind}{name}_rn": f"{name}f" for kind in "fd" for name in ("add", "sub", "mul", "div")},
    **{f"{kind}{name}_rn": same for kind in "fd" for name, same in (("sqrt", "sqrt"), ("rcp", "recip"))},
}  # fmt: skip
# What a library adds to a name to say its type.
_SUFFIXES = ("", "f", "d", "Dh", "ll", "_fp32", "_fp16", "_bf16", "f_rn", "_rn")


def _convert(frame: Frame, op: Op) -> Item:
    do = frame.do
    to = do.round_toward_zero if op.find("rounding", r"(\d)") == _TOWARD_ZERO else do.round_to
    return elementwise.applied(frame, op, lambda value: to(do.widen(value), op.result.type.element))


def _clamp(frame: Frame, op: Op) -> Item:
    do = frame.do

    def clamped(*operands: Reg) -> Reg:
        value, low, high = map(do.widen, operands)
        if op.integer("propagateNan"):
            value = do.intrinsic("maximum", low, do.intrinsic("minimum", value, high))
        else:
            value = do.extreme_number("ogt", low, do.extreme_number("olt", value, high))
        return do.round_to(value, op.result.type.element)

    return elementwise.applied(frame, op, clamped)


def _modulo(frame: Frame, op: Op) -> Item:
    """Only triton-ascend 3.2.0 has this op. It has the divisor's sign."""
    do, element = frame.do, op.result.type.element
    return elementwise.applied(frame, op, lambda *both: do.round_to(do.floor_modulo(*map(do.widen, both)), element))


def names_of_symbol(symbol: str) -> list[str]:
    """What MLIR may call a function of a device's library."""
    stem = re.sub(r"^__(?:hmf|nv|ocml)_(?:fast_)?", "", symbol)
    return [_MLIR_NAMES.get(each, each) for each in map(stem.removesuffix, _SUFFIXES)]


def _external(frame: Frame, op: Op) -> Item:
    do, kind, symbol = frame.do, op.result.type, op.string("symbol")
    for name in names_of_symbol(symbol):
        if name in host_calls.FUNCTIONS:
            result = frame.allocate(kind.element, kind.shape)
            externals.call_host(frame, "function", [result, *map(frame.dense, op.operands)], function=name)
            return frame.load(result, Lanes(0, False)) if kind.kind == "scalar" else result
        if name in scalars.FUNCTIONS:
            break
    else:
        raise Unsupported(f"the interpreter has no library function {symbol}")

    def call(*operands: Reg) -> Reg:
        wide, function = [do.widen(each) for each in operands], name
        if is_float(wide[0].element):
            wide = [each if is_float(each.element) else do.cast("sitofp", each, wide[0].element) for each in wide]
            function = "powf" if name == "powi" else name
        value = scalars.apply(do, function, wide)
        if is_float(kind.element):
            return do.round_to(value, kind.element)
        if is_float(value.element):
            return do.to_integer(value, kind.element, signed=True, saturate=True)
        return do.resize(value, kind.element, signed=value.element != "i1")

    return elementwise.applied(frame, op, call)


def _high_product(frame: Frame, op: Op) -> Item:
    return elementwise.applied(frame, op, lambda left, right: frame.do.high_product(left, right, signed=False))


HANDLERS: dict[str, Handler] = {
    "tt.fp_to_fp": _convert,
    "tt.clampf": _clamp,
    "tt.mod": _modulo,
    "tt.mulhiui": _high_product,
    "tt.extern_elementwise": _external,
    "tt.print": lambda frame, op: externals.print_values(frame, op, op),
    "tt.assert": lambda frame, op: externals.check(frame, op, op.string("message")),
}
