"""Gathers what is compared of a case, from the launcher's side and from the reference's."""

import json
import math
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import torch
from torch.distributions import Distribution
from torch.utils._pytree import tree_leaves, tree_map_only

from fuzzer.backends.interface import Execution
from fuzzer.cases.autograd import named_tensors
from fuzzer.cases.budget import exceeds_budget
from fuzzer.cases.case import Alias, Case, TensorData, gradient_name, is_upstream
from fuzzer.cases.copies import host_copies, kept_for_compare
from fuzzer.cases.sides import call_launcher, call_reference
from fuzzer.cases.storage import all_values, as_integers, lay_out, share_memory, to_numpy, to_torch, view_of
from fuzzer.cases.transfers import map_tensors
from fuzzer.dtypes import Array, bits, have_same_bits
from fuzzer.engine.worker.backward import Passes, through_launcher, through_reference
from fuzzer.errors import TargetError
from fuzzer.faults import Fault, Manner
from fuzzer.oracle.distributions import distributions_in, unvalidated
from fuzzer.oracle.hidden_masks import UNDERFLOW, undecided
from fuzzer.oracle.structure import narrowed, wrong_dtype
from fuzzer.oracle.verdict import Outputs
from fuzzer.steps import RESULT, StepError, step_name
from fuzzer.targets.loading import describe_error
from fuzzer.targets.model import Target

_OF_NUMPY = (np.ndarray, np.generic)
_RESULTS = (torch.Tensor, int, float, complex, type(None), *_OF_NUMPY, torch.Size, str)


