"""The part of a target's file that bears on a finding, highlighted. The source is parsed, and never run."""

import ast
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path

from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from fuzzer.corpus.records import Explanation
from fuzzer.reports.inert import printable

_MOST_LINES = 400  # Of a file in which the target cannot be found by name.
_LINE_END = re.compile(r"\r\n|\r|\n")
_LEXER = PythonLexer(stripnl=False)
_FORMATTER: "HtmlFormatter[str]" = HtmlFormatter(nowrap=True)


@dataclass(frozen=True)
class Listing:
    first_line: int
    lines: tuple[Markup, ...]
    marked: Mapping[int, int]  # The suspects' lines, each with its rank from 1.
    file: str = ""  # If it is not the target's.

    @property
    def html(self) -> Markup:
        """Numbered. A template's loop would take several times as long."""
        rows = []
        for number, line in enumerate(self.lines, self.first_line):
            if rank := self.marked.get(number):
                rows.append(f'<mark id="suspect-{rank}" data-rank="{rank}"><i>{number}</i>{line}</mark>')
            else:
                rows.append(f"<span><i>{number}</i>{line}</span>")
        return Markup("\n".join(rows))


@dataclass(frozen=True)
class _Definition:
    lines: range
    uses: frozenset[str]


def listings(source: str, target: str, found: Explanation) -> list[Listing]:
    """The functions that hold suspects, in their order, and then the target and all in its file that those name."""
    lines, definitions = _outline(source)
    here, elsewhere = dict[int, int](), list[Listing]()
    for rank, each in enumerate(found.suspects, 1):
        if each.text and 0 < each.line <= len(lines) and each.text.partition("\n")[0] in lines[each.line - 1]:
            here[each.line] = rank
    for function in found.functions:  # A library's kernels are in other files.
        text = tuple(_LINE_END.split(function.text.rstrip()))
        ranks = enumerate(found.suspects, 1)
        inside = {each.line: rank for rank, each in ranks if each.file == function.file and rank not in here.values()}
        if marked := {line: rank for line, rank in inside.items() if 0 <= line - function.line < len(text)}:
            elsewhere.append(Listing(function.line, _highlighted(text), marked, Path(function.file).name))
    reached: dict[str, range] = {}
    waiting = [target, *(name for name, each in definitions.items() if any(line in each.lines for line in here))]
    while waiting:
        if (name := waiting.pop()) in definitions and name not in reached:
            reached[name] = definitions[name].lines
            waiting += definitions[name].uses
    spans = sorted(set(reached.values()), key=lambda span: span.start)
    if source and not spans:
        start = max(1, next(iter(here), 0) - _MOST_LINES // 2)
        spans = [range(start, start + _MOST_LINES)]
    starts = sorted({each.lines.start for each in definitions.values()})
    own = [
        Listing(span.start, _in_pieces(lines, span, starts), {line: here[line] for line in here if line in span})
        for span in spans
    ]
    return sorted([*own, *elsewhere], key=lambda each: min(each.marked.values(), default=len(found.suspects) + 1))


def _in_pieces(lines: tuple[str, ...], span: range, starts: list[int]) -> tuple[Markup, ...]:
    """Highlighting is slow, and the versions of a file share most of their definitions."""
    cuts = [span.start, *(start for start in starts if span.start < start < span.stop), span.stop]
    return tuple(chain.from_iterable(_highlighted(lines[start - 1 : stop - 1]) for start, stop in pairwise(cuts)))


@lru_cache(maxsize=1024)
def _outline(source: str) -> tuple[tuple[str, ...], dict[str, _Definition]]:
    """The lines as Python counts them, and the top-level definitions by name."""
    lines = tuple(_LINE_END.split(source.rstrip()))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return lines, {}
    definitions: dict[str, _Definition] = {}
    for statement in statements:
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
        span = range(first, (statement.end_lineno or first) + 1)
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            defined = [statement.name]
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            defined = [name.id for name in names if isinstance(name.ctx, ast.Store)]
        else:
            continue
        definitions |= dict.fromkeys(defined, _Definition(span, frozenset(name.id for name in names)))
    return lines, definitions


@lru_cache(maxsize=4096)
def _highlighted(lines: tuple[str, ...]) -> tuple[Markup, ...]:
    """Pygments escapes the text, and closes its tags at the end of each line."""
    html = highlight(printable("\n".join(lines)) + "\n", _LEXER, _FORMATTER)
    return tuple(map(Markup, html.split("\n")[: len(lines)]))
