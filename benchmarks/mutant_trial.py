"""Tries one mutant: under the engine's own search, and under a fixed-shape unit test. See docs/benchmarks.md."""

import ast
import hashlib
import math
import re
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from mutation import Mutant, with_tolerance

from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.edits import Outline
from fuzzer.cases.recipe import Pick, Recipe
from fuzzer.corpus.store import Corpus
from fuzzer.dtypes import is_float
from fuzzer.engine.common.messages import Address, BatchReport, Description, Expand, Outcome, Symptom
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import WorkerGroup, load
from fuzzer.engine.run.dedup import Deduplicator
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.recorder import Recorder
from fuzzer.engine.run.target_job import TargetJob
from fuzzer.faults import Blame, Fault, Kind
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot

_RAISING = {Kind.COMPILE_ERROR, Kind.EXCEPTION}
# What a test can see that only compares results. `uninitialized` is a result that poison has reached.
_VISIBLE = {*_RAISING, Kind.MISMATCH, Kind.UNINITIALIZED, Kind.CONTRACT, Kind.CRASH, Kind.HANG}
# A mutant that has not given a result in this many cases, nor in its unit test, is taken never to give one.
_STILLBORN_CASES = 12
# torch.testing.assert_close's for float32. Where the unmutated kernel misses them, its author would loosen them.
_RTOL, _ATOL, _LOOSENINGS = 1.3e-6, 1e-5, (1, 10, 100)

# No operator aims at the chip's limits, and their check costs several times what the rest of a compile does.
WITHOUT_LIMIT_CHECKS = """
from fuzzer.backends.interface import Check as _Check
_passed, _driver = _Check(), triton.runtime.driver.active
_passed.set_result(None)
if hasattr(_driver, "limits"):  # The interpreter has none.
    _driver.limits(_driver.cann).check = lambda *_: _passed
"""


@dataclass
class Result:
    cases: int  # Up to the kill, or in all.
    killed_by: str = ""  # The kind of fault.
    summary: str = ""
    stillborn: bool = False
    unit_test_fails: bool = False
    has_same_code: bool = False  # As the unmutated kernel, in every variant, with the same launches.


