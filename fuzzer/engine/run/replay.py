"""Runs stored reproducers against their targets' current source, and marks what is fixed and what has returned."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import decode_source

from fuzzer.backends import releases, selection
from fuzzer.backends.front_ends import ASCEND, all_blocks
from fuzzer.backends.interface import Settings
from fuzzer.backends.registry import INTERPRETER
from fuzzer.cases.case import Case, is_gradient, is_upstream
from fuzzer.cases.describing import describe_case
from fuzzer.cases.edits import Edit
from fuzzer.cases.encoding import fingerprint
from fuzzer.corpus.records import GENERATED, OPEN, Finding, Occasion, Reproducer, Status, source_hash
from fuzzer.corpus.store import Corpus
from fuzzer.engine.common import traits
from fuzzer.engine.common.kernel_files import written
from fuzzer.engine.common.kernel_symptoms import as_failure
from fuzzer.engine.common.messages import LATER, Address, Description, Symptom
from fuzzer.engine.investigation.later_passes import is_masked
from fuzzer.engine.investigation.reproduce import (
    BACKGROUND_KINDS,
    COLD,
    STOPPING_KINDS,
    Probe,
    Recurrence,
    resembles,
    see_again,
)
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import Lost, compile_limit, load, local_group
from fuzzer.engine.pool.health import check_health
from fuzzer.engine.run.nearby import failures_near
from fuzzer.errors import BackendUnavailable, TargetError
from fuzzer.faults import Blame, Fault, Kind
from fuzzer.limits import Limits
from fuzzer.targets.locate import TargetFile, find_again
from fuzzer.versions import TOOLCHAIN, differences, is_upgrade

_TRIES_AFTER_EARLIER_CALLS = 3  # Each needs a new process.


@dataclass(frozen=True)
class Replayed:
    finding: Finding
    backend: str
    reproduced: bool = False
    remark: str = ""  # What happened instead, or how it shows now.
    error: str | None = None  # Why it could not be replayed, which is never taken for a fix.
    is_gone: bool = False
    is_hidden: bool = False  # Its case fails in another way.
    is_waived: bool = False  # It can no longer be replayed, and nobody expects it to fail.

    @property
    def has_failed(self) -> bool:
        return self.is_hidden or (self.reproduced and self.finding.is_failure)


class _Outdated(TargetError):
    """The finding's file, target or case is no longer there."""


def replay(
    stored: Sequence[tuple[Finding, Reproducer]],
    corpus: Corpus,
    backend: str | None,
    limits: Limits,
    note: Callable[[str], None],
    stop: threading.Event,
    device: int = 0,
    lent: ForkServer | None = None,
    cann: str | None = None,
) -> Iterator[Replayed]:
    """Each in a fresh worker. Without a `backend`, each on the one where it was found.

    Without `cann`, each under the installed release, or else under its own.
    """
    choose = cache(lambda name, release: selection.choose(name, note, release))
    cann = releases.find(cann) if cann or releases.installed_version() else None
    if backend:
        choose(backend, cann)
    with ExitStack() as stack:
        fork_server = cache(lambda: lent or stack.enter_context(closing(ForkServer())))
        for finding, reproducer in stored:
            name, group = backend or finding.backend, None
            try:
                release = cann or releases.of(reproducer.environment)
                name = choose(name, release)
                settings = Settings(name, reproducer.soc, device, release, all_blocks(reproducer.environment))
                group = local_group(fork_server(), settings, limits, stop)
                if name == finding.backend == INTERPRETER.name and ASCEND not in reproducer.environment:
                    group = group.on_upstream()
                if finding.file == GENERATED:
                    path = written(reproducer.source, fork_server().folder, group.main.environment())
                    file = TargetFile(path, GENERATED)
                else:
                    file = _file_of(finding, reproducer, corpus, note)
                if not (described := load(group.main, file).get(finding.target)):
                    raise _Outdated(f"{file.label} no longer has a target '{finding.target}'")
                source = source_hash(decode_source(file.path.read_bytes()))
                occasion = Occasion("replay", source, name, group.main.environment())
                limit = compile_limit(group) if finding.file == GENERATED else None
                runner = Runner(group, Address(file.path, finding.target), limit).where(reproducer.fault)
                replayed = replay_case(runner, finding, reproducer)
                if not (replayed.reproduced or replayed.is_hidden):
                    replayed = _with_sharers(runner, corpus, replayed)
                if replayed.is_gone and finding.file != GENERATED and finding.status is not Status.WONTFIX:
                    replayed = _search_nearby(runner, described, corpus, replayed, reproducer)
                check_health(group)
                yield _with_status(corpus, replayed, occasion)
            except _Outdated as error:
                is_waived = finding.status not in OPEN
                hint = "" if is_waived else f"; if that is as it should be, triage {finding.id} as wontfix"
                yield Replayed(finding, name, error=f"cannot replay {finding.id}: {error}{hint}", is_waived=is_waived)
            except (TargetError, BackendUnavailable, Lost) as error:
                hint = " (or replay it elsewhere, with --backend)" if isinstance(error, BackendUnavailable) else ""
                yield Replayed(finding, name, error=f"cannot replay {finding.id}: {error}{hint}")
            finally:
                if group:
                    group.retire()


