"""One form of call of an operator, as plain data and as the source of a target. Nothing here imports torch.

A case keeps its form as JSON, so that it replays and exports with no OpInfo. A corpus may come from anywhere, so only
checked names and literals get from that text into code.
"""

import json
import keyword
import math
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from fuzzer.errors import TargetError
from fuzzer.targets.model import FORM

DTYPES = ("float32", "float16", "bfloat16", "int32", "int64", "int8", "bool")
FLOATS = DTYPES[:3]
_MOST_VOLUME = 1 << 20  # The product of a call's sizes, which bounds its work and its result.
# How a tensor with a structure is made from drawn values, `{0}`. The triangles are far from singular.
_EYE = "{0}.shape[-1] * torch.eye({0}.shape[-1], dtype={0}.dtype)"
_STRUCTURES = {
    "sorted": "{0}.sort().values",
    "positive_definite": f"({{0}} + {{0}}.mT) / 4 + {_EYE}",
    "lower": f"{{0}}.tril() / 2 + {_EYE}",
    "upper": f"{{0}}.triu() / 2 + {_EYE}",
    # Along its axis, it has no index twice. It is drawn with that axis as long as the one that it indexes.
    "distinct": "{0}.argsort(dim={axis}, stable=True).narrow({axis}, 0, {count}).contiguous()",
}


@dataclass
class TensorForm:
    shape: list[str | int]
    dtype: str = "T"
    layout: str = "any"
    low: str | float | None = None
    high: str | float | None = None
    also: list[int] = field(default_factory=list)
    structure: str = ""
    axis: int = 0  # This and the next are for "distinct".
    count: str | int = 0
    values: Any = None  # If they are not drawn.


