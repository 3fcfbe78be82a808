"""Draws the wrong elements of an output on a small grid."""

import math

import numpy as np

from fuzzer.oracle.verdict import Wrong

MOST_CELLS = 128  # Each way.


def draw(wrong: Wrong) -> tuple[list[int], list[str]]:
    """The rows and columns that a cell stands for, and the rows of cells. The last axis runs across."""
    height, width = math.prod(wrong.shape[:-1]), math.prod(wrong.shape[-1:])
    down, across = _cell_length(height), _cell_length(width)
    cells = np.full((math.ceil(height / down), math.ceil(width / across)), ".")
    rows, columns = np.divmod(wrong.places, width)
    cells[rows // down, columns // across] = "x"
    return [down, across], ["".join(row) for row in cells]


def _cell_length(length: int) -> int:
    """A power of two, as tiles are, so that their edges fall between cells."""
    return 1 << (math.ceil(length / MOST_CELLS) - 1).bit_length()
