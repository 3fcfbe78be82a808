"""Chooses the device, before Triton is imported."""

import contextlib
import importlib.util
import os
import subprocess
import sys

import torch


def find_device(*options: str, **variables: str) -> str:
    os.environ.update(variables)
    with contextlib.suppress(ImportError):
        if importlib.import_module("torch_npu").npu.is_available():
            return "npu"
    if torch.cuda.is_available():
        return "cuda"
    if __name__ == "__main__" and importlib.util.find_spec("fuzzer") and importlib.util.find_spec("pytest"):
        sys.exit(subprocess.call([sys.executable, "-m", "pytest", "--npu-emulator", *options, __file__, *sys.argv[1:]]))
    raise RuntimeError("there is no Ascend card or GPU here: install npufuzz, and use `pytest --npu-emulator`")


DEVICE = find_device()
