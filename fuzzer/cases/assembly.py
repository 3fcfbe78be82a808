"""Builds a case that meets a target's specs, from a supplier's choices: drawn, shrunk and replayed cases alike."""

import math
import operator
import random
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from fuzzer.cases.case import Alias, Case, TensorData
from fuzzer.cases.describing import describe_input
from fuzzer.cases.domain import Domain, domain_of
from fuzzer.cases.storage import NUMPY_DTYPES, lay_out, materialize, share_memory, to_numpy
from fuzzer.cases.upstream import upstream_forms
from fuzzer.cases.validity import why_invalid, without_numbers
from fuzzer.dtype_names import dtype_name
from fuzzer.dtypes import DTYPES
from fuzzer.errors import TargetError
from fuzzer.layout import Layout
from fuzzer.limits import MIB
from fuzzer.steps import MOST_STEPS, STEPS
from fuzzer.targets.expressions import Expression
from fuzzer.targets.gradients import DIFFERENTIABLE_NAMES
from fuzzer.targets.loading import describe_error
from fuzzer.targets.model import (
    UPSTREAM,
    BatchInput,
    ChoiceInput,
    Function,
    LayoutInput,
    NumberInput,
    Target,
    TensorInput,
    UpstreamInput,
)

Shape = tuple[int, ...]
ASSUME_IS_FALSE = "assume is false"


class Rejected(Exception):
    """These choices make no valid case. The message says why."""


class Oversized(Rejected):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the tensors need more memory than a case's limit of {limit // MIB} MiB (see --case-memory)")


class Supplier(Protocol):
    def integer(self, name: str, low: int, high: int) -> int: ...

    def real(self, name: str, low: float, high: float) -> float: ...

    def choice(self, name: str, options: tuple[object, ...]) -> object: ...

    def batch(self, name: str) -> Shape: ...

    def layout(self, name: str, spec: LayoutInput) -> Layout: ...

    def weigh(self, elements: int, size_in_bytes: int) -> None:
        """Hears the size of the case as far as it is known, before tensors are filled, and may raise."""

    def tensor(
        self, name: str, spec: TensorInput, shape: Shape, domain: Domain, may_overlap: bool
    ) -> TensorData | None: ...


def assemble(target: Target, supplier: Supplier, seed: int, is_large: bool = False) -> Case:
    if target.with_steps:
        target = target.with_steps(supplier.integer(STEPS, 1, MOST_STEPS))
    assembly = _Assembly(target, supplier, seed, is_large)
    assume = target.assume
    for name in target.inputs:
        try:
            assembly.add(name)
        except TargetError as error:
            if target.is_inferred:
                raise Rejected(without_numbers(f"input '{name}': {error}")) from None
            raise TargetError(f"input '{name}': {error}") from None
        if assume and all(need in assembly.inputs for need in assume.needs):
            if not assembly.holds(assume, "assume"):
                raise Rejected(ASSUME_IS_FALSE)
            assume = None
    derived = frozenset(name for name, spec in target.inputs.items() if isinstance(spec, Function))
    broken = tuple(name for name, rule in target.rules.items() if assembly.holds(rule, f"rule '{name}'"))
    unsupported = target.unsupported is not None and assembly.holds(target.unsupported, "unsupported")
    if target.is_inferred and (reason := why_invalid(target, assembly.inputs, bool(broken))):
        raise Rejected(reason)
    if target.gradients and not broken:
        assembly.add_upstream()
    return Case(assembly.inputs, seed, derived, broken, unsupported, is_large=is_large)


def derive_again(
    target: Target, inputs: dict[str, Any], names: Collection[str], supplier: Supplier, seed: int
) -> dict[str, Any]:
    """The inputs, with these `Derived` ones computed under another seed."""
    assembly = _Assembly(target, supplier, seed, False)
    for name, value in inputs.items():
        if name in names:
            assembly.add(name)
        else:
            assembly.inputs[name] = value
    return assembly.inputs


