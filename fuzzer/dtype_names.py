"""The dtypes that a tensor may have, by torch's names, and the other ways in which people spell them."""

from functools import lru_cache

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2")
DTYPE_NAMES = ("bool", *INTEGERS, *FLOATS)

_SPELLINGS = {
    **{f"{prefix}{bits}": f"float{bits}" for prefix in ("f", "fp") for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "bf16": "bfloat16",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "int1": "bool",
    "i1": "bool",
}


@lru_cache(maxsize=256)
def dtype_name(spelling: object) -> str | None:
    """The canonical name for a torch dtype or any usual spelling of one, or None if it is neither."""
    text = str(spelling).strip().lower().rpartition(".")[2]
    name = _SPELLINGS.get(text, text)
    return name if name in DTYPE_NAMES else None
