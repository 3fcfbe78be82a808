"""Imports vllm-ascend's Triton ops, unchanged, where vLLM is not installed.

Their own files want only Triton from vLLM, but the two packages above them import the whole engine.
"""

import importlib
import importlib.util
import sys
from types import ModuleType

import triton
import triton.language as tl


def import_op(name):
    """The module of that name below `vllm_ascend.ops.triton`."""
    if "vllm_ascend" not in sys.modules and importlib.util.find_spec("vllm") is None:
        utils = sys.modules["vllm.triton_utils"] = ModuleType("vllm.triton_utils")
        vars(utils).update(HAS_TRITON=True, tl=tl, triton=triton)
        for package in ("vllm_ascend", "vllm_ascend.ops"):
            if (spec := importlib.util.find_spec(package)) is None:
                raise ModuleNotFoundError(f"No module named '{package}'")
            sys.modules[package] = importlib.util.module_from_spec(spec)  # Its __init__.py is not run.
    # vLLM's worker does this as it starts.
    importlib.import_module("vllm_ascend.ops.triton.triton_utils").init_device_properties_triton()
    return importlib.import_module(f"vllm_ascend.ops.triton.{name}")
