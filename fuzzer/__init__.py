"""A differential fuzzer for Triton kernels on Huawei Ascend NPUs."""
