"""Notes what the tests do before they call a launcher, which its target must do too."""

import dis
import functools
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import torch
from torch.utils._device import DeviceContext

from fuzzer.drafting.records import SetUp, Surroundings
from fuzzer.drafting.watcher.origins import is_of_tests, is_test_file, layers, own_origin

Function = TypeVar("Function")
_PREPARES = re.compile(r"(^|_)(init|initiali[sz]e|setup|set|enable|register|patch|configure|load)(_|$)")
_UNDOES = re.compile(r"clear|reset|destroy|clean|seed")


class SetUps:
    def __init__(self) -> None:
        self._lasting: dict[SetUp, None] = {}
        self._in_test: dict[SetUp, None] = {}  # With arguments, which another test may give otherwise.
        self._environment = dict(os.environ)

    def begin(self) -> None:
        self._in_test.clear()

    def prepares(self, function: Function, arguments: str) -> Function:
        """Hears of a statement that only calls a function, with nothing but literals."""
        origin = own_origin(function)
        if origin and origin.file and not is_of_tests(str(origin.file)) and not _UNDOES.search(origin.path):
            codes = [each.__code__ for each in layers(function) if hasattr(each, "__code__")]
            sets_global = any(each.opname == "STORE_GLOBAL" for code in codes for each in dis.get_instructions(code))
            if sets_global or _PREPARES.search(origin.path):
                is_lasting = not arguments or sys._getframe(1).f_code.co_name == "<module>"
                (self._lasting if is_lasting else self._in_test)[SetUp(origin, arguments)] = None
        return function

    def surroundings(self, files: Iterable[str]) -> Surroundings:
        """Of a call that was made from these files."""
        changed = [item for item in os.environ.items() if self._environment.get(item[0]) != item[1]]
        context = vars(torch._GLOBAL_DEVICE_CONTEXT).get("device_context")
        modes = [context, *torch.overrides._get_current_function_mode_stack()]
        devices = [each.device.type for each in modes if isinstance(each, DeviceContext)]
        lines = [line for file in files if changed for line in _lines_around(file)]
        # Only those that the tests spell out. Any other may be a library's doing, or a secret.
        variables = tuple(item for item in sorted(changed) if any(_sets(line, *item) for line in lines))
        return Surroundings((*self._lasting, *self._in_test), variables, "".join(devices[-1:]).replace("cpu", ""))


@functools.cache
def _lines_around(file: str) -> list[str]:
    """Those that may set a variable, in a test file and in the conftest.py files above it."""
    files = [Path(file), *(folder / "conftest.py" for folder in Path(file).parents)] if is_test_file(file) else []
    texts = (each.read_text(errors="replace") for each in files if each.is_file())
    return [line for text in texts for line in text.splitlines() if "env" in line]


def _sets(line: str, name: str, value: str) -> bool:
    return all(f'"{each}"' in line or f"'{each}'" in line for each in (name, value))
