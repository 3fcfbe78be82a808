import numpy as np
import psutil
import pytest
import torch

from fuzzer.cases import encoding
from fuzzer.cases.budget import Budget, OutOfReach, within_budget
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.storage import lay_out

PERIOD = np.arange(1021, dtype="i2")


def test_a_huge_tensor_repeats_its_period_in_almost_no_memory():
    before = psutil.Process().memory_info().rss
    tensor = lay_out(TensorData.periodic(PERIOD, (2**20, 4096))).view(-1)
    places = [0, 1021, 2**21 + 5, 2**31, 2**32 - 1]
    assert tensor[places].tolist() == [place % 1021 for place in places]
    tensor[1021] = -1
    assert tensor[1021 * torch.arange(2, 2**22, 2**11 - 1)].unique().tolist() == [0]
    assert psutil.Process().memory_info().rss - before < 2**29


def test_a_large_case_is_stored_as_its_periods():
    description, elements = encoding.encode(Case({"x": TensorData.periodic(PERIOD, (2**20, 4096))}, is_large=True))
    case = encoding.decode(description, elements)
    assert (case.is_large, case.elements, len(elements["x"])) == (True, 2**32, PERIOD.nbytes)


@pytest.mark.parametrize(
    "work",
    [
        lambda x: x.sum(),
        lambda x: x[:, :1] * x[:, 0],
        lambda x: x[:, :1] @ x[:, :1].T,
        lambda x: torch.zeros(x.shape),
        lambda x: torch.arange(x.numel()),
        lambda x: x[torch.zeros(2000, dtype=torch.int64)],
        lambda x: [row[0] + 1 for row in x for _ in range(9)],
    ],
)
def test_too_much_work_is_stopped_before_it_starts(work):
    x = torch.ones(2000, 100)
    with within_budget(100_000), Budget("it"):
        assert x[torch.tensor([5, 1999])].sum() + x[-1].sum() == 300
        with pytest.raises(OutOfReach):
            work(x)
