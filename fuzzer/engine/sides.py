"""Gathers what is compared of a case, from the launcher's side and from the reference's."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from fuzzer.backends.seam import Execution
from fuzzer.cases.case import Alias, Case, TensorData
from fuzzer.cases.storage import as_integers, lay_out, materialize, share_memory, to_numpy, to_torch, view_of
from fuzzer.dtypes import Array, bits
from fuzzer.errors import TargetError
from fuzzer.oracle.verdict import Outputs
from fuzzer.targets.loading import describe_error
from fuzzer.targets.model import Target

_RESULTS = (torch.Tensor, int, float, complex, type(None), np.ndarray, np.generic, torch.Size, str)


class Sides:
    def __init__(self, target: Target, case: Case) -> None:
        self.target, self.case = target, case
        self._bases = {name: value.base for name, value in case.inputs.items() if isinstance(value, Alias)}
        self.writable = frozenset(self._sharing_memory((*target.writes, *target.scratch)))
        # A written view is compared with all of its base, so that a write beside it shows.
        owners = {self._bases.get(name, name) for name in target.writes} - set(target.scratch)
        self._compared = [name for name in case.inputs if name in (*target.writes, *owners)]
        self._scratch_views = [name for name in target.scratch if name in self._bases]
        self._launchers_result: object = None

    def host_inputs(self) -> dict[str, Any]:
        def place(name: str, data: TensorData) -> torch.Tensor:
            return lay_out(data) if name in self._bases.values() else to_torch(data.values.copy())

        return materialize(self.case.inputs, place)

    def of_launcher(self, execution: Execution) -> Outputs:
        wanted = [*self._compared, *(self.target.compare.needs if self.target.compare else ())]
        after = {name: to_torch(self._after(name, execution)) for name in wanted if name in execution.after}
        self._launchers_result = execution.result
        return self._outputs(execution.result, {**self.case.inputs, **after})

    def of_reference(self, inputs: dict[str, Any]) -> Outputs:
        scratch = {name: inputs[name].clone() for name in self._scratch_views}
        try:
            result = self.target.reference(inputs)
        except SystemExit as error:
            raise TargetError(f"the reference raised {describe_error(error)}") from error
        for name, before in scratch.items():
            inputs[name].copy_(before)
        # A lambda that writes in place cannot help returning what it wrote, and a launcher may or may not.
        written = [inputs[name] for name in self.target.writes if inputs[name] is not None]
        if self._launchers_result is None and _is_view_of(result, written):
            result = None
        elif result is None and len(written) == 1 and isinstance(self._launchers_result, torch.Tensor):
            result = written[0]
        outputs = self._outputs(result, inputs)
        for leaf in tree_leaves(outputs):
            if not isinstance(leaf, _RESULTS):
                raise TargetError(f"the reference returned a {type(leaf).__name__}, which is no tensor or number")
        return outputs

    def changes(self, execution: Execution) -> Iterable[tuple[str, list[int]]]:
        """The first changed element of each input that must stay as it was."""
        for name, data in self.case.tensors.items():
            if name not in (*self._compared, *self.target.scratch):
                changed = bits(self._after(name, execution)) != bits(data.values)
                if changed.any():
                    yield name, [int(part) for part in np.unravel_index(changed.argmax(), data.shape)]

    def _sharing_memory(self, names: tuple[str, ...]) -> list[str]:
        owners = {self._bases.get(name, name) for name in names}
        return [name for name in self.case.inputs if self._bases.get(name, name) in owners]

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

    def _outputs(self, result: object, inputs: dict[str, Any]) -> Outputs:
        if self.target.compare:
            try:
                result = self.target.compare({**inputs, "result": result})
            except Exception as error:
                raise TargetError(f"compare raised {describe_error(error)}") from error
        return {"result": result, **{name: inputs[name] for name in self._compared}}


def _is_view_of(value: object, tensors: list[torch.Tensor]) -> bool:
    if isinstance(value, tuple | list):
        return all(_is_view_of(part, tensors) for part in value)
    return isinstance(value, torch.Tensor) and any(share_memory(value, tensor) for tensor in tensors)
