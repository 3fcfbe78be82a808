"""The source of a target that npufuzz found in a library or a KernelBench file, where no file spells it out."""

import ast

from fuzzer.cases.case import Case
from fuzzer.errors import CorpusError
from fuzzer.libraries.forms import Form
from fuzzer.libraries.kernelbench.source import Plan
from fuzzer.reports.export.literals import literal
from fuzzer.targets.locate import library_of
from fuzzer.targets.model import FORM

LAUNCHER = "on_card"
_IMPORTS = """
import os

import torch
from fuzzer import Choice, Derived, Int, Tensor, target
from fuzzer.libraries.kernelbench.running import run_model
from fuzzer.libraries.overrides import card_name, overrides_of

DEVICE_NAME = card_name()
"""


def with_its_target(source: str, file: str, name: str, case: Case) -> str:
    """`source` is that of the target's file. The result declares a target named LAUNCHER."""
    form = str(case.inputs[FORM])
    if not library_of(file):
        plan = Plan.read(form)
        decorator = f"@target(reference=on_cpu, inputs={{}}, scratch={list(map(str, plan.scratch))})\n"
        return f"{source}\n{_IMPORTS}\n\n{plan.functions(decorator)}"
    try:
        (call,) = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
        module, function, relative = (str(each.value) for each in call.args if isinstance(each, ast.Constant))
        folder = f"os.path.normpath(os.path.join(__file__, {literal(f'../{relative}')}))"
        library = f"{literal(module)}, {literal(function)}, {folder}"
    except (SyntaxError, ValueError):
        raise CorpusError(f"the source of {file} is damaged") from None
    read = Form.read(form)
    operators = ", ".join(map(literal, read.operators(name)))
    set_up = f"# Only this operator is the library's. All others are torch's own.\nlibrary = overrides_of({library})\n"
    return f"{_IMPORTS}{set_up}\n{read.source(LAUNCHER, f'library.keep({operators})')}"
