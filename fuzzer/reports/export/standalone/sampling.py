"""Tests a launcher's results against the distribution that the reference returns."""

from collections.abc import Callable
from typing import Any

import torch

from fuzzer.cases.seeds import Ranges, fresh_seeds, most_draws, torch_seed
from fuzzer.oracle.distributions import Law, distributions_in, laws_of
from fuzzer.oracle.frequencies import Draw, examine, outside_support, slack_for
from fuzzer.reports.export.standalone.device import DEVICE
from fuzzer.reports.export.standalone.inputs import Recomputed, Stored, call_by_name, make_inputs
from fuzzer.reports.export.standalone.running import Trial, on_host
from fuzzer.steps import RESULT


def check_samples(
    trial: Trial,
    signed: Any,
    seeds: Ranges,
    derived: dict[str, Callable[..., Any]],
    draws: int,
    takes_result: bool,
    last_only: bool = False,
) -> None:
    """The case's own sample, and then at least so many under fresh seeds, from these ranges and `Derived` functions."""

    def on_cpu(one: Trial) -> dict[str, Any]:
        torch.manual_seed(one.seed)
        return make_inputs(one.inputs, lambda _, stored: stored.laid_out("cpu", 0))

    def sample(one: Trial, laws: dict[str, Law] | None) -> Draw:
        torch.manual_seed(one.seed)
        memory = one.memory(one.fills[0])
        inputs = make_inputs(one.inputs, memory.place, DEVICE)
        result = one.launch(inputs, memory)
        got = one.outputs(result, on_host(inputs))

        def reference(inputs: dict[str, Any]) -> Any:
            return dict(distributions_in("result", call_by_name(one.reference, inputs | {RESULT: result})))

        return got, laws or laws_of(reference, lambda: on_cpu(one), signed, got)

    def draw(number: int) -> Draw:
        inputs = trial.inputs | {name: Recomputed(function) for name, function in derived.items()}
        for name, value in fresh_seeds(seeds, stored, trial.seed, number).items():
            inputs[name] = (
                Stored(value.dtype, value.shape, value.flatten().tolist()) if torch.is_tensor(value) else value
            )
        return sample(
            trial._replace(inputs=inputs, seed=torch_seed(trial.seed, number)), None if takes_result else laws
        )

    stored, (got, laws) = on_cpu(trial), sample(trial, None)
    found = outside_support({name: got[name][None] for name in laws}, laws)
    assert not found, found[1]
    if draws:
        slack = slack_for([*stored.values(), *got.values()])
        problem = examine(draw, draws, min(16 * draws, most_draws(seeds, stored)), slack, trial.seed, last_only).problem
        assert not problem, problem
