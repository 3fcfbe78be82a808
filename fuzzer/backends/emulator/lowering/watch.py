"""Counts a loop's trips, and gives up on a loop that will not end."""

from collections.abc import Iterator
from contextlib import contextmanager

from fuzzer.backends.emulator.lowering.frame import Frame
from fuzzer.backends.emulator.lowering.numbers import constant
from fuzzer.backends.emulator.lowering.values import Reg, View, byte_size, is_float
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.emulator.runtime import control

# What an op costs in fuel, beside one unit for each element of its results.
_FUEL_PER_OP = 16
# Gaps between floats are kept in fixed point, which spans from a small tolerance to a large count.
_FLOAT_SCALE = 2.0**28


def cost_of(outer: Op) -> int:
    return sum(_FUEL_PER_OP + sum(max(result.type.count, 0) for result in op.results) for op in outer.walk())


class _Gauge:
    """A number, and what it was when the present period began."""

    def __init__(self, frame: Frame) -> None:
        self._code = frame.code
        self._now, self._then = frame.code.variable("i64"), frame.code.variable("i64")
        self.write(constant(0, "i64"))
        self.mark()

    def _read(self, variable: str) -> Reg:
        return Reg(self._code.value(f"load i64, ptr {variable}"), "i64")

    def now(self) -> Reg:
        return self._read(self._now)

    def both(self) -> tuple[str, str]:
        return self._read(self._then).text, self.now().text

    def write(self, value: Reg) -> None:
        self._code.do(f"store {value}, ptr {self._now}")

    def mark(self) -> None:
        self._code.do(f"store {self.now()}, ptr {self._then}")


class Watch:
    def __init__(self, frame: Frame, op: Op, gaps: int, is_counted: bool) -> None:
        self.frame, self.op, self._is_counted = frame, op, is_counted
        self.site = frame.site("loop")
        self._since, self._trips, *self._gaps = (_Gauge(frame) for _ in range(2 + gaps))
        self._entered = frame.state("clock")
        self._since.write(Reg(self._entered, "i64"))
        self._copied, self._next_copy = _Gauge(frame), _Gauge(frame)  # Trips, for `stop_if_repeating`.
        self._has_timed_out = f"ptrtoint (ptr {frame.code.module.table([0])} to i64)"  # It outlasts the launch.

    def note_gap(self, number: int, left: Reg, right: Reg) -> None:
        """Two numbers whose meeting may end the loop."""
        do = self.frame.do
        if is_float(left.element):
            distance = do.intrinsic("fabs", do.binary("fsub", do.widen(left), do.widen(right)))
            gap = do.to_integer(do.binary("fmul", distance, _FLOAT_SCALE), "i64", signed=True, saturate=True)
        else:
            left, right = do.resize(left, "i64"), do.resize(right, "i64")
            gap = do.binary("sub", do.intrinsic("smax", left, right), do.intrinsic("smin", left, right))
        self._gaps[number].write(gap)

    def _deadline(self) -> None:
        frame, do = self.frame, self.frame.do
        since, trips = self._since.now().text, self._trips.both()
        with frame.code.when(do.compare("ne", frame.call(control.is_due, since, *trips), 0).text):
            closing = constant(0, "i64")
            for gap in self._gaps:
                closing = do.binary("or", closing, frame.call(control.is_closing, since, *gap.both()))
            frame.stop_if(frame.call(control.is_endless, self.site, *trips, closing.text, int(self._is_counted)))
            if not self._is_counted:
                frame.stop_if(
                    frame.call(control.is_out_of_time, self.site, trips[1], self._entered, self._has_timed_out)
                )
            self._next_copy.write(constant(0, "i64"))
            self._since.write(Reg(frame.state("clock"), "i64"))
            for gauge in (self._trips, *self._gaps):
                gauge.mark()

    @contextmanager
    def trip(self) -> Iterator[None]:
        frame, code, do = self.frame, self.frame.code, self.frame.do
        frame.deadlines.append(self._deadline)
        yield
        fuel = do.binary("sub", Reg(frame.state("fuel"), "i64"), min(cost_of(self.op), control.FUEL))
        code.do(f"store {fuel}, ptr {frame.state_field('fuel')}")
        self._trips.write(do.binary("add", self._trips.now(), 1))
        with code.when(do.compare("slt", fuel, 0).text):
            frame.stop_if(frame.call(control.refuel))
            for deadline in reversed(frame.deadlines):  # The innermost loop that is overdue is the endless one.
                deadline()
        frame.deadlines.pop()

    def stop_if_repeating(self, state: list[Reg | View], read: set[int], written: set[int]) -> None:
        """Compares each trip's end with a copy, which is renewed ever less often so that any cycle fits in between.

        `state` and the regions in `read` decide when the loop ends. It stores to those in `written`.
        """
        frame, code, do = self.frame, self.frame.code, self.frame.do
        trips, reads = self._trips.now(), Reg(frame.state("reads"), "i64")
        words = [each for each in state if isinstance(each, Reg)]
        words += [Reg(frame.state("changes"), "i64")] if read & written else []
        copies = {word: code.variable(word.kind) for word in (*words, reads)}
        buffers = [(each, frame.allocate(each.element, each.shape)) for each in state if isinstance(each, View)]

        def copy_of(word: Reg) -> Reg:
            return Reg(code.value(f"load {word.kind}, ptr {copies[word]}"), word.element)

        differs = code.fresh()
        code.continue_if(do.compare("ne", trips, 0).text, differs)
        for word in words:
            code.continue_if(do.compare("eq", word, copy_of(word)).text, differs)
        for buffer, copy in buffers:
            size = buffer.count * byte_size(buffer.element)
            code.continue_if(
                do.compare("ne", frame.call(control.is_same, buffer.base, copy.base, size), 0).text, differs
            )
        if read and written - read:  # Two arguments may be one tensor, so this is no proof.
            frame.stop_if(frame.call(control.stop_if_stalled, self.site, trips.text))
        else:
            reads_before = copy_of(reads) if read else reads
            frame.call(control.give_up_waiting, self.site, reads_before.text, self._copied.now().text, trips.text)
            code.leave("br label %done")
        code.enter(differs)
        with code.when(do.compare("sge", trips, self._next_copy.now()).text):
            for word, variable in copies.items():
                code.do(f"store {word}, ptr {variable}")
            for buffer, copy in buffers:
                frame.assign(copy, buffer)
            self._copied.write(trips)
            self._next_copy.write(do.binary("add", do.binary("add", trips, trips), 1))

    def finish(self) -> None:
        self.frame.cover("trips", 3, self.frame.do.intrinsic("umin", self._trips.now(), 2))
