"""Makes a kernel note the operands of its comparisons, roundings and casts, and of functions with a pole at zero."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fuzzer.backends.emulator.lowering.numbers import Arithmetic, constant
from fuzzer.backends.emulator.lowering.values import Reg, is_float
from fuzzer.backends.emulator.runtime.records import LANES, State

MOST_DECISIONS = 1 << 12
RECORD_BYTES = 8 * (1 + LANES)  # The decision's number, and a float64 for each lane.

# By op: which operand decides, and at what values.
_JUMPS = {
    **dict.fromkeys(("log", "log2", "log10", "sqrt", "rsqrt", "recip"), (0, "zero")),
    **dict.fromkeys(("floor", "ceil", "trunc", "fptosi", "fptoui"), (0, "whole")),
    **dict.fromkeys(("round", "roundeven"), (0, "half")),
    "divf": (1, "zero"),
}
_noted: ContextVar[list[str] | None] = ContextVar("noted", default=None)


@contextmanager
def tracing() -> Iterator[list[str]]:
    """For the lowering of one kernel. The list fills with what each of its decisions jumps at."""
    token = _noted.set(noted := list[str]())
    try:
        yield noted
    finally:
        _noted.reset(token)


def note(do: Arithmetic, name: str, operands: list[Reg], element: str = "") -> None:
    """The operands are widened. `element` is the result's type."""
    noted = _noted.get()
    if noted is None or len(noted) == MOST_DECISIONS:
        return
    if name in ("cmpf", "cmpi"):
        wide = [do.round_to(each, "f64") if is_float(each.element) else do.resize(each, "i64") for each in operands]
        gap = do.binary("fsub", *wide) if name == "cmpf" else do.cast("sitofp", do.binary("sub", *wide), "f64")
        _record(do, noted, gap, "zero")
    elif name in _JUMPS or (name == "truncf" and element in ("f16", "bf16")):
        place, jumps_at = _JUMPS.get(name, (0, element))
        _record(do, noted, do.round_to(operands[place], "f64"), jumps_at)


def _record(do: Arithmetic, noted: list[str], value: Reg, jumps_at: str) -> None:
    code, value = do.code, do.spread(value)
    fields = {name: code.offset("%fields", State.position(name), "i64") for name in ("record", "last_record", "sides")}
    at, last, sides = (Reg(code.value(f"load i64, ptr {field}"), "i64") for field in fields.values())
    record = code.value(f"inttoptr {at} to ptr")
    code.do(f"store i64 {len(noted)}, ptr {record}")
    code.do(f"store {value}, ptr {code.offset(record, 8)}, align 8")
    code.do(f"store {do.intrinsic('umin', do.binary('add', at, RECORD_BYTES), last)}, ptr {fields['record']}")
    byte = code.offset(code.value(f"inttoptr {sides} to ptr"), len(noted))
    seen = Reg(code.value(f"load i8, ptr {byte}"), "i8")
    for bit, predicate in enumerate(("olt", "oeq", "ogt")):
        lanes = Reg(code.value(f"bitcast {do.compare(predicate, value, 0)} to i{LANES}"), f"i{LANES}")
        seen = do.binary("or", seen, do.select(do.compare("ne", lanes, 0), 1 << bit, constant(0, "i8")))
    code.do(f"store {seen}, ptr {byte}")
    noted.append(jumps_at)
