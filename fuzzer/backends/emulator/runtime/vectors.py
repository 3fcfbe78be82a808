"""The parts of the run-time library that are written with explicit vectors: exponentials and matrix products."""

import math
import struct

from fuzzer.backends.emulator.native.assembly import Function, Module
from fuzzer.backends.emulator.runtime.records import LANES

EXPONENTIALS = {"exp": "npufuzz.exp", "exp2": "npufuzz.exp2"}
MATMULS = {"float": "npufuzz.matmul.f32", "double": "npufuzz.matmul.f64", "i32": "npufuzz.matmul.i32"}
LANE_NUMBERS = f"<{', '.join(f'i32 {lane}' for lane in range(LANES))}>"

_FLOATS = f"<{LANES} x float>"
_INTEGERS = f"<{LANES} x i32>"
_MASK = f"<{LANES} x i1>"
# ln 2 in two parts, the first so short that its product with any exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# On |r| <= ln(2) / 2, the first term left out is below a tenth of an ulp.
_TAYLOR_DEGREE = 7
# Powers of two beyond this overflow float32 or vanish in it.
_LARGEST_POWER = 160
# Enough independent sums to hide the latency of a multiply-add.
_MATMUL_ROWS = 8


def float_literal(number: float) -> str:
    """LLVM spells every float constant as the bits of a double."""
    return f"0x{struct.pack('>d', number).hex()}"


def splat(code: Function, kind: str, scalar: str) -> str:
    if not scalar.startswith("%"):
        return f"splat ({kind} {scalar})"
    vector = f"<{LANES} x {kind}>"
    first = code.value(f"insertelement {vector} poison, {kind} {scalar}, i32 0")
    return code.value(f"shufflevector {vector} {first}, {vector} poison, {_INTEGERS} zeroinitializer")


def lanes_below(code: Function, count: str) -> str:
    short = code.value(f"trunc i64 {count} to i32")
    return code.value(f"icmp slt {_INTEGERS} {LANE_NUMBERS}, {splat(code, 'i32', short)}")


def define_all(module: Module) -> None:
    for name in EXPONENTIALS:
        _define_exponential(module, name)
    for kind in MATMULS:
        _define_matmul(module, kind)


def _constant(number: float) -> str:
    return f"splat (float {float_literal(struct.unpack('f', struct.pack('f', number))[0])})"


def _define_exponential(module: Module, name: str) -> None:
    """Splits the result into 2**n * exp(r). It is within two ulps, and exact where exp2 is."""
    code = Function(module, EXPONENTIALS[name], f"{_FLOATS} @{EXPONENTIALS[name]}({_FLOATS} %x)")

    def intrinsic(function: str, *operands: str) -> str:
        return code.call(_FLOATS, f"llvm.{function}.v{LANES}f32", *((_FLOATS, operand) for operand in operands))

    unit = math.log(2) if name == "exp" else 1.0
    x = "%x"
    for comparison, bound in (("ogt", _constant(-_LARGEST_POWER * unit)), ("olt", _constant(_LARGEST_POWER * unit))):
        inside = code.value(f"fcmp {comparison} {_FLOATS} {x}, {bound}")
        x = code.value(f"select {_MASK} {inside}, {_FLOATS} {x}, {_FLOATS} {bound}")
    power = intrinsic("roundeven", code.value(f"fmul {_FLOATS} {x}, {_constant(1 / unit)}"))
    if name == "exp":
        rest = intrinsic("fmuladd", power, _constant(-_LN2_LOW), intrinsic("fmuladd", power, _constant(-_LN2_HIGH), x))
    else:
        rest = code.value(f"fmul {_FLOATS} {code.value(f'fsub {_FLOATS} {x}, {power}')}, {_constant(math.log(2))}")
    result = _constant(1 / math.factorial(_TAYLOR_DEGREE))
    for degree in reversed(range(_TAYLOR_DEGREE)):
        result = intrinsic("fmuladd", result, rest, _constant(1 / math.factorial(degree)))
    result = _scale(code, result, code.value(f"fptosi {_FLOATS} {power} to {_INTEGERS}"))
    is_nan = code.value(f"fcmp uno {_FLOATS} %x, %x")
    code.do(f"ret {_FLOATS} {code.value(f'select {_MASK} {is_nan}, {_FLOATS} %x, {_FLOATS} {result}')}")
    code.finish()


def _scale(code: Function, value: str, power: str) -> str:
    """value * 2**power, in two steps so that each factor is a normal number."""
    half = code.value(f"ashr {_INTEGERS} {power}, splat (i32 1)")
    for part in (half, code.value(f"sub {_INTEGERS} {power}, {half}")):
        biased = code.value(f"add {_INTEGERS} {part}, splat (i32 127)")
        bits = code.value(f"shl {_INTEGERS} {biased}, splat (i32 23)")
        value = code.value(f"fmul {_FLOATS} {value}, {code.value(f'bitcast {_INTEGERS} {bits} to {_FLOATS}')}")
    return value


def _define_matmul(module: Module, kind: str) -> None:
    """out = c + a @ b for dense matrices in scratch, which may be read a vector past their ends."""
    parameters = "ptr %out, ptr %a, ptr %b, ptr %c, i64 %m, i64 %n, i64 %k"
    code = Function(module, MATMULS[kind], f"i64 @{MATMULS[kind]}({parameters})")
    vector = f"<{LANES} x {kind}>"
    add, multiply = ("add", "mul") if kind == "i32" else ("fadd contract", "fmul contract")

    def element(matrix: str, row: str, width: str, column: str) -> str:
        return code.offset(matrix, code.add(code.multiply(row, width), column), kind)

    with code.loop("%m", _MATMUL_ROWS) as top, code.loop("%n", LANES) as left:
        # Past the last row, that row is simply computed again.
        rows = [
            code.call("i64", "llvm.smin.i64", ("i64", code.add(top.index, row)), ("i64", code.add("%m", -1)))
            for row in range(_MATMUL_ROWS)
        ]
        with code.loop("%k") as inner:
            sums = [inner.carry(vector, "zeroinitializer") for _ in rows]
            right = code.value(f"load {vector}, ptr {element('%b', inner.index, '%n', left.index)}, align 1")
            for row, total in zip(rows, sums, strict=True):
                factor = splat(code, kind, code.value(f"load {kind}, ptr {element('%a', row, '%k', inner.index)}"))
                product = code.value(f"{multiply} {vector} {factor}, {right}")
                inner.update(total, code.value(f"{add} {vector} {total}, {product}"))
        inside = lanes_below(code, code.value(f"sub i64 %n, {left.index}"))
        for row, total in zip(rows, sums, strict=True):
            start = code.value(f"load {vector}, ptr {element('%c', row, '%n', left.index)}, align 1")
            result = code.value(f"{add} {vector} {start}, {total}")
            place = element("%out", row, "%n", left.index)
            store_lanes(code, vector, result, place, inside)
    code.do("ret i64 0")
    code.finish()


def store_lanes(code: Function, vector: str, value: str, place: str, chosen: str) -> None:
    """Stores the chosen lanes. Not every host has a masked store, so the others are written back."""
    old = code.value(f"load {vector}, ptr {place}, align 1")
    merged = code.value(f"select {_MASK} {chosen}, {vector} {value}, {vector} {old}")
    code.do(f"store {vector} {merged}, ptr {place}, align 1")
