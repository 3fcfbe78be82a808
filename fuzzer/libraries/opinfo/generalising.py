"""Turns one valid call into a form: all the calls like it, with other sizes, dtypes, layouts and values."""

import keyword
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from fuzzer.libraries.forms import DTYPES, FLOATS, Form, TensorForm
from fuzzer.libraries.opinfo.calls import Call
from fuzzer.libraries.opinfo.recording import PRIVATE, backward_of
from fuzzer.libraries.opinfo.sizes import Size, free_sizes, indexed
from fuzzer.targets.model import FORM

Seed = dict[str, Any]

# What torch's documentation says of some operators, and no sample shows.
_SEVERAL_ANSWERS = re.compile(r"(^|_)(svd|eigh?|eigvals|qr|geqrf|ldl_factor|lu_factor|lu|lstsq)(_ex)?$")
_ANY_INDEX_OF_A_TIE = re.compile(r"^(mode|kthvalue|(nan)?median)$")
_ONE_WRITE_EACH = re.compile(r"scatter_?$|index_copy|index_put|^put|unpool")
_SORTED = ("sorted_sequence", "boundaries")
_MATRICES = re.compile(r"cholesky|triangular|ldl|eigh|eigvalsh")
_ANY_VALUES = re.compile(r"^_?(log_)?softmax$|^(max|min|sort|topk|cum\w+|clamp\w*|logsumexp|where|nan\w+|aminmax)$")
_SLOW_FOR_EXTREMES = re.compile("special_|gamma")
_MOST_LISTED = 256
_LETTERS = "MNKPQRSUVWXYZ"


class Unwritable(Exception):
    """The call has an argument that no case can hold."""


def seeds_of(call: Call, strided: Collection[str], for_backward: bool) -> Iterator[Seed]:
    """`strided` names the arguments that some call of a private operator was given with other strides."""
    form, sizes = _form(call, strided)
    dtypes = [_spelt(call.dtype)] if call.error else _dtypes(call)
    dtypes = [each for each in dtypes if each in FLOATS or not for_backward]
    if form.outs:
        for dtype in dtypes:
            for table, result in zip(form.outs.values(), tree_leaves(_cast(call, dtype).run()), strict=True):
                table[dtype] = _checked(result.dtype)
    elif form.has_reference and not (form.writes or call.error):
        form.gradients = [name for name in backward_of(call)[0] if _is_drawn(form.tensors[name])]
    if not dtypes or (for_backward and not form.gradients):
        return
    seed = {"T": dtypes, **{name: size.seen for name, size in sizes.items()}}
    yield seed | {FORM: replace(form, outs_are_empty=not form.outs).text}
    if form.outs and not call.error:
        yield seed | {FORM: form.text}
    elif _takes_any_values(call) and not for_backward and (floats := [each for each in dtypes if each in FLOATS]):
        wide = {name: replace(each, low=None, high=None) for name, each in form.tensors.items() if each.dtype == "T"}
        yield seed | {"T": floats, FORM: replace(form, tensors=form.tensors | wide, gradients=[]).text}


def outs_of(op: Any) -> list[str]:
    return [each.name for each in op._schema.arguments if each.is_out]


def plain_call(call: Call) -> Call:
    """The call of an `out=` overload as one of the functional operator, which can be tried with any sizes."""
    functional = _Functional(call.op)
    return replace(call, op=functional) if outs_of(call.op) else call


