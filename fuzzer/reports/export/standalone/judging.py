"""Whether a result is right, without the oracle."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch


def leaves(name: str, value: Any, detached: bool = True) -> Iterator[tuple[str, Any]]:
    """The parts of a nested result, with numbers as tensors."""
    if isinstance(value, dict | tuple | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(f"{name}[{key!r}]", part, detached)
    elif value is None or isinstance(value, str | torch.distributions.Distribution) or not detached:
        yield name, value
    else:
        tensor = torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None).detach()
        yield name, torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def identical(got: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """All NaNs are, and the two zeros are not."""
    if not (got.is_floating_point() or expected.is_floating_point()):
        return got.long() == expected.long()
    one, other = got.double(), (expected.to(got.dtype) if got.is_floating_point() else expected).double()
    return ((one == other) & (one.signbit() == other.signbit())) | (one.isnan() & other.isnan())


def between(got: torch.Tensor, low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    """The bounds get the result's own last rounding."""
    if got.is_floating_point():
        low, high = low.to(got.dtype).double(), high.to(got.dtype).double()
    return (low <= got.double()) & (got.double() <= high)


class WrongElement(NamedTuple):
    """The worst element when the bug was found. Its allowance bounds what rounding can do to the reference's steps."""

    output: str
    place: tuple[int, ...]
    was: float
    expected: float
    allowance: float
    strict: bool = False  # Whether lost digits are the fault. If not, a fix may lose some.

    def is_among(self, answers: list[torch.Tensor]) -> bool:
        """Whether the reference still expects this."""
        values = torch.stack([each[self.place].double() for each in answers])
        return bool(torch.isclose(values, values.new_tensor(self.expected), 2**-20, 4 * self.allowance, True).any())

    def check(self, output: torch.Tensor, by_torch: torch.Tensor | None, coarse: float) -> None:
        got = output[self.place]
        if by_torch is not None and identical(got, by_torch[self.place]):
            return
        kind = torch.float64 if isinstance(self.expected, float) or got.is_floating_point() else got.dtype
        was, expected = torch.tensor(self.was, dtype=kind), torch.tensor(self.expected, dtype=kind)
        reach, error = self.allowance, abs(self.was - self.expected)
        if reach and got.is_floating_point() and not self.strict:
            coarse = coarse if math.isfinite(coarse) else abs(self.expected) / 2  # Or any number would do.
            reach = max(reach, min(coarse, error / 2) if math.isfinite(error) else coarse)
        right = identical(got, expected)
        if (reach or got.is_floating_point()) and math.isfinite(self.expected):
            # The expected value was kept to float32's digits, and devices flush what is subnormal in float32.
            reach += 0 if got.dtype is torch.float64 else 2**-23 * abs(self.expected) * bool(reach) + 2**-126
            right |= between(got, expected.double() - reach, expected.double() + reach)
        said = f"{self.output}{list(self.place) or ''} is {got.item()}, expected {self.expected}"
        assert right and not identical(got, was), said + f" within {reach:.2g}" * bool(self.allowance)


def within_stated(got: torch.Tensor, expected: torch.Tensor, tolerance: Any, has_floats: bool) -> torch.Tensor:
    right = identical(got, expected)
    if tolerance == "exact":
        return right
    if not got.is_floating_point() and (has_floats or tolerance == "vendor" or tolerance.get("rtol")):
        return right
    if tolerance == "vendor":
        tolerance = dict.fromkeys(("rtol", "atol"), 1e-3 if got.element_size() < 4 else 1e-4)
    centre = expected.double()
    reach = tolerance.get("atol", 0) + tolerance.get("rtol", 0) * centre.abs().nan_to_num(0, 0)
    return right | between(got, centre - reach, centre + reach)


def plausible(got: torch.Tensor, answers: list[torch.Tensor], coarse: float) -> torch.Tensor:
    """Near the reference's answers, the more loosely the more that those differ among themselves."""
    right = torch.stack([identical(got, answer) for answer in answers]).any(0)
    values = torch.stack([answer.double() for answer in answers])
    low, high = values.amin(0), values.amax(0)
    agree = (low == high) | values.isnan().all(0)
    reach = 4 * (high - low) + (coarse if got.is_floating_point() else 0)
    if not got.is_floating_point():
        return right | ~agree
    return right | between(got, low - reach, high + reach) | ~(agree | reach.isfinite()) | math.isinf(coarse)


def coarse_allowance(tensors: list[torch.Tensor]) -> float:
    """Far more than rounding does: a share of the largest float about. Infinite if a product may overflow."""
    floats = [tensor for tensor in tensors if tensor.is_floating_point() and tensor.numel()]
    peak = max((float(tensor.double().abs().nan_to_num(0, 0).max()) for tensor in floats), default=0.0)
    share = max([2**-12, *(8 * torch.finfo(tensor.dtype).eps for tensor in floats)])
    return share * max(peak, 2**-10) if peak < 2**60 else math.inf
