"""Reads the source locations in the front end's printed IR."""

import re

from fuzzer.backends.sites import site_at
from fuzzer.faults import Site

_LOCATION_PARTS = re.compile(r'"(?:[^"\\]|\\.)*"| loc\(|[()]')


def split_locations(line: str) -> tuple[str, str]:
    """A line of IR without its locations, which may nest, and the last of them."""
    code, location, depth, mark = "", "", 0, 0
    for part in _LOCATION_PARTS.finditer(line):
        if not depth and part[0] == " loc(":
            code, mark, depth = code + line[mark : part.start()], part.start(), 1
        elif depth:
            depth += {"(": 1, ")": -1}.get(part[0], 0)
            if not depth:
                location, mark = line[mark : part.end()], part.end()
    return code + line[mark:], location


def site_of(linalg: str, line: str, kernel: str) -> Site | None:
    """The source line that a line of IR came from, if the IR has locations."""
    aliases = dict(re.findall(r"(?m)^(#loc\d*) = (.*)$", linalg))
    location = split_locations(line)[1]
    # A call site lists the callee first; the kernel's own line is the outermost caller's.
    while names := re.findall(r"#loc\d*", location):
        location = aliases.get(names[-1], "")
    found = re.search(r'"(.+)":(\d+):\d+', location)
    return site_at(found[1], int(found[2]), kernel) if found else None
