"""Ways to write LLVM IR and to turn it into machine code in this process. Nothing here knows about kernels."""
