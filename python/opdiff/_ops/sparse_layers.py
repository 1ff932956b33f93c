"""Convolution, pooling and attention on sparse tensors. Channels come last, and are dense."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from opdiff._base.arrays import Array
from opdiff._ops.common import Tensor, covers, demand, differs_from_docs, only_finite, spread
from opdiff._ops.sparsity import on_coo, on_csr, with_zeros
from opdiff._records.domains import Size, Slot
from opdiff._records.record import legal, op

_SITES = with_zeros(dense_axes=1)
_ON_SITES = on_coo("x", dense_axes=1)


def _active(x: Tensor) -> tuple[Tensor, Tensor]:
    """x with channels first, and 1 at its stored sites."""
    sites = (x != 0).any(-1, keepdim=True).to(x.dtype)
    return (x * sites).movedim(-1, 1), sites.movedim(-1, 1)


def _padding(padding: Any, x: Tensor, reach: list[int], stride: list[int]) -> list[int]:
    """In the order of `functional.pad`."""
    rank = len(reach)
    if isinstance(padding, str):
        totals = [
            max((math.ceil(extent / step) - 1) * step + size - extent, 0)
            for extent, size, step in zip(x.shape[2:], reach, stride, strict=True)
        ]
        pairs = np.array([(total // 2, total - total // 2) for total in totals])
        pairs *= {"SAME": 1, "VALID": 0}[padding.upper()]
    else:
        pairs = np.array(padding)
        if pairs.ndim == 2:
            pairs = pairs[1:-1]
        pairs = np.broadcast_to(pairs.reshape(rank if pairs.size > 1 else 1, -1), (rank, 2))
    return [int(amount) for amount in pairs[::-1].flat]


def _convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
    key: str | None = None,
    submanifold: bool = False,
) -> Tensor:
    """An output site is stored if its window holds a stored site. Only those get the bias."""
    demand(x.ndim == weight.ndim == len(data_format), f"x and the filter must be {data_format}")
    covers(groups == 1 and data_format.endswith("C"), "one group, channels last, is all there is")
    demand(x.shape[-1] == weight.shape[-2], "the filter is for another number of channels")
    if bias is not None:
        differs_from_docs("only stored sites get the bias, or the result would not be sparse")
    # A dense convolution would multiply it by the sites that are not stored, too.
    only_finite(weight=weight)
    rank = x.ndim - 2
    stride, dilation = spread(stride, rank), spread(dilation, rank)
    reach = [(size - 1) * step + 1 for size, step in zip(weight.shape, dilation, strict=False)]
    x, sites = _active(x)
    amounts = _padding(padding, x, reach, stride)
    if submanifold:
        centred = _padding([n for k in reach for n in (k // 2, (k - 1) // 2)], x, reach, stride)
        if (stride, amounts) != ([1] * rank, centred):
            differs_from_docs(
                "the cited paper keeps the input's sites, whatever stride and padding"
            )
        stride, amounts = [1] * rank, centred
    convolve = partial(getattr(functional, f"conv{rank}d"), stride=stride, dilation=dilation)
    kernel = weight.movedim((-1, -2), (0, 1))
    if not submanifold:
        sites = convolve(functional.pad(sites, amounts), torch.ones_like(kernel[:1, :1])) > 0.5
    return convolve(functional.pad(x, amounts), kernel, bias).where(sites != 0, 0).movedim(1, -1)


for _rank, _example in (
    (2, "f32[2,5,6,2], f32[3,3,2,4], f32[4], 1, 1"),
    (3, "f32[1,3,4,5,2], f32[1,3,3,2,4], f32[4], 1, [0,1,1]"),
):
    for _name in (f"conv{_rank}d", f"subm_conv{_rank}d", f"subm_conv{_rank}d_igemm"):
        op(
            f"sparse.F.{_name}",
            partial(_convolve, submanifold=_name.startswith("subm")),
            x=_SITES,
            stride=Size(1, 2),
            dilation=Size(1, 2),
            invoke=_ON_SITES,
            output_elements=lambda x, weight: x.size * weight.size / x.shape[-1] ** 2,
            example=_example,
        )


def _legal_convolution(rank: int, kernel: str = "1..3", steps: str = "") -> str:
    steps = steps or f"stride, dilation: per(1..2, {rank}); padding: per(0..1, {rank})"
    return (
        f"x: T[1..2, many(size(1, 17), {rank}) + dilation * (K - 1), C]; weight: T[K, C, F];"
        f" bias: T[F]; K: many({kernel}, {rank}); C, F: size(1, 33); T: f32 | f64; {steps}"
    )


def _max_pool3d(x: Tensor, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool) -> Tensor:
    """The greatest stored value, even if it is negative."""
    size = spread(kernel_size, 3)
    stride = size if stride is None else spread(stride, 3)
    x, sites = _active(x)
    amounts = _padding(padding, x, size, stride)
    if any(amounts):
        differs_from_docs("padding adds no zeros to a window, as in every max pooling")
    padded = functional.pad(x.masked_fill(sites == 0, -torch.inf), amounts, value=-torch.inf)
    pooled = functional.max_pool3d(padded, size, stride, ceil_mode=ceil_mode)
    return pooled.masked_fill(pooled == -torch.inf, 0).movedim(1, -1)


op(
    "sparse.F.max_pool3d",
    _max_pool3d,
    x=_SITES,
    kernel_size=Size(1, 3),
    stride=Size(1, 2),
    invoke=_ON_SITES,
    example="f32[1,4,4,5,3], 2",
    legal="x: T[1..2, many(size(1, 17), 3) + kernel_size - 1, size(1, 33)];"
    " kernel_size: per(1..3, 3); stride: per(1..2, 3); padding: 0..kernel_size / 2;"
    " T: f32 | f64",
)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: Tensor,
    key_padding_mask: Tensor,
    attn_mask: Tensor,
) -> Tensor:
    """A zero in any mask hides the key."""
    scores = query @ key.mT / math.sqrt(query.shape[-1])
    seen = sparse_mask.reshape(scores.shape) != 0
    if key_padding_mask is not None:
        seen = seen & (key_padding_mask[:, None, None, :] != 0)
    if attn_mask is not None:
        seen = seen & (attn_mask != 0)
    return scores.masked_fill(~seen, -torch.inf).softmax(-1) @ value


def _mask(slot: Slot) -> Array:
    """Every query sees the first key, and each matrix of a batch stores as many places."""
    mask = slot.integers(0, 3, slot.shape[-2:]) > 0
    mask[..., 0] = True
    return mask


_MASKS = ("sparse_mask", "key_padding_mask", "attn_mask")
op(
    "sparse.F.attention",
    _attention,
    sparse_mask=_mask,
    key_padding_mask=_mask,
    attn_mask=_mask,
    invoke=on_csr("sparse_mask"),
    no_gradient=dict.fromkeys(_MASKS, "it is a mask"),
    example="f32[2,2,5,4], f32[2,2,5,4], f32[2,2,5,4], f32[4,5,5], f32[2,5], f32[5,5]",
    legal="query, key, value: T[B, H, L, D]; sparse_mask: T[B * H, L, L];"
    " key_padding_mask: T[B, L]; attn_mask: T[L, L]; B, H: 1..3; L, D: size(1, 65)",
)

legal("sparse.F.conv2d", _legal_convolution(2))
legal("sparse.F.conv3d", _legal_convolution(3))
legal(
    "sparse.F.subm_conv2d sparse.F.subm_conv2d_igemm",
    _legal_convolution(2, "1 | 3", "stride, dilation: 1; padding!: K / 2"),
)
legal(
    "sparse.F.subm_conv3d sparse.F.subm_conv3d_igemm",
    _legal_convolution(3, "1 | 3", "stride, dilation: 1; padding!: K / 2"),
)
