"""Runs triton-ascend's own tests on the emulator, and lists those that do not pass. See docs/benchmarks.md.

    python benchmarks/fidelity.py PATH/TO/triton-ascend --results fidelity.json

torch and triton are imported once. Each file then runs in a fork, so a crash or a hang costs one test. Exits 1
unless 98% of the tests that the suites do not skip hold.
"""

import argparse
import collections
import contextlib
import importlib
import json
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import zlib
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from fuzzer.backends import releases, toolchain

GOAL = 0.98
SUITES = ("pytest_ut", "generalization_cases")
UNSUPPORTED = "unsupported on the emulator"
SHORT = "passed, but not at the last stage"
CHECK = re.compile(r"\b(out-of-bounds|race|limit|compile-error): ")
REFUSAL = re.compile(r"\b(limit|compile-error): ")
Result = tuple[str, str]  # An outcome, and the message that goes with it.


class Reporter:
    """A plugin in the fork: picks the sample, and tells the parent of each test's start and end."""

    def __init__(self, pipe: Connection, options: argparse.Namespace, settled: set[str]) -> None:
        self.pipe, self.options, self.settled = pipe, options, settled

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        by_function = collections.defaultdict(list)
        for item in items:
            by_function[item.nodeid.partition("[")[0]].append(item)
        items[:] = [
            item
            for name, grid in by_function.items()
            for item in random.Random(f"{self.options.seed} {name}").sample(grid, min(self.options.sample, len(grid)))
            if item.nodeid not in self.settled
        ]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        seed = zlib.crc32(f"{self.options.seed} {nodeid}".encode())
        for reseed in (random.seed, sys.modules["numpy"].random.seed, sys.modules["torch"].manual_seed):
            reseed(seed)
        self.pipe.send((nodeid, None))
        self.missed = launches_short_of_the_last_stage()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            is_short = report.passed and launches_short_of_the_last_stage() > self.missed
            self.pipe.send((report.nodeid, (SHORT, "") if is_short else result_of(report)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.pipe.send((report.nodeid, result_of(report)))


def launches_short_of_the_last_stage() -> int:
    return sys.modules["triton"].runtime.driver.active.redone[False]


def result_of(report: pytest.TestReport | pytest.CollectReport) -> Result:
    if report.passed:
        return "passed", ""
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
        return "unsupported" if UNSUPPORTED in reason else "skipped by the suite", reason
    crash = getattr(report.longrepr, "reprcrash", None)
    return "failed", crash.message if crash else report.longreprtext[-2000:]


def run_in_fork(path: Path, checks: str, reporter: Reporter) -> None:
    os.setsid()  # So that a hung compiler dies with it.
    with Path(os.devnull).open("w") as sink:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(sink.fileno(), stream.fileno())
    plugin = ["-pfuzzer.pytest_plugin", "--npu-emulator", f"--npu-checks={checks}"]
    plugin += [f"--npu-cann={reporter.options.cann}"] if reporter.options.cann else []
    folders = [f"--rootdir={path.parents[1]}", f"--confcutdir={path.parent}", f"-ocache_dir={Path.cwd()}"]
    pytest.main([str(path), "--tb=short", *plugin, *folders], [reporter])


def run_file(path: Path, checks: str, options: argparse.Namespace, settled: set[str]) -> dict[str, Result]:
    """Runs the file's sampled tests, but for the settled ones."""
    results: dict[str, Result] = {}
    while True:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        reporter = Reporter(sender, options, settled | set(results))
        fork = multiprocessing.get_context("fork").Process(target=run_in_fork, args=(path, checks, reporter))
        fork.start()
        sender.close()
        running, ending = None, "hang"
        try:
            while receiver.poll(options.timeout):
                name, result = receiver.recv()
                running = None if result else name
                if result:
                    results[name] = result
        except EOFError:
            ending = "crash"
            fork.join(options.timeout)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(fork.pid or 0, signal.SIGKILL)
            fork.join()
        if running or fork.exitcode:
            results[running or f"{path.parent.name}/{path.name}"] = (ending, f"exit status {fork.exitcode}")
        if not running:
            return results


def measure(path: Path, options: argparse.Namespace, settled: set[str]) -> dict[str, Result]:
    """A test that fails only because a check fires is "flagged": the emulator computed what the test expects."""
    results = run_file(path, "fail", options, settled)
    suspects = {name for name, (outcome, message) in results.items() if outcome == "failed" and CHECK.search(message)}
    if suspects:
        for name, (outcome, _) in run_file(path, "warn", options, settled | (results.keys() - suspects)).items():
            if outcome == "passed":
                results[name] = ("flagged", results[name][1])
            elif outcome == SHORT and REFUSAL.search(results[name][1]):
                results[name] = ("does not compile", results[name][1])
    return results


def summarize(results: dict[str, Result]) -> float:
    for name, (outcome, message) in sorted(results.items()):
        if outcome not in ("passed", "skipped by the suite"):
            print(f"{outcome}: {name}: {' '.join(message.split())[:200]}")
    counts = collections.Counter(outcome for outcome, _ in results.values())
    run, right = counts.total() - counts["skipped by the suite"], counts["passed"] + counts["flagged"]
    print(f"The assertions of {right} of {run} tests hold ({right / max(run, 1):.1%}): {dict(counts)}")
    return right / max(run, 1)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="triton-ascend at tag v3.2.0")
    parser.add_argument("--files", default="*/test_*.py", help="a pattern below ascend/examples")
    parser.add_argument("--sample", type=int, default=2, help="the most parameter sets to run of one test function")
    parser.add_argument("--cann", choices=releases.RELEASES, help="run every launch at this release's last stage too")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=180, help="seconds after which a test counts as hung")
    parser.add_argument("--results", type=Path, help="a JSON file that keeps every outcome; a run resumes from it")
    parser.add_argument("--retry", action="store_true", help="run again what did not pass according to --results")
    options = parser.parse_args()
    examples = options.checkout.resolve() / "ascend" / "examples"
    options.paths = sorted(path for path in examples.glob(options.files) if path.parent.name in SUITES)
    if not options.paths:
        parser.error(f"no file of {' or '.join(SUITES)} in {examples} matches {options.files}")
    options.results = options.results and options.results.resolve()
    return options


def main() -> int:
    options = parse_options()
    by_file = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", OMP_NUM_THREADS="1", TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    toolchain.activate()
    importlib.import_module("torch").testing.assert_close(0, 0)  # Its first call imports for two seconds more.
    importlib.import_module("fuzzer.backends.emulator.backend")
    # Fixed now, or after an edit a fork would cache the code that is loaded under the version of the code on disk.
    importlib.import_module("fuzzer.backends.emulator.runtime.library").version()
    sys.dont_write_bytecode = True  # The checkout stays as it was.
    for path in options.paths:
        key = f"{path.parent.name}/{path.name}"
        earlier = by_file.get(key, {})
        kept = {name: result for name, result in earlier.items() if result[0] in ("passed", "skipped by the suite")}
        if key not in by_file or (options.retry and kept != earlier):
            print(key, file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                os.chdir(scratch)
                by_file[key] = kept | measure(path, options, set(kept))
            if options.results:
                options.results.write_text(json.dumps(by_file, indent=1))
    return summarize({name: result for results in by_file.values() for name, result in results.items()}) < GOAL


if __name__ == "__main__":
    sys.exit(main())
