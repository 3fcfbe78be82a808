"""Runs a backward pass too, for a target with `gradients`."""

import contextlib
from typing import Any

import torch

from fuzzer.cases.second_pass import backward_twice, with_same_strides
from fuzzer.cases.transfers import copy_to_host, fixed_gradient, map_tensors, own_operators, spread_over
from fuzzer.oracle.hidden_masks import undecided
from fuzzer.reports.export.standalone.inputs import call_by_name, make_inputs
from fuzzer.reports.export.standalone.judging import leaves
from fuzzer.reports.export.standalone.running import Trial


class Activation(torch.autograd.Function):
    """Passes an input on in the same memory, and unlike a leaf open to a change in place. Keeps its gradient."""

    @staticmethod
    def forward(context: Any, anchor: torch.Tensor, inputs: dict[str, Any], name: str) -> Any:
        context.set_materialize_grads(False)
        context.keep = lambda gradient: inputs.update({f"{name}.grad": gradient.to_dense()})
        return inputs[name].data

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor | None) -> tuple[None, None, None]:
        if gradient is not None:
            context.keep(gradient)
        return None, None, None


def in_dtype(upstream: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """With the same strides."""
    if upstream.dtype is dtype or not upstream.numel():
        return upstream.to(dtype)
    return with_same_strides(upstream, dtype)


class GradientTrial(Trial):
    """The input `upstream(result)` is the gradient that comes back for `result`. With none, no backward pass runs."""

    seeded: frozenset[str] = frozenset()  # The outputs that the launcher keeps on the graph.
    nudge = 0.0

    @torch.enable_grad()
    def call_launcher(self, inputs: dict[str, Any]) -> Any:
        result, outputs = self.forward(self.launcher, inputs)
        kept = map_tensors(lambda each: copy_to_host(each.data), result)  # The backward pass may overwrite it.
        self.seeded = frozenset(outputs)
        self.backward(outputs, inputs, self.twice)
        return kept

    @torch.enable_grad()
    def call_reference(self, inputs: dict[str, Any]) -> Any:
        for name in self.variables() if self.nudge else ():
            noise = torch.rand(inputs[name].shape, dtype=torch.float64) - 0.5
            inputs[name] = inputs[name] + self.nudge * noise * (1 + inputs[name].abs().nan_to_num(0, 0))
        torch.manual_seed(self.seed)
        # Autograd keeps copies, so that `x.copy_(x.sin())` has a gradient.
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda saved: saved):
            result, outputs = self.forward(self.reference, inputs)
        self.backward({name: outputs[name] for name in outputs if name in (self.seeded or outputs)}, inputs)
        return map_tensors(torch.Tensor.detach, result)

    def variables(self) -> list[str]:
        dtypes = {name: getattr(self.inputs[name], "dtype", torch.bool) for name in self.named(self.gradients)}
        return [name for name, dtype in dtypes.items() if dtype.is_floating_point and dtype.itemsize > 1]

    def upstream(self) -> list[str]:
        return [name for name in self.inputs if name.startswith("upstream(")]

    def compared(self) -> list[str]:
        return [
            *super().compared(),
            *(f"{name}.grad" for name in self.variables() if self.upstream() or not self.reference),
        ]

    def check_unchanged(self, before: dict[str, Any], after: dict[str, Any], exempt: list[str]) -> None:
        super().check_unchanged(before, after, [*exempt, *self.upstream()])

    def forward(self, function: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, torch.Tensor]]:
        """The result, and the outputs that have an upstream gradient."""
        anchor, tracked = torch.zeros((), device="cpu", requires_grad=True), dict(inputs)
        for name in self.variables():
            inputs[f"{name}.grad"] = torch.zeros(inputs[name].shape, dtype=inputs[name].dtype, device="cpu")
            tracked[name] = Activation.apply(anchor, inputs, name)
        result = compared = call_by_name(function, tracked)
        returned = [leaf for _, leaf in leaves("", result, detached=False) if torch.is_tensor(leaf)]
        outputs = {}
        for name in (name for name in self.named(self.writes) if tracked[name] is not None):
            place = tracked[name].data_ptr(), tracked[name].shape, tracked[name].stride()
            same = [leaf for leaf in returned if (leaf.data_ptr(), leaf.shape, leaf.stride()) == place]
            outputs[name] = same[0] if same else tracked[name]
        if self.compare:
            arguments = map_tensors(copy_to_host, {**inputs, "result": result})
            compared = call_by_name(self.compare, arguments)
        outputs |= leaves("result", compared, detached=False)
        live = {name: each for name, each in outputs.items() if getattr(each, "requires_grad", False)}
        if (period := inputs.get("upstream(every output)")) is not None:
            inputs |= {f"upstream({name})": spread_over(each, period) for name, each in live.items()}
        elif not self.reference:
            inputs |= {f"upstream({name})": fixed_gradient(each) for name, each in live.items()}
        shapes = {name: getattr(inputs.get(f"upstream({name})"), "shape", None) for name in outputs}
        return result, {name: each for name, each in live.items() if each.shape == shapes[name]}

    def backward(self, outputs: dict[str, torch.Tensor], inputs: dict[str, Any], twice: bool = False) -> None:
        with own_operators():
            given = [inputs[f"upstream({name})"].to(each.device) for name, each in outputs.items()]
            upstream = {name: in_dtype(one, outputs[name].dtype) for one, name in zip(given, outputs, strict=True)}

        def run(given: dict[str, torch.Tensor]) -> None:
            """`torch.autograd.grad` would turn off the mode that watches allocations."""
            engine = torch.autograd.graph._engine_run_backward
            engine(tuple(outputs.values()), tuple(given.values()), twice, False, (), True, accumulate_grad=True)

        if outputs and twice:
            scratch = [inputs[name] for name in self.named(self.scratch) if inputs[name] is not None]
            backward_twice(run, upstream, inputs, [f"{name}.grad" for name in self.variables()], scratch)
        elif outputs:
            run(upstream)

    def left_open(self, name: str, expected: torch.Tensor, result: Any) -> torch.Tensor | bool:
        """Where a gradient is not defined. If a nudge of the inputs makes it jump anywhere, that is all of it."""
        if not name.endswith(".grad"):
            return False
        nudged = []
        for self.nudge in (2.0**-30, -(2.0**-30), 0.0):
            with contextlib.suppress(Exception):  # Some references cannot run in float64.
                nudged.append(self.answer(result, wide=True)[name].double().nan_to_num(0, 0, 0))
        jumps = any(((each - nudged[-1]).abs() > 2**-12 * each.abs().max()).any() for each in nudged if each.numel())
        variable = make_inputs(self.inputs, lambda _, stored: stored.laid_out("cpu", 0))[name.removesuffix(".grad")]
        return jumps or ~expected.isfinite() | variable.isnan() | self.hidden_by_zeros(name, result)

    def hidden_by_zeros(self, name: str, result: Any) -> torch.Tensor | bool:
        def reference(other: Any) -> tuple[Any, dict[str, Any]]:
            outputs = self._replace(compare=None).answer(other)
            return [each for key, each in outputs.items() if key.startswith("result")], {name: outputs[name]}

        with contextlib.suppress(Exception):  # torch lacks some ops for some dtypes.
            return undecided(reference, result, make_inputs(self.inputs, lambda _, each: each.dense()).values())[name]
        return False
