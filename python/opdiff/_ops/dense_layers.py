"""Linear layers, and look-ups by id."""

import math
from typing import Any

import torch
from torch.nn import functional

from opdiff._ops.common import Tensor, demand, differs_from_docs
from opdiff._records.domains import Index, Scalar, Whole
from opdiff._records.record import op


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    demand(x.ndim and weight.ndim, "x and weight need an axis")
    demand(
        x.shape[-1] == weight.shape[-min(weight.ndim, 2)], "x and weight differ in their features"
    )
    if bias is not None and bias.ndim and weight.ndim > 1:
        demand(bias.shape[-1] in (1, weight.shape[-1]), "there must be one bias for each output")
    return x @ weight if bias is None else x @ weight + bias


def bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    demand(len(x1) == len(x2), "x1 and x2 differ in their batch")
    demand(weight.shape[1:] == (x1.shape[1], x2.shape[1]), "weight does not fit x1 and x2")
    demand(bias is None or bias.numel() == len(weight), "there must be one bias for each output")
    result = torch.einsum("bi,oij,bj->bo", x1, weight, x2)
    return result if bias is None else result + bias


def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    sparse: bool,
    scale_grad_by_freq: bool,
) -> Tensor:
    demand(weight.ndim == 2, "weight must be a matrix")
    demand(((x >= 0) & (x < len(weight))).all(), "an id is out of range")
    if max_norm is not None:
        differs_from_docs("max_norm bounds the norms from above, not from below")
    if weight.is_complex():  # PyTorch has no gradient for it
        table = torch.view_as_real(weight).flatten(1)
        parts = embedding(x, table, padding_idx, max_norm, norm_type, sparse, scale_grad_by_freq)
        return torch.view_as_complex(parts.unflatten(-1, (weight.shape[1], 2)))
    ids = x.long()
    rows = functional.embedding(ids, weight, None, max_norm, norm_type, scale_grad_by_freq)
    if padding_idx is None:
        return rows
    demand(-len(weight) <= padding_idx < len(weight), "padding_idx is out of range")
    # Paddle documents zeros for the padding id, where PyTorch gives its row.
    return rows.masked_fill((ids == padding_idx % len(weight))[..., None], 0)


def one_hot(x: Tensor, num_classes: int) -> Tensor:
    # PyTorch's own goes through int64, which takes three times the result's memory in all.
    count = int(x.max()) + 1 if num_classes == -1 else int(num_classes)
    demand(((x >= 0) & (x < count)).all(), "an id is out of range")
    return torch.zeros((*x.shape, count), device=x.device).scatter_(-1, x.long()[..., None], 1)


def sequence_mask(x: Tensor, maxlen: int | None, dtype: Any) -> Tensor:
    if maxlen is None or maxlen < 0:
        maxlen = x.max().item() if x.numel() else 0
    return (torch.arange(int(maxlen), device=x.device) < x[..., None]).to(dtype)


# Where the call leaves the number of classes or the length to the data.
_UNSTATED = 12


def _stated(count: int | None) -> int:
    return _UNSTATED if count is None or count < 0 else count


op(
    "F.linear",
    linear,
    output_elements=lambda x, weight: math.prod(x.shape[:-1]) * weight.shape[-1],
    example="f32[2,3,5], f32[5,4], f32[4]",
    legal="x: T[..., K]; weight: T[K, N]; bias: T[N]",
)
op(
    "F.bilinear",
    bilinear,
    output_elements=lambda x1, weight: x1.shape[0] * weight.shape[0] * weight.shape[2],
    example="f32[3,5], f32[3,4], f32[6,5,4], f32[1,6]",
    legal="x1: T[N, A]; x2: T[N, B]; weight: T[C, A, B]; bias: T[1, C]",
)
op(
    "F.embedding",
    embedding,
    x=Index("weight"),
    padding_idx=Index("weight", negative=True),
    mutates=["weight if max_norm"],  # by max_norm
    output_elements=lambda x, weight: x.size * weight.shape[1],
    example="i64[3,7], f32[6,4], padding_idx=2; i64[9], f32[6,4], max_norm=1.0",
    legal="x: I[N, ...]; weight: T[R, D]; padding_idx: -R..R - 1;"
    " max_norm: 0.5..2.0 if T in Float else absent; norm_type: 1.0 | 2.0; sparse: absent;"
    " R: size(1); T: Inexact",
)
op(
    "F.one_hot",
    one_hot,
    x=Index(lambda num_classes: _stated(num_classes)),
    num_classes=Scalar(2, 9),
    output_elements=lambda x, num_classes: x.size * _stated(num_classes),
    example="i64[3,5], 7",
    legal="x: I[...]; num_classes: size(1) | i32[1]; num_classes != -1 or prod(x) > 0",
)
op(
    "F.sequence_mask",
    sequence_mask,
    x=lambda maxlen: Whole(0, _stated(maxlen) + 1),
    maxlen=Scalar(1, 9),
    output_elements=lambda x, maxlen: x.size * _stated(maxlen),
    example="i64[3,5], 7",
    legal="x: I[N, ...]; maxlen: size(1); dtype: Bool | i32 | i64 | f32 | f64; nonempty",
)
