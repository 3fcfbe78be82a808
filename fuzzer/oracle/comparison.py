"""Compares one output with what it should be, element by element. Elements go by their row-major position."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzer.cases.storage import IN_NUMPY, as_integers
from fuzzer.dtypes import Array, have_same_bits
from fuzzer.faults import Fault, Kind, Manner

# An element is judged if being off by this share of its size, or of the output's mean size, would show...
NOTICED_SHARE = 0.25
# ...or being off by this much outright, for outputs that are zero but for rounding.
NOTICED_OUTRIGHT = 2.0**-10

Places = dict[str, Array]  # The wrong elements of each output that has any.


@dataclass(frozen=True)
class Expectation:
    rounded: Tensor  # In the reference's dtype.
    value: Tensor | None = None  # Before that rounding, if it matters.
    allowance: Tensor | None = None  # How far from `value` a result may be before its own last rounding.
    flushed_below: float = 0.0  # A result this small may have been flushed to zero.

    @property
    def centre(self) -> Tensor:
        return self.rounded if self.value is None else self.value


def flat(tensor: Tensor, places: Array | None = None) -> Array:
    """As NumPy, with the floats that it lacks or is slow in as float32."""
    if tensor.is_floating_point() and tensor.itemsize < 4:
        if places is not None:
            return flat(torch.from_numpy(bits(tensor)[places]).view(tensor.dtype))
        tensor = tensor.float()
    array = _array(tensor).reshape(-1)
    return array if places is None or places.size == array.size else array[places]


def bits(tensor: Tensor) -> Array:
    array = _array(tensor).reshape(-1)
    return array.view(f"i{array.itemsize}")


def is_identical(one: Tensor, other: Tensor) -> bool:
    """Bit for bit. They have the same shape and dtype."""
    return have_same_bits(_array(one), _array(other))


def _array(tensor: Tensor) -> Array:
    """A view, of integers where NumPy lacks the dtype."""
    if tensor.is_neg():
        tensor = tensor.resolve_neg()
    array: Array = (tensor if tensor.dtype in IN_NUMPY else as_integers(tensor)).numpy()
    return array


def round_to(values: Array, dtype: torch.dtype) -> Array:
    return flat(torch.from_numpy(values).to(dtype))


def wrong_places(got: Tensor, expected: Expectation, places: Array | None = None) -> Array:
    """The elements, among `places` if given, that no correct kernel would give."""
    places = _suspects(got, expected) if places is None else places
    if not places.size:
        return places
    ours, value = flat(got, places), flat(expected.centre, places)
    allowance = 0.0 if expected.allowance is None else flat(expected.allowance, places)
    if got.is_floating_point():
        value = value.astype(np.float64, copy=False)
        if expected.allowance is None:
            low = high = round_to(value, got.dtype)
        else:
            reach = allowance + expected.flushed_below
            low, high = round_to(value - reach, got.dtype), round_to(value + reach, got.dtype)
        right = ((low <= ours) & (ours <= high)) | (np.isnan(ours) & np.isnan(value))
        right |= (ours == 0) & (np.abs(value) < expected.flushed_below)
        right |= (low == -math.inf) & (high == math.inf)
    else:
        right = ours == value
        if expected.allowance is not None:
            right |= (allowance > 0) & (np.abs(ours.astype(np.float64) - value) <= allowance)
    wrong: Array = places[~right & np.isfinite(allowance)]
    return wrong


def still_wrong(wrong: Places, outputs: dict[str, tuple[Tensor, Expectation]]) -> Places:
    left = {name: wrong_places(*outputs[name], places) if name in outputs else places for name, places in wrong.items()}
    return {name: places for name, places in left.items() if places.size}


def _suspects(got: Tensor, expected: Expectation) -> Array:
    """One quick sweep that clears nearly all of a right output, and never a wrong element."""
    wide = got.is_floating_point() and got.itemsize >= 4
    if got.dtype is expected.rounded.dtype and not (wide and expected.allowance is not None):
        return np.flatnonzero(bits(got) != bits(expected.rounded))
    if expected.allowance is None:
        return np.flatnonzero(flat(got) != flat(expected.centre.to(got.dtype) if wide else expected.centre))
    if not got.is_floating_point():
        return np.flatnonzero(flat(got) != flat(expected.centre))
    if not wide:
        return np.flatnonzero(bits(got) != bits(expected.centre.to(got.dtype)))
    gap = flat(got) - flat(expected.centre).astype(np.float64, copy=False)
    return np.flatnonzero(~(np.abs(gap, out=gap) <= flat(expected.allowance)))


def count_judged(expected: Expectation) -> int:
    count = expected.rounded.numel()
    if expected.allowance is None:
        return count
    allowance = flat(expected.allowance)
    widest = allowance.max(initial=0.0)
    if widest <= NOTICED_OUTRIGHT:
        return count
    size = np.abs(flat(expected.centre), dtype=np.float64)
    if not expected.rounded.is_floating_point():  # An index is no nearer to right for being large.
        return int(np.count_nonzero((allowance < 1) | ((allowance == 1) & (size * NOTICED_SHARE >= 1))))
    mean = size.mean()
    if not math.isfinite(mean):  # Any finite allowance leaves NaN and infinities certain.
        special = ~np.isfinite(size)
        mean = np.where(special, 0.0, size).mean()
        size[special] = np.finfo(np.float64).max
    floor = max(mean * NOTICED_SHARE, NOTICED_OUTRIGHT)
    if widest <= floor:
        return count
    return int(np.count_nonzero((allowance <= floor) | (allowance <= size * NOTICED_SHARE)))


def describe(kind: Kind, name: str, got: Tensor, expected: Expectation, wrong: Array) -> Fault:
    """Reports the element that is furthest off for its size."""
    count = int(wrong.size)
    ours, value = flat(got, wrong), flat(expected.centre, wrong)
    gap = np.abs(ours.astype(np.float64) - value) / np.maximum(
        np.abs(ours, dtype=np.float64), np.abs(value, dtype=np.float64)
    )
    worst = int(np.argmax(np.nan_to_num(gap, nan=np.inf)))
    index = [int(part) for part in np.unravel_index(wrong[worst], got.shape)] if got.ndim else []
    allowance = 0.0 if expected.allowance is None else float(flat(expected.allowance, wrong)[worst])
    found, wanted = _readable(ours[worst].item(), got.dtype), _readable(value[worst].item(), got.dtype)
    summary = f"{name}{index or ''} is {found}, expected {wanted}"
    if allowance:
        summary += f" within {allowance:.2g}"
    if got.numel() > 1:
        summary += f" ({count} of {got.numel()} elements wrong)"
    details: dict[str, object] = {"output": name, "index": index, "allowance": allowance, "wrong": count}
    details |= {key: n if math.isfinite(n) else str(n) for key, n in (("got", found), ("expected", wanted))}
    return Fault(kind, f"{name}: {Manner.VALUES}", summary, details=details)


def _readable(number: float, dtype: torch.dtype) -> float:
    """With no more digits than it takes to tell float32 values apart."""
    if not isinstance(number, float) or dtype is torch.float64 or not dtype.is_floating_point:
        return number
    single = np.float32(number)
    return float(str(single)) if np.isfinite(single) else number
