"""The bugs of liger-kernel 0.8.7's Ascend ops in ../liger-kernel.md, shown with plain torch. Each test fails while its
bug stands, and each first passes a neighbouring case, which shows that the comparison is fair.

    pytest --npu-emulator --npu-cann=9.1 reports/libraries/liger_kernel_bugs.py    # On a card, leave the options out.
"""

import contextlib

import torch
import torch.nn.functional as F
import torch_npu  # noqa: F401
from liger_kernel import ops
from liger_kernel.ops.backends._ascend.ops.group_norm import _group_norm_forward_single_task_kernel
from liger_kernel.ops.utils import get_npu_core_count


def close(got, expected, tolerance=1e-3):
    return torch.allclose(got.cpu().double(), expected.double(), rtol=tolerance, atol=tolerance)


@contextlib.contextmanager
def control():
    """So that an error of the neighbouring case cannot pass for the bug's."""
    try:
        yield
    except Exception as error:
        raise AssertionError("control") from error


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_group_norm_writes_past_its_output():
    programs = 2 * get_npu_core_count()

    def stray_writes(groups):
        """The launch of `group_norm_forward` for one channel of 4 pixels a group, on buffers with room to spare."""
        x, y = noise(2 * programs, 4).npu(), torch.full((2 * programs, 4), 7.0).npu()
        mean, rstd, weight, bias = (torch.ones(2 * programs).npu() for _ in range(4))
        launch = _group_norm_forward_single_task_kernel[(min(groups, programs),)]
        launch(y, x, mean, rstd, weight, bias, groups, groups, 4, 1, 1e-6, BLOCK_H=4, BLOCK_CH=1)
        return int((y[groups:] != 7).sum())

    assert stray_writes(programs) == 0, "control"
    assert stray_writes(programs + 1) == 0


def poly_norm_gradients(x):
    """For the weights: Liger's, and those in float64."""
    weights, wide = torch.ones(3, dtype=x.dtype).npu().requires_grad_(), x.double()
    y = ops.LigerPolyNormFunction.apply(x.npu(), weights, torch.zeros((), dtype=x.dtype).npu(), 1e-6, False)
    y.backward(torch.ones_like(y))
    return weights.grad, torch.stack([F.rms_norm(wide**power, x.shape[1:], eps=1e-6).sum() for power in (3, 2, 1)])


def test_poly_norm_keeps_one_programs_weight_gradient():
    assert close(*poly_norm_gradients(torch.ones(2, 2048))), "control"
    got, expected = poly_norm_gradients(torch.ones(2, 2049))
    assert close(got, expected), (got, expected)


def test_poly_norm_saves_its_statistics_in_half_precision():
    assert close(*poly_norm_gradients(torch.full((1, 4), 100.0)), 0.003), "control"
    got, expected = poly_norm_gradients(torch.full((1, 4), 100.0).half())
    assert close(got, expected, 0.003), (got, expected)


def test_poly_norm_does_not_fit_for_narrow_rows():
    def is_right(x):
        got = ops.LigerPolyNormFunction.apply(x.npu(), torch.ones(3).npu(), torch.zeros(()).npu(), 1e-6, False)
        return close(got, sum(F.rms_norm(x**power, x.shape[1:], eps=1e-6) for power in (3, 2, 1)))

    with control():
        assert is_right(noise(2, 8))
    assert is_right(noise(2, 1))


def test_embedding_does_not_fit_for_wide_rows_in_float16():
    def is_right(table):
        tokens = torch.arange(256) % 7
        return close(ops.LigerEmbeddingFunction.apply(table.npu(), tokens.npu()), table[tokens])

    with control():
        assert is_right(noise(7, 4096))
    assert is_right(noise(7, 4096).half())


def test_softmax_does_not_compile_for_long_rows():
    def is_right(x):
        return close(ops.LigerSoftmaxFunction.apply(x.npu()), x.softmax(-1), 1e-6)

    with control():
        assert is_right(noise(1, 8192))
    assert is_right(noise(1, 8193))


