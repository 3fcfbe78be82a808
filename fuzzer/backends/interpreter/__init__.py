"""Runs kernels in NumPy, with no compiler: the cross-check that decides blame. See docs/backends.md.

It is Triton's interpreter, patched from outside. `walker` evaluates a kernel's source, `builder` does the operations
that the language asks for, with `arithmetic`, `conversions` and `tiles`, and `checker` holds each active lane to the
emulator's rules.
"""
