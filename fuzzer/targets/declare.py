"""The `@target` decorator."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from fuzzer.errors import TargetError, suggestion
from fuzzer.steps import RESULT
from fuzzer.targets.gradients import check_variables, read_upstream
from fuzzer.targets.inputs import bind, read_inputs, refuse_misspelt
from fuzzer.targets.model import Function, Input, Target, TensorInput
from fuzzer.targets.sequences import as_sequence, read_steps
from fuzzer.targets.specs import Spec

# The global in which a file's targets gather.
DECLARED = "__npufuzz_targets__"
FOUND = "__npufuzz_found__"  # In a file that npufuzz has written: its targets, by name.
TOLERANCES = ("auto", "strict", "exact", "vendor")

Launcher = TypeVar("Launcher", bound=Callable[..., object])


def target(
    reference: Callable[..., object] | None = None,
    inputs: Mapping[str, Spec] | None = None,
    *,
    steps: Mapping[str, Spec] | None = None,
    writes: Iterable[str] = (),
    scratch: Iterable[str] = (),
    gradients: Iterable[str] = (),
    upstream: Mapping[str, object] | None = None,
    compare: Callable[..., object] | None = None,
    assume: Callable[..., object] | None = None,
    rejects: Callable[..., object] | Mapping[str, Callable[..., object]] | None = None,
    unsupported: Callable[..., object] | None = None,
    tolerance: str | Mapping[str, float] = "auto",
    seen: Iterable[Mapping[str, object]] = (),
    **misspelt: object,
) -> Callable[[Launcher], Launcher]:
    """Marks a launcher for fuzzing against `reference`, over `inputs`. The launcher stays callable as it was.

    Every function receives, by keyword, the inputs that its parameters name. `writes` names the tensors that both
    sides change in place, and `scratch` those that the launcher may overwrite. The `gradients` of the named
    tensors are compared too, for a drawn upstream gradient whose bounds and layout `upstream` may set. `compare` maps
    each side's `result` to what is compared. Cases for which `assume` is false are not run. Where a rule of `rejects`
    is true the launcher must raise, and nowhere else. Where `unsupported` is true the compiler may refuse the kernel.
    With no `reference`, it gets the checks that need none. `seen` lists calls that are known to be valid, for specs
    that are a guess. With `steps`, the launcher and the reference each return a function, which is called up to eight
    times with those inputs. A reference may take the launcher's `result`, and may return a distribution.
    See docs/targets.md.
    """

    def read(launcher: Launcher) -> Target:
        refuse_misspelt(misspelt, target)
        if not isinstance(inputs, Mapping):
            raise TargetError("write @target(reference=..., inputs=dict(...))")
        drawn, notes = read_inputs(inputs)
        local, notes = ({}, notes) if steps is None else read_steps(steps, inputs, drawn)
        shared, drawn = drawn, drawn | local
        in_scope = {"the reference": {*shared, "result"}, "compare": {*drawn, "result"}, "assume": {*drawn}}
        functions = {
            role: bind(function, role, in_scope.get(role, shared))
            for role, function in [
                ("the launcher", launcher),
                ("the reference", reference),
                ("compare", compare),
                ("assume", assume),
                ("unsupported", unsupported),
            ]
            if function is not None
        }
        if compare is not None and "result" not in functions["compare"].needs:
            raise TargetError("compare must take a parameter named 'result'")
        named_rules = rejects if isinstance(rejects, Mapping) else {} if rejects is None else {"rejects": rejects}
        rules = {str(name): bind(rule, f"rule '{name}'", shared) for name, rule in named_rules.items()}
        variables = _tensor_names(gradients, "gradients", drawn)
        sides: dict[str, Function] = {
            role: functions[role] for role in ("the launcher", "the reference") if role in functions
        }
        if steps is not None:  # What their functions take is known only when they run.
            sides = {}
        check_variables(variables, drawn, sides)
        implied = read_upstream(upstream, shared, has_gradients=bool(variables))
        users: list[Input] = [*functions.values(), *rules.values(), *drawn.values(), *implied.values()]
        used = {name for user in users for name in user.needs}
        notes += [_unused(name, functions) for name in drawn if name not in used and steps is None]
        written, overwritten = _tensor_names(writes, "writes", drawn), _tensor_names(scratch, "scratch", drawn)
        for name in set(written) & set(overwritten):
            raise TargetError(f"input '{name}' is in both writes and scratch")
        notes += [note for role, side in sides.items() for note in _not_given(role, side, written, drawn)]
        own_reference = functions.get("the reference")
        if own_reference and "result" in own_reference.needs and "result" not in shared:
            if steps is not None:
                raise TargetError("with steps, it is the function that the reference returns that may take 'result'")
            own_reference = own_reference.renamed({"result": RESULT})
        made = Target(
            functions["the launcher"],
            own_reference,
            drawn | implied,
            written,
            overwritten,
            functions.get("compare"),
            functions.get("assume"),
            rules,
            functions.get("unsupported"),
            _tolerance(tolerance),
            tuple(notes),
            variables,
            _seen(seen, shared),
        )
        return made if steps is None else as_sequence(made, list(local))

    def declare(launcher: Launcher) -> Launcher:
        try:
            _declaring_file_globals().setdefault(DECLARED, []).append(read(launcher))
        except TargetError as error:
            raise TargetError(f"target '{getattr(launcher, '__name__', launcher)}': {error}") from None
        return launcher

    if callable(reference) and inputs is None and not misspelt:
        raise TargetError("write @target(reference=..., inputs=dict(...)): the inputs are needed")
    return declare


def _declaring_file_globals() -> dict[str, Any]:
    """Those of the file being imported, even when a helper in another file applies the decorator for it."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals if frame else {}


