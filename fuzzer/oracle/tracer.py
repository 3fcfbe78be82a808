"""Follows a reference op by op, and hands each op to the rule that bounds its error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from fuzzer.oracle.ball import Ball
from fuzzer.oracle.call import Call, Trace, tensors_in
from fuzzer.oracle.missing_ops import run_op
from fuzzer.oracle.rules import (
    arithmetic,
    casts,
    constants,
    definitions,
    functions,
    integers,
    moves,
    normalisers,
    opaque,
    order,
    steps,
    sums,
)

# Rules for tensors of any type, and rules for floats.
_ANY_TYPE = {**moves.RULES, **casts.RULES, **order.RULES, **opaque.RULES}
_FLOATS = {**arithmetic.RULES, **functions.RULES, **steps.RULES, **sums.RULES, **normalisers.RULES, **definitions.RULES}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@dataclass(frozen=True)
class _Traits:
    name: str
    composite: bool  # torch itself defines it by other ops.
    blind: bool  # Its result does not depend on any tensor's values, or shares them.
    written: tuple[str, ...]
    definition: Callable[..., Any] | None  # torch's own, in Python.


@cache
def _traits(op: Any) -> _Traits:
    name = op.overloadpacket.__name__
    written = tuple(part.name for part in op._schema.arguments if part.alias_info and part.alias_info.is_write)
    # Attention and `rrelu` may draw numbers too, but they also compute.
    draws = torch.Tag.nondeterministic_seeded in op.tags and name not in _FLOATS and not name.startswith("rrelu")
    blind = (
        (op.is_view and name != "lift_fresh")
        or name.endswith("_like")
        or name.startswith("new_")
        or name in ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "set_", "resize_")
        or torch.Tag.inplace_view in op.tags
        or draws
    )
    definition = decomposition_table.get(op)
    if getattr(definition, "__module__", None) != "torch._decomp.decompositions":
        definition = None
    return _Traits(
        name, torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE), blind, written, definition
    )


class Tracer(TorchDispatchMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first op imports torch._dynamo and Triton, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        traits = _traits(func)
        if traits.composite or func.namespace == "prims":
            with self:
                return func._op_dk(_COMPOSITE, *args, **kwargs) if traits.composite else func.impl_aten(*args, **kwargs)
        if traits.blind and traits.name not in constants.PARAMETERS:
            return run_op(func, args, kwargs)
        call = Call(func, traits.name, args, kwargs, self._trace, self)
        if traits.written:
            return self._write(call, traits.written)
        try:
            result = call.native() if traits.blind else self._evaluate(call)
        except (RuntimeError, TypeError, ValueError, IndexError, AttributeError, ArithmeticError):
            # Either the reference is wrong or the rule does not know this form of the op.
            result = opaque.opaque(call)
        result = self._publish(result, call)
        if call.name in constants.PARAMETERS:
            constants.unround(call, result)
        return result

    def _publish(self, result: Any, call: Call) -> Any:
        if isinstance(result, Ball):
            if result.pending:
                result.value = self._trace.dither(result.value)
            return self._trace.shadows.publish(result, call.dtype)
        if isinstance(result, tuple | list):
            return type(result)([self._publish(item, call) for item in result])
        return result

    def _evaluate(self, call: Call) -> Any:
        if not call.tensors:
            return functions.ramp(call) if call.name in functions.RAMPS else call.native()
        if call.name in ("polar", "complex") or any(tensor.is_complex() for tensor in call.tensors):
            return opaque.complex_op(call)
        if call.name in _ANY_TYPE and not sums.accumulates(call):
            self._trace.computes |= call.name in order.RULES
            return _ANY_TYPE[call.name](call)
        if not any(tensor.is_floating_point() for tensor in call.tensors):
            result = call.native()
            if not any(tensor.is_floating_point() for tensor in tensors_in(result)):
                return integers.carry_doubt(call, result)
        self._trace.computes = True
        if call.name in _FLOATS:
            return _FLOATS[call.name](call)
        if (definition := _traits(call.op).definition) and call.name not in self._trace.decomposing:
            return self._decompose(call, definition)
        elementwise = torch.Tag.pointwise in call.op.tags and call.name != "equal"
        return functions.special(call) if elementwise else opaque.opaque(call)

    def _decompose(self, call: Call, definition: Callable[..., Any]) -> Any:
        """torch's own definition of a fused op shows the roundings inside it."""
        self._trace.decomposing.add(call.name)
        try:
            with call.spelling_out():
                result = definition(*call.args, **call.kwargs)
                if result is NotImplemented:
                    raise ValueError(f"torch does not decompose this {call.name}")
                return _unshared(result, call)
        finally:
            self._trace.decomposing.remove(call.name)

    def _write(self, call: Call, written: tuple[str, ...]) -> Any:
        """An in-place or `out=` op is its pure form and then a copy."""
        shadows = self._trace.shadows
        pure = getattr(torch.ops.aten, _pure_name(call.name), None)
        in_place = written == ("self",)
        targets = tensors_in([call[name] for name in written])
        if pure is None or not (in_place or all(name in call.kwargs for name in written)):
            return opaque.overwriting(call, targets)
        kwargs = {name: value for name, value in call.kwargs.items() if name not in written}
        args = call.args[::-1] if call.name == "polygamma_" else call.args
        with call.spelling_out():
            results = [args[1]] if call.name == "copy_" else tensors_in(pure(*args, **kwargs))
            results = [result.to(target.dtype) for result, target in zip(results, targets, strict=True)]
        for target, result in zip(targets, results, strict=True):
            shadows.write(target if in_place or target.shape == result.shape else target.resize_(result.shape), result)
        return None if not call.op._schema.returns else targets[0] if len(targets) == 1 else tuple(targets)


def _pure_name(name: str) -> str:
    """`add` for `add_`, `__lshift__` for `__ilshift__`."""
    return name.replace("__i", "__", 1) if name.endswith("__") else name.removesuffix("_")


def _unshared(result: Any, call: Call) -> Any:
    """An op's results are new tensors, but its decomposition may hand back an operand."""
    if isinstance(result, tuple | list):
        return tuple(_unshared(item, call) for item in result)
    if isinstance(result, Tensor) and any(result.untyped_storage() is t.untyped_storage() for t in call.tensors):
        return result.clone()
    return result
