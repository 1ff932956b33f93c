"""Attention for text generation, which reads and extends a cache of keys and values."""

from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._ops.common import Tensor, demand, differs_from_docs, no_backward
from opdiff._ops.fusion import (
    FUSED,
    affine,
    attend,
    causal_view,
    compute_type,
    finished,
    no_reference,
    rotated,
    shifted_and_smoothed,
    wide,
)
from opdiff._records.domains import Range, Slot
from opdiff._records.record import op
from opdiff._records.results import UNSPECIFIED

# Brings the default integers, as from a quantised matrix product, to about [-1, 1].
_DEQUANT_SCALE = Range(0.005, 0.015)
_KEY_CHUNK_BYTES = 16


def _keys_in(cache: Tensor, item_size: int) -> Tensor:
    """A view [batch, heads, position, chunk, item]: the kernel stores keys chunk by chunk."""
    batch, heads, capacity, size = cache.shape
    items = _KEY_CHUNK_BYTES // item_size
    return cache.view(batch, heads, size // items, capacity, items).transpose(2, 3)


def _masked_multihead(
    x: Tensor,
    cache_kv: Tensor,
    bias: Tensor,
    src_mask: Tensor,
    sequence_lengths: Tensor,
    rotary_tensor: Tensor,
    qkv_out_scale: Tensor,
    out_shift: Tensor,
    out_smooth: Tensor,
    rotary_emb_dims: int,
    use_neox_rotary_style: bool,
    compute_dtype: str,
    out_scale: float,
    quant_round_type: int,
    quant_max_bound: float,
    quant_min_bound: float,
    observed: Any,
) -> list[Tensor]:
    _, batch, kv_heads, capacity, size = cache_kv.shape
    qkv = affine(wide(x).flatten(1), qkv_out_scale, bias).reshape(batch, -1, size)
    query, key, value = qkv.split([qkv.shape[1] - 2 * kv_heads, kv_heads, kv_heads], 1)
    if rotary_emb_dims:
        if rotary_emb_dims != 1 or rotary_tensor.shape != (2, batch, 1, 1, size):
            no_reference("a rotary table other than one cosine and sine for each sequence")
        differs_from_docs("rotary_tensor starts with an axis for cosines and sines")
        cos, sin = wide(rotary_tensor)[:, :, 0]
        query, key = (rotated(t, cos, sin, not use_neox_rotary_style) for t in (query, key))
    if sequence_lengths is not None:
        steps = sequence_lengths.reshape(batch).long()
    elif src_mask is not None:
        steps = torch.full((batch,), src_mask.shape[-1] - 1)
    else:
        no_reference("a call that does not say how much of the cache is filled")

    # The layout depends on the subject's dtype, also when this run is widened.
    keys = _keys_in(cache_kv[0], (observed[1] if observed else cache_kv).element_size())
    sequences = torch.arange(batch)
    keys[sequences, :, steps] = key.unflatten(-1, keys.shape[3:]).to(cache_kv.dtype)
    cache_kv[1][sequences, :, steps] = value.to(cache_kv.dtype)
    span = capacity if src_mask is None else min(capacity, src_mask.shape[-1])
    out = attend(
        query[:, :, None],
        keys.flatten(3)[:, :, :span],
        cache_kv[1, :, :, :span],
        None if src_mask is None else src_mask[..., :span],
        torch.arange(span) <= steps.reshape(batch, 1, 1, 1),
    )
    out = shifted_and_smoothed(out.flatten(1), out_shift, out_smooth)
    quantisation = (out_scale, quant_round_type, quant_max_bound, quant_min_bound)
    out = finished(out, compute_type(x, compute_dtype), quantisation, observed)
    differs_from_docs("keys are cached in chunks of 16 bytes, and there is always a third result")
    return [out, cache_kv, UNSPECIFIED]


def _past_mask(slot: Slot, steps: Any) -> Array:
    """Zero for the new token, which always sees itself."""
    return slot.uniform(-2, 2) * (np.arange(slot.shape[-1]) < np.reshape(steps, (-1, 1, 1, 1)))


def _cached_lengths(slot: Slot, cache_kv: Slot, src_mask: Slot | None) -> Array:
    room = min(cache_kv.shape[3], src_mask.shape[-1]) if src_mask else cache_kv.shape[3]
    return slot.integers(min(1, room - 1), room)


op(
    f"{FUSED}.masked_multihead_attention",
    _masked_multihead,
    sequence_lengths=_cached_lengths,
    src_mask=lambda slot, sequence_lengths: _past_mask(
        slot, sequence_lengths.values if sequence_lengths else slot.shape[-1] - 1
    ),
    cum_offsets=lambda: 0,
    beam_cache_offset=lambda: 0,
    qkv_out_scale=_DEQUANT_SCALE,
    mutates=["cache_kv"],
    no_gradient=no_backward(
        "x cache_kv bias src_mask rotary_tensor qkv_out_scale out_shift out_smooth"
    ),
    example="f16[2,192], f16[2,2,2,9,32], f16[3,2,32], f16[2,1,1,9], sequence_lengths=i32[2,1],"
    " rotary_tensor=f32[2,2,1,1,32], rotary_emb_dims=1",
    legal="x: T[B, 3 * H * D]; cache_kv!: T[2, B, H, L, D]; bias: T[3, H, D];"
    " src_mask!: T[B, 1, 1, L]; sequence_lengths: i32[B, 1]; B, H: 1..3; L: size(2, 257);"
    " D: 32 | 64 | 128; quant_round_type: absent; T: f16 | bf16",
)


def _block_rotation(rope_emb: Tensor, sequence: int, positions: Tensor, neox: bool) -> list[Tensor]:
    """The cosines and sines, one for each element of a head."""
    tables = wide(rope_emb)[:, sequence % rope_emb.shape[1], positions]
    return list(torch.cat([tables, tables], -1) if neox else tables.repeat_interleave(2, -1))


def _block_multihead(
    qkv: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    seq_lens_encoder: Tensor,
    seq_lens_decoder: Tensor,
    seq_lens_this_time: Tensor,
    block_tables: Tensor,
    qkv_out_scale: Tensor,
    qkv_bias: Tensor,
    out_shift: Tensor,
    out_smooth: Tensor,
    rope_emb: Tensor,
    mask: Tensor,
    tgt_mask: Tensor,
    block_size: int,
    use_neox_style: bool,
    quant_round_type: int,
    quant_max_bound: float,
    quant_min_bound: float,
    out_scale: float,
    compute_dtype: str,
    observed: Any,
    # The offsets and maxima, which only repeat the lengths, and the caches' other forms.
    **rest: Any,
) -> list[Tensor]:
    if not key_cache.is_floating_point() or rest["pre_key_cache"] is not None:
        no_reference("quantised caches or prefix caches")
    _, kv_heads, rows, size = key_cache.shape
    demand(rows == block_size, "the caches' blocks must have block_size rows")
    tokens = affine(wide(qkv).clone(), qkv_out_scale, qkv_bias).reshape(len(qkv), -1, size)
    outputs = []
    for sequence, own in enumerate(tokens.split(seq_lens_this_time.flatten().tolist())):
        prompt = bool(seq_lens_encoder.flatten()[sequence])
        start = 0 if prompt else int(seq_lens_decoder.flatten()[sequence])
        positions = torch.arange(start + len(own))
        query, key, value = own.split([own.shape[1] - 2 * kv_heads, kv_heads, kv_heads], 1)
        if rope_emb is not None:
            cos, sin = _block_rotation(rope_emb, sequence, positions[start:], use_neox_style)
            query, key = (rotated(t, cos, sin, not use_neox_style) for t in (query, key))
        blocks, places = block_tables[sequence, positions // rows].long(), positions % rows
        key_cache[blocks[start:], :, places[start:]] = key.to(key_cache.dtype)
        value_cache[blocks[start:], :, places[start:]] = value.to(value_cache.dtype)
        given = mask if prompt else tgt_mask
        out = attend(
            query.transpose(0, 1),
            key_cache[blocks, :, places].transpose(0, 1),
            value_cache[blocks, :, places].transpose(0, 1),
            None if given is None else given[sequence, :, : len(own), : len(positions)],
            causal_view(len(own), len(positions), start) if given is None else None,
        )
        outputs.append(out.transpose(0, 1).flatten(1))
    if observed and observed[1] is not None and observed[1].shape == qkv.shape:
        # The kernel may use qkv as working space, and returns it.
        qkv.copy_(observed[1])
    out = shifted_and_smoothed(torch.cat(outputs), out_shift, out_smooth)
    quantisation = (out_scale, quant_round_type, quant_max_bound, quant_min_bound)
    out = finished(out, compute_type(qkv, compute_dtype), quantisation, observed)
    return [out, qkv, key_cache, value_cache]


def _new_tokens(qkv: Slot, block_tables: Slot) -> Array:
    """The tokens, shared evenly among the sequences."""
    batch = block_tables.shape[0]
    return np.diff(np.arange(batch + 1) * qkv.shape[0] // batch)


def _prompt_lengths(qkv: Slot, block_tables: Slot) -> Array:
    """With one token for each sequence, the call is a decoding step and has no prompts."""
    return _new_tokens(qkv, block_tables) * (qkv.shape[0] > block_tables.shape[0])


def _decoded_lengths(
    slot: Slot,
    qkv: Slot,
    block_tables: Slot,
    block_size: int,
    tgt_mask: Slot | None,
    rope_emb: Slot | None,
    pre_key_cache: Slot | None,
) -> Any:
    if _prompt_lengths(qkv, block_tables).any():
        return 0
    if tgt_mask:
        return tgt_mask.shape[-1] - 1
    room = block_tables.shape[1] * block_size - (pre_key_cache.shape[2] if pre_key_cache else 0)
    return slot.integers(1, min(room, rope_emb.shape[2]) if rope_emb else room)


def _token_starts(qkv: Slot, block_tables: Slot) -> Array:
    return np.concatenate([[0], np.cumsum(_new_tokens(qkv, block_tables))])


def _padding_before(qkv: Slot, block_tables: Slot, max_seq_len: int) -> Array:
    starts = _token_starts(qkv, block_tables)[:-1]
    return np.arange(len(starts)) * max_seq_len - starts


def _causal_mask(slot: Slot, pre_key_cache: Slot | None) -> Array:
    """A prompt's mask hides the future itself, whether or not the kernel does too."""
    prefix = pre_key_cache.shape[2] if pre_key_cache else 0
    return np.where(np.tri(slot.shape[-2], slot.shape[-1], prefix), slot.uniform(-2, 2), -1e4)


_CACHE_SCALES = {
    **dict.fromkeys(("cache_k_quant_scales", "cache_v_quant_scales"), Range(127, 127)),
    **dict.fromkeys(("cache_k_dequant_scales", "cache_v_dequant_scales"), Range(1 / 127, 1 / 127)),
}
_BLOCK_DOMAINS: dict[str, Any] = {
    "seq_lens_encoder": _prompt_lengths,
    "seq_lens_decoder": _decoded_lengths,
    "seq_lens_this_time": _new_tokens,
    "padding_offsets": lambda qkv, block_tables, max_seq_len: np.repeat(
        _padding_before(qkv, block_tables, max_seq_len), _new_tokens(qkv, block_tables)
    ),
    "cum_offsets": _padding_before,
    "cu_seqlens_q": _token_starts,
    "cu_seqlens_k": _token_starts,
    "block_tables": lambda slot, key_cache: np.resize(
        slot.permutation(key_cache.shape[0]), slot.shape
    ),
    "max_enc_len_this_time": lambda seq_lens_encoder: seq_lens_encoder.values.max(),
    "max_dec_len_this_time": lambda seq_lens_decoder: seq_lens_decoder.values.max(),
    "mask": _causal_mask,
    "tgt_mask": lambda slot: _past_mask(slot, slot.shape[-1] - 1),
    "qkv_out_scale": _DEQUANT_SCALE,
    **_CACHE_SCALES,
}

op(
    f"{FUSED}.block_multihead_attention",
    _block_multihead,
    # Dynamic quantisation writes the scales.
    mutates=["qkv", "key_cache", "value_cache", *_CACHE_SCALES],
    no_gradient=no_backward(
        "qkv key_cache value_cache pre_key_cache pre_value_cache qkv_out_scale qkv_bias out_shift"
        f" out_smooth rope_emb mask tgt_mask {' '.join(_CACHE_SCALES)}"
    ),
    example=";".join(
        f"f16[{tokens},256], f16[4,2,64,32], f16[4,2,64,32], i32[2], i32[2], i32[2], i32[{tokens}],"
        f" i32[2], i32[3], i32[3], i32[2,2], rope_emb=f32[2,1,128,1,16], max_seq_len={tokens // 2}"
        for tokens in (140, 2)
    ),
    legal="qkv: T[B * L, 4 * H * D]; key_cache, value_cache: T[2 * B, H, 64, D];"
    " seq_lens_encoder, seq_lens_decoder, seq_lens_this_time, cum_offsets: i32[B];"
    " padding_offsets: i32[B * L]; cu_seqlens_q, cu_seqlens_k: i32[B + 1];"
    " block_tables: i32[B, 2]; rope_emb: f32[2, 1, 128, 1, D / 2]; max_seq_len!: L;"
    " use_dynamic_cachekv_quant, quant_round_type: absent; B, H: 1..3; L: size(1, 128);"
    " D: 32 | 64; T: f16 | bf16",
    **_BLOCK_DOMAINS,
)