def cross_entropies(x, label, cap=None):
    labels = torch.tensor([label])
    got = ops.LigerCrossEntropyFunction.apply(x.npu(), labels.npu(), None, -100, 0.0, 0.0, "mean", cap)[0]
    return got, F.cross_entropy(cap * torch.tanh(x.double() / cap) if cap else x.double(), labels)


def test_cross_entropy_is_nan_when_the_first_block_is_masked():
    def with_masked(count):
        return cross_entropies(torch.zeros(1, 32000).masked_fill(torch.arange(32000) < count, -torch.inf), 31999)

    assert close(*with_masked(100)), "control"
    got, expected = with_masked(16384)
    assert close(got, expected), (got, expected)


def test_capped_cross_entropy_counts_its_padding():
    assert close(*cross_entropies(torch.full((1, 256), -50.0), 0, cap=30.0)), "control"
    got, expected = cross_entropies(torch.full((1, 2), -50.0), 0, cap=30.0)
    assert close(got, expected), (got, expected)


def rows_near_100(width):
    return 100 + noise(64, width) / 100


def test_layer_norm_loses_the_variance_of_a_large_mean():
    def both(x):
        weight, bias = torch.ones(x.shape[1]).npu(), torch.zeros(x.shape[1]).npu()
        return ops.LigerLayerNormFunction.apply(x.npu(), weight, bias, 1e-6), F.layer_norm(x, x.shape[1:], eps=1e-6)

    assert close(*both(rows_near_100(63)), 0.02), "control"
    got, expected = both(rows_near_100(64))
    assert close(got, expected, 0.02), f"{int(got.isnan().any(1).sum())} of 64 rows are NaN"


def test_group_norm_loses_the_variance_of_a_large_mean():
    def both(x):
        got = ops.LigerGroupNormFunction.apply(x.npu(), torch.ones(1).npu(), torch.zeros(1).npu(), 1, 1, 1e-6)
        return got, F.group_norm(x.double(), 1, eps=1e-6)

    x = rows_near_100(64)[:16, None]
    assert close(*both(x - 100), 0.02), "control"
    got, expected = both(x)
    assert close(got, expected, 0.02), f"the largest is {got.abs().max():.3g}, not {expected.abs().max():.3g}"


def test_mrope_takes_a_wrong_row_stride_for_one_token():
    def both(tokens):
        """A quarter turn, whose gradient is a quarter turn back."""
        q, k = (noise(2, tokens, 2, 2).npu().requires_grad_() for _ in range(2))
        cos, sin, upstream = torch.zeros(3, 2, tokens, 2), torch.ones(3, 2, tokens, 2), noise(2, 2, tokens, 2)
        heads = (x.clone().transpose(1, 2) for x in (q, k))
        turned = ops.LigerQwen2VLMRopeFunction.apply(*heads, cos.npu(), sin.npu(), [1, 0, 0])
        torch.autograd.backward(turned, [upstream.npu(), upstream.npu()])
        return q.grad, torch.stack([upstream[..., 1], -upstream[..., 0]], -1).transpose(1, 2)

    assert close(*both(2)), "control"
    got, expected = both(1)
    assert close(got, expected), f"{int((got.cpu() != expected).sum())} of 8 gradients are wrong"


def test_fused_add_rms_norm_does_not_fit_for_narrow_rows():
    def is_right(x):
        ours, wide = x.npu().requires_grad_(), x.double().requires_grad_()
        zeros, ones = torch.zeros_like(ours), torch.ones(x.shape[1]).npu()
        y, total = ops.LigerFusedAddRMSNormFunction.apply(ours, zeros, ones, 1e-6, 0.0, "llama", False)
        (y.sum() + total.sum()).backward()
        (F.rms_norm(wide, x.shape[1:], eps=1e-6).sum() + wide.sum()).backward()
        return close(ours.grad, wide.grad)

    with control():
        assert is_right(noise(2, 64))
    assert is_right(noise(2, 2))


