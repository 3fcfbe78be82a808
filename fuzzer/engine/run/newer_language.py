"""Tells a kernel that needs a newer language than the front end at hand from one that is wrong.

Such a target runs on upstream Triton's IR alone. On a card it does not, since there it really cannot run.
"""

from collections.abc import Iterable
from contextlib import suppress

from fuzzer.cases.case import Case
from fuzzer.engine.common.messages import Address, Description
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import WorkerGroup, load
from fuzzer.errors import BackendUnavailable, TargetError
from fuzzer.faults import MAY_BE_NEWER, RAISED_KINDS, Fault
from fuzzer.targets.locate import TargetFile


def load_with_either(group: WorkerGroup, file: TargetFile) -> tuple[dict[str, Description], str]:
    """The file's targets, and why the front end at hand cannot import it, if it cannot."""
    try:
        return load(group.main, file), ""
    except TargetError as error:
        if _may_fall_back(group) and "triton" in str(error).lower():
            with suppress(TargetError, BackendUnavailable):
                return load(group.on_upstream().main, file), str(error).removeprefix(f"{file.label}: ")
        raise


def what_is_lacking(group: WorkerGroup, file: TargetFile, name: str, failures: Iterable[tuple[Fault, Case]]) -> str:
    """The front end's complaint about a case that today's language accepts, if there is one."""
    for fault, case in failures if _may_fall_back(group) else ():
        with suppress(TargetError, BackendUnavailable):
            if MAY_BE_NEWER in fault.details and name in load(group.on_upstream().main, file):
                outcome = Runner(group.on_upstream(), Address(file.path, name)).run(case)
                if not any(each.kind in RAISED_KINDS for each in outcome.faults):
                    return fault.summary
    return ""


def _may_fall_back(group: WorkerGroup) -> bool:
    return group.has_vendors_ir and not group.main.settings.spec.card
