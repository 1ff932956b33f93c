"""Right kernels in PyTorch. They sum in other orders than their references, or decline shapes."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from own_kernels import operators as op
from own_kernels.entries import Kernel, Probe, wide


def tree_sum(x: Tensor) -> Tensor:
    total = wide(x)
    while total.shape[-1] > 1:
        total = torch.nn.functional.pad(total, (0, total.shape[-1] % 2))
        total = total[..., ::2] + total[..., 1::2]
    return total.sum(-1).to(x.dtype)


def lane_sum(x: Tensor) -> Tensor:
    """As a warp does it: each of 32 lanes adds every 32nd element."""
    lanes = wide(x).new_zeros(*x.shape[:-1], 32)
    for block in x.split(32, -1):
        lanes[..., : block.shape[-1]] += block
    return lanes.sum(-1).to(x.dtype)


def doubling_scan(x: Tensor) -> Tensor:
    sums, step = wide(x).clone(), 1
    while step < x.shape[-1]:
        sums = torch.cat([sums[..., :step], sums[..., step:] + sums[..., :-step]], -1)
        step *= 2
    return sums.to(x.dtype)


def online_logsumexp(x: Tensor) -> Tensor:
    top = wide(x).new_full(x.shape[:-1], -torch.inf)
    total = shift = torch.zeros_like(top)
    for block in wide(x).split(128, -1):
        old, top = top, torch.maximum(top, block.detach().amax(-1))
        shift = torch.where(top.isinf(), 0, top)
        total = total * (old - shift).exp() + (block - shift[..., None]).exp().sum(-1)
    return (shift + total.log()).to(x.dtype)


def flash_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    queries = wide(q)
    top = queries.new_full((len(q), 1), -torch.inf)
    total, out = torch.zeros_like(top), queries.new_zeros(len(q), v.shape[1])
    for keys, values in zip(wide(k).split(64), wide(v).split(64), strict=True):
        scores = queries @ keys.T * q.shape[1] ** -0.5
        old, top = top, torch.maximum(top, scores.detach().amax(-1, keepdim=True))
        shift = torch.where(top == -torch.inf, 0, top)
        weights, decay = (scores - shift).exp(), (old - shift).exp()
        total = total * decay + weights.sum(-1, keepdim=True)
        out = out * decay + weights @ values
    return (out / total).to(q.dtype)


def split_k(a: Tensor, b: Tensor) -> Tensor:
    parts = [x @ y for x, y in zip(wide(a).split(48, 1), wide(b).split(48), strict=True)]
    return torch.stack(parts[::-1]).sum(0).to(a.dtype)


def tiled_matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.shape[1] % 16:
        raise ValueError("the inner extent must be a multiple of 16")
    tiles = wide(a).unflatten(1, (-1, 16)).transpose(0, 1) @ wide(b).unflatten(0, (-1, 16))
    return tiles.sum(0).to(a.dtype)


def flat_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    assert gate.is_contiguous() and up.is_contiguous() and gate.shape == up.shape
    flat = wide(gate).view(-1)
    return (flat * flat.sigmoid() * up.view(-1)).to(gate.dtype).view_as(gate)


class RMSNorm(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        scale = torch.rsqrt(lane_sum(wide(x) ** 2)[..., None] / x.shape[-1] + eps)
        ctx.save_for_backward(x, weight, scale)
        return (x * scale * weight).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight, scale = ctx.saved_tensors
        unit, weighted = x * scale, wide(dy) * weight
        dx = (weighted - unit * (unit * weighted).mean(-1, keepdim=True)) * scale
        return dx.to(x.dtype), (dy * unit).sum_to_size(weight.shape).to(weight.dtype), None


class LayerNorm(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        centred = wide(x) - wide(x).mean(-1, keepdim=True)
        centred -= centred.mean(-1, keepdim=True)
        scale = torch.rsqrt(tree_sum(centred**2)[..., None] / x.shape[-1] + eps)
        ctx.save_for_backward(centred * scale, weight, scale)
        return (centred * scale * weight).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        unit, weight, scale = ctx.saved_tensors
        weighted = wide(dy) * weight
        along = (unit * weighted).mean(-1, keepdim=True)
        dx = (weighted - weighted.mean(-1, keepdim=True) - unit * along) * scale
        return dx.to(dy.dtype), (dy * unit).sum_to_size(weight.shape).to(weight.dtype), None


class Softmax(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        powers = torch.exp2((wide(x) - x.amax(-1, keepdim=True)) * 1.4426950408889634)
        y = powers * lane_sum(powers)[..., None].reciprocal()
        ctx.save_for_backward(y)
        return y.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (y,) = ctx.saved_tensors
        return (y * (dy - (y * dy).sum(-1, keepdim=True))).to(dy.dtype)


class Linear(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return (split_k(wide(x), wide(weight).T) + bias).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        dx = split_k(dy, weight) if ctx.needs_input_grad[0] else None
        dweight = split_k(dy.T, x) if ctx.needs_input_grad[1] else None
        return dx, dweight, tree_sum(dy.T) if ctx.needs_input_grad[2] else None


class Embedding(Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, ids: Tensor) -> Tensor:
        ctx.save_for_backward(ids)
        ctx.shape = table.shape
        return table[ids]

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (ids,) = ctx.saved_tensors
        sums = wide(dy).new_zeros(ctx.shape).index_add_(0, ids.flip(0), wide(dy).flip(0))
        return sums.to(dy.dtype), None


def keep_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


@torch.library.custom_op("right::swiglu", mutates_args=())
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return (wide(gate) * wide(gate).sigmoid() * up).to(gate.dtype).contiguous()


def swiglu_backward(ctx: Any, dy: Tensor) -> Any:
    gate, up = map(wide, ctx.saved_tensors)
    share = gate.sigmoid()
    dgate = dy * up * share * (1 + gate * (1 - share))
    return dgate.to(dy.dtype), (dy * (gate * share)).to(dy.dtype)


swiglu.register_fake(lambda gate, up: gate.new_empty(gate.shape))
swiglu.register_autograd(swiglu_backward, setup_context=keep_inputs)


@torch.library.custom_op("right::cross_entropy", mutates_args=())
def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    shifted = wide(logits) - logits.amax(-1, keepdim=True)
    return (online_logsumexp(shifted) - shifted.gather(1, labels[:, None])[:, 0]).to(logits.dtype)


def cross_entropy_backward(ctx: Any, dy: Tensor) -> Any:
    logits, labels = ctx.saved_tensors
    chosen = torch.arange(logits.shape[1]) == labels[:, None]
    return ((wide(logits).softmax(-1) - chosen.float()) * dy[:, None]).to(dy.dtype), None


cross_entropy.register_fake(lambda logits, labels: logits.new_empty(logits.shape[0]))
cross_entropy.register_autograd(cross_entropy_backward, setup_context=keep_inputs)

_F16, _BF16 = torch.float16, torch.bfloat16
KERNELS = [
    Kernel("tree_sum", tree_sum, op.SUM),
    Kernel("lane_sum", lane_sum, op.SUM),
    Kernel("lane_sum_f16", lane_sum, op.SUM, dtype=_F16),
    Kernel("doubling_scan", doubling_scan, op.CUMSUM),
    Kernel("online_logsumexp", online_logsumexp, op.LOGSUMEXP),
    Kernel("flash_attention", flash_attention, op.ATTENTION, example=Probe(8, 128)),
    Kernel("flash_attention_f16", flash_attention, op.ATTENTION, dtype=_F16),
    Kernel("split_k_bf16", split_k, op.MATMUL, dtype=_BF16),
    Kernel("tiled_matmul", tiled_matmul, op.MATMUL),
    Kernel("flat_swiglu", flat_swiglu, op.SWIGLU),
    Kernel("rms_norm", RMSNorm.apply, op.RMS_NORM),
    Kernel("rms_norm_bf16", RMSNorm.apply, op.RMS_NORM, dtype=_BF16),
    Kernel("layer_norm", LayerNorm.apply, op.LAYER_NORM),
    Kernel("layer_norm_f16", LayerNorm.apply, op.LAYER_NORM, dtype=_F16),
    Kernel("softmax_bf16", Softmax.apply, op.SOFTMAX, dtype=_BF16),
    Kernel("linear_f16", Linear.apply, op.LINEAR, dtype=_F16),
    Kernel("embedding", Embedding.apply, op.EMBEDDING),
    Kernel("swiglu_op_bf16", swiglu, op.SWIGLU, dtype=_BF16),
    Kernel("cross_entropy_op", cross_entropy, op.CROSS_ENTROPY),
]
