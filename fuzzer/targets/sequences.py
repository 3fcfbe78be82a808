"""Reads a target's `steps`, and writes a sequence out as one set of inputs, which is drawn and shrunk as any other."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from fuzzer.errors import TargetError
from fuzzer.steps import MOST_STEPS, STEPS, step_name
from fuzzer.targets.expressions import Size, parse_expression
from fuzzer.targets.inputs import read_inputs
from fuzzer.targets.model import UPSTREAM, Function, Input, NumberInput, Target, TensorInput


def read_steps(
    steps: object, inputs: Mapping[str, object], drawn: Mapping[str, Input]
) -> tuple[dict[str, Input], list[str]]:
    """As `read_inputs`, for the inputs of one step. `drawn` is what it has made of `inputs`."""
    if not (isinstance(steps, Mapping) and all(isinstance(name, str) for name in steps)):
        raise TargetError("write steps as a dict of specs, such as steps=dict(T=Int(1, 8), x=Tensor('T D'))")
    for name in steps.keys() & drawn.keys():
        where = "in both inputs and steps" if name in inputs else "in steps, so no shape in inputs can use it"
        raise TargetError(f"'{name}' is {where}")
    both, notes = read_inputs({**inputs, **steps})
    return {name: spec for name, spec in both.items() if name not in drawn}, notes


def as_sequence(target: Target, local: Collection[str]) -> Target:
    """`target` has the inputs of one step, named `local`, among its own. The result has all the steps."""

    @cache
    def with_steps(count: int) -> Target:
        steps = [{name: step_name(number, name) for name in local} for number in range(1, count + 1)]
        inputs: dict[str, Input] = {STEPS: NumberInput(parse_expression(1), parse_expression(MOST_STEPS), whole=True)}
        inputs |= {name: spec for name, spec in target.inputs.items() if name not in (*local, UPSTREAM)}
        inputs |= {names[name]: _renamed(target.inputs[name], names) for names in steps for name in local}
        inputs |= {name: spec for name, spec in target.inputs.items() if name == UPSTREAM}

        def spread(given: Collection[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(names.get(name, name) for name in given for names in steps))

        compare, assume = target.compare, target.assume
        return replace(
            target,
            inputs=inputs,
            writes=spread(target.writes),
            scratch=spread(target.scratch),
            gradients=spread(target.gradients),
            compare=compare and Function(partial(_compare_each, compare, steps), spread(compare.needs)),
            assume=assume and Function(partial(_assume_each, assume, steps), spread(assume.needs)),
            with_steps=with_steps,
        )

    return with_steps(MOST_STEPS)


def _compare_each(compare: Function, steps: list[dict[str, str]], /, result: list[Any], **values: Any) -> list[Any]:
    return [compare.renamed(names)({**values, "result": each}) for names, each in zip(steps, result, strict=True)]


def _assume_each(assume: Function, steps: list[dict[str, str]], /, **values: Any) -> bool:
    return all(assume.renamed(names)(values) for names in steps)


def _renamed(spec: Input, names: Mapping[str, str]) -> Input:
    match spec:
        case Function():
            return spec.renamed(names)
        case NumberInput():
            return replace(spec, low=spec.low.renamed(names), high=spec.high.renamed(names))
        case TensorInput():
            return replace(
                spec,
                shape=tuple(Size(size.expression.renamed(names), size.starred) for size in spec.shape),
                dtype=names.get(spec.dtype, spec.dtype) if spec.dtype_is_drawn else spec.dtype,
                low=spec.low and spec.low.renamed(names),
                high=spec.high and spec.high.renamed(names),
                also=tuple(each.renamed(names) for each in spec.also),
                exclude=tuple(each.renamed(names) for each in spec.exclude),
            )
    return spec