class Trials:
    def __init__(self, group: WorkerGroup, folder: Path, seed: int) -> None:
        self.group, self.folder, self.seed = group, folder, seed
        self._unit_tests: dict[Address, tuple[str, Case]] = {}

    def run(self, mutant: Mutant, most_cases: int) -> Result:
        result, has_run = Result(0), False
        files = {
            name: self._write(mutant, source)
            for name, source in (("original", mutant.file.read_text()), ("mutant", mutant.source))
        }
        for target in mutant.targets:
            twin, case = self._unit_test(files["original"], target)
            outcome = Runner(self.group, Address(files["mutant"].path, twin)).run(case)
            result.unit_test_fails |= _fails_unit_test(outcome)
            has_run = not (outcome.skipped or {fault.kind for fault in outcome.faults} & _RAISING)
            if result.unit_test_fails or outcome.skipped:
                break
        with closing(Corpus(Path(":memory:"))) as corpus:
            recorder = Recorder(corpus, self.group.main, self.seed, SimpleNamespace(note=print, found=print))
            descriptions = load(self.group.main, files["mutant"])
            snapshot, plan = Snapshot(files["mutant"].path), Plan(self.seed)
            jobs = [
                TargetJob(recorder, plan, files["mutant"], snapshot, descriptions[name], 1) for name in mutant.targets
            ]
            for job in jobs:
                original = Runner(self.group, Address(files["original"].path, job.name))
                job._has_resumed = True  # Known findings are not replayed: every mutant starts from nothing.
                job.dedup = _Referee(job, snapshot, descriptions[job.name], original)
            self._search(jobs, result, most_cases, has_run)
        if mutant.is_in_kernel and not (result.killed_by or result.stillborn):
            result.has_same_code = all(self._has_same_code(files, job) for job in jobs)
        return result

    def _has_same_code(self, files: dict[str, TargetFile], job: TargetJob) -> bool:
        """The search has kept a case for each variant. Only the front end's output goes on to a card."""
        runners = [Runner(self.group, Address(file.path, job.name)) for file in files.values()]
        for case in map(runners[0].draw, job.knowledge.kept):
            one, other = (_code(runner.run(case, artifacts=True)) if case else "" for runner in runners)
            if not one or one != other:
                return False
        return bool(job.knowledge.kept)

    def _search(self, jobs: list[TargetJob], result: Result, most_cases: int, has_run: bool) -> None:
        """The targets take turns as in a run, and the cases of all of them count."""
        spent = 0
        while spent < most_cases and not (has_run and result.killed_by):
            job = min(jobs, key=lambda each: each.batches)
            reserved = job.reserve()
            job.prepare(self.group)
            report = job.search(self.group, min(reserved, most_cases - spent), math.inf)
            job.count(report.tally, reserved, 0)
            job.investigate(self.group, report, 0)
            spent += report.tally.attempts
            kinds = {failure.fault.kind for failure in report.failures}
            has_run |= bool(report.tally.outputs or kinds - _RAISING - {Kind.CONTRACT})
            assert isinstance(job.dedup, _Referee)
            if not result.killed_by:
                result.cases = spent
                if fault := job.dedup.kill:
                    result.killed_by, result.summary = fault.kind, fault.summary
            if not has_run and spent >= _STILLBORN_CASES:
                result.stillborn = True
                return

    def _write(self, mutant: Mutant, source: str) -> TargetFile:
        """The source, with a twin of each target at each of the unit test's tolerances."""
        twins = [
            # As text, since the search aims at the numbers in a file.
            with_tolerance(
                source, name, f"{name}_{times}", f"dict(rtol=float('{_RTOL * times}'), atol=float('{_ATOL * times}'))"
            )
            for name in mutant.targets
            for times in _LOOSENINGS
        ]
        text = "\n".join([source, *twins, WITHOUT_LIMIT_CHECKS])
        path = self.folder / f"{mutant.file.stem}_{fingerprint(text)}.py"
        path.write_text(text)
        return TargetFile(path, mutant.file.name)

    def _unit_test(self, original: TargetFile, target: str) -> tuple[str, Case]:
        """The name of the strictest twin that the unmutated kernel passes, and the test's input."""
        address = Address(original.path, target)
        if address not in self._unit_tests:
            case = self._unit_tests_case(address, load(self.group.main, original)[target].outline)
            for twin in (f"{target}_{times}" for times in _LOOSENINGS):
                outcome = Runner(self.group, Address(original.path, twin)).run(case)
                if outcome.outputs and not _fails_unit_test(outcome):
                    self._unit_tests[address] = twin, case
                    break
            else:
                raise SystemExit(f"{original.label}::{target} fails its unit test unmutated: {outcome}")
        return self._unit_tests[address]

    def _unit_tests_case(self, address: Address, outline: Outline) -> Case:
        """Each integer is the largest power of two in its range, and so a multiple of every tile that fits in it."""
        first = self.group.main.ask(Expand(address, Recipe({}, {}, 1, 0)))
        picks = {name: Pick("dense", 1) for name in first.inputs}
        for name, options in outline.choices.items():
            are_sizes = all(type(option) is int for option in options)
            picks[name] = Pick("option", options.index(max(options)) if are_sizes else 0)
        integers = [name for name, value in first.inputs.items() if type(value) is int and name not in outline.choices]
        recipe = Recipe(picks, dict.fromkeys(first.tensors, "uniform"), 1 << 30, 0, dict.fromkeys(integers, 1 << 30))
        for name in integers:  # In order, since a bound may depend on an earlier one.
            highest = self.group.main.ask(Expand(address, recipe)).inputs[name]
            assert isinstance(highest, int)
            recipe.settled[name] = 1 << highest.bit_length() >> 1
        case, rng = self.group.main.ask(Expand(address, recipe)), np.random.default_rng(0)
        normal = {
            name: TensorData.dense(rng.standard_normal(data.shape).astype(data.values.dtype))
            for name, data in case.tensors.items()
            if is_float(data.values.dtype)
        }
        return replace(case, inputs=case.inputs | normal)


class _Referee(Deduplicator):
    """In the deduplicator's place: it shrinks and blames nothing, and asks whether the unmutated kernel fails alike."""

    def __init__(self, job: TargetJob, snapshot: Snapshot, described: Description, original: Runner) -> None:
        super().__init__(job.recorder, job.source_file, snapshot, described, 1)
        self.original = original
        self.kill: Fault | None = None

    def add_batch(self, runner: Runner, report: BatchReport, search_seconds: float) -> None:
        self.hits += report.hits
        for _, fault, case in report.failures:
            # A compiler that crashes on a mutant has not found the fault that was planted.
            if fault.kind is Kind.IMPRECISE or fault.blame is Blame.COMPILER or self.kill:
                continue
            outcome = self.original.where(fault).run(case)
            if _manner(fault) in map(_manner, [*outcome.faults, *outcome.shadowed]):
                self.transparent |= {Symptom.of(fault)}  # As the deduplicator has it for a compiler's bug.
            elif not outcome.skipped:
                self.kill = fault


def _code(outcome: Outcome) -> str:
    """Without its source locations."""
    return re.sub(r"(?m)^#loc.*\n?| loc\(.*?\)(?=[,)]|$)", "", outcome.artifacts.get("ttadapter", ""))


def _manner(fault: Fault) -> tuple[object, ...]:
    """Its kind, and for a stray access, which: a compiler's bad read of one tensor excuses no write to another."""
    is_stray = fault.kind is Kind.OUT_OF_BOUNDS
    return (fault.kind, fault.details.get("access"), fault.details.get("argument")) if is_stray else (fault.kind,)


def _fails_unit_test(outcome: Outcome) -> bool:
    was_stopped = bool(outcome.faults) and not outcome.outputs
    return was_stopped or any(fault.kind in _VISIBLE for fault in [*outcome.faults, *outcome.shadowed])


def fingerprint(source: str) -> str:
    return hashlib.sha256(ast.unparse(ast.parse(source)).encode()).hexdigest()[:16]
