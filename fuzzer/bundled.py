"""Where the bundled kernels and findings are: inside a wheel's package, or in the checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent
KERNELS = ROOT / "kernels"
OPS = KERNELS / "ops"  # Too many to compile in a minute, so a run with no path takes a sample of them.
TRIAGED = ROOT / "corpus" / "triaged"


def is_kernel(path: Path, label: str) -> bool:
    """Whether a target file is a bundled one, or an unchanged copy. A user's may well have the same label."""
    own = ROOT / label
    return own.is_relative_to(KERNELS) and own.is_file() and own.read_bytes() == path.read_bytes()
