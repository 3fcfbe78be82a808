"""A failing trial, followed back from its wrong element or its bad access."""

from fuzzer.engine.worker.explanation.trials import Trial
from fuzzer.localisation import evidence, story, words
from fuzzer.localisation.record import DATA, Line, Node
from fuzzer.localisation.slices import Slice, differing

MOST_STEPS = 150_000  # A step is an op on a small tile.


class Failure:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.data, self.whole = trial, None, None
        if stray := next(iter(trial.strays), None):
            assert stray.access
            self.root: Node | None = Node(stray, int(stray.access.stray.argmax()))
        else:
            self.root = trial.last_store() or trial.store_to_element(is_active=False)
        self.is_written = bool(self.root and self.root.event.access and self.root.event.access.active[self.root.lane])
        self.race = evidence.race(trial.record) if trial.has_raced else []
        if self.root:
            self.whole = Slice(trial.record, self.root, is_exact=False)
            self.data = Slice(trial.record, self.root, is_exact=True) if self.is_written and not stray else None

    def steps(self, start: Node | None) -> list[tuple[Line, str]]:
        trial, element = self.trial, self.trial.element
        wanted = element.expected if element else None
        expected = "" if wanted is None else f"expected {words.number_like(wanted, trial.got)}"
        if not self.whole and (pair := self.race):
            launch = pair[0].event.launch
            said = (f"{words.program(each.event)} " * (not each.event.writes) + words.step(each) for each in pair)
            return [(launch.line, words.launch(launch)), *zip((each.event.line for each in pair), said, strict=True)]
        if not self.whole:
            launches = {each.line: words.launch(each) for each in trial.record.launches} if element else {}
            ending = (
                f"; no store went into {element}, which is {words.number(trial.got)}{f', {expected}' * bool(expected)}"
            )
            return [
                (line, text + ending * (at == len(launches))) for at, (line, text) in enumerate(launches.items(), 1)
            ]
        part = self.data or self.whole
        holder = next((each for each in (part, self.whole) if start and each.has(start)), None)
        *steps, (line, last) = story.told(part, holder.path(start) if holder and start else story.usual_path(part))
        if not trial.strays:
            is_stored = self.is_written and not differing(part.root.event.operand(DATA)[part.root.lane], trial.got)
            last += f", so {element} is {words.number(trial.got)}" * (not is_stored) + f"; {expected}" * bool(expected)
        return [*steps, (line, last)]
