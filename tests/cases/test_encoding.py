import json
import pickle

import pytest
from commands import declare, draw

from fuzzer.cases.edits import Edit
from fuzzer.cases.encoding import decode, encode, portable_case
from fuzzer.cases.fitting import fit
from fuzzer.dtypes import DTYPES
from fuzzer.limits import Limits

INPUTS = (
    f"N=Int(0, 9), f=Float(-1, 1), L=Layouts(16), T=Choice(*{list(DTYPES)}),"
    "mode=Choice(None, True, 1, 1.0, float('nan'), 'a', (1, (2, float('inf'))), torch.int8),"
    "x=Tensor('*b N', 'T', layout='any'), view=Derived(lambda x: x[..., ::2]), y=Tensor('', optional=True),"
    "function=Derived(lambda: torch.relu)"
)


@pytest.mark.parametrize("seed", range(3))
def test_a_stored_case_comes_back_bit_for_bit_and_fits_unchanged(seed):
    target = declare(INPUTS)
    for case in draw(target, 100, seed=seed):
        description, elements = encode(pickle.loads(pickle.dumps(portable_case(case))))
        stored = decode(json.loads(json.dumps(description, allow_nan=False)), elements)
        again = fit(target, stored, Edit(), Limits().case_bytes)
        assert again.seed == case.seed
        for name, value in case.inputs.items():
            if name in case.tensors:
                back = again.tensors[name]
                assert (back.shape, back.strides, back.offset) == (value.shape, value.strides, value.offset)
                assert (back.values.dtype, back.values.tobytes()) == (value.values.dtype, value.values.tobytes())
            else:
                assert repr(again.inputs[name]) == repr(value)
