"""Code that is copied into exported files, as far as each needs it. It may use only torch, Triton and Python itself."""
