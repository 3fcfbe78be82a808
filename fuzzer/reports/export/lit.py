"""A finding of the compiler's as a lit test, the form of the vendor's own tests: RUN lines, checks and IR.

The right output is not known, and a fix may change any line or only add some. So the test of a silent bug fails for as
long as the whole of today's output comes out. The vendor's tool is run here, to get that output.
"""

import itertools
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fuzzer.backends import adapter_tool, front_ends, registry, releases, toolchain
from fuzzer.backends.emulator.later.changes import changed_lines
from fuzzer.backends.emulator.later.locations import split_locations
from fuzzer.backends.emulator.later.programs import CPU_SECONDS, Source, as_pipelines
from fuzzer.corpus import triaged
from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.errors import NpufuzzError
from fuzzer.faults import Artifact, Blame, Kind, Stage
from fuzzer.reports import notes, values
from fuzzer.reports.export import explanation
from fuzzer.reports.inert import printable

_LOCAL = "--mlir-print-local-scope"
_TRIES = 3  # Some passes give another output from run to run.
_VALUE = re.compile(r"%\w+")
_FUNCTION = re.compile(r"(?:tt|func)\.func (?:public )?(@\w+)")
# What lit or FileCheck would take for a directive, anywhere in a line.
_DIRECTIVE = re.compile(r"\b(RUN|CHECK[\w-]*|WRONG[\w-]*|XFAIL|REQUIRES|UNSUPPORTED|DEFINE|REDEFINE|END)(?=[:.{])")
_WHY_WRONG = (
    "The WRONG lines are today's output, which has the bug. The last RUN line fails while all of them match.",
    "Any change to that output makes it pass. After a fix, put checks of the right output in their place.",
)


