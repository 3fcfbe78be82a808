"""Cases in words."""

from fuzzer.cases.case import Alias, Case, TensorData
from fuzzer.cases.layouts import Arrangement
from fuzzer.targets.model import FORM


def describe_case(case: Case) -> str:
    return ", ".join(f"{name}={describe_input(value)}" for name, value in shown_inputs(case).items()) or "no inputs"


def shown_inputs(case: Case) -> dict[str, object]:
    return {name: value for name, value in case.inputs.items() if name != FORM}


def describe_input(value: object) -> str:
    match value:
        case TensorData(values, strides, offset):
            form = f"{values.dtype.name}{list(value.shape)}"
            return form if value.is_dense else f"{form} with strides {strides} and offset {offset}"
        case Alias(base, dtype, shape, strides, offset):
            return f"{dtype}{list(shape)}, a view of {base} with strides {strides} and offset {offset}"
    return repr(value)


def describe_layout(tensor: TensorData) -> str:
    layout = Arrangement.of(tensor)
    moving = [axis for axis in layout.order if axis not in layout.broadcast and tensor.shape[axis] > 1]
    features = {
        "transposed": moving != sorted(moving, reverse=True),
        "broadcast": bool(layout.broadcast),
        "with gaps": any(layout.gaps),
        "with offsets past 2**31": layout.far is not None,
        "at an offset": bool(layout.offset),
    }
    return " and ".join(word for word, present in features.items() if present) or f"with strides {tensor.strides}"
