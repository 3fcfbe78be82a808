"""Finds the line to blame for a failure. See docs/suspects.md.

`machine` runs a kernel's Triton IR in NumPy, where each op can be recorded or changed with no compile. `slices` follows
one element backward through that record, `evidence` and `changes` point at lines, and `story` words the way there.
"""