class _Functional:
    def __init__(self, op: Any) -> None:
        self._op = op

    def __getattr__(self, name: str) -> Any:
        return getattr(self._op, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._op.overloadpacket(*args, **kwargs)


def _form(call: Call, strided: Collection[str]) -> tuple[Form, dict[str, Size]]:
    if call.arguments.get("driver"):  # Each device has its own.
        raise Unwritable
    is_public = not PRIVATE.search(call.name)
    # The scales of an upsampling must agree with its sizes, and nothing checks that.
    is_fixed = call.error or ("upsample" in call.name and any(isinstance(each, float) for _, each in call.leaves()))
    found = [] if is_fixed else free_sizes(call, may_untie=is_public or len(call.tensors) == 1)
    limits = {name: indexed(call, name, found) for name, each in call.tensors.items() if _may_index(call, each)}
    writes_once = _ONE_WRITE_EACH.search(call.name) and not any(map(call.arguments.get, ("reduce", "accumulate")))
    listed = {name for name, limit in limits.items() if limit is None}
    if listed:
        found, listed = [], set(call.tensors) if writes_once or "pivots" in call.arguments else set(limits)
    letters = (letter for letter in _LETTERS if letter not in call.arguments)
    sizes = dict(zip(letters, found, strict=False))
    names = {slot: name for name, size in sizes.items() for slot in size.slots}
    tensors = {}
    for name, tensor in call.tensors.items():
        shape = [names.get((name, axis), length) for axis, length in enumerate(tensor.shape)]
        is_any = (is_public or name in strided) and "view" not in call.name and not call.error
        dtype = "T" if tensor.dtype is call.dtype else _checked(tensor.dtype)
        tensors[name] = each = TensorForm(shape, dtype, "any" if is_any else "contiguous")
        if name in listed:
            if tensor.numel() > _MOST_LISTED:
                raise Unwritable
            each.values = tensor.flatten().tolist()
        elif (limit := limits.get(name)) is not None:
            _as_index(
                each, call, tensor, names[limit.slots[0]] if isinstance(limit, Size) else limit, bool(writes_once)
            )
        else:
            _as_values(each, call, name, tensor)
    given = call.mapped(lambda name, value: _argument(call, name, value, names.get((name, None)))).arguments
    positional = [name for name, each in call.schema.items() if name in given and not each.kwarg_only]
    unnamed = (i + 1 for i, name in enumerate(positional) if "Tensor" in str(call.schema[name].type) or _is_odd(name))
    args = [given.pop(name) for name in positional[: max(unnamed, default=0)]]
    written = [*(name for name, each in call.schema.items() if each.is_write), *(() if call.error else call.changed())]
    form = Form(call.op.__name__, args, given, tensors, {name: size.most for name, size in sizes.items()}, call.outputs)
    form.writes = [name for name in tensors if name in written or name.rpartition("_")[0] in written]
    form.outs, form.error = {name: {} for name in outs_of(call.op)}, call.error
    form.has_reference = not (call.is_random or _SEVERAL_ANSWERS.search(call.name)) or bool(call.error)
    if _ANY_INDEX_OF_A_TIE.match(call.name) and len(call.op._schema.returns) > 1:
        form.outputs = [0]
    return form, sizes


def _is_odd(name: str) -> bool:
    return name == "self" or keyword.iskeyword(name)


def _is_drawn(form: TensorForm) -> bool:
    return form.values is None and not form.structure


def _may_index(call: Call, tensor: Tensor) -> bool:
    is_integer = not (tensor.is_floating_point() or tensor.dtype in (call.dtype, torch.bool))
    return is_integer and bool(tensor.numel()) and torch.Tag.pointwise not in call.op.tags and not call.error


def _as_index(form: TensorForm, call: Call, seen: Tensor, limit: str | int, is_distinct: bool) -> None:
    ignored = call.arguments.get("ignore_index")
    form.low, form.high = f"0-{limit}" if ignored is None and seen.min() < 0 else 0, f"{limit}-1"
    form.also = [] if ignored is None else [ignored]
    if is_distinct and form.shape:
        axis = call.arguments.get("dim", 0) % len(form.shape) if len(form.shape) > 1 else 0
        if len(form.shape) > 1 and "dim" not in call.arguments:
            raise Unwritable
        form.structure, form.axis, form.count, form.shape[axis] = "distinct", axis, form.shape[axis], limit
        form.low, form.layout = 0, "contiguous"


def _as_values(form: TensorForm, call: Call, name: str, seen: Tensor) -> None:
    """The signs that were seen, and the unit interval, may be what the operator needs."""
    values = seen.double().flatten()
    values = values[values.isfinite()]
    least, most = (values.min().item(), values.max().item()) if len(values) else (-1.0, 1.0)
    reach = 1 if max(-least, most) <= 1 and len(values) > 3 else 10 if max(-least, most) <= 10 else 100
    is_free = _takes_any_values(call) and "shift" not in call.name and "pow" not in call.name
    low = -reach if least < 0 or (is_free and len(values) < 8) else 0 if least < 0.01 else min(round(least, 2), reach)
    form.low, form.high = (0, 0) if call.error and not seen.is_floating_point() else (low, reach)
    if call.error:
        return
    if name == "random_samples":
        form.high = 0.99
    if name in _SORTED and seen.dim():
        form.structure = "sorted"
    elif _MATRICES.search(call.name) and seen.dim() > 1 and seen.numel() and seen.shape[-1] == seen.shape[-2]:
        shown = {"lower": seen.tril(), "upper": seen.triu(), "positive_definite": seen.mT}
        is_upper = bool(call.arguments.get("upper"))
        for structure in ("upper" if is_upper else "lower", "positive_definite"):
            if torch.allclose(seen, shown[structure], atol=1e-4) and form.shape[-1] == form.shape[-2]:
                form.structure, form.low, form.high = structure, -1, 1


def _takes_any_values(call: Call) -> bool:
    """OpInfo itself tries NaN, infinities and extremes on elementwise operators and reductions."""
    is_tried = type(call.info).__name__ in ("UnaryUfuncInfo", "BinaryUfuncInfo", "ReductionOpInfo")
    is_defined = is_tried or bool(_ANY_VALUES.match(call.name))
    return is_defined and not (call.error or call.is_random or _SLOW_FOR_EXTREMES.search(call.name))


def _argument(call: Call, name: str, value: Any, size: str | None) -> Any:
    if isinstance(value, Tensor) or size:
        return {"input": size or name}
    if isinstance(value, torch.dtype):
        return {"dtype": "T"} if value is call.dtype and not call.tensors else {"torch": _checked(value)}
    if isinstance(value, torch.device):
        return {"device": None}
    if value is torch.strided or isinstance(value, torch.memory_format):
        return {"torch": _spelt(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise Unwritable


def _dtypes(call: Call) -> list[str]:
    """Those that torch takes on the CPU and on a GPU."""
    on_cards = {_spelt(each) for each in call.info.supported_dtypes("cuda")} or set(DTYPES)
    return [name for name in DTYPES if name in on_cards and _cast(call, name).is_valid()]


def _cast(call: Call, dtype: str) -> Call:
    def change(_: str, value: Any) -> Any:
        if value is call.dtype and not call.tensors:
            return getattr(torch, dtype)
        if not (isinstance(value, Tensor) and value.dtype is call.dtype):
            return value
        cast = value.to(getattr(torch, dtype))
        return cast if cast.is_floating_point() else cast.masked_fill(cast == 0, 1)

    return call.mapped(change)


def _spelt(value: object) -> str:
    return str(value).removeprefix("torch.")


def _checked(dtype: torch.dtype) -> str:
    """Ascend has no float64 and no complex numbers."""
    if _spelt(dtype) not in DTYPES:
        raise Unwritable
    return _spelt(dtype)