def test_llama4_rope_takes_a_wrong_row_stride_for_one_token():
    def both(tokens):
        """A quarter turn again, under an upstream gradient that comes back through attention's transpose."""
        q, k = (noise(2, tokens, 2, 2).npu().requires_grad_() for _ in range(2))
        turns, upstream = torch.full((tokens, 1), 1j), noise(2, 2, tokens, 2)
        turned = ops.LigerLlama4RopeFunction.apply(q.clone(), k.clone(), turns.npu())
        torch.autograd.backward(turned, [upstream.npu().transpose(1, 2) for _ in turned])
        return q.grad, torch.stack([upstream[..., 1], -upstream[..., 0]], -1).transpose(1, 2)

    assert close(*both(2)), "control"
    got, expected = both(1)
    assert close(got, expected), f"{int((got.cpu() != expected).sum())} of 8 gradients are wrong"


def test_group_norm_normalises_only_1024_pixels():
    def wrong_pixels(count):
        x = noise(1, 1, count)
        got = ops.LigerGroupNormFunction.apply(x.npu(), torch.ones(1).npu(), torch.zeros(1).npu(), 1, 1, 1e-6)
        return int((~torch.isclose(got.cpu(), F.group_norm(x, 1, eps=1e-6), atol=1e-3)).sum())

    assert wrong_pixels(32 * 32) == 0, "control"
    assert wrong_pixels(64 * 64) == 0


def test_mhc_pre_computes_only_one_row_for_each_core():
    def wrong_rows(rows):
        x, mix = noise(1, rows, 2, 32), noise(1, rows, 2)
        got = ops.LigerMHCPreFunction.apply(x.npu(), mix.npu()).cpu()
        return int((~torch.isclose(got, (x * mix[..., None]).sum(-2), atol=1e-3)).any(-1).sum())

    with control():
        assert wrong_rows(get_npu_core_count()) == 0
    assert wrong_rows(get_npu_core_count() + 24) == 0


def test_relu_squared_does_not_fit_for_wide_rows():
    with control():
        ops.LigerReLUSquaredFunction.apply(noise(2, 4096).npu())
    ops.LigerReLUSquaredFunction.apply(noise(2, 13322).npu())


def test_fused_linear_jsd_scales_its_saved_gradient():
    def is_repeatable(upstream):
        x, weight = noise(4, 8).npu().requires_grad_(), noise(16, 8).npu()
        loss = ops.LigerFusedLinearJSDFunction.apply(x, weight, -x.detach(), weight) * upstream
        first = torch.autograd.grad(loss, x, retain_graph=True)[0].cpu()
        return close(torch.autograd.grad(loss, x)[0], first)

    assert is_repeatable(1.0), "control"
    assert is_repeatable(2.0), "the second pass differs"


def test_fused_linear_cross_entropy_overwrites_its_saved_logits():
    x, weight, labels = noise(4, 8).requires_grad_(), noise(16, 8), torch.arange(4)
    on_card = x.detach().npu().requires_grad_()
    loss = ops.LigerFusedLinearCrossEntropyFunction.apply(on_card, weight.npu(), labels.npu())[0]
    expected = torch.autograd.grad(F.cross_entropy(x @ weight.T, labels), x)[0]
    assert close(torch.autograd.grad(loss, on_card, retain_graph=True)[0], expected), "control"
    assert close(torch.autograd.grad(loss, on_card)[0], expected), "the second pass differs"


def test_kl_div_does_not_fit_for_many_narrow_rows():
    def loss(rows, width):
        x = noise(rows, width).log_softmax(-1)
        return ops.LigerKLDivLossFunction.apply(x.npu(), x.exp().npu(), "sum")

    with control():
        loss(513, 64)
    loss(513, 2)
