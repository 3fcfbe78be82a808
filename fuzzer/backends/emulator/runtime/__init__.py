"""The native library that every kernel calls: copies, memory checks, the grid loop and vector math.

The functions of `primitives`, `reports`, `races`, `transfers` and `control` are written in the subset of Python that
`native.subset` compiles. They never run as Python.
"""
