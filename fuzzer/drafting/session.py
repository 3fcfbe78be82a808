"""One `npufuzz init`, from the command line's words to a file that has been tried."""

import ast
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fuzzer.backends.interface import Settings
from fuzzer.drafting import trying
from fuzzer.drafting.choosing import choose
from fuzzer.drafting.inference.draft import infer
from fuzzer.drafting.inference.feedback import Feedback
from fuzzer.drafting.observations import Observation
from fuzzer.drafting.records import Job, dotted
from fuzzer.drafting.settling import Settling
from fuzzer.drafting.writing import render
from fuzzer.engine.pool.group import WorkerGroup
from fuzzer.errors import NpufuzzError
from fuzzer.targets.locate import TargetFile
from fuzzer.wording import counted

Note = Callable[[str], None]


@dataclass(frozen=True)
class Drafted:
    path: Path
    target: str
    calls: int
    guesses: list[str]
    gaps: list[str]
    trial: trying.Trial


def job_for(source: str, launcher: str, reference: str, arguments: list[str], settings: Settings) -> Job:
    """Refuses what it can before anything is run."""
    written, separator, node = source.partition("::")
    path = Path(written).expanduser().resolve()
    if not written or not path.exists():
        raise NpufuzzError(f"{written or source}: no such file. Write: npufuzz init FILE LAUNCHER --reference NAME")
    if not path.is_dir() and path.suffix != ".py":
        raise NpufuzzError(f"{written}: not a Python file")
    is_test = path.is_dir() or _holds_tests(path)
    if node and not launcher and not (is_test and node.lower().startswith("test")):
        launcher, separator, node = node, "", ""
    if node and not is_test:
        raise NpufuzzError(f"{written} holds no tests, so it has no '{node}' to select")
    if reference.strip().startswith(("lambda ", "lambda:")):
        if not isinstance(getattr(_parsed(reference.strip(), "--reference").body[0], "value", None), ast.Lambda):
            raise NpufuzzError("--reference must be a name, or one lambda")
    elif reference:
        _require_name(reference, "--reference")
        if (file := reference.replace("::", ":").rpartition(":")[0]).endswith(".py") and not Path(file).is_file():
            raise NpufuzzError(f"--reference: {file}: no such file")
    if launcher:
        _require_name(launcher, "the launcher")
    return Job(path, separator + node, is_test, tuple(arguments), launcher, reference, settings)


def _require_name(written: str, role: str) -> None:
    if not dotted(written).rpartition(".")[2].isidentifier():
        raise NpufuzzError(f"{role}: {written!r} is no name: write it as softmax, Softmax.apply or ops.py::softmax")


def _parsed(source: str | bytes, name: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise NpufuzzError(f"{name} is not valid Python: {error}") from None


def _holds_tests(path: Path) -> bool:
    """A script may define a `test_...` too, and call it itself."""
    body = _parsed(path.read_bytes(), path.name).body
    names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    tests = {name for name in names if name.lower().startswith("test")}
    called = {getattr(each.func, "id", "") for node in body for each in ast.walk(node) if isinstance(each, ast.Call)}
    return bool(tests) and (path.stem.startswith("test") or path.stem.endswith("_test") or not tests & called)


def require_free(output: Path, force: bool, sources: list[Path | None]) -> None:
    if output.suffix != ".py" or output.is_dir():
        raise NpufuzzError(f"{output}: a target file's name must end in .py")
    if output.exists() and any(each and each.exists() and output.samefile(each) for each in sources):
        raise NpufuzzError(f"{output} is what the draft is made from: give --output another file")
    if (output.exists() or output.is_symlink()) and not force:
        raise NpufuzzError(f"{output} exists: give --output another file, or --force to overwrite it")


def write_draft(
    job: Job, seen: Observation, output: Path | None, force: bool, group: WorkerGroup, cases: int, note: Note
) -> Drafted:
    subject = choose(job, seen)
    trouble = seen.trouble and f" ({seen.trouble})"
    note(f"Saw {counted(len(subject.calls), 'call')} of {subject.launcher.name}{trouble}")
    draft = infer(subject, Feedback())
    output = output or Path(f"{draft.name}.py")
    require_free(output, force, [job.path, *(origin.file for origin in draft.sheet.imports)])
    output.parent.mkdir(parents=True, exist_ok=True)
    folder, is_tried = output.parent.resolve(), cases and not draft.sheet.gaps
    if is_tried:
        note("Trying the draft")
        with ExitStack() as files:
            draft = Settling(subject, folder, group, files).draft(narrows=True)
    text, written = render(draft, subject, folder), TargetFile(output.resolve(), output.name)
    with output.open("w" if force else "x", encoding="utf-8") as file:
        file.write(text)
    trial = trying.check(group, written, draft.name, cases) if is_tried else trying.Trial()
    return Drafted(output, draft.name, draft.calls, draft.sheet.all_guesses(), draft.sheet.gaps, trial)
