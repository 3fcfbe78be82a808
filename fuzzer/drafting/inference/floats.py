"""The range of a floating-point tensor's values, and the values that stand apart from it."""

import math

from fuzzer.drafting.inference.bounds import Bounds
from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.sheet import literal
from fuzzer.drafting.records import Elements

# Masked logits are filled with this or less, and it dwarfs the others.
_FILL, _DWARFS = -1e4, 100


def of_floats(column: Column, is_written: bool) -> Bounds:
    seen, name = [tensor.elements for tensor in column.tensors.values()], column.name
    fills = {each.lowest[0] for each in seen if _is_filled(each)}
    if not (values := {value for each in seen for value in (*each.lowest, *each.highest)} - fills):
        return Bounds(remark="never filled")
    # Of fills that went with their dtypes, the greatest fits them all.
    apart = [*sorted(fills)[-1:], *map(float, sorted({special for each in seen for special in each.specials}))]
    least, most = min(values), max(values)
    if values == {0, 1}:
        low, high, guess = 1.0, 1.0, f"{name} holds only 0 and 1, as in every call."
    elif values == {0} and (is_written or apart):
        low, high, guess = 0.0, 0.0, f"{name} must start as zeros, as it did in every call." * (not apart)
    else:
        low, high, guess = _widened(name, least, most)
    if apart:
        guess += f" {name} may hold {' or '.join(map(_number, apart))} anywhere, even in a whole row."
    keywords = {"low": _number(low), "high": _number(high)}
    if also := [0.0] * (values == {0, 1}) + apart:
        keywords["also"] = literal(tuple(also))
    return Bounds(keywords, f"seen: {least:.3g}" + f" to {most:.3g}" * (least < most), guess.strip())


def _is_filled(seen: Elements) -> bool:
    return len(seen.lowest) > 1 and seen.lowest[0] <= min(_FILL, -_DWARFS * max(-seen.lowest[1], seen.highest[0]))


def _widened(name: str, least: float, most: float) -> tuple[float, float, str]:
    """To powers of ten."""
    if least == most:  # Ones or zeros, as for a weight or a bias.
        low, high = sorted((least / 10, least * 10) if least else (-1.0, 1.0))
        return low, high, f"{name} may hold other values than {least:g}, the only one seen."
    reach = 10.0 ** math.ceil(math.log10(max(-least, most)))
    if least < 0 < most:
        return -reach, reach, ""
    near = min(abs(least), abs(most))
    near = 10.0 ** math.floor(math.log10(near)) if near > reach / 100 else 0.0
    guess = f"{name} keeps one sign{' and stays away from 0' * bool(near)}, as in every call."
    return (near, reach, guess) if least >= 0 else (-reach, -near, guess)


def _number(value: float) -> str:
    return f"{value or 0:g}"
