"""Chooses references among what the tests expected, and settles what their names stand for in the draft."""

import math
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.sheet import literal, sequence
from fuzzer.drafting.inference.sizes import Shapes, Size, varies
from fuzzer.drafting.inference.tensors import Dtypes
from fuzzer.drafting.observations import Comparison, Excerpt, Given, Hole
from fuzzer.drafting.records import Call, Device, Dtype, Origin

Arguments = dict[str, str | Origin]
_NAMES_A_DTYPE = re.compile(r"float16|half|float8")
_SMALL = 2  # Literals up to this are axes and powers.


@dataclass(eq=False)
class Expectation:
    key: str  # The same in every draft from these calls.
    comparison: Comparison
    arguments: Arguments  # Of the expected values. So is the next, of the selections.
    selecting: Arguments
    outputs: list[str | Column]  # A path in the result, or a written input.
    used: set[Column]
    copied: set[Column]  # Of those, the ones known only by their values.
    calls: list[int] = field(default_factory=list)
    has_failed: bool = False
    serves_other_dtypes: bool = False  # Than those that it was tested with.
    loose_ends: set[int] = field(default_factory=set)  # Numbers that shaped the inputs in some unknown way.
    pins: list[Size] = field(default_factory=list)

    def knows(self, option: str, value: float) -> bool:
        return value in self.comparison.literals or not {option, literal(value)}.isdisjoint(self.arguments.values())


