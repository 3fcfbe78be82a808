"""What the failures of two targets in one library must have in common to be one bug."""

import re
from collections.abc import Sequence
from pathlib import Path

from fuzzer.backends.interface import Launch
from fuzzer.corpus.records import finding_id
from fuzzer.engine.common.traits import VALUE_KINDS, Trait
from fuzzer.engine.investigation.investigate import Conclusion, Identity
from fuzzer.faults import LOST_MASK, Blame, CompileFailure, Fault, Kind, Stage

_VAGUE = (CompileFailure.SIGNAL, CompileFailure.NO_REASON, CompileFailure.NO_END, CompileFailure.TOO_SLOW, "SIG")
_OF_RESULTS = (Kind.MISMATCH, Kind.IMPRECISE, Kind.UNINITIALIZED, Kind.INPUT_MODIFIED, Kind.NONDETERMINISTIC)
_TILE = re.compile(r"(?i)block|tile|chunk|warps|stages")


def at_one_place(library: str, fault: Fault) -> str:
    """The same line of the library, or the same complaint of the compiler's. It needs no investigation."""
    if fault.kind in _OF_RESULTS:
        return ""
    if LOST_MASK in fault.summary and fault.kind is Kind.OUT_OF_BOUNDS:
        return finding_id(library, LOST_MASK)
    is_compilers = fault.kind is Kind.COMPILE_ERROR and fault.blame is not Blame.KERNEL
    if is_compilers and not any(each in fault.signature for each in _VAGUE):
        return finding_id(library, fault.kind, fault.signature)
    if not fault.site:
        return ""
    file = re.sub(r"\d+", "", Path(fault.site.file).name)  # A generated file may be named by its process.
    return finding_id(library, fault.kind, fault.signature, file, fault.site.function)


def in_the_front_end(library: str, conclusion: Conclusion) -> str:
    """An access that Triton's IR keeps within its mask, and the front end does not. Any masked kernel may meet it."""
    fault, is_theirs = conclusion.fault, conclusion.stage is Stage.FRONT_END
    if not (is_theirs and fault.kind in (Kind.OUT_OF_BOUNDS, Kind.RACE)) or LOST_MASK in fault.summary:
        return ""
    return finding_id(library, fault.kind, fault.kind is Kind.RACE or fault.details.get("access"), conclusion.masked)


def in_one_kernel(library: str, identity: Identity, launches: Sequence[Launch]) -> str:
    """The same kernels give a wrong result under the same conditions, as those of `abs` and `abs_` may."""
    if identity.kind not in _OF_RESULTS or not launches:
        return ""
    # A constexpr or a factor may choose the operator. A layout or a length is mishandled whichever that is.
    has_options = identity.kind in VALUE_KINDS and not identity.needs & {Trait.LAYOUT, Trait.LONG}
    kernels = {(each.source, _options(each) if has_options else "") for each in launches}
    manner = identity.signature.rpartition(": ")[2] if identity.kind in VALUE_KINDS else ""
    return finding_id(library, identity.kind, manner, identity.blame, sorted(identity.needs), sorted(kernels))


def _options(launch: Launch) -> str:
    return repr([launch.floats, *(value for name, value in launch.constants.items() if not _TILE.search(name))])
