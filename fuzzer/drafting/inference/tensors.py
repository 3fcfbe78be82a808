"""The spec of each tensor: its dtype, layout and values, and whether it is an alias of another."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from fuzzer.drafting.inference import bounds
from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.sheet import Entry, Sheet, derived, literal
from fuzzer.drafting.inference.sizes import Batch, Shapes, agree
from fuzzer.drafting.records import TensorSeen
from fuzzer.dtype_names import FLOATS
from fuzzer.dtypes import DTYPES, finite_range
from fuzzer.targets.inputs import LAYOUTS

_MAY_BE = {
    "rows": "any strides but the last: gaps, broadcasts, and offsets past 2**31",
    "any": "any strides: transposed, gapped, broadcast, and with offsets past 2**31",
}


class Dtypes:
    """Dtypes that changed together share a Choice."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._choices: dict[str, dict[int, object]] = {}

    def name_for(self, series: dict[int, object]) -> str:
        """Of a Choice, or of the one dtype that was seen."""
        options = list(dict.fromkeys(series.values()))
        if len(options) == 1:
            return str(options[0])
        name = self.shared_with(series) or self._sheet.name("T", "U")
        if name not in self._choices:
            self._choices[name] = series
            options.sort(key=lambda option: option != "float32")  # Shrinking moves toward the first.
            self._sheet.inputs[name] = Entry(f"Choice({', '.join(map(literal, options))})")
        return name

    def shared_with(self, series: Mapping[int, object]) -> str | None:
        return next((name for name, known in self._choices.items() if agree(known, series)), None)


class Tensors:
    def __init__(self, sheet: Sheet, shapes: Shapes, options: Sequence[Column], written: Collection[Column]) -> None:
        self._sheet, self._shapes, self._options, self._written = sheet, shapes, options, written
        self._earlier: list[Column] = []
        self.entries: dict[str, Entry] = {}
        self.dtypes = Dtypes(sheet)

    def add(self, column: Column) -> None:
        self.entries[column.name] = self._alias(column) or self._own(column)
        self._earlier.append(column)

    def _alias(self, column: Column) -> Entry | None:
        for other in self._earlier:
            pairs = [(tensor, other.tensors.get(index)) for index, tensor in column.tensors.items()]
            is_as_often = len(column.tensors) == len(other.tensors)
            for suffix, matches in (("", _is_same), (".mT", _is_transposed)):
                if is_as_often and all(base and matches(tensor, base) for tensor, base in pairs):
                    guess = f"{column.name} is {other.name}{suffix} itself, as in every call."
                    return Entry(derived(other.name + suffix), guess=guess)
            is_ever_same = any(base and _is_same(tensor, base) for tensor, base in pairs)
            if is_ever_same and self._shapes.of[column] == self._shapes.of[other]:
                own, switch = self._sheet.name(f"own_{column.name}"), self._sheet.name(f"{column.name}_is_{other.name}")
                self.entries |= {own: self._own(column), switch: Entry("Choice(False, True)")}
                spec = derived(f"{other.name} if {switch} else {own}")
                return Entry(spec, guess=f"{column.name} may be {other.name} itself, as in some calls.")
        return None

    def _own(self, column: Column) -> Entry:
        seen = list(column.tensors.values())
        dtype = self.dtypes.name_for({index: tensor.dtype for index, tensor in column.tensors.items()})
        if any(tensor.dtype in FLOATS for tensor in seen):
            found = bounds.of_floats(column, column in self._written)
        else:
            found = bounds.Bounds() if dtype == "bool" else bounds.of_integers(column, self._shapes, self._options)
        layout, is_optional = max((tensor.layout for tensor in seen), key=LAYOUTS.index), None in column.values
        keywords = {"layout": literal(layout)} if layout != LAYOUTS[0] else {}
        keywords |= found.keywords | ({"optional": "True"} if is_optional else {})
        shape = " ".join(map(str, self._shapes.of[column]))
        parts = [literal(shape), literal(dtype), *(f"{key}={each}" for key, each in keywords.items())]
        guesses = [found.guess]
        if layout in _MAY_BE:
            guesses.append(f"{column.name} was not always contiguous, so it may have {_MAY_BE[layout]}.")
        if 1 in self._shapes.of[column]:
            guesses.append(f"{column.name} keeps each size of 1 that it always had.")
        entry = Entry(f"Tensor({', '.join(parts)})", found.remark, " ".join(guesses).strip())
        if is_optional or column in self._written:
            return entry
        if bounds.is_sorted(column):
            return self._sorted(column, entry)
        is_fixed = dtype == seen[0].dtype and not any(isinstance(each, Batch) for each in self._shapes.of[column])
        if is_fixed and found.limit and bounds.is_unique(column, found.limit):
            return self._unique(column, found, dtype)
        return entry

    def _sorted(self, column: Column, unsorted: Entry) -> Entry:
        name = self._sheet.name(f"unsorted_{column.name}")
        self.entries[name] = unsorted
        is_from_zero = all(tensor.elements.lowest[:1] == (0,) for tensor in column.tensors.values())
        values = f"({name} - {name}.min())" if is_from_zero else name
        guess = f"{column.name} is sorted{' and starts at 0' * is_from_zero}, as in every call."
        return Entry(derived(f"{values}.sort().values"), guess=guess)

    def _unique(self, column: Column, found: bounds.Bounds, dtype: str) -> Entry:
        sizes = [str(each) for each in self._shapes.of[column]]
        count = " * ".join(f"({each})" if len(sizes) > 1 and not each.isidentifier() else each for each in sizes)
        limit = str(found.limit)
        code = f"torch.randperm({limit}, dtype=torch.{dtype})[:{count}]"
        if dtype not in ("int32", "int64"):  # The size may outgrow it, and randperm lacks the wide unsigned types.
            limit = f"min({limit}, {finite_range(DTYPES[dtype])[1] + 1})"
            code = f"torch.randperm({limit}).to(torch.{dtype})[:{count}]"
        code += f".view({', '.join(sizes)})" * (len(sizes) > 1)
        if count != limit:
            self._sheet.assumptions.append(f"{count} <= {limit}")
        guess = f"{column.name} holds indices below {found.limit} with no duplicate, as in every call."
        return Entry(derived(code), guess=guess)


def _is_same(one: TensorSeen, other: TensorSeen) -> bool:
    return bool(one.elements.count) and one.view == other.view


def _is_transposed(one: TensorSeen, other: TensorSeen) -> bool:
    def swapped(parts: tuple[int, ...]) -> tuple[int, ...]:
        return (*parts[:-2], *parts[:-3:-1])

    return len(one.shape) > 1 and _is_same(replace(one, shape=swapped(one.shape), strides=swapped(one.strides)), other)
