"""Counts a loop's trips, and gives up on a loop that takes long and gets no nearer to an end."""

from collections.abc import Iterator
from contextlib import contextmanager

from fuzzer.backends.emulator.lowering.frame import Frame
from fuzzer.backends.emulator.lowering.numbers import constant
from fuzzer.backends.emulator.lowering.values import Reg, is_float
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.emulator.runtime import control

# What an op costs in fuel, beside one unit for each element of its results.
_FUEL_PER_OP = 16
# Gaps between floats are kept in fixed point, which spans from a small tolerance to a large count.
_FLOAT_SCALE = 2.0**28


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
    def __init__(self, frame: Frame, op: Op, gaps: int) -> None:
        self.frame, self.op = frame, op
        self.site = frame.site("loop")
        self._since, self._trips, *self._gaps = (_Gauge(frame) for _ in range(2 + gaps))
        self._since.write(Reg(frame.state("clock"), "i64"))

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
            frame.stop_if(frame.call(control.is_endless, self.site, *trips, closing.text))
            self._since.write(Reg(frame.state("clock"), "i64"))
            for gauge in (self._trips, *self._gaps):
                gauge.mark()

    @contextmanager
    def trip(self) -> Iterator[None]:
        frame, code, do = self.frame, self.frame.code, self.frame.do
        frame.deadlines.append(self._deadline)
        yield
        cost = sum(_FUEL_PER_OP + sum(max(result.type.count, 0) for result in op.results) for op in self.op.walk())
        fuel = do.binary("sub", Reg(frame.state("fuel"), "i64"), min(cost, control.FUEL))
        code.do(f"store {fuel}, ptr {frame.state_field('fuel')}")
        self._trips.write(do.binary("add", self._trips.now(), 1))
        with code.when(do.compare("slt", fuel, 0).text):
            frame.call(control.refuel)
            for deadline in reversed(frame.deadlines):  # The innermost loop that is overdue is the endless one.
                deadline()
        frame.deadlines.pop()

    def finish(self) -> None:
        self.frame.cover("trips", 3, self.frame.do.intrinsic("umin", self._trips.now(), 2))
