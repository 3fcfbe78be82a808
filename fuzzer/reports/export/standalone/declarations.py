"""Stands in for `fuzzer`, for targets that a factory or a table makes."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from fuzzer.layout import Layout

__all__ = ["Choice", "Derived", "Float", "Int", "Layout", "Layouts", "Tensor", "target"]

KEPT_OPTIONS = ("compare", "writes", "scratch", "gradients", "tolerance")
DECLARED: list[SimpleNamespace] = []


def target(reference: Any = None, inputs: Any = None, **options: Any) -> Callable[[Any], Any]:
    def declare(launcher: Any) -> Any:
        kept = {name: value for name, value in options.items() if name in KEPT_OPTIONS}
        specs = {**(inputs or {}), **(options.get("steps") or {})}
        DECLARED.append(SimpleNamespace(inputs=specs, keywords=dict(kept, launcher=launcher, reference=reference)))
        return launcher

    return declare


def declared(name: str, launcher: object = None) -> SimpleNamespace:
    found = [each for each in DECLARED if each.keywords["launcher"] is launcher]
    found += [each for each in DECLARED if getattr(each.keywords["launcher"], "__name__", None) == name]
    if not found:
        raise LookupError(f"this file declares no target {name!r}")
    return found[0]


def spec(*fields: str) -> Callable[..., SimpleNamespace]:
    """Nothing is drawn here, so a spec only holds what it was given."""
    return lambda *values, **named: SimpleNamespace(**dict(zip(fields, values, strict=False)), **named)


Int = spec("low", "high")
Float = spec("low", "high")
Tensor = spec("shape", "dtype")
Derived = spec("function")
Layouts = spec("max_size", "overlapping")


def Choice(*options: object) -> SimpleNamespace:
    return SimpleNamespace(options=options)
