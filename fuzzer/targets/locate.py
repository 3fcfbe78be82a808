"""Turns the paths on a command line into files, and names each file by its place in its project."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from fuzzer import bundled
from fuzzer.errors import TargetError, suggestion

_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py")
# Importing these would run a program.
NOT_IMPORTED = ("setup.py", "conftest.py", "__main__.py")


@dataclass(frozen=True)
class TargetFile:
    path: Path
    label: str  # Its path within its project, which is the same on every machine.


@dataclass(frozen=True)
class Selection:
    """One `PATH[::NAME]` of a command line."""

    written: str
    files: tuple[TargetFile, ...]
    name: str | None


class Only:
    """The patterns of `--only`. It is asked about each name that a run finds."""

    def __init__(self, written: Sequence[str] = ()) -> None:
        self._patterns = [part.strip() for each in written for part in each.split(",") if part.strip()]
        if written and not self._patterns:
            raise TargetError("--only needs a pattern, such as 'softmax*'")
        self._asked: dict[str, None] = {}

    def __call__(self, name: str) -> bool:
        self._asked[name] = None
        return not self._patterns or any(fnmatchcase(name, pattern) for pattern in self._patterns)

    def require_matches(self) -> None:
        """A misspelt pattern must not leave its target untested in a run that passes."""
        for pattern in self._patterns:
            if not any(fnmatchcase(name, pattern) for name in self._asked):
                raise TargetError(f"--only: no target matches '{pattern}'{suggestion(pattern, self._asked)[:400]}")


EVERYTHING = Only()


def library_label(kind: str, name: str) -> str:
    """For a file that npufuzz writes itself, under `--aten` or `--tests`."""
    return f"<{kind} {name}>"


def library_of(label: str) -> tuple[str, str] | None:
    """The kind and the name in such a label."""
    found = re.fullmatch(r"<(aten|tests) (.+)>", label)
    return (found[1], found[2]) if found else None


def written_folder(corpus: Path) -> Path:
    """Where those files are kept. It is hidden, so that a run of the folder around it passes over them."""
    return corpus.absolute().with_name(f".{corpus.stem}-targets")


def is_written(file: Path) -> bool:
    return file.parent.match(".*-targets")


def select(arguments: Sequence[str]) -> list[Selection]:
    wanted = [(text, *path_and_name(text)) for text in arguments]
    # Files outside any project are named from the folder that holds them all.
    loose = [path if path.is_dir() else path.parent for _, path, _ in wanted if not project_root(path)]
    fallback = Path(os.path.commonpath(loose or [Path("/")]))

    def labelled(file: Path) -> TargetFile:
        return TargetFile(file, file.relative_to(project_root(file) or fallback).as_posix())

    return [Selection(text, tuple(map(labelled, _files(path, set()))), name) for text, path, name in wanted]


def told_apart(file: TargetFile, labels: Mapping[Path, str]) -> TargetFile:
    """Outside a project, a file keeps the label that a corpus knows it by, and never takes that of a different file."""
    if project_root(file.path):
        return file
    if file.path in labels:
        return TargetFile(file.path, labels[file.path])
    text = file.path.read_bytes()
    taken = {label for path, label in labels.items() if path.is_file() and path.read_bytes() != text}
    longer = (file.path.relative_to(folder).as_posix() for folder in file.path.parents)
    return TargetFile(file.path, next(each for each in longer if len(each) >= len(file.label) and each not in taken))


def project_root(path: Path) -> Path | None:
    if path.is_relative_to(bundled.KERNELS):
        return bundled.ROOT
    folders = (path, *path.parents)
    return next((folder for folder in folders if any((folder / mark).exists() for mark in _PROJECT_MARKS)), None)


def package_parent(folder: Path) -> Path:
    """The folder that holds the outermost package around this one, or itself if it is in none."""
    while (folder / "__init__.py").exists():
        folder = folder.parent
    return folder


def import_folders(folder: Path) -> tuple[Path, Path, Path]:
    """Where a target file in this folder finds its neighbours: two before the installed libraries, and one after."""
    parent = package_parent(folder)
    # In softmax/softmax.py, `softmax` must be the package, or no relative import would work.
    hides_package = parent != folder and (folder / f"{folder.relative_to(parent).parts[0]}.py").exists()
    return parent if hides_package else folder, folder if hides_package else parent, project_root(folder) or folder


def find_again(file: TargetFile, corpus: Path) -> TargetFile:
    """Where a stored finding's file is now. A project that was copied with its corpus means its own copy."""
    if library := library_of(file.label):
        for path in filter(Path.is_file, (written_folder(corpus) / file.path.name, file.path)):
            return TargetFile(path, file.label)
        raise TargetError(f"{file.label}: its target file has gone; `npufuzz run --{library[0]}` writes it again")
    here, home = Path.cwd(), project_root(corpus.resolve())
    copies = [home / file.label] if home and (project_root(file.path) or not file.path.exists()) else []
    for path in (*copies, file.path, *(root / file.label for root in (project_root(here) or here, here, bundled.ROOT))):
        if path.is_file():
            return TargetFile(path, file.label)
    raise TargetError(f"{file.label}: no such file (it was at {file.path})")


def path_and_name(argument: str) -> tuple[Path, str | None]:
    text, separator, name = argument.partition("::")
    path = Path(text).expanduser().resolve()
    if not text or not path.exists():
        raise TargetError(f"{text or argument}: no such file or folder")
    if not path.is_dir() and path.suffix != ".py":
        raise TargetError(f"{text}: not a Python file")
    return path, name if separator else None


def _files(path: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links to folders, each folder once."""
    if not path.is_dir():
        yield path
        return
    seen.add(path.resolve())
    for child in sorted(path.iterdir(), key=lambda each: (each.is_symlink() and each.is_dir(), each)):
        if child.name.startswith(".") or child.name in NOT_IMPORTED or (child / "pyvenv.cfg").exists():
            continue
        # A link to a folder above would bring in the whole project.
        is_new = child.is_dir() and child.resolve() not in seen and not path.resolve().is_relative_to(child.resolve())
        if is_new or (child.suffix == ".py" and child.is_file()):
            yield from _files(child, seen)
