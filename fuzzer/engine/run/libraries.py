"""The targets that a run finds in a library, where nobody has written any."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fuzzer.engine.common.messages import FindSeeds
from fuzzer.engine.pool.group import WorkerGroup, load, outside_any_case
from fuzzer.errors import NpufuzzError, TargetError
from fuzzer.targets.declare import FOUND
from fuzzer.targets.locate import TargetFile, library_label
from fuzzer.wording import counted

_OPERATORS_AT_ONCE = 640  # So that one request stays well within a worker's time limit.


class Found(NamedTuple):
    files: list[TargetFile]
    not_covered: dict[str, str]  # Why, by the name of each launcher or operator that cannot be fuzzed.


Finder = Callable[[WorkerGroup], Found]


def operators_of(written: str, folder: Path, is_wanted: Callable[[str], bool], note: Callable[[str], None]) -> Finder:
    """`written` is the value of `--aten`."""
    if not (parts := re.fullmatch(r"([^\W\d]\w*(?:\.\w+)*)(?:::?(\w+)(?:\(\))?)?", written.strip())):
        raise NpufuzzError(f"--aten: {written!r} is not MODULE or MODULE:FUNCTION, as in flag_gems:enable")
    module, function = parts[1].removesuffix(".py"), parts[2] or ""
    file = TargetFile(
        folder / f"aten-{module}-{function}.py", library_label("aten", f"{module}:{function}".rstrip(":"))
    )
    text = "from fuzzer.libraries.aten import declare_operators\n\n"
    text += (
        f"{FOUND} = declare_operators({module!r}, {function!r}, __file__, {os.path.relpath(Path.cwd(), folder)!r})\n"
    )

    def find(group: WorkerGroup) -> Found:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not file.path.exists() or file.path.read_text("utf-8") != text:
                file.path.write_text(text, "utf-8")
        except OSError as error:
            raise NpufuzzError(f"cannot write {file.path}: {error.strerror}") from None
        operators = list(load(group.main, file))
        names, not_covered = list(filter(is_wanted, operators)), dict[str, str]()
        note(f"{written} overrides {counted(len(operators), 'operator')}. Reading PyTorch's OpInfo for valid calls")
        for start in range(0, len(names), _OPERATORS_AT_ONCE):
            try:
                with outside_any_case():
                    not_covered |= group.main.ask(FindSeeds(file.path, names[start : start + _OPERATORS_AT_ONCE]))
            except TargetError as error:
                raise TargetError(f"{file.label}: {error}") from None
        return Found([file], not_covered)

    return find
