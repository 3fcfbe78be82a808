"""Tells whether a launcher could catch a refusal of the later passes, as one does that retries with smaller tiles."""

import ast
import functools
import linecache
import sys
import traceback

from fuzzer.backends import host
from fuzzer.backends.sites import nodes_around

_NOT_THE_USERS = ("fuzzer", "torch", "triton")


def may_catch() -> bool:
    """Whether this is a case's launch, and inside a `try` with a handler."""
    found = False
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_globals is vars(host):
            return found
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_USERS:
            found = found or _is_in_try(frame.f_code.co_filename, line)
    return False


@functools.cache
def _is_in_try(file: str, line: int) -> bool:
    if not any("try" in text for text in linecache.getlines(file)[:line]):
        return False
    blocks = (node for node in nodes_around(file, line) if isinstance(node, ast.Try) and node.handlers)
    return any(line < node.handlers[0].lineno for node in blocks)
