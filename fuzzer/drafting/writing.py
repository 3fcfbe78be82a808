"""The text of a drafted target file."""

import os
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from keyword import iskeyword
from pathlib import Path

from fuzzer.drafting.choosing import Subject
from fuzzer.drafting.inference.draft import Draft
from fuzzer.drafting.inference.sheet import Entry, literal, names_in
from fuzzer.drafting.records import Origin
from fuzzer.drafting.scripts import is_guarded
from fuzzer.reports.inert import printable
from fuzzer.targets.locate import import_folders
from fuzzer.wording import counted

_WIDTH = 120
_SPECS = ("Choice", "Derived", "Float", "Int", "Tensor")
_LIBRARIES = {"torch": "import torch", "F": "import torch.nn.functional as F", "triton": "import triton"}
_ADVICE = (
    "The specs say which inputs are valid, and tests show only some of those. Floats reach to the next power of ten. "
    'To find more, add dtypes and options, try layout="any", or drop low and high to get NaN and infinities. '
    "If a finding's input is not valid, narrow the spec that drew it."
)


def render(draft: Draft, subject: Subject, source: Path, folder: Path) -> str:
    """For a file in `folder`."""
    sheet = draft.sheet
    summary = f"It saw {counted(draft.calls, 'call')} of {subject.launcher.name} in {source.name}. {_ADVICE}"
    remarks = [*(f"To do: {gap}" for gap in sheet.gaps), *(f"Guess: {guess}" for guess in sheet.guesses)]
    # The user's text stays off the first two lines, where Python looks for an encoding.
    header = ["# A target drafted by `npufuzz init`. Read it, and make it yours.", "#", *_comment(summary)]
    header += ["#"] * bool(remarks) + [line for remark in remarks for line in _comment(remark)]
    code = "\n".join(_definitions(draft))
    imports = _imports(sheet.imports, names_in(code) - sheet.inputs.keys(), subject, folder)
    return "\n".join([*header, "", imports, "", "", code, ""])


def _comment(text: str, indent: str = "") -> list[str]:
    start = f"{indent}# "
    line = " ".join(printable(text).split())
    return textwrap.wrap(line, _WIDTH, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)


def _definitions(draft: Draft) -> Iterator[str]:
    sheet = draft.sheet
    parameters = sheet.needs("def _():\n" + textwrap.indent("\n".join(draft.reference_body), " "))
    yield f"def {draft.reference_name}({', '.join(parameters)}):"
    yield from (f"    {line}" for line in draft.reference_body)
    yield from ("", "", "@target(", f"    reference={draft.reference_name},", "    inputs=dict(")
    yield from _entries(sheet.inputs, " " * 8)
    yield "    ),"
    yield from _entries(sheet.keywords, " " * 4)
    if condition := " and ".join(sheet.assumptions):
        yield f"    assume=lambda {', '.join(sorted(names_in(condition) - {'len', 'min'}))}: {condition},"
    yield from (")", f"def {draft.name}({', '.join(sheet.needs(draft.launch))}):", f"    return {draft.launch}")


def _entries(entries: dict[str, Entry], indent: str) -> Iterator[str]:
    for name, entry in entries.items():
        yield from _comment(f"Guess: {entry.guess}", indent) if entry.guess else ()
        yield f"{indent}{name}={entry.spec},{f'  # {entry.remark}' * bool(entry.remark)}"


def _imports(imports: dict[Origin, str], used: set[str], subject: Subject, folder: Path) -> str:
    by_module: dict[Origin, dict[str, str]] = defaultdict(dict)
    for origin, name in imports.items():
        by_module[Origin(origin.module, "", origin.file, origin.folder)][origin.path] = name
    scripts = {file.resolve() for call in subject.calls for file, line in call.top_lines if not is_guarded(file, line)}
    callees = filter(None, (subject.launcher, subject.reference))
    wanted = [*(each for callee in callees for each in callee.folders), *(each.folder for each in by_module)]
    given = import_folders(folder)
    folders = [each for each in dict.fromkeys(each.resolve() for each in wanted if each) if each not in given]
    own = [f"sys.path.insert(0, str({_path(each, folder)}))" for each in reversed(folders)]
    for module, names in by_module.items():
        own += _import(module, names, bool(module.file and module.file.resolve() in scripts), folder)
    needs = names_in("\n".join(own))
    libraries = [statement for name, statement in _LIBRARIES.items() if name in used]
    ours = [f"from fuzzer import {', '.join([*(spec for spec in _SPECS if spec in used), 'target'])}"]
    ours += ["from fuzzer.drafting.scripts import import_definitions"] * ("import_definitions" in needs)
    standard = ["import math"] * ("math" in used) + ["import sys"] * ("sys" in needs)
    standard += ["from pathlib import Path"] * ("Path" in needs)
    return "\n\n".join("\n".join(group) for group in (standard, libraries, ours, own) if group)


def _import(module: Origin, names: dict[str, str], runs_on_import: bool, folder: Path) -> list[str]:
    is_importable = all(part.isidentifier() and not iskeyword(part) for part in module.module.split("."))
    members = ", ".join(name if name == alias else f"{name} as {alias}" for name, alias in names.items())
    statement = f"from {module.module} import {members}"
    if module.file is None or (is_importable and not runs_on_import):
        return [statement]
    path = _path(module.file.resolve(), folder)
    loading = f"import_definitions({path}, {literal(module.module)}, {literal([*names])})"
    if is_importable:
        comment = "# A plain import would run the whole script. This runs only what the next line needs."
        return [comment, loading, statement]
    return [f"script = {loading}", *(f"{alias} = script.{name}" for name, alias in names.items())]


def _path(path: Path, folder: Path) -> str:
    return f"Path(__file__).parent / {literal(os.path.relpath(path, folder))}"
