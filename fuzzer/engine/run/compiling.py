"""Compiles a stored reproducer again, for the compiler's texts that its finding does not keep."""

import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from fuzzer.backends import front_ends, releases, selection
from fuzzer.backends.interface import Settings
from fuzzer.corpus.records import GENERATED, Finding, Reproducer
from fuzzer.engine.common.kernel_files import written
from fuzzer.engine.common.messages import Address
from fuzzer.engine.investigation.later_passes import guilty_pass
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import load, local_group
from fuzzer.errors import TargetError
from fuzzer.faults import Artifact
from fuzzer.limits import Limits
from fuzzer.targets.locate import TargetFile, find_again


def compiled_again(
    finding: Finding, reproducer: Reproducer, corpus: Path, note: Callable[[str], None]
) -> tuple[str | None, dict[str, str]]:
    """Its guilty pass and its texts, from the emulator. A target that is not generated runs from today's source."""
    release, fault = releases.of(reproducer.environment), reproducer.fault
    all_blocks = front_ends.all_blocks(reproducer.environment)
    settings = Settings(selection.choose("emulator", note, release), reproducer.soc, 0, release, all_blocks)
    with closing(ForkServer()) as server:
        group = local_group(server, settings, Limits(), threading.Event())
        try:
            if finding.file == GENERATED:
                file = TargetFile(written(reproducer.source, server.folder, group.main.environment()), GENERATED)
            else:
                file = find_again(TargetFile(reproducer.path, finding.file), corpus)
            if finding.target not in load(group.main, file):
                raise TargetError(f"{file.label} no longer has a target '{finding.target}'")
            runner = Runner(group, Address(file.path, finding.target))
            outcome = runner.run(reproducer.case, wait=True, artifacts=True)
            texts = outcome.artifacts | {name: text for each in outcome.faults for name, text in each.artifacts.items()}
            is_kept = Artifact.BEFORE_PASS in fault.artifacts
            guilty = None if is_kept else guilty_pass(runner, reproducer.case, fault, finding.stage)
        finally:
            group.retire()
    name, around = guilty or (finding.guilty_pass, {})
    return name, texts | around | fault.artifacts
