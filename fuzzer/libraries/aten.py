"""Makes a target of each operator that a library overrides. The file that `--aten` writes calls `declare_operators`."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import torch

import fuzzer
from fuzzer.errors import TargetError
from fuzzer.libraries import seeds
from fuzzer.libraries.forms import DTYPES, FLOATS, Form
from fuzzer.libraries.overrides import Overrides, overrides_of
from fuzzer.targets.declare import DECLARED
from fuzzer.targets.model import FORM, ChoiceInput, Function, Target

_FORMS_WITH_GRADIENTS = 3


def declare_operators(module: str, function: str, file: str, relative: str) -> dict[str, Target]:
    """The module may be in the folder that is `relative` to that of `file`, so that a copied project finds its own."""
    folder = os.path.normpath(Path(file).parent / relative)
    overrides, overloads = overrides_of(module, function, folder), defaultdict(list)
    if module == "torch_npu" and hasattr(torch.npu, "own_operators"):  # type: ignore[attr-defined]
        raise TargetError("torch_npu's own operators run only on a card: use --backend npu there")
    for name in overrides.overloads:
        operator, _, overload = name.partition(".")
        overloads[operator].append(f"{operator}.{overload or 'default'}")
    if not overloads:
        hint = f"; name the function that registers them, as in {module}:enable" * (not function)
        raise TargetError(f"it overrides no ATen operator under the dispatch key {overrides.key}{hint}")
    nothing, inputs = Function(lambda: None, ()), {"T": ChoiceInput(DTYPES)}
    family = Target(nothing, nothing, dict(inputs), (), (), None, None, {}, None, "auto", (), is_operator=True)
    return {name: replace(family, forms=Operator(name, own, overrides)) for name, own in overloads.items()}


class Operator:
    def __init__(self, name: str, overloads: Sequence[str], overrides: Overrides) -> None:
        self.name, self._overloads, self._overrides = name, overloads, overrides

    def seeds(self) -> Sequence[Mapping[str, Any]]:
        if not self._seeds:
            raise TargetError(seeds.why_none(self.name))
        return self._seeds

    @cached_property
    def _seeds(self) -> list[dict[str, Any]]:
        stored = [(Form.read(each[FORM]), each) for each in seeds.of(self.name)]
        if seeds.is_backward(self.name):
            return [seed for _, seed in stored]
        own = [(form, seed) for form, seed in stored if form.overload in self._overloads]
        plain = [seed | {FORM: replace(form, gradients=[]).text} for form, seed in own]
        differentiable = [seed for form, seed in own if form.gradients and self._has_own_backward(form.overload)]
        floats = [seed | {"T": [each for each in seed["T"] if each in FLOATS]} for seed in differentiable]
        return [*plain[:2], *floats[:_FORMS_WITH_GRADIENTS], *plain[2:]]

    def _has_own_backward(self, overload: str) -> bool:
        """Otherwise the backward pass is torch's formula, whose operators are other targets."""
        name = overload.removesuffix(".default")
        is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", "CompositeImplicitAutograd")
        return is_composite or name in self._overrides.with_autograd

    @lru_cache(maxsize=512)  # noqa: B019
    def target(self, form: str) -> Target:
        read = Form.read(form)
        scope: dict[str, Any] = {**vars(fuzzer), "torch": torch, "DEVICE_NAME": self._overrides.device}
        scope["__file__"] = None  # So that no finding points into this text.
        exec(compile(read.source("launcher"), "<operator>", "exec"), scope)
        around = partial(self._overrides.only, *read.operators(self.name))
        target: Target = scope[DECLARED][0]
        own, is_backward = replace(target.launcher, function=scope["on_cpu"]), read.operator != self.name
        return replace(target, is_operator=True, torchs_own=own, only_backward=is_backward, around=around)
