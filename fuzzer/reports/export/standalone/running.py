"""Runs the launcher and the reference on one case."""

import contextlib
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from fuzzer.backends.poison import POISONS
from fuzzer.cases.transfers import copy_to_host, default_device, map_tensors, own_operators
from fuzzer.oracle.distributions import unvalidated
from fuzzer.reports.export.standalone.device import DEVICE
from fuzzer.reports.export.standalone.inputs import Stored, ViewOf, as_bits, call_by_name, make_inputs
from fuzzer.reports.export.standalone.judging import (
    WrongElement,
    coarse_allowance,
    leaves,
    plausible,
    within_stated,
)
from fuzzer.reports.export.standalone.memory import Memory
from fuzzer.steps import RESULT


def on_host(value: Any) -> Any:
    return map_tensors(lambda tensor: copy_to_host(tensor.data).contiguous(), value)


def require(right: torch.Tensor, name: str, got: torch.Tensor, other: torch.Tensor, relation: str) -> None:
    if not right.all():
        at = tuple((~right).nonzero()[0].tolist())
        raise AssertionError(f"{name}{list(at) or ''} is {got[at].item()}, {relation} {other[at].item()}")


class Trial(NamedTuple):
    launcher: Callable[..., Any]
    inputs: dict[str, Any]
    seed: int
    reference: Any = None
    compare: Callable[..., Any] | None = None
    writes: Any = ()
    scratch: Any = ()
    gradients: Any = ()
    tolerance: Any = "auto"
    fills: tuple[int, ...] = POISONS[:1]  # The bytes for unwritten memory, each tried in turn.
    memory: type[Memory] = Memory
    runs: int = 1
    twice: bool = False  # Whether the gradients are those of a second backward pass over the same graph.
    wrong: WrongElement | None = None
    rival: str = ""  # With no reference, the other run that it must agree with: "layouts", "configs" or "calls".
    wrong_dtype: tuple[str, str] | None = None
    earlier: tuple[tuple[int, dict[str, Any]], ...] = ()  # The seeds and inputs of the calls that must come first.
    tuning: Callable[[int], Any] = contextlib.nullcontext

    def check(self) -> None:
        first: dict[str, Any] = {}
        for fill in self.fills * self.runs:
            self.call_earlier(fill)
            memory = self.memory(fill)
            inputs = make_inputs(self.inputs, memory.place, DEVICE)
            views = {name: each.data if torch.is_tensor(each) else each for name, each in inputs.items()}
            before = on_host(views)
            result = self.launch(inputs, memory)
            memory.check()
            for name in self.named(self.scratch):
                if isinstance(self.inputs[name], ViewOf):  # The rest of its base must stay as it was.
                    with own_operators():
                        as_bits(views[name]).copy_(as_bits(before[name]))
            after = on_host(inputs | views)
            self.check_unchanged(before, after, [*self.compared(), *self.named(self.scratch)])
            got = self.outputs(result, after)
            first = first or got
            if self.reference:
                self.check_outputs(got, result, before, after)
            elif self.rival:
                self.check_agreement(got, first if self.rival == "calls" else self.rivals_outputs(fill))
            elif self.wrong:
                self.wrong.check(got[self.wrong.output], None, 0.0)
            for name, each in got.items():
                if len(self.fills) > 1 and torch.is_tensor(each):
                    still = torch.isclose(each.double(), first[name].double(), 1 / 64, 0, equal_nan=True)
                    require(still, name, each, first[name], "but with other bytes in unwritten memory it was")

    def rivals_outputs(self, fill: int) -> dict[str, Any]:
        bases = {each.base for each in self.inputs.values() if isinstance(each, ViewOf)}
        stored = {name: each for name, each in self.inputs.items() if isinstance(each, Stored) and name not in bases}
        other = self._replace(tuning=lambda pick: self.tuning(-1))
        if self.rival == "layouts":
            dense = {name: each._replace(strides=None, offset=0) for name, each in stored.items()}
            other = self._replace(inputs=self.inputs | dense)
        memory = self.memory(fill)
        inputs = make_inputs(other.inputs, memory.place, DEVICE)
        return other.outputs(other.launch(inputs, memory), on_host(inputs))

    def check_agreement(self, got: dict[str, Any], other: dict[str, Any]) -> None:
        coarse = coarse_allowance([each for each in other.values() if torch.is_tensor(each)])
        for name, ours in ((name, each) for name, each in got.items() if torch.is_tensor(each)):
            assert (ours.shape, ours.dtype) == (other[name].shape, other[name].dtype), f"{name} has another form"
            right = plausible(ours, [other[name]], coarse)
            if self.wrong and self.wrong.output == name:
                theirs = other[name][self.wrong.place].item()
                self.wrong._replace(expected=theirs, was=math.nan if theirs == theirs else 0).check(
                    ours, other[name], 0.0
                )
            require(right, name, ours, other[name], f"but between {self.rival} it is also")

    def call_earlier(self, fill: int) -> None:
        for seed, stored in self.earlier:
            memory = self.memory(fill)
            with contextlib.suppress(Exception):  # Only what it leaves behind matters.
                self._replace(seed=seed, inputs=stored).launch(make_inputs(stored, memory.place, DEVICE), memory)

    def check_refusal(self) -> None:
        self.call_earlier(self.fills[0])
        memory = self.memory(self.fills[0])
        inputs = make_inputs(self.inputs, memory.place, DEVICE)
        before = on_host(inputs)
        try:
            self.launch(inputs, memory)
        except Exception:
            self.check_unchanged(before, on_host(inputs), [])
        else:
            raise AssertionError("the launcher accepted a call that it must refuse")

    def launch(self, inputs: dict[str, Any], memory: Memory) -> Any:
        torch.manual_seed(self.seed)
        with memory.allocating(), default_device(), self.tuning(self.seed // 2):
            try:
                result = self.call_launcher(inputs)
            except SystemExit as error:
                raise RuntimeError("the launcher tried to end the process") from error
        getattr(torch, DEVICE).synchronize()
        return on_host(result)

    def call_launcher(self, inputs: dict[str, Any]) -> Any:
        return call_by_name(self.launcher, inputs)

    def call_reference(self, inputs: dict[str, Any]) -> Any:
        return call_by_name(self.reference, inputs)

    def takes_result(self) -> bool:
        """If the reference may, a fix can change what is expected."""
        return hasattr(self.reference, "takes_all") or RESULT in inspect.signature(self.reference).parameters

    def left_open(self, name: str, expected: torch.Tensor, result: Any) -> torch.Tensor | bool:
        """The elements of an output that may hold anything."""
        return False

    def named(self, names: Any) -> list[str]:
        return [names] if isinstance(names, str) else list(names or ())

    def compared(self) -> list[str]:
        """A written view is compared with all of its base."""
        written = self.named(self.writes)
        bases = [self.inputs[name].base for name in written if isinstance(self.inputs[name], ViewOf)]
        return [name for name in (*written, *bases) if name not in self.named(self.scratch)]

    def check_unchanged(self, before: dict[str, Any], after: dict[str, Any], exempt: list[str]) -> None:
        for name, each in self.inputs.items():
            if isinstance(each, Stored) and name not in exempt:
                same = as_bits(after[name]) == as_bits(before[name])
                require(same, f"input {name}", after[name], before[name], "but must stay")

    def outputs(self, result: Any, inputs: dict[str, Any]) -> dict[str, Any]:
        has_distribution = any(
            isinstance(leaf, torch.distributions.Distribution) for _, leaf in leaves("", result, False)
        )
        if self.compare and not has_distribution:
            result = call_by_name(self.compare, {**inputs, "result": result})
        named = {
            "returned" if "result" in self.compared() else "result": result,
            **{name: inputs[name] for name in self.compared()},
        }
        return {name: leaf for key, value in named.items() for name, leaf in leaves(key, value)}

    def answer(
        self, launchers_result: Any, wide: bool = False, shake: float = 0.0, after: Any = None
    ) -> dict[str, Any]:
        """The reference's outputs: as torch gives them, or in float64, with inputs moved by `shake` ulp or so."""

        def place(name: str, stored: Stored) -> torch.Tensor:
            is_base = any(isinstance(each, ViewOf) and each.base == name for each in self.inputs.values())
            tensor = stored.laid_out("cpu", 0) if is_base else stored.dense()
            if is_base or not (wide and tensor.is_floating_point()):
                return tensor
            noise = torch.rand(tensor.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) - 0.5
            return tensor.double() * (1 + shake * noise * torch.finfo(tensor.dtype).eps)

        inputs = make_inputs(self.inputs, place) | {RESULT: map_tensors(torch.Tensor.clone, launchers_result)}
        scratch = {name: inputs[name].clone() for name in self.named(self.scratch) if inputs[name] is not None}
        torch.manual_seed(self.seed)
        with unvalidated():
            result = self.call_reference(inputs)
        for name, before in scratch.items():
            if isinstance(self.inputs[name], ViewOf):
                inputs[name].copy_(before)
        # One side may return what it wrote, and the other nothing.
        written = [inputs[name] for name in self.named(self.writes) if inputs[name] is not None]
        addresses = {each.untyped_storage().data_ptr() for each in written}
        parts = [part for _, part in leaves("", result)]
        is_written = all(torch.is_tensor(part) and part.untyped_storage().data_ptr() in addresses for part in parts)
        if launchers_result is None and is_written:
            result = None
        elif result is None and len(written) == 1 and torch.is_tensor(launchers_result):
            result = written[0]
        elif result is None and after and written:
            result = self.as_returned(launchers_result, after, inputs)
        return self.outputs(result, inputs)

    def as_returned(self, part: Any, after: dict[str, Any], inputs: dict[str, Any]) -> Any:
        """The reference's written inputs, wherever the launcher returned its own."""
        if isinstance(part, dict):
            return {key: self.as_returned(each, after, inputs) for key, each in part.items()}
        if isinstance(part, tuple | list):
            return [self.as_returned(each, after, inputs) for each in part]
        own = [name for name in self.named(self.writes) if torch.is_tensor(part) and after[name] is not None]
        return next((inputs[name] for name in own if torch.equal(as_bits(part), as_bits(after[name]))), None)

    def check_outputs(self, got: dict[str, Any], result: Any, inputs: dict[str, Any], after: dict[str, Any]) -> None:
        is_stated = self.tolerance not in ("auto", "strict")
        answers, errors = [], []
        for wide, shake in [(False, 0), (True, 0), *([] if is_stated else [(True, 8), (True, -8)])]:
            try:
                answers.append(self.answer(result, wide, shake, after))
            except Exception as error:  # torch lacks some ops for some dtypes, and some references for float64.
                errors.append(error)
        if not answers:
            raise errors[0]
        assert got.keys() == answers[0].keys(), f"the outputs are {list(got)}, expected {list(answers[0])}"
        coarse = coarse_allowance([each for each in (*inputs.values(), *answers[0].values()) if torch.is_tensor(each)])
        has_floats = any(torch.is_tensor(each) and each.is_floating_point() for each in got.values())
        for name, expected in answers[0].items():
            ours = got[name]
            if isinstance(expected, torch.distributions.Distribution):  # One sample says little.
                continue
            if not (torch.is_tensor(ours) and torch.is_tensor(expected)):
                assert type(ours) is type(expected) and ours == expected, f"{name} is {ours}, expected {expected}"
                continue
            assert ours.shape == expected.shape, f"{name} has shape {ours.shape}, expected {expected.shape}"
            is_as_found = self.wrong_dtype == (name, str(ours.dtype).removeprefix("torch."))
            assert ours.dtype is expected.dtype or not is_as_found, f"{name} is {ours.dtype}, expected {expected.dtype}"
            others = [each[name] for each in answers if getattr(each.get(name), "shape", None) == ours.shape]
            if self.wrong and self.wrong.output == name and (not self.takes_result() or self.wrong.is_among(others)):
                self.wrong.check(ours, expected, 0.0 if is_stated else coarse)
            if is_stated:
                right = torch.stack([within_stated(ours, each, self.tolerance, has_floats) for each in others]).any(0)
            else:
                right = plausible(ours, others, coarse)
            require(right | self.left_open(name, expected, result), name, ours, expected, "expected")
