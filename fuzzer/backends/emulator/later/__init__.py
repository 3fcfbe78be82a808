"""The vendor's later passes: running them, and launching what they give on `fuzzer.backends.emulator.hivm`."""
