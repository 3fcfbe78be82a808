"""What a reference's distribution says of each element of a result. Exports copy this: only torch here."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Bernoulli, Categorical, Distribution, Independent, OneHotCategorical

SHAKE = 2.0**-18  # Of an input: far more than float32 arithmetic loses, and enough to break a tie.
STEADY = 2.0**-8  # An element is judged if a shake moves less than this of its probability.
NEGLIGIBLE = 1e-30
MOST_SURPRISE = 4  # In standard deviations. Where those are not known they are taken for one nat.
PILOTS = 8
TAILS = ("lowest 1/128", "lowest 1/1024", "highest 1/128", "highest 1/1024")


class Scores(NamedTuple):
    """Views of some samples, each with a row for a draw and a column for an element."""

    position: Tensor  # From -1 for the lowest value to 1 for the highest.
    surprise: Tensor  # From -1 for a value that is far likelier than is usual to 1 for one that is far less so.
    value: Tensor  # The category, or else which of the TAILS it lies in, counted from 1.


class WrongShape(Exception):
    """Its arguments are the output's name and the shape of a sample."""


class Law:
    """Any distribution. It is known by some samples of its own, the pilots, since few have a `cdf`."""

    sample_shape: torch.Size  # The result's, give or take axes of size 1.

    def __init__(self, distribution: Any, shape: torch.Size, dtype: torch.dtype, others: list[Any]) -> None:
        """`shape` is that of the independent elements. `others` are the same distribution, from shaken inputs."""
        self.shape, self.dtype, self.distribution = shape, dtype, distribution.expand(shape)
        self.distribution._validate_args = False
        self.weights = 1 + torch.rand(distribution.event_shape, dtype=torch.float64)
        pilots = self.own(PILOTS)
        self.keys, chances = self.key(pilots), self.log_chance(self.distribution, pilots)
        self.usual = chances.nanmedian(0).values
        self.steady = self.keys.isfinite().all(0)
        for other in others:
            self.steady &= ~((self.log_chance(other, pilots) - chances).abs() > STEADY).any(0)

    def own(self, draws: int) -> Tensor:
        """Rounded as the launcher's are."""
        samples: Tensor = self.distribution.sample((draws,)).to(self.dtype)
        return samples

    def key(self, samples: Tensor) -> Tensor:
        events = samples.double().reshape(len(samples), self.shape.numel(), self.weights.numel())
        return events @ self.weights.flatten()

    def log_chance(self, distribution: Any, samples: Tensor) -> Tensor:
        """NaN where it is not finite, as at a bound that a sample was rounded to."""
        try:
            chances: Tensor = distribution.log_prob(samples.double()).double()
        except NotImplementedError:
            chances = torch.zeros(len(samples), self.shape.numel(), dtype=torch.float64)
        return chances.reshape(len(samples), -1).nan_to_num(math.nan, math.nan, math.nan)

    def impossible(self, samples: Tensor) -> Tensor:
        values, support = samples.double(), self.distribution.support
        inside = support.check(values)
        if samples.is_floating_point() and not support.is_discrete:
            info = torch.finfo(samples.dtype)
            step = 2 * info.eps * values.abs() + info.tiny
            inside = inside | support.check(values + step) | support.check(values - step)
            if support.event_dim:  # As on a simplex, which rounding leaves.
                inside = torch.ones_like(inside)
            # A tail may be too long for the dtype.
            at_the_end = self.log_chance(self.distribution, values.clamp(info.min, info.max)) > math.log(NEGLIGIBLE)
            inside = torch.where(self.key(values).isfinite(), inside.reshape(len(samples), -1), at_the_end)
        impossible: Tensor = self.steady & ~inside.reshape(len(samples), -1)
        return impossible

    def scores(self, samples: Tensor) -> Scores:
        keys = self.key(samples)
        position = sum((keys > pilot).double() - (keys < pilot).double() for pilot in self.keys) / PILOTS
        surprise = (self.usual - self.log_chance(self.distribution, samples)).nan_to_num(0) / MOST_SURPRISE
        return Scores(torch.as_tensor(position), surprise.clamp(-1, 1), self._tails(samples, keys))

    def _tails(self, samples: Tensor, keys: Tensor) -> Tensor:
        """None for a narrow dtype, in which a kernel may well round a whole tail inward."""
        if samples.is_floating_point() and samples.itemsize >= 4 and not self.distribution.event_shape:
            with contextlib.suppress(NotImplementedError):
                below = self.distribution.cdf(samples.double()).reshape(keys.shape)
                low, high = ((share < 2**-7).long() + (share < 2**-10).long() for share in (below, 1 - below))
                return torch.where(high > 0, high + 2, low)
        return torch.zeros_like(keys, dtype=torch.int64)

    def describe(self, value: int) -> str:
        return f"is in the {TAILS[value - 1]} of its values" if value else "is in neither tail"


