"""A package whose native library cannot load is still imported, and only its native calls are out of reach."""

import importlib.machinery
import subprocess
import sys

PACKAGE = """
import ctypes
import pathlib

import torch

HERE = pathlib.Path(__file__).parent
torch.ops.load_library(str(HERE / "libops.so"))
library = ctypes.CDLL(str(HERE / "libhelp.so"))
library.helper.restype = ctypes.c_int
from . import _C, broken
from .broken import function

broken.initialise()
operator = torch.ops.vendor.fused.default
try:
    from . import optional_C
except ImportError:
    optional_C = None
"""
TESTS = """
import ctypes

import pytest
import torch
import vendor

from fuzzer.errors import Unsupported


def test_native_calls_are_unsupported():
    for native in (vendor.operator, vendor.function, vendor._C.anything, vendor.library.helper, torch.ops.npu.other):
        with pytest.raises(Unsupported, match="needs a card"):
            native()


def test_whoever_asks_or_copes_is_told_the_truth():
    assert vendor.optional_C is None and not hasattr(torch.ops.vendor, "fused")
    with pytest.raises(OSError):
        ctypes.CDLL("libnot_of_any_package.so")
    with pytest.raises(AttributeError):
        torch.ops.aten.misspelt
"""


def test_a_package_with_native_code_is_imported(tmp_path):
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor" / "__init__.py").write_text(PACKAGE)
    (tmp_path / "vendor" / f"broken{importlib.machinery.EXTENSION_SUFFIXES[0]}").write_text("for another machine")
    (tmp_path / "test_vendor.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "--npu-emulator", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
