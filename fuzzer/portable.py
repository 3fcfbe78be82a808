"""What Python 3.10 lacks."""

import sys

if sys.version_info >= (3, 11):
    from enum import StrEnum as StrEnum
else:
    from backports.strenum import StrEnum as StrEnum


def python_command(code: str, *options: str) -> list[str]:
    """Runs the code without the current folder on its path, as `-P` does."""
    return [sys.executable, *options, "-c", f"import sys; sys.path[:] = filter(None, sys.path); {code}"]
