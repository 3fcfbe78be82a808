"""MLIR's affine maps, as functions of integers or of arrays of them."""

import functools
import operator
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from fuzzer.errors import Unsupported

Formula = Callable[[Sequence[Any]], Any]  # Of the map's dimensions, then its symbols.

MAP = r"affine_map<(\(.*?\)(?:\[.*?\])? -> \(.*?\))>"


def _ceiling_quotient(a: Any, b: Any) -> Any:
    return -(-a // b)


_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS = {"*": operator.mul, "floordiv": operator.floordiv, "ceildiv": _ceiling_quotient, "mod": operator.mod}


@functools.lru_cache(maxsize=4096)
def formulas(text: str) -> list[Formula]:
    """One for each result of a map such as "(d0)[s0] -> (d0 * 8 + s0)"."""
    names, results = text.split(" -> ")
    variables = re.findall(r"\w+", names)
    return [_Reader(each, variables).sum() for each in results[1:-1].split(", ") if each]


def _applied(operation: Callable[[Any, Any], Any], left: Formula, right: Formula) -> Formula:
    return lambda values: operation(left(values), right(values))


def _constant(number: int) -> Formula:
    return lambda values: number


class _Reader:
    def __init__(self, text: str, variables: list[str]) -> None:
        self._words, self._variables = deque([*re.findall(r"\w+|\S", text), ""]), variables

    def sum(self) -> Formula:
        formula = self._product()
        while self._words[0] in _SUMS:
            formula = _applied(_SUMS[self._words.popleft()], formula, self._product())
        return formula

    def _product(self) -> Formula:
        formula = self._factor()
        while self._words[0] in _PRODUCTS:
            formula = _applied(_PRODUCTS[self._words.popleft()], formula, self._factor())
        return formula

    def _factor(self) -> Formula:
        word = self._words.popleft()
        if word == "-":
            return _applied(operator.sub, _constant(0), self._factor())
        if word == "(":
            formula = self.sum()
            self._words.popleft()
            return formula
        if word in self._variables:
            return operator.itemgetter(self._variables.index(word))
        if not word.isdigit():
            raise Unsupported(f"the executor of the later passes cannot read {word!r} in an affine map")
        return _constant(int(word))
