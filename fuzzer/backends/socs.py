"""The Ascend chips that the emulator can stand for.

The figures are those of `NPUTargetSpec.td` in AscendNPU-IR. The 310B is left out: `bishengir-compile` cannot target it.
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
        """CANN's short name: Ascend910B, Ascend910_93 or Ascend910_95, which the 950 chips were first called."""
        return "Ascend910B" if "_" not in self.name else "Ascend910_93" if "_93" in self.name else "Ascend910_95"


_A2 = {"910B1": 24, "910B2": 24, "910B2C": 24, "910B3": 20, "910B4": 20}
_A3 = {"910_9362": 20, "910_9372": 20, "910_9381": 24, "910_9382": 24, "910_9391": 24, "910_9392": 24}
_A5_MODELS = {
    "910": "950z 9579 957b 957d 9581 9589 958a 958b 9599",
    "950PR": "950z 9579 957a 957b 957c 957d 9589 958a 958b 958c 958d 9599 959a 959b",
    "950DT": "950x 950y 9571 9572 9573 9574 9575 9576 9577 9578 9581 9582 9583 9584 9585 9586 9587 9588 9591 9592 "
    "9595 9596 95A1 95A2",
}
_A5_CORES = {"950z": 4, "950x": 8, "950y": 8, "957": 28, "958": 32, "959": 36, "95A": 36}
_A5 = {
    f"{series}_{model}": _A5_CORES.get(model) or _A5_CORES[model[:3]]
    for series, models in _A5_MODELS.items()
    for model in models.split()
}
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
    listed = ", ".join(f"Ascend{chip}" for chip in _A2 | _A3)
    raise BackendUnavailable(
        f"unknown SoC {name!r}: choose from {listed}, or a 910_95, 950PR or 950DT such as 950PR_9579"
    )
