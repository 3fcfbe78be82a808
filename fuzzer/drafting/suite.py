"""`npufuzz run --tests`: runs a pytest suite once, and drafts a target for each launcher that it calls."""

import math
import re
import textwrap
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fuzzer.backends.error_texts import advice_on_cuda
from fuzzer.drafting import watching
from fuzzer.drafting.choosing import Subject, subject_of, target_name
from fuzzer.drafting.inference.draft import infer
from fuzzer.drafting.inference.feedback import Feedback
from fuzzer.drafting.launchers import Launchers
from fuzzer.drafting.observations import Observation
from fuzzer.drafting.records import Callee, Job
from fuzzer.drafting.settling import Settling
from fuzzer.drafting.writing import render
from fuzzer.engine.pool.group import WorkerGroup
from fuzzer.engine.pool.process import Stopped
from fuzzer.engine.run.libraries import Found
from fuzzer.errors import NpufuzzError, TargetError
from fuzzer.targets.locate import TargetFile, library_label, path_and_name
from fuzzer.wording import counted

# Learning which sizes a launcher refuses saves draws, but costs compiles. With more launchers the run skips such cases.
_MOST_NARROWED = 8
_NOTE_SECONDS = 15


def draft_suite(
    paths: Sequence[str],
    folder: Path,
    is_wanted: Callable[[str], bool],
    stop: threading.Event,
    note: Callable[[str], None],
    group: WorkerGroup,
) -> Found:
    (first, node), *others = map(_located, paths)
    job = Job(first, node, True, (), "", "", group.main.settings, tuple(f"{path}{node}" for path, node in others))
    note(f"Running {', '.join(paths)} with pytest")
    seen = watching.watch(job, math.inf, stop, note)
    with ExitStack() as trials:
        return _draft_all(seen, folder, is_wanted, note, partial(Settling, folder=folder, group=group, files=trials))


def _draft_all(
    seen: Observation,
    folder: Path,
    is_wanted: Callable[[str], bool],
    note: Callable[[str], None],
    settling: Callable[[Subject], Settling],
) -> Found:
    launchers = Launchers(seen)
    if not seen.launches and not launchers.outermost():
        output = f". Its output ends:\n{textwrap.indent(seen.output, '  ')}" * bool(seen.output)
        trouble = f": {seen.trouble}" * bool(seen.trouble) + advice_on_cuda(seen.output)
        raise NpufuzzError(f"no test launched a Triton kernel{trouble}{output}")
    count = len(launchers.outermost())
    note(f"The tests call {counted(count, 'launcher')}{f' ({seen.trouble})' * bool(seen.trouble)}")
    folder.mkdir(parents=True, exist_ok=True)
    files, not_covered, tried, noted_at = [], dict[str, str](), set[Callee](), time.monotonic()
    # Where a launcher cannot be drafted, those that it calls take its place.
    while waiting := [each for each in launchers.outermost() if each not in tried and is_wanted(target_name(each))]:
        tried.add(launcher := waiting[0])
        try:
            subject = subject_of(launcher, seen, target_name(launcher))
            files.append(_written(subject, folder, settling(subject), narrows=count <= _MOST_NARROWED))
        except Stopped:
            raise
        except Exception as error:  # One odd launcher must not cost the others their run.
            said = str(error) if isinstance(error, NpufuzzError) else _own_failure(error)
            not_covered[target_name(launcher)] = said
            launchers.refused.add(launcher)
        if time.monotonic() > noted_at + _NOTE_SECONDS:
            noted_at = time.monotonic()
            note(f"Drafted {len(tried)} of {len(tried) + len(waiting) - 1} targets")
    not_covered |= {name: why for name, why in launchers.left_out().items() if is_wanted(name)}
    covered = {target_name(each) for each in tried - launchers.refused}
    not_covered = {f"another {name}" if name in covered else name: why for name, why in not_covered.items()}
    not_covered |= {each.name: f"pytest could not collect it: {each.error}" for each in seen.failures if each.is_file}
    return Found(files, not_covered)


def _located(written: str) -> tuple[Path, str]:
    try:
        path, node = path_and_name(written)
    except TargetError as error:
        raise NpufuzzError(f"--tests {error}") from None
    return path, "" if node is None else f"::{node}"


def _written(subject: Subject, folder: Path, settling: Settling, narrows: bool) -> TargetFile:
    if all(call.is_unsupported for call in subject.calls):
        raise NpufuzzError(subject.calls[0].error.removeprefix("Unsupported: "))
    if gaps := infer(subject, Feedback()).sheet.gaps:
        raise NpufuzzError(f"an argument cannot be written down. {gaps[0]}")
    text = render(settling.draft(narrows), subject, folder)
    path = folder / re.sub(r"[^\w.]", "_", f"{subject.launcher.module}.{subject.name}.py")
    if not path.is_file() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")
    return TargetFile(path, library_label("tests", subject.launcher.module))


def _own_failure(error: Exception) -> str:
    last = traceback.extract_tb(error.__traceback__)[-1]
    return f"npufuzz failed to draft it: {error!r} at {Path(last.filename).name}:{last.lineno}"
