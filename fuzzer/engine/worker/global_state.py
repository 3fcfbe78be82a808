"""What a target file can change for its whole process, and so for the verdicts of other files."""

import os
from pathlib import Path

import torch


def snapshot() -> set[str]:
    record = vars(torch._GLOBAL_DEVICE_CONTEXT)
    device = getattr(record.get("device_context"), "device", None) or record.get("set_aside")
    settings = {f"default {device} {torch.get_default_dtype()}", f"cuda is {torch.cuda.is_available.__module__}"}
    variables = {f"{name}={value}" for name, value in os.environ.items() if name.startswith(("TRITON_", "ASCEND_"))}
    return settings | variables | {name for name in torch.library._impls if _overrides_on_a_card(name)}


def changes(before: set[str], file: Path, has_operators: bool) -> str:
    """Two files can share a process if theirs are equal. Operators are a file's own, whatever their names."""
    changed = sorted(snapshot() - before)
    return " ".join([*changed, *[str(file)] * (has_operators or any(map(_overrides_on_a_card, changed)))])


def _overrides_on_a_card(name: str) -> bool:
    return name.startswith("aten/") and name.endswith(("PrivateUse1", "CUDA", "NPU"))
