"""What a launch must know about a lowered kernel, and the file that stands in for the card's binary."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

ENTRY = "npufuzz.kernel"


class Access(NamedTuple):
    """A place in a kernel where a check can fire."""

    file: str
    line: int
    action: str  # "read", "write", "atomic", "loop" or "assert".
    message: str = ""  # That of an assertion, or a caveat for an overrun.


@dataclass
class CompiledKernel:
    name: str
    # One `struct` letter for each argument that is passed at run time: P, q or d.
    parameters: str = ""
    # The pointers that it may write through, numbered among the pointers; BY_ADDRESS for those made from integers.
    written: list[int] = field(default_factory=list)
    # The narrowest element, in bytes, that it reaches through a pointer that it has cast or made from an integer.
    cast_size: int = 8
    makes_pointers: bool = False  # From integers.
    synchronises: bool = False
    scratch_bytes: int = 0
    sites: list[Access] = field(default_factory=list)
    variant: int = 0  # The coverage feature of the kernel itself.
    features: list[int] = field(default_factory=list)  # Those that the bytes at the start of the arena stand for.
    host_calls: list[dict[str, Any]] = field(default_factory=list)
    has_barrier: bool = False  # One that waits for all programs.
    is_plain: bool = True  # As in `LargeGrid.IF_PLAIN`.
    draws_numbers: bool = False  # With Philox.
    cost: int = 0  # As `State.program_cost`.
    generic: str = ""  # The IR that it was lowered from, compressed, for a traced copy.
    decisions: list[str] = field(default_factory=list)  # In such a copy, each one's `Decision.jumps_at`.
    linalg: str = ""  # The front end's output, for the check of limits.
    unsupported: str = ""  # If set, why there is no code.


def pack(compiled: CompiledKernel, object_code: bytes) -> bytes:
    return json.dumps(vars(compiled)).encode() + b"\n" + object_code


def unpack(binary: bytes) -> tuple[CompiledKernel, bytes]:
    header, _, object_code = binary.partition(b"\n")
    compiled = CompiledKernel(**json.loads(header))
    compiled.sites = [Access(*site) for site in compiled.sites]
    return compiled, object_code