class Expectations:
    def __init__(self, columns: Sequence[Column], calls: Sequence[Call], shapes: Shapes, dtypes: Dtypes) -> None:
        self._columns, self._calls, self._shapes, self._dtypes = columns, calls, shapes, dtypes
        plain = [each for each in columns if not each.tensors and each.spelling == each.name]
        self._options = [each for each in plain if {type(v) for v in each.values} - {type(None)} in _PLAIN_KINDS]

    def gather(self, comparisons: Sequence[Comparison]) -> list[Expectation]:
        places = {call.serial: index for index, call in enumerate(self._calls)}
        alike: dict[object, list[tuple[int, Comparison]]] = defaultdict(list)
        for each in comparisons:
            if each.serial in places:
                alike[each.expected.statements, each.selecting.statements].append((places[each.serial], each))
        found: dict[str, Expectation] = {}
        for group in alike.values():
            for index, comparison in group:
                if not (new := self._settled(index, comparison, group)):
                    continue
                text = repr((new.key, new.arguments, new.selecting, comparison.expected.imports))
                expectation = found.setdefault(text, new)
                expectation.calls.append(index)
                expectation.has_failed |= comparison.has_failed
        for expectation in found.values():
            expectation.pins = [size for size in self._shapes.sizes if self._is_built_in(size, expectation)]
        return list(found.values())

    def _column(self, view: object, index: int) -> Column | None:
        return next(
            (each for each in self._columns if index in each.tensors and each.tensors[index].view == view), None
        )

    def _settled(self, index: int, comparison: Comparison, group: list[tuple[int, Comparison]]) -> Expectation | None:
        outputs = [
            each.path if isinstance(each.path, str) else self._column(each.path, index) for each in comparison.outputs
        ]
        made = Expectation("", comparison, {}, {}, [each for each in outputs if each is not None], set(), set())
        if None in outputs:
            return None
        for part, arguments in (("expected", made.arguments), ("selecting", made.selecting)):
            for hole in getattr(comparison, part).holes:
                seen = {i: own.value for i, each in group if (own := _hole(getattr(each, part), hole.name))}
                if (spelling := self._spelt(hole, index, seen, made)) is None:
                    return None
                arguments[hole.name] = spelling
        forms = [(each.selection, each.is_flattened, each.is_rough) for each in comparison.outputs]
        names = [getattr(each, "name", each) for each in outputs], sorted(each.name for each in made.used)
        origins = [each for each in made.arguments.values() if isinstance(each, Origin)]
        made.key = f"{zlib.crc32(repr((comparison.expected.statements, forms, names, origins)).encode()):08x}"
        return made

    def _spelt(self, hole: Hole, index: int, seen: dict[int, Any], made: Expectation) -> str | Origin | None:
        """`seen` is what it held wherever the same statements ran."""
        if isinstance(hole.value, Given):
            return self._tensor(hole.value, index, seen, made)
        if hole.value is None:
            for column in {self._column(each.view, i) for i, each in seen.items() if isinstance(each, Given)}:
                is_plain = all(
                    each is None or (each.is_itself and not each.shape)
                    for each in seen.values()
                    if not isinstance(each, int | float | str)
                )
                if column and is_plain and column.values[index] is None:
                    made.used.add(column)
                    return column.name
        return hole.value if isinstance(hole.value, Origin) else self._plain(hole, index, seen, made)

    def _tensor(self, given: Given, index: int, seen: dict[int, Any], made: Expectation) -> str | None:
        if not (column := self._column(given.view, index)):
            return None
        made.used.add(column)
        made.copied |= set() if given.is_itself else {column}
        code = column.name + ".clone()" * (not given.is_itself)
        others = {i: each for i, each in seen.items() if isinstance(each, Given) and i in column.tensors}
        if given.dtype:
            dtypes = {i: each.dtype or column.tensors[i].dtype for i, each in others.items()}
            code += f".to({self._dtype(dtypes, given.dtype)})"
        if given.shape is not None:
            shapes = {i: each.shape for i, each in others.items() if each.shape and len(each.shape) == len(given.shape)}
            axes = [self._size({i: shape[axis] for i, shape in shapes.items()}) for axis in range(len(given.shape))]
            axes = ["1" if size == 1 and not text else text for size, text in zip(given.shape, axes, strict=True)]
            if axes.count("") > 1:
                made.loose_ends.update(given.shape)
                axes = [text or str(size) for size, text in zip(given.shape, axes, strict=True)]
            code += f".reshape({sequence(text or '-1' for text in axes)})"
        return code + ".numpy()" * given.is_array

    def _dtype(self, series: dict[int, str], own: str) -> str:
        shared = self._dtypes.shared_with(series)
        return f"getattr(torch, {shared})" if shared else f"torch.{own}"

    def _plain(self, hole: Hole, index: int, seen: dict[int, Any], made: Expectation) -> str:
        value = hole.value
        if isinstance(value, Device):
            return literal("cpu")
        if isinstance(value, Dtype):
            return self._dtype({i: getattr(each, "name", "") for i, each in seen.items()}, value.name)
        if not hole.feeds:
            return literal(value)
        options = [each for each in self._options if all(repr(each.values[i]) == repr(v) for i, v in seen.items())]
        if options := sorted(options, key=lambda each: each.name != hole.name):
            return options[0].name
        if isinstance(value, tuple | list):
            for column in self._shapes.of:
                if all(i in column.tensors and column.tensors[i].shape == tuple(v or ()) for i, v in seen.items()):
                    return f"tuple({column.name}.shape)"
            rows = {i: each for i, each in seen.items() if isinstance(each, tuple | list) and len(each) == len(value)}
            parts = (
                self._plain(Hole("", part, True), index, {i: row[at] for i, row in rows.items()}, made)
                for at, part in enumerate(value)
            )
            return sequence(parts, isinstance(value, list))
        if type(value) is int:
            if spelling := self._size(seen):
                return spelling
            made.loose_ends.add(value)
        return literal(value)

    def _size(self, series: dict[int, Any]) -> str:
        """An expression of the sizes and the integer arguments that always had this value, or ""."""
        known = {(f"({each})" if each.text else each.name): each.series for each in self._shapes.sizes}
        known |= {each.name: dict(enumerate(each.values)) for each in self._options if each.is_whole}
        known = {name: each for name, each in known.items() if all(each.get(index) for index in series)}
        equal = [name for name, each in known.items() if all(each[i] == value for i, value in series.items())]
        if len(equal) == 1:
            return equal[0]
        if equal or not series or set(series.values()) == {1}:
            return ""
        known["2"] = dict.fromkeys(series, 2)
        quotients = [
            f"{a} // {b}"
            for a, above in known.items()
            for b, below in known.items()
            if all(above[index] == value * below[index] for index, value in series.items() if type(value) is int)
        ]
        return quotients[0] if len(quotients) == 1 and varies(series) else ""

    def _is_built_in(self, size: Size, expectation: Expectation) -> bool:
        """Whether the reference may hold it as a number, and so be wrong for any other."""
        values = {size.series[index] for index in expectation.calls if index in size.series}
        if not values or max(values) <= 1:
            return False
        ends = [end for end in expectation.loose_ends if end > 1]
        if any(not math.gcd(*values) % end or (len(values) == 1 and not end % max(values)) for end in ends):
            return True
        holes = [*expectation.comparison.expected.holes, *expectation.comparison.selecting.holes]
        constants = [each.value for each in holes if isinstance(each.value, int | float) and not each.feeds]
        selected = re.findall(r"\d+", " ".join(each.selection for each in expectation.comparison.outputs))
        literals, value = {*expectation.comparison.literals, *constants, *map(int, selected)}, max(values)
        is_width = value > 16 and not self._shapes.is_first(size)
        marks = [value, *[1 / value, value**-0.5, value**0.5] * is_width]
        return len(values) == 1 and value > _SMALL and any(math.isclose(a, b) for a in literals for b in marks)

    def assign(
        self, found: list[Expectation], options: Sequence[Column], changed: Collection[Column], holds_integers: bool
    ) -> dict[int, Expectation]:
        """By call. A call may take the reference of another with the same options, if that is a better one."""

        def options_of(index: int, sizes: list[Size]) -> str:
            absent: list[object] = [index in each.tensors for each in self._shapes.of]
            held = (each for each in self._shapes.of if holds_integers and each.is_wide and index in each.tensors)
            absent += [each.tensors[index].digest for each in held]
            ranks = [len(each.series.get(index, ())) for each in self._shapes.batches]
            return repr(
                ([each.values[index] for each in options], absent, ranks, [each.series.get(index) for each in sizes])
            )

        def dtypes_of(index: int) -> list[str]:
            return [each.dtype for each in self._calls[index].tensors]

        def merit(each: Expectation) -> tuple[object, ...]:
            used = len(each.used - set(changed))
            return used, not each.pins, not each.comparison.uses_numpy, len(each.outputs), len(each.calls)

        assigned: dict[int, Expectation] = {}
        for each in sorted(found, key=merit, reverse=True):
            served, dtypes = {options_of(index, each.pins) for index in each.calls}, list(map(dtypes_of, each.calls))
            is_general = not _NAMES_A_DTYPE.search(repr((each.comparison.expected.statements, each.arguments)))
            for index in range(len(self._calls)):
                if options_of(index, each.pins) in served and (is_general or dtypes_of(index) in dtypes):
                    is_taken = assigned.setdefault(index, each) is each
                    each.serves_other_dtypes |= is_taken and dtypes_of(index) not in dtypes
        return assigned


_PLAIN_KINDS = ({bool}, {int}, {float}, {int, float}, {str}, {tuple})


def _hole(excerpt: Excerpt, name: str) -> Hole | None:
    return next((each for each in excerpt.holes if each.name == name), None)
