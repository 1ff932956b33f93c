"""A mixture of experts' gate: tokens queue for their best experts, which have limited room.

Paddle documents little more than these operators' parameters. The order of the queues and the
layout of the results are those that its unit tests and its models rely on.
"""

from typing import Any

import torch
from torch.nn import functional

from opdiff._ops.common import (
    PROBABILITY,
    Tensor,
    covers,
    demand,
    differs_from_docs,
    no_backward,
    only_finite,
)
from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.fusion import FUSED, wide
from opdiff._ops.positions import Positions
from opdiff._ops.quantisation import in_float8
from opdiff._records.domains import Index, Range, Slot, Whole


def _queue_places(experts: Tensor, count: int, by_choice: bool) -> Tensor:
    """How many stand before each of a token's choices. `by_choice`: all first choices go first."""
    if by_choice:
        return _queue_places(experts.T, count, False).T
    arrivals = functional.one_hot(experts.flatten(), count).cumsum(0)
    return arrivals.gather(1, experts.reshape(-1, 1)).reshape(experts.shape) - 1


def _seated(x: Tensor, rows: Tensor, kept: Tensor, count: int) -> Tensor:
    return x.new_zeros(count, x.shape[1]).index_put((rows[kept],), x[kept.nonzero()[:, 0]])


def _dispatch(
    x: Tensor, gate_logits: Tensor, corr_bias: Tensor, k: int, capacity: int, use_pad: bool
) -> list[Tensor]:
    covers(x.ndim == gate_logits.ndim == 2, "only matrices of tokens have a known layout")
    tokens, count = gate_logits.shape
    demand(len(x) == tokens, "there must be a row of the gate for each token")
    demand(0 < k <= count, "there are not k experts to choose")
    only_finite(gate_logits=gate_logits, corr_bias=corr_bias)
    scores = gate_logits if corr_bias is None else gate_logits + corr_bias
    experts = scores.argsort(dim=1, descending=True, stable=True)[:, :k]
    places = _queue_places(experts, count, by_choice=use_pad)
    sizes = experts.flatten().bincount(minlength=count)
    kept = places < capacity
    rows = places + (experts * capacity if use_pad else (sizes.cumsum(0) - sizes)[experts])
    return [
        _seated(x, rows, kept, count * capacity if use_pad else tokens * k),
        gate_logits.gather(1, experts).where(kept, 0),
        (rows * kept).T.int(),
        sizes.cumsum(0),
        experts.int(),
    ]


def _dispatch_by_stage(
    x: Tensor, gate_logits: Tensor, corr_bias: Tensor, k: int, capacity: int, world_size: int
) -> list[Tensor]:
    """Each rank's first expert, then each rank's second, and so on."""
    y, *rest = _dispatch(x, gate_logits, corr_bias, k, capacity, True)
    local, left_over = divmod(gate_logits.shape[1], world_size)
    demand(not left_over, "the experts do not divide among the ranks")
    by_rank = y.reshape(world_size, local, capacity, x.shape[1])
    return [by_rank.transpose(0, 1).flatten(1, 2), *rest]


def _dispatch_in_float8(
    x: Tensor,
    gate_logits: Tensor,
    corr_bias: Tensor,
    k: int,
    capacity: int,
    use_pad: bool,
    use_pow2_scale: bool,
) -> list[Tensor]:
    y, *rest = _dispatch(x.detach(), gate_logits, corr_bias, k, capacity, use_pad)
    return [*in_float8(y, 1, use_pow2_scale), *rest]


_GATE: dict[str, Any] = {
    "gate_logits": PROBABILITY,
    "corr_bias": Range(0, 0.3),
    "output_elements": lambda x, gate_logits, k, capacity: (
        max(gate_logits.shape[-1] * capacity, x.shape[0] * k) * x.shape[-1]
    ),
}
_STEERS = {"corr_bias": "it only steers the choice"}
op(
    f"{FUSED}.moe_gate_dispatch",
    _dispatch,
    no_gradient=_STEERS,
    example="f32[6,8], f32[6,4], f32[4], 2, 3, True; f32[6,8], f32[6,4], None, 2, 6, False",
    legal="x: T[S, size(1)]; gate_logits: f32[S, E]; corr_bias: None | f32[E];"
    " S, E: size(1, 70); k: 1..min(E, 4); capacity: 1..S; T: Float; use_pad: Flag",
    **_GATE,
)
op(
    f"{FUSED}.moe_gate_dispatch_permute",
    _dispatch_by_stage,
    no_gradient=_STEERS,
    example="f32[6,8], f32[6,6], None, 2, 2, 2",
    legal="x: T[S, size(1)]; gate_logits: f32[S, E]; corr_bias: None | f32[E];"
    " S, E: size(1, 70); k: 1..min(E, 4); capacity: 1..S; T: Float;"
    " world_size: divisor(E); S * k % 2 == 0",
    **_GATE,
)
op(
    f"{FUSED}.moe_gate_dispatch_and_quant",
    _dispatch_in_float8,
    no_gradient=no_backward("x gate_logits corr_bias"),
    example="bf16[6,256], f32[6,4], None, 2, 3, True, True",
    legal="x: bf16[S, 128 * (1..3)]; gate_logits: f32[S, E]; corr_bias: None | f32[E];"
    " S, E: size(1, 70); k: 1..min(E, 4); capacity: 1..S; use_pad, use_pow2_scale: Flag",
    **_GATE,
)


