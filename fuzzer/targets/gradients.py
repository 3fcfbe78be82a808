"""Checks a target's `gradients`, and reads what it says of the upstream gradient."""

from collections.abc import Iterable, Mapping
from typing import Any

from fuzzer.dtype_names import dtype_name
from fuzzer.errors import TargetError, suggestion
from fuzzer.targets.inputs import check_names, read_tensor
from fuzzer.targets.model import UPSTREAM, ChoiceInput, Function, Input, TensorInput, UpstreamInput
from fuzzer.targets.specs import Tensor

DIFFERENTIABLE_NAMES = ("float16", "bfloat16", "float32", "float64")
# A gradient is linear in the upstream one, so larger values would add little but overflows, which cannot be judged.
_USUAL_UPSTREAM = {"layout": "any", "low": -8, "high": 8, "also": (), "exclude": ()}


def check_variables(names: Iterable[str], inputs: Mapping[str, Input], sides: Mapping[str, Function]) -> None:
    for name in names:
        if isinstance(spec := inputs[name], TensorInput):
            source = inputs[spec.dtype] if spec.dtype_is_drawn else ChoiceInput((spec.dtype,))
            dtypes = [str(dtype_name(str(each))) for each in source.options] if isinstance(source, ChoiceInput) else []
            if dtypes and set(dtypes).isdisjoint(DIFFERENTIABLE_NAMES):
                raise TargetError(f"gradients names '{name}', but a tensor of {' or '.join(dtypes)} has none")
        for role, side in sides.items():
            if name not in side.needs:
                derived = [f"'{each}'" for each in side.needs if name in inputs[each].needs]
                hint = f"; none flows back through Derived, so name {' and '.join(derived)}" * bool(derived)
                raise TargetError(f"gradients names '{name}', which {role} does not take{hint}")


def read_upstream(written: object, inputs: Mapping[str, Input], has_gradients: bool) -> dict[str, Input]:
    """What `gradients` adds to the inputs."""
    if not has_gradients:
        if written is not None:
            raise TargetError("upstream describes the gradient that a backward pass is given, so it needs gradients")
        return {}
    if not isinstance(written, Mapping | None):
        raise TargetError('write upstream as a dict, such as dict(low=-1, high=1, layout="contiguous")')
    keywords: dict[str, Any] = {**_USUAL_UPSTREAM, **(written or {})}
    try:
        for key in keywords.keys() - _USUAL_UPSTREAM.keys():
            raise TargetError(f"there is no key {key!r}{suggestion(key, _USUAL_UPSTREAM)}")
        spec = UpstreamInput(**vars(read_tensor(Tensor("", **keywords), {})))
        check_names(spec, inputs)
    except TargetError as error:
        raise TargetError(f"upstream: {error}") from None
    return {UPSTREAM: spec}
