"""Turns whatever a launcher raises into a fault. Triton's errors are known by name, since their modules vary."""

import inspect
import re
import sysconfig
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

from fuzzer.backends.error_texts import (
    advice_on_cuda,
    compiler_fault,
    device_fault,
    first_line,
    generalize,
    limit_fault,
)
from fuzzer.backends.sites import line_of_def, place, site_at, statement_at
from fuzzer.faults import MAY_BE_NEWER, Blame, Fault, Kind, Site, Stage

_LIBRARIES = ("triton", "torch", "torch_npu", "numpy", "fuzzer")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# Triton refuses bad code with other errors. One of these from its own code is a stumble, which valid code may cause.
_STUMBLES = (AttributeError, IndexError, KeyError, UnboundLocalError, RecursionError)
_OF_A_DTYPE = re.compile(r"dtype|\b(?:fp|bf|u?int)\d")


def diagnose(error: BaseException) -> Fault:
    chain = list(_causes(error))
    fault = _from_device(chain) or _from_compiler(chain) or _from_python(error)
    return replace(fault, artifacts={"traceback": "".join(traceback.format_exception(error)), **fault.artifacts})


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that led to it, outermost first. Triton hides some of them with `from None`."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        hidden = _is(error, "CompilationError", "MLIRCompilationError")
        error = error.__cause__ or (error.__context__ if hidden else None)


def _is(value: object, *names: str) -> bool:
    return any(each.__name__ in names for each in type(value).__mro__)


def _frames(error: BaseException) -> list[tuple[FrameType, int]]:
    return list(traceback.walk_tb(error.__traceback__))


def _raising_file(error: BaseException) -> str:
    return next((frame.f_code.co_filename for frame, _ in _frames(error)[-1:]), "")


def _from_device(chain: list[BaseException]) -> Fault | None:
    """A card reports late, so the line that happened to hear of it is no site."""
    return next(
        (fault for each in chain if isinstance(each, RuntimeError) and (fault := device_fault(str(each)))), None
    )


def _from_compiler(chain: list[BaseException]) -> Fault | None:
    for index, error in enumerate(chain):
        if _is(error, "CompilationError"):
            return _front_end_fault(chain[index:])
        stage = _compile_frame(error)
        if stage or _is(error, "MLIRCompilationError", "PTXASError"):
            return _later_stage_fault(error, stage)
        if fault := limit_fault(str(error)):
            kernel = _launched_kernel(error)
            signature = f"{kernel.__name__}: {fault.signature}" if kernel else fault.signature
            return _with_grid(replace(fault, signature=signature, site=_users_site(error)), error)
    return None


def _with_grid(fault: Fault, error: BaseException) -> Fault:
    """The vendor's message leaves out the size that it refused, which its frame still holds."""
    needed = next((frame.f_locals.get("grid_all_size") for frame, _ in _frames(error)[-1:]), None)
    needed = needed or next(iter(re.findall(r"has (\d+) programs", str(error))), None)
    if needed is None:
        return fault
    summary = f"the grid{_at(fault.site)} needs {needed} programs, and {fault.details['available']} are available"
    return replace(fault, summary=summary, details={**fault.details, "needed": int(needed)})


def _launched_kernel(error: BaseException) -> Any:
    owners = (frame.f_locals.get("self") for frame, _ in reversed(_frames(error)))
    return next((owner for owner in owners if _is(owner, "JITFunction")), None)


def _compile_frame(error: BaseException) -> FrameType | None:
    """The frame of Triton's `compile`, if the error came from one of its stages."""
    frames = (frame for frame, _ in _frames(error))
    return next((each for each in frames if each.f_code.co_name == "compile" and "compile_ir" in each.f_locals), None)


def _later_stage_fault(error: BaseException, stage: FrameType | None) -> Fault:
    fault = compiler_fault(str(error))
    kernel = _launched_kernel(error)
    if kernel and fault.kind is Kind.LIMIT:
        fault = replace(fault, signature=f"{kernel.__name__}: {fault.signature}")
    texts = _kept_ir(stage) if stage else _launched_ir(error)
    return replace(fault, site=_kernel_site(kernel, 1) if kernel else None, artifacts=fault.artifacts | texts)


def _launched_ir(error: BaseException) -> dict[str, str]:
    """The emulator raises a refusal of the later passes at the launch, when the compile is over."""
    stages = (getattr(frame.f_locals.get("kernel"), "asm", None) for frame, _ in reversed(_frames(error)))
    texts = next((each for each in stages if isinstance(each, dict)), {})
    return {name: texts[name] for name in ("ttir", "ttadapter") if name in texts}


def _kept_ir(stage: FrameType | None) -> dict[str, str]:
    """What the stages before the failing one wrote to Triton's cache, and what the card's stage was given."""
    written = stage.f_locals.get("metadata_group", {}) if stage else {}
    paths = {Path(name).suffix[1:]: Path(path) for name, path in written.items()}
    return {name: paths[name].read_text() for name in ("ttir", "ttadapter") if name in paths and paths[name].exists()}


