"""What the oracle is asked, and what it answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from fuzzer.dtypes import Array
from fuzzer.faults import Fault
from fuzzer.oracle.comparison import Expectation

# "auto", "strict", "exact", "vendor", or {"rtol": ..., "atol": ...}.
Tolerance = str | Mapping[str, float]
# By name: "result" for what the function returned, each input in `writes`, and each gradient. Values nest.
Outputs = dict[str, object]


@dataclass(frozen=True)
class Question:
    # Returns fresh CPU copies of the inputs in their own dtypes: dense, except that aliases and their bases keep their
    # layout and share memory.
    inputs: Callable[[], dict[str, Any]]
    # Runs the reference on such inputs, which it may change, and applies the target's `compare`.
    reference: Callable[[dict[str, Any]], Outputs]
    got: Outputs  # The launcher's side, on the CPU.
    tolerance: Tolerance = "auto"
    gradients: Mapping[str, str] = field(default_factory=dict)  # For each output that is one, the input that it is for.
    blurred: bool = False  # Whether those inputs stand for all the points close by.
    unrounded: bool = False  # Whether the reference's constants in half precision stand for the numbers as written too.
    sure_indices: bool = False  # Whether torch's choice among equal elements is the only right one.


class Wrong(NamedTuple):
    """The wrong elements of one output."""

    shape: tuple[int, ...]
    places: Array  # Row-major positions.


@dataclass(frozen=True)
class Verdict:
    # At most one per output, `mismatch` or `imprecise`. The signature names the output and the manner of the fault
    # ("result[1]: values", "result: shape"); details give output, index, got, expected, allowance and wrong (a count).
    faults: list[Fault] = field(default_factory=list)
    elements: int = 0  # Of all outputs.
    judged: int = 0  # Those on which a wrong value would have been noticed.
    wrong: dict[str, Wrong] = field(default_factory=dict, compare=False)  # By output, for each fault of values.
    has_steps: bool = False  # Whether the reference was seen to compare, order or round floats.
    # By output, what the launcher gave and what the plain rules expect, if the verdict has needed that.
    plain: Mapping[str, tuple[Tensor, Expectation]] | None = field(default=None, compare=False, repr=False)


class ReferenceFailed(Exception):
    """The reference itself raised, whatever precision it was given. `__cause__` is its error."""
