"""What the front end leaves to the card's own library: scans, sort, gather, flip, histograms, printing, assertions."""

import math
import re
from dataclasses import replace

from fuzzer.backends.emulator.lowering import elementwise, flow, reductions, scalars, shapes
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.numbers import constant
from fuzzer.backends.emulator.lowering.values import Item, Lanes, View, shared
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.emulator.native.assembly import Word
from fuzzer.backends.emulator.runtime import control
from fuzzer.cases.case import dense_strides
from fuzzer.errors import Unsupported


def _call(frame: Frame, op: Op) -> Item | list[Item] | None:
    callee = op.string("callee")
    if scalars.is_elementwise(op):
        return elementwise.arithmetic(frame, op)
    function = frame.functions[callee]
    if function.regions[0]:
        return flow.inline(frame, function, [shared(frame.values[each]) for each in op.operands], op.results)

    def options(first: int) -> list[int]:
        return [frame.known(each) for each in op.operands[first:]]

    match re.sub(r"_\d+$", "", callee):
        case "triton_cumsum":
            return reductions.scan(frame, op, "add", *options(1))
        case "triton_cumprod":
            return reductions.scan(frame, op, "mul", *options(1))
        case "triton_sort":
            return sort(frame, op, *options(1))
        case "triton_flip":
            return flip(frame, op, *options(1))
        case "triton_gather":
            return gather(frame, op, *options(2))
        case "triton_print":
            print_values(frame, op, function)
        case "triton_assert":
            check(frame, op, function.string("msg"))
        case name:
            raise Unsupported(f"the emulator has no implementation of {name}")
    return None


def call_host(frame: Frame, name: str, tensors: list[View], **options: object) -> None:
    """Has Python do a job on buffers in the arena. See `host_calls`."""
    calls = frame.compiled.host_calls
    calls.append({"name": name, "tensors": [(each.base, each.element, each.shape) for each in tensors], **options})
    callback = frame.code.value(f"inttoptr i64 {frame.state('callback')} to ptr")
    frame.code.do(f"call void {callback}(i64 {len(calls) - 1})")


def sort(frame: Frame, op: Op, axis: int, descending: int) -> Item:
    source = op.operands[0]
    element = source.type.element
    # NumPy does not know where bfloat16's NaNs belong.
    work = frame.duplicate(reductions.converted(frame, frame.values[source], "f32" if element == "bf16" else element))
    call_host(frame, "sort", [work], axis=axis, descending=bool(descending))
    return reductions.converted(frame, work, element)


def print_values(frame: Frame, op: Op, declaration: Op) -> None:
    prefix, hexadecimal = declaration.string("prefix"), declaration.find("hex", r"(\w+)") == "true"
    call_host(frame, "print", list(map(frame.dense, op.operands)), prefix=prefix, hex=hexadecimal)


def check(frame: Frame, op: Op, message: str) -> None:
    conditions, site = frame.dense(op.operands[0]), frame.site("assert", message)
    frame.stop_if(frame.call(control.fails_assertion, site, conditions.base, conditions.count))


def flip(frame: Frame, op: Op, axis: int) -> View:
    source = frame.dense(op.operands[0])
    strides = list(dense_strides(source.shape))
    last = (source.shape[axis] - 1) * strides[axis]
    strides[axis] *= -1
    return replace(source, offset=last, strides=tuple(strides), owned=False)


def gather(frame: Frame, op: Op, axis: int) -> View:
    code, do = frame.code, frame.do
    source, indices = map(frame.dense, op.operands[:2])
    result = frame.allocate(source.element, indices.shape)
    length, inner = indices.shape[axis], math.prod(indices.shape[axis:][1:])
    with code.loop(indices.count // (length * inner)) as row, code.loop(length) as step, code.loop(inner) as column:

        def flat(position: Word, size: int) -> Word:
            return code.add(code.multiply(code.add(code.multiply(row.index, size), position), inner), column.index)

        place = Lanes(flat(step.index, length), False)
        chosen = do.resize(frame.load(indices, place), "i64")
        index = shapes.checked_index(frame, source, flat(chosen.text, source.shape[axis]), "read")
        frame.store(result, place, frame.load(source, index))
    return result


def histogram(frame: Frame, op: Op) -> View:
    """Values outside the bins are not counted."""
    source, *masks = map(frame.dense, op.operands)
    do, kind = frame.do, op.result.type
    counts = frame.allocate(kind.element, kind.shape)
    frame.assign(counts, constant(0, kind.element))
    with frame.code.loop(source.count) as each:
        value = do.resize(frame.load(source, Lanes(each.index, False)), "i64", signed=False)
        is_counted = do.compare("ult", value, kind.count)
        for mask in masks:
            is_counted = do.binary("and", is_counted, frame.load(mask, Lanes(each.index, False)))
        with frame.code.when(is_counted.text):
            place = Lanes(value.text, False)
            frame.store(counts, place, do.binary("add", frame.load(counts, place), 1))
    return counts


HANDLERS: dict[str, Handler] = {
    "func.call": _call,
    "tt.call": _call,
    "hfusion.histogram": histogram,
}
