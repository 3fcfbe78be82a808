"""Which of a file's numbers are sizes, and which go together. Model is asked on the meta device."""

import itertools
import math
import re
from collections.abc import Mapping
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

import torch

from fuzzer.libraries.kernelbench.literals import Literals

SMALL = 1 << 18  # Elements.
_SETTING = re.compile(r"kernel|stride|pad|dilat|group|layers|blocks|scale|factor|pool|^(dim|axis)$", re.IGNORECASE)
_LEAST_SIZE = 8  # A smaller number that only the constructor gets is a setting.
_MOST_TIED = 4


class Shapes(NamedTuple):
    init: tuple[Any, ...]
    inputs: list[Any]  # What is no tensor stands as it is.
    weights: dict[str, tuple[int, ...]]

    @property
    def elements(self) -> int:
        return sum(math.prod(each) for each in (*self.inputs, *self.weights.values()) if type(each) is tuple)


class Sizes:
    def __init__(self, module: ModuleType) -> None:
        self._model, self.literals = module.Model, Literals(module)
        self._seen, self._own = self.literals.seen, self._shapes({}, must_run=False)
        self._can_run = True
        self._can_run = bool(self._try({}))  # One that reads a value cannot. Each case will ask it on the CPU.
        self._ties = self._free_sizes()  # By size, all the numbers that take its value.
        self.seen = {name: self._seen[name] for name in self._ties}
        self.small = self._halved()
        self.steps = {name: self._step(name) for name in self._ties}
        self.shapes = lru_cache(64)(lambda sizes: self._shapes(self._spread(dict(sizes)), must_run=False))

    def arguments(self, sizes: Mapping[str, int]) -> tuple[list[Any], list[Any]]:
        """As the file makes them, on the CPU."""
        return self.literals.arguments(self._spread(sizes), "cpu")

    def _spread(self, sizes: Mapping[str, int]) -> dict[str, int]:
        return {each: length for name, length in sizes.items() for each in self._ties[name]}

    def _shapes(self, numbers: Mapping[str, int], must_run: bool) -> Shapes:
        init, inputs = self.literals.arguments(numbers)
        with torch.device("meta"), torch.no_grad():
            model = self._model(*init)
            if must_run:
                model(*inputs)
        shapes = [tuple(each.shape) if isinstance(each, torch.Tensor) else each for each in inputs]
        return Shapes(tuple(init), shapes, {name: tuple(each.shape) for name, each in model.named_parameters()})

    def _try(self, numbers: Mapping[str, int], must_run: bool = True) -> Shapes | None:
        try:
            return self._shapes(numbers, must_run and self._can_run)
        except Exception:
            return None

    def _free_sizes(self) -> dict[str, tuple[str, ...]]:
        """Those that Model takes doubled: alone, or with the fewest others of the same value."""
        ties: dict[str, tuple[str, ...]] = {}
        for value in dict.fromkeys(self._seen.values()):
            left = [name for name, each in self._seen.items() if each == value]
            groups = [each for count in range(1, _MOST_TIED + 1) for each in itertools.combinations(left, count)]
            # An argument that Model ignores may still tell ModelNew a size, and nothing says which.
            is_unclear = not self._can_run or any(map(self._is_only_passed, left))
            for group in [*([] if is_unclear else groups), tuple(left)]:
                if set(group) <= set(left) and self._is_size(group):
                    ties[group[0]], left = group, [name for name in left if name not in group]
        return ties

    def _is_size(self, group: tuple[str, ...]) -> bool:
        if not (doubled := self._try({name: 2 * self._seen[name] for name in group})):
            return False
        is_setting = self._seen[group[0]] < _LEAST_SIZE or _SETTING.search(group[0])
        has_moved = doubled.inputs != self._own.inputs or (doubled.weights != self._own.weights and not is_setting)
        return has_moved and doubled.weights.keys() == self._own.weights.keys()

    def _is_only_passed(self, name: str) -> bool:
        doubled = self._try({name: 2 * self._seen[name]}) if self._seen[name] >= _LEAST_SIZE else None
        return bool(doubled and doubled.init != self._own.init and doubled[1:] == self._own[1:])

    def _halved(self) -> dict[str, int]:
        """The file's own sizes, made small for as long as Model takes that."""
        sizes, shapes, left = dict(self.seen), self._own, set(self.seen)
        while shapes.elements > SMALL and left:
            name = max(sorted(left), key=sizes.__getitem__)
            halved = sizes | {name: sizes[name] // 2}
            if sizes[name] >= 4 and (smaller := self._try(self._spread(halved))):
                sizes, shapes = halved, smaller
            else:
                left.remove(name)
        return sizes

    def _step(self, name: str) -> int:
        """What it must be a multiple of, as the channels are of the groups."""
        length = self.small[name]
        steps = (each for each in range(1, length) if length % each == 0 == self.seen[name] % each)
        return next((each for each in steps if self._try(self._spread(self.small | {name: length + each}))), 1)
