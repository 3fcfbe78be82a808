"""The Layout type against literal offsets and against torch.as_strided, and the layouts that the search draws."""

import doctest
import itertools
import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import fuzzer.layout
from fuzzer.layout import Layout, complexity, draw_layout, simpler_layouts


def drawn(count, max_size=256, overlapping=False):
    return [draw_layout(random.Random(seed), max_size, overlapping) for seed in range(count)]


def strides_for(shape):
    return st.integers(0, 40) if isinstance(shape, int) else st.tuples(*map(strides_for, shape))


def nested_coordinates(shape):
    """Every coordinate that is nested as the shape is, with its leaves side by side."""
    if isinstance(shape, int):
        return [(index, (index,)) for index in range(shape)]
    combinations = itertools.product(*map(nested_coordinates, shape))
    return [(tuple(c for c, _ in each), sum((leaves for _, leaves in each), ())) for each in combinations]


shapes = st.recursive(st.integers(1, 4), lambda inner: st.lists(inner, min_size=1, max_size=3).map(tuple), max_leaves=4)
layouts = shapes.flatmap(lambda shape: st.builds(Layout, st.just(shape), st.none() | strides_for(shape)))


def test_a_matrix_is_column_major():
    layout = Layout((4, 2))
    assert (layout.stride, layout.sizes, layout.size, layout.span) == ((1, 4), (4, 2), 8, 8)
    assert [[layout(h, w) for w in range(2)] for h in range(4)] == [[0, 4], [1, 5], [2, 6], [3, 7]]
    assert [layout(flat) for flat in range(8)] == [0, 1, 2, 3, 4, 5, 6, 7]


def test_a_nested_shape_is_column_major():
    layout = Layout(((2, 2), 2))
    assert (layout.stride, layout.sizes, layout.modes[0].sizes) == (((1, 2), 4), (4, 2), (2, 2))
    offsets = [[[layout((d, h), w) for w in range(2)] for h in range(2)] for d in range(2)]
    assert offsets == [[[0, 4], [2, 6]], [[1, 5], [3, 7]]]
    assert [layout(h, 1) for h in range(4)] == [4, 5, 6, 7]


def test_a_given_stride_is_followed():
    layout = Layout(((2, 2), 2), ((10, 1), 3))
    assert layout.offsets() == [0, 10, 1, 11, 3, 13, 4, 14]
    assert (layout.span, layout.overlapping) == (15, False)
    assert Layout((2, 3), (2, 1)).overlapping


def test_equal_layouts_hash_alike_and_cannot_change():
    assert {Layout([[2, 2], 2]), Layout(((2, 2), 2), ((1, 2), 4))} == {Layout(((2, 2), 2))}
    assert Layout(torch.Size((4, 2))) == Layout((4, 2)) != Layout(((2, 2), 2))
    with pytest.raises(AttributeError):
        Layout(4).shape = 5


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(layouts)
def test_every_kind_of_coordinate_agrees_with_as_strided(layout):
    view = torch.arange(layout.span).as_strided(*zip(*layout.leaves, strict=True))
    assert view.max() == layout.span - 1
    for coordinate, leaves in nested_coordinates(layout.shape):
        assert layout(coordinate) == view[leaves]
    flat = view.permute(*reversed(range(view.dim()))).flatten()
    assert [layout(index) for index in range(layout.size)] == layout.offsets() == flat.tolist()
    by_mode = flat.reshape(layout.sizes[::-1])
    for coordinate in itertools.product(*map(range, layout.sizes)):
        assert layout(coordinate) == by_mode[coordinate[::-1]]
    assert layout.overlapping == (len(flat.unique()) < len(flat))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Layout((4, 0)), ValueError, "shape holds no number below 1"),
        (lambda: Layout(4, -1), ValueError, "stride holds no number below 0"),
        (lambda: Layout((4, ())), TypeError, r"\(\) is neither"),
        (lambda: Layout((4, 2.0)), TypeError, "2.0 is neither"),
        (lambda: Layout(((2, 2), 2), (1, 4)), ValueError, "not nested as the shape"),
        (lambda: Layout((4, 2))(8), IndexError, "8 is outside"),
        (lambda: Layout((4, 2))(0, -1), IndexError, "-1 is outside"),
        (lambda: Layout((4, 2))(0, 0, 0), IndexError, "not nested as the shape"),
        (lambda: Layout((4, 2))((0, 0), 0), IndexError, "not nested as the shape"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(fuzzer.layout) == (0, 3)


@pytest.mark.parametrize("max_size", [1, 7, 256])
def test_drawn_layouts_keep_their_promises(max_size):
    assert all(layout.size <= max_size and not layout.overlapping for layout in drawn(300, max_size))


def test_drawn_layouts_are_of_every_kind():
    sample = drawn(300, overlapping=True)
    kinds = (
        lambda layout: layout == Layout(layout.shape),
        lambda layout: layout.overlapping,
        lambda layout: layout.span > layout.size,
        lambda layout: layout.span == layout.size and layout.offsets() != sorted(layout.offsets()),
        lambda layout: len(layout.leaves) > len(layout.modes),
    )
    assert min(sum(map(kind, sample)) for kind in kinds) >= 20


def test_simpler_layouts_are_simpler_and_never_begin_to_overlap():
    for layout in drawn(60):
        assert all(complexity(each) < complexity(layout) and not each.overlapping for each in simpler_layouts(layout))


def test_shrinking_reaches_the_least_layout_that_is_out_of_order():
    def out_of_order(layout):
        return layout.offsets() != sorted(layout.offsets())

    for layout in filter(out_of_order, drawn(40)):
        while smaller := next(filter(out_of_order, simpler_layouts(layout)), None):
            layout = smaller
        assert layout == Layout((2, 2), (2, 1))
