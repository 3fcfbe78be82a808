"""The productions that programs are drawn from. Importing the package registers them."""

from fuzzer.programs.grammar import blocks, control, indices, masks, pointers, values, writes

__all__ = ["blocks", "control", "indices", "masks", "pointers", "values", "writes"]
