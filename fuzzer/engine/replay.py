"""Runs stored reproducers against their targets' current source."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from fuzzer.backends import selection
from fuzzer.backends.seam import Settings
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.cases.encoding import fingerprint
from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.engine.lab import Crew, Lab, load
from fuzzer.engine.messages import Address
from fuzzer.engine.nursery import Nursery
from fuzzer.engine.probe import BACKGROUND_KINDS, RERUNS, STOPPING_KINDS, resembles
from fuzzer.errors import BackendUnavailable, TargetError
from fuzzer.faults import Fault, Kind
from fuzzer.limits import Limits
from fuzzer.targets.locate import TargetFile, find_again


@dataclass(frozen=True)
class Replayed:
    finding: Finding
    backend: str
    reproduced: bool = False
    remark: str = ""  # What happened instead, or how it shows now.
    error: str | None = None  # Why it could not be replayed, which is never taken for a fix.


def replay(
    stored: Sequence[tuple[Finding, Reproducer]],
    corpus: Path,
    backend: str | None,
    limits: Limits,
    note: Callable[[str], None],
    stop: threading.Event,
) -> Iterator[Replayed]:
    """Each in a fresh worker. Without a `backend`, each on the one where it was found."""
    choose = cache(lambda name: selection.choose(name, note))
    if backend:
        choose(backend)
    with ExitStack() as stack:
        nursery = cache(lambda: stack.enter_context(closing(Nursery())))
        for finding, reproducer in stored:
            name = backend or finding.backend
            try:
                name = choose(name)
                crew = Crew(nursery(), Settings(name, reproducer.soc), limits, stop)
                stack.callback(crew.retire)
                file = find_again(TargetFile(reproducer.path, finding.file), corpus)
                if file.path != reproducer.path:
                    note(f"Replaying {finding.id} against {file.path}")
                yield _replay(crew, file, finding, reproducer)
                crew.retire()
            except (TargetError, BackendUnavailable) as error:
                hint = " (or replay it elsewhere, with --backend)" if isinstance(error, BackendUnavailable) else ""
                yield Replayed(finding, name, error=f"cannot replay {finding.id}: {error}{hint}")


def _replay(crew: Crew, file: TargetFile, finding: Finding, reproducer: Reproducer) -> Replayed:
    if finding.target not in load(crew.main, file):
        raise TargetError(f"{file.label} no longer has a target '{finding.target}'")
    lab, backend = Lab(crew, Address(file.path, finding.target)), crew.main.settings.name
    fitted = lab.fit_or_reason(reproducer.case, Edit())
    if isinstance(fitted, str) or _drawn(fitted) != _drawn(reproducer.case):
        reason = fitted if isinstance(fitted, str) else "a size, dtype, layout or value is outside today's specs"
        raise TargetError(f"its case no longer fits {file.label}::{finding.target}: {reason}")
    # One clean run proves little of a fault that comes and goes, and more cost little beside a worker's start.
    for _ in range(RERUNS):
        outcome = lab.run(fitted, wait=reproducer.fault.kind in BACKGROUND_KINDS)
        if outcome.skipped:
            raise TargetError(outcome.skipped)
        faults = [*outcome.faults, *outcome.shadowed]
        if same := next((fault for fault in faults if _is_same(reproducer.fault, fault)), None):
            return Replayed(finding, backend, True, same.summary)
        if stopped := next((fault for fault in faults if fault.kind in STOPPING_KINDS), None):
            raise TargetError(f"the launcher now stops for another reason: {stopped.summary}")
        if faults:
            return Replayed(finding, backend, False, f"it now gives {faults[0].kind}: {faults[0].summary}")
    elsewhere = f", but it was found on {finding.backend}" if backend != finding.backend else ""
    return Replayed(finding, backend, False, f"it passes on {backend}{elsewhere}")


def _is_same(stored: Fault, now: Fault) -> bool:
    """A wrong result that is wrong in another way has not been mended."""
    return resembles(stored, now) or stored.kind is now.kind is Kind.MISMATCH


def _drawn(case: Case) -> bytes:
    inputs = {name: value for name, value in sorted(case.inputs.items()) if name not in case.derived}
    return fingerprint(replace(case, inputs=inputs, derived=frozenset()))