def _dispatch_to_some(
    x: Tensor,
    combine_weights: Tensor,
    expert_id: Tensor,
    k: int,
    capacity: int,
    num_experts: int,
    use_pad: bool,
    expert_start_index: int,
    expert_end_index: int,
    reverse_token_drop: bool,
) -> list[Tensor]:
    """The choices are made, and only some experts are here. Rows keep the tokens' order."""
    demand(expert_id.shape == combine_weights.shape == (len(x), k), "each token needs k choices")
    covers(not (use_pad and reverse_token_drop), "dropping from the front of padded queues")
    experts = expert_id.long()
    sizes = experts.flatten().bincount(minlength=num_experts)
    places = _queue_places(experts, num_experts, by_choice=True)
    places = sizes[experts] - 1 - places if reverse_token_drop else places
    here = (experts >= expert_start_index) & (experts < expert_end_index)
    kept = here & (places < capacity)
    covers(use_pad or kept.any(), "the result for no token at all is not known")
    seats = _queue_places(experts.where(kept, num_experts), num_experts + 1, by_choice=False)
    taken = experts[here if use_pad else kept].bincount(minlength=num_experts)
    if use_pad:
        rows = seats + (experts - expert_start_index) * capacity
        count = (expert_end_index - expert_start_index) * capacity
    else:
        rows, count = seats + (taken.cumsum(0) - taken)[experts], int(taken.sum())
    tokens = torch.full((count,), len(x)).index_put((rows[kept],), kept.nonzero()[:, 0])
    weights, scatter_index = combine_weights.where(kept, 0), (rows * kept).T.int()
    return [_seated(x, rows, kept, count), weights, scatter_index, tokens.int(), sizes, taken]


def _choices(slot: Slot, num_experts: int) -> Any:
    tokens, k = slot.shape
    return slot.uniform(shape=(tokens, num_experts)).argsort(kind="stable")[:, :k]


op(
    f"{FUSED}.moe_gate_dispatch_partial_nosoftmaxtopk",
    _dispatch_to_some,
    combine_weights=PROBABILITY,
    expert_id=Positions(_choices),
    output_elements=lambda x, num_experts, capacity: num_experts * capacity * x.shape[-1],
    example="f32[6,8], f32[6,2], i32[6,2], 2, 2, 4, True, 1, 3, False;"
    "f32[6,8], f32[6,2], i32[6,2], 2, 2, 4, False, 1, 4, True",
    legal="S, num_experts: size(1, 33); k: 1..min(num_experts, 4); x: T[S, size(1)];"
    " combine_weights: f32[S, k]; expert_id: i32[S, k]; capacity: 1..S; use_pad: Flag;"
    " expert_start_index: 0..num_experts - 1;"
    " expert_end_index: expert_start_index + 1..num_experts;"
    " reverse_token_drop: False if use_pad else Flag; T: Float",
)


def _combine(x: Tensor, combine_weights: Tensor, scatter_index: Tensor) -> Tensor:
    covers(scatter_index.shape == combine_weights.shape, "each weight needs an index in its place")
    differs_from_docs("scatter_index has the shape of the weights, not its transpose")
    return (wide(x)[scatter_index.long()] * wide(combine_weights)[..., None]).sum(1).to(x.dtype)


op(
    f"{FUSED}.moe_combine",
    _combine,
    combine_weights=PROBABILITY,
    # As a dispatch leaves them: each row belongs to one token.
    scatter_index=Index("x", distinct=True),
    output_elements=lambda x, scatter_index: scatter_index.size * x.shape[-1],
    example="f32[12,8], f32[5,2], i32[5,2]",
    legal="S: size(1); K: 1..4; x: T[S * K + (0..9), size(1)]; combine_weights: T[S, K];"
    " scatter_index: i32[S, K]; T: Float",
)


