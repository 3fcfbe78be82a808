"""The Ascend chips that the emulator can stand for.

The figures are those of `NPUTargetSpec.td` in AscendNPU-IR. Listed are the chips that both halves of the pinned
toolchain accept, which leaves out the 310B: `bishengir-compile` cannot target it.
"""

from dataclasses import dataclass

from fuzzer.errors import BackendUnavailable

KIB = 1024


@dataclass(frozen=True)
class Soc:
    name: str
    cube_cores: int
    ub_bytes: int = 192 * KIB  # The unified buffer, which holds a vector core's tiles.
    l1_bytes: int = 512 * KIB  # Holds the operands of `dot`.
    l0c_bytes: int = 128 * KIB  # Holds its accumulator.

    @property
    def vector_cores(self) -> int:
        return 2 * self.cube_cores

    @property
    def family(self) -> str:
        """CANN's short name: Ascend910B, Ascend910_93 or Ascend910_95."""
        return self.name[: -2 if "_" in self.name else -1]


_A2 = {"910B1": 24, "910B2": 24, "910B3": 20, "910B4": 20}
_A3 = {"910_9362": 20, "910_9372": 20, "910_9381": 24, "910_9382": 24, "910_9391": 24, "910_9392": 24}
_A5 = {"910_9579": 28, "910_9581": 32, "910_9589": 32, "910_9599": 36}
SOCS = {
    soc.name: soc
    for soc in (
        *(Soc(f"Ascend{chip}", cores) for chip, cores in (_A2 | _A3).items()),
        *(Soc(f"Ascend{chip}", cores, ub_bytes=248 * KIB, l0c_bytes=256 * KIB) for chip, cores in _A5.items()),
    )
}
DEFAULT = "Ascend910B3"


def find(name: str) -> Soc:
    """The chip of this name, in any letter case and with or without its "Ascend"."""
    for soc in SOCS.values():
        if soc.name.lower() in (name.lower(), f"ascend{name.lower()}"):
            return soc
    raise BackendUnavailable(f"unknown SoC {name!r}: choose from {', '.join(SOCS)}")
