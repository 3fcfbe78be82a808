"""The productions that kernels are drawn from. Importing the package registers them."""

from fuzzer.generator.grammar import blocks, control, folds, indices, lanewise, masks, pointers, shapes, values, writes

__all__ = ["blocks", "control", "folds", "indices", "lanewise", "masks", "pointers", "shapes", "values", "writes"]
