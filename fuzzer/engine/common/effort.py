"""The checks that cost further runs of the launcher, and so are made only of some cases."""

from typing import NamedTuple, cast

from fuzzer.faults import SECOND_PASS, Fault

DRAWS = "draws"  # Among the details of a fault that took so many fresh seeds to show.
MOST_DRAWS, MOST_SAMPLES = 1 << 14, 1 << 23  # For one case.
USUAL_DRAWS = 256  # Enough to show a gross fault in a single element.


class Effort(NamedTuple):
    twice: bool = False  # Whether to run the backward pass twice over one graph too.
    # For a reference that gives a distribution: this many fresh seeds, unless fewer give so many samples.
    draws: int = 0
    samples: int = MOST_SAMPLES
    most_draws: int = 0  # While the samples look wrong.
    quick: bool = False  # Whether a result that equals torch's passes at once, with no allowance derived.

    @classmethod
    def to_show(cls, fault: Fault) -> "Effort":
        draws = cast(int, fault.details.get(DRAWS, 0))
        return cls(SECOND_PASS in fault.signature, draws, most_draws=16 * max(draws, USUAL_DRAWS) if draws else 0)

    @property
    def is_slow(self) -> bool:
        """A case takes seconds."""
        return self.draws > USUAL_DRAWS

    def frugal(self) -> "Effort":
        """For shrinking, which would otherwise trade elements for ever more draws."""
        return self._replace(most_draws=self.draws and max(self.draws, USUAL_DRAWS))


NO_EFFORT = Effort()
