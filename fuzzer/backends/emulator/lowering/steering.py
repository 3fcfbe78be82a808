"""Finds what decides when a `while` loop ends: some of the values that it carries, and some tensors in memory."""

from fuzzer.backends.emulator.lowering import scalars
from fuzzer.backends.emulator.lowering.frame import Frame
from fuzzer.backends.emulator.lowering.values import View
from fuzzer.backends.emulator.mlir import Op, Value
from fuzzer.backends.emulator.runtime.records import BY_ADDRESS

_SUMS = ("addi", "subi", "addf", "subf")
_LINEAR = (*_SUMS, "cmpi", "cmpf", "extsi", "extf", "sitofp", "index_cast", "constant")


class Steering:
    """`slots` and `regions` are complete only once the loop's body has been lowered."""

    def __init__(self, frame: Frame, loop: Op) -> None:
        self._head, self._body = head, body = [region[0] for region in loop.regions]
        condition, *passed = head.ops[-1].operands
        self._sources = dict(zip([*head.arguments, *body.arguments], [*body.ops[-1].operands, *passed], strict=True))
        self.regions: set[int] = set()  # As `View.origins`.
        self._ops: list[Op] = []
        needed, known = {condition}, None
        while known != (known := (len(needed), len(self._ops))):
            needed |= {source for argument, source in self._sources.items() if argument in needed}
            for op in reversed([*head.ops[:-1], *body.ops[:-1]]):
                used = {value for inner in op.walk() for value in inner.operands}
                regions = _regions(frame, op)
                # What touches a buffer or a tensor that is needed may write it.
                may_write = regions & self.regions or any(each.type.kind == "memref" for each in used & needed)
                if op not in self._ops and (may_write or not needed.isdisjoint(op.results)):
                    self._ops.append(op)
                    self.regions |= regions
                    needed |= used | {each for each in op.results if each.type.kind == "memref"}
        self.slots = [number for number, argument in enumerate(head.arguments) if argument in needed]

    @property
    def is_counted(self) -> bool:
        """Whether it only compares counters with fixed steps, which never meet their bounds unless they near them."""
        carried = [self._head.arguments[number] for number in self.slots]
        counters = [each for each in carried if each.type.element != "i1"]
        return all(map(self._is_linear, self._ops)) and all(map(self._is_counter, counters))

    def _varying(self, op: Op) -> list[Value]:
        return [each for each in op.operands if each.block in (self._head, self._body)]

    def _is_linear(self, op: Op) -> bool:
        name = op.name.removeprefix("arith.")
        if name in ("andi", "ori", "xori"):
            return op.result.type.element == "i1"
        is_scaling = name in ("muli", "mulf") and len(self._varying(op)) < 2
        return (name in _LINEAR or is_scaling) and op.result.type.kind == "scalar"

    def _is_counter(self, argument: Value) -> bool:
        value = self._sources[argument]
        while value.block is self._body or (value.block is self._head and value.producer):
            if not value.producer:
                value = self._sources[value]
            elif value.producer.name.removeprefix("arith.") in _SUMS and len(self._varying(value.producer)) == 1:
                [value] = self._varying(value.producer)
            else:
                return False
        return value is argument


def _regions(frame: Frame, op: Op) -> set[int]:
    """All that the op or those inside it may touch. Where that is not known, `BY_ADDRESS` stands for it."""
    regions: set[int] = set()
    for inner in op.walk():
        if inner.name in ("func.call", "tt.call") and not scalars.is_elementwise(inner):
            regions.add(BY_ADDRESS)
        regions |= frame.touched.get(inner, set())
        for view in map(frame.values.get, inner.operands):
            if isinstance(view, View) and view.region is not None:
                regions |= view.origins or {BY_ADDRESS}
    return regions