@dataclass(frozen=True)
class _Command:
    program: Path
    flags: Sequence[str]
    module: str

    def output(self) -> str | None:
        """None if it fails."""
        try:
            done = subprocess.run(
                [self.program, *self.flags],
                input=self.module,
                capture_output=True,
                text=True,
                errors="replace",
                env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
                timeout=CPU_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return None
        return done.stdout + done.stderr * ("--dump-pass-pipeline" in self.flags) if done.returncode == 0 else None

    def __str__(self) -> str:
        return f"{self.program.name} {shlex.join(self.flags)} %s"


def check_is_possible(finding: Finding) -> None:
    if finding.blame is not Blame.COMPILER or not registry.find(finding.backend).is_ascend:
        raise _impossible(
            finding, f"it is not a bug of the Ascend compiler (blame: {finding.blame}, on {finding.backend})"
        )
    original, _ = triaged.bundled_findings().get(notes.original_of(finding) or "", (finding, None))
    if finding.stage is Stage.TRITON_IR or re.search(rf"^{notes.Label.SOURCE}: `\S+\.py:", original.note, re.M):
        raise _impossible(finding, "its bug is in Triton's Python layer, before there is any IR")


def has_texts(finding: Finding, texts: Mapping[str, str]) -> bool:
    if finding.stage is not Stage.LATER_PASSES:
        return "ttir" in texts
    return Artifact.BEFORE_PASS in texts and (Artifact.CHANGE in texts or "ttadapter" in texts)


def build(finding: Finding, reproducer: Reproducer, texts: Mapping[str, str], note: Callable[[str], None]) -> str:
    is_refusal = finding.kind is Kind.COMPILE_ERROR
    if finding.stage is Stage.LATER_PASSES:
        folder = toolchain.ensure_later_passes(releases.of(reproducer.environment), note)
        command = _later_command(finding, reproducer, texts, folder)
    else:
        command = _front_end_command(finding, texts, note)
    is_whole = command.program.name == "bishengir-compile"
    outputs = [None] if is_whole else [command.output() for _ in range(_TRIES)]
    label = [f"CHECK-LABEL: func.func {name}" for name in _FUNCTION.findall(command.module)[:1]]
    runs, checks, remarks = [f"{command} | FileCheck %s"], label, []
    if is_whole:
        runs, checks, remarks = (
            [f"{command} -o %t"],
            [],
            ["No single pass shows it, so this needs all of CANN's compiler."],
        )
    elif is_refusal and None not in outputs:
        if left := re.search(r'^\s*(?:%\S+ = )?"?(tt\.\w+)', outputs[0] or "", re.M):
            checks = [*label, f"CHECK-NOT: {left[1]}"]
        else:
            remarks = ["The tool did not fail when this was written, so a pass proves little."]
    elif not is_refusal:
        if not outputs[0]:
            raise _impossible(finding, f"{command.program.name} refuses its IR")
        runs = [f"{command} > %t", "FileCheck %s < %t", "not FileCheck --check-prefix=WRONG %s < %t"]
        checks = [*label, *_matching(outputs[0])]
        remarks = [
            *_WHY_WRONG,
            *["The output differs from run to run, so a pass proves little."] * (len({*outputs}) > 1),
        ]
    for remark in remarks:
        note(remark)
    about = [f"{name}: {text}" for name, text in explanation.facts(finding, reproducer).items() if name != "Note"]
    about += [*finding.note.splitlines(), "", "Inputs:", *values.as_lines(reproducer.case)]
    if change := texts.get(Artifact.CHANGE):
        about += ["", "The pass makes this change:", *change.splitlines()]
    lines = "\n".join([*about, "", *remarks]).rstrip().splitlines()
    comment = [_DIRECTIVE.sub(r"\1 ", printable(line)) for line in lines]
    head = [*(f"RUN: {each}" for each in runs), "", *comment, "", *checks]
    body = _DIRECTIVE.sub(r"\1_", command.module)
    return "".join(f"// {line}".rstrip() + "\n" for line in head) + f"\n{body.strip()}\n"


def _impossible(finding: Finding, why: str) -> NpufuzzError:
    return NpufuzzError(f"cannot write {finding.id} as a lit test: {why}; use --format python")


def _front_end_command(finding: Finding, texts: Mapping[str, str], note: Callable[[str], None]) -> _Command:
    if "ttir" not in texts:
        raise _impossible(finding, "its compile stops before there is Triton IR to give to triton-adapter-opt")
    private = toolchain.ensure(note)
    package = private / "triton" if private else toolchain.package_folder("triton")
    assert package, "the toolchain has just been found"
    first, *others = re.split(r"(?m)^(?=module\b)", _without_locations(texts["ttir"]))[1:]
    flags = [*adapter_tool.FLAGS, *["--split-input-file"] * bool(others)]
    return _Command(package / adapter_tool.PROGRAM, flags, "\n// -----\n".join([first, *others]))


def _later_command(finding: Finding, reproducer: Reproducer, texts: Mapping[str, str], folder: Path) -> _Command:
    """The guilty pass alone, with those of its options in the pipeline under which it does the same again."""
    loops = front_ends.all_blocks(reproducer.environment) == "1"
    program, source = folder / "bishengir-opt", Source.of(texts.get("ttadapter", ""), {}, reproducer.soc, loops)
    before, is_refusal = texts.get(Artifact.BEFORE_PASS, ""), finding.kind is Kind.COMPILE_ERROR
    if finding.guilty_pass and before and _Command(program, [], before).output():
        pipeline = _Command(program, [*as_pipelines(source), "--dump-pass-pipeline"], "module {}").output() or ""
        found = re.findall(rf"(?<![\w-]){re.escape(finding.guilty_pass)}\{{((?:[^{{}}]|\{{[^{{}}]*\}})*)\}}", pipeline)
        after = texts.get(Artifact.AFTER_PASS)
        wrong = _added(changed_lines(before, after) if after else texts.get(Artifact.CHANGE, ""))
        for options in dict.fromkeys([*(f"={each.strip()}" for each in found if each.strip()), ""]):
            command = _Command(program, [f"--{finding.guilty_pass}{options}", _LOCAL], before)
            if _Command(program, command.flags, "module {}").output() is None and options:
                continue  # It must not fail for its flags.
            output = command.output()
            if output is None if is_refusal else output and wrong <= _added(changed_lines(before, output)):
                return command
    if is_refusal and source.linalg:
        return _Command(folder / "bishengir-compile", source.flags, source.text)
    raise _impossible(finding, "no single pass is known that makes the wrong change when it runs alone")


def _added(change: str) -> set[str]:
    return {_VALUE.sub("%", line) for line in change.splitlines() if line.startswith("+")}


def _without_locations(module: str) -> str:
    return "".join(f"{split_locations(line)[0]}\n" for line in module.splitlines() if not line.startswith("#loc"))


def _matching(output: str) -> Iterator[str]:
    """Checks that match it line by line from its first function on, whatever the names of its values."""
    names: dict[str, str] = {}

    def pattern(value: re.Match[str]) -> str:
        if value[0] in names:
            return f"%[[{names[value[0]]}]]"
        names[value[0]] = f"V{len(names)}"
        return f"%[[{names[value[0]]}:[a-zA-Z0-9_]+]]"

    lines = itertools.dropwhile(lambda line: not _FUNCTION.search(line), map(str.strip, output.splitlines()))
    follows = False
    for line in lines:
        if _FUNCTION.search(line):  # Its attributes are no part of a bug.
            names.clear()
            yield "WRONG: func.func " + "{{.*}}".join(
                _VALUE.sub(pattern, each) for each in re.findall(r"[@%]\w+", line)
            )
        elif line and not line.startswith("//"):
            literal = re.sub(r"\[\[|\{\{", lambda pair: "{{" + re.escape(pair[0]) + "}}", line)
            yield f"WRONG{'-NEXT' * follows}: {_VALUE.sub(pattern, literal)}"
        follows = bool(line)
