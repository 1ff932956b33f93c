"""Attention over whole sequences."""

from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._ops.common import Tensor, covers, demand, no_backward, spread
from opdiff._ops.fusion import (
    FUSED,
    affine,
    attend,
    causal_view,
    hidden_dropout,
    layer_norm,
    wide,
)
from opdiff._records.domains import Range, Size, Slot, Whole
from opdiff._records.record import op

_SCORES = Range(-4, 4)
_A_MASK = "it is a mask"


def _heads_first(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return query.transpose(-2, -3), key.transpose(-2, -3), value.transpose(-2, -3)


def _score_count(query: Any, key: Any) -> float:
    return query.size / max(query.shape[-1], 1) * key.shape[-3]


def _keeping_first_key(slot: Slot) -> Array:
    """A mask of ones and zeros under which every query has a key."""
    return (slot.uniform() < 0.7) | (np.arange(slot.shape[-1]) == 0)


def attention_mask(slot: Slot) -> Any:
    return Range(-2, 2) if slot.is_inexact else _keeping_first_key(slot)


def _scaled_dot_product(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor,
    dropout_p: float,
    is_causal: bool,
    training: bool,
    scale: float | None = None,
    enable_gqa: bool = True,
) -> Tensor:
    demand(key.shape[-2] == value.shape[-2], "keys and values must have the same heads")
    demand(enable_gqa or query.shape[-2] == key.shape[-2], "sharing heads needs enable_gqa")
    out = attend(
        *_heads_first(query, key, value),
        # Paddle documents that a causal call ignores the mask.
        None if is_causal else attn_mask,
        causal_view(query.shape[-3], key.shape[-3]) if is_causal else None,
        scale,
        lambda weights: hidden_dropout(weights, dropout_p, training, "upscale_in_train"),
    )
    return out.transpose(-2, -3).to(query.dtype)


op(
    "F.scaled_dot_product_attention",
    _scaled_dot_product,
    query=_SCORES,
    attn_mask=attention_mask,
    output_elements=_score_count,
    example="f32[2,5,4,8], f32[2,6,2,8], f32[2,6,2,8], f32[2,1,5,6];"
    "f32[5,2,8], f32[5,2,8], f32[5,2,8], is_causal=True; f32[1,5,2,8], f32[1,5,2,8], f32[1,5,2,8],"
    " b[1,1,5,5]",
    legal="query: T[B, L, H * G, D]; key, value: T[B, S, H, D];"
    " attn_mask: absent if is_causal else T[B | 1, H * G | 1, L, S] | Bool[B, 1, L, S];"
    " G: 1..2 if enable_gqa else 1; L, S: size(1, 257); H: 1..3; D: size(1, 129);"
    " scale: 0.1..1.0; dropout_p: 0.0 if training else 0.3; T: Float; nonempty",
)


def _flashmask_hidden(bounds: Tensor, queries: int, causal: bool) -> Tensor:
    """Each key's bounds are ranges of queries that cannot see it."""
    row = torch.arange(queries)[:, None]
    above = [row < bound[:, :, None] for bound in bounds.unbind(-1)]
    form = (causal, len(above))
    demand(form in ((True, 1), (True, 2), (False, 2), (False, 4)), "the bounds have no such form")
    if form == (False, 4):
        return (~above[0] & above[1]) | (~above[2] & above[3])
    if len(above) == 1:
        return ~above[0]
    return ~above[0] & above[1] if causal else ~above[0] | above[1]


def _flashmask(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor,
    dropout: float,
    causal: bool,
    window_size: Any,
    training: bool,
    softmax_scale: float | None = None,
) -> Tensor:
    queries, keys = query.shape[1], key.shape[1]
    # FlashAttention lines up the last query with the last key.
    visible = causal_view(queries, keys, keys - queries if causal else keys)
    if window_size is not None:
        covers(startend_row_indices is None, "a window beside other bounds is not documented")
        before, after = spread(window_size, 2)
        visible = visible.triu(-before).tril(after)
    elif startend_row_indices is not None:
        hidden = _flashmask_hidden(startend_row_indices, queries, causal)
        visible = visible & ~hidden.repeat_interleave(query.shape[2] // hidden.shape[1], 1)
    out = attend(
        *_heads_first(query, key, value),
        None,
        visible,
        softmax_scale,
        lambda weights: hidden_dropout(weights, dropout, training, "upscale_in_train"),
    )
    return out.transpose(1, 2).to(query.dtype)


def _flashmask_bounds(slot: Slot, query: Slot, causal: bool) -> Array:
    """Ordered, and on their own side of the diagonal."""
    queries, count = query.shape[1], slot.shape[3]
    diagonal = np.minimum(np.arange(slot.shape[2]), queries - 1)[:, None]
    pairs = (*slot.shape[:3], 2)
    below = np.sort(slot.integers(diagonal + 1, queries + 1, pairs))
    above = np.sort(slot.integers(0, diagonal + 1, pairs))
    columns = [0, 3] if count == 2 and not causal else list(range(count))
    return np.concatenate([below, above], -1)[..., columns]


op(
    "F.flashmask_attention",
    _flashmask,
    query=_SCORES,
    startend_row_indices=_flashmask_bounds,
    output_elements=_score_count,
    example="f16[1,8,2,16], f16[1,8,2,16], f16[1,8,2,16], i32[1,1,8,1], causal=True;"
    "f16[1,8,4,16], f16[1,8,2,16], f16[1,8,2,16], i32[1,2,8,4]",
    legal="query: T[B, L, H * G, D]; key, value: T[B, L, H, D];"
    " startend_row_indices: i32[B, 1 | H, L, 1 | 2 if causal else 2 | 4];"
    " window_size: absent if startend_row_indices else 1..4; B, H, G: 1..2;"
    " L: size(1, 257); D: 8 * (1..8); T: f16 | bf16",
)


def _sparse(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_csr_offset: Tensor,
    sparse_csr_columns: Tensor,
    key_padding_mask: Tensor,
    attn_mask: Tensor,
) -> Tensor:
    columns, length = sparse_csr_columns.long(), query.shape[2]
    entries = torch.arange(columns.shape[-1]).expand(columns.shape).contiguous()
    rows = torch.searchsorted(sparse_csr_offset.long(), entries, right=True) - 1
    visible = torch.zeros(*query.shape[:2], length * length, dtype=torch.bool)
    visible = visible.scatter(-1, rows * length + columns, True).unflatten(-1, (length, length))
    if key_padding_mask is not None:
        visible = visible & (key_padding_mask != 0)[:, None, None]
    if attn_mask is not None:
        visible = visible & (attn_mask != 0)
    return attend(query, key, value, None, visible).to(query.dtype)


def _row_starts(offsets: Slot, columns: Slot) -> Array:
    return np.arange(offsets.shape[-1]) * columns.shape[-1] // max(offsets.shape[-1] - 1, 1)


def _sparse_columns(slot: Slot, sparse_csr_offset: Slot) -> Array:
    """Distinct and ascending in each row, from column 0, which the masks keep."""
    starts = _row_starts(sparse_csr_offset, slot)
    counts = np.diff(starts)
    width = np.maximum(len(counts) // np.repeat(counts, counts), 1)
    rank = np.arange(slot.shape[-1]) - np.repeat(starts[:-1], counts)
    return np.where(rank == 0, 0, rank * width + slot.integers(0, width))


op(
    "F.sparse_attention",
    _sparse,
    query=_SCORES,
    sparse_csr_offset=lambda slot, sparse_csr_columns: _row_starts(slot, sparse_csr_columns),
    sparse_csr_columns=_sparse_columns,
    key_padding_mask=_keeping_first_key,
    attn_mask=_keeping_first_key,
    no_gradient={"key_padding_mask": _A_MASK, "attn_mask": _A_MASK},
    example="f32[1,2,8,4], f32[1,2,8,4], f32[1,2,8,4], i32[1,2,9], i32[1,2,32], f32[1,8], f32[8,8]",
    legal="query, key, value: T[B, H, L, D]; sparse_csr_offset: i32[B, H, L + 1];"
    " sparse_csr_columns: i32[B, H, L * (1..L)]; key_padding_mask: T[B, L];"
    " attn_mask: T[L, L]; B, H: 1..3; L, D: size(1, 65); T: f32 | f64",
)


def _variable_length(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_lens: Any,
    kv_seq_lens: Any,
    mask: Tensor,
    scale: float | None,
    causal: bool,
    observed: Tensor,
) -> Tensor:
    queries, keys = query.shape[2], key.shape[2]

    def within(lengths: Any, count: int) -> Tensor:
        lengths = torch.tensor(lengths).reshape(len(query), 1, 1, 1)
        demand(bool((lengths <= count).all()), "a sequence is longer than its tensor")
        return torch.arange(count) < lengths

    visible = within(kv_seq_lens, keys) & causal_view(queries, keys, 0 if causal else keys)
    mask = None if mask is None else mask[..., :queries, :keys]
    out = attend(query, key, value, mask, visible, scale).to(query.dtype)
    # Nothing is promised of the rows after a sequence's end.
    padding = observed.to(out.dtype) if observed is not None and observed.shape == out.shape else 0
    return out.where(within(seq_lens, queries).mT, padding)


op(
    f"{FUSED}.variable_length_memory_efficient_attention",
    _variable_length,
    query=_SCORES,
    seq_lens=Size(lambda query: Whole((query.shape[2] + 1) // 2, query.shape[2])),
    kv_seq_lens=Size(lambda key: Whole((key.shape[2] + 1) // 2, key.shape[2])),
    no_gradient=no_backward("query key value mask"),
    output_elements=lambda query, key: query.size / max(query.shape[3], 1) * key.shape[2],
    example="f32[2,4,6,8], f32[2,2,6,8], f32[2,2,6,8], i32[2,1], i32[2,1], f32[2,1,6,6]",
    legal="query: T[B, H * G, L, D]; key, value: T[B, H, L, D]; seq_lens, kv_seq_lens: i32[B, 1];"
    " mask: T[B, 1, L, L]; scale: 0.1..1.0; B, H, G: 1..3; L: size(1, 257); D: 8 * (1..8);"
    " T: Float - f64",
)


def _multi_head(
    x: Tensor,
    qkv_weight: Tensor,
    linear_weight: Tensor,
    pre_layer_norm: bool,
    pre_ln_scale: Tensor,
    pre_ln_bias: Tensor,
    ln_scale: Tensor,
    ln_bias: Tensor,
    pre_ln_epsilon: float,
    qkv_bias: Tensor,
    linear_bias: Tensor,
    cache_kv: Tensor,
    attn_mask: Tensor,
    dropout_rate: float,
    attn_dropout_rate: float,
    ln_epsilon: float,
    training: bool,
    mode: str,
    add_residual: bool,
    num_heads: int,
    transpose_qkv_wb: bool,
) -> Any:
    demand(x.ndim == 3, "x must have three axes")
    heads = num_heads if transpose_qkv_wb else qkv_weight.shape[1]
    weight = wide(qkv_weight if transpose_qkv_wb else qkv_weight.flatten(0, 2).T)
    out = wide(x)
    out = layer_norm(out, pre_ln_scale, pre_ln_bias, pre_ln_epsilon) if pre_layer_norm else out
    qkv = affine(out @ weight, bias=qkv_bias).unflatten(-1, (3, heads, x.shape[2] // heads))
    qkv = qkv.permute(2, 0, 3, 1, 4)
    kv = qkv[1:] if cache_kv is None else torch.cat([wide(cache_kv), qkv[1:]], 3)
    out = attend(
        qkv[0],
        kv[0],
        kv[1],
        attn_mask,
        dropout=lambda weights: hidden_dropout(weights, attn_dropout_rate, training, mode),
    )
    out = affine(out.transpose(1, 2).flatten(2) @ wide(linear_weight), bias=linear_bias)
    out = hidden_dropout(out, dropout_rate, training, mode)
    out = out + wide(x) if add_residual else out
    out = (out if pre_layer_norm else layer_norm(out, ln_scale, ln_bias, ln_epsilon)).to(x.dtype)
    return out if cache_kv is None else [out, kv.detach().to(x.dtype)]


op(
    f"{FUSED}.fused_multi_head_attention",
    _multi_head,
    attn_mask=attention_mask,
    no_gradient={"attn_mask": _A_MASK, "cache_kv": "it is a cache for generation"},
    example="f32[2,3,8], f32[3,2,4,8], f32[8,8], attn_mask=f32[2,1,3,3], training=False",
    legal="x: T[B, L, H * D]; qkv_weight: T[3, H, D, H * D]; linear_weight: T[H * D, H * D];"
    " qkv_bias: T[3, H, D];"
    " linear_bias, pre_ln_scale, pre_ln_bias, ln_scale, ln_bias: T[H * D];"
    " attn_mask: T[B, H, L, L];"
    " dropout_rate!, attn_dropout_rate!: 0.0 if training else 0.3;"
    " transpose_qkv_wb: absent; B, H: 1..3; L, D: size(1, 33); T: f32 | f64",
)


def _masked_softmax(x: Tensor, mask: Tensor) -> Tensor:
    demand(x.ndim == 4, "x must have four axes")
    fits = mask.shape == (x.shape[0], 1, *x.shape[2:])
    covers(fits or x.numel(), "there is nothing to mask, and the mask has another shape")
    demand(fits, "the mask must have the shape of x, with one head")
    return (wide(x) + wide(mask)).softmax(-1).to(x.dtype)


def _causal_softmax(x: Tensor) -> Tensor:
    demand(x.ndim == 4 and x.shape[2] == x.shape[3], "x must be a batch of square matrices")
    return wide(x).where(causal_view(*x.shape[2:]), -torch.inf).softmax(-1).to(x.dtype)


op(
    "incubate.softmax_mask_fuse",
    _masked_softmax,
    x=_SCORES,
    no_gradient={"mask": _A_MASK},
    example="f32[2,3,8,32], f32[2,1,8,32]",
    legal="x: T[B, H, L, S]; mask: T[B, 1, L, S]; B, H: 1..3; L: 8 * (1..3); S: size(32, 8191);"
    " T: f32 | f16",
)
op(
    "incubate.softmax_mask_fuse_upper_triangle",
    _causal_softmax,
    x=_SCORES,
    example="f32[1,2,32,32]",
    legal="x: T[1..2, 1..2, L, L]; L: 32 * (1..6); T: f32 | f16",
)