def seed_libraries(seed: int) -> None:
    """So that a user's function that draws random numbers gives the same ones whenever this case is built."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@contextmanager
def _users_code(role: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise TargetError(f"{role} raised {describe_error(error)}") from None


def _writes_to(arguments: dict[str, Any]) -> int:
    return sum(each._version for each in arguments.values() if isinstance(each, torch.Tensor))


class _Assembly:
    def __init__(self, target: Target, supplier: Supplier, seed: int, is_large: bool) -> None:
        self.target, self.supplier, self.seed, self.is_large = target, supplier, seed, is_large
        self.inputs: dict[str, Any] = {}
        self.numbers: dict[str, Any] = {}  # What expressions see.
        self.forms: dict[str, tuple[Shape, str]] = {}  # The shape and dtype of each tensor that is settled.

    def add(self, name: str) -> None:
        value: object
        match spec := self.target.inputs[name]:
            case NumberInput():
                value = self._number(name, spec)
            case ChoiceInput():
                value = self.supplier.choice(name, spec.options)
            case BatchInput():
                value = self.supplier.batch(name)
            case LayoutInput():
                value = self.supplier.layout(name, spec)
            case UpstreamInput():
                return
            case TensorInput():
                value = self._tensor(name, spec)
            case Function():
                value = self._derive(spec)
        self.inputs[name] = value
        self.numbers[name] = value.values.item() if isinstance(value, TensorData) and value.size == 1 else value

    def add_upstream(self) -> None:
        spec = self.target.inputs[UPSTREAM]
        assert isinstance(spec, UpstreamInput)
        for name in self.target.gradients:
            self._check_variable(name)
        for name, (shape, dtype) in upstream_forms(self.target, self.inputs, self.seed, self.is_large).items():
            self.supplier.weigh(0, math.prod(shape) * DTYPES[dtype].itemsize)
            domain = self._domain(name, spec, shape, dtype)
            self.inputs[name] = self.supplier.tensor(name, spec, shape, domain, may_overlap=True)

    def _check_variable(self, name: str) -> None:
        value = self.inputs[name]
        if isinstance(self.target.inputs[name], Function) and value is not None:
            dtype = value.values.dtype.name if isinstance(value, TensorData) else getattr(value, "dtype", None)
            if dtype not in DIFFERENTIABLE_NAMES or not isinstance(value, TensorData | Alias):
                raise TargetError(f"gradients names '{name}', which is {describe_input(value)} and no tensor of floats")

    def holds(self, condition: Function, role: str) -> bool:
        with _users_code(role):
            return bool(condition(self._arguments(condition)))

    def _arguments(self, function: Function) -> dict[str, Any]:
        needed = {*function.needs, *(self.inputs[n].base for n in function.needs if isinstance(self.inputs[n], Alias))}
        return materialize({n: v for n, v in self.inputs.items() if n in needed}, lambda _, data: lay_out(data))

    def _evaluate(self, expression: Expression) -> Any:
        try:
            value = expression(self.numbers)
        except ZeroDivisionError:
            raise Rejected(f"{expression.text} divides by zero") from None
        except (TypeError, OverflowError) as error:
            raise TargetError(f"cannot work out '{expression.text}': {error}") from None
        return value.item() if isinstance(value, np.generic) else value

    def _bound(self, expression: Expression) -> float:
        if expression.constant is not None:
            return expression.constant
        value = self._evaluate(expression)
        if not isinstance(value, int | float):
            raise TargetError(f"'{expression.text}' must be a number, but is {value!r}")
        return value

    def _number(self, name: str, spec: NumberInput) -> float:
        low, high = max(self._bound(spec.low), -sys.float_info.max), min(self._bound(spec.high), sys.float_info.max)
        if math.isnan(low) or math.isnan(high):
            raise TargetError(f"a bound is NaN: {spec.low.text} to {spec.high.text}")
        if spec.whole and low <= high:  # Otherwise one may be infinite.
            low, high = math.ceil(low), math.floor(high)
        if low > high:
            raise Rejected(f"the range of '{name}', {spec.low.text} to {spec.high.text}, is empty")
        if spec.whole:
            return self.supplier.integer(name, int(low), int(high))
        return self.supplier.real(name, float(low), float(high))

    def _tensor(self, name: str, spec: TensorInput) -> TensorData | None:
        if name not in self.forms:
            self._settle_forms()
        shape, dtype = self.forms[name]
        domain = self._domain(name, spec, shape, dtype)
        return self.supplier.tensor(name, spec, shape, domain, may_overlap=name not in self.target.overwritten)

    def _domain(self, name: str, spec: TensorInput, shape: Shape, dtype: str) -> Domain:
        low, high = (bound and self._bound(bound) for bound in (spec.low, spec.high))
        domain = domain_of(dtype, low, high, tuple(map(self._bound, spec.also)), tuple(map(self._bound, spec.exclude)))
        if 0 not in shape and (domain.low > domain.high or not domain.edges.size):
            raise Rejected(f"no {dtype} value fits the bounds of '{name}'")
        return domain

    def _settle_forms(self) -> None:
        for name, spec in self.target.inputs.items():
            if type(spec) is TensorInput and name not in self.forms and spec.needs <= self.numbers.keys():
                dtype = dtype_name(str(self.inputs[spec.dtype])) if spec.dtype_is_drawn else spec.dtype
                if not dtype:
                    raise TargetError(f"'{spec.dtype}' is {self.inputs[spec.dtype]!r}, which is no dtype")
                self.forms[name] = tuple(self._sizes(spec)), dtype
        counts = [(math.prod(shape), DTYPES[dtype].itemsize) for shape, dtype in self.forms.values()]
        self.supplier.weigh(sum(count for count, _ in counts), sum(count * size for count, size in counts))

    def _sizes(self, spec: TensorInput) -> Iterator[int]:
        for size in spec.shape:
            text, value = size.expression.text, self._evaluate(size.expression)
            try:
                lengths = [operator.index(length) for length in (value if size.starred else [value])]
            except TypeError:
                wanted = "a tuple of whole numbers" if size.starred else "a whole number"
                raise TargetError(f"size '{text}' must be {wanted}, but is {value!r}") from None
            if min(lengths, default=0) < 0:
                raise Rejected(f"size '{text}' is negative")
            yield from lengths

    def _derive(self, function: Function) -> object:
        arguments = self._arguments(function)
        seed_libraries(self.seed + len(self.inputs))
        writes_before = _writes_to(arguments)
        with _users_code("its function"):
            value = function(arguments)
        if not isinstance(value, torch.Tensor):
            if any(isinstance(part, torch.Tensor) for part in tree_leaves(value)):
                raise TargetError("its function returns several tensors: give each a Derived of its own")
            return value
        if value.dtype not in NUMPY_DTYPES or value.device.type != "cpu":
            raise TargetError(f"its function must return a CPU tensor of a real dtype, not {value.type()}")
        # It works on copies, so what it has changed in place is no view of the input but a tensor of its own.
        for base, tensor in arguments.items() if _writes_to(arguments) == writes_before else ():
            if isinstance(self.inputs[base], TensorData) and value.numel() and share_memory(value, tensor):
                dtype = NUMPY_DTYPES[value.dtype].name
                return Alias(base, dtype, tuple(value.shape), value.stride(), int(value.storage_offset()))
        self.supplier.weigh(0, value.numel() * value.element_size())
        return TensorData(to_numpy(value).copy(), value.stride())
