"""Imports target files. Each sees its own neighbours, even when another folder has files of the same names."""

import importlib.util
import linecache
import sys
import sysconfig
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from fuzzer.errors import TargetError
from fuzzer.targets.declare import DECLARED, FOUND
from fuzzer.targets.locate import import_folders, package_parent
from fuzzer.targets.model import Target
from fuzzer.targets.neighbours import imports_from

_LIBRARIES = (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))


class Loader:
    def __init__(self, find_others: Callable[[ModuleType], dict[str, Target]] = lambda module: {}) -> None:
        """`find_others` is asked about a file that declares no target."""
        self._find_others = find_others
        self._files: dict[Path, dict[str, Target]] = {}
        self._base_path = list(sys.path)
        self._base_modules = set(sys.modules)
        self._folder: Path | None = None
        # What each folder's files had on the path, and had imported from it, when another folder took over.
        self._set_aside: dict[Path, tuple[list[str], dict[str, ModuleType]]] = {}

    def load(self, path: Path) -> dict[str, Target]:
        """The file's targets by name. Until the next call, imports resolve as they do for that file."""
        self._enter(path.parent)
        if path not in self._files:
            module = _import_or_explain(path)
            self._files[path] = _named_targets(module) or self._find_others(module)
            _pin_sources()
        return self._files[path]

    def _enter(self, folder: Path) -> None:
        if folder == self._folder:
            return
        if self._folder:
            added = [Path(entry).resolve() for entry in sys.path if entry not in self._base_path]
            local = [name for name in set(sys.modules) - self._base_modules if _is_imported_from(name, added)]
            self._set_aside[self._folder] = (list(sys.path), {name: sys.modules.pop(name) for name in local})
        *first, last = map(str, import_folders(folder))
        sys.path[:], modules = self._set_aside.get(folder, ([*first, *self._base_path, last], {}))
        sys.modules.update(modules)
        self._folder = folder


def describe_error(error: BaseException, with_place: bool = True) -> str:
    """One line on an error in the user's code: what it was, and the last line of theirs that it passed."""
    if isinstance(error, SyntaxError):
        return f"{type(error).__name__}: {error.msg} ({Path(error.filename or '').name}, line {error.lineno})"
    text = str(error) if isinstance(error, TargetError) else f"{type(error).__name__}: {error}"
    theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(Path(frame.filename))]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs and with_place else ""
    return text.strip().splitlines()[0] + place


def is_users_file(file: Path) -> bool:
    return file.is_file() and not any(map(file.is_relative_to, _LIBRARIES)) and "site-packages" not in file.parts


def _pin_sources() -> None:
    """Triton reads a kernel's file again at each compile, and after an edit would fail on it or name other lines."""
    for name, entry in list(linecache.cache.items()):
        if len(entry) == 4 and entry[1] is not None and is_users_file(Path(name)):
            linecache.cache[name] = (entry[0], None, *entry[2:])  # With no time, it is never taken for stale.


def _is_imported_from(name: str, folders: list[Path]) -> bool:
    top = name.partition(".")[0]
    spec = getattr(sys.modules.get(top), "__spec__", None)
    places = [*(spec.submodule_search_locations or [spec.origin])] if spec else []
    return any(place and Path(place).parent in folders for place in places)


def _import_or_explain(path: Path) -> ModuleType:
    try:
        return _import(path)
    except BaseException as error:  # sys.exit, pytest.importorskip and what needs a card all raise no Exception.
        hint = "; install it, or put its folder on PYTHONPATH" * isinstance(error, ModuleNotFoundError)
        raise TargetError(describe_error(error) + hint) from None


def _import(path: Path) -> ModuleType:
    *packages, stem = path.with_suffix("").relative_to(package_parent(path.parent)).parts
    # Outside a package the name is ours, so that a file called select.py or triton.py displaces nothing.
    name = ".".join([*packages, stem]) if packages else f"npufuzz_target_{abs(hash(path))}"
    if packages and name not in sys.modules and _uses_its_package(path, packages[0]):
        # Its package goes first, since that may import from the file, and would find it half run.
        importlib.import_module(".".join(packages))
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec, "a .py file always has one"
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    linecache.cache.pop(str(path), None)
    # From the source, since cached bytecode can outlive an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _uses_its_package(path: Path, top: str) -> bool:
    """A folder called triton, say, is not what `import triton` means."""
    spec = imports_from(path, top) and importlib.util.find_spec(top)
    return bool(spec and spec.origin == str(package_parent(path.parent) / top / "__init__.py"))


def _named_targets(module: ModuleType) -> dict[str, Target]:
    """By their functions' names; targets that one factory made go by the names that the file gave them."""
    if isinstance(found := vars(module).get(FOUND), dict):
        return found
    declared: list[Target] = vars(module).get(DECLARED, [])
    own_names = [getattr(target.launcher.function, "__name__", "<lambda>") for target in declared]
    counts = Counter(own_names)
    named: dict[str, Target] = {}
    for target, name in zip(declared, own_names, strict=True):
        if counts[name] > 1 or name == "<lambda>":
            bound = [key for key, value in vars(module).items() if value is target.launcher.function]
            name = next((key for key in bound if key not in named), name)
        if name in named:
            raise TargetError(f"two targets are named '{name}'")
        named[name] = target
    return named
