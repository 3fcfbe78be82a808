"""Runs what the Ascend front end makes of a kernel as native code on the CPU, with memory checks. See docs/backends.md.

`backend.EmulatorBackend` is the back end. To check launches that are made outside its `execute`, as a test suite's are:

    toolchain.activate()
    backend = EmulatorBackend(Settings("emulator"))  # Installs the Triton driver; do it before kernels are imported.
    execution = Execution()
    with backend.checking(Memory(), execution):
        kernel[grid](...)
    execution.faults  # What the native checks found. The futures in `execution.deferred` give the compiler's limits.

A hang or a failed device assertion ends the block early, with its fault added. A kernel that the emulator cannot run
raises `Unsupported`. Outside any such block, a launch with a fault raises `RuntimeError`.
"""
