"""The tensors' sizes, and the ranges that they are drawn from. Those that were equal in every call share a name."""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.sheet import Sheet

Series = dict[int, int]  # By call. An optional tensor has no size in some.

# Such an integer may equal a size by chance.
TILE = re.compile(r"block|tile|chunk|^b[a-z]$", re.IGNORECASE)
SETTING = re.compile(r"warps|stages|cores|^dim$|axis|seed|ignore|pad|mode|bits|stride", re.IGNORECASE)
COUNT = re.compile("^(top_?)?k$", re.IGNORECASE)
_LETTERS = "B H M N K L P Q R S U V W".split()  # noqa: SIM905
# However small the tests' tensors, a drawn one may have this many elements: a kernel's second tile must be in reach.
_LEAST_REACH = 4096


class Reach(enum.Enum):
    """How a size gets to the kernels."""

    FREELY = enum.auto()  # At run time, through the grid, or as a constexpr that they mask by.
    AS_CONSTANT = enum.auto()
    NEVER = enum.auto()


@dataclass(eq=False)
class Size:
    name: str
    series: Series
    rank: int = 1  # The highest of a tensor that has it.
    text: str = ""  # An expression, if it follows other sizes.
    derivation: str = ""  # Or the code of a Derived.
    guess: str = ""
    users: list[str] = field(default_factory=list)
    reach: Reach = Reach.FREELY
    is_direct: bool = False  # A kernel gets this very number at run time.
    step: int = 1
    least: int = 1
    at_least: int = 0  # What its range must reach, and what it may.
    most: int = 1 << 62
    pinned_since: str = ""  # Why it takes only the values that were seen.
    above: list[Column] = field(default_factory=list)  # Recorded integers that may index it.

    def __str__(self) -> str:
        return self.text or self.name

    @property
    def is_free(self) -> bool:
        return not (self.text or self.derivation or self.pinned_since)


@dataclass(eq=False)
class Batch:
    name: str
    series: dict[int, tuple[int, ...]]

    def __str__(self) -> str:
        return f"*{self.name}"


@dataclass(frozen=True)
class Range:
    low: int
    high: int
    step: int = 1  # With 0, only the values that were seen.
    why: str = ""  # What refused the rest of the widest range.


def widest(size: Size) -> Range:
    most = max(2 * max(size.series.values()), round(_LEAST_REACH ** (1 / size.rank)))
    high = min(1 << (max(most, size.at_least) - 1).bit_length(), size.most)
    return Range(min(size.least, *size.series.values()), high)


def agree(one: Mapping[int, object], other: Mapping[int, object]) -> bool:
    """In every call that has both, of which there is one at least."""
    shared = one.keys() & other.keys()
    return bool(shared) and all(one[index] == other[index] for index in shared)


def varies(series: Series) -> bool:
    return len(set(series.values())) > 1


def series_of(column: Column) -> Series:
    return {index: value for index, value in enumerate(column.values) if value is not None}


class Shapes:
    def __init__(self, columns: Sequence[Column], sheet: Sheet) -> None:
        self.sheet = sheet
        self.sizes: list[Size] = []
        self.batches: list[Batch] = []
        given = [each for each in columns if not each.is_defaulted and None not in each.values]
        self._integers = [each for each in given if each.is_whole]
        self.named_after: list[Column] = []  # The integer arguments that are sizes.
        # An optional tensor comes after those whose sizes it may share.
        ordered = sorted((each for each in columns if each.tensors), key=lambda each: -len(each.tensors))
        self.of = {column: self._shape(column) for column in ordered}

    def find(self, series: Series) -> Size | None:
        return next((size for size in self.sizes if agree(size.series, series)), None)

    def atoms_of(self, size: Size) -> list[Size]:
        """The sizes that it follows, or itself."""
        names = re.findall(r"\w+", size.text)
        return [atom for each in self.sizes if each.name in names for atom in self.atoms_of(each)] if names else [size]

    def is_drawn(self, size: Size) -> bool:
        return any(each.is_free or each.derivation for each in self.atoms_of(size))

    def is_first(self, size: Size) -> bool:
        """Whether it counts rows, wherever it is."""
        return all(words[0] is size for words in self.of.values() if size in words) and any(
            len(words) > 1 and size in words for words in self.of.values()
        )

    def are_together(self, one: Size, other: Size) -> bool:
        return any(one in words and other in words for words in self.of.values())

    def are_neighbours(self, one: Size, other: Size) -> bool:
        """On the same axis of two tensors, as the heads of queries and of keys are."""
        pairs = [(a, b) for a in self.of if one in self.of[a] for b in self.of if other in self.of[b]]
        aligned: list[tuple[object, object]] = []
        for a, b in pairs:
            # Indices and counts go with rows, and all else is broadcast from the last axis.
            way = 1 if a.is_wide or b.is_wide else -1
            aligned += zip(self.of[a][::way], self.of[b][::way], strict=False)
        return (one, other) in aligned and not self.are_together(one, other)

    def add(self, series: Series, letter: str, may_be_an_argument: bool = True) -> Size:
        if argument := next((each for each in self._integers if may_be_an_argument and _is_size(each, series)), None):
            self._integers.remove(argument)
            self.named_after.append(argument)
        size = Size(argument.name if argument else self.sheet.name(letter, *_LETTERS[4:]), dict(series))
        self.sizes.append(size)
        return size

    def _shape(self, column: Column) -> list[Size | Batch | int]:
        shapes = {index: tensor.shape for index, tensor in column.tensors.items()}
        batch = self._batch(shapes)
        first = min(shapes)
        rank = len(shapes[first]) - (len(batch.series[first]) if batch else 0)
        words: list[Size | Batch | int] = [batch] if batch else []
        letters = [*["B"] * rank, *(["B", "M", "N"] if rank == 3 else _LETTERS[:4])]
        for axis in range(-rank, 0):
            series = {index: shape[axis] for index, shape in shapes.items()}
            if set(series.values()) == {1}:  # It is there to be broadcast.
                words.append(1)
                continue
            size = self.find(series) or self.add(series, letters[axis])
            size.series |= series
            size.rank = max(size.rank, rank + bool(batch))
            size.users.append(column.name)
            words.append(size)
        return words

    def _batch(self, shapes: dict[int, tuple[int, ...]]) -> Batch | None:
        for batch in self.batches:
            leading = {index: batch.series[index] for index in shapes if index in batch.series}
            fits = len(leading) == len(shapes) and all(shapes[i][: len(part)] == part for i, part in leading.items())
            if fits and any(leading.values()) and len({len(shapes[i]) - len(part) for i, part in leading.items()}) == 1:
                return batch
        rank = min(map(len, shapes.values()))
        if all(len(shape) == rank for shape in shapes.values()):
            return None
        series = {index: shape[: len(shape) - rank] for index, shape in shapes.items()}
        self.batches.append(Batch(self.sheet.name("batch"), series))
        return self.batches[-1]


def _is_size(argument: Column, series: Series) -> bool:
    is_tile = TILE.search(argument.name) and all(value.bit_count() == 1 for value in series.values())
    is_tile = is_tile and (argument.name.isupper() or not argument.name.endswith("size"))  # A page is called a block.
    is_chance = SETTING.search(argument.name) and (not varies(series) or "stride" in argument.name.lower())
    return agree(series_of(argument), series) and not (is_tile or is_chance)
