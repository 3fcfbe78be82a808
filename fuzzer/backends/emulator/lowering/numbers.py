"""Arithmetic on registers, with a value for every input. Half-precision ops widen to float32 and round again."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from fuzzer.backends.emulator.lowering.values import Reg, bit_width, is_float, register_type, shaped
from fuzzer.backends.emulator.native.assembly import Function
from fuzzer.backends.emulator.runtime import vectors
from fuzzer.backends.emulator.runtime.records import LANES
from fuzzer.errors import Unsupported

FLOAT_DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
HALVES = ("f16", "bf16")


def constant(number: float, element: str) -> Reg:
    if not is_float(element):
        half = 1 << (bit_width(element) - 1)
        return Reg(str((int(number) + half) % (2 * half) - half), element)
    if element not in FLOAT_DTYPES:
        if number:
            raise Unsupported(f"the emulator has no {element} constants")
        return Reg("0", element)
    rounded = np.array(number, FLOAT_DTYPES[element])
    return Reg(str(rounded.view(np.int16)) if element in HALVES else vectors.float_literal(float(rounded)), element)


def from_bits(bits: int, element: str) -> Reg:
    if element in ("f32", "f64"):
        number = np.array(bits, f"u{bit_width(element) // 8}").view(FLOAT_DTYPES[element])
        return Reg(vectors.float_literal(float(number)), element)
    return constant(bits, f"i{bit_width(element)}")._replace(element=element)


class Arithmetic:
    def __init__(self, code: Function) -> None:
        self.code = code

    def spread(self, value: Reg, wide: bool = True) -> Reg:
        if value.wide or not wide:
            return value
        return Reg(vectors.splat(self.code, value.kind, value.text), value.element, True)

    def alike(self, first: Reg, *others: Reg | float) -> list[Reg]:
        """The operands, all vectors if any is one. A plain number takes the type of the first."""
        operands = [first, *(each if isinstance(each, Reg) else constant(each, first.element) for each in others)]
        return [self.spread(each, any(operand.wide for operand in operands)) for each in operands]

    def binary(self, instruction: str, left: Reg, right: Reg | float) -> Reg:
        left, right = self.alike(left, right)
        return left._replace(text=self.code.value(f"{instruction} {left}, {right.text}"))

    def compare(self, predicate: str, left: Reg, right: Reg | float) -> Reg:
        instruction = "fcmp" if is_float(left.element) else "icmp"
        return self.binary(f"{instruction} {predicate}", left, right)._replace(element="i1")

    def select(self, condition: Reg, chosen: Reg | float, otherwise: Reg) -> Reg:
        otherwise, chosen, condition = self.alike(otherwise, chosen, condition)
        return chosen._replace(text=self.code.value(f"select {condition}, {chosen}, {otherwise}"))

    def cast(self, instruction: str, value: Reg, element: str) -> Reg:
        result = value._replace(element=element)
        if result.kind == value.kind:
            return result
        return result._replace(text=self.code.value(f"{instruction} {value} to {result.kind}"))

    def resize(self, value: Reg, element: str, signed: bool = True) -> Reg:
        narrower = bit_width(element) < bit_width(value.element)
        return self.cast("trunc" if narrower else "sext" if signed else "zext", value, element)

    def call(self, name: str, *operands: Reg) -> Reg:
        """A function whose result has the type of its first operand."""
        first = operands[0]
        return first._replace(text=self.code.call(first.kind, name, *((each.kind, each.text) for each in operands)))

    def intrinsic(self, name: str, first: Reg, *others: Reg | float) -> Reg:
        operands = self.alike(first, *others)
        lanes = f"v{LANES}" if operands[0].wide else ""
        element = f"{'f' if is_float(first.element) else 'i'}{bit_width(first.element)}"
        return self.call(f"llvm.{name}.{lanes}{element}", *operands)

    def lanewise(self, scalar: Callable[..., Reg], *given: Reg) -> Reg:
        """Applies an op that has no vector form in a loop, which compiles faster than a copy for each lane."""
        operands = self.alike(*given)
        if not operands[0].wide:
            return scalar(*operands)
        code = self.code
        places = [code.variable(each.kind) for each in operands]
        for operand, place in zip(operands, places, strict=True):
            code.do(f"store {operand}, ptr {place}")
        with code.loop(LANES) as loop:
            kinds = [register_type(each.element) for each in operands]
            cells = [code.offset(place, loop.index, kind) for place, kind in zip(places, kinds, strict=True)]
            lanes = [
                Reg(code.value(f"load {kind}, ptr {cell}"), operand.element)
                for operand, kind, cell in zip(operands, kinds, cells, strict=True)
            ]
            code.do(f"store {scalar(*lanes)}, ptr {cells[0]}")
        return operands[0]._replace(text=code.value(f"load {operands[0].kind}, ptr {places[0]}"))

    def libm(self, name: str, *operands: Reg) -> Reg:
        function = name + ("f" if operands[0].element == "f32" else "")
        return self.lanewise(lambda *lanes: self.call(function, *lanes), *operands)

    def exponential(self, name: str, value: Reg) -> Reg:
        if value.element != "f32":
            return self.libm(name, value)
        # A scalar takes the vector's path, so that both give the same bits.
        result = self.call(vectors.EXPONENTIALS[name], self.spread(value))
        return result if value.wide else Reg(self.code.value(f"extractelement {result}, i32 0"), "f32")

    def widen(self, value: Reg) -> Reg:
        """The value in the type that arithmetic on it is done in."""
        if value.element == "bf16":
            return self.cast("bitcast", self.binary("shl", self.cast("zext", value, "i32"), 16), "f32")
        if value.element == "f16":
            half = shaped("half", value.wide)
            number = self.code.value(f"bitcast {value} to {half}")
            return Reg(self.code.value(f"fpext {half} {number} to {shaped('float', value.wide)}"), "f32", value.wide)
        if is_float(value.element) and value.element not in FLOAT_DTYPES:
            raise Unsupported(f"the emulator has no arithmetic in {value.element}")
        return value

    def round_to(self, value: Reg, element: str) -> Reg:
        """A float32 or float64 in another float type, to nearest even. Halves go through float32, as on the card."""
        if element not in FLOAT_DTYPES:
            raise Unsupported(f"the emulator has no arithmetic in {element}")
        if element == "f64":
            return self.cast("fpext", value, element)
        value = self.cast("fptrunc", value, "f32")
        if element == "f16":
            half = shaped("half", value.wide)
            number = self.code.value(f"fptrunc {value} to {half}")
            return Reg(self.code.value(f"bitcast {half} {number} to {shaped('i16', value.wide)}"), element, value.wide)
        if element == "bf16":
            bits = self.cast("bitcast", value, "i32")
            odd = self.binary("and", self.binary("lshr", bits, 16), 1)
            rounded = self.binary("lshr", self.binary("add", self.binary("add", bits, 0x7FFF), odd), 16)
            return self.cast("trunc", self.select(self.is_nan(value), 0x7FC0, rounded), element)
        return value

    def round_toward_zero(self, value: Reg, element: str) -> Reg:
        nearest = self.round_to(value, element)
        back = self.round_to(self.widen(nearest), value.element)
        too_far = self.compare("ogt", self.intrinsic("fabs", back), self.intrinsic("fabs", value))
        bits = self.cast("bitcast", nearest, f"i{bit_width(element)}")
        return self.cast("bitcast", self.binary("sub", bits, self.resize(too_far, bits.element, False)), element)

    def is_nan(self, value: Reg) -> Reg:
        return self.compare("uno", value, value)

    def extreme_number(self, predicate: str, left: Reg, right: Reg) -> Reg:
        """The larger or smaller, and a NaN only if both are."""
        return self.select(self.binary("or", self.compare(predicate, left, right), self.is_nan(right)), left, right)

    def floor_modulo(self, left: Reg, right: Reg) -> Reg:
        """The remainder with the divisor's sign."""
        rest = self.libm("fmod", left, right)
        opposed = self.binary("xor", self.compare("olt", rest, 0), self.compare("olt", right, 0))
        wraps = self.binary("and", opposed, self.compare("one", rest, 0))
        return self.intrinsic("copysign", self.select(wraps, self.binary("fadd", rest, right), rest), right)

    def to_integer(self, value: Reg, element: str, signed: bool, saturate: bool) -> Reg:
        """Truncates. It saturates at 32 bits or more and then wraps, unless told to `saturate`; NaN gives 0."""
        bits = bit_width(element)
        if bits < 32 and not saturate:
            return self.resize(self.to_integer(value, "i32", True, True), element)
        low, end = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if signed else (0, 2**bits)
        # LLVM's result is poison out of range, and there a select never chooses it.
        result = self.cast("fptosi" if signed or bits < 32 else "fptoui", value, f"i{max(bits, 32)}")
        result = self.select(self.compare("oge", value, end), end - 1, result)
        result = self.select(self.compare("ole", value, low), low, result)
        return self.resize(self.select(self.is_nan(value), 0, result), element)

    def clamp_to(self, value: Reg, element: str) -> Reg:
        end = 2 ** (bit_width(element) - 1)
        return self.resize(self.intrinsic("smin", self.intrinsic("smax", value, -end), end - 1), element)

    def divide(self, instruction: str, left: Reg, right: Reg) -> Reg:
        """sdiv, udiv, srem or urem. By zero each gives 0, as in NumPy, and the least integer over -1 wraps."""
        signed, element = instruction.startswith("s"), left.element
        if bit_width(element) < 32:
            left, right = self.resize(left, "i32", signed), self.resize(right, "i32", signed)
        by_zero = self.compare("eq", right, 0)
        by_minus_one = self.compare("eq", right, -1)
        safe = self.select(self.binary("or", by_zero, by_minus_one) if signed else by_zero, 1, right)
        if left.element == "i32" and (left.wide or right.wide):
            # Exact: a double holds any 32-bit quotient with room to spare.
            to_float, to_integer = ("sitofp", "fptosi") if signed else ("uitofp", "fptoui")
            ratio = self.binary("fdiv", self.cast(to_float, left, "f64"), self.cast(to_float, safe, "f64"))
            result = self.cast(to_integer, ratio, "i32")
            if instruction.endswith("rem"):
                result = self.binary("sub", left, self.binary("mul", result, safe))
        else:
            result = self.lanewise(lambda a, b: self.binary(instruction, a, b), left, safe)
        if instruction == "sdiv":
            result = self.select(by_minus_one, self.binary("mul", left, -1), result)
        return self.resize(self.select(by_zero, 0, result), element)

    def shift(self, instruction: str, value: Reg, amount: Reg) -> Reg:
        """A shift by the width or more moves every bit out."""
        last = bit_width(value.element) - 1
        shifted = self.binary(instruction, value, self.intrinsic("umin", amount, last))
        return shifted if instruction == "ashr" else self.select(self.compare("ugt", amount, last), 0, shifted)

    def high_product(self, left: Reg, right: Reg, signed: bool) -> Reg:
        left, right = self.alike(left, right)
        bits = bit_width(left.element)
        double, extend = shaped(f"i{2 * bits}", left.wide), "sext" if signed else "zext"
        factors = [self.code.value(f"{extend} {each} to {double}") for each in (left, right)]
        product = self.code.value(f"mul {double} {factors[0]}, {factors[1]}")
        high = self.code.value(f"lshr {double} {product}, {f'splat (i{2 * bits} {bits})' if left.wide else bits}")
        return left._replace(text=self.code.value(f"trunc {double} {high} to {left.kind}"))
