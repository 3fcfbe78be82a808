"""Runs one small case of each target in examples/ on the interpreter, and prints what came of them as JSON."""

import json
import random
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from fuzzer.backends import selection
from fuzzer.backends.interface import Settings

backend = selection.load(Settings("interpreter"))

from fuzzer.cases.assembly import Rejected  # noqa: E402 (these import torch, which had to wait for the toolchain)
from fuzzer.cases.drawing import quick_recipe  # noqa: E402
from fuzzer.cases.expansion import expand  # noqa: E402
from fuzzer.cases.numbers import Landmarks  # noqa: E402
from fuzzer.engine.common.heartbeat import Heartbeat  # noqa: E402
from fuzzer.engine.worker.execute import Executor  # noqa: E402
from fuzzer.limits import Limits  # noqa: E402
from fuzzer.targets.loading import Loader  # noqa: E402


def small_case(target):
    """Every size is 3 and every option the first, which is clear of the known bugs."""
    rng = random.Random(0)
    while True:
        recipe = quick_recipe(target, rng)
        picks = {name: pick._replace(seed=0) for name, pick in recipe.picks.items()}
        patterns, sizes = dict.fromkeys(recipe.patterns, "ordinary"), dict.fromkeys(picks, 3) | {"batch": (2,)}
        try:
            recipe = replace(recipe, picks=picks, patterns=patterns, settled=sizes)
            return expand(target, recipe, Landmarks(), Limits().case_bytes).case
        except Rejected:
            continue


def launched_from(launch):
    """The modules that define the kernel. Liger's generic kernels have the same names as some of its Ascend ones."""
    kernels = {name: vars(module).get(launch.kernel) for name, module in list(sys.modules.items())}
    return [name for name, kernel in kernels.items() if source_of(kernel) == launch.source]


def source_of(kernel):
    """A heuristic or an autotuner holds its kernel as `fn`."""
    return kernel and (getattr(kernel, "src", None) or source_of(getattr(kernel, "fn", None)))


def main(folder, report):
    with tempfile.TemporaryDirectory() as scratch:
        executor, loader, results = Executor(backend, Heartbeat(Path(scratch, "heartbeat"))), Loader(), {}
        for file in sorted(folder.rglob("*.py")):
            for name, target in loader.load(file).items():
                outcome, execution = executor.run(target, small_case(target))
                results[f"{file.parent.name}::{name}"] = {
                    "faults": [fault.summary for fault in outcome.faults if fault.kind != "imprecise"],
                    "judged": outcome.judged,
                    "gradients": bool(target.gradients),
                    "modules": [launched_from(launch) for launch in execution.launches],
                }
    report.write_text(json.dumps(results))


main(*map(Path, sys.argv[1:]))
