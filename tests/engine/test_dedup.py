"""From a scripted failure to a finding, and what a change of toolchain does to it."""

import itertools
from collections import Counter
from contextlib import closing

import pytest
from scripted import DESCRIPTION, LONG, QUIET, WRONG, failing_on, scripted

from fuzzer.cases.edits import Edit
from fuzzer.corpus.records import Status
from fuzzer.corpus.store import Corpus
from fuzzer.engine.common.messages import BatchReport, Failure
from fuzzer.engine.common.traits import bucket_of
from fuzzer.engine.investigation.investigate import Investigation
from fuzzer.engine.pool.process import Stopped
from fuzzer.engine.run.dedup import Deduplicator
from fuzzer.engine.run.recorder import Recorder
from fuzzer.engine.run.replay import replay_case
from fuzzer.engine.run.resume import resume
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "ops.py").write_text("# The source.\n")
    with closing(Corpus(tmp_path / "corpus.db")) as opened:
        yield opened


def run(corpus, runner, *cases):
    """Resumes, and then takes these cases for a batch's failures."""
    path, recorder = corpus.path.with_name("ops.py"), Recorder(corpus, runner.group.main, 0, QUIET)
    dedup = Deduplicator(recorder, TargetFile(path, "ops.py"), Snapshot(path), DESCRIPTION, peers=1)
    resume(dedup, runner)
    failures = [Failure(bucket_of(WRONG, case, DESCRIPTION.outline, ()), WRONG, case) for case in cases]
    dedup.add_batch(runner, BatchReport(hits=Counter(each.bucket for each in failures), failures=failures), 0)
    return recorder.findings("ops.py", DESCRIPTION.name)


def conclude(script):
    return Investigation(scripted("emulator", script), DESCRIPTION.outline, LONG, WRONG).conclude(lambda _: False)


def test_an_investigation_shrinks_and_says_what_the_failure_needs():
    found = conclude(lambda backend, case: case.inputs["N"] > 64 and WRONG)
    assert (found.case.inputs["N"], found.conditions) == (65, ["needs N > 64"])
    assert found.identity == ("mismatch", WRONG.signature, "kernel", {"long"}, None)


def test_shrinking_does_not_slip_from_the_kernels_bug_to_the_compilers():
    found = conclude(lambda backend, case: (case.inputs["N"] > 8 or backend == "emulator") and WRONG)
    assert (found.case.inputs["N"], found.identity.blame) == (9, "kernel")


def test_a_failure_that_comes_and_goes_has_its_rate():
    calls = itertools.count()
    found = conclude(lambda backend, case: next(calls) % 3 == 0 and WRONG)
    assert found.identity.blame == "kernel" and 0 < found.recurrence.returns < found.recurrence.reruns


def test_a_failure_that_never_comes_back_is_kept():
    found = conclude(failing_on())
    assert (found.identity.kind, found.case) == ("nondeterministic", LONG)


def test_a_failure_is_stored_before_it_is_investigated_and_the_next_run_goes_on(corpus):
    def interrupted(backend, case):
        raise Stopped

    with pytest.raises(Stopped):
        run(corpus, scripted("emulator", interrupted), LONG)
    (stored,) = corpus.findings()
    (finding,) = run(corpus, scripted("emulator", failing_on("emulator", "interpreter")))
    assert (stored.investigated, finding.investigated, corpus.resolve(stored.id)) == (False, True, finding.id)


def test_a_finding_is_taken_over_on_the_same_toolchain_and_investigated_again_on_another(corpus):
    (old,) = run(corpus, scripted("npu", failing_on("npu")), LONG)
    corpus.triage(old.id, Status.CONFIRMED, "reported")
    in_the_front_end = failing_on("npu", "emulator")
    assert [(each.id, each.blame) for each in run(corpus, scripted("npu", in_the_front_end))] == [(old.id, "device")]
    (new,) = run(corpus, scripted("npu", in_the_front_end, npu="3.2.1", emulator="3.2.1"))
    assert (new.blame, new.stage, new.status, new.note) == ("compiler", "front-end", "confirmed", "reported")
    assert corpus.findings() == [new] and corpus.resolve(old.id) == new.id


def test_a_finding_that_outlasts_an_upgrade_is_stored_with_the_new_versions(corpus):
    (old,) = run(corpus, scripted("emulator", failing_on("emulator")), LONG)
    (new,) = run(corpus, scripted("emulator", failing_on("emulator"), emulator="3.2.1"))
    assert (new.id, corpus.reproducer(new.id).environment["triton-ascend"]) == (old.id, "3.2.1")


@pytest.mark.parametrize(
    ("failing", "version", "is_fixed"),
    [
        (["emulator", "interpreter"], "3.2.0", True),
        (["emulator", "interpreter"], "3.2.1", False),
        (["emulator"], "3.2.1", True),
        (["emulator"], "3.2.0rc4", False),
    ],
)
def test_a_pass_on_another_toolchain_fixes_only_a_compiler_bug_and_only_on_a_newer(corpus, failing, version, is_fixed):
    (finding,) = run(corpus, scripted("emulator", failing_on(*failing)), LONG)
    replayed = replay_case(scripted("emulator", failing_on(), emulator=version), finding, corpus.reproducer(finding.id))
    assert replayed.is_gone is is_fixed
    assert is_fixed or f"triton-ascend {version} in place of 3.2.0" in replayed.remark


def test_two_findings_that_differ_only_in_blame_both_outlast_an_upgrade(corpus, monkeypatch):
    def script(backend, case):
        return (case.inputs["N"] % 2 or backend == "emulator") and WRONG

    runner = scripted("emulator", script)
    cases = [runner.fit(LONG, Edit({"N": size})) for size in (1, 2)]
    before = {(each.id, each.blame) for each in run(corpus, runner, *cases)}
    monkeypatch.setattr(Deduplicator, "_is_audit_due", lambda *_: False)
    after = {(each.id, each.blame) for each in run(corpus, scripted("emulator", script, emulator="3.2.1"))}
    assert len(before) == 2 and after == before
