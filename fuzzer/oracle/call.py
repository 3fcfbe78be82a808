"""One op of the reference, as its rule sees it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, reduce
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from fuzzer.oracle.ball import Ball, anywhere, fits
from fuzzer.oracle.dither import Dither, undithered
from fuzzer.oracle.missing_ops import run_op
from fuzzer.oracle.precision import Precision, format_of
from fuzzer.oracle.shadows import Shadows

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
SCALAR_ROUNDINGS = 4  # For a constant such as 1 / sqrt(n), if the kernel works it out.
MOST_CANCELLATION = 1e5  # That of 0.99999. Beyond it, float32 has lost the number.


@dataclass
class Trace:
    """What one run of the reference keeps from op to op."""

    precision: Precision
    numbers: list[float]  # The finite Python floats among the inputs.
    # The outcomes of rounding and comparing. A lenient run takes them from the run before, so that a wrong tie rule is
    # not excused as lost digits.
    decisions: list[Ball] = field(default_factory=list)
    earlier_decisions: Iterator[Ball] = field(default_factory=lambda: iter(()))
    dither: Dither = undithered  # Given each value that a kernel might round to half precision.
    shake: Callable[[Tensor], Tensor] | None = None  # Given the floats of an exact tensor, each time that it is read.
    shadows: Shadows = field(default_factory=Shadows)
    decomposing: set[str] = field(default_factory=set)  # The ops that are being spelt out by torch's definitions.
    escaped: dict[float, float] = field(default_factory=dict)  # The errors of numbers taken out with `.item()`.
    halves_added: WeakSet[torch.UntypedStorage] = field(default_factory=WeakSet)  # To floats, in float64.
    widened: set[torch.dtype] = field(default_factory=set)  # Float types that the reference itself cast upward.
    computes: bool = False  # Whether it does more with floats than move them.
    exact_sums: bool = False  # Whether a result may be settled for no other reason than its sum's terms.
    may_tie: bool = False  # Whether a decision was left open that a sharp run might settle.
    blurred: bool = False  # Whether inputs stand for all the points close by, so that no tie is exact.
    has_constants: bool = False  # Whether a tensor in half precision was found to stand for other numbers.
    has_steps: bool = False  # Whether it compares, orders or rounds floats, so that its gradient may jump.
    has_indices: bool = False  # Whether the reference asked where its greatest or least elements are.
    sure_indices: bool = False  # As in Question.

    def read(self, tensor: Tensor) -> Ball:
        """A tensor as the next op receives it."""
        ball = self.shadows.ball(tensor)
        if self.shake and tensor.is_floating_point() and self.shadows.is_exact(tensor):
            return Ball(self.shake(ball.value))
        return self.stored(ball, tensor.dtype) if ball.pending else ball

    def stored(self, ball: Ball, dtype: torch.dtype) -> Ball:
        precision = self.precision
        return ball.rounded(precision.storing(dtype), precision.held_in(dtype) if precision.sharp else None)

    def escaped_error(self, number: float) -> float:
        """What Python computed from escaped numbers is taken to be as good, relatively, as the worst of them."""
        if number in self.escaped:
            return self.escaped[number]
        return 2 * abs(number) * max((error / abs(value) for value, error in self.escaped.items() if value), default=0)

    def decide(self, decide: Callable[[], Ball]) -> Ball:
        ball = next(self.earlier_decisions, None) or decide()
        self.decisions.append(ball)
        return ball

    def note_doubt(self, doubt: Tensor, about: Tensor) -> bool:
        """Whether a decision about some values is open anywhere."""
        if not anywhere(doubt):
            return False
        self.may_tie = self.may_tie or anywhere(doubt & fits(about, self.precision.working))
        return True


@dataclass
class Call:
    op: Any
    name: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    trace: Trace
    tracer: AbstractContextManager[Any]
    tensors: list[Tensor] = field(init=False)
    _dtype: torch.dtype | None = None

    def __post_init__(self) -> None:
        self.tensors = tensors_in((*self.args, *self.kwargs.values()))

    @contextmanager
    def spelling_out(self) -> Iterator[None]:
        """Under it, a rule's torch calls are followed like the reference's, but its casts are not taken for those."""
        widened = set(self.trace.widened)
        with self.tracer:
            yield
        self.trace.widened.intersection_update(widened)

    def __getitem__(self, name: str) -> Any:
        """An argument by its name in the op's schema, or None if the op has none such."""
        position, default = parameters(self.op).get(name, (math.inf, None))
        return self.args[int(position)] if position < len(self.args) else self.kwargs.get(name, default)

    @property
    def precision(self) -> Precision:
        return self.trace.precision

    @property
    def dtype(self) -> torch.dtype:
        """The type of its float results, by torch's promotion."""
        if self._dtype is None:
            floats = [tensor for tensor in self.tensors if tensor.is_floating_point()]
            dtypes = {tensor.dtype for tensor in floats if tensor.ndim} or {tensor.dtype for tensor in floats}
            self._dtype = self.kwargs.get("dtype") or reduce(torch.promote_types, dtypes or {torch.get_default_dtype()})
        return self._dtype

    @property
    def is_exact(self) -> bool:
        return all(map(self.trace.shadows.is_exact, self.tensors))

    def native(self) -> Any:
        return run_op(self.op, self.args, self.kwargs)

    def apply(self, tensors: Iterable[Tensor], **changes: Any) -> Any:
        """Runs the op on other tensors, given in the order of `self.tensors`, and with other values for arguments."""
        supply = iter(tensors)
        args = _swapped(self.args, supply)
        kwargs = {name: _swapped(value, supply) for name, value in self.kwargs.items() if name != "dtype"}
        for name, value in changes.items():
            position = parameters(self.op)[name][0]
            if position < len(args):
                args[position] = value
            else:
                kwargs[name] = value
        return run_op(self.op, args, kwargs)

    def read(self, operand: Tensor | float) -> Ball:
        """A tensor or a number as an operand of float arithmetic."""
        if not isinstance(operand, Tensor):
            value, error = self.scalar(operand)
            return Ball(self.trace.dither(_number(value)), _number(error) if error else None)
        ball = self.trace.read(operand)
        if operand.is_floating_point():
            return ball
        ball = Ball(ball.value.double(), ball.error)
        return ball if self.holds_integers(ball.peak) else self.trace.stored(ball, self.dtype)

    def read_to_round(self, tensor: Tensor) -> Ball:
        """Adding a half in float64 and truncating is a rounding to nearest, which a float32 sum does not excuse."""
        if tensor.untyped_storage() in self.trace.halves_added and not tensor._version:
            return replace(self.trace.shadows.ball(tensor), pending=False)
        return self.read(tensor)

    def holds_integers(self, up_to: float) -> bool:
        return up_to * format_of(self.precision.held_in(self.dtype)).unit <= 1

    def scalar(self, number: float) -> tuple[float, float]:
        """A Python number's value and error: a kernel may round it to the type it computes in, or work it out there."""
        number, trace, precision = float(number), self.trace, self.precision
        if not math.isfinite(number):
            return number, 0.0
        error = trace.escaped_error(number) if trace.escaped else 0.0
        single, held = (_round(number, dtype) for dtype in (precision.working, precision.held_in(self.dtype)))
        if self.dtype is torch.float32 and self.name in COMPARISONS:  # torch and Triton round a threshold alike.
            return held, error
        error += max((abs(near - number) for near in (single, held) if math.isfinite(near)), default=0.0)
        if single != number and number not in trace.numbers and self.name not in COMPARISONS:
            error += (
                abs(number) * precision.unit * (SCALAR_ROUNDINGS + precision.lenient * _cancellation(trace.numbers))
            )
        return number, error


