"""`torch.autocast("npu")`, with the casts that torch_npu makes for the common operators."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

_KEY = "AutocastPrivateUse1"
_NARROWED = """addbmm addmm addmv addr baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d.input
    conv_transpose3d.input convolution einsum linear matmul mm mv prelu scaled_dot_product_attention"""
_IN_FLOAT32 = """acos asin binary_cross_entropy_with_logits cdist cosh cosine_similarity cumprod cumsum dist erfinv exp
    expm1 group_norm huber_loss kl_div l1_loss layer_norm linalg_vector_norm log log10 log1p log2 log_softmax.int
    logsumexp mse_loss native_layer_norm nll_loss nll_loss2d pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor prod
    prod.dim_int reciprocal rsqrt sinh smooth_l1_loss softmax.int softplus sum sum.dim_IntList tan"""
_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot"
_libraries: list[torch.library.Library] = []  # A registration ends with its library.


def _is_cast(value: object) -> bool:
    is_on_card = isinstance(value, torch.Tensor) and value.device.type == "npu"
    return is_on_card and value.is_floating_point() and value.dtype is not torch.float64  # type: ignore[attr-defined]


def _narrow(args: object) -> torch.dtype:
    return torch.get_autocast_dtype("npu")


def _widest(args: object) -> torch.dtype:
    is_wide = any(each.dtype is torch.float32 for each in filter(_is_cast, tree_leaves(args)))
    return torch.float32 if is_wide else _narrow(args)


def _run(name: str, choose: Callable[[object], torch.dtype], /, *args: Any, **kwargs: Any) -> Any:
    packet, _, overload = name.partition(".")
    dtype = choose(args)
    with torch._C._DisableAutocast():
        args, kwargs = tree_map_only(_is_cast, lambda tensor: tensor.to(dtype), (args, kwargs))
        return getattr(getattr(torch.ops.aten, packet), overload or "default")(*args, **kwargs)


def install() -> None:
    everything, aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    _libraries.extend((everything, aten))
    everything.fallback(torch.library.fallthrough_kernel, _KEY)
    for names, choose in ((_NARROWED, _narrow), (_IN_FLOAT32, lambda args: torch.float32), (_WIDEST, _widest)):
        for name in names.split():
            aten.impl(name, functools.partial(_run, name, choose), _KEY)