def _front_end_fault(chain: list[BaseException]) -> Fault:
    """`chain` runs from the launched kernel, through each function that it calls, to the first error."""
    errors: list[Any] = [each for each in chain if _is(each, "CompilationError")]
    root = chain[-1]
    message = (errors[-1].error_message or "") if _is(root, "CompilationError") else f"{type(root).__name__}: {root}"
    reason = first_line(message) or type(root).__name__
    site = _innermost_site(errors, _launched_kernel(chain[0]))
    fault = Fault(
        Kind.COMPILE_ERROR,
        signature=f"{site.function}: {generalize(reason)}" if site else generalize(reason),
        summary=f"does not compile{_at(site)}: {reason}",
        site=site,
    )
    if _is_stumble(root):
        return fault
    if _is_unforeseen(root):
        return replace(fault, details={MAY_BE_NEWER: True})
    fault = fault if _is_vendors_rule(root) else replace(fault, details={MAY_BE_NEWER: True})
    return replace(fault, blame=Blame.KERNEL, evidence="Triton's front end rejects this code", stage=Stage.TRITON_IR)


def _is_stumble(root: BaseException) -> bool:
    if "incompatible function arguments" in str(root):  # Triton called its own C++ wrongly.
        return True
    # The code generator looks up the kernel's own names, so there a missing one is the kernel's slip.
    return isinstance(root, _STUMBLES) and "/language/" in _raising_file(root)


def _is_unforeseen(root: BaseException) -> bool:
    """Whether the language has run out of cases. A later release may have the one that is missing."""
    last = traceback.extract_tb(root.__traceback__)[-1:]
    return any("/language/" in each.filename and (each.line or "").startswith("assert False") for each in last)


def _is_vendors_rule(root: BaseException) -> bool:
    """Whether the language refuses something on purpose that the card lacks, so that no later release would take it."""
    file = _raising_file(root)
    return "/language/" in file and ("/triton_patch/" in file or bool(_OF_A_DTYPE.search(str(root))))


def _is_from_triton(error: BaseException) -> bool:
    names = [str(frame.f_globals.get("__name__")) for frame, _ in _frames(error)[-1:]]
    names += [str(getattr(error, "name", "")), str(getattr(getattr(error, "obj", None), "__name__", ""))]
    return any(name.partition(".")[0] == "triton" for name in names) and not isinstance(error, AssertionError)


def _innermost_site(errors: list[Any], kernel: Any) -> Site | None:
    """Each error holds a function's source and a line in it. Follows them while they stay in the user's code."""
    site = None
    for error in errors:
        kernel = kernel and next((each for each in _callable_from(kernel) if each.src == error.src), None)
        if kernel is None or _is_library(kernel.fn.__globals__):
            break
        site = _kernel_site(kernel, getattr(error.node, "lineno", 1))
    return site


def _callable_from(kernel: Any) -> list[Any]:
    scope = list(kernel.fn.__globals__.values())
    scope += [member for each in scope if inspect.ismodule(each) for member in vars(each).values()]
    return [kernel, *(each for each in scope if _is(each, "JITFunction"))]


def _kernel_site(kernel: Any, line: int) -> Site:
    """The site of a line, counted from the kernel's `def`."""
    return site_at(kernel.fn.__code__.co_filename, line_of_def(kernel.fn) + line - 1, kernel.fn.__name__)


def _from_python(error: BaseException) -> Fault:
    site = _users_site(error)
    name, message = type(error).__name__, first_line(str(error))
    said = message or (site.text if site else "no message")
    return Fault(
        Kind.EXCEPTION,
        # One `raise` is one fault, whatever words its message is made of.
        signature=f"{site.function}: {name}: {statement_at(site)}" if site else f"{name}: {generalize(message)}",
        summary=f"{name}{_at(site)}: {said}{advice_on_cuda(f'{said} {site and site.text}')}",
        site=site,
        details={"exception": name} | ({MAY_BE_NEWER: True} if _is_from_triton(error) else {}),
    )


def _users_site(error: BaseException) -> Site | None:
    for frame, line in reversed(_frames(error)):
        if not _is_library(frame.f_globals):
            return site_at(frame.f_code.co_filename, line, frame.f_code.co_name)
    return None


def users_frame(frame: FrameType | None) -> FrameType | None:
    """The nearest frame of the user's own code, from this one outwards."""
    while frame is not None and _is_library(frame.f_globals):
        frame = frame.f_back
    return frame


def _is_library(scope: dict[str, Any]) -> bool:
    """Whether a module's globals are those of Python, of a library below the launcher, or of generated code."""
    file = scope.get("__file__") or ""
    is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    return not file or is_standard or (scope.get("__package__") or "").partition(".")[0] in _LIBRARIES


def _at(site: Site | None) -> str:
    return f" at {place(site)}" if site else ""
