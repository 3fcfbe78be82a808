"""The bugs of one target that a run knows so far, and which of them explains a failure."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from fuzzer.cases.edits import Outline
from fuzzer.engine.common import traits
from fuzzer.engine.common.messages import Bucket, Symptom
from fuzzer.engine.investigation.investigate import Conclusion, Identity
from fuzzer.faults import LAST_STAGE, Blame, Kind


@dataclass(eq=False)
class Entry:
    id: str
    conclusion: Conclusion
    symptoms: set[Symptom]

    @property
    def identity(self) -> Identity:
        return self.conclusion.identity


class KnownBugs:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self.entries: dict[Identity, Entry] = {}
        self._investigated: dict[Bucket, Entry] = {}

    def add(self, identifier: str, conclusion: Conclusion) -> Entry:
        entry = self.entries[conclusion.identity] = Entry(identifier, conclusion, set())
        return entry

    def assign(self, bucket: Bucket, entry: Entry, symptoms: frozenset[Symptom]) -> None:
        """An investigation has shown that this bucket's failures, and these symptoms, are the entry's."""
        entry.symptoms |= symptoms
        self._investigated[bucket] = entry

    def absorb(self, weaker: Entry, stronger: Entry) -> None:
        stronger.symptoms |= weaker.symptoms
        self._investigated = {bucket: stronger if old is weaker else old for bucket, old in self._investigated.items()}
        del self.entries[weaker.identity]

    def is_known(self, identity: Identity) -> bool:
        return any(known == identity or _only_blame_differs(identity, known) for known in self.entries)

    def owner(self, bucket: Bucket) -> Entry | None:
        """The finding that explains these failures: one with their symptom, all of whose needs they meet."""
        alike = [entry for entry in self.entries.values() if bucket.symptom in entry.symptoms]
        fitting = [entry for entry in alike if entry.identity.needs <= {*bucket.traits, traits.Trait.EARLIER_CALL}]
        return self._investigated.get(bucket) or min(fitting, key=lambda entry: len(entry.identity.needs), default=None)

    def stronger(self, conclusion: Conclusion) -> Entry | None:
        """The finding of which this is a weaker form: one with a blame, the mismatch behind this advice, or the same
        fault at an earlier stage.
        """
        weaker = conclusion.identity
        present = traits.traits_of(conclusion.case, self._outline) | {traits.Trait.LONG} | weaker.needs
        for known, entry in self.entries.items():
            is_graver = (weaker.kind, known.kind, known.signature) == (Kind.IMPRECISE, Kind.MISMATCH, weaker.signature)
            is_graver |= _is_seen_again_later(conclusion, entry.conclusion)
            is_graver &= weaker.blame in (known.blame, Blame.UNKNOWN) and known.needs <= present
            if is_graver or _only_blame_differs(weaker, known):
                return entry
        return None

    def hits_by_finding(self, hits: Counter[Bucket]) -> Counter[str]:
        """Symptoms of one kind that one bug shows together count once."""
        counts: dict[tuple[str, Kind], Counter[Symptom]] = defaultdict(Counter)
        for bucket, count in hits.items():
            if owner := self.owner(bucket):
                counts[owner.id, bucket.symptom.kind][bucket.symptom] += count
        totals: Counter[str] = Counter()
        for (identifier, _), by_symptom in counts.items():
            totals[identifier] += max(by_symptom.values())
        return totals


def _is_seen_again_later(later: Conclusion, earlier: Conclusion) -> bool:
    """A case that passed may fail at the last stage by another rounding, by chance, or by the launcher's state."""
    weaker, known = later.identity, earlier.identity
    if earlier.masked or weaker.signature != LAST_STAGE + known.signature:
        return False
    is_faint = weaker.kind in (Kind.IMPRECISE, Kind.NONDETERMINISTIC) and known.kind in traits.VALUE_KINDS
    return is_faint or (weaker.kind is known.kind and weaker.blame is Blame.KERNEL)


def _only_blame_differs(unblamed: Identity, blamed: Identity) -> bool:
    """Or the one names a pass, and the other could not."""
    vaguer = [blamed._replace(blame=blame, guilty_pass=None) for blame in (blamed.blame, Blame.UNKNOWN)]
    return unblamed != blamed and unblamed in vaguer
