"""A page of the findings that match a query, and how both are written in an address."""

import math
from dataclasses import asdict, dataclass
from urllib.parse import urlencode

from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import BadRequest

from fuzzer.corpus.queries import Query
from fuzzer.corpus.records import Finding, Status
from fuzzer.corpus.store import Corpus
from fuzzer.errors import suggestion
from fuzzer.faults import Blame, Kind

PAGE_SIZE, LARGEST_PAGE = 50, 1000
LONGEST_SEARCH = 1000  # SQLite takes a condition of at most 1,000 parts, and each word is one.
CHOICES: dict[str, list[str]] = {
    "kind": list(Kind),
    "blame": list(Blame),
    "status": list(Status),
    "masked": ["yes", "no"],
}
_FILTERS = ("target", *CHOICES, "backend")
_PARAMETERS = ("q", *_FILTERS, "page", "per_page")


@dataclass(frozen=True)
class Results:
    query: Query
    findings: list[Finding]
    total: int
    page: int = 1
    per_page: int = PAGE_SIZE

    @property
    def pages(self) -> int:
        return max(1, math.ceil(self.total / self.per_page))

    @property
    def is_front_page(self) -> bool:
        return self.query == Query() and self.page == 1

    def address(self, page: int) -> str:
        size = {} if self.per_page == PAGE_SIZE else {"per_page": self.per_page}
        return address(self.query, page=page, **size)


def address(query: Query, **paging: int) -> str:
    parameters = {"q" if name == "text" else name: value for name, value in asdict(query).items() if value}
    return "index.html?" + urlencode({**parameters, **paging}, doseq=True)


def check_names(parameters: "MultiDict[str, str]") -> None:
    """For the API, where a mistyped filter would go unseen. A page's address may have gained any on its way."""
    for name in parameters:
        if name not in _PARAMETERS:
            raise BadRequest(f"there is no parameter '{name}'{suggestion(name, _PARAMETERS)}")


def search(corpus: Corpus, parameters: "MultiDict[str, str]") -> Results:
    filters = {name: tuple(filter(None, parameters.getlist(name))) for name in _FILTERS}
    for name, known in CHOICES.items():
        for value in filters[name]:
            if value not in known:
                raise BadRequest(f"there is no {name} '{value}'{suggestion(value, known)}")
    query = Query(**filters, text=parameters.get("q", "").strip())
    if len(query.text) > LONGEST_SEARCH:
        raise BadRequest(f"a search may have at most {LONGEST_SEARCH:,} characters")
    page = _number(parameters, "page", default=1, most=10**9)
    per_page = _number(parameters, "per_page", default=PAGE_SIZE, most=LARGEST_PAGE)
    return Results(query, corpus.select(query, per_page, (page - 1) * per_page), corpus.count(query), page, per_page)


def _number(parameters: "MultiDict[str, str]", name: str, default: int, most: int) -> int:
    number = parameters.get(name, type=int) if name in parameters else default
    if number is None or not 1 <= number <= most:
        raise BadRequest(f"{name} must be a whole number from 1 to {most:,}, not '{parameters[name]}'")
    return number
