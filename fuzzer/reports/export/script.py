"""A finding as one Python file: its kernel, launcher and reference, its inputs, and a test."""

import re
import shlex
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from fuzzer.backends import front_ends, registry, releases, socs
from fuzzer.cases.case import Case, is_gradient, is_upstream
from fuzzer.cases.describing import shown_inputs
from fuzzer.corpus.records import GENERATED, Finding, Reproducer
from fuzzer.errors import CorpusError, NpufuzzError, TargetError
from fuzzer.faults import SECOND_PASS, Kind, Manner, Rival, Stage
from fuzzer.generator.vetting import vet
from fuzzer.reports.export import explanation, found
from fuzzer.reports.export.declaration import Declaration, Declarations
from fuzzer.reports.export.flattening import Flattening
from fuzzer.reports.export.literals import NotPlainData, literal
from fuzzer.reports.export.modules import STANDALONE, Module, Project, Symbol, read_source
from fuzzer.reports.export.places import Places
from fuzzer.reports.export.selection import Selection
from fuzzer.reports.inert import printable
from fuzzer.steps import STEPS, split_step, without_steps
from fuzzer.targets.locate import TargetFile, find_again, library_of
from fuzzer.targets.model import FORM
from fuzzer.versions import ALL_BLOCKS

_TEST_IMPORTS = """
import torch
import triton.language
from fuzzer.backends.poison import POISONS
from fuzzer.layout import Layout
from .backward import GradientTrial
from .declarations import declared
from .harness import in_own_process, pick_config
from .inputs import NaN, Recomputed, Stored, ViewOf
from .judging import WrongElement
from .large import check_large
from .sampling import check_samples
from .sequence import in_steps
from .memory import GuardedMemory
from .running import Trial
"""
_DOCSTRING = '''"""Fails while the bug is there, or any other that the same case shows.

Run it as a script or under pytest, on an Ascend card or a GPU.
"""'''
_RUNS_IF_FLAKY = 100


@dataclass(frozen=True)
class Script:
    text: str
    soc_options: list[str]
    caveats: list[str]
    provenance: list[str]  # Where its code came from, if not all from the corpus, and what else it needs.
    files: list[Path]  # The user's, that it was made from.

    def command(self, file: Path | str) -> str:
        return _command(self.soc_options, file)


def _command(soc_options: list[str], file: Path | str) -> str:
    """Runs it with no card."""
    return printable(shlex.join(["pytest", "--npu-emulator", *soc_options, str(file)]))


