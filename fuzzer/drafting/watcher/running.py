"""Runs a script as `python FILE` does, or tests as `python -m pytest` does. Each returns what went wrong."""

import re
import sys
import tempfile
import traceback
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from fuzzer.drafting.observations import Stage
from fuzzer.drafting.records import Job
from fuzzer.drafting.watcher import pacing, rewriting
from fuzzer.drafting.watcher.origins import named_tests
from fuzzer.drafting.watcher.tracing import Tracer
from fuzzer.errors import Unsupported
from fuzzer.targets.loading import describe_error
from fuzzer.targets.locate import package_parent

_HAS_MAIN = re.compile(rb"(?m)^if __name__ == .__main__.:(?![\s\S]*(?:pytest|unittest)\.main)")


def run_script(job: Job, tracer: Tracer) -> str:
    named_tests.add(job.path)
    pacing.seed()
    return _run_as_main(job.path, job.arguments, tracer, None)


def _run_as_main(path: Path, arguments: tuple[str, ...], tracer: Tracer, pace: pacing.Pace | None) -> str:
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = str(path)
    root = package_parent(path.parent)
    module.__package__ = ".".join(path.parent.relative_to(root).parts)  # As `python -m` would have it.
    sys.argv[:] = [str(path), *arguments]
    sys.path.insert(0, str(path.parent))
    sys.path += [str(root), str(Path.cwd())]
    tracer.references.namespaces.append(vars(module))
    try:
        with pace.running(str(path)) if pace else nullcontext(), tracer.tracing(path.name):
            exec(rewriting.compiled(path.read_bytes(), str(path), is_script=True), vars(module))
    except SystemExit as error:
        return f"the script exited with {error.code!r}" if error.code else ""
    except (Exception, Unsupported, pacing.OutOfTime) as error:
        traceback.print_exc()
        return f"the script stopped with {describe_error(error)}"
    return ""


def run_tests(job: Job, tracer: Tracer) -> str:
    if not find_spec("pytest"):
        return "pytest is not installed"
    import pytest

    from fuzzer.drafting.watcher.plugin import Plugin

    paths, plugin = [f"{job.path}{job.node}", *job.others], Plugin(job, tracer)
    named_tests.update(Path(each.partition("::")[0]) for each in paths)
    sys.path.insert(0, str(Path.cwd()))
    rewriting.install()
    pacing.seed()
    with tempfile.TemporaryDirectory() as cache:  # The user's own keeps its list of the tests that last failed.
        options = ["-q", "--tb=short", "-rfEs", "--assert=plain", "--continue-on-collection-errors"]
        code = pytest.main([*paths, *options, "-o", f"cache_dir={cache}", *job.arguments], plugins=[plugin])
    # Some files leave it to their main block to give the tests their arguments.
    for path in plugin.idle_files if not (job.node or job.arguments) else ():
        if f"{path} as a script" not in job.done and _HAS_MAIN.search(path.read_bytes()):
            tracer.record(Stage(f"{path} as a script", (plugin.functions, plugin.functions)))
            _run_as_main(path, (), tracer, plugin.pace)
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        is_empty = code == pytest.ExitCode.NO_TESTS_COLLECTED
        return "" if is_empty and job.done else "pytest found no test" if is_empty else "pytest could not run the tests"
    return plugin.trouble
