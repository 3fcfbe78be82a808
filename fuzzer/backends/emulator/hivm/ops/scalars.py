"""The `arith`, `math` and `affine` ops, on scalars or on tensors. Common ops on integer scalars avoid NumPy."""

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm import affine, functions, numbers
from fuzzer.backends.emulator.hivm.functions import Function
from fuzzer.backends.emulator.hivm.numbers import DType, scalar, signed, unsigned, wrapped
from fuzzer.backends.emulator.hivm.ops.handlers import Context, Run, as_results, dtype, handles, refusal, short_name
from fuzzer.backends.emulator.hivm.questions import Ask
from fuzzer.backends.emulator.mlir import Op
from fuzzer.dtypes import Array, is_float

# In the order of MLIR's enumerations.
_INTEGER_PREDICATES = ("eq", "ne", "lt", "le", "gt", "ge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES = ("eq", "gt", "ge", "lt", "le", "ne")
_WRAPPING = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
_BITWISE = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}
_EXACT: dict[str, Callable[..., Any]] = {"maxsi": max, "minsi": min}
_FLOAT = {"addf": operator.add, "subf": operator.sub, "mulf": operator.mul, "divf": operator.truediv}


@handles("arith", "constant", folds=True)
def _constant(op: Op, context: Context) -> Run:
    value = constant(op)
    return lambda: value


def constant(op: Op) -> Any:
    kind, element = op.result.type, dtype(op.result)
    if kind.kind == "scalar":
        value = _literal(op.find("value", r"([^ }]+)"), element)
    elif (text := op.find("value", r"dense<(.*?)>")).startswith('"') and element.kind != "b":
        value = np.frombuffer(bytes.fromhex(op.strings[int(text.strip('"'))][2:]), element).reshape(kind.shape)
    elif text.startswith('"'):
        raise refusal("a packed table of booleans")
    else:
        items = np.array([_literal(each, element) for each in re.findall(r"[^\[\], ]+", text)], element)
        value = np.full(kind.shape, items[0]) if items.size == 1 else items.reshape(kind.shape)
    return value


def _literal(text: str, element: DType) -> Any:
    if text in ("true", "false"):
        return int(text == "true")
    if text.startswith("0x"):
        return np.array(int(text, 16), f"u{element.itemsize}").view(element)[()]
    return scalar(float(text) if is_float(element) else int(text), element)


def arithmetic(op: Op, context: Context) -> Run:
    """The handler of every other op of `arith` and `math`."""
    name = short_name(op)
    is_scalar = op.results[0].type.kind == "scalar" and not context.on_arrays
    if name == "select" and op.operands[0].type.kind == "scalar" and not context.on_arrays:
        return lambda condition, chosen, other: chosen if condition else other
    general = returning(op, context, function_of(op, name, context.core.ask))
    return (is_scalar and _without_numpy(op, name, general)) or general


def returning(op: Op, context: Context, function: Function) -> Run:
    """For an op with no targets. `function` maps arrays to its result, or to a sequence if it has several."""
    takes, gives = [dtype(each) for each in op.operands], [dtype(each) for each in op.results]
    is_scalar = op.results[0].type.kind == "scalar" and not context.on_arrays
    core = context.core

    def run(*operands: Any) -> Any:
        found = function(*[np.asarray(core.read(op, each), kind) for each, kind in zip(operands, takes, strict=True)])
        found = found if len(gives) > 1 else [found]
        results = [np.asarray(each).astype(kind) for each, kind in zip(found, gives, strict=True)]
        core.chip.launch.work += 40 + results[0].size // 32
        return as_results(op, [scalar(each[()], each.dtype) for each in results] if is_scalar else results)

    return run


def function_of(op: Op, name: str, ask: Ask) -> Function:
    target = dtype(op.results[0])
    saturates = any(user.string("overflow_mode") == "saturate" for user in op.results[0].users)
    match name:
        case "cmpi":
            predicate = _INTEGER_PREDICATES[op.integer("predicate")]
            compare = functions.find(predicate, ask)
            return lambda a, b: compare(signed(a), signed(b))
        case "cmpf":
            return _float_comparison(op.integer("predicate"), ask)
        case "trunci" if saturates:
            return lambda x: numbers.cast(ask, x, target, "rint", False)
        case "trunci" if target.kind == "b":
            return lambda x: x & 1
        case "trunci" | "extsi" | "index_cast" | "sitofp" | "extf" | "truncf":
            return signed
        case "extui" | "index_castui" | "uitofp":
            return unsigned
        case "fptosi" | "fptoui" if target.kind == "b":
            return np.trunc
        case "fptosi" | "fptoui":
            limits = np.dtype(f"u{target.itemsize}") if name == "fptoui" else target
            return lambda x: numbers.to_integer(ask, np.trunc(x.astype(np.float64)), limits, saturates=saturates)
        case "bitcast":
            return lambda x: x.view(target)
    return functions.find(name, ask)


def _float_comparison(predicate: int, ask: Ask) -> Function:
    """Predicates 1 to 7 are false for NaN, and 8 to 14 are true."""

    def compare(a: Array, b: Array) -> Any:
        has_nan = np.isnan(a) | np.isnan(b)
        if predicate in (0, 15):
            return np.full(has_nan.shape, bool(predicate))
        if predicate in (7, 14):
            return has_nan if predicate == 14 else ~has_nan
        result = functions.find(_FLOAT_PREDICATES[(predicate - 1) % 7], ask)(a, b)
        return result | has_nan if predicate > 7 else result & ~has_nan

    return compare


def _without_numpy(op: Op, name: str, general: Run) -> Run | None:
    source, target = dtype(op.operands[0]), dtype(op.results[0])
    if name in _BITWISE:
        return _BITWISE[name]
    if name in _FLOAT and source.kind == "f":
        return _FLOAT[name]
    if name == "extui" and source.kind == "b":
        return int
    if name == "cmpf" and 1 <= op.integer("predicate") <= 5:
        holds = getattr(operator, _FLOAT_PREDICATES[op.integer("predicate") - 1])
        return lambda a, b: bool(holds(a, b))
    if source.kind != "i":
        return None
    if name == "cmpi" and op.integer("predicate") < 6:
        return getattr(operator, _INTEGER_PREDICATES[op.integer("predicate")])  # type: ignore[no-any-return]
    if target.kind != "i" or any(
        user.name == "annotation.mark" and user.has("overflow_mode") for user in op.result.users
    ):
        return None
    half = 1 << (8 * target.itemsize - 1)
    mask = 2 * half - 1
    if name in _WRAPPING:
        operation = _WRAPPING[name]
        return lambda a, b: ((operation(a, b) + half) & mask) - half
    if name in ("index_cast", "extsi", "trunci"):
        return int if source.itemsize <= target.itemsize else lambda a: ((a + half) & mask) - half
    if name in ("divsi", "remsi"):
        operation = operator.floordiv if name == "divsi" else operator.mod
        return lambda a, b: operation(a, b) if a >= 0 and b > 0 else general(a, b)
    return _EXACT.get(name)


@handles("affine", "apply min max")
def _affine(op: Op, context: Context) -> Run:
    formulas = affine.formulas(op.find("map", affine.MAP))
    if context.on_arrays:
        combine = np.maximum if op.name == "affine.max" else np.minimum
        return lambda *operands: combine.reduce(np.broadcast_arrays(*(each(operands) for each in formulas)))
    choose = max if op.name == "affine.max" else min

    def run(*operands: int) -> int:
        try:
            return choose([wrapped(each(operands)) for each in formulas])
        except ZeroDivisionError:
            raise refusal("an index that is divided by zero") from None

    return run
