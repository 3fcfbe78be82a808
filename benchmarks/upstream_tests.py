"""Runs upstream Triton's own test_core.py, unchanged, on the interpreter, and lists the tests that do not pass.

    python benchmarks/upstream_tests.py PATH/TO/triton

The checkout must be at v3.6.0. A test needs a particular GPU if it skips itself, reads the output of a GPU's compiler,
calls torch.cuda or uses inline assembly. Exits 1 unless 98% of the others pass. The memory checks are not judged here.
"""

import argparse
import collections
import random
import re
import sys
import tempfile
from pathlib import Path

import pytest

from fuzzer.backends import selection
from fuzzer.backends.interface import Execution, Settings
from fuzzer.errors import Unsupported

NEEDS_A_GPU = re.compile(
    r"Unknown key: '(ptx|ttgir|llir|cubin|sass|amdgcn)'|compiled with(out)? CUDA|elementwise_inline_asm"
)
GOAL = 0.98


class Counter:
    def __init__(self, backend, sample: int | None) -> None:
        self.backend, self.sample = backend, sample
        self.outcomes: collections.Counter[str] = collections.Counter()
        self.failures: dict[tuple[str, str], list[str]] = collections.defaultdict(list)

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        by_function = collections.defaultdict(list)
        for item in items:
            by_function[item.originalname].append(item)
        if self.sample:
            rng = random.Random(0)
            items[:] = [item for each in by_function.values() for item in rng.sample(each, min(self.sample, len(each)))]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        from fuzzer.backends.host import Memory

        has_ended = False
        try:
            with self.backend.checking(Memory(), execution := Execution()):
                yield
                has_ended = True
        except Unsupported as reason:
            pytest.fail(f"unsupported: {reason}")
        assert has_ended, execution.faults

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            message = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
            needs_a_gpu = report.skipped or NEEDS_A_GPU.search(message)
            self.outcomes[outcome := "need a GPU" if needs_a_gpu else report.outcome] += 1
            if outcome == "failed":
                name, _, parameters = report.nodeid.partition("::")[2].partition("[")
                self.failures[name, message.strip().partition("\n")[0][:160]].append(parameters.removesuffix("]"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--sample", type=int, help="the most parameter sets to run of one test function")
    parser.add_argument("--only", default="", help="as pytest's -k")
    arguments = parser.parse_args()
    file = arguments.checkout / "python" / "test" / "unit" / "language" / "test_core.py"
    with tempfile.TemporaryDirectory() as cache:
        counter = Counter(selection.load(Settings("interpreter", upstream=True, cache=Path(cache))), arguments.sample)
        options = ["-qq", "--tb=line", "--no-summary", "-pno:cacheprovider", "--device=npu", "-k", arguments.only]
        pytest.main([str(file), *options], [counter])
    for (name, message), parameters in counter.failures.items():
        print(f"{len(parameters)} of {name}, as [{parameters[0]}]: {message}")
    share = counter.outcomes["passed"] / (counter.outcomes["passed"] + counter.outcomes["failed"])
    print(f"{share:.1%} of the tests that need no particular GPU pass: {dict(counter.outcomes)}")
    return share < GOAL


if __name__ == "__main__":
    sys.exit(main())
