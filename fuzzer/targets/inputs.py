"""Checks the specs in a target's `inputs`, and puts them in an order in which they can be drawn."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping

from fuzzer.dtype_names import DTYPE_NAMES, dtype_name
from fuzzer.errors import TargetError, suggestion
from fuzzer.targets.expressions import Expression, parse_expression, parse_shape
from fuzzer.targets.model import BatchInput, ChoiceInput, Function, Input, LayoutInput, NumberInput, TensorInput
from fuzzer.targets.specs import Choice, Derived, Float, Int, Layouts, Tensor

LAYOUTS = ("contiguous", "rows", "any")
UNDECLARED_SIZE = Int(1, 4096)


def read_inputs(specs: Mapping[str, object]) -> tuple[dict[str, Input], list[str]]:
    """The inputs in drawing order, and notes on the sizes that were not declared."""
    inputs: dict[str, Input] = {}
    name = ""
    try:
        for name, spec in specs.items():
            if not isinstance(spec, Derived):
                inputs[name] = _read(spec, specs)
        undeclared = _undeclared_sizes(inputs.values(), specs)
        inputs |= undeclared
        for name, spec in specs.items():
            if isinstance(spec, Derived):
                inputs[name] = bind(spec.function, "its function", {*specs, *undeclared})
        for name in specs:
            check_names(inputs[name], inputs)
    except TargetError as error:
        raise TargetError(f"input '{name}': {error}") from None
    notes = [
        f"size '{name}' is not in inputs, so it is drawn from {UNDECLARED_SIZE.low} to {UNDECLARED_SIZE.high}"
        for name, size in undeclared.items()
        if isinstance(size, NumberInput)
    ]
    return _in_drawing_order(inputs), notes


def bind(function: object, role: str, names: Collection[str]) -> Function:
    """Matches a function's parameters with the names of inputs."""
    if not callable(function):
        raise TargetError(f"{role} must be a function, not {function!r}")
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        raise TargetError(f"{role} does not name its parameters: wrap it, as in `lambda x: torch.abs(x)`") from None
    needs = []
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.name in names:
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise TargetError(f"{role} must take '{parameter.name}' by keyword")
            needs.append(parameter.name)
        elif parameter.default is parameter.empty:
            hint = suggestion(parameter.name, sorted(names))
            raise TargetError(f"{role} takes '{parameter.name}', which is not in inputs{hint}")
    return Function(function, tuple(needs))


def refuse_misspelt(keywords: Iterable[str], function: Callable[..., object]) -> None:
    for keyword in keywords:
        known = [name for name in inspect.signature(function).parameters if name != "misspelt"]
        raise TargetError(f"there is no keyword '{keyword}'{suggestion(keyword, known)}")


def _read(spec: object, specs: Mapping[str, object]) -> Input:
    match spec:
        case Int() | Float():
            low, high = parse_expression(spec.low), parse_expression(spec.high)
            _check_range(low, high, must_be_finite=isinstance(spec, Int))
            return NumberInput(low, high, whole=isinstance(spec, Int))
        case Choice(options=()):
            raise TargetError("Choice needs at least one option")
        case Choice(options=(list() | set() | range() as options,)):
            raise TargetError(f"give Choice its options one by one: Choice(*{options!r})")
        case Choice():
            return ChoiceInput(spec.options)
        case Layouts(max_size, overlapping):
            if not isinstance(max_size, int) or max_size < 1:
                raise TargetError(f"max_size must be a whole number from 1 up, not {max_size!r}")
            return LayoutInput(max_size, overlapping)
        case Tensor():
            return read_tensor(spec, specs)
    raise TargetError(f"{spec!r} is no spec, such as Int or Tensor; for a constant, use Choice(value)")


def read_tensor(spec: Tensor, specs: Mapping[str, object]) -> TensorInput:
    refuse_misspelt(spec.misspelt, Tensor)
    if spec.layout not in LAYOUTS:
        raise TargetError(f"there is no layout {spec.layout!r}{suggestion(spec.layout, LAYOUTS)}")
    if spec.optional not in (True, False, None):
        raise TargetError(f"optional is True or False, not {spec.optional!r}")
    low, high = (None if bound is None else parse_expression(bound) for bound in (spec.low, spec.high))
    if low and high:
        _check_range(low, high, must_be_finite=False)
    source = specs.get(spec.dtype) if isinstance(spec.dtype, str) else None
    if isinstance(source, Choice):
        for option in source.options:
            _dtype(option, f" in Choice '{spec.dtype}'", DTYPE_NAMES)
    drawn = isinstance(source, Choice | Derived)
    choices = [name for name, other in specs.items() if isinstance(other, Choice)]
    dtype = str(spec.dtype) if drawn else _dtype(spec.dtype, "", [*choices, *DTYPE_NAMES])
    also, exclude = _values(spec.also), _values(spec.exclude)
    shape = parse_shape(spec.shape)
    return TensorInput(shape, dtype, drawn, spec.layout, low, high, also, exclude, bool(spec.optional))


def _dtype(spelling: object, place: str, known: Iterable[str]) -> str:
    if name := dtype_name(str(spelling)):
        return name
    raise TargetError(f"there is no dtype {spelling!r}{place}{suggestion(spelling, known)}")


def _values(written: object) -> tuple[Expression, ...]:
    if isinstance(written, Iterable) and not isinstance(written, str):
        return tuple(map(parse_expression, written))
    return (parse_expression(written),)


def _check_range(low: Expression, high: Expression, must_be_finite: bool) -> None:
    known = [bound({}) for bound in (low, high) if not bound.names]
    if any(math.isnan(bound) or (must_be_finite and math.isinf(bound)) for bound in known):
        raise TargetError(f"the bounds {low.text} and {high.text} must be finite numbers")
    if len(known) == 2 and known[0] > known[1]:
        raise TargetError(f"low ({low.text}) is above high ({high.text})")


def _undeclared_sizes(inputs: Iterable[Input], declared: Collection[str]) -> dict[str, Input]:
    return {
        name: BatchInput() if size.starred else _read(UNDECLARED_SIZE, {})
        for tensor in inputs
        if isinstance(tensor, TensorInput)
        for size in tensor.shape
        for name in sorted(size.expression.names)
        if name not in declared
    }


def check_names(checked: Input, inputs: Mapping[str, Input]) -> None:
    for name in sorted(checked.needs):
        if name not in inputs:
            raise TargetError(f"'{name}' is not in inputs{suggestion(name, inputs)}")
        if isinstance(inputs[name], TensorInput) and not isinstance(checked, Function):
            raise TargetError(f"'{name}' is a tensor, where a number is needed; compute one with Derived")


def _in_drawing_order(inputs: Mapping[str, Input]) -> dict[str, Input]:
    """Numbers go first where they can, so that a case can be sized or refused before any tensor is filled."""
    ordered: dict[str, Input] = {}
    while waiting := [name for name in inputs if name not in ordered]:
        ready = [name for name in waiting if all(need in ordered for need in inputs[name].needs)]
        if not ready:
            raise TargetError(f"inputs {', '.join(map(repr, waiting))} depend on each other in a circle")
        first = min(ready, key=lambda name: isinstance(inputs[name], TensorInput))
        ordered[first] = inputs[first]
    return ordered
