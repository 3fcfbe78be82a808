"""Tests whether a launcher's results are independent samples of their laws. Exports copy this: only torch here.

Each sample is paired with one that torch draws. If the launcher is right, any score of the one less that of the other
is symmetric about zero. A sum S of such terms, whose squares add up to Q, ever has S**2 / (Q + 1) - log(Q + 1) > t with
a chance below exp(-t / 2), whatever the distribution and however many terms are added (the method of mixtures).
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from fuzzer.oracle.distributions import Law, Scores

CERTAIN = 144  # A chance below 1e-31 for each sum, and a case has fewer than 1e8 sums.
SUSPECT = 25  # Worth more draws.
FIRST_DRAWS, GROWTH = 4, 4
BINS = 8
POOLED_VALUES = 64
# A kernel's own arithmetic may move a frequency by this share, in the narrowest float type that it is given.
SLACK = {torch.bfloat16: 2.0**-5, torch.float16: 2.0**-8, torch.float32: 2.0**-11}
PAIRED_PER_DRAW, MOST_PAIRED = 1 << 12, 1 << 18  # Samples in the test of independence.

Draw = tuple[dict[str, Tensor], dict[str, Law]]  # The launcher's outputs under fresh seeds, and their laws.


class Sums(NamedTuple):
    total: Tensor
    squares: Tensor
    allowed: Tensor  # Of the total, for the kernel's rounding.
    output: str
    say: Callable[[int], str]  # What it means if the sum in this place is too far from zero.
    pooled: Tensor | None = None  # The places that mean the same in every case.


class Evidence(NamedTuple):
    draws: int
    output: str = ""
    problem: str = ""
    pooled: Tensor | None = None  # Rows of totals, squares and allowances, to add to those of other cases.


def slack_for(values: Iterable[object]) -> float:
    """From the launcher's inputs and outputs."""
    return max(
        SLACK.get(dtype, 0) for dtype in (torch.float32, *(each.dtype for each in values if isinstance(each, Tensor)))
    )


def strength(total: Tensor, squares: Tensor, allowed: Tensor) -> Tensor:
    return (total.abs() - allowed).clamp(min=0) ** 2 / (squares + 1) - squares.log1p()


def outside_support(samples: dict[str, Tensor], laws: dict[str, Law]) -> tuple[str, str] | None:
    """The output and the problem. The samples have a first axis for the draws."""
    for name, law in laws.items():
        values = samples[name].reshape(-1, *law.sample_shape)
        if (impossible := law.impossible(values)).any():
            draw, element = impossible.nonzero()[0].tolist()
            value = values[draw].reshape(law.shape.numel(), -1)[element].squeeze().tolist()
            return name, f"{name}{_index(element, law)} is {value}, which its distribution rules out"
    return None


def examine(
    draw: Callable[[int], Draw], least: int, most: int, slack: float, seed: int, last_only: bool = False
) -> Evidence:
    """Takes `least` draws, and up to `most` while they look wrong. It looks at the same counts whatever those are.

    `last_only` is for outputs that may rightly depend on each other: of the earlier ones, only the support is checked.
    """
    scores: dict[str, list[tuple[Scores, Scores]]] = {}
    done, count, is_constant, first = 0, min(FIRST_DRAWS, most), True, None
    while True:
        drawn = list(map(draw, range(done, count)))
        torch.default_generator.manual_seed(seed + count)
        for _, group in itertools.groupby(drawn, lambda each: id(each[1])):
            outputs, (laws, *_) = zip(*group, strict=True)
            samples = {name: torch.stack([each[name] for each in outputs]) for name in laws}
            if found := outside_support(samples, laws):
                return Evidence(count, found[0], f"{found[1]}, under one of {count:,} other seeds")
            first = first or outputs[0]
            is_constant &= all(bool((samples[name] == first[name]).all()) for name in laws)
            for name, law in list(laws.items())[-1 if last_only else 0 :]:
                sides = samples[name].reshape(-1, *law.sample_shape), law.own(len(outputs))
                ours, twins = (Scores(*(each * law.steady for each in law.scores(side))) for side in sides)
                scores.setdefault(name, []).append((ours, twins))
        families = list(_families(scores, laws, slack))
        strengths = [strength(*each[:3]) for each in families]
        for sums, each in zip(families, strengths, strict=True):
            if each.max() > CERTAIN:
                constant = f"; all {count:,} seeds gave the same result" * (is_constant and count > 1)
                return Evidence(count, sums.output, sums.say(int(each.argmax())) + constant)
        if count >= most or (count >= least and max(each.max() for each in strengths) < SUSPECT):
            return Evidence(count, pooled=_pooled(families, len(scores)))
        done, count = count, min(GROWTH * count, most)


