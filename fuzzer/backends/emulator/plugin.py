"""What the emulator and the interpreter both give Triton in place of a card: a driver, a launcher and a binary."""

import base64
import functools
import math
import operator
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import triton
from triton.runtime.cache import get_cache_manager

from fuzzer.backends import error_texts, launches, socs, toolchain
from fuzzer.backends.emulator import caches
from fuzzer.backends.emulator.compiled import CompiledKernel, pack
from fuzzer.backends.emulator.lowering import decisions
from fuzzer.backends.emulator.lowering.kernel import lower
from fuzzer.backends.emulator.machine import Kernel, Machine, Stopped
from fuzzer.backends.emulator.native import jit
from fuzzer.backends.emulator.runtime import library
from fuzzer.backends.front_ends import MOST_PROGRAMS, LargeGrid
from fuzzer.backends.host import Memory
from fuzzer.backends.interface import LAUNCH_LOG_VARIABLE, Execution, LastStage
from fuzzer.backends.standin.driver import CardDriver
from fuzzer.errors import Unsupported

Grid = tuple[int, int, int]
Arguments = Sequence[tuple[str, Any]]
Lower = Callable[[str], tuple[CompiledKernel, str]]  # From MLIR's generic form to LLVM IR.

LIBRARY = str(Path(triton.__file__).parent) + os.sep
_NOT_PLAIN = re.compile(r"tt\.atomic_|tt\.elementwise_inline_asm|isVolatile = true|cacheModifier =")
_PHILOX = re.compile(r"-766435501\b|\b3528531795\b")  # Its first multiplier, which no other code has.
_PADDINGS = {"zero": 1, "nan": 2}