def _unused(name: str, functions: Mapping[str, Function]) -> str:
    """A note, unless a misspelt parameter's default would silently stand in for the input."""
    for role, function in functions.items():
        defaulted = set(inspect.signature(function.function).parameters) - set(function.needs)
        for parameter in difflib.get_close_matches(name, defaulted, n=1, cutoff=0.75):
            raise TargetError(
                f"{role} takes '{parameter}', and nothing takes input '{name}': are they meant to be one?"
            )
    return f"nothing uses input '{name}'"


def _not_given(role: str, side: Function, written: Iterable[str], inputs: Mapping[str, Input]) -> Iterator[str]:
    """Notes on a slip in the declaration that would otherwise read as the kernel's failure."""
    if not side.needs and inspect.signature(side.function).parameters:
        yield f"{role} names no input among its parameters, so it is given none: a wrapper may hide them"
    elif not any(isinstance(each, Function) for each in inputs.values()):  # A Derived view would let it write.
        yield from (f"writes names '{name}', which {role} does not take" for name in written if name not in side.needs)


def _tensor_names(written: Iterable[str], keyword: str, inputs: Mapping[str, Input]) -> tuple[str, ...]:
    if not isinstance(written or (), Iterable):
        raise TargetError(f'{keyword} takes the names of inputs, as in {keyword}=("x",), not {written!r}')
    names = (written,) if isinstance(written, str) else tuple(written or ())
    tensors = [name for name, drawn in inputs.items() if isinstance(drawn, TensorInput | Function)]
    for name in names:
        if name not in tensors:
            raise TargetError(f"{keyword} names {name!r}, which is no tensor in inputs{suggestion(name, tensors)}")
    return tuple(dict.fromkeys(names))


def _seen(written: object, inputs: Mapping[str, Input]) -> tuple[Mapping[str, object], ...]:
    if not (isinstance(written, list | tuple) and all(isinstance(call, Mapping) for call in written)):
        raise TargetError("seen takes a list of calls, as in seen=[dict(M=4, N=128)]")
    numbers = [name for name, spec in inputs.items() if not isinstance(spec, TensorInput | Function)]
    for name in (name for call in written for name in call if name not in numbers):
        raise TargetError(f"seen names {name!r}, which is no number or Choice in inputs{suggestion(name, numbers)}")
    return tuple(written)


def _tolerance(written: object) -> str | Mapping[str, float]:
    if not isinstance(written, Mapping):
        if written not in TOLERANCES:
            raise TargetError(
                f"there is no tolerance {written!r}{suggestion(written, [*TOLERANCES, 'dict(rtol=, atol=)'])}"
            )
        return str(written)
    for key, value in written.items():
        if key not in ("rtol", "atol"):
            raise TargetError(f"tolerance has no key {key!r}{suggestion(key, ['rtol', 'atol'])}")
        if not (isinstance(value, int | float) and value >= 0):
            raise TargetError(f"tolerance's {key} must be a number from 0 up, not {value!r}")
    return {"rtol": 0.0, "atol": 0.0, **written}