class CategoryLaw(Law):
    def __init__(self, distribution: Any, shape: torch.Size, dtype: torch.dtype, others: list[Any]) -> None:
        self.shape, self.is_one_hot = shape, isinstance(distribution, OneHotCategorical)
        self.chances, self.barred = chances, _ = chances_of(distribution)
        self.rows = torch.arange(len(chances)).view(distribution.batch_shape).expand(shape).flatten()
        steady = firm = (chances >= 0).all(1) & ((chances.sum(1) - 1).abs() < STEADY)
        for other, _ in map(chances_of, others):
            # As at a tie for the last of the top k, which a kernel may break otherwise.
            moved, crossed = (other - chances).abs(), (other > NEGLIGIBLE) != (chances > NEGLIGIBLE)
            steady = steady & (moved.sum(1) < STEADY) & ((moved * crossed).sum(1) < STEADY**2)
            firm = firm & ~crossed.any(1)
        self.steady, self.firm = steady[self.rows], (steady & firm)[self.rows]
        self.chances = chances = torch.where(steady[:, None], chances, 1.0)
        chances /= chances.sum(1, keepdim=True)
        self.ends, self.entropy = chances.cumsum(1), -torch.xlogy(chances, chances).sum(1)
        squares = (chances * (chances.log() + self.entropy[:, None]) ** 2).nan_to_num(0)
        self.spread = squares.sum(1).sqrt().clamp(min=STEADY)

    def describe(self, value: int) -> str:
        return f"is {value}"

    def own(self, draws: int) -> Tensor:
        in_line = (self.ends + torch.arange(len(self.ends))[:, None]).flatten()
        points = torch.rand(draws, len(self.rows), dtype=torch.float64) + self.rows
        width = self.ends.shape[1]
        keys = (torch.searchsorted(in_line, points, right=True) - self.rows * width).clamp(0, width - 1)
        return keys[..., None] == torch.arange(width) if self.is_one_hot else keys

    def key(self, samples: Tensor) -> Tensor:
        """The categories, and -1 for what is none."""
        values, width = samples.double(), self.ends.shape[1]
        if self.is_one_hot:
            is_hot = ((values == 0) | (values == 1)).all(-1) & (values.sum(-1) == 1)
            values = torch.where(is_hot, values.argmax(-1), -1).double()
        values = values.reshape(len(samples), -1)
        return torch.where((values == values.round()) & (values >= 0) & (values < width), values, -1).long()

    def impossible(self, samples: Tensor) -> Tensor:
        keys = self.key(samples)
        return torch.where(keys < 0, self.steady, self.firm & self.barred[self.rows, keys])

    def scores(self, samples: Tensor) -> Scores:
        keys = self.key(samples).clamp(min=0)
        chance = self.chances[self.rows, keys]
        surprise = (-chance.log() - self.entropy[self.rows]) / (MOST_SURPRISE * self.spread[self.rows])
        return Scores(2 * self.ends[self.rows, keys] - chance - 1, surprise.clamp(-1, 1), keys)


