"""Targets that nobody wrote: of the torch operators that a library overrides, and of KernelBench files."""
