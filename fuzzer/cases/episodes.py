"""Hypothesis as a source of examples: it runs no test, shrinks nothing and stores nothing."""

from typing import TypeVar

import hypothesis
from hypothesis import strategies

Example = TypeVar("Example")

_SETTINGS = hypothesis.settings(
    phases=[hypothesis.Phase.generate],
    database=None,
    derandomize=False,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


def episode(strategy: strategies.SearchStrategy[Example], count: int, seed: int) -> list[Example]:
    """Up to `count` examples, the simplest first."""
    examples: list[Example] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(_SETTINGS, max_examples=count)
    @hypothesis.given(strategy)
    def collect(example: Example) -> None:
        examples.append(example)

    collect()
    return examples
