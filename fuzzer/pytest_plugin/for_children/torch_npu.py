"""What `import torch_npu` finds in a Python process that a test starts. It installs the stand-in in its own place."""

import os
from typing import Any

from fuzzer.backends import releases, selection
from fuzzer.backends.interface import FOR_TESTS, Settings

_cann = os.environ["NPUFUZZ_PYTEST_CANN"] or None
_backend: Any = selection.load(Settings("emulator", os.environ["NPUFUZZ_PYTEST_SOC"], cann=releases.find(_cann)))
_backend.driver.redoing = FOR_TESTS if _cann else None
