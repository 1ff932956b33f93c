"""Moving tokens to and from the experts of a mixture."""

from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._ops.common import POSITIVE, PROBABILITY, Tensor, demand, differs_from_docs, no_backward
from opdiff._ops.fusion import wide
from opdiff._records.domains import Slot
from opdiff._records.record import op
from opdiff._records.results import UNSPECIFIED


def _padded(tokens_per_expert: list[int], padding_alignment: int) -> list[int]:
    return [count + -count % padding_alignment for count in tokens_per_expert]


def _permute(
    hidden_states: Tensor,
    scale: Tensor,
    expert_routemap_topk: Tensor,
    expert_prob_topk: Tensor,
    num_experts: int,
    tokens_per_expert: list[int],
    padding_alignment: int,
    do_gather: bool,
    using_ue8m0_scale: bool = False,
    return_expert_indices: bool = False,
) -> list[Tensor]:
    routed = expert_routemap_topk[:, :, None] == torch.arange(num_experts)
    chosen = routed.any(1)
    demand(chosen.sum(0).tolist() == list(tokens_per_expert), "the counts contradict the routes")
    sizes = torch.tensor(_padded(tokens_per_expert, padding_alignment))
    row_map = torch.where(chosen, sizes.cumsum(0) - sizes + chosen.cumsum(0) - 1, -1)
    tokens, experts = chosen.nonzero(as_tuple=True)

    def placed(values: Tensor, padding: int = 0) -> Tensor:
        out = torch.full((int(sizes.sum()), *values.shape[1:]), padding, dtype=values.dtype)
        out[row_map[tokens, experts]] = values
        return out

    differs_from_docs("as in the docs' example, padding counts rows and probabilities are a vector")
    probabilities = expert_prob_topk[tokens, routed.int().argmax(1)[tokens, experts]]
    return [
        placed(hidden_states[tokens]) if do_gather else UNSPECIFIED,
        row_map.int(),
        placed(probabilities),
        placed(scale[tokens]) if do_gather and scale is not None else UNSPECIFIED,
        *([placed(experts.int(), -1)] if return_expert_indices else []),
    ]


def _routes_with_counts(slot: Slot, tokens_per_expert: list[int]) -> Array:
    """Dealt out to the tokens in turn, so that none gets an expert twice."""
    tokens, choices = slot.shape
    experts = np.repeat(np.arange(len(tokens_per_expert)), tokens_per_expert)
    routes = np.pad(experts, (0, slot.size - len(experts)), constant_values=-1)
    routes = routes.reshape(choices, tokens).T[slot.permutation(tokens)]
    return np.take_along_axis(routes, np.argsort(slot.uniform(), kind="stable"), 1)


op(
    "F.moe_permute",
    _permute,
    scale=POSITIVE,
    expert_routemap_topk=_routes_with_counts,
    expert_prob_topk=PROBABILITY,
    no_gradient=no_backward("hidden_states scale expert_prob_topk"),
    output_elements=lambda hidden_states, tokens_per_expert, padding_alignment: (
        sum(_padded(tokens_per_expert, padding_alignment)) * hidden_states.shape[1]
    ),
    example="bf16[6,128], None, i32[6,2], f32[6,2], 3, [4,1,5], 4;"
    "f8[6,128], f32[6,1], i32[6,2], f32[6,2], 3, [4,1,5], 4",
    legal="hidden_states: bf16[N, 128 * (1..3)]; scale: None; expert_routemap_topk: i32[N, K];"
    " expert_prob_topk: f32[N, K]; num_experts: K..6;"
    " tokens_per_expert: many(0..N * K / num_experts, num_experts);"
    " padding_alignment: 1 | 4 | 128; using_ue8m0_scale: absent; N: size(1, 257); K: 1..3",
)


def _unpermute(
    hidden_states_unzipped: Tensor,
    zipped_expertwise_rowmap: Tensor,
    expert_routemap_topk: Tensor,
    token_prob_unzipped: Tensor,
    total_zipped_tokens: int,
    num_experts: int,
    using_mix_precision: bool,
    using_weighted_combine: bool = False,
) -> list[Tensor]:
    row_map, routes = zipped_expertwise_rowmap.long(), expert_routemap_topk.long()
    demand(row_map.shape == (total_zipped_tokens, num_experts), "the row map has another shape")
    probabilities = token_prob_unzipped.flatten()
    rows = wide(hidden_states_unzipped) if using_mix_precision else hidden_states_unzipped
    if using_weighted_combine:
        rows = (rows * probabilities[:, None]).to(rows.dtype)
    total = rows.new_zeros(total_zipped_tokens, rows.shape[1])
    for column in row_map.unbind(1):
        total[column >= 0] += rows[column[column >= 0]]
    chosen = probabilities[row_map.gather(1, routes.clamp(min=0))]
    return [total.to(hidden_states_unzipped.dtype), chosen.where(routes >= 0, 0)]


def _routes(slot: Slot, num_experts: int) -> Array:
    """Distinct experts for each token, with some choices left empty."""
    tokens, choices = slot.shape
    order = np.argsort(slot.uniform(shape=(tokens, max(choices, num_experts))), kind="stable")
    routes = order[:, :choices]
    return np.where((routes < num_experts) & (slot.uniform() < 0.8), routes, -1)


def _row_map(slot: Slot, expert_routemap_topk: Slot, hidden_states_unzipped: Slot) -> Any:
    chosen = (expert_routemap_topk.values[:, :, None] == np.arange(slot.shape[1])).any(1)
    row_map = np.full(slot.shape, -1)
    row_map[chosen] = np.resize(slot.permutation(hidden_states_unzipped.shape[0]), chosen.sum())
    return row_map


op(
    "F.moe_unpermute",
    _unpermute,
    zipped_expertwise_rowmap=_row_map,
    expert_routemap_topk=_routes,
    token_prob_unzipped=PROBABILITY,
    no_gradient=no_backward("hidden_states_unzipped token_prob_unzipped"),
    example="bf16[16,128], i32[6,4], i32[6,2], f32[16], 6, 4",
    legal="hidden_states_unzipped: bf16[N * K, 128 * (1..3)];"
    " zipped_expertwise_rowmap: i32[N, num_experts]; expert_routemap_topk: i32[N, K];"
    " token_prob_unzipped: f32[N * K]; total_zipped_tokens: N; num_experts: K..6;"
    " N: size(1, 257); K: 1..3",
)
