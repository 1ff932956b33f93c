"""Kernels in PyTorch that are wrong at some values, or lose precision."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from own_kernels import operators as op
from own_kernels import right
from own_kernels.entries import Kernel, Probe, wide


def matmul_into_half(a: Tensor, b: Tensor) -> Tensor:
    total = a.new_zeros(a.shape[0], b.shape[1])
    for x, y in zip(a.split(16, 1), b.split(16), strict=True):
        total = total + x @ y
    return total


def rms_norm_in_lanes(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    lanes = x.new_zeros(*x.shape[:-1], 8)
    for block in x.split(8, -1):
        lanes[..., : block.shape[-1]] += block * block
    scale = torch.rsqrt(wide(lanes).sum(-1, keepdim=True) / x.shape[-1] + eps)
    return (x * scale * weight).to(x.dtype)


def rms_norm_late_cast(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    scale = torch.rsqrt(wide(x * x).mean(-1, keepdim=True) + eps)
    return (x * scale * weight).to(x.dtype)


def rotary_narrow_positions(x: Tensor) -> Tensor:
    pairs = x.shape[1] // 2
    positions = torch.arange(len(x)).to(x.dtype)
    angles = torch.outer(positions.float(), 10000 ** (-torch.arange(pairs) / pairs))
    a, b = wide(x).chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


class SoftmaxUnshifted(right.Softmax):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = x.exp() / x.exp().sum(-1, keepdim=True)
        ctx.save_for_backward(y)
        return y


def soft_cap_by_exp(x: Tensor, cap: float) -> Tensor:
    power = torch.exp(2 * x / cap)
    return cap * (power - 1) / (power + 1)


def loss_by_sigmoid(x: Tensor, y: Tensor) -> Tensor:
    p = x.sigmoid()
    return -y * p.log() - (1 - y) * (1 - p).log()


def layer_norm_one_pass(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * torch.rsqrt((x * x).mean(-1, keepdim=True) - mean * mean + eps) * weight


def rms_norm_eps_outside(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return x / (x.pow(2).mean(-1, keepdim=True).sqrt() + eps) * weight


def max_from_zero(x: Tensor) -> Tensor:
    top = x.new_zeros(x.shape[:-1])
    for block in x.split(32, -1):
        top = torch.maximum(top, block.amax(-1))
    return top


def logsumexp_unguarded(x: Tensor) -> Tensor:
    top = x.new_full(x.shape[:-1], -torch.inf)
    total = torch.zeros_like(top)
    for block in x.split(32, -1):
        old, top = top, torch.maximum(top, block.amax(-1))
        total = total * (old - top).exp() + (block - top[..., None]).exp().sum(-1)
    return top + total.log()


class NormUnguarded(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        norm = (x * x).sum(-1).sqrt()
        ctx.save_for_backward(x, norm)
        return norm

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, norm = ctx.saved_tensors
        return x * (dy / norm)[..., None]


class ScaleFromOutput(Function):
    """Saves memory by working the input out from the output."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        y = x * weight
        ctx.save_for_backward(y, weight)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        y, weight = ctx.saved_tensors
        return dy * weight, (dy * y / weight).sum_to_size(weight.shape)


class MaxToEveryTie(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.amax(-1)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (x,) = ctx.saved_tensors
        return (x == x.amax(-1, keepdim=True)) * dy[..., None]


class HuberUnclipped(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, delta: float) -> Tensor:
        ctx.save_for_backward(x - y)
        gap = (x - y).abs()
        return torch.where(gap < delta, gap * gap / 2, delta * (gap - delta / 2))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (gap,) = ctx.saved_tensors
        return dy * gap, -dy * gap, None


class GeluShortSlope(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        t = torch.tanh(0.7978845608028654 * (x + 0.044715 * x**3))
        ctx.save_for_backward(x, t)
        return x * (1 + t) / 2

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, t = ctx.saved_tensors
        return dy * (1 + t + x * (1 - t * t) * 0.7978845608028654 * (1 + 0.044715 * x * x)) / 2


def _padded_left(x: Tensor) -> Tensor:
    return x.masked_fill(torch.arange(x.shape[-1]) < 40, -torch.inf)


_forward = partial(Kernel, backward=False)
_LOGITS = Probe(first=lambda x: x * 100)
KERNELS = [
    _forward(
        "matmul_into_half",
        matmul_into_half,
        op.MATMUL,
        "accumulates in float16",
        Probe(columns=16384, first=abs, second=abs),
        example=Probe(8, 16),
        dtype=torch.float16,
    ),
    _forward(
        "rms_norm_in_lanes",
        rms_norm_in_lanes,
        op.RMS_NORM,
        "accumulates in bfloat16",
        Probe(columns=8192),
        dtype=torch.bfloat16,
    ),
    _forward(
        "rms_norm_late_cast",
        rms_norm_late_cast,
        op.RMS_NORM,
        "squares in float16",
        _LOGITS,
        dtype=torch.float16,
    ),
    Kernel(
        "rotary_narrow_positions",
        rotary_narrow_positions,
        op.ROTARY,
        "counts positions in bfloat16",
        Probe(rows=1024),
        dtype=torch.bfloat16,
    ),
    Kernel("softmax_unshifted", SoftmaxUnshifted.apply, op.SOFTMAX, "exp overflows", _LOGITS),
    Kernel("soft_cap_by_exp", soft_cap_by_exp, op.SOFT_CAP, "exp overflows", _LOGITS),
    Kernel("loss_by_sigmoid", loss_by_sigmoid, op.BINARY_CROSS_ENTROPY, "log of 0", _LOGITS),
    Kernel(
        "layer_norm_one_pass",
        layer_norm_one_pass,
        op.LAYER_NORM,
        "the variance cancels",
        Probe(first=lambda x: x + 1000),
    ),
    Kernel(
        "rms_norm_eps_outside",
        rms_norm_eps_outside,
        op.RMS_NORM,
        "eps is outside the root",
        Probe(first=lambda x: x / 1000),
    ),
    _forward("max_from_zero", max_from_zero, op.MAX, "starts at 0", Probe(first=lambda x: -abs(x))),
    _forward(
        "logsumexp_unguarded",
        logsumexp_unguarded,
        op.LOGSUMEXP,
        "NaN if the first block is masked",
        Probe(first=_padded_left),
    ),
    Kernel(
        "norm_unguarded",
        NormUnguarded.apply,
        op.NORM,
        "a row of zeros has a NaN gradient",
        Probe(first=torch.zeros_like),
    ),
    Kernel(
        "scale_from_output",
        ScaleFromOutput.apply,
        op.SCALE,
        "divides by a weight of 0",
        Probe(second=torch.zeros_like),
    ),
    Kernel(
        "max_to_every_tie",
        MaxToEveryTie.apply,
        op.MAX,
        "each tie gets the whole gradient",
        Probe(first=torch.ones_like),
    ),
    Kernel(
        "huber_unclipped",
        HuberUnclipped.apply,
        op.HUBER,
        "the gradient has no linear branch",
        Probe(first=lambda x: x * 5),
    ),
    Kernel("gelu_short_slope", GeluShortSlope.apply, op.GELU, "the slope lacks a 3", Probe()),
]