@functools.cache
def toolchain_key() -> str:
    """In place of Triton's own, which reads hundreds of MB in every process and still misses a rebuilt front end."""
    files = sorted(file for file in Path(triton.__file__).parent.rglob("*") if "__pycache__" not in file.parts)
    return repr([(file, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files if file.is_file()])


def prepare(cache: Path) -> None:
    os.environ.update(TRITON_CACHE_DIR=str(cache), TRITON_DISABLE_LINE_INFO="0")
    triton.runtime.cache.FileCacheManager.put = caches.put
    for module in (triton.compiler.compiler, triton.runtime.cache):
        if hasattr(module, "triton_key"):
            module.triton_key = toolchain_key
    if toolchain.front_end().is_ascend:
        # Later releases read CANN's version for their cache key, and fail without it. No binary here depends on it.
        vars(import_module("triton.backends.ascend.compiler"))["get_cann_version_file_hash"] = str


class Compiler:
    """For Triton's back end. Hints of divisibility change no result, and without them far fewer variants compile."""

    target: object
    supports_native_tensor_specialization = False

    def hash(self) -> str:
        return f"{self.target}-{library.version()}"

    def compute_spec_key(self, argument: object, align: bool) -> str:
        return "1" if type(argument) is not bool and isinstance(argument, int) and argument == 1 else "N"

    def get_attrs_descriptor(self, parameters: object, arguments: object) -> Any:
        descriptor = super().get_attrs_descriptor(parameters, arguments)  # type: ignore[misc]
        descriptor.arg_properties["tt.divisibility"] = []
        return descriptor

    @staticmethod
    def get_arg_specialization(*arguments: object, **options: object) -> str:
        return ""

    get_int_specialization = get_tensor_specialization = get_arg_specialization


def generic_form(module: Any) -> str:
    """Triton has no switch for it. But MLIR prints an invalid module so, and an attribute of no dialect is invalid."""
    module.set_attr("generic", triton._C.libtriton.ir.builder(module.context).get_bool_attr(True))
    return str(module)


def binary(name: str, generic: Callable[[], str], lower: Lower, ttir: str, linalg: str = "", level: int = 1) -> bytes:
    """What cannot be lowered gets a binary too, which says why, so that it is not compiled again."""
    text = ""
    try:
        compiled, assembly = lower(text := generic())
        compiled.generic = base64.b64encode(zlib.compress(text.encode())).decode()
        compiled.variant = zlib.crc32(f"{compiled.name} {assembly}".encode())
        object_code = jit.assemble(assembly, level)
    except (Unsupported, Exception) as error:  # Triton would report a fault of ours as its own.
        reason = str(error) if isinstance(error, Unsupported) else f"npufuzz failed in lowering: {error!r:.300}"
        compiled, object_code = CompiledKernel(name, unsupported=reason), b""
    compiled.linalg, compiled.is_plain = linalg, not (_NOT_PLAIN.search(ttir) or "sync_block_lock" in linalg)
    compiled.draws_numbers = bool(_PHILOX.search(text))
    return pack(compiled, object_code)


def _traced(kernel: Kernel, lower: Lower) -> Kernel:
    if not kernel.traced:
        with launches.compiling(), decisions.tracing() as noted:
            compiled, assembly = lower(zlib.decompress(base64.b64decode(kernel.compiled.generic)).decode())
            compiled.variant, compiled.linalg, compiled.decisions = (
                kernel.compiled.variant,
                kernel.compiled.linalg,
                noted,
            )
            kernel.traced = Kernel(pack(compiled, jit.assemble(assembly))) if noted else kernel
    return kernel.traced


class Driver(CardDriver):
    def __init__(self, soc: socs.Soc, cache: Path, launcher: type["Launcher"], as_gpu: bool = False) -> None:
        super().__init__(soc, as_gpu)
        self.launcher_cls, self.front_end = functools.partial(launcher, self), toolchain.front_end()
        if not (as_gpu or self.front_end.is_ascend):  # The IR is upstream's, but the card would be an Ascend.
            self.front_end = self.front_end._replace(large_grid=LargeGrid.IF_PLAIN)
        self.machine = Machine(library.cache_file())
        self.variants = caches.Variants(cache)
        self.watchers: list[tuple[Memory, Execution]] = []
        self.before_launch: Callable[[], None] = lambda: None
        # For a test suite: each launch runs again at the last stage, whose results it then gets.
        self.redoing: LastStage | None = None
        self.redone = Counter[bool]()  # Its launches, by whether they got there.

    @contextmanager
    def checking(self, memory: Memory, execution: Execution) -> Iterator[None]:
        self.watchers.append((memory, execution))
        try:
            with suppress(Stopped):
                yield
        finally:
            self.watchers.pop()

    def load_binary(self, name: str, binary: bytes, *others: object) -> tuple[object, ...]:
        kernel = Kernel(binary)
        return kernel, kernel, 0, 0, *[math.inf] * self.front_end.loads_thread_limit


class Launcher(ABC):
    """Made for each variant, just before its first launch."""

    def __init__(self, driver: Any, source: Any, metadata: Any) -> None:
        if not hasattr(source, "fn"):
            raise Unsupported("without a card, a kernel must be compiled from its Python source")
        self.driver, self._function, self._hash = driver, source.fn, metadata.hash
        self._kinds = [
            (name, "constexpr" if name in source.constants else kind) for name, kind in source.signature.items()
        ]
        self.options = metadata._asdict()
        os.utime(get_cache_manager(metadata.hash).cache_dir)  # What is in use is pruned last.
        driver.variants.use(self._hash, self._function)

    @staticmethod
    def lower(text: str) -> tuple[CompiledKernel, str]:
        return lower(text, LIBRARY)

    @abstractmethod
    def admit(self, kernel: Kernel, execution: Execution) -> None:
        """Raises if it cannot be launched."""

    @abstractmethod
    def launch(
        self, kernel: Kernel, grid: Grid, arguments: Arguments, memory: Memory, execution: Execution
    ) -> None: ...

    def __call__(self, x: int, y: int, z: int, stream: int, kernel: Kernel, _: object, *rest: Any) -> None:
        description, on_enter, on_exit, *values = rest
        driver, grid = self.driver, (operator.index(x), operator.index(y), operator.index(z))
        driver.variants.use(self._hash, self._function)
        memory, execution = driver.watchers[-1] if driver.watchers else (Memory(), Execution())
        self.admit(kernel, execution)
        self._check_grid(kernel.compiled, grid)
        arguments = [each for named, value in zip(self._kinds, values, strict=True) for each in _passed(*named, value)]
        execution.has_drawn |= kernel.compiled.draws_numbers
        if launches.running_call().traced is not None:
            kernel = _traced(kernel, self.lower)
        driver.before_launch()
        if on_enter:
            on_enter(description)
        try:
            if min(grid) > 0:
                self.launch(kernel, grid, arguments, memory, execution)
        finally:
            if kernel.compiled.variant in execution.coverage and (log := os.environ.get(LAUNCH_LOG_VARIABLE)):
                _note_launch(log, self._function.__name__)
            if execution.faults and not driver.watchers:
                raise RuntimeError("; ".join(f"{fault.kind}: {fault.summary}" for fault in execution.faults))
        if on_exit:
            on_exit(description)

    def _check_grid(self, compiled: CompiledKernel, grid: Grid) -> None:
        """As CANN would."""
        front_end, programs = self.driver.front_end, math.prod(grid)
        if not (programs or front_end.takes_empty_grid):
            raise RuntimeError(error_texts.EMPTY_GRID)
        is_limited = programs > MOST_PROGRAMS and front_end.large_grid is not LargeGrid.ALLOWED
        if is_limited and not front_end.loops_over_grid(compiled.is_plain, self.options):
            raise RuntimeError(error_texts.LARGE_GRID.format(programs))


def _passed(name: str, kind: Any, value: Any) -> Arguments:
    """What an argument comes to at run time."""
    if isinstance(kind, tuple):
        return [each for at, part in enumerate(kind) for each in _passed(f"{name}[{at}]", part, value[at])]
    if kind.startswith("tensordesc"):
        parts = (value.base, _PADDINGS[getattr(value, "padding", "zero")], *value.shape, *value.strides)
        return [(name, each) for each in parts]
    return [] if kind == "constexpr" else [(name, value)]


def _note_launch(log: str, name: str) -> None:
    with suppress(FileNotFoundError), Path(log).open("a", encoding="utf-8") as file:  # We may outlive its folder.
        print(name, file=file)
