"""Spoils the last stage of six bundled kernels, one line at a time, and counts what the executor's checks report.

    python benchmarks/last_stage_mutants.py --cann 9.1

A mutant lacks a flag, a barrier or a wait for another core, or has a buffer at the address of another. The compiler
inserts some syncs that nothing needs, so not every mutant is wrong. Exits 1 if a check fires on a kernel as it was
compiled, or if a moved buffer changes the result and no check fires.
"""

import argparse
import re
import runpy
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from ctypes import memmove, string_at
from pathlib import Path
from typing import Any
from unittest import mock

from fuzzer.backends import releases, selection, socs
from fuzzer.backends.interface import FOR_TESTS, Settings

KERNELS = Path(__file__).parents[1] / "kernels"
MOVED = "moved buffer"
_CAST = re.compile(r'pointer_cast"\((%\d+)\).*address_space<ub>')


def workloads() -> dict[str, tuple[Any, ...]]:
    import torch

    torch.manual_seed(0)
    a, b, q = (torch.randn(shape).to("npu") for shape in [(3, 300), (300, 40), (1, 1, 70, 32)])
    lengths = torch.tensor([70]).int().to("npu")
    return {
        "add": (a, a, 256),
        "softmax": (a, 128),
        "argmax": (a,),
        "cumsum": (a.repeat(1, 4), 1),
        "matmul": (a, b),
        "attention": (q.half(), q.half(), q.half(), lengths, False, 1),
    }


def mutants(module: str) -> Iterator[tuple[str, str]]:
    lines = module.splitlines()

    def without(*numbers: int) -> str:
        return "\n".join(line for number, line in enumerate(lines) if number not in numbers)

    def flag(line: str) -> list[str]:
        return re.findall(r"<(?:PIPE|EVENT)_\w+>", line)

    lowest = ""
    for number, line in enumerate(lines):
        if "hir.wait_flag" in line and "EVENT_ID" in line:
            sets = [each for each in range(number) if "hir.set_flag" in lines[each] and flag(lines[each]) == flag(line)]
            yield "flag not awaited", without(number, *sets[-1:])
        elif "hir.set_flag" in line:
            yield "flag not set", without(number)
        elif "hir.pipe_barrier" in line and "PIPE_ALL" not in line:
            yield "no barrier", without(number)
        elif "hir.sync_block_wait" in line:
            yield "no wait for another core", without(number)
        elif '"func.func"' in line:
            lowest = ""
        elif '"arith.constant"() <{value = 0 : i64}>' in line:
            lowest = lowest or line.split()[0]
        elif (cast := _CAST.search(line)) and lowest not in ("", cast[1]):
            yield MOVED, "\n".join([*lines[:number], line.replace(f"({cast[1]})", f"({lowest})"), *lines[number + 1 :]])


def measure(
    module: str, grid: tuple[int, int, int], arguments: Sequence[Any], counts: Counter[tuple[str, str]]
) -> None:
    from fuzzer.backends.emulator.faults import Pointer
    from fuzzer.backends.emulator.hivm.memory import Extent
    from fuzzer.backends.emulator.hivm.program import Conditions, Program

    extents = [Extent.of(each.bounds.writable) for each in arguments if isinstance(each, Pointer)]
    before = [string_at(each.start, each.end - each.start) for each in extents]

    def run(text: str) -> tuple[bool, list[bytes]]:
        for extent, content in zip(extents, before, strict=True):
            memmove(extent.start, content, len(content))
        program = Program(text, socs.find(socs.DEFAULT), lambda line: None)
        report = program.launch(grid, arguments, [], Conditions(0x7F, {}, FOR_TESTS.most_steps))
        return bool(report.faults), [string_at(each.start, each.end - each.start) for each in extents]

    is_reported, expected = run(module)
    counts["as compiled", "reported" if is_reported else "quiet"] += 1
    for kind, text in mutants(module):
        is_reported, got = run(text)
        label = f"{kind}, {'same' if got == expected else 'wrong'} result" if kind == MOVED else kind
        counts[label, "reported" if is_reported else "quiet"] += 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cann", choices=releases.RELEASES, default="9.1")
    backend: Any = selection.load(Settings("emulator", cann=parser.parse_args().cann))
    from fuzzer.backends.emulator.later.variant import LaterVariant

    counts: Counter[tuple[str, str]] = Counter()

    def launch(variant: LaterVariant, grid: tuple[int, int, int], arguments: Sequence[Any], *rest: object) -> None:
        measure(variant.last_stage(), grid, arguments, counts)

    backend.driver.redoing = FOR_TESTS
    with mock.patch.object(LaterVariant, "launch", launch):
        for name, arguments in workloads().items():
            launcher: Callable[..., object] = runpy.run_path(str(KERNELS / f"{name}.py"))[name]
            launcher(*arguments)
    for label in sorted({label for label, _ in counts}):
        reported, total = counts[label, "reported"], counts[label, "reported"] + counts[label, "quiet"]
        print(f"{label:28} {reported:4} of {total:4} reported ({reported / total:.0%})")
    return int(bool(counts["as compiled", "reported"] or counts[f"{MOVED}, wrong result", "quiet"]))


if __name__ == "__main__":
    sys.exit(main())
