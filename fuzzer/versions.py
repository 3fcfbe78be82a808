"""Compares the toolchains of two environments, as back ends report them and reproducers store them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from packaging.version import InvalidVersion, Version

ALL_BLOCKS = "TRITON_ALL_BLOCKS_PARALLEL"  # The variable that has each core loop over the grid.
TOOLCHAIN = ("triton-ascend", "ascendnpu-ir", "cann", "bishengir-compile", "triton", "cuda", ALL_BLOCKS)


def differences(old: Mapping[str, str], new: Mapping[str, str], parts: Iterable[str] = TOOLCHAIN) -> list[str]:
    """For messages, one for each part that both have and that differs."""
    new = {ALL_BLOCKS: "unset", **new}
    shared = (part for part in parts if part in old and part in new)
    return [f"{part} {new[part]} in place of {old[part]}" for part in shared if old[part] != new[part]]


def is_upgrade(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Whether some part is newer, and none older."""
    if old.get(ALL_BLOCKS) != new.get(ALL_BLOCKS):
        return False
    pairs = []
    for part in TOOLCHAIN:
        with suppress(KeyError, InvalidVersion):
            pairs.append((Version(old[part]), Version(new[part])))
    return any(after > before for before, after in pairs) and all(after >= before for before, after in pairs)