class ComparedOutputs:
    def __init__(self, target: Target, case: Case, twice: bool = False) -> None:
        self.target, self.case, self._twice = target, case, twice
        self.has_distributions = False  # Among the reference's last outputs.
        self.misfit: StepError | None = None  # Raised in the launcher, but the target's error.
        self._got: Outputs = {}
        self._bases = {name: value.base for name, value in case.inputs.items() if isinstance(value, Alias)}
        # Many backward kernels work in place on the gradient that they are given.
        self._upstream = list(filter(is_upstream, case.inputs)) if target.gradients else []
        self._scratch = (*target.scratch, *self._upstream)
        self.writable = frozenset(self._sharing_memory((*target.writes, *self._scratch)))
        # A written view is compared with all of its base, so that a write beside it shows.
        owners = {self._bases.get(name, name) for name in target.writes} - set(target.scratch)
        self._compared = [name for name in case.inputs if name in (*target.writes, *owners)]
        self._scratch_views = [name for name in target.scratch if name in self._bases]
        self._launchers_result: object = None
        self._launchers_writes: dict[str, torch.Tensor] = {}
        self.passes = Passes(None, {})  # The launcher's last, if the target has gradients.

    def host_inputs(self) -> dict[str, Any]:
        return host_copies(self.case.inputs)

    def launch(self, inputs: dict[str, Any]) -> object:
        with self.target.around():
            try:
                if self.target.gradients:
                    return through_launcher(self.target, inputs, self._twice)
                return call_launcher(self.target, inputs)
            except StepError as error:
                self.misfit = error
                raise

    def of_launcher(self, execution: Execution) -> Outputs:
        wanted = [*self._compared, *(self.target.compare.needs if self.target.compare else ())]
        after = {name: to_torch(self._after(name, execution)) for name in wanted if name in execution.after}
        self._launchers_writes = {name: after[name] for name in self.target.writes if name in after}
        if isinstance(execution.result, Passes):
            self.passes = execution.result
        self._launchers_result = self.passes.result if self.target.gradients else execution.result
        self._got = self._outputs(self._launchers_result, {**self.case.inputs, **after}, self.passes.gradients)
        return self._got

    @property
    def may_take_result(self) -> bool:
        return bool(self.target.with_steps or (self.target.reference and RESULT in self.target.reference.needs))

    def distributions(self, inputs: dict[str, Any], taken: set[str]) -> dict[str, Distribution]:
        """The reference's, by output. Adds the inputs that it takes to `taken`."""
        result = call_reference(self.target, _Watched(self._with_result(inputs), taken))
        return dict(found for name, part in self._results(result).items() for found in distributions_in(name, part))

    def why_result_is_refused(self) -> str:
        """What the reference raises on the launcher's result, as on an index out of range, if it takes zeros."""
        errors = []
        for change in (torch.Tensor.clone, torch.zeros_like) if self.may_take_result else ():
            try:
                with unvalidated(), torch.no_grad():
                    call_reference(
                        self.target, self.host_inputs() | {RESULT: map_tensors(change, self._launchers_result)}
                    )
                break
            except Exception as error:
                errors.append(describe_error(error))
        return errors[0] if len(errors) == 1 else ""

    def where_undecided(self, got: Outputs) -> Outputs:
        """With the reference's own gradients wherever the launcher's result does not tell it what they should be."""

        def run(result: object) -> tuple[object, dict[str, Any]]:
            inputs = self.host_inputs() | {RESULT: map_tensors(torch.Tensor.clone, result)}
            own, gradients, _ = through_reference(self.target, inputs, self.passes.seen.seeded)
            return own, {gradient_name(name): each for name, each in gradients.items() if each is not None}

        with unvalidated():
            places = undecided(run, self._launchers_result, self.host_inputs().values())
            theirs, ours = run(self._launchers_result)[1], cast(dict[str, torch.Tensor], got)
        for name in (name for name in places if ours[name].dtype is torch.float16):
            if ours[name].shape == places[name].shape:  # A kept element's gradient may round to zero on one side only.
                places[name] |= (ours[name] - theirs[name]).abs() <= UNDERFLOW
        open_ones = (name for name, at in places.items() if at.any() and at.shape == ours[name].shape)
        return got | {name: torch.where(places[name], theirs[name], ours[name]) for name in open_ones}

    def _with_result(self, inputs: dict[str, Any]) -> dict[str, Any]:
        if not (self._got and self.may_take_result):
            return inputs
        return inputs | {RESULT: map_tensors(lambda tensor: tensor.detach().clone(), self._launchers_result)}

    def _results(self, result: Any) -> Outputs:
        if self.target.with_steps:
            return {step_name(number, "result"): each for number, each in enumerate(result, 1)}
        return {"returned" if "result" in self._compared else "result": result}

    def of_reference(self, inputs: dict[str, Any]) -> Outputs:
        assert self.target.reference
        scratch = {name: inputs[name].clone() for name in self._scratch_views}
        kept = kept_for_compare(self.target, inputs)
        inputs = self._with_result(inputs)
        try:
            with unvalidated():
                if self.target.gradients:
                    result, gradients, _ = through_reference(self.target, inputs, self.passes.seen.seeded)
                else:
                    result, gradients = call_reference(self.target, inputs), {}
        except SystemExit as error:
            raise TargetError(f"the reference raised {describe_error(error)}") from error
        for name, before in scratch.items():
            inputs[name].copy_(before)
        # A lambda that writes in place cannot help returning what it wrote, and a launcher may or may not.
        written = [inputs[name] for name in self.target.writes if inputs[name] is not None]
        self.has_distributions = any(distributions_in("", result))
        if self._launchers_result is None and not self.target.with_steps and _is_view_of(result, written):
            result = None
        elif result is None and written:
            result = self._as_returned(inputs)
        if self.target.compare:  # It may widen both sides, which would hide the launcher's last rounding.
            given = {each.dtype for each in inputs.values() if isinstance(each, torch.Tensor)}
            result = narrowed(result, self._launchers_result, given)
        outputs = self._outputs(result, inputs | kept, gradients, is_compared=self.has_distributions)
        if self.has_distributions:
            outputs = _with_samples(outputs, self._got)
        if all(isinstance(each, torch.Tensor) for each in outputs.values()):
            return outputs
        leaves = tree_leaves(outputs)
        for leaf in leaves:
            if not isinstance(leaf, _RESULTS):
                raise TargetError(f"the reference returned a {type(leaf).__name__}, which is no tensor or number")
        has_arrays = any(isinstance(leaf, _OF_NUMPY) for leaf in leaves)
        return tree_map_only(_OF_NUMPY, _out_of_numpy, outputs) if has_arrays else outputs

    def _as_returned(self, inputs: dict[str, Any]) -> object:
        """The reference's written inputs, in the form in which the launcher returned its own. None if it did not."""
        own, returned = self._launchers_writes, self._launchers_result

        def source(tensor: torch.Tensor) -> str | None:
            equal = (name for name, each in own.items() if _is_equal(tensor, each))
            return next(iter(own) if len(own) == 1 and tensor is returned else equal, None)

        leaves = [leaf for leaf in tree_leaves(returned) if leaf is not None]
        if not (leaves and all(isinstance(leaf, torch.Tensor) and source(leaf) for leaf in leaves)):
            return None
        return tree_map_only(torch.Tensor, lambda leaf: inputs[str(source(leaf))], returned)

    def other_dtypes(self) -> list[Fault]:
        """An operator's result must have torch's very dtype, where the oracle lets a kernel choose some widths."""
        assert self.target.reference
        theirs = dict(named_tensors("result", self.target.reference(self.host_inputs())))
        ours = named_tensors("result", self._launchers_result)
        pairs = ((name, each.dtype, theirs[name].dtype) for name, each in ours if name in theirs)
        return [wrong_dtype(name, got, expected) for name, got, expected in pairs if got is not expected]

    def changes(self, execution: Execution) -> Iterable[tuple[str, list[int]]]:
        """The first changed element of each input that must stay as it was."""
        for name, data in self.case.tensors.items():
            if name not in (*self._compared, *self._scratch) and not exceeds_budget(data.size):
                before, after = all_values(data), self._after(name, execution)
                if not have_same_bits(before, after):
                    first = (bits(before) != bits(after)).argmax()
                    yield name, [int(part) for part in np.unravel_index(first, data.shape)]

    def _sharing_memory(self, names: tuple[str, ...]) -> list[str]:
        owners = {self._bases.get(name, name) for name in names}
        return [name for name in self.case.inputs if self._bases.get(name, name) in owners] if owners else []

    def _after(self, name: str, execution: Execution) -> Array:
        """With its scratch views put back as they were."""
        views = [self.case.inputs[view] for view in self._scratch_views if self._bases[view] == name]
        if not views:
            return execution.after[name]
        data = self.case.tensors[name]
        before, after = lay_out(data), lay_out(TensorData(execution.after[name], data.strides, data.offset))
        for view in views:
            assert isinstance(view, Alias)
            as_integers(view_of(after, view)).copy_(as_integers(view_of(before, view)))
        return to_numpy(after)

    def _outputs(
        self,
        result: object,
        inputs: dict[str, Any],
        gradients: dict[str, torch.Tensor | None],
        is_compared: bool = False,
    ) -> Outputs:
        if self.target.compare and not is_compared:
            try:
                result = self.target.compare({**inputs, "result": result})
            except Exception as error:
                raise TargetError(f"compare raised {describe_error(error)}") from error
        outputs = self._results(result) | {name: inputs[name] for name in self._compared}
        for name, gradient in gradients.items() if self._upstream or not self.target.reference else ():
            outputs[gradient_name(name)] = self._zeros_like(name) if gradient is None else gradient.to_dense()
        return outputs

    def _zeros_like(self, name: str) -> torch.Tensor:
        """What autograd means by a gradient of None."""
        data = self.case.inputs[name]
        assert isinstance(data, TensorData | Alias)
        return to_torch(np.zeros(data.shape, data.dtype if isinstance(data, Alias) else data.values.dtype))


