"""One view stands for all those of a buffer that a launch received."""

import itertools
import random

import pytest

from fuzzer.backends.views import View, covering


def bytes_of(*views):
    return {
        view.address + view.itemsize * sum(at * stride for at, stride in zip(index, view.strides, strict=True)) + byte
        for view in views
        for index in itertools.product(*map(range, view.shape))
        for byte in range(view.itemsize)
    }


@pytest.mark.parametrize(
    ("shape", "strides", "starts"),
    [((5,), (1,), (0, 10)), ((3, 2, 2), (12, 2, 1), (0, 8)), ((3, 2), (9, 1), (0, 2)), ((2,), (1,), (0, 4, 8))],
)
def test_equal_parts_of_a_buffer_give_exactly_their_union(shape, strides, starts):
    views = [View(4 * start, 4, shape, strides) for start in starts]
    assert bytes_of(covering(views)) == bytes_of(*views)


def test_any_views_are_covered_and_nothing_beyond_their_ends():
    rng = random.Random(0)
    for _ in range(500):
        views = []
        for _ in range(rng.randint(1, 4)):
            size, axes = rng.choice((1, 2)), range(rng.randint(0, 3))
            shape, strides = ([rng.choice(options) for _ in axes] for options in ((1, 2, 2, 3), (0, 1, 1, 4, 12)))
            views.append(View(size * rng.randrange(30), size, tuple(shape), tuple(strides)))
        union, covered = bytes_of(*views), bytes_of(covering(views))
        assert union <= covered and (min(covered), max(covered)) == (min(union), max(union)), views
