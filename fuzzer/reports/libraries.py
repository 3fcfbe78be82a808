"""What a run says of a whole library: how much of it was fuzzed, and what was not."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from fuzzer.corpus.records import Ending, TargetResult
from fuzzer.reports.console import one_line
from fuzzer.targets.locate import library_of
from fuzzer.wording import counted, listed

_MOST_NAMES = 8


def coverage_lines(targets: Sequence[TargetResult], not_covered: Mapping[str, str], verbose: bool) -> Iterator[str]:
    def named(names: list[str]) -> str:
        return listed(names, len(names) if verbose else _MOST_NAMES)

    found = [each for each in targets if library_of(each.file) and each.cases and each.name not in not_covered]
    if found:
        launching = sum(bool(each.kernels) for each in found)
        yield f"{counted(len(found), 'target')} of the library had cases judged, and {launching:,} launched a kernel."
    if idle := [each.name for each in found if not each.kernels]:
        yield one_line(f"Launched no Triton kernel of their own: {named(idle)}")
    if unreferenced := [each.name for each in targets if not each.has_reference]:
        yield one_line(f"No reference, so only the checks that need none: {named(unreferenced)}")
    ended = (each for each in found if each.ended_by == Ending.ERROR and not each.error)
    yield from (one_line(f"Only partly covered: {each.name}: {each.advice[0]}") for each in ended)
    by_reason = defaultdict(list)
    for name, reason in not_covered.items():
        by_reason[reason].append(name)
    yield from (one_line(f"Not covered: {named(names)}: {reason}") for reason, names in by_reason.items())
