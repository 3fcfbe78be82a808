"""How the releases of Triton differ, the vendor's and upstream's. No other code tests their versions."""

import os
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from fuzzer.versions import ALL_BLOCKS

ASCEND, UPSTREAM = "triton-ascend", "triton"
MOST_PROGRAMS = 65535


class LargeGrid(Enum):
    """What becomes of a launch of more than `MOST_PROGRAMS`."""

    ALLOWED = auto()
    IF_ASKED = auto()  # Only under TRITON_ALL_BLOCKS_PARALLEL.
    IF_PLAIN = auto()  # Not with atomics, inline assembly, volatile loads, cache modifiers or a lock.


class FrontEnd(NamedTuple):
    distribution: str
    since: str  # The row holds from this release up to the next row's.
    oldest_cann: str = ""
    newest_cann: str = ""  # If later ones are known not to work.
    has_old_names: bool = False  # `tl.insert_slice` and `tl.extra.ascend`, in place of `tl.extra.cann`.
    has_care_padding: bool = False  # Its IR leaves out `other` only where the kernel asks for undefined lanes.
    floors_remainder: bool = False  # Float `%` has the divisor's sign.
    takes_tf32: bool = True
    large_grid: LargeGrid = LargeGrid.ALLOWED
    takes_empty_grid: bool = True
    has_passes_in_process: bool = True  # Otherwise `triton-adapter-opt` runs them.
    has_own_later_passes: bool = False  # Its package may hold a `bishengir-compile`, which then comes first.
    loads_thread_limit: bool = False  # The driver's `load_binary` returns a fifth value.
    needs_pybind11: bool = False  # And does not declare it.
    imports_every_backend: bool = False  # In its folder, and upstream's do not load against it.

    @property
    def is_ascend(self) -> bool:
        return self.distribution == ASCEND

    def loops_over_grid(self, is_plain: bool, options: Mapping[str, object]) -> bool:
        """Whether a kernel that is compiled now gets a block for each core at most, which loops over the programs."""
        asked = all_blocks(os.environ)
        if self.large_grid is not LargeGrid.IF_PLAIN:
            return self.large_grid is LargeGrid.IF_ASKED and asked == "1"
        is_marked = options.get("has_auto_blockify_blacklist_op")
        return asked != "0" and (is_plain if is_marked is None else not is_marked)


def all_blocks(environment: Mapping[str, str]) -> str:
    """The variable as "1" or "0", or "" if it is not set: in a process, or where a finding was stored."""
    return str(int(environment[ALL_BLOCKS].lower() in ("1", "true"))) if ALL_BLOCKS in environment else ""


_3_2_1 = FrontEnd(
    ASCEND,
    "3.2.1",
    oldest_cann="8.5",
    newest_cann="9.0",
    has_care_padding=True,
    large_grid=LargeGrid.IF_ASKED,
    takes_empty_grid=False,
    has_own_later_passes=True,
)
_3_2_2 = _3_2_1._replace(since="3.2.2", newest_cann="9.1", large_grid=LargeGrid.IF_PLAIN)
_RELEASES = (
    _3_2_1._replace(
        since="0",
        newest_cann="8.5",
        has_old_names=True,
        floors_remainder=True,
        takes_tf32=False,
        has_passes_in_process=False,
        has_own_later_passes=False,
        needs_pybind11=True,
        imports_every_backend=True,
    ),
    _3_2_1,
    _3_2_2,
    _3_2_2._replace(since="3.2.2.post1", newest_cann=""),
    _3_2_2._replace(
        since="3.6", newest_cann="", has_care_padding=False, takes_empty_grid=True, loads_thread_limit=True
    ),
    FrontEnd(UPSTREAM, "0", floors_remainder=True),
    FrontEnd(UPSTREAM, "3.3"),
    FrontEnd(UPSTREAM, "3.4", loads_thread_limit=True),
)


def of(environment: Mapping[str, str]) -> FrontEnd:
    """Of a back end, or of a stored finding. One that names no version is taken for the oldest."""
    distribution = UPSTREAM if UPSTREAM in environment and ASCEND not in environment else ASCEND
    try:
        return find(distribution, environment.get(distribution, "0"))
    except InvalidVersion:
        return find(distribution, "0")


def in_its_names(source: str, front_end: FrontEnd) -> str:
    """A generated kernel is written and stored in the names of triton-ascend 3.2.0, and translated where it runs."""
    if not front_end.is_ascend or front_end.has_old_names:
        return source
    moved = "extract_slice|insert_slice|get_element|multibuffer|parallel|sort|flip" + "|cast" * (
        "overflow_mode" in source
    )
    source = re.sub(rf"\btl\.({moved})\(", r"tl.extra.cann.extension.\1(", source)
    source = source.replace("tl.extra.ascend.", "tl.extra.cann.")
    return source if front_end.has_care_padding else source.replace(", care_padding=False", "")


def find(distribution: str, version: str) -> FrontEnd:
    """A release candidate or a development build counts as its release."""
    given = Version(version)
    release = Version(given.base_version + f".post{given.post}" * given.is_postrelease)
    return [each for each in _RELEASES if each.distribution == distribution and Version(each.since) <= release][-1]
