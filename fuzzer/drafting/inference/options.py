"""The arguments that are no tensors. Each is worked out from the sizes, or else is a Choice of what was seen."""

import math
from collections.abc import Iterator, Sequence

from fuzzer.drafting.inference import relations
from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.combinations import Combinations
from fuzzer.drafting.inference.segments import Lengths
from fuzzer.drafting.inference.sheet import Entry, Sheet, derived, literal
from fuzzer.drafting.inference.sizes import SETTING, TILE, Shapes, Size, agree, series_of, varies
from fuzzer.drafting.inference.tensors import Dtypes
from fuzzer.drafting.records import Device, Dtype, Opaque, Origin


class Options:
    def __init__(self, sheet: Sheet, shapes: Shapes, lengths: Sequence[Lengths], table: Combinations) -> None:
        self._sheet, self._shapes, self._lengths, self._table = sheet, shapes, lengths, table
        self._always = [each for each in shapes.of if None not in each.values]
        self.entries: dict[str, Entry] = {}
        self.formulas: list[Size] = []  # The arguments that are arithmetic on sizes.

    def formula(self, column: Column) -> str:
        """The code that gives it from the sizes, if any does."""
        if column.is_defaulted or None in column.values:
            return ""
        if column.is_whole:
            return next(iter([*self._strides(column), *self._formulas(column)]), "")
        return next(iter([*self._shapes_like(column), *self._scales(column)]), "")

    def follow_sizes(self, column: Column) -> bool:
        """Whether it does. Then it has its spec."""
        code = self.formula(column)
        guess = f"{column.name} is {code}, as in every call."
        if ".stride(" in code:
            column.spelling = code  # Of the tensor on the card, which no Derived sees.
            self._sheet.guesses.append(guess)
        elif code:
            self.entries[column.name] = Entry(derived(code), guess=guess)
            if column.is_whole and "." not in code and not code.isidentifier():
                self.formulas.append(Size(column.name, series_of(column), text=code))
        return bool(code)

    def _strides(self, column: Column) -> Iterator[str]:
        for tensor in sorted(self._always, key=lambda each: each.name not in column.name.replace("stride", "")):
            rank = min(len(each.shape) for each in tensor.tensors.values())
            for axis in range(-rank, 0) if "stride" in column.name.lower() else ():
                if column.values == [each.strides[axis] for each in tensor.tensors.values()]:
                    yield f"{tensor.name}.stride({axis})"

    def _formulas(self, column: Column) -> Iterator[str]:
        series, sizes = series_of(column), self._shapes.sizes
        if TILE.search(column.name) and all(value.bit_count() == 1 for value in series.values()):
            for size in sorted(reversed(sizes), key=lambda size: bool(size.text)):
                if agree(series, {index: 1 << (each - 1).bit_length() for index, each in size.series.items()}):
                    yield f"triton.next_power_of_2({size})"
            return
        if (SETTING.search(column.name) and not varies(series)) or set(series.values()) == {1}:
            return
        yield from (f"int({each.name}.max())" for each in self._lengths if agree(each.longest, series))
        yield from (str(size) for size in sizes if agree(size.series, series))
        for tensor in self._always:
            if column.values == [math.prod(each.shape) for each in tensor.tensors.values()]:
                yield f"{tensor.name}.numel()"
            if column.values == [math.prod(each.shape[:-1]) for each in tensor.tensors.values()]:
                yield f"{tensor.name}.shape[:-1].numel()"
        if varies(series):
            free = [size for size in sizes if not size.text]
            yield from relations.products(series, free)
            yield from relations.lines(series, free)

    def _scales(self, column: Column) -> Iterator[str]:
        """As attention's is, which a reference may work out for itself."""
        if "scale" in column.name and all(type(each) is float for each in column.values):
            for size in (words[-1] for words in self._shapes.of.values() if words and isinstance(words[-1], Size)):
                lengths = [size.series.get(index, 0) for index in range(len(column.values))]
                if all(n >= 8 and math.isclose(v, n**-0.5) for v, n in zip(column.values, lengths, strict=True)):
                    yield f"({size}) ** -0.5" if size.text else f"{size} ** -0.5"

    def _shapes_like(self, column: Column) -> Iterator[str]:
        """As `normalized_shape` is."""
        if SETTING.search(column.name) or not all(isinstance(each, tuple | list) and each for each in column.values):
            return
        given, kind = [tuple(each) for each in column.values], type(column.values[0]).__name__
        for tensor in self._always:
            shapes = [each.shape for each in tensor.tensors.values()]
            if given == shapes:
                yield f"{kind}({tensor.name}.shape)"
            elif given == [shape[-len(given[0]) :] for shape in shapes]:
                yield f"{kind}({tensor.name}.shape[-{len(given[0])}:])"

    def choose(self, column: Column, dtypes: Dtypes) -> None:
        options = list({repr(value): value for value in column.values}.values())
        names = {index: value.name for index, value in enumerate(column.values) if isinstance(value, Dtype)}
        if unwritable := next((each for each in options if isinstance(each, Opaque)), None):
            column.spelling = "" if column.is_defaulted else "..."
            self._sheet.gaps += [f"Replace the ... with {column.name}, a {unwritable.what}."] * bool(column.spelling)
        elif options == [None]:
            column.spelling = "" if column.is_defaulted else "None"
        elif Device() in options:
            column.spelling = f"{self._always[0].name}.device" if self._always else literal("npu")
        elif shared := len(names) == len(column.values) and dtypes.shared_with(names):
            column.spelling = f"getattr(torch, {shared})"
        elif any(isinstance(each, Origin | Dtype | list) for each in options):
            self._look_up(column, options)
        elif tensor := self._flagged_by(column):
            guess = f"{column.name} says whether there is a {tensor.name}, as in every call."
            self.entries[column.name] = Entry(derived(f"{tensor.name} is not None"), guess=guess)
        else:
            remark = "its default" if column.is_defaulted else "no other was seen" if len(options) == 1 else ""
            self._table.add(column.name, column.values, remark)

    def _flagged_by(self, flag: Column) -> Column | None:
        """As `bias` is by `has_bias`."""
        optional = (each for each in self._shapes.of if None in each.values and each.name.lower() in flag.name.lower())
        return next((each for each in optional if flag.values == [value is not None for value in each.values]), None)

    def _look_up(self, column: Column, options: list[object]) -> None:
        """A Choice holds only plain values, so it chooses a key."""
        spellings = [self._sheet.code_for(each) for each in options]
        if len(options) == 1:
            column.spelling = spellings[0]
            return
        keys = [literal(each.removeprefix("torch.")) for each in spellings]
        self._table.add(column.name, [self._sheet.code_for(each).removeprefix("torch.") for each in column.values])
        column.spelling = f"{{{', '.join(map('{}: {}'.format, keys, spellings))}}}[{column.name}]"
