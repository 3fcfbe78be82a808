"""Writes both sides of the comparisons that the tests made: what is expected, and what is taken of the result."""

import ast
import re
import textwrap
from collections.abc import Mapping, Sequence

from fuzzer.drafting.inference.expectations import Arguments, Expectation
from fuzzer.drafting.inference.sheet import Sheet, sequence
from fuzzer.drafting.observations import Excerpt
from fuzzer.drafting.records import Origin


class _Respelling(ast.NodeTransformer):
    def __init__(self, spellings: Mapping[str, str]) -> None:
        self._spellings = spellings

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_known = node.id in self._spellings and isinstance(node.ctx, ast.Load)
        return ast.parse(self._spellings[node.id], mode="eval").body if is_known else node


def _respelt(code: str, spellings: Mapping[str, str]) -> str:
    return ast.unparse(_Respelling(spellings).visit(ast.parse(code)))


def _joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else sequence(parts)


def _call(excerpt: Excerpt, results: str, arguments: Arguments, name: str, test: str, sheet: Sheet) -> str:
    """An expression for the results. Statements go into a function of their own."""
    imports = {name: sheet.imported(origin) for name, origin in excerpt.imports}
    given = {name: sheet.imported(each) if isinstance(each, Origin) else each for name, each in arguments.items()}
    statements = list(excerpt.statements)
    while statements and (last := re.fullmatch(r"(expected_\d+) = (.*)", statements[-1])):
        results = _respelt(results, {last[1]: last[2]})
        statements.pop()
    if not statements and not re.search(r"\b(for|lambda)\b|:=", results):
        return _respelt(results, imports | given)
    lines = [_respelt(each, imports) for each in (*statements, f"return {results}")]
    text = f"({', '.join(given)}):\n" + textwrap.indent("\n".join(lines), "    ")
    if text not in sheet.functions:
        sheet.functions[text] = sheet.name(name)
        sheet.definitions.append(f"# From {re.sub(r'[^0-9A-Za-z_.]', '_', test)}.\ndef {sheet.functions[text]}{text}")
    return f"{sheet.functions[text]}({', '.join(f'{key}={each}' for key, each in given.items())})"


def sides(expectation: Expectation, step: float, only_first_gradient: bool, sheet: Sheet) -> tuple[str, str]:
    """Of the launcher's `result`, and of the reference. Integers that may be off by one count in steps of `step`."""
    comparison, got, expected = expectation.comparison, [], []
    selecting: Arguments = {
        name: re.sub(r"^\w+", r"\g<0>.cpu()", each) if isinstance(each, str) and _is_tensor(each, expectation) else each
        for name, each in expectation.selecting.items()
    }
    is_selected = any(each.selection for each in comparison.outputs)
    for place, (output, source) in enumerate(zip(comparison.outputs, expectation.outputs, strict=True)):
        whole = f"result{source}" if isinstance(source, str) else source.name
        if is_selected:
            selecting[f"output_{place}"], whole = whole + ".cpu()" * bool(output.selection), f"output_{place}"
        pair = [whole + output.selection, comparison.expected.results[place]]
        if expectation.serves_other_dtypes and not (comparison.uses_numpy or output.is_rough):
            pair[1] += ".double()"  # Which dtype the launcher should give there is not known.
        pair = [f"{each}.flatten()" for each in pair] if output.is_flattened else pair
        pair = [f"torch.as_tensor({each}).double() * {step}" for each in pair] if output.is_rough else pair
        is_detached = "gradients" in sheet.keywords and (output.is_detached or (only_first_gradient and place > 0))
        got.append(pair[0] + ".detach()" * (is_detached and not output.is_rough))
        expected.append(f"torch.as_tensor({pair[1]}).detach()" if is_detached else pair[1])
    return (
        _call(comparison.selecting, _joined(got), selecting, "compared", comparison.test, sheet),
        _call(comparison.expected, _joined(expected), expectation.arguments, "expected", comparison.test, sheet),
    )


def _is_tensor(spelling: str, expectation: Expectation) -> bool:
    return any(re.match(rf"{each.name}\b", spelling) for each in expectation.used)


def branches(switch: str, returned: Sequence[str], has_others: bool) -> list[str]:
    """Lines that return the one which the switch names."""
    if len(set(returned)) == 1 and not has_others:
        return [f"return {returned[0]}"]
    numbers = {each: [at for at, other in enumerate(returned) if other == each] for each in returned}
    lines = []
    for code, own in numbers.items():
        lines += [
            f"if {switch} == {own[0]}:" if len(own) == 1 else f"if {switch} in {tuple(own)}:",
            f"    return {code}",
        ]
    return [*lines, "return None"]
