"""From the leads against a kernel's lines to the suspects that are stored."""

import ast
import linecache
from collections.abc import Sequence

from fuzzer.backends.sites import nodes_around
from fuzzer.corpus.records import MOST_SUSPECTS, Explanation, Remark
from fuzzer.engine.worker.explanation.repairs import COMPLETE
from fuzzer.localisation.record import Lead, Line

WORTH_NAMING = 45  # A lighter lead is named only if there is no other.


def ranked_leads(leads: Sequence[Lead]) -> list[Lead]:
    """The best lead of each line. Further evidence against a line breaks ties."""
    best: dict[Line, Lead] = {}
    for lead in sorted(leads, key=lambda each: -each.weight):
        held = best.setdefault(lead.line, lead)
        if held is not lead and lead.weight >= WORTH_NAMING and "with " not in lead.why:
            best[lead.line] = held._replace(weight=held.weight + 0.2, node=held.node or lead.node)
    ranked = sorted((each for each in best.values() if each.line.number), key=lambda each: -each.weight)
    return [each for each in ranked if each.weight >= WORTH_NAMING or ranked[0].weight < COMPLETE][:MOST_SUSPECTS]


def as_explanation(leads: Sequence[Lead], steps: Sequence[tuple[Line, str]]) -> Explanation:
    def remark(line: Line, said: str) -> Remark:
        return Remark(*line, linecache.getline(*line).strip(), said)

    suspects = [remark(each.line, _sentence(each.why)) for each in leads]
    functions = filter(None, (_function_around(each.line) for each in leads))
    return Explanation(suspects, [remark(*each) for each in steps], list(dict.fromkeys(functions)))


def _function_around(line: Line) -> Remark | None:
    if not (function := next((each for each in nodes_around(*line)[::-1] if isinstance(each, ast.FunctionDef)), None)):
        return None
    lines = linecache.getlines(line.file)[function.lineno - 1 : function.end_lineno]
    return Remark(line.file, function.lineno, "".join(lines), function.name)


def _sentence(clause: str) -> str:
    """A name from the source keeps its case."""
    first = clause.partition(" ")[0]
    return f"{clause[0].upper() if first.isalpha() else clause[0]}{clause[1:]}."
