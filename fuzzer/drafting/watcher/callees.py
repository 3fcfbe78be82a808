"""Describes the function that a frame runs: its parameters, the names that it goes by, and how to import it."""

import gc
import inspect
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import torch

from fuzzer.drafting.records import Callee, Kind, Origin, Parameter
from fuzzer.drafting.watcher.origins import (
    Namespace,
    added_folders,
    follow,
    is_of_tests,
    layers,
    origin_in,
    own_origin,
    users_frames,
)


class Known(NamedTuple):
    callee: Callee
    signature: inspect.Signature


def parameters_of(signature: inspect.Signature) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(each.name, each.kind, each.default is not each.empty) for each in signature.parameters.values()
    )


def of_apply(frame: FrameType) -> Known:
    """An autograd Function's `apply`, whose parameters are those of `forward`."""
    function = frame.f_locals["cls"]
    takes_context = function.setup_context is torch.autograd.Function.setup_context
    parameters = list(inspect.signature(function.forward).parameters.values())
    parameters = parameters[bool(takes_context and parameters and parameters[0].kind is not Kind.VAR_POSITIONAL) :]
    by_position = [
        each.replace(kind=Kind.POSITIONAL_ONLY) if each.kind < Kind.VAR_POSITIONAL else each for each in parameters
    ]
    signature, name, home = inspect.Signature(by_position), function.__qualname__, own_origin(function)
    aliases = {name, f"{name}.forward"}
    aliases |= {f"{alias}.apply" for _, alias in _globals(frame, lambda value: value is function)}
    aliases |= {
        alias for _, alias in _globals(frame, lambda value: inspect.ismethod(value) and value == function.apply)
    }
    origin = home and Origin(home.module, f"{home.path}.apply", home.file, home.folder)
    return _known(f"{name}.apply", home.module if home else function.__module__, origin, signature, aliases)


def _qualified_name(code: CodeType) -> str:
    """Python 3.10 keeps it only on the function."""
    functions = () if hasattr(code, "co_qualname") else filter(inspect.isfunction, gc.get_referrers(code))
    return next((each.__qualname__ for each in functions), getattr(code, "co_qualname", code.co_name))


def of_frame(frame: FrameType) -> Known:
    code, name = frame.f_code, _qualified_name(frame.f_code)
    first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    outermost, namespace = follow(frame.f_globals, name), frame.f_globals
    found = list(_globals(frame, lambda value: _function_in(value, code) is not None))
    aliases = {alias for _, alias in found}
    if outermost is None and found:  # A lambda, or what a factory made.
        namespace, name = found[0]
        outermost = namespace[name]
    signature = inspect.signature(_function_in(outermost, code) or _bare(code), follow_wrapped=False)
    if inspect.ismethod(outermost):
        signature = signature.replace(parameters=list(signature.parameters.values())[1:])
        if isinstance(first, type) and (home := own_origin(first)):  # It may be a subclass.
            name = f"{home.path}.{code.co_name}"
            return _known(name, home.module, Origin(home.module, name, home.file, home.folder), signature, aliases)
    elif "." in name and hasattr(type(first), code.co_name):
        owners = [type(first).__qualname__, *(alias for _, alias in _globals(frame, lambda value: value is first))]
        aliases |= {f"{owner}.{code.co_name}" for owner in owners}
        aliases |= set(owners if code.co_name in ("forward", "__call__") else ())
    origin = origin_in(namespace, name)
    return _known(name, origin.module, None if outermost is None else origin, signature, aliases)


def _known(
    name: str, module: str, origin: Origin | None, signature: inspect.Signature, aliases: Iterable[str]
) -> Known:
    is_in_tests = is_of_tests(str(origin.file)) if origin else False
    callee = Callee(name, module, origin, parameters_of(signature), frozenset(aliases), added_folders(), is_in_tests)
    return Known(callee, signature)


def _globals(frame: FrameType, is_wanted: Callable[[Any], bool]) -> Iterator[tuple[Namespace, str]]:
    """Among those of the frame and of its callers."""
    for namespace in {id(each.f_globals): each.f_globals for each in users_frames(frame)}.values():
        yield from ((namespace, name) for name, value in list(namespace.items()) if is_wanted(value))


def _function_in(value: object, code: CodeType) -> FunctionType | None:
    inner = layers(value) if callable(value) else ()
    return next((each for each in inner if type(each) is FunctionType and each.__code__ is code), None)


def _bare(code: CodeType) -> FunctionType:
    """For its signature, less the defaults, when the function itself is out of reach."""
    return FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))
