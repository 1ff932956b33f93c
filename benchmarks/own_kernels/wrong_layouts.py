"""Kernels in PyTorch that are wrong at some shapes or layouts."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from own_kernels import operators as op
from own_kernels import right
from own_kernels.entries import Kernel, Probe, offset, transposed, wide


class RMSNormInGroups(right.RMSNorm):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, _, scale = ctx.saved_tensors
        groups = min(len(x), 8)
        each = len(x) // groups
        partial_sums = (dy * x * scale)[: groups * each].reshape(groups, each, -1).sum(1)
        return right.RMSNorm.backward(ctx, dy)[0], partial_sums.sum(0), None


def chunked_scan(x: Tensor) -> Tensor:
    carry, parts = 0, []
    for chunk in x.split(256, -1):
        sums = chunk.cumsum(-1)
        parts.append(sums + carry)
        carry = sums[..., -1:]
    return torch.cat(parts, -1)


def attention_without_decay(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    top = q.new_full((len(q), 1), -torch.inf)
    total, out = torch.zeros_like(top), q.new_zeros(len(q), v.shape[1])
    for keys, values in zip(k.split(128), v.split(128), strict=True):
        scores = q @ keys.T * q.shape[1] ** -0.5
        old, top = top, torch.maximum(top, scores.detach().amax(-1, keepdim=True))
        weights = (scores - top).exp()
        total = total * (old - top).exp() + weights.sum(-1, keepdim=True)
        out = out + weights @ values
    return out / total


@torch.library.custom_op("wrong::add_by_fours", mutates_args=())
def add_by_fours(x: Tensor, y: Tensor) -> Tensor:
    out = x.new_zeros(x.numel())
    whole = x.numel() // 4 * 4
    out[:whole] = x.reshape(-1)[:whole] + y.reshape(-1)[:whole]
    return out.view(x.shape)


add_by_fours.register_fake(lambda x, y: x.new_empty(x.shape))


def halving_sum(x: Tensor) -> Tensor:
    while (half := x.shape[-1] // 2) > 0:
        x = x[..., :half] + x[..., half : 2 * half]
    return x.sum(-1)


def squeezed_score(x: Tensor, weight: Tensor) -> Tensor:
    return (x @ weight[:, None]).squeeze()


def mean_by_rows(x: Tensor) -> Tensor:
    rows, _ = x.shape
    return x.sum(-1) / rows


class MaxWithByteIndex(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        values, places = x.max(-1)
        ctx.places, ctx.shape = places.to(torch.uint8), x.shape
        return values

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return dy.new_zeros(ctx.shape).scatter_(-1, ctx.places.long()[..., None], dy[..., None])


def sum_from_storage(x: Tensor) -> Tensor:
    return x.as_strided(x.shape, x.stride(), 0).sum(-1)


@torch.library.custom_op("wrong::swiglu_into_like", mutates_args=())
def swiglu_into_like(gate: Tensor, up: Tensor) -> Tensor:
    out = torch.empty_like(gate)
    flat = wide(gate).contiguous().view(-1)
    out.as_strided([out.numel()], [1]).copy_(flat * flat.sigmoid() * up.contiguous().view(-1))
    return out


swiglu_into_like.register_fake(lambda gate, up: torch.empty_like(gate))
swiglu_into_like.register_autograd(right.swiglu_backward, setup_context=right.keep_inputs)


def scale_by_pointer(x: Tensor, weight: Tensor) -> Tensor:
    return x.contiguous() * weight.as_strided(weight.shape, [1])


_forward = partial(Kernel, backward=False)
KERNELS = [
    Kernel(
        "rms_norm_in_groups",
        RMSNormInGroups.apply,
        op.RMS_NORM,
        "the weight's gradient lacks the last rows",
        Probe(rows=13),
    ),
    Kernel(
        "chunked_scan", chunked_scan, op.CUMSUM, "the carry spans one chunk", Probe(columns=600)
    ),
    Kernel(
        "attention_without_decay",
        attention_without_decay,
        op.ATTENTION,
        "earlier blocks are not rescaled",
        Probe(columns=256),
    ),
    _forward("add_by_fours", add_by_fours, op.ADD, "no scalar tail", Probe(3, 7)),
    Kernel("halving_sum", halving_sum, op.SUM, "drops an odd element", Probe(columns=96)),
    Kernel("squeezed_score", squeezed_score, op.SCORE, "squeezes a batch of one", Probe(rows=1)),
    Kernel(
        "mean_by_rows",
        mean_by_rows,
        op.MEAN,
        "takes the rows for the columns",
        Probe(),
        example=Probe(32, 32),
    ),
    Kernel(
        "max_with_byte_index",
        MaxWithByteIndex.apply,
        op.MAX,
        "saves the index in 8 bits",
        Probe(columns=1000),
    ),
    _forward(
        "sum_from_storage", sum_from_storage, op.SUM, "ignores the offset", Probe(first=offset)
    ),
    Kernel(
        "swiglu_into_like",
        swiglu_into_like,
        op.SWIGLU,
        "empty_like keeps the input's strides",
        Probe(first=transposed),
    ),
    _forward(
        "scale_by_pointer",
        scale_by_pointer,
        op.SCALE,
        "ignores the weight's stride",
        Probe(second=transposed),
    ),
]
