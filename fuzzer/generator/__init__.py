"""Generated kernels, for fuzzing the compiler. Nothing here imports torch or Triton."""
