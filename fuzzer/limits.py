"""How much memory and time a case may take."""

from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Limits:
    case_bytes: int = 256 * MIB  # Of the input tensors' elements.
    case_seconds: float = 10.0  # For the launcher, compiles aside. Past it, the case hangs.
    shrink_seconds: float = 20.0  # For one finding.

    @property
    def judged_elements(self) -> int:
        """In one tensor of a large case. By default it is enough for 65,536 tiles of 1,024."""
        return self.case_bytes // 3

    @property
    def allocation_bytes(self) -> int:
        return 4 * self.case_bytes

    @property
    def worker_bytes(self) -> int:
        """Torch and the compiler, and the oracle's float64 copies of a largest case."""
        return 2048 * MIB + 24 * self.case_bytes
