"""The `npu` device, as a library and its tests use it. test_libraries.py runs this under `pytest --npu-emulator`."""

import copy
import gc
import io
import pickle
import weakref

import pytest
import torch
import torch.nn.functional as F
import torch_npu
import triton
import triton.language as tl

from fuzzer.errors import Unsupported


@triton.jit
def store(out, value):
    tl.store(out, value)


class Pointer:
    def __init__(self, tensor, offset):
        self.base, self.dtype, self.address = tensor, tensor.dtype, tensor.data_ptr() + offset * tensor.itemsize

    def data_ptr(self):
        return self.address


@pytest.fixture
def library():
    made = torch.library.Library("aten", "IMPL")
    yield made
    made._destroy()


def counting(*shape):
    return torch.arange(float(torch.Size(shape).numel()), device="npu").view(shape)


def test_each_side_knows_itself():
    x = counting(2)
    assert (x.device.type, (x + 1).is_npu, x.is_cpu, getattr(torch, x.device.type)) == ("npu", True, False, torch.npu)
    assert not (torch.ones(1) + 1).is_npu and x.cpu().device.type == "cpu"
    assert repr(x) == "tensor([0., 1.], device='npu:0')"
    assert torch.accelerator.current_accelerator().type == "npu"
    assert (torch.accelerator.synchronize(), torch.accelerator.memory_allocated()) == (None, 0)
    assert torch_npu.npu.get_soc_version() == 260
    with torch.device("npu"):
        assert torch.ones(1).is_npu and torch.empty(1).is_npu and torch.tensor([1]).is_npu
    with pytest.raises(TypeError, match="npu"):
        x.numpy()


def test_the_sides_do_not_mix():
    x = counting(2)
    for mix in (lambda: x + torch.ones(2), lambda: torch.cat([x, torch.ones(1)]), lambda: torch.tensor(1.0).add_(x[0])):
        with pytest.raises(RuntimeError, match="same device"):
            mix()
    assert (x * torch.tensor(2.0)).tolist() == [0, 2] and x[torch.tensor([1])].tolist() == [1]


def test_what_only_the_cpu_refuses_is_not_the_launchers_error():
    flags, small = counting(2).bool(), counting(2).to(torch.int8)
    for call in (flags.abs, lambda: small.fill_(300), lambda: torch.full((1,), 300, dtype=torch.int8, device="npu")):
        with pytest.raises(Unsupported, match="needs a card"):
            call()


def test_a_kernel_refuses_host_memory():
    for host in (torch.zeros(1), counting(1).cpu(), Pointer(torch.zeros(1), 0)):
        with pytest.raises(ValueError, match=r"\(at 0\) cannot be accessed from Triton \(cpu tensor\?\)"):
            store[(1,)](host, 2.0)


def test_anything_with_an_address_is_a_pointer():
    x = counting(3)
    store[(1,)](Pointer(x[:1], 2), 7.0)
    store[(1,)](triton.reinterpret(x[1:], tl.int32), 0)
    assert x.tolist() == [0, 0, 7]


@pytest.mark.parametrize("name", ["abs", "neg", "zeros_like"])
def test_a_librarys_operator_is_called_until_it_is_withdrawn(library, name):
    x, function = counting(2), getattr(torch, name)
    expected = function(x.cpu()).tolist()
    library.impl(name, lambda x, **options: x + 5, "PrivateUse1")
    assert (function(x).tolist(), function(x.cpu()).tolist()) == ([5, 6], expected)
    library._destroy()
    assert function(x).tolist() == expected


def test_a_library_can_hand_a_copy_back_to_torch(library):
    general = torch._C.DispatchKeySet(torch._C.DispatchKey.CompositeExplicitAutograd)
    library.impl("copy_", lambda *args: torch.ops.aten.copy_.default.redispatch(general, *args), "PrivateUse1")
    assert counting(2).copy_(torch.ones(2)).tolist() == [1, 1]


def test_views_share_their_memory_and_keep_it_alive():
    x = counting(2, 3)
    column, storage = x.t()[1], weakref.ref(x.untyped_storage())
    column.mul_(10)
    x.view(torch.int32)[0, 2] = 0
    assert x.tolist() == [[0, 10, 0], [3, 40, 5]] and column._base is not None and x._version == 2
    del x
    gc.collect()
    assert column.untyped_storage() is storage() and column.tolist() == [10, 40]
    del column
    assert storage() is None


@pytest.mark.filterwarnings("ignore:An output with one or more elements")
@pytest.mark.parametrize("size", [0, 1, 3, 9])
def test_out_takes_the_shape_of_the_result(size):
    out, places = torch.empty(size, device="npu"), torch.empty(0, dtype=torch.int64, device="npu")
    assert torch.add(counting(3), 1, out=out) is out and out.tolist() == [1, 2, 3]
    torch.max(counting(4, 2), 1, out=(out, places))
    assert (out.tolist(), places.tolist()) == ([1, 3, 5, 7], [1] * 4)


