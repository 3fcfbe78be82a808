"""Finds the source line of the op that the compiler got wrong, or stopped at."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fuzzer.backends import adapter_tool, toolchain
from fuzzer.corpus.records import Explanation
from fuzzer.engine.common.messages import Compiled
from fuzzer.engine.worker.explanation.failure import MOST_STEPS, Failure
from fuzzer.engine.worker.explanation.ranking import as_explanation, ranked_leads
from fuzzer.engine.worker.explanation.trials import Bench, Trial
from fuzzer.faults import Fault
from fuzzer.localisation import stages
from fuzzer.localisation.record import Lead, Line


def of_wrong_value(bench: Bench, runs: Sequence[Compiled]) -> Explanation:
    """The first run is of the finding's own case. Later ones have values that are easier to tell apart."""
    leads, steps = list[Lead](), list[tuple[Line, str]]()
    for number, run in enumerate(runs):
        failure = Failure(Trial(bench, run.case, MOST_STEPS, run.fault))
        if failure.data:
            found = list(stages.first_difference(failure.data, run.values, run.keeps_tiles))
            said = {(each.line, each.weight) for each in leads}
            leads += [_in_other_run(each) if number else each for each in found if (each.line, each.weight) not in said]
            if not number:
                *steps, (line, last) = failure.steps(found[0].node if found[0].node != failure.root else None)
                got = run.fault.details.get("got", "another value")
                steps.append(
                    (line, f"{last.partition('; expected')[0]} in Triton IR, and the compiled kernel gave {got}")
                )
        elif failure.trial.record.launches:
            writes = [each for each in failure.trial.record.events if each.writes]
            why = f"in Triton IR no store writes {failure.trial.element}, and in the compiled kernel one does"
            leads += [Lead(each.line, why, 70) for each in writes[-1:]]
    return as_explanation(ranked_leads(leads), steps)


def _in_other_run(lead: Lead) -> Lead:
    return lead._replace(why=f"on other input values, {lead.why}" if lead.node else lead.why, weight=lead.weight + 1)


def of_compile_error(fault: Fault, seconds: float) -> Iterator[Lead]:
    package = toolchain.package_folder("triton")
    if not (package and fault.site and (package / adapter_tool.PROGRAM).exists()):
        return
    if stop := adapter_tool.where_it_stops(package, fault.artifacts["ttir"], seconds):
        file = fault.site.file if Path(stop.file).name == Path(fault.site.file).name else stop.file
        how = f"fails while {stop.pattern or 'a pattern'} rewrites this line's {stop.op}" if stop.op else "refuses this"
        yield Lead(Line(file, stop.line), f"the compiler {how}", 90)