def build(
    finding: Finding, reproducer: Reproducer, corpus: Path, file_name: str, current: bool, folder: Path | None = None
) -> Script:
    """With `current`, from the target's file as it is now. `folder` is where the export will be kept, if known."""
    path, source, provenance = _source(finding, reproducer, corpus, current)
    name = found.LAUNCHER if FORM in reproducer.case.inputs else finding.target
    if name != finding.target:
        source = found.with_its_target(source, finding.file, finding.target, reproducer.case)
    project = Project(path, source)
    device = project.read(STANDALONE / "device.py")
    soc = [] if reproducer.soc in ("", socs.DEFAULT) else [f"--npu-soc={reproducer.soc}"]
    if reproducer.fault.is_at_last_stage or _is_refused_by_one_release(finding, reproducer):
        soc.append(f"--npu-cann={releases.of(reproducer.environment)}")
    if finding.backend == registry.INTERPRETER.name and not front_ends.of(reproducer.environment).is_ascend:
        soc.append("--npu-upstream")
    given = [*map(literal, soc)]
    if asked := front_ends.all_blocks(reproducer.environment):
        given.append(f"{ALL_BLOCKS}={literal(asked)}")
        provenance.append(f"It sets {ALL_BLOCKS}={asked}, as it was then. On a card, use an empty TRITON_CACHE_DIR.")
    device.statements[-1:] = device.parse(f"DEVICE = find_device({', '.join(given)})")
    declarations = Declarations(project)
    calls = (*reproducer.case.earlier, reproducer.case)
    inputs = [{each: _input(each, call) for each in shown_inputs(call)} for call in calls]
    needs_specs = any(None in each.values() for each in inputs) or bool(reproducer.fault.details.get("derived"))
    declaration = declarations.find(name, needs_specs)

    # A first pass shows what the target's code needs, and so what its test must do.
    test = _add_test(project, finding, reproducer, declaration, inputs, may_autotune=False)
    selection = Selection(project, declarations, [*declaration.statements, *test.statements])
    libraries = Flattening(project, selection, selection.modules_under(test, set())).libraries
    effects = [
        each for each in selection.unused_imports if not (each.level or project.imported_module(project.main, each))
    ]
    libraries = list(dict.fromkeys([*libraries, *(each.library for each in effects if each.library != "torch_npu")]))
    if (
        libraries
        or library_of(finding.file)
        or any("autotune" in each.text for each in selection.uses if not each.module.is_ours)
    ):
        test = _add_test(project, finding, reproducer, declaration, inputs, may_autotune=True)
        selection = Selection(project, declarations, [*declaration.statements, *test.statements])

    seen = {device}
    subject = selection.modules_under(project.main, seen)
    for used in declaration.names:  # A reference may be a neighbour's, and used nowhere else.
        if isinstance(symbol := project.resolve(project.main, used), Symbol) and isinstance(symbol.owner, Module):
            subject += selection.modules_under(symbol.owner, seen)
    subject += [module for each in selection.registrars for module in selection.modules_under(each, seen)]
    support = selection.modules_under(test, seen)[:-1]
    theirs = [module for module in subject if not module.is_ours]
    ours = [module for module in subject if module.is_ours]
    flat = Flattening(project, selection, [project.main, *theirs, *ours, test, *support, device])

    if neighbours := [module.path.name for module in theirs if module is not project.main]:
        provenance.append(f"The code from {', '.join(neighbours)} is as it was at export: a corpus does not keep it.")
    if libraries:
        provenance.append(f"It also imports {', '.join(libraries)}.")
    places, system = Places(folder), flat.names[Symbol("sys", "sys")]
    code = {module: flat.code(module, places) for module in (device, *subject, test, *support)}
    homes = [places.spelt(each) for each in dict.fromkeys(filter(None, map(project.folder_of, libraries)))]
    caveats, test_name = explanation.caveats(finding, reproducer), flat.names[Symbol(test, _test_name(finding))]
    sections = [
        _header(finding, reproducer, _command(soc, file_name), [*caveats, *provenance]),
        f"{flat.imports(sys.stdlib_module_names)}\n\n{flat.imports({'torch'})}",
        code[device],
        flat.imports({"triton", "torch_npu"}),
        places.helper,
        "\n".join(f"{system}.path.append({home})  # In case it is not installed." for home in homes),
        "\n".join(f"{each.spelt(each.name)}  # For its effects." for each in effects if each.origin != "torch_npu"),
        *(_section(_title(module), code[module]) for module in subject),
        _section("The test", code[test]),
        _section("How the test runs and judges it", "\n\n\n".join(filter(None, map(code.get, support)))),
        f"{test_name}.may_launch_nothing = True  # For --npu-emulator: a fix may be to refuse the call.",
        f'if __name__ == "__main__":\n    {test_name}()\n    print("passed")',
    ]
    text = "\n\n\n".join(filter(None, sections)) + "\n"
    return Script(text, soc, caveats, provenance, [module.path for module in theirs])


def _is_refused_by_one_release(finding: Finding, reproducer: Reproducer) -> bool:
    return finding.stage is Stage.LATER_PASSES and releases.of(reproducer.environment) != releases.NEWEST


