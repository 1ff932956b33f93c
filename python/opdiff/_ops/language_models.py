"""Fused steps of large language models: norms, whole layers, backward passes and sampling."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from opdiff._base.arrays import Array
from opdiff._ops.common import (
    PROBABILITY,
    Tensor,
    as_dtype,
    covers,
    demand,
    differs_from_docs,
    no_backward,
)
from opdiff._ops.draws import unit_uniform
from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.fused_layers import ACTIVATIONS, inverse_rms
from opdiff._ops.fusion import FUSED, affine, attend, hidden_dropout, layer_norm, wide
from opdiff._records.domains import Constant, Index, Range, Slot
from opdiff._records.results import require


def _rms_norm(x: Tensor, scale: Tensor, epsilon: float) -> list[Tensor]:
    inverse = inverse_rms(wide(x), epsilon)
    return [affine(wide(x) * inverse, scale).to(scale.dtype), inverse.detach().squeeze(-1)]


def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> list[Tensor]:
    mean = wide(x).detach().mean(-1, keepdim=True)
    inverse = inverse_rms(wide(x).detach() - mean, epsilon)
    out = layer_norm(wide(x), scale, bias, epsilon).to(scale.dtype)
    return [out, mean.squeeze(-1), inverse.squeeze(-1)]


def _rms_norm_ext(x: Tensor, scale: Tensor, epsilon: float) -> list[Tensor]:
    differs_from_docs("as the name says, no mean is taken away or returned")
    out, inverse = _rms_norm(x, scale, epsilon)
    return [out, inverse.flatten()]


op(
    f"{FUSED}.fast_ln",
    _layer_norm,
    example="f32[3,1024], f32[1024], f32[1024]",
    legal="N: 1024 * (1..4); x: T[size(1, 33), N]; T: f16 | bf16 | f32; scale, bias: T[N]",
)
op(
    f"{FUSED}.fast_rms_norm",
    _rms_norm,
    example="f32[3,1024], f32[1024]",
    legal="N: 1024 * (1..4); x: T[size(1, 33), N]; T: f16 | bf16 | f32; scale: T[N]",
)
op(
    f"{FUSED}.fused_rms_norm_ext",
    _rms_norm_ext,
    example="f32[3,32], f32[32]",
    legal="x: T[size(1), N]; scale: T[N]; N: size(1); T: bf16 | f32",
)

_LAYER = (
    "ln_scales ln_biases qkv_weights qkv_biases linear_weights linear_biases ffn_ln_scales"
    " ffn_ln_biases ffn1_weights ffn1_biases ffn2_weights ffn2_biases"
)
_GENERATING = ("cache_kvs", "beam_offset", "pre_caches", "seq_lens", "rotary_embs", "time_step")


def _transformer(
    x: Tensor,
    pre_layer_norm: bool,
    epsilon: float,
    attn_mask: Tensor,
    dropout_rate: float,
    activation: str,
    training: bool,
    mode: str,
    trans_qkvw: bool,
    **rest: Any,
) -> Tensor:
    covers(all(rest[name] is None for name in _GENERATING), "there is no reference for generation")
    settings = [rest[name] for name in ("residual_alpha", "ring_id", "norm_type", "gqa_group_size")]
    covers(settings == [1, -1, "layernorm", -1], "only the documented layer has a reference")
    differs_from_docs("the scores are divided by the root of the head's size")
    dropout = partial(hidden_dropout, rate=dropout_rate, training=training, mode=mode)

    def attention(rows: Tensor, layer: dict[str, Tensor]) -> Tensor:
        weight = layer["qkv_weights"].movedim(-1, 0) if trans_qkvw else layer["qkv_weights"]
        qkv = affine(rows @ weight.flatten(1), bias=layer["qkv_biases"])
        query, key, value = qkv.unflatten(-1, weight.shape[1:]).permute(2, 0, 3, 1, 4)
        heads = attend(query, key, value, attn_mask, dropout=dropout).transpose(1, 2).flatten(2)
        return affine(heads @ layer["linear_weights"], bias=layer["linear_biases"])

    def feedforward(rows: Tensor, layer: dict[str, Tensor]) -> Tensor:
        inner = affine(rows @ layer["ffn1_weights"], bias=layer["ffn1_biases"])
        inner = dropout(ACTIVATIONS[activation](inner))
        return affine(inner @ layer["ffn2_weights"], bias=layer["ffn2_biases"])

    out = wide(x)
    for number in range(len(rest["qkv_weights"])):
        layer = {name: wide(rest[name][number]) if rest[name] else None for name in _LAYER.split()}
        for step, prefix in ((attention, "ln"), (feedforward, "ffn_ln")):
            norm = (layer[f"{prefix}_scales"], layer[f"{prefix}_biases"], epsilon)
            out = out + dropout(step(layer_norm(out, *norm) if pre_layer_norm else out, layer))
            out = out if pre_layer_norm else layer_norm(out, *norm)
    return out.to(x.dtype)


_WEIGHT = Range(-0.2, 0.2)
op(
    f"{FUSED}.fused_multi_transformer",
    _transformer,
    qkv_weights=_WEIGHT,
    linear_weights=_WEIGHT,
    ffn1_weights=_WEIGHT,
    ffn2_weights=_WEIGHT,
    beam_offset=Constant(0),
    seq_lens=Constant(1),
    time_step=Constant(1),
    mutates=["cache_kvs"],
    no_gradient=no_backward(f"x attn_mask cache_kvs pre_caches rotary_embs {_LAYER}"),
    example="f16[2,4,64], [f32[64]], [f32[64]], [f16[3,2,32,64]], [f16[3,2,32]], [f16[64,64]],"
    " [f16[64]], [f32[64]], [f32[64]], [f16[64,96]], [f16[96]], [f16[96,64]], [f16[64]],"
    " attn_mask=f16[2,1,4,4]",
    legal="L, B, H: 1..2; S: size(1, 33); D: 32 | 64; E: H * D; F: 8 * (1..16); x: T[B, S, E];"
    " ln_scales, ln_biases, ffn_ln_scales, ffn_ln_biases: many(f32[E], L);"
    " qkv_weights: many(T[3, H, D, E] if trans_qkvw else T[E, 3, H, D], L);"
    " qkv_biases: many(T[3, H, D], L); linear_weights: many(T[E, E], L);"
    " linear_biases, ffn2_biases: many(T[E], L); ffn1_weights: many(T[E, F], L);"
    " ffn1_biases: many(T[F], L); ffn2_weights: many(T[F, E], L);"
    " attn_mask: T[B, 1, S, S]; beam_offset, seq_lens, time_step: absent;"
    ' activation: "gelu" | "relu"; T: f16 | bf16',
)


def _swiglu_backward(o1: Tensor, do2_s: Tensor, unzipped_probs: Tensor) -> list[Tensor]:
    demand(o1.shape[-1] == 2 * do2_s.shape[-1], "o1 must be twice as wide as its gradient")
    gate, linear = wide(o1).chunk(2, -1)
    given, weights = wide(do2_s), wide(unzipped_probs).reshape(*o1.shape[:-1], 1)
    opened = functional.silu(gate)
    slope = gate.sigmoid() * (1 + gate - opened)
    inputs = torch.cat([given * linear * slope, given * opened], -1) * weights
    probabilities = (given * opened * linear).sum(-1).reshape(unzipped_probs.shape)
    return [inputs.to(o1.dtype), probabilities, (opened * linear * weights).to(o1.dtype)]


op(
    f"{FUSED}.fused_swiglu_weighted_bwd",
    _swiglu_backward,
    o1=Range(-4, 4),
    unzipped_probs=PROBABILITY,
    no_gradient=no_backward("o1 do2_s unzipped_probs"),
    example="bf16[2,3,32], bf16[2,3,16], f32[2,3,1]",
    legal="S: shape(1, 2, 1); N: size(1); o1: bf16[S, 2 * N]; do2_s: bf16[S, N];"
    " unzipped_probs: f32[S, 1]",
)


def _probabilities(slot: Slot) -> Array:
    """Rows that add up to 1, with a few large entries."""
    weights = slot.uniform(0.1, 1)
    weights = weights * weights * weights
    return np.asarray(weights / np.cumsum(weights, -1)[..., -1:])


def _cross_entropy_backward(label: Tensor, softmax: Tensor, loss_grad: Tensor) -> Tensor:
    rows = (*softmax.shape[:-1], 1)
    chosen = label.reshape(rows) == torch.arange(softmax.shape[-1])
    gradient = (wide(softmax) - wide(chosen)) * wide(loss_grad).reshape(rows)
    return gradient.to(as_dtype("bfloat16"))


op(
    f"{FUSED}.cross_entropy_with_softmax_bwd_w_downcast",
    _cross_entropy_backward,
    label=Index("softmax", -1),
    softmax=_probabilities,
    no_gradient=no_backward("softmax loss_grad"),
    example="i64[2,3,1], f32[2,3,8], f32[2,3,1]",
    legal="B, S: size(1, 33); label: i64[B, S, 1]; softmax: f32[B, S, size(1)];"
    " loss_grad: f32[B, S, 1]",
)


def _add_embedding_gradient(token_indices: Tensor, main_grad_: Tensor, out_grad: Tensor) -> Tensor:
    rows = out_grad.reshape(token_indices.numel(), main_grad_.shape[1]).to(main_grad_.dtype)
    return main_grad_.index_add(0, token_indices.flatten(), rows)


op(
    f"{FUSED}.embedding_grad_add_to_",
    _add_embedding_gradient,
    token_indices=Index("main_grad_"),
    no_gradient=no_backward("main_grad_ out_grad"),
    example="i32[9], f32[5,8], bf16[9,8]",
    legal="token_indices: i32[K]; main_grad_: f32[size(1), D]; out_grad: bf16[K, D]; nonempty",
)


def _top_p(x: Tensor, ps: Tensor, mode: str) -> list[Tensor]:
    """From the likeliest tokens that reach `ps`. Truncation cuts the last one's share to fit."""
    demand(mode in ("truncated", "non-truncated"), f"there is no mode {mode!r}")
    covers((x >= 0).all() and x.isfinite().all(), "the scores are no probabilities")
    scores, tokens = x.detach().double().sort(descending=True, stable=True)
    sums, last = scores.cumsum(1), x.shape[1] - 1
    reach = ps.detach().double().reshape(-1, 1)
    if mode == "non-truncated":
        reach = sums.gather(1, torch.searchsorted(sums, reach).clamp(max=last))
    ranks = torch.searchsorted(sums, unit_uniform(reach.shape) * reach).clamp(max=last)
    chosen = tokens.gather(1, ranks)
    return [x.detach().gather(1, chosen), chosen]


def _top_p_draws(result: Any, x: Tensor, ps: Tensor) -> dict[str, Tensor]:
    scores, chosen = result[:2]
    require((chosen >= 0) & (chosen < x.shape[1]), "an id is no token's")
    require(x.gather(1, chosen) == scores, "a score is not its token's")
    likelier = x.double().where(x > scores, 0).sum(1) / ps.double().flatten()
    require(likelier <= 1 + x.shape[1] * torch.finfo(x.dtype).eps, "a token is outside the top p")
    return {"the share of likelier tokens": likelier}


op(
    "Tensor.top_p_sampling",
    _top_p,
    random=_top_p_draws,
    x=_probabilities,
    ps=Range(0.3, 0.95),
    threshold=Range(0, 0.01),
    no_gradient=no_backward("x ps threshold"),
    example="f32[500,12], f32[500]",
    legal='x: T[B, size(1)]; ps: T[B]; B: size(1); mode: "truncated" | "non-truncated";'
    " T: f16 | bf16 | f32",
)
