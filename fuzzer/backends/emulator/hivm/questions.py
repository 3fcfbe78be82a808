"""What the compiler's source leaves open about the chip. Answer 0 of each question is the closest to Triton's rules."""

from collections.abc import Callable
from typing import NamedTuple


class Question(NamedTuple):
    name: str
    answers: int


# Notes that a launch's values ran into the question, and gives the answer to take.
Ask = Callable[[Question], int]

# An inexact `exp`, `ln`, root or quotient is rounded to nearest, up, or down.
ROUNDING = Question("rounding", 3)
# A float sum, product or `dot` is rounded once, or at each step. The second answer also rounds operands to hf32.
ACCUMULATION = Question("accumulation", 2)
# A NaN operand makes `max`, `min` and `!=` NaN or true, or is passed over.
NAN_OPERAND = Question("nan-operand", 2)
# A reduction or a sort takes NaN for the most extreme value, or for the least, or for the opposite infinity.
NAN_ORDER = Question("nan-order", 3)
# Of equal values, an index is that of the end that the op asks for, or that of the other end.
TIES = Question("ties", 2)
# A conversion, shift or integer division with no defined result saturates (NaN and x / 0 give 0), or wraps (-1).
UNDEFINED = Question("undefined", 2)