def test_resizing_keeps_the_values_and_poisons_the_rest():
    x = counting(2).int()
    assert x.resize_(2, 2).tolist() == [[0, 1], [-1, -1]]
    address = x.data_ptr()
    assert x.resize_(1).data_ptr() == address and x.set_().shape == (0,)


@pytest.mark.skipif(not hasattr(torch.UntypedStorage, "_swap_data_ptr_"), reason="this torch cannot move a storage")
def test_views_follow_a_storage_that_is_resized():
    x = counting(2)
    view = x[1:]
    x.resize_(64)[1] = 5
    assert view.tolist() == [5]
    x.untyped_storage().resize_(0)
    x.untyped_storage().resize_(256)
    store[(1,)](Pointer(x, 1), 7.0)
    assert x[0].isnan() and view.tolist() == [7]


def through_a_file(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_a_file, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_duplicate_is_on_the_card_in_memory_of_its_own(duplicate):
    x = counting(2, 3).t()
    same = duplicate(x)
    x.zero_()
    assert same.is_npu and same.stride() == (1, 3) and same.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_a_model_gets_the_gradients_that_it_does_on_the_host():
    def train(model, device):
        x = torch.arange(8.0, device=device).view(2, 1, 4)
        F.cross_entropy(model.to(device)(x), torch.tensor([0, 1], device=device)).backward()
        return [each.grad.cpu() for each in model.parameters()]

    model = torch.nn.Sequential(torch.nn.Conv1d(1, 1, 2), torch.nn.Flatten(), torch.nn.LayerNorm(3))
    torch.testing.assert_close(train(copy.deepcopy(model), "npu"), train(model, "cpu"))


def test_an_error_in_a_backward_pass_is_raised():
    x = counting(2).requires_grad_()
    y = x * 2
    y.register_hook(lambda gradient: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.sum().backward()


def test_autocast_follows_the_cards_rules_and_spares_the_host():
    x, host = counting(2, 2), torch.ones(2, 2)
    with torch.autocast("npu", torch.bfloat16):
        dtypes = [each.dtype for each in (x @ x, (x @ x).softmax(0), x + x, host @ host)]
    assert dtypes == [torch.bfloat16, *[torch.float32] * 3]
    with torch.autocast("cpu"):
        assert (x @ x).dtype is torch.float32


def test_the_generators_state_is_a_seed_and_an_offset():
    generator = torch.npu.default_generators[0]
    torch.manual_seed(5)
    state = generator.get_state()
    assert state.view(torch.int64).tolist() == [5, 0] and isinstance(generator, torch.Generator)
    state.view(torch.int64)[1] += 8
    generator.set_state(state)
    assert (generator.initial_seed(), generator.get_offset(), generator.device.type) == (5, 8, "npu")
    assert torch.rand(4, device="npu").tolist() != torch.rand(4).tolist() and generator.get_offset() > 8


def test_a_seed_or_a_saved_state_repeats_the_numbers():
    def draw(device):
        return F.dropout(torch.randn(9, device=device)).tolist()

    torch.manual_seed(1)
    first, state, second = draw("npu"), torch.npu.get_rng_state(), draw("npu")
    assert first != second and [first, second] == [draw("cpu"), draw("cpu")]
    torch.manual_seed(2)
    torch.npu.set_rng_state(state)
    assert draw("npu") == second
    own = torch.Generator("npu").manual_seed(3)
    twin = copy.deepcopy(own)
    assert torch.equal(*(torch.randperm(9, generator=each, device="npu") for each in (own, twin)))
    with pytest.raises(RuntimeError, match="device type for generator"):
        torch.rand(1, generator=torch.Generator(), device="npu")


def test_a_compiled_function_runs_as_it_was_written():
    assert torch.compile(mode="reduce-overhead")(lambda x: x + 1)(counting(2)).tolist() == [1, 2]


def test_pinning_does_nothing():
    pinned = torch.ones(2, pin_memory=True).pin_memory()
    assert pinned.to("npu", non_blocking=True).to("cpu", non_blocking=True).tolist() == [1, 1]


def test_transfer_to_npu():
    """Last, since it lasts."""
    assert not counting(1).is_cuda
    from torch_npu.contrib import transfer_to_npu  # noqa: F401

    x = torch.ones(1, device="cuda:0")
    moved = [x, torch.ones(1).cuda(), torch.ones(1).to(torch.device("cuda")), torch.nn.Linear(1, 1).cuda().weight]
    assert all(each.is_npu and each.is_cuda for each in moved)
    assert torch.cuda.is_available() and torch.cuda.get_device_name() == torch.npu.get_device_name()
    with torch.cuda.device(x.device), torch.autocast("cuda"), torch.device("cuda"):
        assert (x[None] @ torch.ones(1, 1)).dtype is torch.float16
    assert torch.Generator("cuda").device == x.device
