"""The JSON that commands print. Its keys are public: add to them, and never change one."""

import json
import math
from dataclasses import asdict
from typing import Any

from fuzzer.cases import encoding
from fuzzer.corpus.records import Finding, Reproducer, fault_to_json
from fuzzer.dtypes import Array, is_float, widened

_MOST_VALUES = 4096  # Of one tensor. The corpus has them all.


def emit(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def detailed(finding: Finding, reproducer: Reproducer, replay_command: str) -> dict[str, Any]:
    inputs = {name: encoding.to_json(value) for name, value in reproducer.case.inputs.items()}
    for name, tensor in reproducer.case.tensors.items():
        if tensor.values.size <= _MOST_VALUES:
            inputs[name]["values"] = _numbers(tensor.values)
    fault = fault_to_json(reproducer.fault)
    return {
        **asdict(finding),
        "inputs": inputs,
        "site": fault["site"],
        "details": fault["details"],
        "path": str(reproducer.path),
        "environment": reproducer.environment,
        "artifacts": reproducer.fault.artifacts,
        "replay": replay_command,
    }


def _numbers(values: Array) -> object:
    """Nested lists, with "nan", "inf" and "-inf" as strings."""

    def spelt(value: Any) -> object:
        if isinstance(value, list):
            return [spelt(part) for part in value]
        return value if math.isfinite(value) else str(value)

    return spelt((widened(values) if is_float(values.dtype) else values).tolist())
