"""What `import torch_npu` finds in a Python process that a test starts. It installs the stand-in in its own place."""

import os
from typing import Any

from fuzzer.backends import releases, selection
from fuzzer.backends.interface import FOR_TESTS, Settings
from fuzzer.backends.registry import INTERPRETER

_cann = os.environ["NPUFUZZ_PYTEST_CANN"] or None
_name, _soc = os.environ["NPUFUZZ_PYTEST_BACKEND"], os.environ["NPUFUZZ_PYTEST_SOC"]
_backend: Any = selection.load(Settings(_name, _soc, cann=releases.find(_cann), upstream=_name == INTERPRETER.name))
_backend.driver.redoing = FOR_TESTS if _cann else None
