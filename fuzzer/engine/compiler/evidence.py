"""What the compiler's own texts say of a failure, beyond its symptom."""

import re

from fuzzer.programs.traits import Traits, mark

# The ways by which the front end can take an access, each known by what it leaves in its output.
_WAYS = {
    "goes lane by lane": re.compile(r"ExtractedLoadOrStore"),
    "keeps every other element": re.compile(r"tensor\.extract_slice .*\b2\] :"),
    "interleaves two stores": re.compile(r"tensor\.insert_slice .*\b2\] :"),
}
_LIVE_USER = re.compile(r'existing live user here:\s+(?:%[\w:#]+ = )?"?([a-z_]+\.[\w.]+)')
_USERS = {
    **dict.fromkeys(("tensor.extract", "linalg.reduce", "tt.reduce"), "a scalar is taken from"),
    "tensor.cast": "a loop gives",  # The front end puts this cast on each tile that comes out of one.
}


def of_output(ttadapter: str) -> Traits:
    return frozenset(mark(way) for way, sign in _WAYS.items() if sign.search(ttadapter))


def of_log(log: str) -> Traits:
    """A failed conversion says only that a value is gone. The op that still wanted it says which analysis erred."""
    users = _LIVE_USER.findall(log)[:1]
    return frozenset(mark(f"erases what {_USERS.get(user, f'{user} takes')}") for user in users)
