"""How long a generated program's compile may take. `replay` needs this too, and must not load the generator for it."""

from fuzzer.backends.seam import CARD_BACKENDS
from fuzzer.engine.lab import Crew

# The front end takes a fiftieth of that, unless it spins.
FRONT_END_SECONDS = 10


def compile_limit(crew: Crew, seconds: float = FRONT_END_SECONDS) -> float | None:
    """On a card a compile is far more than the front end, and has the usual limit."""
    return None if crew.main.settings.name in CARD_BACKENDS else seconds
