"""Which findings are wanted, and in what order, as SQL."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields

from fuzzer.corpus.records import OPEN, Finding, Status
from fuzzer.faults import Kind

# Silent damage first, then failures that announce themselves, then refusals, then advice.
GRAVEST_FIRST = (
    Kind.MISMATCH,
    Kind.OUT_OF_BOUNDS,
    Kind.RACE,
    Kind.UNINITIALIZED,
    Kind.INPUT_MODIFIED,
    Kind.NONDETERMINISTIC,
    Kind.CRASH,
    Kind.HANG,
    Kind.CONTRACT,
    Kind.EXCEPTION,
    Kind.COMPILE_ERROR,
    Kind.LIMIT,
    Kind.IMPRECISE,
)


def _rank(column: str, values: Iterable[str]) -> str:
    cases = " ".join(f"WHEN '{value}' THEN {rank}" for rank, value in enumerate(values))
    return f"CASE {column} {cases} ELSE 99 END"


_STATUS = _rank("status", OPEN)
_KNOWN = f"status NOT IN ('{Status.NEW}', '{Status.REGRESSED}')"
WORST_FIRST = f"masked, {_KNOWN}, {_STATUS} = 99, {_rank('kind', GRAVEST_FIRST)}, {_STATUS}, hits DESC, id"

_CONVERTED = {
    "needs": "json(needs)",
    "conditions": "json(conditions)",
    "investigated": "json(iif(investigated, 'true', 'false'))",
    "cann": "json(cann)",
    "also": "json(also)",
    "masked": "json(iif(masked, 'true', 'false'))",
}
_COLUMNS = (field.name.removeprefix("guilty_") for field in fields(Finding))
_MEMBERS = (f"'{column}', {_CONVERTED.get(column, column)}" for column in _COLUMNS)
AS_JSON = f"json_object({', '.join(_MEMBERS)})"


_OF_TARGET = """? IN (target, file, file || '::' || target)
    OR also != '[]' AND EXISTS (SELECT 1 FROM json_each(also) WHERE ? IN (value, file || '::' || value))"""
# A report searches by script, so `searched_text` names the same fields, and npufuzz.js splits a search in the same way.
_SEARCHED = ("id", "file || '::' || target", "kind", "blame", "status", "pass", "summary", "note", "conditions", "also")
_TERM = re.compile(r'"([^"]+)"|(\S+)')
_FILTERED = {"masked": "iif(masked, 'yes', 'no')"}


@dataclass(frozen=True)
class Query:
    """A finding must match each field that is not empty, by any of that field's values."""

    target: tuple[str, ...] = ()  # NAME, FILE or FILE::NAME.
    kind: tuple[str, ...] = ()
    blame: tuple[str, ...] = ()
    status: tuple[str, ...] = ()
    backend: tuple[str, ...] = ()
    text: str = ""  # Each word, or "phrase in quotes", is sought literally and in either case.
    masked: tuple[str, ...] = ()  # "yes" or "no".

    def where(self) -> tuple[str, list[str]]:
        """An SQL condition on the table of findings, and its parameters."""
        conditions, values = ["1"], []
        for column in ("kind", "blame", "status", "backend", "masked"):
            if wanted := getattr(self, column):
                conditions.append(f"{_FILTERED.get(column, column)} IN ({', '.join('?' * len(wanted))})")
                values += wanted
        if self.target:
            conditions.append(" OR ".join([_OF_TARGET] * len(self.target)))
            values += [each for each in self.target for _ in range(2)]
        for term in dict.fromkeys(phrase or word for phrase, word in _TERM.findall(self.text)):
            conditions.append(" OR ".join(rf"{column} LIKE ? ESCAPE '\'" for column in _SEARCHED))
            values += ["%" + re.sub(r"[\\%_]", r"\\\g<0>", term) + "%"] * len(_SEARCHED)
        return " AND ".join(f"({condition})" for condition in conditions), list(map(storable, values))


def searched_text(finding: Finding) -> str:
    named = (finding.id, f"{finding.file}::{finding.target}", finding.kind, finding.blame, finding.status)
    said = (finding.guilty_pass or "", finding.summary, finding.note, *finding.conditions, *finding.also)
    return "\n".join([*named, *said])


def storable(text: str) -> str:
    """A command's arguments may hold lone surrogates, which SQLite refuses, and it takes a NUL for the end."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
