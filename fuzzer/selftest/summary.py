"""What a person with a card should send us, besides the steps' results."""

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from fuzzer.engine.run.recorder import our_versions
from fuzzer.selftest.steps import Result

# Those that change how kernels are compiled or queued. Named one by one, since others may hold secrets or paths.
_VARIABLES = (
    *("ASCEND_RT_VISIBLE_DEVICES", "ASCEND_LAUNCH_BLOCKING", "TASK_QUEUE_ENABLE", "INF_NAN_MODE_ENABLE"),
    *("TRITON_ALL_BLOCKS_PARALLEL", "TRITON_DEBUG"),
)


def facts(environment: Mapping[str, str]) -> dict[str, str]:
    return our_versions() | dict(environment) | {name: os.environ[name] for name in _VARIABLES if name in os.environ}


def lines(known: Mapping[str, str], results: Sequence[Result]) -> Iterator[str]:
    yield from (f"{name}: {value}" for name, value in known.items())
    for result in results:
        for name, text in result.logs.items():
            yield f"\n{result.name}, {name}:\n{textwrap.indent(text, '  ')}"
