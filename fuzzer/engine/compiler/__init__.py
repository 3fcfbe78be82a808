"""Supervisor: the job of `npufuzz compiler`, which generates kernels, reduces them and deduplicates them."""
