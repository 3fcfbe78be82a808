"""A back end for Triton whose only stage after the kernel's IR is the interpreter's lowering."""

import re
from importlib import import_module
from typing import Any

from triton.backends import Backend, backends
from triton.backends.compiler import GPUTarget

from fuzzer.backends import toolchain
from fuzzer.backends.emulator import plugin
from fuzzer.backends.emulator.compiled import CompiledKernel
from fuzzer.backends.interpreter.lowering.kernel import lower
from fuzzer.backends.standin.driver import GPU
from fuzzer.backends.standin.options import WithCurrentOptions

_ONLY_FOR_NVIDIA = ("launch_pdl", "maxnreg", "ptx_version")


class _Stages(plugin.Compiler):
    binary_ext: str

    def pack_metadata(self, metadata: object) -> tuple[()]:
        return ()

    def add_stages(self, stages: dict[str, Any], *options: object) -> None:
        stages.update({"ttir": lambda module, metadata: module, self.binary_ext: _emit})


class _ForAscend(WithCurrentOptions):
    """Lets upstream's back end stand for the vendor's."""

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(GPU)  # type: ignore[call-arg]

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return True

    def parse_options(self, given: dict[str, Any]) -> Any:
        if foreign := [name for name in _ONLY_FOR_NVIDIA if given.get(name)]:
            raise KeyError(f"triton-ascend has no launch option {foreign[0]}")
        return super().parse_options(given | {"num_warps": 4})  # An Ascend takes any number.

    def get_codegen_implementation(self, *options: object) -> dict[str, Any]:
        functions = super().get_codegen_implementation(*options)  # type: ignore[misc]
        return {**functions, "min_dot_size": lambda left, right: (1, 1, 1)}


def install(as_gpu: bool) -> None:
    if toolchain.front_end().is_ascend:
        name, bases = "ascend", [WithCurrentOptions, import_module("triton.backends.ascend.compiler").AscendBackend]
    else:
        name, bases = "nvidia", [*[_ForAscend] * (not as_gpu), backends["nvidia"].compiler]
    ours = Backend(type("Compiler", (_Stages, *bases), {}), backends[name].driver)
    backends.clear()
    backends[name] = ours


def _emit(module: Any, metadata: dict[str, Any]) -> bytes:
    ttir, generic = str(module), plugin.generic_form(module)
    name = re.findall(r'tt\.func public @"?([^"(]+)|sym_name = "([^"]+)"', ttir)[0]
    metadata.update(name="".join(name), shared=0)
    return plugin.binary(metadata["name"], lambda: generic, lower_ir, ttir)


def lower_ir(text: str) -> tuple[CompiledKernel, str]:
    return lower(text, plugin.LIBRARY, toolchain.front_end().has_care_padding)
