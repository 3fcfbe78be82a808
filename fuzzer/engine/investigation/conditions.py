"""Says what a shrunk case's failure turns on, by running its neighbours."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from fuzzer.cases.case import Case
from fuzzer.cases.describing import describe_layout
from fuzzer.cases.edits import Edit, Outline
from fuzzer.dtype_names import dtype_name
from fuzzer.dtypes import widened
from fuzzer.engine.common.traits import drawn_tensors, has_non_finite, integers
from fuzzer.engine.investigation.reproduce import Probe
from fuzzer.engine.investigation.shrinker import Shrinker
from fuzzer.steps import STEPS

_MOST_OPTIONS_TRIED = 12  # Each may be a compile.


def conditions(shrinker: Shrinker, probe: Probe) -> list[str]:
    """The shrinker has already tried to do without each size, layout and special value that is left."""
    case = shrinker.case
    steps = [f"needs {count} steps"] if (count := case.inputs.get(STEPS, 1)) != 1 else []
    return [*steps, *_options(shrinker, probe), *_sizes(shrinker, probe), *_tensors(case, shrinker.outline.optional)]


def unlike_seen(case: Case, outline: Outline) -> list[str]:
    """How the case differs from the nearest call that is known to be valid."""

    def differences(call: dict[str, object]) -> tuple[float, list[str]]:
        pairs = {name: (case.inputs[name], old) for name, old in call.items() if name in case.inputs}
        changed = {name: pair for name, pair in pairs.items() if repr(pair[0]) != repr(pair[1])}
        sizes = (pair for pair in changed.values() if all(isinstance(each, int) for each in pair))
        distance = sum(abs(math.log1p(abs(cast(int, new))) - math.log1p(abs(cast(int, old)))) for new, old in sizes)
        return len(changed) + distance, [f"{name}={new!r} (there {old!r})" for name, (new, old) in changed.items()]

    if not outline.seen:
        return []
    said = ", ".join(min(map(differences, outline.seen))[1]) or "its values alone"
    return [f"differs from the nearest recorded call in {said}"]


def _options(shrinker: Shrinker, probe: Probe) -> Iterator[str]:
    for name, options in shrinker.outline.choices_among(shrinker.case.inputs).items():
        if len(options) > _MOST_OPTIONS_TRIED or not probe.has_time():
            continue
        tried = [
            (option, case) for option in options if (case := probe.runner.fit(shrinker.case, Edit({name: option})))
        ]
        failing = [option for option, case in tried if probe.fails(case)]
        if failing and any(not (probe.fails(case) or probe.runner.run(case).skipped) for _, case in tried):
            if name in shrinker.outline.dtype_choices:
                yield f"only {' or '.join(str(dtype_name(option)) for option in failing)}"
            else:
                yield f"only {name}={' or '.join(map(repr, failing))}"


def _sizes(shrinker: Shrinker, probe: Probe) -> Iterator[str]:
    for name, size in integers(shrinker.case, shrinker.outline).items():
        smaller = probe.runner.fit(shrinker.case, Edit({name: size - 1})) if size > 0 else None
        if smaller and smaller.inputs[name] != size and probe.has_time():
            yield f"needs {name} > {size - 1}" if shrinker.is_threshold(name) else f"needs {name} such as {size}"
        elif size == 0 and (larger := probe.runner.fit(shrinker.case, Edit({name: 1}))) and not probe.fails(larger):
            yield f"needs {name} = 0"
    for name, sizes in shrinker.case.inputs.items():
        if isinstance(sizes, tuple) and sizes and name not in (*shrinker.outline.choices, *shrinker.case.derived):
            yield f"needs *{name} such as {sizes}"


def _tensors(case: Case, optional: frozenset[str]) -> Iterator[str]:
    for name, tensor in drawn_tensors(case).items():
        numbers = widened(tensor.values)
        if name in optional:
            yield f"needs {name} given"
        if not tensor.is_dense:
            yield f"needs {name} {describe_layout(tensor)}"
        if has_non_finite(tensor):
            yield f"needs {' and '.join(map(str, np.unique(numbers[~np.isfinite(numbers)])))} in {name}"
