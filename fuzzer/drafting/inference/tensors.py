"""The spec of each tensor: its dtype, layout and values, and whether it is an alias of another."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from fuzzer.drafting.inference import bounds
from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.combinations import Combinations
from fuzzer.drafting.inference.layouts import Layout, Layouts
from fuzzer.drafting.inference.sheet import Entry, Sheet, derived, literal
from fuzzer.drafting.inference.sizes import Batch, Shapes, Size, agree
from fuzzer.drafting.records import TensorSeen
from fuzzer.dtypes import DTYPES, finite_range

# What rows may have in common, and the code that gives it to drawn ones.
_FORMS = {
    "probabilities": "{0}.float().softmax(-1).to({0}.dtype)",
    "log-probabilities": "{0}.float().log_softmax(-1).to({0}.dtype)",
    "unit rows": "torch.nn.functional.normalize({0}.float() + ({0} == 0).all(-1, True), dim=-1).to({0}.dtype)",
    "equal halves": "torch.cat([{0}[..., : {0}.shape[-1] // 2]] * 2, -1)",
    "strictly lower triangles": "{0}.tril(-1)",
    "lower triangles": "{0}.tril()",
    "upper triangles": "{0}.triu()",
}
_NORMALISED = {"low": "-4", "high": "4"}


class Dtypes:
    """Dtypes that changed together share a Choice."""

    def __init__(self, columns: Sequence[Column], sheet: Sheet) -> None:
        self._sheet = sheet
        self.choices: dict[str, dict[int, object]] = {}
        ordered = sorted((each for each in columns if each.tensors), key=lambda each: -len(each.tensors))
        self.of = {each: self._name_for({i: tensor.dtype for i, tensor in each.tensors.items()}) for each in ordered}

    def _name_for(self, series: dict[int, object]) -> str:
        """Of a Choice, or of the one dtype that was seen."""
        if len(options := set(series.values())) == 1:
            return str(options.pop())
        name = self.shared_with(series) or self._sheet.name("T", "U")
        self.choices[name] = series | self.choices.get(name, {})
        return name

    def shared_with(self, series: Mapping[int, object]) -> str | None:
        return next((name for name, known in self.choices.items() if agree(known, series)), None)

    def add_entries(self, calls: Sequence[int]) -> None:
        for name, series in self.choices.items():
            row = {index: series[index] for index in calls if index in series} or series
            # Shrinking moves toward the first.
            self._sheet.inputs[name] = Entry(self._sheet.choice(name, row, lambda option: option != "float32"))


class Tensors:
    def __init__(
        self,
        sheet: Sheet,
        shapes: Shapes,
        dtypes: Dtypes,
        table: Combinations,
        written: Collection[Column],
        is_narrow: bool,
    ) -> None:
        self._sheet, self._shapes, self._dtypes, self._table = sheet, shapes, dtypes, table
        self._written, self._is_narrow = written, is_narrow
        self._earlier: list[Column] = []
        self._aliases: dict[Column, Entry] = {}
        self._layouts: dict[Column, Layout] = {}
        self._flags: dict[Column, str] = {}
        self.entries: dict[str, Entry] = {}

    def prepare(self, columns: list[Column]) -> None:
        """Adds to the table what may go with the options."""
        layouts = Layouts(self._sheet, self._table)
        for place, column in enumerate(columns):
            if alias := next(filter(None, (self._alias(column, other) for other in columns[:place])), None):
                self._aliases[column] = alias
                continue
            self._layouts[column] = layouts.of(column, columns)
            if None in column.values:
                self._flags[column] = self._sheet.name(f"with_{column.name}")
                self._table.add(self._flags[column], [each is not None for each in column.values])
            if _form_of(column) == "equal halves" and isinstance(width := self._shapes.of[column][-1], Size):
                width.step = math.lcm(width.step, 2)

    def add(self, column: Column, found: bounds.Bounds | None, must_differ: bool, is_kept: bool) -> None:
        entry = self._aliases.get(column) or self._own(column, found, must_differ, is_kept)
        for other in self._earlier if column not in self._aliases else ():
            pairs = [(tensor, other.tensors.get(index)) for index, tensor in column.tensors.items()]
            is_ever_same = any(base and _is_same(tensor, base) for tensor, base in pairs)
            if is_ever_same and self._shapes.of[column] == self._shapes.of[other]:
                own, switch = self._sheet.name(f"own_{column.name}"), self._sheet.name(f"{column.name}_is_{other.name}")
                self.entries |= {own: entry, switch: Entry("Choice(False, True)")}
                spec = derived(f"{other.name} if {switch} else {own}")
                entry = Entry(spec, guess=f"{column.name} may be {other.name} itself, as in some calls.")
                break
        self.entries[column.name] = entry
        self._earlier.append(column)

    def _alias(self, column: Column, other: Column) -> Entry | None:
        pairs = [(tensor, other.tensors.get(index)) for index, tensor in column.tensors.items()]
        words, others = self._shapes.of[column], self._shapes.of[other]
        forms = [("", _is_same), (".mT", _is_transposed)]
        forms += [(f"[..., : {words[-1]}]", _is_start)] if words and words[:-1] == others[:-1] else []
        for suffix, matches in forms if len(column.tensors) == len(other.tensors) else ():
            if all(base and matches(tensor, base) for tensor, base in pairs):
                if matches is _is_start:
                    self._sheet.assumptions.append(f"{words[-1]} <= {others[-1]}")
                code = (
                    f"None if {other.name} is None else " * bool(suffix and None in other.values) + other.name + suffix
                )
                return Entry(derived(code), guess=f"{column.name} is {other.name}{suffix} itself, as in every call.")
        return None

    def _own(self, column: Column, found: bounds.Bounds | None, must_differ: bool, is_kept: bool) -> Entry:
        dtype, layout, form = self._dtypes.of[column], self._layouts[column], _form_of(column)
        if found is None and dtype != "bool":
            found = bounds.of_floats(column, column in self._written, is_kept, self._is_narrow)
        found = found or bounds.Bounds()
        flag = self._flags.get(column, "")
        code = layout.code.format(_FORMS[form] if form else "{0}")  # With a place for the drawn tensor.
        is_optional = bool(flag) and code == "{0}" and self._table.take_if_alone(flag)
        keywords = {"layout": literal(layout.keyword)} if layout.keyword else {}
        keywords |= _NORMALISED if form.endswith(("probabilities", "rows")) else found.keywords
        keywords |= {"optional": "True"} if is_optional else {}
        shape = " ".join(map(str, self._shapes.of[column]))
        parts = [literal(shape), literal(dtype), *(f"{key}={each}" for key, each in keywords.items())]
        guesses = [f"{column.name} holds {form}, as in every call." if form else found.guess, layout.guess]
        if 1 in self._shapes.of[column]:
            guesses.append(f"{column.name} keeps each size of 1 that it always had.")
        entry = Entry(f"Tensor({', '.join(parts)})", found.remark, " ".join(guesses).strip())
        self._forbid_empty_rows(column, dtype, found)
        if code != "{0}" or (flag and not is_optional):
            name = self._sheet.name(f"drawn_{column.name}")
            self.entries[name] = entry
            return Entry(derived(code.format(name) + f" if {flag} else None" * bool(flag)))
        if flag or column in self._written:
            return entry
        if bounds.is_sorted(column):
            return self._sorted(column, entry)
        is_fixed = dtype in DTYPES and not any(isinstance(each, Batch) for each in self._shapes.of[column])
        if is_fixed and found.limit and (must_differ or bounds.is_unique(column, found.limit)):
            return self._unique(column, found, dtype)
        return entry

    def _forbid_empty_rows(self, column: Column, dtype: str, found: bounds.Bounds) -> None:
        """A row that is masked whole has no answer in many an operation."""
        seen = [each.elements for each in column.tensors.values()]
        has_mask = dtype == "bool" or any("-inf" in each.specials or bounds.is_filled(each) for each in seen)
        unless_none = f"{column.name} is None or " * (None in column.values)
        if found.ignored and any(len(each.lowest) > 1 for each in seen):
            self._sheet.assumptions.append(f"({unless_none}({column.name} != {found.ignored}).any())")
        if has_mask and all("no empty row" in each.forms for each in seen):
            live = column.name if dtype == "bool" else f"({column.name} >= {found.keywords['low']})"
            self._sheet.assumptions.append(f"({unless_none}{live}.any(-1).all())")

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
        limit = f"min({', '.join(map(str, found.within))})" if len(found.within) > 1 else str(found.limit)
        code = f"torch.randperm({limit}, dtype=torch.{dtype})[:{count}]"
        if dtype not in ("int32", "int64"):  # The size may outgrow it, and randperm lacks the wide unsigned types.
            limit = f"min({limit}, {finite_range(DTYPES[dtype])[1] + 1})"
            code = f"torch.randperm({limit}).to(torch.{dtype})[:{count}]"
        code += f".view({', '.join(sizes)})" * (len(sizes) > 1)
        if count != limit:
            self._sheet.assumptions.append(f"{count} <= {limit}")
        guess = f"{column.name} holds indices below {found.limit} with no duplicate, as in every call."
        return Entry(derived(code), guess=guess)


def _form_of(column: Column) -> str:
    seen = [each.elements.forms for each in column.tensors.values() if each.shape and each.shape[-1] > 1]
    return next((form for form in _FORMS if seen and all(form in each for each in seen)), "")


def _is_same(one: TensorSeen, other: TensorSeen) -> bool:
    return bool(one.elements.count) and one.view == other.view


def _is_start(one: TensorSeen, other: TensorSeen) -> bool:
    """Of each row."""
    return _is_same(replace(one, shape=other.shape), other) and one.shape[-1] <= other.shape[-1]


def _is_transposed(one: TensorSeen, other: TensorSeen) -> bool:
    def swapped(parts: tuple[int, ...]) -> tuple[int, ...]:
        return (*parts[:-2], *parts[:-3:-1])

    return len(one.shape) > 1 and _is_same(replace(one, shape=swapped(one.shape), strides=swapped(one.strides)), other)
