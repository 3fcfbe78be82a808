"""What productions work with: choices, the features that are switched on, and the statements and names so far."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from fuzzer.generator import tree
from fuzzer.generator.tree import Assign, Expr, Shape, Statement, Type, const

Option = TypeVar("Option")
# Gives None where it does not apply.
Production = Callable[["Builder", Type], Expr | None]

_Function = TypeVar("_Function", bound=Production)

_PLAIN_PERCENT = 45
# The sizes of a kernel's axes, for tiles that fill more than one vector, and for those of over 1,024 lanes.
_LONG = (64, 128, 16, 2)
_LONG_AND_ODD = (7, 9, 17, 33, 65, 100, 129, 3)
_LARGE = ((2048, 2, 1024), (2, 64, 32), (2048, 1024, 2), (8, 16, 16), (16, 2, 2048))
_LARGE_AND_ODD = ((1025, 3, 700), (2, 33, 40), (1500, 520, 3), (5, 17, 13), (3, 9, 257), (7, 2, 1100))
_LETTERS = {"index": "i", "mask": "m", "value": "v", "source": "p", "sink": "q", "block": "b"}
_LEAF_PERCENTS = ((20, 45, 70, 85, 100), (15, 35, 50, 100), (25, 60, 100))  # By depth.
_LONGEST_EXPRESSION = 7
_PICKS = 10

_PRODUCTIONS: defaultdict[str, list[Production]] = defaultdict(list)
_LEAVES: dict[str, Callable[["Builder", Type], Expr]] = {}


def production(*sorts: str, weight: int = 1) -> Callable[[_Function], _Function]:
    """Each is a feature, which a kernel has on or off."""

    def register(function: _Function) -> _Function:
        for sort in sorts:
            _PRODUCTIONS[sort] += [function] * weight
        return function

    return register


def leaf(sort: str) -> Callable[[Callable[["Builder", Type], Expr]], Callable[["Builder", Type], Expr]]:
    return lambda function: _LEAVES.setdefault(sort, function)


class Named(NamedTuple):
    sort: str
    node: Expr


class Builder:
    """The sorts are "index" (small and not negative), "mask", "value" and "source" (a pointer to load from)."""

    def __init__(self, below: Callable[[int], int], is_ascend: bool) -> None:
        """`below(n)` draws a number from 0 up to n. `is_ascend` allows what only triton-ascend has."""
        self.below, self.is_ascend = below, is_ascend
        self.body: list[Statement] = []
        self.scope: list[Named] = []
        # The program ids and the counters of the loops around, each with a bound. They tell one write from another.
        self.programs: list[tuple[Expr, int]] = []
        self.counters: list[tuple[Expr, int]] = []
        self.nesting = 0
        self.sort = ""  # The one being produced, for the productions that serve several.
        self._depth = 0
        self._features: dict[str, bool] = {}
        self._names: Counter[str] = Counter()
        self._percent_on = self.pick((15, 25, 40, 60, 85))
        # A short expression is seldom hidden by another bug, and a long one may meet a rare one.
        self._leaf_percents = self.pick(_LEAF_PERCENTS)
        # With plain addresses, a kernel gets past the front end's bugs and has room for more ops on values.
        self.is_plain = self.chance(_PLAIN_PERCENT)
        self.is_large = self.is_plain and self.chance(15)
        self.most_lanes, self._sizes = 128, [self._size() for _ in range(3)]
        if self.is_large:
            self.most_lanes, self._sizes = 2560, list(self.pick(_LARGE + _LARGE_AND_ODD * is_ascend))
        elif self.is_plain and self.chance(45):
            self.most_lanes = 640
            self._sizes[self.pick((2, 2, 1))] = self.pick(_LONG + _LONG_AND_ODD * is_ascend)

    def pick(self, options: Sequence[Option]) -> Option:
        return options[self.below(len(options))]

    def chance(self, percent: int) -> bool:
        return percent >= 100 or self.below(100) >= 100 - percent

    def shuffled(self, count: int) -> Shape:
        left = list(range(count))
        return tuple(left.pop(self.below(len(left))) for _ in range(count))

    def has(self, feature: str) -> bool:
        """A production's feature is its name. With few on, each comes up often enough to meet itself and the others."""
        if feature not in self._features:
            self._features[feature] = self.chance(self._percent_on)
        return self._features[feature]

    def may(self, feature: str, percent: int = 40) -> bool:
        return self.has(feature) and self.chance(percent)

    def may_call(self) -> bool:
        """Upstream 3.6 fails to compile a call with two returns in a loop."""
        return self.chance(50) and (self.is_ascend or not self.nesting)

    def _size(self) -> int:
        if self.may("axes of 1", 25):
            return 1
        return self.pick((3, 5, 6, 12) if self.is_ascend and self.may("odd sizes", 15) else (4, 8, 2, 4, 8, 16, 2, 32))

    def size(self) -> int:
        return self.pick(self._sizes)

    def shape(self) -> Shape:
        rank = self.pick((1, 1, 1, 2, 2, 2, 0, 3))
        shape = tuple(self._sizes[3 - rank :]) if self.is_plain or self.has(f"rank {rank}") else (self.size(),)
        return shape if math.prod(shape) <= self.most_lanes else tuple(min(size, 4) for size in shape)

    def dtype(self, among: Sequence[str] = (*tree.INTEGERS, *tree.FLOATS)) -> str:
        usual = [each for each in ("int32", "float32") if each in among] or among
        other = self.pick(among)
        return other if self.is_plain or self.may(other, 50) else self.pick(usual)

    def name(self, stem: str) -> str:
        self._names[stem] += 1
        return f"{stem}{self._names[stem]}"

    def buffer(self, dtype: str, holds: str = "data", bound: int = 0) -> Expr:
        return tree.buffer(self.name({"data": "x", "output": "out"}.get(holds, "index")), dtype, holds, bound)

    def shared_buffer(self, dtype: str) -> Expr:
        """One of data that is only ever read."""
        self.scope.append(Named("buffer", made := self.buffer(dtype)))
        return made

    def number(self, low: int, high: int) -> Expr:
        """A literal, a `constexpr` or a run-time argument."""
        form = self.pick(("literal", "argument", "argument", "constexpr"))
        if form == "argument":
            return tree.scalar(self.name("n"), "int32", low, high)
        value = low + self.below(min(high - low + 1, 100))
        return const(value) if form == "literal" else tree.scalar(self.name("N"), "int32", value, value, True)

    def bind(self, sort: str, node: Expr, is_shared: bool = True) -> Expr:
        """Gives it a variable, which later draws may use again if it `is_shared`."""
        named = tree.variable(self.name(_LETTERS[sort]), node.type)
        self.body.append(Assign(named.name, node))
        self.scope += [Named(sort, named)] * is_shared
        return named

    def known(self, sort: str, fits: Callable[[Type], bool]) -> Expr | None:
        found = [each.node for each in self.scope if each.sort == sort and fits(each.node.type)]
        return self.pick(found[-4:]) if found else None

    @contextmanager
    def inner(self) -> Iterator[list[Statement]]:
        """A body of its own, whose names end with it."""
        outer, known, self.body = self.body, len(self.scope), []
        self.nesting += 1
        yield self.body
        self.nesting -= 1
        self.body, self.scope = outer, self.scope[:known]

    @contextmanager
    def plainly(self) -> Iterator[None]:
        outer, self.is_plain = self.is_plain, True
        yield
        self.is_plain = outer

    def index(self, shape: Shape) -> Expr:
        """In 32 or 64 bits."""
        return self.draw("index", Type("int32", shape))

    def mask(self, shape: Shape) -> Expr:
        return self.draw("mask", Type("bool", shape))

    def value(self, dtype: str, shape: Shape) -> Expr:
        return self.mask(shape) if dtype == "bool" else self.draw("value", Type(dtype, shape))

    def source(self, dtype: str, shape: Shape) -> Expr:
        return self.draw("source", Type(dtype, shape, "pointer"))

    def part_of(self, shape: Shape) -> Shape:
        """One that broadcasts to it: as a rule itself."""
        if not (shape and self.may("broadcasts", 30)):
            return shape
        if len(shape) == 1:
            return (1,) if self.may("axes of 1", 50) else ()
        return tuple(self.pick((1, size)) for size in shape) if self.chance(70) else ()

    def draw(self, sort: str, type_: Type) -> Expr:
        def fits(other: Type) -> bool:
            return other.shape == type_.shape and (sort == "index" or other.dtype == type_.dtype)

        if self.chance(30) and (known := self.known(sort, fits)):
            return known
        is_leaf = self.chance(self._leaf_percents[min(self._depth, len(self._leaf_percents) - 1)])
        is_leaf |= self.is_plain and (sort in ("index", "source") or (sort == "mask" and self.chance(50)))
        # A pointer's offsets are as deep as the pointer itself, or they would nearly always be plain.
        step = sort != "source" or not is_leaf
        outer, self._depth = self.sort, self._depth + step
        node = (None if is_leaf else self.produce(sort, type_)) or _LEAVES[sort](self, type_)
        self.sort, self._depth = outer, self._depth - step
        length = sum(1 for _ in node.walk())
        if node.op == "var":
            return node
        is_named = length > _LONGEST_EXPRESSION or (not node.is_static and length > 1 and self.chance(35))
        return self.bind(sort, node) if is_named or node.op == "arange" else node

    def produce(self, sort: str, type_: Type) -> Any:
        """By one of the sort's productions that is on and applies, if a few picks find one."""
        for _ in range(_PICKS):
            chosen, self.sort = self.pick(_PRODUCTIONS[sort]), sort
            if self.has(chosen.__name__) and (node := chosen(self, type_)):
                return node
        return None
