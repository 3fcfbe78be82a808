"""Shows a run as it goes, on standard error: a live table on a terminal, and plain lines elsewhere."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live

from fuzzer.corpus.records import Finding
from fuzzer.engine.campaign import Campaign
from fuzzer.reports.console import console, say, table, text
from fuzzer.reports.terminal import headline, style_of

_SECONDS_BETWEEN_LINES = 10
_MOST_ROWS = 12


class Progress:
    def __init__(self) -> None:
        self.console = console(stderr=True)

    def note(self, text: str) -> None:
        say(self.console, text if self.console.is_terminal else f"{time.strftime('%H:%M:%S')} {text}")

    def found(self, finding: Finding) -> None:
        if self.console.is_terminal:
            say(self.console, headline(finding), style_of(finding))
        else:
            self.note(headline(finding))

    @contextmanager
    def following(self, campaign: Campaign) -> Iterator[None]:
        if self.console.is_terminal:
            with Live(console=self.console, get_renderable=lambda: _board(campaign), transient=True):
                yield
            return
        done = threading.Event()

        def report() -> None:
            while not done.wait(_SECONDS_BETWEEN_LINES):
                self.note(_status(campaign))

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def _status(campaign: Campaign) -> str:
    if not campaign.pursuits:
        return "Starting workers"
    cases = sum(pursuit.tally.cases for pursuit in campaign.pursuits)
    findings = sum(pursuit.ledger.count for pursuit in campaign.pursuits)
    budget = f" of {campaign.plan.seconds:.0f}" if campaign.plan.seconds < float("inf") else ""
    busy = [pursuit.name for pursuit in campaign.pursuits if pursuit.ledger.is_investigating]
    doing = f"; shrinking a failure of {', '.join(busy)}" if busy else ""
    rate = cases / campaign.spent if campaign.spent else 0
    return f"{campaign.spent:.0f}{budget} s: {cases:,} cases, {rate:,.0f} a second, {findings} found{doing}"


def _board(campaign: Campaign) -> RenderableType:
    shown = sorted(campaign.pursuits, key=lambda pursuit: not pursuit.ledger.count)[:_MOST_ROWS]
    rows = [
        (each.name, f"{each.tally.cases:,}", f"{each.tally.cases / (each.seconds or 1):,.0f}", each.ledger.count)
        for each in shown
    ]
    status = text(_status(campaign), "bold")
    return Group(table(("target", ">cases", ">a second", ">findings"), rows), status) if rows else status
