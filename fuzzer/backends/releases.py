"""The CANN releases whose later passes the emulator can run."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from fuzzer.errors import BackendUnavailable

DISTRIBUTION = "ascendnpu-ir"
RELEASES = {"8.5": "1.0.0", "9.0": "1.1.0", "9.1": "1.2.0"}  # Each with its build of that distribution.
NEWEST = "9.1"
# Their library gives a select's mask to the chip wherever it starts. The source of 8.5's is not public.
WITH_UNCHECKED_MASKS = ("9.0",)


def find(name: str | None) -> str:
    """The release of this name, or the default one. `8.5.0` and `CANN 8.5` name 8.5 too."""
    if name is None:
        return default()
    release = ".".join(name.lower().removeprefix("cann").strip(" -v").split(".")[:2])
    if release not in RELEASES:
        raise BackendUnavailable(f"unknown CANN release {name!r}: choose from {', '.join(RELEASES)}")
    return release


def default() -> str:
    return _nearest(installed_version())


def of(environment: Mapping[str, str]) -> str:
    """The release under which a finding was stored."""
    built = (release for release, build in RELEASES.items() if build == environment.get(DISTRIBUTION))
    return next(built, None) or _nearest(environment.get("cann") or installed_version())


def are_two(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Whether two environments have different ones of these releases."""
    return len({each.get(DISTRIBUTION) for each in (one, other)} & {*RELEASES.values()}) == 2


def installed_version() -> str | None:
    """That of the CANN which is set up, such as 8.5.0 or 8.3.RC1."""
    home = os.environ.get("ASCEND_HOME_PATH")
    files = Path(home).glob("*/ascend_toolkit_install.info") if home else ()
    lines = (line.strip() for file in files for line in file.read_text(errors="replace").splitlines())
    return next((line.removeprefix("version=") for line in lines if line.startswith("version=")), None)


def is_between(version: str, oldest: str, newest: str) -> bool:
    """With no `newest`, there is no end."""
    return _numbers(oldest) <= _numbers(version) <= _numbers(newest or version)


def _nearest(version: str | None) -> str:
    """The first release that is no older."""
    numbers = _numbers(version or NEWEST) or _numbers(NEWEST)
    return next((release for release in RELEASES if _numbers(release) >= numbers), NEWEST)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
