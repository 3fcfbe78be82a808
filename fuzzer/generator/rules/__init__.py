"""The ops of the tree, and their types. Operands of one op are scalars or of one rank, and broadcast as in NumPy."""

from fuzzer.generator.rules import accesses, values
from fuzzer.generator.rules.registry import make, need

__all__ = ["accesses", "make", "need", "values"]
