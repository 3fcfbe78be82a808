"""The text of a drafted target file."""

import ast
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
_MOST_SEEN = 24
_TITLES = {
    True: "# A target drafted by `npufuzz init`. Read it, and make it yours.",
    False: "# A target drafted by `npufuzz run --tests`, which will overwrite it. `npufuzz init` writes one to edit.",
}
_ADVICE = (
    "The specs say which inputs are valid, and tests show only some of those. Floats reach to the next power of ten. "
    'To find more, add dtypes and options, try layout="any", or drop low and high to get NaN and infinities. '
    "If a finding's input is not valid, narrow the spec that drew it."
)


def render(draft: Draft, subject: Subject, folder: Path, with_seen: bool = True) -> str:
    """For a file in `folder`. A target with `seen` hides the launcher's refusals, which a probe must see."""
    sheet = draft.sheet
    summary = f"It saw {counted(draft.calls, 'call')} of {subject.launcher.name}. {_ADVICE}"
    remarks = [*(f"To do: {gap}" for gap in sheet.gaps), *(f"Guess: {guess}" for guess in dict.fromkeys(sheet.guesses))]
    # The user's text stays off the first two lines, where Python looks for an encoding.
    header = [_TITLES[subject.is_to_be_read], "#", *_comment(summary)]
    header += ["#"] * bool(remarks) + [line for remark in remarks for line in _comment(remark)]
    code = "\n".join(_definitions(draft, with_seen))
    imports = _imports(draft, names_in(code) - sheet.inputs.keys(), subject, folder)
    return "\n".join([*header, "", imports, "", "", code, ""])


def _comment(text: str, indent: str = "") -> list[str]:
    start = f"{indent}# "
    line = " ".join(printable(text).split())
    return textwrap.wrap(line, _WIDTH, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)


def _definitions(draft: Draft, with_seen: bool) -> Iterator[str]:
    sheet = draft.sheet
    yield from (line for text in sheet.definitions for line in (text, "", ""))
    if draft.reference_body:
        yield from (*_function(draft.reference_name, draft.reference_body, draft), "", "")
    yield from (
        "@target(",
        *[f"    reference={draft.reference_name},"] * bool(draft.reference_body),
        "    inputs=dict(",
    )
    yield from _entries(sheet.inputs, " " * 8)
    yield "    ),"
    yield from _entries(sheet.keywords, " " * 4)
    conditions = list(dict.fromkeys(sheet.assumptions))
    if sheet.tolerance and with_seen:
        given = (f"{name}={name}" for name in _parameters(draft.reference_body, draft))
        conditions.append(f"is_steady({', '.join([draft.reference_name, literal(sheet.tolerance), *given])})")
    if condition := " and ".join(conditions):
        names = sorted(names_in(condition) & {*sheet.inputs, *sheet.rows})
        yield f"    assume=lambda {', '.join(names)}: {condition},"
    if with_seen:
        yield from ("    seen=[", *(f"        {call}," for call in _seen(draft)), "    ],")
    yield from (")", *_function(draft.name, draft.launch, draft))


def _function(name: str, body: list[str], draft: Draft) -> list[str]:
    return [f"def {name}({', '.join(_parameters(body, draft))}):", *(f"    {line}" for line in body)]


def _parameters(body: list[str], draft: Draft) -> list[str]:
    """Both sides must take the inputs whose gradients are compared."""
    sheet = draft.sheet
    variables = ast.literal_eval(sheet.keywords["gradients"].spec) if "gradients" in sheet.keywords else ()
    used = {*names_in("\n ".join(["def _():", *body])), *variables}
    return [each for each in {**sheet.inputs, **sheet.rows} if each in used]


def _seen(draft: Draft) -> list[str]:
    """Less the inputs that have only one value."""
    fixed = {name for name, options in draft.sheet.choices.items() if len(options) == 1}
    rows = ({name: value for name, value in each.values.items() if name not in fixed} for each in draft.rehearsals)
    calls = (f"dict({', '.join(f'{name}={literal(value)}' for name, value in row.items())})" for row in rows)
    return list(dict.fromkeys(calls))[:_MOST_SEEN]


def _entries(entries: dict[str, Entry], indent: str) -> Iterator[str]:
    for name, entry in entries.items():
        yield from _comment(f"Guess: {entry.guess}", indent) if entry.guess else ()
        yield f"{indent}{name}={entry.spec},{f'  # {entry.remark}' * bool(entry.remark)}"


def _imports(draft: Draft, used: set[str], subject: Subject, folder: Path) -> str:
    set_up = [f"{draft.sheet.imported(each.function)}({each.arguments})" for each in draft.surroundings.set_up]
    preparing = names_in("\n".join(set_up))
    early: dict[Origin, dict[str, str]] = defaultdict(dict)
    late: dict[Origin, dict[str, str]] = defaultdict(dict)
    for origin, name in draft.sheet.imports.items():
        if name in preparing or name in used:
            (early if name in preparing else late)[Origin(origin.module, "", origin.file, origin.folder)][
                origin.path
            ] = name
    scripts = {file.resolve() for call in subject.calls for file, line in call.top_lines if not is_guarded(file, line)}
    callees = filter(None, (subject.launcher, subject.reference))
    wanted = [*(each for callee in callees for each in callee.folders), *(each.folder for each in (*early, *late))]
    given = import_folders(folder)
    folders = [each for each in dict.fromkeys(each.resolve() for each in wanted if each) if each not in given]
    own = [f"os.environ[{literal(name)}] = {literal(value)}" for name, value in draft.surroundings.variables]
    own += [f"sys.path.insert(0, str({_path(each, folder)}))" for each in reversed(folders)]
    for modules, statements in ((early, set_up), (late, [])):
        for module, names in modules.items():
            own += _import(module, names, bool(module.file and module.file.resolve() in scripts), folder)
        own += statements
    needs = names_in("\n".join(own))
    libraries = [statement for name, statement in _LIBRARIES.items() if name in used]
    ours = [f"from fuzzer import {', '.join([*(spec for spec in _SPECS if spec in used), 'target'])}"]
    ours += ["from fuzzer.drafting.conditioning import is_steady"] * ("is_steady" in used)
    ours += ["from fuzzer.drafting.scripts import import_definitions"] * ("import_definitions" in needs)
    standard = ["import math"] * ("math" in used) + [f"import {name}" for name in ("os", "sys") if name in needs]
    standard += ["from pathlib import Path"] * ("Path" in needs)
    return "\n\n".join("\n".join(group) for group in (standard, libraries, ours, own) if group)


def _import(module: Origin, names: dict[str, str], runs_on_import: bool, folder: Path) -> list[str]:
    is_importable = all(part.isidentifier() and not iskeyword(part) for part in module.module.split("."))
    if "" in names:
        rest = {path: name for path, name in names.items() if path}
        whole = f"import {module.module}" + f" as {names['']}" * (names[""] != module.module)
        return [whole, *(_import(module, rest, runs_on_import, folder) if rest else ())]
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
    """An exported test must find it though the draft's folder has gone."""
    return f"(Path(__file__).parent / {literal(os.path.relpath(path, folder))}).resolve()"
