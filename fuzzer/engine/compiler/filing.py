"""What a corpus keeps of a generated program's failure, before and after it is reduced."""

from dataclasses import replace
from pathlib import Path

from fuzzer.corpus.records import GENERATED, Finding, Reproducer, Status, finding_id
from fuzzer.engine.blame import Ruling
from fuzzer.engine.books import Books
from fuzzer.engine.compiler.causes import Cause
from fuzzer.engine.compiler.inquiry import Verdict
from fuzzer.engine.compiler.symptoms import Failure
from fuzzer.engine.recurrence import Recurrence
from fuzzer.faults import Blame
from fuzzer.programs.reducing.reducer import Candidate
from fuzzer.programs.saving import saved
from fuzzer.programs.target_file import case_of, target_source
from fuzzer.programs.traits import coarse
from fuzzer.programs.vetting import TARGET

# The artifact from which a later run goes on reducing.
TREE = "tree"


def records(books: Books, soc: str, identifier: str, cause: Cause, verdict: Verdict) -> tuple[Finding, Reproducer]:
    (specimen, evaluation, _), failure, ruling, rate, is_reduced = verdict
    case, fault, needs = case_of(evaluation.arguments), failure.fault, sorted(coarse(cause.needs))
    conditions = [f"needs {', '.join(needs)}"] * bool(needs) + rate.remarks() + ["not fully reduced"] * (not is_reduced)
    finding = Finding(
        *(identifier, TARGET, GENERATED, fault.kind, ruling.blame, fault.summary, case.elements),
        *(books.backend, cause.symptom, sorted(cause.needs), ruling.evidence, conditions),
        reruns=rate.reruns,
        returns=rate.returns,
    )
    source = target_source(specimen.program, evaluation)
    return finding, Reproducer(case, fault, Path(GENERATED), source, soc, books.environment)


def provisional_records(
    books: Books, soc: str, seen: Candidate, failure: Failure, likely: str | None
) -> tuple[Finding, Reproducer]:
    """With the ID of a shipped bug that is `likely` behind it, it raises no alarm."""
    fault = replace(failure.fault, artifacts={**failure.fault.artifacts, TREE: saved(seen.specimen)})
    ruling = Ruling(Blame.UNKNOWN if fault.blame is Blame.KERNEL else fault.blame, fault.evidence)
    verdict = Verdict(seen, failure._replace(fault=fault), ruling, Recurrence())
    finding, reproducer = records(books, soc, "", Cause(failure.symptom), verdict)
    finding = replace(finding, id=finding_id(GENERATED, reproducer.source), investigated=False, hits=1)
    return replace(finding, status=Status.DUPLICATE, note=f"Probably {likely}.") if likely else finding, reproducer
