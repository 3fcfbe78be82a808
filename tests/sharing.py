"""For tests of what kernels compute, which prepare and check their tensors on the host."""


def share_host_tensors():
    """From now on, a host tensor that is passed to a kernel arrives as the device's view of the same memory."""
    from triton.runtime import KernelInterface

    from fuzzer.backends.standin.allocator import from_host
    from fuzzer.cases.transfers import map_tensors

    def sharing(kernel, grid):
        def launch(*args, **kwargs):
            args, kwargs = map_tensors(lambda each: from_host(each) if each.is_cpu else each, (args, kwargs))
            return with_grid(kernel, grid)(*args, **kwargs)

        return launch

    with_grid, KernelInterface.__getitem__ = KernelInterface.__getitem__, sharing
