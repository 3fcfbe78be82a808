"""Which of torch's operators a library overrides. Exports copy this: only torch here.

Each is tested alone, with torch's own kernels for all the others. Otherwise one bug in `zeros` or `copy_` would fail
hundreds of operators, and the checks around them too.
"""

import collections
import contextlib
import importlib
import sys
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import torch


def card_name() -> str:
    return "npu" if hasattr(torch, "npu") and not torch.cuda.is_available() else "cuda"


def overrides_of(module: str, function: str, folder: str) -> "Overrides":
    """Once for a process, which may run several exports."""
    made: dict[tuple[str, str], Overrides] = vars(torch.library).setdefault("_npufuzz_overrides", {})
    if (module, function) not in made:
        made[module, function] = Overrides(module, function, folder)
    return made[module, function]


class Overrides:
    def __init__(self, module: str, function: str, folder: str) -> None:
        """Imports the module, from `folder` if it is there, and calls the function."""
        extra = torch._C._get_privateuse1_backend_name()
        self.key = "CUDA" if extra == "privateuseone" else "PrivateUse1"
        self.device = card_name()
        self._from_python: list[tuple[Any, str, str, Any, dict[str, Any]]] = []
        sys.path[:0] = [folder] * bool(folder)
        # The card's own package registered its operators before anyone could look.
        before = {} if module == f"torch_{extra}" else self._registered()
        with self._listening():
            library = importlib.import_module(module)
            self._kept = getattr(library, function)() if function else None  # It may be what holds the registrations.
        self._kernels = [each for each in self._from_python if each[0]() and each[0]().m]
        changed = {name for name, place in self._registered().items() if before.get(name) != place}
        self.overloads = sorted(changed | {name for _, name, key, *_ in self._kernels if key})
        self.with_autograd = {name for _, name, key, *_ in self._kernels if key.startswith("Autograd")}
        self._in_force: list[torch.library.Library] = []
        self._by_operator: dict[str, dict[tuple[str, str], Any]] = collections.defaultdict(dict)
        for _, name, key, kernel, options in self._kernels:
            self._by_operator[name.partition(".")[0]] |= {(name, key): (kernel, options)} if key else {}
        for owner in {each[0]() for each in self._kernels}:
            owner._destroy()

    @contextlib.contextmanager
    def only(self, *operators: str) -> Iterator[None]:
        try:
            self.keep(*operators)
            yield
        finally:
            self.keep()

    def keep(self, *operators: str) -> None:
        """Registers these in place of the last. Those from C++ cannot be taken back, and are always there."""
        while self._in_force:
            self._in_force.pop()._destroy()
        self._in_force += [torch.library.Library("aten", "IMPL")] if operators else []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That a kernel is overridden.
            for operator in operators:
                for (name, key), (kernel, options) in self._by_operator[operator].items():
                    self._in_force[0].impl(name, kernel, key, **options)

    def _registered(self) -> dict[str, list[str]]:
        """Where the dispatcher says that each overload's kernel for the card came from."""
        names = torch._C._dispatch_get_registrations_for_dispatch_key(self.key)
        dumps = {name[len("aten::") :]: torch._C._dispatch_dump(name) for name in names if name.startswith("aten::")}
        # A name that torch lacks has no schema.
        real = {name: dump.splitlines() for name, dump in dumps.items() if "schema: (none)" not in dump}
        return {name: [line for line in lines if line.startswith(self.key)] for name, lines in real.items()}

    @contextlib.contextmanager
    def _listening(self) -> Iterator[None]:
        original = torch.library.Library.impl
        theirs = "CUDA" if self.device == "cuda" else self.key
        keys = {each: self.key for each in (theirs, self.key, "CompositeExplicitAutograd")}
        keys |= {f"Autograd{each}": f"Autograd{self.key}" for each in ("", theirs, self.key)}

        def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
            original(library, op_name, fn, dispatch_key, **options)
            name = (op_name if isinstance(op_name, str) else op_name.name()).removeprefix("aten::")
            packet, _, overload = name.partition(".")
            if library.ns == "aten":
                exists = hasattr(getattr(torch.ops.aten, packet, None), overload or "default")
                key = keys.get(dispatch_key or library.dispatch_key, "") * exists
                self._from_python.append((weakref.ref(library), name, key, fn, options))

        torch.library.Library.impl = impl  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            torch.library.Library.impl = original  # type: ignore[method-assign]
