"""The part of a target's file that bears on a finding, highlighted. The source is parsed, and never run."""

import ast
import re
import warnings
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise

from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from fuzzer.faults import Site
from fuzzer.reports.inert import printable

_MOST_LINES = 400  # Of a file in which the target cannot be found by name.
_LEXER = PythonLexer(stripnl=False)
_FORMATTER: "HtmlFormatter[str]" = HtmlFormatter(nowrap=True)


@dataclass(frozen=True)
class Listing:
    first_line: int
    lines: tuple[Markup, ...]
    marked: int | None  # The number of the line at fault.

    @property
    def html(self) -> Markup:
        """Numbered. A template's loop would take several times as long."""
        rows = []
        for number, line in enumerate(self.lines, self.first_line):
            tag = "mark" if number == self.marked else "span"
            rows.append(f"<{tag}><i>{number}</i>{line}</{tag}>")
        return Markup("\n".join(rows))


@dataclass(frozen=True)
class _Definition:
    lines: range
    uses: frozenset[str]


def listings(source: str, target: str, site: Site | None) -> list[Listing]:
    """The target, the function at fault, and all in the file that they name. The part at fault comes first."""
    lines, definitions = _outline(source)
    # The site may be in another file, of which the corpus keeps only that line.
    is_here = site and 0 < site.line <= len(lines) and site.text.partition("\n")[0] in lines[site.line - 1]
    marked = site.line if site and site.text and is_here else None
    reached: dict[str, range] = {}
    waiting = [target, *(name for name, each in definitions.items() if marked in each.lines)]
    while waiting:
        if (name := waiting.pop()) in definitions and name not in reached:
            reached[name] = definitions[name].lines
            waiting += definitions[name].uses
    spans = sorted(set(reached.values()), key=lambda span: (marked not in span, span.start))
    if source and not spans:
        start = max(1, (marked or 0) - _MOST_LINES // 2)
        spans = [range(start, start + _MOST_LINES)]
    starts = sorted({each.lines.start for each in definitions.values()})
    return [Listing(span.start, _in_pieces(lines, span, starts), marked if marked in span else None) for span in spans]


def _in_pieces(lines: tuple[str, ...], span: range, starts: list[int]) -> tuple[Markup, ...]:
    """Highlighting is slow, and the versions of a file share most of their definitions."""
    cuts = [span.start, *(start for start in starts if span.start < start < span.stop), span.stop]
    return tuple(chain.from_iterable(_highlighted(lines[start - 1 : stop - 1]) for start, stop in pairwise(cuts)))


@lru_cache(maxsize=1024)
def _outline(source: str) -> tuple[tuple[str, ...], dict[str, _Definition]]:
    """The lines as Python counts them, and the top-level definitions by name."""
    lines = tuple(re.split(r"\r\n|\r|\n", source.rstrip()))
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
