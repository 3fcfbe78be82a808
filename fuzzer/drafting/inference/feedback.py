"""What running an earlier draft showed, which the next one takes into account."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from fuzzer.drafting.inference.sizes import Range


@dataclass(frozen=True)
class Feedback:
    narrowed: Mapping[str, Range] = field(default_factory=dict)
    stuck: Collection[str] = ()  # The sizes that cannot move alone.
    # The subscript that cuts the launcher's result down to what the reference returns, and the other way about.
    launchers_part: str = ""
    references_part: str = ""
    overwritten: tuple[str, ...] = ()  # The inputs that the backward pass changes.
    unwritten: frozenset[str] = frozenset()  # The outputs of which the launcher fills only a part.
    distrusted: frozenset[str] = frozenset()  # The keys of the references that disagree where the tests passed.
    holds_integers: bool = False  # Tensors of integers keep their recorded values.
    invalid: frozenset[tuple[int, ...]] = frozenset()  # The recorded integers that point outside their tensors.
    keeps_constants: bool = False  # So do those of floats that held one value.
    is_loose: bool = False
    is_narrow: bool | None = None  # Floats keep to the range seen. By default, if the comparison is loose.
    has_gradients: bool = True
    frozen: frozenset[str] = frozenset()  # The inputs that the launcher gives no gradient.
    only_first_gradient: bool = False  # No gradient flows back from the later results.
