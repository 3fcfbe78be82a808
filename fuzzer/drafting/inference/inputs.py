"""Settles all of a draft's inputs. What one step learns limits the next, so their order matters."""

import math
from collections.abc import Sequence

from fuzzer.drafting.inference import bounds, extents, held, reach, relations, ties
from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.combinations import Combinations
from fuzzer.drafting.inference.expectations import Expectation, Expectations
from fuzzer.drafting.inference.feedback import Feedback
from fuzzer.drafting.inference.options import Options
from fuzzer.drafting.inference.segments import find_segments
from fuzzer.drafting.inference.sheet import Sheet, literal
from fuzzer.drafting.inference.sizes import Shapes, Size, widest
from fuzzer.drafting.inference.tensors import Dtypes, Tensors
from fuzzer.drafting.observations import Comparison
from fuzzer.drafting.records import Call

_LARGE = 1 << 20  # Elements that a call has even when its free sizes are 1. It is left out if there are smaller ones.


class NotUnderstood(Exception):
    """The tensors of integers must keep their values."""


class Inputs:
    def __init__(
        self,
        columns: Sequence[Column],
        calls: Sequence[Call],
        changed: Sequence[Column],
        comparisons: Sequence[Comparison],
        sheet: Sheet,
        feedback: Feedback,
    ) -> None:
        self._columns, self._calls, self._changed, self._sheet = columns, calls, changed, sheet
        self._feedback, self._table = feedback, Combinations(sheet)
        self.shapes = Shapes(columns, sheet)
        self.drawn: dict[Size, str] = {}  # The input that is drawn for each free size.
        self._relate()
        self._dtypes = Dtypes(columns, sheet)
        finder = Expectations(columns, calls, self.shapes, self._dtypes)
        found = [each for each in finder.gather(comparisons) if each.key not in feedback.distrusted]
        self.expected = finder.assign(found, self._factors, changed, feedback.holds_integers)  # By call.
        self._pin()
        self.usable = self._usable()
        self.expectations = list(dict.fromkeys(self.expected[index] for index in self.usable if index in self.expected))
        self.switch = ""  # The input that says which of them holds.
        comparisons = [each.comparison for each in self.expectations]
        is_rough = any(output.is_rough for each in comparisons for output in each.outputs)
        self.is_loose = bool(comparisons) and (feedback.is_loose or is_rough or any(e.uses_numpy for e in comparisons))
        self._allow_for_epsilon()
        self._write()

    def _allow_for_epsilon(self) -> None:
        """A reference that is not given the launcher's epsilon is right only for rows that are far larger."""
        first = next((each for each in self._columns if each.tensors and None not in each.values), None)
        for column in self._factors:
            if (
                first
                and "eps" in column.name
                and all(type(each) is float and 0 < each < 1e-3 for each in column.values)
            ):
                unaware = (e for e in self.expectations if not e.knows(column.name, column.values[e.calls[0]]))
                if any(unaware) and not bounds.holds_integers(first):
                    self.is_loose = True
                    self._sheet.assumptions.append(
                        f"({first.name}.float().square().mean(-1) > 1000 * {column.name}).all()"
                    )

    def _relate(self) -> None:
        shapes, sheet = self.shapes, self._sheet
        reach.assess(shapes, self._calls)
        read = [each for each in self._columns if each not in self._changed]
        self._segments, self._lengths = find_segments(read * (not self._feedback.holds_integers), shapes, sheet)
        self._options = Options(sheet, shapes, self._lengths, self._table)
        numbers = [each for each in self._columns if not each.tensors and each not in shapes.named_after]
        factors = [each for each in numbers if not self._options.formula(each)]
        for sizes, why in relations.relate(shapes, factors, self._feedback.stuck):
            ties.pin(sizes, shapes, why)
        self._switched = relations.broadcasts(shapes, sheet)
        self._factors = [each for each in numbers if each in factors or not self._options.follow_sizes(each)]
        self.following = {each.name for each in numbers if each not in self._factors}

    def _pin(self) -> None:
        shapes, feedback = self.shapes, self._feedback
        integers = [each for each in self._columns if bounds.holds_integers(each) and each.name not in self._segments]
        self._bounds = {each: bounds.of_integers(each, shapes, self._factors) for each in integers}
        self.held = held.columns_to_hold(self._columns) if feedback.holds_integers else []
        if feedback.holds_integers:
            held.pin_sizes(self._columns, shapes)
        else:
            self._require_understanding()
        indexed = [size for found in self._bounds.values() for size in found.within[:1]]
        ties.pin_unreached(shapes, self._factors, indexed)
        for expectation in dict.fromkeys(self.expected.values()):
            ties.pin(expectation.pins, shapes, "the reference may have it built in")
        for size in shapes.sizes:
            if (within := feedback.narrowed.get(size.name)) and not within.step:
                ties.pin([size], shapes, within.why)
        formulas = [each for each in self._options.formulas if each.text]
        self._tying = ties.Tying(shapes, self._factors, formulas, self._sheet)
        self._tying.pin_divisors()
        if self._segments and any(size.pinned_since and size.derivation for size in shapes.sizes):
            raise NotUnderstood

    def _require_understanding(self) -> None:
        steering = [each for each in self._bounds if held.steers(each, self._calls)]
        if len(steering) + bool(self._segments) > 1:
            raise NotUnderstood
        if not all(held.is_understood(each, self._calls, self.shapes, self._bounds[each]) for each in steering):
            raise NotUnderstood
        read = [each for each in self._columns if each.is_wide and each not in self._changed]
        for index, expectation in self.expected.items():
            unused = [each for each in read if index in each.tensors and each not in expectation.used]
            if any(not self._segments or each.name not in self._segments for each in unused) or unused == read != []:
                raise NotUnderstood

    def _usable(self) -> list[int]:
        def least(index: int) -> int:
            shapes = [words for column, words in self.shapes.of.items() if index in column.tensors]
            fixed = [[e for e in words if isinstance(e, Size) and not self.shapes.is_drawn(e)] for words in shapes]
            return sum(math.prod(size.series[index] for size in sizes) for sizes in fixed)

        calls = sorted(range(len(self._calls)), key=lambda index: (least(index) > _LARGE) * least(index))
        calls = [index for index in calls if self.integers_of(index) not in self._feedback.invalid]
        calls = held.usable(self.held, calls) if self.held else calls
        return sorted(index for index in calls if least(index) <= max(_LARGE, 2 * least(calls[0])))

    def integers_of(self, index: int) -> tuple[int, ...]:
        """The digests of the tensors that keep their recorded values."""
        return tuple(each.tensors[index].digest for each in self.held if index in each.tensors)

    def _write(self) -> None:
        shapes, sheet, table, count = self.shapes, self._sheet, self._table, len(self._calls)
        extents.add_pinned(shapes, table, count)
        tied = self._tying.tie(table)
        for size, own in tied.items():
            for column in size.above:
                own.floors.append(sheet.name(f"above_{column.name}"))
                tops = [getattr(getattr(each, "elements", None), "highest", ()) for each in column.values]
                table.add(own.floors[-1], [int(max((*each, 0))) + 1 for each in tops])
        for flag, values in self._switched.items():
            table.add(flag, [values.get(index, 0) for index in range(count)])
        for column in self._factors:
            self._options.choose(column, self._dtypes)
        entries = held.hold(self.held, self.usable, table, sheet) if self.held else {}
        is_narrow = self.is_loose if self._feedback.is_narrow is None else self._feedback.is_narrow
        tensors = Tensors(sheet, shapes, self._dtypes, table, self._changed, is_narrow)
        drawn = [each for each in self._columns if each.tensors and each.name not in (*self._segments, *entries)]
        tensors.prepare(drawn)
        self._add_batches()
        self._add_switch()
        table.split(self.usable)
        for column in drawn:
            found = self._bounds.get(column)
            must_differ = bool(found and column.is_wide and held.scatters(column, self._calls, shapes, found))
            tensors.add(column, found, must_differ, self._keeps_its_value(column))
        self._add_sizes(tied)
        self._dtypes.add_entries(self.usable)
        sheet.inputs |= table.entries() | self._segments | entries | tensors.entries | self._options.entries
        self._keep_together()

    def _keeps_its_value(self, column: Column) -> bool:
        """One that always held the same value, and that a reference takes for granted."""
        unused = (index in column.tensors and column not in each.used for index, each in self.expected.items())
        return self._feedback.keeps_constants or (column not in self._changed and any(unused))

    def _add_sizes(self, tied: dict[Size, ties.Ties]) -> None:
        shapes, sheet, narrowed = self.shapes, self._sheet, self._feedback.narrowed
        for size in shapes.sizes:
            if size.is_free:
                within = narrowed.get(size.name) or widest(size)
                self.drawn[size] = extents.add_free(size, tied[size], within, sheet)
            elif size.text or size.derivation:
                is_counted = any(each.count is size for each in self._lengths)
                extents.add_following(size, is_counted or any(e.name == size.name for e in shapes.named_after), sheet)
        if not self._feedback.holds_integers:
            extents.limit_rows(shapes, sheet)
        sheet.guesses += extents.caveats(shapes, narrowed)

    def _add_batches(self) -> None:
        for batch in self.shapes.batches:
            if self._feedback.holds_integers:
                self._table.add(batch.name, [batch.series.get(index, ()) for index in range(len(self._calls))])
                continue
            ranks = sorted({len(each) for each in batch.series.values()})
            self._sheet.rows[batch.name] = dict(batch.series)
            self._sheet.assumptions.append(f"len({batch.name}) in {literal(tuple(ranks))}")
            self._sheet.guesses.append(f"{batch} stands for leading sizes: as many as were seen.")

    def _add_switch(self) -> None:
        if len(self.expectations) > 1 or (self.expectations and not self.expected.keys() >= set(self.usable)):
            self.switch = self._sheet.name("check")
            self._table.add(self.switch, list(map(self.number_of, range(len(self._calls)))), "which reference holds")

    def number_of(self, index: int) -> int | None:
        expectation: Expectation | None = self.expected.get(index)
        return self.expectations.index(expectation) if expectation in self.expectations else None

    def _keep_together(self) -> None:
        """Dtypes keep a Choice of their own, for the run's table. But they go only with what they went with."""
        series = {name: dict(each) for name, each in self._dtypes.choices.items()}
        series |= {self.switch: {index: self.number_of(index) for index in self.usable}} if self.switch else {}
        for batch in self.shapes.batches if self.switch else ():
            series[f"len({batch.name})"] = {index: len(each) for index, each in batch.series.items()}
        rows = {tuple(each.get(index, next(iter(each.values()))) for each in series.values()) for index in self.usable}
        if len(series) > 1 and len(rows) < math.prod(len(set(each)) for each in zip(*rows, strict=True)):
            self._sheet.assumptions.append(f"({', '.join(series)}) in {literal(sorted(rows, key=repr))}")
