"""The bugs of FlagGems 5.3.4 in ../flag-gems.md, shown with plain torch. Each test is named after its row, and fails
while its bug stands. It first passes with torch's own operator on the device, which shows that the comparison is fair.

    PYTHONPATH=FlagGems/src pytest --npu-emulator reports/libraries/flag_gems_bugs.py    # On a card, no option.
"""

import os
import tempfile
from functools import partial

import pytest
import torch
import torch.nn.functional as F

try:
    import torch_npu  # noqa: F401

    DEVICE = "npu"
except ImportError:
    DEVICE = "cuda"

CACHE = tempfile.TemporaryDirectory()  # A tuning result from an earlier run would hide the bug of `mul_`.
os.environ["FLAGGEMS_CACHE_DIR"] = CACHE.name
flag_gems = pytest.importorskip("flag_gems")

INF, NAN = float("inf"), float("nan")


def tensor(device, *given):
    """Of the values in a list, or else of noise in the given shape."""
    if isinstance(given[0], list):
        return torch.tensor(given[0]).to(device)
    return torch.randn(given, generator=torch.Generator().manual_seed(0)).to(device)


def after(x, change):
    change(x)
    return x


def grad(function, x, upstream=None):
    function(x.requires_grad_()).backward(upstream)
    return x.grad


