"""Says yes to libraries that ask Triton whether there is an NPU, or `transformers`, where that is not installed.

liger-kernel takes the failed import for a no, and silently runs its generic kernels. Only `transformers.utils` is
provided, which `from transformers.utils import ...` finds without its parent. `import transformers` still fails, so
nothing takes the library for installed. The real one says yes by itself, as it finds torch_npu.
"""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec

from fuzzer.backends.standin.registry import register

_UTILS = "transformers.utils"


class _MakingWay:
    """A target file or a conftest.py may yet put the real package on the path, which then needs its own `utils`."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        is_ours = name == "transformers" and not hasattr(sys.modules.get(_UTILS), "__file__")
        if is_ours and PathFinder.find_spec(name):
            sys.modules.pop(_UTILS, None)


def install() -> None:
    for name, backend in import_module("triton.backends").backends.items():
        if name in ("ascend", "huawei"):  # vLLM turns Triton off unless one driver is active.
            backend.driver.is_active = staticmethod(lambda: True)
    if find_spec("transformers") is None:
        register(_UTILS, {"is_torch_npu_available": lambda check_device=False: True})
        sys.meta_path.insert(0, _MakingWay)