class _Watched(dict[str, Any]):
    def __init__(self, inputs: dict[str, Any], taken: set[str]) -> None:
        super().__init__(inputs)
        self._taken = taken

    def __getitem__(self, name: str) -> Any:
        self._taken.add(name)
        return super().__getitem__(name)


def _with_samples(expected: Any, got: Any) -> Any:
    """The launcher's own sample stands in for each distribution, and is judged later."""
    if isinstance(expected, Distribution):
        return got if isinstance(got, torch.Tensor | int | float) else torch.zeros(())
    if isinstance(expected, dict):
        return {
            key: _with_samples(part, got.get(key) if isinstance(got, dict) else None) for key, part in expected.items()
        }
    if isinstance(expected, tuple | list):
        theirs = got if isinstance(got, tuple | list) and len(got) == len(expected) else [None] * len(expected)
        return list(map(_with_samples, expected, theirs))
    return expected


def _out_of_numpy(leaf: Any) -> object:
    """While the oracle still follows the reference, so that it allows for the arithmetic that it did not see."""
    if leaf.dtype.kind != "f":
        return leaf
    return torch.from_numpy(np.array(leaf, np.float64, order="C")) if leaf.ndim else float(leaf)


def _is_equal(one: torch.Tensor, other: torch.Tensor) -> bool:
    return one.dtype is other.dtype and torch.equal(as_integers(one.detach()), as_integers(other))


def _is_view_of(value: object, tensors: list[torch.Tensor]) -> bool:
    if isinstance(value, tuple | list):
        return all(_is_view_of(part, tensors) for part in value)
    return isinstance(value, torch.Tensor) and any(share_memory(value, tensor) for tensor in tensors)


def conform(got: Outputs, faults: list[Fault]) -> Outputs:
    """With the dtypes that the faults call for, and the shapes if they have as many elements."""
    tensors = {name: leaf for key, value in got.items() for name, leaf in named_tensors(key, value)} if faults else {}
    changed = {}
    for fault in faults:
        tensor, expected = tensors.get(str(fault.details.get("output"))), str(fault.details.get("expected"))
        if tensor is not None and fault.manner is Manner.DTYPE and not tensor.is_complex():
            changed[id(tensor)] = tensor.to(getattr(torch, expected))
        elif tensor is not None and fault.manner is Manner.SHAPE and math.prod(json.loads(expected)) == tensor.numel():
            changed[id(tensor)] = tensor.reshape(json.loads(expected))
    return map_tensors(lambda tensor: changed.get(id(tensor), tensor), got) if changed else got
