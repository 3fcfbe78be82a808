"""The quick conversion to float16 gives NumPy's values."""

import numpy as np

from fuzzer.cases.storage import as_float16
from fuzzer.dtypes import bits


def test_float16_is_rounded_once():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves[1:] + halves[:-1]) / 2
    near = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), ties * (1 + 2.0**-25)])
    for numbers in (near, -near, near.astype(np.float32)):
        assert (bits(as_float16(numbers)) == bits(numbers.astype(np.float16))).all()
