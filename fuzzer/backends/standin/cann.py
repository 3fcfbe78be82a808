"""What libraries ask CANN about the chip: `tbe.common.platform`, and the variable that some read in its place."""

import os

from fuzzer.backends.socs import KIB, Soc
from fuzzer.backends.standin.modules import card
from fuzzer.backends.standin.registry import register

UB_VARIABLE = "ASCEND_UB_CAPACITY_BITS"
# Holds the value if it was ours. A child process may stand for another chip, and must tell ours from the user's.
_OUR_UB_VARIABLE = "NPUFUZZ_UB_CAPACITY_BITS"


def _specs(soc: Soc) -> dict[str, object]:
    return {
        "SOC_VERSION": soc.name,
        "FULL_SOC_VERSION": soc.name,
        "SHORT_SOC_VERSION": soc.family,
        "AICORE_TYPE": "AiCore",
        "CORE_NUM": soc.cube_cores,
        "CUBE_CORE_CNT": soc.cube_cores,
        "VECTOR_CORE_CNT": soc.vector_cores,
        "UB_SIZE": soc.ub_bytes,
        "L1_SIZE": soc.l1_bytes,
        "L0A_SIZE": 64 * KIB,
        "L0B_SIZE": 64 * KIB,
        "L0C_SIZE": soc.l0c_bytes,
    }


def _get_soc_spec(key: str) -> object:
    specs = _specs(card.soc)
    if key not in specs:
        raise RuntimeError(f"the stand-in for CANN does not know {key!r}, only {', '.join(specs)}")
    return specs[key]


def install() -> None:
    functions = {"get_soc_spec": _get_soc_spec, "set_current_compile_soc_info": lambda *args, **kwargs: "success"}
    for package in ("tbe", "tbe.common"):
        register(package, {})
    for module in ("tbe.common.platform", "tbe.common.platform.platform_info"):
        register(module, {key: key for key in _specs(card.soc)} | functions)


def export_ub_size() -> None:
    if os.environ.get(UB_VARIABLE) in (None, os.environ.get(_OUR_UB_VARIABLE)):
        os.environ[UB_VARIABLE] = os.environ[_OUR_UB_VARIABLE] = str(8 * card.soc.ub_bytes)