def _pooled(families: list[Sums], outputs: int) -> Tensor:
    """Each output has the same families, and the last two are of all the outputs."""
    rows = [torch.stack(each[:3])[:, each.pooled] for each in families if each.pooled is not None]
    return torch.cat([torch.cat(rows[:-2], 1).view(3, outputs, -1).sum(1), *rows[-2:]], 1)


def _families(scores: dict[str, list[tuple[Scores, Scores]]], laws: dict[str, Law], slack: float) -> Iterator[Sums]:
    differences = []
    for name, parts in scores.items():
        ours, twins = (Scores(*map(torch.cat, zip(*side, strict=True))) for side in zip(*parts, strict=True))
        differences.append(torch.stack([ours.position - twins.position, ours.surprise - twins.surprise]))
        yield _counts(name, ours.value, twins.value, POOLED_VALUES, slack, laws[name].describe)
        for view, (low, high) in enumerate([("lowest", "highest"), ("likeliest", "rarest")]):
            one, other = (((side[view] + 1) * (BINS / 2)).ceil().long().clamp(1, BINS) for side in (ours, twins))
            words = f"is in band {{}} of {BINS}, from the {low} values to the {high},"
            yield _counts(name, one, other, BINS + 1, slack, words.format)
        for view, words in enumerate(["higher or lower", "likelier or rarer"]):
            yield from _means(name, differences[-1][view], laws[name], slack, words)
    for view in torch.cat(differences, 2):
        yield _correlations(list(scores), view, slack)


def _counts(name: str, ours: Tensor, twins: Tensor, least: int, slack: float, what: Callable[[int], str]) -> Sums:
    differ, length = ours != twins, max(int(torch.maximum(ours, twins).max()) + 1, least)
    more, fewer = (torch.bincount(side[differ], minlength=length).double() for side in (ours, twins))

    def say(at: int) -> str:
        own, expected = (int((side == at).sum()) for side in (ours, twins))
        return f"{name} {what(at)} in {own:,} of {ours.numel():,} samples, against {expected:,} from its distribution"

    return Sums(more - fewer, more + fewer, slack * (more + fewer), name, say, torch.arange(least))


def _means(name: str, terms: Tensor, law: Law, slack: float, words: str) -> Iterator[Sums]:
    """Of the whole output, of each row, of each place in a row, and of each element."""
    width = law.shape[-1] if law.shape else 1
    sums = torch.stack([terms.sum(0), terms.square().sum(0), slack * terms.abs().sum(0)]).view(3, -1, width)
    places: list[tuple[Tensor, Callable[[int], str]]] = [
        (sums.sum((1, 2))[:, None], lambda at: name),
        (sums.sum(2), lambda at: f"row {at} of {name}"),
        (sums.sum(1), lambda at: f"{name}[..., {at}]"),
        (sums.flatten(1), lambda at: f"{name}{_index(at, law)}"),
    ]
    for number, (each, place) in enumerate(places):

        def say(at: int, place: Callable[[int], str] = place) -> str:
            return f"over {len(terms):,} seeds, {place(at)} takes {words} values than its distribution does"

        yield Sums(each[0], each[1], each[2], name, say, None if number else torch.arange(1))


def _correlations(names: list[str], terms: Tensor, slack: float) -> Sums:
    """At every distance between two draws and between two elements."""
    room = min(PAIRED_PER_DRAW * max(len(terms), FIRST_DRAWS), MOST_PAIRED)
    terms = terms[:, : room // 2]
    terms = terms[: room // terms.shape[1]]
    (draws, width), name = terms.shape, "the results, laid end to end," if names[1:] else names[0]
    size = (2 * draws, 1 << (2 * width - 1).bit_length())
    total, squares = torch.fft.irfft2(torch.fft.rfft2(torch.stack([terms, terms**2]), size).abs() ** 2, size)
    total[0, 0] = squares[0, 0] = 0
    total, squares = total.flatten()[: (draws + 1) * size[1]], squares.flatten()[: (draws + 1) * size[1]].clamp(min=0)

    def say(at: int) -> str:
        seeds, shift = at // size[1], min(at % size[1], -at % size[1])
        if not seeds:
            return f"elements of {name} that are {shift:,} apart are not independent"
        return (
            f"elements of {name} are not independent between seeds {seeds:,} apart"
            + f" and places {shift:,} apart" * bool(shift)
        )

    # The bias that is allowed in two elements shows in their product.
    return Sums(
        total, squares, 4 * slack**2 * (terms.numel() * squares).sqrt(), names[0], say, torch.tensor([1, size[1]])
    )


def _index(element: int, law: Law) -> str:
    index: list[int] = []
    for size in reversed(law.shape):
        element, place = divmod(element, size)
        index.insert(0, place)
    return str(index or "")
