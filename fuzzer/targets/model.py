"""A target once it has been checked: the form in which the rest of npufuzz reads it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from fuzzer.steps import STEPS
from fuzzer.targets.expressions import Expression, Size

# The key in a target's inputs of the spec that its upstream gradients share. No parameter can have such a name.
UPSTREAM = "upstream()"
# The input in which a case of an operator says what form of call it is. It is not shown to people.
FORM = "form()"


@dataclass(frozen=True)
class Function:
    """One of the user's functions, and the inputs that it takes."""

    function: Callable[..., Any]
    needs: tuple[str, ...]

    def __call__(self, values: Mapping[str, object]) -> Any:
        return self.function(**{name: values[name] for name in self.needs})

    def renamed(self, names: Mapping[str, str]) -> "Function":
        """One that takes the same inputs by other names."""
        new = {name: names.get(name, name) for name in self.needs}
        return Function(lambda **values: self.function(**{old: values[new[old]] for old in new}), tuple(new.values()))


@dataclass(frozen=True)
class NumberInput:
    low: Expression
    high: Expression
    whole: bool

    @property
    def needs(self) -> frozenset[str]:
        return self.low.names | self.high.names


@dataclass(frozen=True)
class ChoiceInput:
    options: tuple[object, ...]
    needs = frozenset[str]()


@dataclass(frozen=True)
class BatchInput:
    """The zero to four sizes that `*name` stands for."""

    needs = frozenset[str]()


@dataclass(frozen=True)
class LayoutInput:
    max_size: int
    overlapping: bool
    needs = frozenset[str]()


@dataclass(frozen=True)
class TensorInput:
    shape: tuple[Size, ...]
    dtype: str  # A canonical name, or the name of the input that holds one.
    dtype_is_drawn: bool
    layout: str
    low: Expression | None
    high: Expression | None
    also: tuple[Expression, ...]
    exclude: tuple[Expression, ...]
    optional: bool

    @property
    def size_names(self) -> frozenset[str]:
        return frozenset(name for size in self.shape for name in size.expression.names)

    @cached_property
    def needs(self) -> frozenset[str]:
        values = [value for value in (self.low, self.high, *self.also, *self.exclude) if value]
        return self.size_names.union(*(value.names for value in values), [self.dtype] if self.dtype_is_drawn else [])


@dataclass(frozen=True)
class UpstreamInput(TensorInput):
    """Its shape and dtype are an output's. A case holds one tensor for each, all in one layout and pattern."""


Input = NumberInput | ChoiceInput | BatchInput | LayoutInput | TensorInput | Function


class Forms(Protocol):
    """The forms in which an operator can be called. Each has specs of its own, and is known by a text."""

    def seeds(self) -> Sequence[Mapping[str, Any]]:
        """Valid calls, the plainest first: each has its form under FORM, its sizes, and its dtypes under "T"."""

    def target(self, form: str) -> "Target": ...


@dataclass(frozen=True, eq=False)
class Target:
    launcher: Function
    reference: Function | None
    inputs: dict[str, Input]  # Each after all that it needs, and numbers as early as they can be.
    writes: tuple[str, ...]
    scratch: tuple[str, ...]
    compare: Function | None
    assume: Function | None
    rules: dict[str, Function]  # Of `rejects`, by name.
    unsupported: Function | None
    tolerance: str | Mapping[str, float]
    notes: tuple[str, ...]  # What the run should say about how it read the declaration.
    gradients: tuple[str, ...] = ()
    seen: tuple[Mapping[str, object], ...] = ()  # Calls that are known to be valid.
    forms: Forms | None = None  # If it has any, each case is one of theirs.
    # A library's version of one of torch's operators. It need launch no kernel, and may refuse a dtype.
    is_operator: bool = False
    is_model: bool = False  # Of a KernelBench file, whose own sizes are the first of `seen`.
    torchs_own: Function | None = None  # Of one form, even if its result is no reference, as a random one is not.
    only_backward: bool = False  # Its forward pass is another target's.
    around: Callable[[], AbstractContextManager[object]] = nullcontext  # Both passes of the launcher.
    with_steps: Callable[[int], "Target"] | None = None  # For a sequence of calls: the target with so many.

    @property
    def is_inferred(self) -> bool:
        """Its specs are a guess, so only the reference can say whether a case is valid."""
        return bool(self.seen) or self.is_operator

    def for_inputs(self, inputs: Mapping[str, Any]) -> "Target":
        if self.with_steps:
            return self.with_steps(inputs[STEPS])
        return self.forms.target(str(inputs[FORM])) if self.forms else self

    @cached_property
    def sizes(self) -> frozenset[str]:
        """The inputs that a shape depends on, directly or through other inputs."""
        names = {name for spec in self.inputs.values() if isinstance(spec, TensorInput) for name in spec.size_names}
        for name in reversed(self.inputs):
            if name in names:
                names.update(self.inputs[name].needs)
        return frozenset(names)

    @cached_property
    def overwritten(self) -> frozenset[str]:
        """The inputs that the launcher may write to, itself or through what might be a `Derived` view."""
        names = {*self.writes, *self.scratch}
        for name, spec in reversed(self.inputs.items()):
            if name in names and isinstance(spec, Function):
                names.update(spec.needs)
        return frozenset(names)


def is_seed(name: str) -> bool:
    return "seed" in name.lower()
