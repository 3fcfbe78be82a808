"""The `doctor` command."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from fuzzer.backends import registry
from fuzzer.cli.options import BACKENDS, AsJson, indices, stop_on_signals
from fuzzer.errors import BackendUnavailable, NpufuzzError
from fuzzer.limits import Limits
from fuzzer.reports import documents
from fuzzer.reports.console import console, one_line, say, text

if TYPE_CHECKING:
    from fuzzer.selftest.steps import Result

_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}
_NAME_WIDTH = 23


def doctor(
    backend: Annotated[
        str | None, typer.Option(metavar=BACKENDS, help="Self-test this one. If not given, npu if there is a card.")
    ] = None,
    devices: Annotated[str, typer.Option(metavar="LIST", help="The cards to test, as in 0,2,4-7.")] = "",
    provoke: Annotated[
        bool, typer.Option("--provoke", help="Also fault a card on purpose, and see that it recovers.")
    ] = False,
    no_self_test: Annotated[bool, typer.Option("--no-self-test", help="Launch nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check the installation and name remedies. With a card, run a self-test too. Exits 2 if `run` cannot work."""
    from fuzzer.backends.device import presence
    from fuzzer.backends.health import Check, Status, diagnose_installation
    from fuzzer.engine.pool.pools import chosen_cards

    registry.require_known(backend or registry.AUTO)
    cards, out = indices(devices), console(stderr=as_json)

    def show(status: str, name: str, detail: str) -> None:
        if not as_json:
            out.print(text(f"{status:<9}", _STYLES[status]) + text(f"{name:<{_NAME_WIDTH}}  {detail}"), soft_wrap=True)

    checks = diagnose_installation()
    for check in checks:
        show(check.status, check.name, check.detail)
        if check.remedy and not as_json:
            say(out, f"{'':<{_NAME_WIDTH + 11}}Remedy: {check.remedy}")
    is_sound = all(check.status is not Status.PROBLEM for check in checks)
    document: dict[str, object] = {"checks": [asdict(check) for check in checks]}
    wanted, tested = backend or registry.AUTO, None
    try:
        if cards or wanted != registry.AUTO:  # This installs and launches nothing.
            chosen_cards(registry.NPU.name if wanted == registry.AUTO else wanted, cards)
        if not no_self_test and (backend or cards or provoke or (is_sound and presence.cards(registry.NPU.name).names)):
            tested = _self_test(wanted, cards, provoke, show, lambda line: say(out, line))
    except BackendUnavailable as error:
        if as_json:
            documents.emit({"checks": [*map(asdict, [*checks, Check("back end", Status.PROBLEM, str(error))])]})
        raise
    if tested:
        from fuzzer.selftest import summary

        results, facts = tested
        is_sound = all(result.status is not Status.PROBLEM for result in results) and (is_sound or bool(backend))
        document["self_test"] = {"environment": facts, "steps": [asdict(result) for result in results]}
        if not as_json:
            say(
                out,
                f"\nThe self-test {'passed' if is_sound else 'failed'}. Please send us all of this output.\n",
                "bold",
            )
            say(out, "\n".join(summary.lines(facts, results)))
    if as_json:
        documents.emit(document)
    raise typer.Exit(0 if is_sound else 2)


def _self_test(
    backend: str, cards: list[int], provoke: bool, show: Callable[[str, str, str], None], note: Callable[[str], None]
) -> tuple[list["Result"], dict[str, str]]:
    from fuzzer.backends import selection
    from fuzzer.backends.interface import Settings
    from fuzzer.engine.pool.opening import open_pool
    from fuzzer.engine.pool.process import Stopped
    from fuzzer.selftest import steps, summary

    backend, results, environment = selection.choose(backend, note), [], dict[str, str]()
    jobs = None if registry.find(backend).card else 1
    with closing(open_pool(Settings(backend), Limits(), stop_on_signals(threading.Event()), note, jobs, cards)) as pool:
        groups = pool.groups
        note(f"\nSelf-test of the {backend} back end")
        try:
            for result in steps.self_test(groups, provoke):
                results.append(result)
                show(
                    result.status,
                    f"{result.place} {result.name}".strip(),
                    f"{one_line(result.detail)} ({result.seconds} s)",
                )
            for group in groups:
                with suppress(NpufuzzError):  # Its step has said why it cannot start.
                    environment = environment or group.main.environment()
        except Stopped:
            raise NpufuzzError("interrupted") from None
    return results, summary.facts({"backend": backend, **environment})