def _swapped(argument: Any, supply: Iterator[Tensor]) -> Any:
    if isinstance(argument, (list, tuple)):
        return [_swapped(item, supply) for item in argument]
    return next(supply) if isinstance(argument, Tensor) else argument


def _cancellation(numbers: Iterable[float]) -> float:
    """By how much `1 - beta`, worked out in the kernel as optimisers do, magnifies the rounding of an input `beta`."""
    return max((min(abs(number / (1 - number)), MOST_CANCELLATION) for number in numbers if number != 1), default=0.0)


Rule = Callable[[Call], Any]  # Returns what the op does, with a Ball in place of any tensor.


def rules(rule: Rule, names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


def tensors_in(nest: Any) -> list[Tensor]:
    found = []
    for item in nest.values() if isinstance(nest, dict) else nest if isinstance(nest, (list, tuple)) else (nest,):
        if isinstance(item, (list, tuple, dict)):
            found += tensors_in(item)
        elif isinstance(item, Tensor):
            found.append(item)
    return found


@cache
def parameters(op: Any) -> dict[str, tuple[int, Any]]:
    """Each parameter's position and default."""
    return {argument.name: (place, argument.default_value) for place, argument in enumerate(op._schema.arguments)}


def _number(value: float) -> Tensor:
    return torch.scalar_tensor(value, dtype=torch.float64)


@lru_cache(maxsize=256)
def _round(number: float, dtype: torch.dtype) -> float:
    return float(_number(number).to(dtype))
