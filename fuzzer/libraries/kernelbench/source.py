"""How the two modules of a KernelBench file are called. A case keeps this, so that it exports with no torch."""

import json
from typing import NamedTuple

from fuzzer.errors import TargetError
from fuzzer.libraries.forms import checked_name

NAME = "ModelNew"


class Plan(NamedTuple):
    inputs: list[str]
    weights: dict[str, tuple[str, str]]  # By input: its name in Model and in ModelNew.
    is_training: bool  # As KernelBench leaves a module, unless it then draws random numbers.
    scratch: list[str]  # The inputs that Model itself overwrites.

    @property
    def text(self) -> str:
        return json.dumps(self)

    @classmethod
    def read(cls, text: str) -> "Plan":
        try:
            return cls(*json.loads(text))
        except (ValueError, TypeError) as error:
            raise TargetError(f"the form of its call is damaged: {error}") from None

    def functions(self, decorator: str = "") -> str:
        """The source of `on_cpu` and `on_card`. It needs `run_model` and `DEVICE_NAME`."""
        parameters, inputs = (
            ", ".join(map(checked_name, each)) for each in (["init", *self.inputs, *self.weights], self.inputs)
        )

        def call(model: str, side: int, device: str) -> str:
            weights = ", ".join(f"{str(names[side])!r}: {name}" for name, names in self.weights.items())
            return f"run_model({model}, init, {{{weights}}}, [{inputs}], {device}, {bool(self.is_training)})"

        on_cpu = f"def on_cpu({parameters}):\n    return {call('Model', 0, repr('cpu'))}\n"
        return f"{on_cpu}\n\n{decorator}def on_card({parameters}):\n    return {call(NAME, 1, 'DEVICE_NAME')}\n"
