"""Workers whose answers a test scripts. They draw and fit real cases, and run no kernel."""

from types import SimpleNamespace

from commands import declare, draw

from fuzzer.backends.interface import Settings
from fuzzer.cases.assembly import Rejected
from fuzzer.cases.fitting import fit, outline
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.sources import draw_small, source_of
from fuzzer.corpus.records import Explanation
from fuzzer.engine.common.messages import (
    Address,
    Batch,
    BatchReport,
    Description,
    DrawSmall,
    Explain,
    Fit,
    Outcome,
    Watch,
)
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import WorkerGroup
from fuzzer.faults import Fault, Kind
from fuzzer.limits import Limits

TARGET = declare("N=Int(1, 300), x=Tensor('N', low=-9, high=9)")
DESCRIPTION = Description("add", outline(TARGET), (), Landmarks())
LONG = next(case for case in draw(TARGET, 50) if case.inputs["N"] > 100)
WRONG = Fault(Kind.MISMATCH, "result: values", "result[0] is wrong")
QUIET = SimpleNamespace(note=lambda text: None, found=lambda finding: None)


class ScriptedWorker:
    limits = Limits()

    def __init__(self, settings, script, versions):
        self.settings, self._script, self._versions = settings, script, versions

    def environment(self):
        return {"device": self.settings.name, "triton-ascend": self._versions.get(self.settings.name, "3.2.0")}

    def ask(self, request, timeout=None):
        if isinstance(request, Batch):  # The health check.
            return BatchReport()
        if isinstance(request, Explain | Watch):  # No kernel, so no trace.
            return Explanation() if isinstance(request, Explain) else None
        if isinstance(request, DrawSmall):
            return draw_small(source_of(TARGET, self.limits.case_bytes), request.seed)
        if isinstance(request, Fit):
            try:
                return fit(TARGET, request.case, request.edit, self.limits.case_bytes)
            except Rejected as reason:
                return str(reason)
        answer = self._script("last stage" if request.last_stage else self.settings.name, request.case)
        return answer if isinstance(answer, Outcome) else Outcome([answer] if answer else [])

    def install(self, cann):
        return ""

    def retire(self):
        pass


def scripted(backend, script, last_stage=None, **versions):
    """`script` takes a back end's name and a case, and gives a fault, an outcome or nothing.

    The last stage does as the emulator does, unless it has a script of its own.
    """

    def with_last_stage(name, case):
        return (
            last_stage(case)
            if last_stage and name == "last stage"
            else script(name.replace("last stage", "emulator"), case)
        )

    group = WorkerGroup(lambda settings: ScriptedWorker(settings, with_last_stage, versions), Settings(backend))
    return Runner(group, Address(None, DESCRIPTION.name))


def failing_on(*backends, fault=WRONG):
    return lambda backend, case: backend in backends and fault
