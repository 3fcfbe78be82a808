"""Turns LLVM IR into object code for this host, and loads object code into this process."""

import functools

import llvmlite
import llvmlite.binding as llvm

from fuzzer.errors import BackendUnavailable


@functools.cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    # Without it LLVM converts float16 through a compiler's support library, which may not be there.
    if not features.get("f16c", True):
        raise BackendUnavailable("the emulator needs a processor with the F16C instructions (any x86-64 since 2013)")
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten()


def fingerprint() -> str:
    """What object code depends on, besides its source."""
    return " ".join([llvmlite.__version__, *_host()])


def _new_machine(level: int) -> llvm.TargetMachine:
    triple, cpu, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=level, jit=True)


_shared_machine = functools.cache(_new_machine)


def assemble(text: str, level: int = 1) -> bytes:
    """Level 0 takes a third of the time of 1, and its scalar loops are up to eight times slower.

    Only level 2 runs the optimiser, which would take longer than all the rest. Kernels arrive vectorised.
    """
    machine = _shared_machine(level)
    # A context of its own, since a context keeps every constant that it has seen.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if level == 2:
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            options.loop_unrolling = False
            builder = llvm.create_pass_builder(machine, options)
            builder.getModulePassManager().run(module, builder)
        return bytes(machine.emit_object(module))


class Library:
    """Loaded object code, which is unloaded when this object dies."""

    def __init__(self, object_code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(0))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        self._engine.finalize_object()

    def address(self, symbol: str) -> int:
        return int(self._engine.get_function_address(symbol))

    def export(self, symbol: str) -> None:
        """Lets the libraries loaded from now on call this function."""
        llvm.add_symbol(symbol, self.address(symbol))
