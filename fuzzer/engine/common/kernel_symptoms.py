"""How a generated kernel failed, in words that do not depend on the kernel."""

import re
from dataclasses import replace
from typing import NamedTuple

from fuzzer.engine.common.messages import LATER, Outcome
from fuzzer.engine.common.traits import WRONG_KINDS
from fuzzer.faults import LAST_STAGE, CompileFailure, Fault, Kind, Stage
from fuzzer.generator.rendering import KERNEL
from fuzzer.generator.traits import Traits, mark
from fuzzer.portable import StrEnum

_CRASH, _REFUSED = CompileFailure.CRASH, CompileFailure.REFUSED


class KernelSymptom(StrEnum):
    """IDs hash these values, and those of `Mark`, so none may ever change."""

    # One wrong address is a wrong value, a stray access or a read of poison, as the buffers happen to lie.
    WRONG_RESULT = "wrong result"
    BAD_WRITE = "write outside a tensor"
    BAD_READ = "read outside a tensor"
    CRASH = f"{_CRASH}: a fatal signal or a null value"
    UNRESOLVED = f"{_REFUSED}: an unresolved materialization"
    UNCONVERTED = f"{_REFUSED}: the front end leaves {{}} unconverted"
    FLAKY = "{} in only some compiles"
    FLAKY_COMPILE = "a failure in only some compiles"


class Mark(StrEnum):
    """What the compiler's output or log shows of the way that it took."""

    LANE_BY_LANE = mark("goes lane by lane")
    EVERY_OTHER = mark("keeps every other element")
    INTERLEAVED = mark("interleaves two stores")
    LOST_OPERAND = mark("erases what {} takes")
    LOST_TILE = mark("erases what a scalar is taken from")
    LOST_LOOP_RESULT = mark("erases what a loop gives")
    PASS = mark("goes wrong in {}")
    SHOWN = mark("does not mask it later")


_NO_BUG = (Kind.LIMIT, Kind.IMPRECISE)
_LIGHTER = (KernelSymptom.WRONG_RESULT, KernelSymptom.BAD_WRITE, Kind.RACE, KernelSymptom.BAD_READ)  # Lightest last.
# These say that something is amiss, but not where: a signal, a check in LLVM's own headers, a failed conversion.
_VAGUE = re.compile(
    rf"{KernelSymptom.CRASH}|^{CompileFailure.NO_END}|{CompileFailure.TOO_SLOW}|{CompileFailure.NO_REASON}|^SIG"
    r"|assertion (?!succeeded).* in \w+\.h\b|null types|materialization|not dominate|: Not implemented$"
    r"|Failed to run BiShengHIR pipeline$"
)
# Which check first notices a missing value, or an op that was left unconverted, turns on where things lie in memory.
_FAMILIES = {
    KernelSymptom.CRASH: rf"{_CRASH}: .*(?:{CompileFailure.SIGNAL}|non-existent value|null pointer| in Operation\.h)",
    KernelSymptom.UNRESOLVED: f"{_REFUSED}: .*unresolved materialization",
}
# Each of these names an op that the fault only happened to reach: the next to take a value of the wrong type, the
# first that an analysis of offsets does not know, or one of the casts that the chip lacks.
_BYSTANDERS = (
    re.compile(rf"{_REFUSED}: '(?!hivm|hfusion)[\w.]+' op "),
    re.compile(rf"{_CRASH}: unreachable .* produced by unsupported operation \((?!scf\.|block argument)"),
    re.compile(rf"{_REFUSED}: 'hivm\.hir\.vcast' op currently don't support cast"),
)
# The front end prints the op that it cannot analyse, just before it gives up. A scan prints its operands too.
_DUMPED_OP = re.compile(r'^(?:%[\w:]+ = "?([a-z_]+\.[\w.]+)|<(block argument)>)', re.MULTILINE)
_LEFT_OP = re.compile(r"The line is: .*?\b(tt\.[a-z_]+)")
# The ways by which the front end can take an access, each known by what it leaves in its output.
_WAYS = {
    Mark.LANE_BY_LANE: re.compile(r"ExtractedLoadOrStore"),
    Mark.EVERY_OTHER: re.compile(r"tensor\.extract_slice .*\b2\] :"),
    Mark.INTERLEAVED: re.compile(r"tensor\.insert_slice .*\b2\] :"),
}
_LIVE_USER = re.compile(r'existing live user here:\s+(?:%[\w:#]+ = )?"?([a-z_]+\.[\w.]+)')
_USERS = {
    **dict.fromkeys(("tensor.extract", "linalg.reduce", "tt.reduce"), Mark.LOST_TILE),
    "tensor.cast": Mark.LOST_LOOP_RESULT,  # The front end puts this cast on each tile that comes out of one.
}


