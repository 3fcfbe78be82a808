"""The other runs that a case with no reference must agree with: of another stage, layout or autotune config."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from fuzzer.backends.interface import Call, Execution
from fuzzer.cases.case import Alias, Case, TensorData
from fuzzer.engine.worker.agreement import Agreement, Results
from fuzzer.faults import Fault, Rival
from fuzzer.oracle.verdict import Wrong


def disagreement(
    case: Case,
    call: Call,
    execution: Execution,
    got: Results,
    run: Callable[[Case, Call], Results],
    earlier: Results | None,
    is_second_pass: bool,
) -> tuple[Fault, Wrong] | None:
    """`earlier` are the results of the first stage, or in a second call or backward pass those of the first."""
    plain = replace(call, last_stage=None)

    def rivals() -> Iterator[tuple[Results, str, str]]:
        if is_second_pass:
            yield earlier or {}, Rival.PASSES, "in the first"
        elif call.winners:
            yield earlier or {}, Rival.TRIALS, "in the first call"
        elif earlier is not None:
            yield earlier, Rival.STAGE, "in Triton's own IR"
        elif call.last_stage:
            yield run(case, plain), Rival.STAGE, "in the front end's output"
        # Which number an element draws may depend on its address and on the tile.
        if is_second_pass or call.winners or execution.draws_numbers:
            return
        if dense := _made_dense(case):
            yield run(replace(case, inputs=case.inputs | dense), call), Rival.LAYOUT, "with contiguous inputs"
        if call.tuner_pick % execution.tuner_configs:
            yield run(case, replace(call, tuner_pick=0)), Rival.CONFIG, "with the first autotune config"

    agreement = Agreement(case, lambda other: run(other, plain))
    return next(filter(None, (agreement.compare(got, *rival) for rival in rivals())), None)


def _made_dense(case: Case) -> dict[str, object]:
    bases = {each.base for each in case.inputs.values() if isinstance(each, Alias)}
    strided = (name for name, each in case.tensors.items() if not (each.is_dense or name in (*bases, *case.derived)))
    return {name: TensorData.dense(case.tensors[name].values) for name in strided}
