"""What `import torch_npu` finds in a Python process that a test starts. It installs the stand-in in its own place."""

import os

from fuzzer.backends import selection
from fuzzer.backends.interface import Settings

selection.load(Settings("emulator", os.environ["NPUFUZZ_PYTEST_SOC"]))
