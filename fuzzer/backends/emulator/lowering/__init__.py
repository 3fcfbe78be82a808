"""Lowers the front end's linalg IR to LLVM IR, op for op. It repairs nothing: a miscompile must show.

Tensors are dense buffers at fixed places in an arena. Chains of elementwise ops fuse into one vector loop, and all that
moves data goes through the run-time library's checked copy. `kernel.lower` is the way in.
"""
