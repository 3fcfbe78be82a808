"""Makes modules that have no file."""

import importlib.machinery
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any


def register(name: str, members: Mapping[str, Any]) -> None:
    """A package with these members, importable from now on."""
    module = ModuleType(name)
    # Libraries ask `importlib.util.find_spec` what is there.
    module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
    module.__dict__.update(members, __path__=[])
    alias(name, module)


def alias(name: str, module: ModuleType) -> None:
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent in sys.modules:
        setattr(sys.modules[parent], child, module)