def _balancing_loss(
    gate_prob: Tensor,
    dispatch_mask: Tensor,
    tokens_mask: Tensor,
    dispatch_tokens_mask: Tensor,
    num_experts: int,
    use_group: bool,
    moe_k: int,
    clip_min: float,
) -> list[Tensor]:
    """Each expert's share of the tokens times its mean probability: Switch Transformer's loss."""
    probabilities = wide(gate_prob)
    masks = [
        wide(mask).detach() for mask in (dispatch_tokens_mask, tokens_mask) if mask is not None
    ]
    tokens = masks[0].sum() if masks else probabilities.new_tensor(gate_prob.numel() / num_experts)
    length = tokens.clamp(min=clip_min)
    shares = wide(torch.atleast_2d(dispatch_mask)).sum(0) / length
    loss = (
        (probabilities.sum(0) / length * shares).sum() * num_experts / (moe_k if use_group else 1)
    )
    if len(masks) == 2 and len(masks[0]) != len(gate_prob):
        # The value is scaled to all ranks' tokens, and the gradient is not.
        loss = loss + (tokens / masks[1].sum().clamp(min=clip_min) - 1) * loss.detach()
    return [result.to(gate_prob.dtype) for result in (loss, length, shares)]


op(
    f"{FUSED}.cal_aux_loss",
    _balancing_loss,
    gate_prob=PROBABILITY,
    dispatch_mask=Whole(0, 3),
    tokens_mask=Whole(0, 1),
    no_gradient={"tokens_mask": "it is a mask"},
    example="f32[8,4], i64[4], None, None, 4, False, 2, 1e-6;"
    "f32[8,4], i64[8,4], f32[8], b[16], 4, True, 2, 1e-6",
    legal="S: size(1); num_experts: 2..16; gate_prob: T[S, num_experts];"
    " dispatch_mask: i64[num_experts] | i64[S, num_experts]; tokens_mask: None | T[S];"
    " dispatch_tokens_mask: None | b[S] | b[2 * S]; use_group: Flag; moe_k: 1..4;"
    " clip_min: 1e-6; T: Float",
)


def _with_modalities(
    expert_id: Tensor,
    num_expert_per_modality: int,
    group_size: int,
    modality_offset: int,
    is_group_expert: bool,
) -> Tensor:
    """Every rank holds its experts of two modalities side by side."""
    demand(expert_id.ndim == 2, "expert_id must be a matrix")
    ids = expert_id + torch.arange(expert_id.shape[1]) * group_size * is_group_expert
    if num_expert_per_modality > 0:
        ids = ids + (ids // num_expert_per_modality + modality_offset) * num_expert_per_modality
    return ids.to(expert_id.dtype)


op(
    f"{FUSED}.expand_modality_expert_id",
    _with_modalities,
    expert_id=Positions(lambda: Whole(0, 15)),
    example="i32[6,2], 4, 16, 1, True",
    legal="expert_id: I[size(1), 1..4]; num_expert_per_modality: 0..8; group_size: 16;"
    " modality_offset: 0..1; is_group_expert: Flag",
)


def _origins(
    expert_num_global_tensor: Tensor, expert_num_global: list[int], num_local_experts: int
) -> list[Tensor]:
    counts = expert_num_global_tensor
    demand(counts.tolist() == list(expert_num_global), "the tensor and the list differ")
    experts = torch.arange(len(counts)).repeat_interleave(counts).int()
    return [experts // num_local_experts, experts % num_local_experts]


op(
    f"{FUSED}.build_src_rank_and_local_expert_id",
    _origins,
    expert_num_global_tensor=Positions(lambda expert_num_global: expert_num_global),
    output_elements=lambda expert_num_global: sum(expert_num_global),
    example="i64[6], [2,0,3,1,4,1], 3",
    legal="num_local_experts: 1..4; expert_num_global: many(0..9, num_local_experts * (1..9));"
    " expert_num_global_tensor: i64[len(expert_num_global)]",
)


def _counts(x: Tensor, low: int, high: int, dtype: Any) -> Tensor:
    demand(low <= high, "the range ends before it starts")
    inside = x[(x >= low) & (x < high)].long()
    return (inside - low).bincount(minlength=high - low).to(dtype or x.dtype)


op(
    f"{FUSED}.int_bincount",
    _counts,
    x=lambda low, high: Whole(low, high),
    output_elements=lambda low, high: high - low,
    example='i32[40], 2, 9, "int64"',
    legal='x: I[N]; low: 0..9; high: low + size(1, 130); dtype!: "int32" | "int64"',
)
