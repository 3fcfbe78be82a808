"""The self-test of `npufuzz doctor`: whether a back end passes right kernels and catches planted bugs."""