class KernelFailure(NamedTuple):
    symptom: str
    fault: Fault
    marks: Traits = frozenset()

    @property
    def manner(self) -> str:
        """Its symptom, whatever the stage."""
        return self.symptom.removeprefix(LAST_STAGE)

    @property
    def is_late(self) -> bool:
        """Whether it takes the later passes to show it."""
        return self.fault.is_at_last_stage or self.fault.stage is Stage.LATER_PASSES

    @property
    def names_its_cause(self) -> bool:
        """An assertion or a diagnostic is one place in the compiler, by whatever way a kernel gets there."""
        return self.fault.kind is Kind.COMPILE_ERROR and bool(self.marks or not _VAGUE.search(self.symptom))

    def is_like(self, other: "KernelFailure") -> bool:
        """The marks of the compiler's output fall away as a kernel is reduced, and those of its log do not."""
        return are_alike(self.symptom, other.symptom) and (
            self.fault.kind is not Kind.COMPILE_ERROR or self.marks == other.marks
        )

    @property
    def buffer(self) -> str | None:
        found = (self.fault.details.get(key) for key in ("output", "input", "argument"))
        return next((str(name) for name in found if name), None)


def are_alike(symptom: str, other: str) -> bool:
    return symptom == other or any(each.match(symptom) and each.match(other) for each in _BYSTANDERS)


def failure_in(outcome: Outcome) -> KernelFailure | None:
    """The gravest."""
    faults = [fault for fault in (*outcome.faults, *outcome.shadowed) if fault.kind not in _NO_BUG]
    faults = [fault for fault in faults if LATER not in fault.details]
    if not (failure := min(map(as_failure, faults), key=_lightness, default=None)):
        return None
    if failure.symptom == KernelSymptom.UNRESOLVED:
        return failure._replace(marks=marks_of_log(failure.fault.artifacts.get("log", "")))
    if failure.fault.kind is Kind.COMPILE_ERROR:
        return failure
    if failure.fault.is_at_last_stage:
        return failure._replace(marks=frozenset([Mark.PASS.format(outcome.guilty.name)] if outcome.guilty else []))
    return failure._replace(marks=marks_of_output(outcome.artifacts.get("ttadapter", "")))


def as_failure(fault: Fault) -> KernelFailure:
    if fault.is_at_last_stage:
        plain = replace(fault, signature=fault.signature.removeprefix(LAST_STAGE))
        return KernelFailure(LAST_STAGE + as_failure(plain).symptom, fault)
    if fault.kind in WRONG_KINDS:
        return KernelFailure(KernelSymptom.WRONG_RESULT, fault)
    if fault.kind is Kind.OUT_OF_BOUNDS:
        is_read = fault.details.get("access") == "read"
        return KernelFailure(KernelSymptom.BAD_READ if is_read else KernelSymptom.BAD_WRITE, fault)
    if fault.kind in (Kind.RACE, Kind.HANG):
        return KernelFailure(str(fault.kind), fault)
    symptom = fault.signature.removeprefix(f"{KERNEL}: ")
    symptom = next((family for family, member in _FAMILIES.items() if re.match(member, symptom)), symptom)
    if symptom.endswith("unsupported operation") and (dumped := _DUMPED_OP.findall(fault.artifacts.get("log", ""))):
        symptom += f" ({''.join(dumped[-1])})"
    if "unregistered dialect" in symptom and (left := _LEFT_OP.search(fault.artifacts.get("log", ""))):
        symptom = KernelSymptom.UNCONVERTED.format(left[1])
    return KernelFailure(symptom, fault)


def _lightness(failure: KernelFailure) -> int:
    return _LIGHTER.index(failure.manner) if failure.manner in _LIGHTER else -1


def marks_of_output(ttadapter: str) -> Traits:
    return frozenset(way for way, sign in _WAYS.items() if sign.search(ttadapter))


def marks_of_log(log: str) -> Traits:
    """A failed conversion says only that a value is gone. The op that still wanted it says which analysis erred."""
    users = _LIVE_USER.findall(log)[:1]
    return frozenset(_USERS.get(user, Mark.LOST_OPERAND.format(user)) for user in users)