def chances_of(distribution: Any) -> tuple[Tensor, Tensor]:
    """With a row for each of the batch: the chance of each category, and whether it is ruled out, not just small."""
    given = vars(getattr(distribution, "_categorical", distribution))
    is_in_logits = "probs" not in given
    table = given["logits" if is_in_logits else "probs"].detach().double()
    if isinstance(distribution, Bernoulli):
        table = torch.stack([-table, table], -1) if is_in_logits else torch.stack([1 - table, table], -1)
        chances = table.sigmoid() if is_in_logits else table
    else:
        chances = table.softmax(-1) if is_in_logits else table
    return chances.reshape(-1, table.shape[-1]), (table == (-math.inf if is_in_logits else 0)).reshape(
        -1, table.shape[-1]
    )


def distributions_in(name: str, value: object) -> Iterator[tuple[str, Distribution]]:
    while isinstance(value, Independent):
        value = value.base_dist
    if isinstance(value, Distribution):
        yield name, value
    elif isinstance(value, dict | tuple | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from distributions_in(f"{name}[{key!r}]", part)


@contextlib.contextmanager
def unvalidated() -> Iterator[None]:
    """torch refuses probabilities that were rounded to half precision, and a row with none, which we only skip."""
    base = torch.distributions.Distribution
    before, base._validate_args = base._validate_args, False
    try:
        yield
    finally:
        base._validate_args = before


def laws_of(
    reference: Callable[[dict[str, Any]], dict[str, Distribution]],
    inputs: Callable[[], dict[str, Any]],
    signed: Collection[str],
    got: Mapping[str, Tensor],
) -> dict[str, Law]:
    """By output. `signed` names the inputs that may be negative, such as logits, whose zero is no special value."""

    def attempts(*changes: tuple[torch.dtype, float]) -> Iterator[dict[str, Distribution]]:
        for dtype, shake in changes:
            with contextlib.suppress(Exception):  # Some references cannot run in a wider type.
                yield reference(_changed(inputs(), dtype, shake, signed))

    with unvalidated(), torch.no_grad():
        runs = list(attempts((torch.float64, 0), (torch.float64, SHAKE), (torch.float64, -SHAKE)))
        shaken = [] if runs else [(torch.float32, SHAKE), (torch.float32, -SHAKE)]
        runs += attempts((torch.float32, 0), *shaken)
        runs = runs or [reference(inputs())]
        torch.default_generator.manual_seed(0)
        return {
            name: _law(name, got[name], [run[name] for run in runs])
            for name in runs[0]
            if name in got and got[name].numel()
        }


def _law(name: str, got: Tensor, runs: list[Any]) -> Law:
    first = runs[0]
    batch, event = first.batch_shape, first.event_shape
    shape = got.shape[: max(got.ndim - len(event), 0)]
    is_broadcast = len(batch) <= len(shape) and all(a in (1, b) for a, b in zip(batch[::-1], shape[::-1], strict=False))
    if [size for size in shape if size != 1] == [size for size in batch if size != 1] and not event:
        shape = batch  # As `multinomial` adds an axis.
    elif not (is_broadcast and got.shape == shape + event):
        raise WrongShape(name, list(batch + event))
    kind = CategoryLaw if isinstance(first, Bernoulli | Categorical | OneHotCategorical) else Law
    law = kind(first, shape, got.dtype, [each for each in runs[1:] if each.batch_shape == batch])
    law.sample_shape = shape + event
    return law


def _changed(inputs: dict[str, Any], dtype: torch.dtype, shake: float, signed: Collection[str]) -> dict[str, Any]:
    generator = torch.Generator().manual_seed(0)
    for name, value in inputs.items():
        if isinstance(value, float) and abs(value) != 1:
            inputs[name] = value * (1 + shake)
        elif isinstance(value, Tensor) and value.is_floating_point():
            value = value.to(dtype)
            if shake:
                noise = torch.rand(value.shape, generator=generator, dtype=dtype) - 0.5
                noise = shake * (noise + noise.sign() / 2)
                if name in signed:
                    value = value + noise * (value.abs().nan_to_num(0, 0) + 1)
                else:
                    value = torch.where(value == 0, 1e-37 * (2 + noise / SHAKE), value * (1 + noise))
            inputs[name] = value
    return inputs
