"""Runs a kernel's Triton IR, before any of the compiler's passes: the cross-check that decides blame.

`compiler` takes the IR from whichever Triton is loaded, as text. `reading`, `inlining` and `origins` prepare it, and
`lowering` turns it into the emulator's native code, with the emulator's checks. See docs/backends.md.
"""
