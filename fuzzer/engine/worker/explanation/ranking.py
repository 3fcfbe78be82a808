"""From the leads against a kernel's lines to the suspects that are stored."""

import ast
import linecache
import re
from collections.abc import Sequence

from fuzzer.backends.sites import nodes_around
from fuzzer.corpus.records import MOST_SUSPECTS, Explanation, Remark
from fuzzer.engine.worker.explanation.repairs import CONVINCING
from fuzzer.localisation.record import Lead, Line

WORTH_NAMING = 45  # A lighter lead is named only if there is no other.
_KEYWORD = re.compile(r"\b(other(?==)|(?:offsets|strides|shape)(?=\[))")


def ranked_leads(leads: Sequence[Lead]) -> list[Lead]:
    """The best lead of each line. Further evidence against a line breaks ties."""
    best: dict[Line, Lead] = {}
    for lead in sorted(leads, key=lambda each: -each.weight):
        held = best.setdefault(lead.line, lead)
        if held is not lead and lead.weight >= WORTH_NAMING and "with " not in lead.why:
            best[lead.line] = held._replace(weight=held.weight + 0.2, node=held.node or lead.node)
    ranked = sorted((each for each in best.values() if each.line.number), key=lambda each: -each.weight)
    return [each for each in ranked if each.weight >= WORTH_NAMING or ranked[0].weight < CONVINCING][:MOST_SUSPECTS]


def as_explanation(leads: Sequence[Lead], steps: Sequence[tuple[Line, str]]) -> Explanation:
    def remark(line: Line, said: str) -> Remark:
        return Remark(*line, linecache.getline(*line).strip(), said)

    suspects = [remark(_at_keyword(each), _sentence(each.why)) for each in leads]
    functions = filter(None, (_function_around(each.line) for each in leads))
    return Explanation(suspects, [remark(*each) for each in steps], list(dict.fromkeys(functions)))


def _at_keyword(lead: Lead) -> Line:
    """Triton puts a call of several lines at one of its arguments, which may not be the one to change."""
    named, statements = _KEYWORD.findall(lead.why)[-1:], nodes_around(*lead.line)
    parts = ast.walk(statements[-1]) if named and statements else ()
    lines = [each.lineno for each in parts if isinstance(each, ast.keyword) and each.arg in named]
    return lead.line._replace(number=lines[0]) if len(lines) == 1 else lead.line


def _function_around(line: Line) -> Remark | None:
    if not (function := next((each for each in nodes_around(*line)[::-1] if isinstance(each, ast.FunctionDef)), None)):
        return None
    lines = linecache.getlines(line.file)[function.lineno - 1 : function.end_lineno]
    return Remark(line.file, function.lineno, "".join(lines), function.name)


def _sentence(clause: str) -> str:
    """A name from the source keeps its case."""
    first = clause.partition(" ")[0]
    is_word = first.isalpha() and first not in ("inf", "nan")
    return f"{clause[0].upper() if is_word else clause[0]}{clause[1:]}."