def _source(finding: Finding, reproducer: Reproducer, corpus: Path, current: bool) -> tuple[Path, str, list[str]]:
    if finding.file == GENERATED:  # Its stored source is all that there is of it.
        vet(reproducer.source)
        source = front_ends.in_its_names(reproducer.source, front_ends.of(reproducer.environment))
        return Path("/", GENERATED, "program.py"), source, []
    is_stored = bool(reproducer.source) and not current
    try:
        path = find_again(TargetFile(reproducer.path, finding.file), corpus).path.resolve()
    except TargetError:
        if not is_stored:
            raise
        return reproducer.path.absolute(), reproducer.source, [f"{finding.file} was not found, nor its neighbours."]
    if path.suffix != ".py":
        raise CorpusError(f"the target of {finding.id} is said to be in {path}, which is not a Python file")
    today = read_source(path)
    if not is_stored:
        return path, today, [f"The code is that of {finding.file} at export, which may have changed since the finding."]
    changed = f"{finding.file} has changed since. This is the code that failed; export --current takes today's."
    return path, reproducer.source, [changed] * (today.split() != reproducer.source.split())


def _input(name: str, case: Case) -> str | None:
    """None if its `Derived` function has to make it again."""
    try:
        return literal(case.inputs[name])
    except NotPlainData as value:
        if name not in case.derived:
            raise NpufuzzError(f"input '{name}' is {value}, which cannot be written as Python") from None
        return None


def _add_test(
    project: Project,
    finding: Finding,
    reproducer: Reproducer,
    declaration: Declaration,
    inputs: list[dict[str, str | None]],  # Of each call, the failing one last.
    may_autotune: bool,
) -> Module:
    """The test is a module like any other, which imports from the target's file and from `standalone`."""
    steps, case = [], reproducer.case
    # These spellings cannot clash with the test's own names, and give way to the true ones when it is written out.
    aliases = {name: f"_of_target_{name}" for name in declaration.names}
    if declaration.keywords is None:
        steps.append(f"made = declared({', '.join([literal(finding.target), *aliases.values()])})")
        arguments = ["**made.keywords"]
    else:
        given = {"launcher": declaration.names[0], **declaration.keywords}
        arguments = [f"{keyword}={aliases.get(text, text)}" for keyword, text in given.items()]
    needed = {name: text for name, text in inputs[-1].items() if _is_needed(name, reproducer)}
    arguments += [f"inputs={_listed(needed)}", f"seed={literal(case.seed)}", *_demands(finding, reproducer)]
    if may_autotune or explanation.is_flaky(finding):  # Only the first call runs an autotuner's trials.
        arguments.append(f"runs={_RUNS_IF_FLAKY if explanation.is_flaky(finding) else 2}")
    if inputs[:-1]:
        calls = (f"({literal(call.seed)}, {_listed(each)})," for call, each in zip(case.earlier, inputs, strict=False))
        arguments.append(f"earlier=({''.join(calls)})")
    arguments += ["tuning=pick_config"] * may_autotune
    has_gradients = any(map(is_upstream, case.inputs)) or "gradients" in (declaration.keywords or ())
    steps.append(
        f"trial = {'Gradient' * has_gradients}Trial(\n{_indented(''.join(f'{each},{chr(10)}' for each in arguments))})"
    )

    steps += ["trial = in_steps(trial)"] * (STEPS in case.inputs)
    is_refusal = finding.kind is Kind.CONTRACT and re.match("accepts: |changes .*, then refuses", finding.signature)
    check = "trial.check_refusal()" if is_refusal else _check(reproducer)
    check = {
        Kind.CRASH: f"in_own_process(lambda: {check})",
        Kind.HANG: f"in_own_process(lambda: {check}, seconds={explanation.HANG_SECONDS})",
    }.get(finding.kind, check)
    body = _indented("\n".join([*steps, check]))
    test = project.add(STANDALONE / "test.py", f"{_TEST_IMPORTS}\ndef {_test_name(finding)}():\n{body}\n")
    project.lend(test, aliases)
    return test


def _check(reproducer: Reproducer) -> str:
    fault, details = reproducer.fault, cast(dict[str, Any], reproducer.fault.details)
    if "signed" in details:
        seeds = ", ".join(f"{literal(name)}: {literal(ends)}" for name, ends in details.get("seeds", {}).items())
        derived = ", ".join(f"{literal(name)}: {_function_of(name)}" for name in details.get("derived", ()))
        draws, takes_result = literal(details.get("draws", 0)), bool(details.get("takes_result"))
        rest = f"{draws}, {takes_result}{', last_only=True' * bool(details.get('last_only'))}"
        return f"check_samples(trial, {literal(details['signed'])}, {{{seeds}}}, {{{derived}}}, {rest})"
    needs_reference = fault.kind in (Kind.UNINITIALIZED, Kind.INPUT_MODIFIED) or fault.manner not in (
        None,
        Manner.VALUES,
    )
    return "check_large(trial)" if reproducer.case.is_large and not needs_reference else "trial.check()"


