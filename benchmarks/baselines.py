"""What people do without npufuzz, under upstream Triton's interpreter and torch.testing.assert_close.

Each runs in a process of its own, since a bad access can crash that interpreter.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple


class Result(NamedTuple):
    failed: bool
    cases: int = 0
    elements: int = 0
    cpu_seconds: float = 0


def unit_test(upstream: str, file: Path, name: str) -> Result:
    """One case of a fixed shape, which the file's `typical` gives."""
    return _in_a_process(upstream, file, name, "typical")


def hypothesis_arrays(upstream: str, file: Path, name: str, seconds: float, to_the_end: bool = False) -> Result:
    """Contiguous tensors from hypothesis.extra.numpy, within the target's own specs, until one fails."""
    return _in_a_process(upstream, file, name, str(seconds), *["to the end"] * to_the_end)


def _in_a_process(upstream: str, *arguments: object) -> Result:
    environment = {
        **os.environ,
        "PYTHONPATH": str(Path(upstream).resolve()),
        "TRITON_INTERPRET": "1",
        "OMP_NUM_THREADS": "1",
    }
    done = subprocess.run(
        [sys.executable, __file__, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    if done.returncode > 0:
        raise RuntimeError(done.stderr)
    return Result(*json.loads(done.stdout.splitlines()[-1])) if done.returncode == 0 else Result(failed=True)


def _fails(target: Any, inputs: dict[str, Any]) -> bool:
    import torch

    sides = []
    for function in (target.launcher, target.reference):
        copies = {name: value.clone() if torch.is_tensor(value) else value for name, value in inputs.items()}
        sides.append([function(copies), *(copies[name] for name in target.writes)])
    try:
        torch.testing.assert_close(*sides, equal_nan=True)
    except AssertionError:
        return True
    return False


def _draw(data: Any, target: Any) -> dict[str, Any]:
    import torch
    from hypothesis import strategies
    from hypothesis.extra.numpy import arrays

    from fuzzer.targets.model import ChoiceInput, NumberInput

    inputs: dict[str, Any] = {}
    for name, spec in target.inputs.items():
        if isinstance(spec, NumberInput):
            inputs[name] = data.draw(strategies.integers(spec.low(inputs), spec.high(inputs)))
        elif isinstance(spec, ChoiceInput):
            # That interpreter's bfloat16 is wrong, which would be held against the baseline.
            inputs[name] = data.draw(strategies.sampled_from([each for each in spec.options if each != "bfloat16"]))
        else:
            dtype = inputs[spec.dtype] if spec.dtype_is_drawn else spec.dtype
            bounds = {"min_value": spec.low(inputs), "max_value": spec.high(inputs)} if spec.low else None
            shape = tuple(size.expression(inputs) for size in spec.shape)
            inputs[name] = torch.from_numpy(data.draw(arrays(dtype, shape, elements=bounds)))
    return inputs


def _search(target: Any, seconds: float, to_the_end: bool) -> Result:
    import hypothesis
    import torch

    failed, cases, elements, started = False, 0, 0, time.process_time()

    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=10**9, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(hypothesis.strategies.data())
    def test(data: Any) -> None:
        nonlocal failed, cases, elements
        inputs = _draw(data, target)
        failed |= _fails(target, inputs)
        cases, elements = (
            cases + 1,
            elements + sum(value.numel() for value in inputs.values() if torch.is_tensor(value)),
        )
        if (failed and not to_the_end) or time.process_time() - started > seconds:
            raise KeyboardInterrupt  # Hypothesis would shrink any other.

    with contextlib.suppress(KeyboardInterrupt):
        test()
    return Result(failed, cases, elements, time.process_time() - started)


def _main(file: str, name: str, mode: str, to_the_end: str = "") -> Result:
    import triton

    from fuzzer.targets.loading import Loader

    # The interpreter has no clock for an autotuner.
    triton.runtime.driver.set_active(SimpleNamespace(get_benchmarker=lambda: lambda call, **_: (call(), [1.0] * 3)[1]))
    target = Loader().load(Path(file))[name]
    if mode == "typical":
        return Result(_fails(target, target.launcher.function.__globals__["typical"]()), cases=1)
    return _search(target, float(mode), bool(to_the_end))


if __name__ == "__main__":
    print(json.dumps(_main(*sys.argv[1:])))