@dataclass
class Form:
    overload: str  # Such as "amax.default".
    # Plain values, lists, {"input": NAME}, {"torch": NAME}, {"dtype": "T"} and {"device": None}.
    args: list[Any]
    kwargs: dict[str, Any]
    tensors: dict[str, TensorForm]
    sizes: dict[str, int] = field(default_factory=dict)  # The greatest of each.
    outputs: list[int] | None = None  # Of several, those that mean the same on every device.
    writes: list[str] = field(default_factory=list)
    # The call also gets these: by name, the dtype for each T. They have no elements, or else the result's shapes.
    outs: dict[str, dict[str, str]] = field(default_factory=dict)
    outs_are_empty: bool = True
    gradients: list[str] = field(default_factory=list)
    has_reference: bool = True
    error: str = ""  # What torch raises, as the library must.

    @property
    def operator(self) -> str:
        return self.overload.partition(".")[0]

    def operators(self, name: str) -> list[str]:
        """Those of the library that the target of this name runs. A backward operator reads what its forward saved."""
        return list(dict.fromkeys([name, self.operator, *[f"{self.operator}_backward"] * bool(self.gradients)]))

    @property
    def text(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def read(cls, text: str) -> "Form":
        try:
            fields = json.loads(text)
            return cls(**fields | {"tensors": {name: TensorForm(**each) for name, each in fields["tensors"].items()}})
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise TargetError(f"the form of its call is damaged: {error}") from None

    def source(self, name: str, first: str = "") -> str:
        """It needs `torch`, npufuzz's own names and `DEVICE_NAME`. The launcher runs the statement `first`."""
        names = ", ".join(map(checked_name, self._parameters))
        keywords = [f"{key}={_value(getattr(self, key))}" for key in ("gradients",) if getattr(self, key)]
        keywords += [f"writes={_value([*self.writes, *(() if self.outs_are_empty else self.outs)])}"]
        keywords += ["rejects={'torch raises': lambda: True}"] * bool(self.error)
        if len(self.sizes) > 1:
            volume = " * ".join(map(checked_name, self.sizes))
            keywords.append(f"assume=lambda {', '.join(self.sizes)}: {volume} <= {_MOST_VOLUME}")
        return f"""
def on_cpu({names}):
    return {self._call("'cpu'")}


@target(
    reference={"on_cpu" if self.has_reference else None},
    inputs={{{", ".join(f"{key!r}: {spec}" for key, spec in self._specs().items())}}},
    {", ".join(keywords)},
)
def {checked_name(name)}({names}):
    {first}
    return {self._call("DEVICE_NAME")}
"""

    @property
    def _parameters(self) -> list[str]:
        used = re.findall(r'\{"(?:input|dtype)": "(\w+)"\}', json.dumps([self.args, self.kwargs]))
        extra = [f"{each}_dtype" if self.outs_are_empty else each for each in self.outs]
        return list(dict.fromkeys([*used, *extra]))

    def _call(self, device: str, is_empty: bool = False) -> str:
        parts = [_value(each, device) for each in self.args]
        parts += [f"{checked_name(key)}={_value(each, device)}" for key, each in self.kwargs.items()]
        for out in map(checked_name, self.outs):
            empty = f"torch.empty(0, dtype=getattr(torch, {out}_dtype), device={device})"
            parts.append(f"{out}={empty if self.outs_are_empty or is_empty else out}")
        call = f"torch.ops.aten.{'.'.join(map(checked_name, self.overload.split('.')))}({', '.join(parts)})"
        if self.outputs is None or is_empty:
            return call
        if len(self.outputs) == 1:
            return f"{call}[{int(self.outputs[0])}]"
        return f"[each for place, each in enumerate({call}) if place in {_value(self.outputs)}]"

    def _specs(self) -> dict[str, str]:
        shown = self._call("device").removeprefix("torch.ops.")
        specs = {"call": f"Derived(lambda: {shown!r})", FORM: f"Derived(lambda: {self.text!r})"}
        specs |= {"torch_says": f"Derived(lambda: {str(self.error)!r})"} if self.error else {}
        specs["T"] = f"Choice(*{DTYPES})"
        specs |= {name: f"Int(1, {int(most)})" for name, most in self.sizes.items()}
        for name, tensor in self.tensors.items():
            specs |= _tensor_specs(checked_name(name), tensor)
        for place, (name, dtypes) in enumerate(self.outs.items()):
            table = {checked_name(key): checked_name(each) for key, each in dtypes.items()}
            specs[f"{checked_name(name)}_dtype"] = f"Derived(lambda T: {table}.get(T, T))"
            if not self.outs_are_empty:
                names = [f"{each}_dtype" if each in self.outs else each for each in self._parameters]
                result = self._call("'cpu'", is_empty=True) + f"[{place}]" * (len(self.outs) > 1)
                specs[f"{name}_shape"] = f"Derived(lambda {', '.join(names)}: tuple({result}.shape))"
                specs[name] = f"Tensor('*{name}_shape', '{name}_dtype', layout='any', low=-8, high=8)"
        return specs


def _tensor_specs(name: str, form: TensorForm) -> dict[str, str]:
    if form.values is not None:
        dtype = "getattr(torch, T)" if form.dtype == "T" else f"torch.{checked_name(form.dtype)}"
        made = f"torch.tensor({_value(form.values)}).to({dtype}).reshape({_value(form.shape)})"
        return {name: f"Derived(lambda T: {made})"}
    given = {key: getattr(form, key) for key in ("layout", "low", "high", "also")}
    spec = f"Tensor({_value(' '.join(map(str, form.shape)))}, {_value(form.dtype)}"
    spec += "".join(f", {key}={_value(each)}" for key, each in given.items()) + ")"
    if not form.structure:
        return {name: spec}
    drawn, count = f"drawn_{name}", form.count if isinstance(form.count, int) else checked_name(form.count)
    code = _STRUCTURES[form.structure].format(drawn, axis=int(form.axis), count=count)
    return {drawn: spec, name: f"Derived(lambda {drawn}{f', {count}' * isinstance(count, str)}: {code})"}


def checked_name(text: object) -> str:
    if not (isinstance(text, str) and re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII)) or keyword.iskeyword(text):
        raise TargetError(f"the form of its call is damaged: {text!r} is no name")
    return text


def _value(value: Any, device: str = "") -> str:
    match value:
        case {"input": name}:
            return checked_name(name)
        case {"torch": name}:
            return f"torch.{checked_name(name)}"
        case {"dtype": "T"}:
            return "getattr(torch, T)"
        case {"device": None}:
            return f"torch.device({device})"
        case list():
            return f"[{', '.join(_value(each, device) for each in value)}]"
        case float() if not math.isfinite(value):
            return f"float('{value}')"
        case None | bool() | int() | float():
            return repr(value)
        case str() if "/" not in value:  # Some operators take the name of a file.
            return repr(value)
    raise TargetError(f"the form of its call is damaged: {value!r} is no argument")
