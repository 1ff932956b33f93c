"""FlashAttention on packed tensors, and on sequences of different lengths."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._ops.common import Tensor, covers, demand, differs_from_docs
from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.fusion import attend, causal_view, hidden_dropout, wide
from opdiff._ops.positions import Positions
from opdiff._records.domains import Constant, Range, Slot
from opdiff._records.results import UNSPECIFIED

_PACKED = Range(-2, 2)


def _visible(queries: int, keys: int, causal: bool) -> Tensor:
    """The last query lines up with the last key."""
    return causal_view(queries, keys, keys - queries if causal else keys)


def _attend_packed(
    qkv: Tensor, causal: bool, scale: float | None, rate: float, training: bool
) -> Tensor:
    """From [..., length, groups + 2, heads, size] to [..., length, groups * heads, size]."""
    demand(qkv.shape[-3] >= 3, "qkv must hold queries, keys and values")
    parts = qkv[..., :-2, :, :].flatten(-3, -2), qkv[..., -2, :, :], qkv[..., -1, :, :]
    query, key, value = (part.transpose(-2, -3) for part in parts)
    visible = _visible(qkv.shape[-4], qkv.shape[-4], causal)
    dropout = partial(hidden_dropout, rate=rate, training=training, mode="upscale_in_train")
    return attend(query, key, value, None, visible, scale, dropout).transpose(-2, -3).to(qkv.dtype)


def _packed(
    qkv: Tensor, dropout: float, causal: bool, return_softmax: bool, training: bool
) -> list[Tensor]:
    demand(qkv.ndim == 5, "qkv must have five axes")
    out = _attend_packed(qkv, causal, None, dropout, training)
    return [out, UNSPECIFIED if return_softmax else None]


op(
    "F.flash_attn_qkvpacked",
    _packed,
    qkv=_PACKED,
    output_elements=lambda qkv: qkv.size / max(qkv.shape[-1], 1) * qkv.shape[1],
    example="f32[2,5,3,2,8]; f32[1,6,3,2,8], causal=True",
    legal="qkv: T[1..3, size(1, 130), 3..5, 1..3, 8 * (1..8)]; T: Float",
)


def _spans(starts: Tensor, longest: int) -> list[tuple[int, int]]:
    spans = list(pairwise(starts.tolist()))
    demand(all(0 <= end - start <= longest for start, end in spans), "a sequence is too long")
    return spans


def _packed_sequences(
    qkv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float,
    causal: bool,
    return_softmax: bool,
    varlen_padded: bool,
    training: bool,
) -> list[Tensor]:
    demand(qkv.ndim == 4, "qkv must have four axes")
    alike = torch.equal(cu_seqlens_q, cu_seqlens_k) and max_seqlen_q == max_seqlen_k
    covers(alike, "how one tensor holds queries and keys of different lengths is not documented")
    out = qkv.new_zeros(len(qkv), (qkv.shape[1] - 2) * qkv.shape[2], qkv.shape[3])
    for number, (start, end) in enumerate(_spans(cu_seqlens_q, max_seqlen_q)):
        first = number * max_seqlen_q if varlen_padded else start
        demand(first + end - start <= len(qkv), "a sequence ends after qkv")
        rows = slice(first, first + end - start)
        out[rows] = _attend_packed(qkv[rows], causal, scale, dropout, training)
    return [out, UNSPECIFIED if return_softmax else None]


def _starts(slot: Slot, total: int, longest: int) -> Array:
    """Of sequences that share `total` rows, as unevenly as `longest` allows."""
    count = slot.size - 1
    slack = max(min(longest + -total // count, total // count - 1), 0) // 2
    starts = np.arange(slot.size) * total // count
    starts[1:-1] += slot.integers(-slack, slack + 1, (count - 1,))
    return starts


def _packed_starts(slot: Slot, qkv: Slot, max_seqlen_q: int, varlen_padded: bool) -> Array:
    if not varlen_padded:
        return _starts(slot, qkv.shape[0], max_seqlen_q)
    return np.cumsum(slot.integers(1, max_seqlen_q + 1) * (np.arange(slot.size) > 0))


op(
    "F.flash_attn_varlen_qkvpacked",
    _packed_sequences,
    qkv=_PACKED,
    cu_seqlens_q=Positions(_packed_starts),
    cu_seqlens_k=Positions(lambda cu_seqlens_q: cu_seqlens_q.values),
    output_elements=lambda qkv, max_seqlen_k: qkv.size / max(qkv.shape[-1], 1) * max_seqlen_k,
    example="f16[12,3,2,16], i32[3], i32[3], 6, 6, 0.25;"
    "f16[15,4,2,16], i32[4], i32[4], 9, 9, 0.25, causal=True, varlen_padded=False",
    legal="B: 1..3; L: size(1, 130); max_seqlen_q, max_seqlen_k: L;"
    " cu_seqlens_q, cu_seqlens_k: i32[B + 1]; scale: 0.1..1.0;"
    " qkv: T[B * L if varlen_padded else B..B * L, 3..5, 1..3, 8 * (1..8)]; T: f16 | bf16",
)


def _sequences(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    softmax_scale: float | None,
    causal: bool,
    window_size: Any,
    softcap: float,
    # These three only divide the work.
    num_splits: int,
    pack_gqa: bool | None,
    sm_margin: int,
) -> list[Tensor]:
    demand(len(cu_seqlens_q) == len(cu_seqlens_k), "queries and keys differ in their sequences")
    demand(query.shape[1] % key.shape[1] == 0, "the heads do not divide into groups")
    scale = query.shape[2] ** -0.5 if softmax_scale is None else softmax_scale
    q, k, v = (
        wide(x).repeat_interleave(query.shape[1] // x.shape[1], 1).transpose(0, 1)
        for x in (query, key, value)
    )
    outs, sums = [], []
    spans = _spans(cu_seqlens_q, max_seqlen_q), _spans(cu_seqlens_k, max_seqlen_k)
    for (start, end), (first, last) in zip(*spans, strict=True):
        scores = q[:, start:end] @ k[:, first:last].mT * scale
        scores = softcap * torch.tanh(scores / softcap) if softcap else scores
        visible, (before, after) = _visible(end - start, last - first, causal), window_size
        diagonal = (last - first) - (end - start)
        visible = visible if before < 0 else visible.triu(diagonal - before)
        visible = visible if after < 0 else visible.tril(diagonal + after)
        sees = visible.any(-1, keepdim=True)
        weights = scores.where(visible | ~sees, -torch.inf).softmax(-1) * sees
        outs.append(weights @ v[:, first:last])
        sums.append(scores.detach().where(visible, -torch.inf).logsumexp(-1))
    differs_from_docs("the second result is the logarithm of the softmax's denominators")
    # Releases of FlashAttention differ in what they give for a query that sees no key.
    logarithms = torch.cat(sums, 1)
    out = torch.cat(outs, 1).transpose(0, 1).to(query.dtype)
    return [out, UNSPECIFIED if logarithms.isneginf().any() else logarithms]


op(
    "F.flash_attention_v3_varlen",
    _sequences,
    query=Range(-4, 4),
    cu_seqlens_q=Positions(
        lambda slot, query, max_seqlen_q: _starts(slot, query.shape[0], max_seqlen_q)
    ),
    cu_seqlens_k=Positions(
        lambda slot, key, max_seqlen_k: _starts(slot, key.shape[0], max_seqlen_k)
    ),
    seqused_q=Constant(1),
    seqused_k=Constant(1),
    output_elements=lambda query, max_seqlen_k: query.size / max(query.shape[2], 1) * max_seqlen_k,
    example="bf16[10,4,64], bf16[14,2,64], bf16[14,2,64], i32[3], i32[3], 7, 9, causal=True",
    legal="B, H: 1..3; D: 64 | 128; max_seqlen_q, max_seqlen_k: size(1, 130);"
    " query: T[B..B * max_seqlen_q, H * (1..2), D]; K: B..B * max_seqlen_k;"
    " key, value: T[K, H, D]; cu_seqlens_q, cu_seqlens_k: i32[B + 1];"
    " softmax_scale: 0.1..0.5; softcap: 0.0 | 5.0; window_size: (-1..9, -1..9);"
    " T: f16 | bf16",
)
