"""Every way to get unwritten memory. Workers and exports must poison them all."""

import torch
from torch import empty


def in_an_operator(x):
    library = torch.library.Library("allocators", "FRAGMENT")
    library.define("make(Tensor x) -> Tensor")
    library.impl("make", lambda x: torch.empty_like(x), "CompositeExplicitAutograd")
    try:
        return torch.ops.allocators.make(x)
    finally:
        library._destroy()


ALLOCATORS = {
    "empty": lambda x: torch.empty(3, device=x.device),
    "imported": lambda x: empty(3, device=x.device),
    "operator": lambda x: torch.ops.aten.empty.memory_format([3], device=x.device),
    "empty_like": lambda x: torch.empty_like(x),
    "empty_strided": lambda x: torch.empty_strided((3,), (2,), device=x.device),
    "empty_permuted": lambda x: torch.empty_permuted((2, 3), (1, 0), device=x.device),
    "new_empty": lambda x: x.new_empty(3),
    "new_empty_strided": lambda x: x.new_empty_strided((3,), (2,)),
    "new": lambda x: x.new(3),
    "resize_": lambda x: x.new_empty(0).resize_(3),
    "resize_as_": lambda x: x.new_empty(0).resize_as_(x),
    "uploaded": lambda x: torch.empty(3).to(x.device),
    "in an operator": in_an_operator,
}


def unpoisoned(x, byte, skipped=()):
    made = {name: make(x).cpu().contiguous() for name, make in ALLOCATORS.items() if name not in skipped}
    return [name for name, each in made.items() if not (each.numel() and (each.view(torch.uint8) == byte).all())]
