"""Runs a sequence of calls, for a target with `steps`."""

from collections.abc import Callable
from typing import Any

from fuzzer.cases.sequences import launchers_steps, references_steps
from fuzzer.reports.export.standalone.inputs import call_by_name
from fuzzer.reports.export.standalone.running import Trial
from fuzzer.steps import step_name, without_steps


def in_steps(trial: Trial) -> Trial:
    """The launcher and the reference each return a function, which is called with each step's inputs in turn."""

    def spread(names: Any) -> list[str]:
        return [name for name in trial.inputs if without_steps(name) in trial.named(names)]

    def launcher(inputs: dict[str, Any]) -> Any:
        return launchers_steps(call_by_name(trial.launcher, inputs), inputs)

    def reference(inputs: dict[str, Any]) -> Any:
        return references_steps(call_by_name(trial.reference, inputs), inputs, spread(trial.writes))

    def compare(inputs: dict[str, Any]) -> Any:
        assert trial.compare
        results = []
        for number, result in enumerate(inputs["result"], 1):
            own = {name.removeprefix(step_name(number, "")): value for name, value in inputs.items()}
            results.append(call_by_name(trial.compare, own | {"result": result}))
        return results

    def taking_all(function: Any) -> Callable[..., Any]:
        function.takes_all = True
        return function  # type: ignore[no-any-return]

    return trial._replace(
        launcher=taking_all(launcher),
        reference=trial.reference and taking_all(reference),
        compare=trial.compare and taking_all(compare),
        writes=spread(trial.writes),
        scratch=spread(trial.scratch),
        gradients=spread(trial.gradients),
    )