# The row, the functions of FlagGems to switch on, and a call that makes its tensors with `t`.
BUGS = [
    # Wrong values for ordinary input
    ("mul.py:111", "mul_", lambda t: t(32, 32).mul_(t(32))),
    ("leaky_relu.py:62", "leaky_relu_", lambda t: F.leaky_relu_(t([-1.0, 1.0]), 0.5)),
    (
        "batch_norm.py:349",
        "batch_norm",
        lambda t: after(t(4, 2, 8), lambda x: F.batch_norm(x, None, None, training=True)),
    ),
    ("_ascend/index_add.py:65", "index_add", lambda t: t(4, 4).index_add(1, t([0, 0, 1, 1]), t(4, 4))),
    ("special_log_softmax.py:143", "special_log_softmax", lambda t: torch.special.log_softmax(t(4, 4), 0)),
    ("rot90.py:81", "rot90", lambda t: t(8, 8, 16).rot90()),
    (
        "max_unpool3d.py:111",
        "max_unpool3d",
        lambda t: F.max_unpool3d(*F.max_pool3d(t(1, 16, 8, 8, 8), 2, return_indices=True), 2),
    ),
    (
        "_upsample_nearest_exact1d.py:67",
        "_upsample_nearest_exact1d",
        lambda t: F.interpolate(t(1, 1, 4), 2, mode="nearest-exact"),
    ),
    (
        "_upsample_bilinear2d_aa.py:55",
        "_upsample_bilinear2d_aa",
        lambda t: F.interpolate(t(1, 1, 8, 8), 2, mode="bilinear", antialias=True),
    ),
    ("quantile.py:222", "quantile", lambda t: t(8).quantile(t([n / 20 for n in range(20)]))),
    ("_ascend/select_scatter.py:47", "select_scatter", lambda t: t(3).select_scatter(t([10.0])[0], 0, 2)),
    ("_ascend/masked_scatter.py:153", "masked_scatter", lambda t: t(4).masked_scatter(t(2, 4) > -9, t(8))),
    ("histc.py:158", "histc", lambda t: t([2.0, 2.0]).histc(5)),
    ("renorm.py:70", "renorm", lambda t: t(2, 4).renorm(INF, 0, 0.5)),
    ("utils/triton_lang_helper.py:110", "special_bessel_j1", lambda t: torch.special.bessel_j1(t([1.0]))),
    ("igammac_.py:135", "igammac_", lambda t: t([1.0]).igammac_(t([20.0]))),
    ("arcsinh_.py:38", "arcsinh_", lambda t: t([-1e4]).arcsinh_()),
    (
        "special_shifted_chebyshev_polynomial_u.py:41",
        "special_shifted_chebyshev_polynomial_u",
        lambda t: torch.special.shifted_chebyshev_polynomial_u(t([-1.0]), t([1.0])),
    ),
    # Wrong gradients
    ("mse_loss_backward.py:50", "mse_loss_backward", lambda t: grad(lambda x: F.mse_loss(x, t(8).flip(0)), t(8))),
    ("slice_backward.py:42", "slice_backward", lambda t: grad(lambda x: x[1:], t(5), t(8)[::2])),
    ("unfold_backward.py:41", "unfold_backward", lambda t: grad(lambda x: x.unfold(0, 2, 2), t(128), t(2, 64).T)),
    (
        "_ascend/rms_norm.py:97",
        "rms_norm",
        lambda t: grad(lambda x: F.rms_norm(x, [8], t(8), 1e-5), t(8, 8), t(8, 8).T),
    ),
    (
        "embedding.py:86",
        "embedding_backward",
        lambda t: grad(lambda w: F.embedding(t([0, 1, 2, 3])[::2], w), t(4, 8), t(2, 8)),
    ),
    (
        "adaptive_max_pool3d_backward.py:132",
        "adaptive_max_pool3d_backward",
        lambda t: grad(lambda x: F.adaptive_max_pool3d(x, 4), t(1, 16, 8, 8, 8).mT, t(1, 16, 4, 4, 4)),
    ),
    (
        "margin_ranking_loss.py:291",
        "margin_ranking_loss",
        lambda t: grad(lambda y: F.margin_ranking_loss(t([0.0]), t([1.0]), y), t([1.0])),
    ),
    (
        "soft_margin_loss_backward.py:87",
        "soft_margin_loss_backward",
        lambda t: grad(lambda x: F.soft_margin_loss(x, t(4).sign()), t(4)),
    ),
    (
        "_ascend/rms_norm.py:239",
        "rms_norm",
        lambda t: grad(lambda w: F.rms_norm(t(2, 2, 4), [2, 4], w, 1e-5), t(2, 4), t(2, 2, 4)),
    ),
    # Stray accesses and lost writes
    ("_ascend/fill.py:43", "fill_scalar_", lambda t: after(t(4, 4), lambda x: x[:, 0].fill_(3))),
    ("zeros.py:39", "zero_", lambda t: after(t(4, 4), lambda x: x[:, 0].zero_())),
    ("uniform.py:58", "uniform_", lambda t: after(t(4, 4), lambda x: x[:, 0].uniform_())[:, 1:]),
    ("log_normal_.py:78", "log_normal_", lambda t: after(t(4, 4), lambda x: x[:, 0].log_normal_())[:, 1:]),
    ("round.py:90", "round_out", lambda t: after(t(4, 4), lambda x: torch.round(t(4), out=x[:, 0]))),
    ("index_copy_.py:99", "index_copy_", lambda t: after(t(4, 4), lambda x: x[:, :2].index_copy_(1, t([1]), t(4, 1)))),
    ("scatter_add.py:81", "scatter_add", lambda t: t(8, 8).T.scatter_add(0, t([[1] * 8] * 4), t(4, 8))),
    ("_ascend/scatter.py:92", "scatter_", lambda t: t(4, 4)[:, :2].scatter_(0, t([[1]]), t(1, 1), reduce="multiply")),
    ("_ascend/scatter_add_.py:62", "scatter_add_", lambda t: t(4, 4)[:, :2].scatter_add_(0, t([[1]]), t(1, 1))),
    (
        "_ascend/masked_fill.py:154",
        "masked_fill_",
        lambda t: after(t(4, 4), lambda x: x.T.masked_fill_(t(4, 4) > 0, 9)),
    ),
    ("logit.py:89", "logit_out", lambda t: torch.logit(t(4, 4).sigmoid(), out=t(4, 4).T)),
    ("cumsum.py:391", "cumsum_out", lambda t: torch.cumsum(t(4, 4), 0, out=t(0))),
    ("polygamma.py:339", "polygamma_out", lambda t: torch.polygamma(1, t([1.0, 2.0]), out=t(0))),
    ("bucketize.py:48", "bucketize", lambda t: torch.bucketize(t(3), t([0.0, 1.0]))),
    # Ignored strides
    ("_ascend/all.py:90", "all", lambda t: t([1.0, 0.0, 1.0, 0.0])[::2].all()),
    ("_ascend/any.py:83", "any", lambda t: t([0.0, 1.0, 0.0, 1.0])[::2].any()),
    ("_ascend/amax.py:45", "amax", lambda t: t([1.0, 9.0, 2.0, 9.0])[::2].amax()),
    ("_ascend/min.py:45", "min", lambda t: t([1.0, 0.0, 2.0, 0.0])[::2].min()),
    ("aminmax.py:47", "aminmax", lambda t: t([1.0, 9.0, 2.0, 9.0])[::2].aminmax().max),
    ("_ascend/argmax.py:45", "argmax", lambda t: t([2.0, 9.0, 1.0, 9.0])[::2].argmax()),
    ("_ascend/argmin.py:45", "argmin", lambda t: t([1.0, 0.0, 2.0, 0.0])[::2].argmin()),
    ("prod.py:48", "prod", lambda t: t(8)[::2].prod()),
    ("_ascend/var_mean.py:188", "var_mean", lambda t: torch.var_mean(t(8)[::2], correction=1)[1]),
    ("_ascend/dot.py:38", "dot", lambda t: t(4, 4)[:, 0].dot(t(4))),
    ("hardsigmoid.py:34", "hardsigmoid", lambda t: F.hardsigmoid(t(8)[::2])),
    ("_ascend/index_select.py:48", "index_select", lambda t: t(4, 4).index_select(1, t([0, 1, 2, 3])[::2])),
    ("quantile.py:136", "quantile", lambda t: t(8).quantile(t([0.1, 0.5, 0.9, 0.5])[::2])),
    ("batch_norm.py:150", "batch_norm", lambda t: F.batch_norm(t(4, 2, 8), t(2), t(2).abs(), t(4)[::2], t(2))),
    ("upsample_nearest1d.py:64", "upsample_nearest1d", lambda t: F.interpolate(t(1, 512, 4).mT, 1024)),
    (
        "_ascend/upsample_nearest2d.py:74",
        "upsample_nearest2d",
        lambda t: F.interpolate(t(1, 16, 16, 4).permute(0, 3, 1, 2), 32),
    ),
    ("upsample_nearest3d.py:95", "upsample_nearest3d", lambda t: F.interpolate(t(1, 1, 8, 8, 8).mT, 16)),
    ("unfold_copy.py:56", "unfold_copy", lambda t: torch.unfold_copy(t(16, 8).T, 1, 2, 2)),
    ("_ascend/gather.py:58", "gather", lambda t: t(2, 2).gather(0, t([[0, 0], [0, 0]]).T)),
    ("kthvalue.py:87", "kthvalue", lambda t: t(4, 4).T.kthvalue(1).values),
    ("special_erfinv.py:111", "special_erfinv", lambda t: torch.special.erfinv(t(4, 4).tanh().T)),
    (
        "linalg_cholesky.py:130",
        "linalg_cholesky",
        lambda t: torch.linalg.cholesky(t([[4.0, 1.0, 1.0], [1.0, 4.0, 1.0], [1.0, 1.0, 4.0]]).T),
    ),
    # Infinite recursion
    ("arcsinh_.py:53", "arcsinh_", lambda t: t(4, 4).T.arcsinh_()),
    ("log1p_.py:59", "log1p_", lambda t: t(4, 4).abs().T.log1p_()),
    ("selu_.py:63", "selu_", lambda t: torch.selu_(t(4, 4).T)),
    ("sgn_.py:73", "sgn_", lambda t: t([True, False]).sgn_()),
    ("unique_consecutive.py:489", "unique_consecutive", lambda t: t(4, 4).unique_consecutive(dim=0)),
    ("one_hot.py:53", "one_hot", lambda t: F.one_hot(t([0, 2]))),
    ("linalg_svdvals.py:56", "linalg_svdvals", lambda t: torch.linalg.svdvals(t(1789, 8))),
    # Valid calls that raise
    ("_ascend/full_like.py:49", "full_like", lambda t: torch.full_like(t(4), 2)),
    ("special_gammainc.py:173", "special_gammainc", lambda t: torch.special.gammainc(t([1.0]), t([2.0]))),
    ("_ascend/cumsum.py:444", "multinomial", lambda t: t(3, 7152).abs().multinomial(2, True) >= 0),
    ("var.py:140", "var", lambda t: t(8).var(unbiased=False)),
    ("utils/pointwise_dynamic.py:1569", "cosh_out", lambda t: torch.cosh(t(4), out=t(0))),
    ("im2col.py:134", "im2col", lambda t: F.unfold(t(1, 1, 4, 4), 2)),
    ("upsample_bicubic2d.py:208", "upsample_bicubic2d", lambda t: F.interpolate(t(1, 1, 4, 4), 8, mode="bicubic")),
    # Special values and integers
    ("absolute.py:34", "absolute", lambda t: t([-INF]).absolute()),
    ("asinh.py:35", "asinh", lambda t: t([1e20]).asinh()),
    ("relu.py:28", "relu_", lambda t: t([NAN]).relu_()),
    ("log.py:25", "log", lambda t: t([2, 10]).log()),
]


@pytest.mark.parametrize(("functions", "call"), [pytest.param(*rest, id=row) for row, *rest in BUGS])
def test_flag_gems(functions, call):
    def check(got, note):
        close = partial(torch.testing.assert_close, rtol=1e-3, atol=1e-3, equal_nan=True)
        close(got.cpu(), expected, msg=lambda text: f"{note}: {text}")

    expected = call(partial(tensor, "cpu"))
    check(call(partial(tensor, DEVICE)), "control")
    with flag_gems.use_gems(include=functions.split(",")):
        got = call(partial(tensor, DEVICE))
    check(got, "FlagGems")
