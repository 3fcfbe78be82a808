"""Executes the IR of the Ascend compiler's later passes in NumPy. `program.Program` is the way in.

See docs/later-passes.md.
"""