def _file_of(finding: Finding, reproducer: Reproducer, corpus: Corpus, note: Callable[[str], None]) -> TargetFile:
    try:
        file = find_again(TargetFile(reproducer.path, finding.file), corpus.path)
    except TargetError as error:
        raise _Outdated(str(error)) from None
    if file.path != reproducer.path:
        note(f"Replaying {finding.id} against {file.path}")
    return file


def _with_sharers(runner: Runner, corpus: Corpus, passed: Replayed) -> Replayed:
    """A shared finding is there for as long as any of its targets shows it."""
    for file, target, path, case, fault in corpus.sharers(passed.finding.id):
        with suppress(TargetError):  # That target has gone.
            own = Runner(runner.group, Address(find_again(TargetFile(path, file), corpus.path).path, target))
            if seen := Probe(own, fault, shadowed_too=True).observe(case):
                return Replayed(
                    passed.finding,
                    passed.backend,
                    True,
                    f"{passed.remark}, but {target} still fails: {seen[0].summary}",
                )
    return passed


def _with_status(corpus: Corpus, replayed: Replayed, occasion: Occasion) -> Replayed:
    finding = replayed.finding
    if replayed.reproduced and corpus.is_thought_fixed(finding):
        finding = corpus.change_status(finding, Status.REGRESSED, occasion)
    elif replayed.is_gone and finding.status in OPEN:
        finding = corpus.change_status(finding, Status.FIXED, occasion)
    said = f"; it is now {finding.status}" * (finding.status is not replayed.finding.status)
    return replace(replayed, finding=replace(finding, masked=replayed.finding.masked), remark=replayed.remark + said)


def replay_case(runner: Runner, finding: Finding, reproducer: Reproducer) -> Replayed:
    backend = runner.group.main.settings.name
    fitted = runner.fit_or_reason(reproducer.case, Edit())
    if isinstance(fitted, str) or _drawn(fitted, reproducer.case) != _drawn(reproducer.case, reproducer.case):
        reason = fitted if isinstance(fitted, str) else "a size, dtype, layout or value is outside today's specs"
        raise _Outdated(f"its case no longer fits {finding.file}::{finding.target}: {reason}")
    tries = Recurrence(finding.reruns, finding.returns).tries_to_clear
    tries = _TRIES_AFTER_EARLIER_CALLS if fitted.earlier and finding.returns == finding.reruns else tries
    is_cold, other, is_idle = COLD in reproducer.fault.details, None, True
    caveats: set[str] = set()
    # The cache may hold the very binary that failed, so the first tries use it even where compiles vary.
    for cold in [False] * tries + [True] * tries * is_cold:
        outcome = runner.run(fitted, wait=reproducer.fault.kind in BACKGROUND_KINDS, cold=cold)
        if cold:
            runner.group.worker(cold=True).retire()
        if outcome.skipped:
            raise TargetError(outcome.skipped)
        is_idle &= outcome.is_idle
        caveats |= outcome.caveats
        faults = [*outcome.faults, *outcome.shadowed]
        if same := next(filter(partial(_is_same, finding, reproducer.fault), faults), None):
            masked = finding.returns == finding.reruns and bool(is_masked(runner, fitted, same, finding.blame))
            remark = same.summary + "; but the last stage masks it" * masked
            return Replayed(replace(finding, masked=masked), backend, True, remark)
        if stopped := next((fault for fault in faults if fault.kind in STOPPING_KINDS), None):
            other = stopped
            break
        other = other or next((fault for fault in faults if fault.kind is not Kind.IMPRECISE), None)
    if other and not is_masked(runner, fitted, other, Blame.UNKNOWN):
        remark = f"it now gives {other.kind}, which may hide it: {other.summary}"
        return Replayed(finding, backend, remark=remark, is_hidden=True)
    if caveats:
        raise TargetError("; ".join(sorted(caveats)))
    passes = f"it passes {tries} tries on {backend}"
    if backend != finding.backend:
        return Replayed(finding, backend, remark=f"{passes}, but it was found on {finding.backend}")
    now = runner.group.main.environment()
    others = differences(reproducer.environment, now, (*TOOLCHAIN, "device"))
    # A release of the later passes is a choice, and its bugs remain for those who have it.
    is_upgraded = is_upgrade(reproducer.environment, now) and not releases.are_two(reproducer.environment, now)
    if others and not (finding.blame is Blame.COMPILER and is_upgraded):
        remark = f"{passes}, but with {' and '.join(others)}; if it is gone for good, triage {finding.id} as fixed"
        return Replayed(finding, backend, remark=remark)
    if (finding.reruns and not finding.returns) or not finding.investigated:
        return Replayed(finding, backend, remark=f"{passes}, but no rerun has ever shown it, so that proves no fix")
    if is_idle:
        remark = f"{passes}, but launches no Triton kernel; if that is the fix, triage {finding.id} as fixed"
        return Replayed(finding, backend, remark=remark)
    return Replayed(finding, backend, remark=passes, is_gone=True)


