"""The meaning of each op that works on single elements: `arith`, `math` and the external `__hmf_` functions."""

import math
import re
from collections.abc import Callable

from fuzzer.backends.emulator.lowering import decisions
from fuzzer.backends.emulator.lowering.numbers import Arithmetic, constant, from_bits
from fuzzer.backends.emulator.lowering.values import Reg, is_float
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.emulator.native.subset import symbol
from fuzzer.backends.emulator.runtime.control import integer_power
from fuzzer.errors import Unsupported

_INSTRUCTIONS = {
    "addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor",
    "addf": "fadd", "subf": "fsub", "mulf": "fmul", "divf": "fdiv",
}  # fmt: skip
_INTRINSICS = {
    "maxsi": "smax", "minsi": "smin", "maxui": "umax", "minui": "umin", "ctpop": "ctpop",
    "maximumf": "maximum", "minimumf": "minimum", "absf": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil",
    "trunc": "trunc", "round": "round", "roundeven": "roundeven", "fma": "fma", "copysign": "copysign",
}  # fmt: skip
_DIVISIONS = {"divsi": "sdiv", "divui": "udiv", "remsi": "srem", "remui": "urem"}
_SHIFTS = {"shli": "shl", "shrsi": "ashr", "shrui": "lshr"}
_LIBM_NAMES = "log log2 log10 log1p expm1 sin cos tan asin acos atan atan2 sinh cosh tanh erf cbrt"
_LIBM_NAMES += " asinh acosh atanh erfc hypot exp10 lgamma tgamma"
_LIBM = {name: name for name in _LIBM_NAMES.split()} | {"remf": "fmod", "powf": "pow", "ilogb": "logb"}
_COMPOSITES: dict[str, Callable[..., Reg]] = {
    "exp": lambda do, x: do.exponential("exp", x),
    "exp2": lambda do, x: do.exponential("exp2", x),
    "negf": lambda do, x: x._replace(text=do.code.value(f"fneg {x}")),
    "absi": lambda do, x: do.intrinsic("smax", x, do.binary("mul", x, -1)),
    "recip": lambda do, x: do.binary("fdiv", constant(1, x.element), x),
    "rsqrt": lambda do, x: do.binary("fdiv", constant(1, x.element), do.intrinsic("sqrt", x)),
    "relu": lambda do, x: do.intrinsic("maximum", x, 0),
    "maxnumf": lambda do, x, y: do.extreme_number("ogt", x, y),
    "minnumf": lambda do, x, y: do.extreme_number("olt", x, y),
    "isnan": lambda do, x: do.is_nan(x),
    "isinf": lambda do, x: do.compare("oeq", do.intrinsic("fabs", x), math.inf),
    "ldexp": lambda do, x, y: do.binary("fmul", do.round_to(x, "f64"), do.libm("exp2", do.round_to(y, "f64"))),
    "powi": lambda do, x, y: do.resize(
        do.lanewise(lambda *lanes: do.call(symbol(integer_power), *lanes), do.resize(x, "i64"), do.resize(y, "i64")),
        x.element,
    ),
}
FUNCTIONS = frozenset({*_INSTRUCTIONS, *_INTRINSICS, *_DIVISIONS, *_SHIFTS, *_LIBM, *_COMPOSITES})
# In the order of MLIR's enumerations.
_PREDICATES = {
    "cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
    "cmpf": (
        "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
        "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
    ),
}  # fmt: skip
_EXTERNAL = re.compile(r"__hmf_(powf|isinf|\w+?)(?:f|Dh)?")


def is_elementwise(op: Op) -> bool:
    if op.name == "func.call":
        return op.string("callee").startswith("__hmf_")
    return op.name.startswith(("arith.", "math.")) and op.name != "arith.constant"


def literal(text: str, element: str) -> Reg:
    """A number as MLIR prints it."""
    if text in ("true", "false"):
        return constant(text == "true", element)
    if text.startswith("0x"):
        return from_bits(int(text, 16), element)
    return constant(float(text) if is_float(element) else int(text), element)


def evaluate(do: Arithmetic, op: Op, operands: list[Reg], result: int = 0) -> Reg:
    """One result of the op, for one element or one vector of its operands."""
    external = _EXTERNAL.fullmatch(op.string("callee")) if op.name == "func.call" else None
    name = external[1] if external else op.name.partition(".")[2]
    element = op.results[result].type.element
    match name:
        case "select":
            return do.select(*operands)
        case "bitcast":
            return do.cast("bitcast", operands[0], element)
        case "mulsi_extended" | "mului_extended":
            left, right = operands
            return do.high_product(left, right, name == "mulsi_extended") if result else do.binary("mul", left, right)
    value = _compute(do, op, name, [do.widen(operand) for operand in operands], element)
    return do.round_to(value, element) if is_float(element) else value


def _compute(do: Arithmetic, op: Op, name: str, operands: list[Reg], element: str) -> Reg:
    if name not in FUNCTIONS:
        decisions.note(do, name, operands, element)
    if name in _PREDICATES:
        return do.compare(_PREDICATES[name][op.integer("predicate")], *operands)
    return apply(do, name, operands) if name in FUNCTIONS else _convert(do, op, name, operands[0], element)


def apply(do: Arithmetic, name: str, operands: list[Reg]) -> Reg:
    """One of `FUNCTIONS`, on widened operands."""
    decisions.note(do, name, operands)
    if name in _INSTRUCTIONS:
        return do.binary(_INSTRUCTIONS[name], *operands)
    if name in _INTRINSICS:
        return do.intrinsic(_INTRINSICS[name], *operands)
    if name in _DIVISIONS:
        return do.divide(_DIVISIONS[name], *operands)
    if name in _SHIFTS:
        return do.shift(_SHIFTS[name], *operands)
    if name in _LIBM:
        return do.libm(_LIBM[name], *operands)
    return _COMPOSITES[name](do, *operands)


def _convert(do: Arithmetic, op: Op, name: str, value: Reg, element: str) -> Reg:
    marks = [user for user in op.result.users if user.name == "annotation.mark"]
    saturate = any(mark.string("overflow_mode") == "saturate" for mark in marks)
    match name:
        case "trunci" if saturate:
            return do.clamp_to(value, element)
        case "extsi" | "trunci" | "index_cast":
            return do.resize(value, element)
        case "extui" | "index_castui":
            return do.resize(value, element, signed=False)
        case "extf" | "truncf":
            return value
        case "sitofp" | "uitofp":
            return do.cast(name, value, "f64" if element == "f64" else "f32")
        case "fptosi" | "fptoui":
            return do.to_integer(value, element, name == "fptosi", saturate)
    raise Unsupported(f"the emulator cannot lower {op.string('callee') or op.name}")
