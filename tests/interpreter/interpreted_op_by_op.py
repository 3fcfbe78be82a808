"""Runs another module's scenario on the executor that traces are taken from."""

from interpreter_worker import backends, run

from fuzzer.localisation.machine import Machine
from fuzzer.localisation.programs import Conditions
from fuzzer.localisation.record import Record


def recorded_ops(module, name):
    machine, record = Machine(), Record()
    machine.conditions = Conditions(10**7, record=record)
    with machine.in_place_of(backends[0].driver):
        run(module, name)
    return len(record.events)
