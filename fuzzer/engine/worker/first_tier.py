"""Chooses the cases that try the oracle's first tier, and estimates `judged` for those that pass there.

A measured case goes through both tiers, and so shows what the first alone cannot.
"""

from fuzzer.engine.common.messages import Outcome, Tally

_LEAST_PASSING = 0.25  # Of a dtype's measured cases. With fewer, the tries cost more than they save.
# The first tier cannot tell that a case tested nothing, so it is not for a target with more than one such in so many.
_UNTESTED_ONE_IN = 16
_PARTS = 10**6


class FirstTier:
    def __init__(self, so_far: Tally, tally: Tally) -> None:
        """Of the earlier batches, and of this one."""
        self._so_far, self._tally = so_far, tally

    def is_worth_trying(self, dtypes: str) -> bool:
        so_far, tally = self._so_far, self._tally
        passed, measured = self._passed(dtypes), so_far.measured[dtypes] + tally.measured[dtypes]
        untested = so_far.untested.total() + tally.untested.total()
        return passed > _LEAST_PASSING * measured and untested * _UNTESTED_ONE_IN <= so_far.cases + tally.cases

    def count(self, dtypes: str, outcome: Outcome, is_measured: bool) -> None:
        """Adds its outputs to the tally."""
        tally, judged = self._tally, outcome.judged
        if is_measured:
            tally.measured[dtypes] += 1
            if outcome.equals_torch and outcome.outputs:
                tally.equal[dtypes] += 1
                tally.equal_judged[dtypes] += _PARTS * judged // outcome.outputs
        elif outcome.equals_torch:
            parts = self._so_far.equal_judged[dtypes] + tally.equal_judged[dtypes]
            judged = round(judged * parts / (_PARTS * self._passed(dtypes)))
        tally.outputs, tally.judged = tally.outputs + outcome.outputs, tally.judged + judged

    def _passed(self, dtypes: str) -> int:
        return self._so_far.equal[dtypes] + self._tally.equal[dtypes]