def _function_of(derived: str) -> str:
    return f"made.inputs[{literal(without_steps(derived))}].function"


def _listed(inputs: dict[str, str | None]) -> str:
    written = {name: text or f"Recomputed({_function_of(name)})" for name, text in inputs.items()}
    lines = "".join(f"{literal(name)}: {text},\n" for name, text in written.items())
    return f"{{\n{_indented(lines)}}}"


def _is_needed(name: str, reproducer: Reproducer) -> bool:
    """A wrong result needs no backward pass, where a second bug would keep the test failing."""
    output = reproducer.fault.details.get("output")
    return not is_upstream(name) or output is None or is_gradient(output)


def _demands(finding: Finding, reproducer: Reproducer) -> Iterator[str]:
    """What the test asks beyond a plausible result."""
    fault, details = reproducer.fault, reproducer.fault.details
    is_of_memory = finding.kind in (Kind.UNINITIALIZED, Kind.OUT_OF_BOUNDS)
    if is_of_memory or registry.find(finding.backend).card:
        yield "memory=GuardedMemory"
    if is_of_memory:
        yield "fills=POISONS"
    elif reproducer.case.seed % 2:
        yield "fills=POISONS[1:2]"
    if SECOND_PASS in fault.signature:
        yield "twice=True"
    for rival in (Rival.LAYOUT, Rival.CONFIG, Rival.TRIALS):
        if fault.signature.startswith(rival):
            yield f"rival={literal(rival.split()[-1])}"
    try:
        if fault.manner is Manner.DTYPE:
            yield f"wrong_dtype={literal((_as_item(details['output']), details['got']))}"
        elif fault.manner is Manner.VALUES:
            got, expected = (float(n) if isinstance(n, str) else n for n in (details["got"], details["expected"]))
            numbers = {"was": got, "expected": expected, "allowance": details["allowance"]}
            parts = [literal(_as_item(details["output"])), literal(details["index"])]
            parts += [f"{name}={literal(number)}" for name, number in numbers.items()]
            yield f"wrong=WrongElement({', '.join(parts)}{', strict=True' * (finding.kind is Kind.IMPRECISE)})"
    except (KeyError, ValueError, NotPlainData) as error:
        raise CorpusError(f"the reproducer of {finding.id} is damaged: {error!r}") from None


def _as_item(output: object) -> str:
    """The test has the results of a sequence in a list."""
    step, name = split_step(str(output))
    return name.replace("result", f"result[{step - 1}]", 1) if step and re.match(r"result($|\[)", name) else str(output)


def _test_name(finding: Finding) -> str:
    return re.sub(r"\W", "_", f"test_{finding.target}_{finding.kind}", flags=re.ASCII)


def _header(finding: Finding, reproducer: Reproducer, command: str, remarks: list[str]) -> str:
    """Stored text goes in comments, which nothing but a line break can end, and below where an encoding is named."""
    versions = ", ".join(f"{name} {value}" for name, value in explanation.versions(finding, reproducer).items())
    told = [f"{name}: {text}" for name, text in explanation.facts(finding, reproducer).items()]
    told += [f"Seen with: {versions}", "", f"With no card: {command}", *([""] * bool(remarks)), *remarks]
    lines = [line for text in told for line in printable(text).split("\n")]
    wrapped = [part for line in lines for part in textwrap.wrap(line, 116, subsequent_indent="    ") or [""]]
    return "\n".join([_DOCSTRING, "", *(f"# {line}".rstrip() for line in wrapped)])


def _title(module: Module) -> str:
    return "In place of npufuzz" if module.is_ours else f"From {module.path.name!r}"


def _section(title: str, code: str) -> str:
    return code and f"# {f'---- {title} ':-<100}\n\n\n{code}"


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")