def _search_nearby(
    runner: Runner, described: Description, corpus: Corpus, passed: Replayed, reproducer: Reproducer
) -> Replayed:
    """A failure there may be this bug in a new form, unless another finding, which still shows, explains it."""
    finding, state = passed.finding, traits.Trait.EARLIER_CALL
    others = [each for each in corpus.known(finding.file, finding.target) if each[0].id != finding.id]
    for other, stored in others:
        is_own = finding.id in (each.id for each in corpus.originals(other))
        if (
            is_own
            and (other.is_failure or not finding.is_failure)
            and see_again(runner, other, stored, is_expected=True)
        ):
            return Replayed(
                finding, passed.backend, True, f"its stored case passes, but its duplicate {other.id} fails"
            )

    @cache
    def explanations() -> list[tuple[Symptom, set[str]]]:
        showing = [each for each in others if each[0].investigated and see_again(runner, *each, is_expected=True)]
        # One bug often has several symptoms.
        faults = [(other, runner.where(stored.fault).run(stored.case), stored.fault) for other, stored in showing]
        return [
            (Symptom.of(each), set(other.needs))
            for other, now, own in faults
            for each in (own, *now.faults, *now.shadowed)
        ]

    def depends_on(needs: set[str], case: Case, fault: Fault) -> bool:
        """Whether it passes without one of these, which the other bug does not need."""
        removable, there = traits.removable_traits(case, described.outline), runner.where(fault)
        controls = (runner.fit(case, next(removable[need]())) for need in sorted(needs & removable.keys()))
        return any(each and Symptom.of(fault) not in map(Symptom.of, there.run(each).faults) for each in controls)

    wait = reproducer.fault.kind in BACKGROUND_KINDS
    verdict = replace(passed, remark=f"{passed.remark}, and so do the cases near it")
    for bucket, fault, case in failures_near(runner, described, reproducer.case, wait):
        present = {*bucket.traits, state}
        is_alike = _is_same(finding, reproducer.fault, fault) and set(finding.needs) <= present
        is_alike &= fault.is_at_last_stage == reproducer.fault.is_at_last_stage
        is_minor = Kind.IMPRECISE in (fault.kind, finding.kind) or LATER in fault.details or finding.file == GENERATED
        if (is_minor or verdict.is_hidden) and not is_alike:
            continue
        if is_masked(runner, case, fault, finding.blame if is_alike else Blame.UNKNOWN) and not finding.masked:
            continue
        rivals = [needs for symptom, needs in explanations() if symptom == bucket.symptom and needs <= present]
        if all(is_alike and depends_on(set(finding.needs) - needs, case, fault) for needs in rivals):
            remark = f"its stored case passes, but it still fails with {describe_case(case)}: {fault.summary}"
            if is_alike:
                return Replayed(finding, passed.backend, True, remark)
            remark += "; if that is another bug, `npufuzz run` will record it"
            verdict = Replayed(finding, passed.backend, remark=remark, is_hidden=True)
    return verdict


def _is_same(finding: Finding, stored: Fault, now: Fault) -> bool:
    if finding.file == GENERATED:
        is_flaky_compile = COLD in stored.details and stored.kind is now.kind is Kind.COMPILE_ERROR
        return is_flaky_compile or as_failure(now).symptom in (finding.signature, as_failure(stored).symptom)
    # A wrong result that is wrong in another way has not been fixed.
    in_one_pass = is_gradient(stored.details.get("output")) == is_gradient(now.details.get("output"))
    return resembles(stored, now) or (stored.kind is now.kind is Kind.MISMATCH and in_one_pass)


def _drawn(case: Case, stored: Case) -> bytes:
    """An upstream gradient that the target has come to need since is no change to the case."""
    names = [name for name in sorted(case.inputs) if name in stored.inputs or not is_upstream(name)]
    inputs = {name: case.inputs[name] for name in names if name not in case.derived}
    return fingerprint(replace(case, inputs=inputs, derived=frozenset(), earlier=()))
