"""PyTorch's attention, which may drop some of its weights.

The result does not show which. So the subject is called again with the same draws, and with
one-hot values that copy the weights into the result. The reference takes over the mask that this
reveals, and the mask is tested as a sample.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from opdiff._frameworks.torch.aten import SignatureOf
from opdiff._ops.common import Tensor, covers, demand
from opdiff._ops.draws import Draws, unit_uniform
from opdiff._ops.fusion import causal_view, wide
from opdiff._ops.torch_common import since_edition_2
from opdiff._ops.torch_random_layers import reseed
from opdiff._records.domains import Range, Slot

_SCORES = Range(-2, 2)


def _weights(query: Tensor, key: Tensor, bias: Any, scale: float | None) -> Tensor:
    """A query that sees no key gets zeros."""
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    scores = wide(query) @ wide(key).mT * scale
    shape = torch.broadcast_shapes(scores.shape, bias.shape)
    covers(shape == scores.shape, "the mask is larger than the scores")
    covers(not scores.isinf().any(), "a kernel may hide an infinite score, or add the mask to it")
    scores = scores + bias
    blind = (scores == -math.inf).all(-1, keepdim=True)
    return scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)


def _bias(mask: Tensor, hiding: bool) -> Tensor:
    """What to add to the scores. `hiding` is the boolean that hides a key."""
    if mask is None:
        return torch.zeros(())
    demand(mask.dtype is torch.bool or mask.is_floating_point(), "a mask is boolean, or floats")
    return wide(mask) if mask.is_floating_point() else torch.where(mask == hiding, -math.inf, 0.0)


def _kept(shape: Any, p: float, seen: Any) -> Tensor:
    demand(0 <= p <= 1, "dropout_p must be in [0, 1]")
    if p in (0, 1):
        return torch.tensor(not p)
    return seen if torch.is_tensor(seen) and seen.shape == shape else unit_uniform(shape) >= p


def _dropped(weights: Tensor, kept: Tensor, p: float) -> Tensor:
    return weights * kept / (1 - p if p < 1 else 1) if p else weights


def _revealed(attend: Callable[[Tensor], Tensor], like: Tensor) -> Tensor:
    """The weights that are not dropped. `attend` takes values with the shape of `like`."""
    keys, size = like.shape[-2:]
    rows, columns = (torch.arange(count, device=like.device) for count in (keys, size))
    parts = []
    for first in range(0, keys, size):
        one_hot = _zeros(like)
        one_hot.detach().copy_(rows[:, None] == first + columns)
        reseed(like)
        parts.append(attend(one_hot).detach() != 0)
    return torch.cat(parts, -1)[..., :keys]


def _zeros(like: Tensor) -> Tensor:
    """PyTorch chooses its kernel by layout, and by the gradients that are needed."""
    return torch.zeros_like(like).requires_grad_(like.requires_grad)


def _mask_draws(kept: Tensor, causal: bool) -> Draws:
    """Steps along every axis, since heads or rows could share their draws."""
    queries, keys = kept.shape[-2:]
    visible = causal_view(queries, keys, 0 if causal else keys).expand(kept.shape)
    found = {"the mask": kept[visible]}
    for axis in range(kept.ndim):
        rows, known = kept.movedim(axis, 0).to(torch.int8), visible.movedim(axis, 0)
        steps = rows[1::2] - rows[:-1:2]
        found[f"steps of the mask along axis {axis}"] = steps[known[1::2] & known[:-1:2]]
    return found


def _hides_mask(p: float, query: Tensor, value: Tensor) -> bool:
    return bool(0 < p < 1 and query.numel() and value.numel())


def _call_dot_product(
    function: Any, positional: list[Any], keywords: dict[str, Any], **given: Any
) -> Any:
    query, value, mask = given["query"], given["value"], given["attn_mask"]
    if not _hides_mask(given["dropout_p"], query, value):
        return function(*positional, **keywords)
    reseed(query)
    result = function(*positional, **keywords)
    # Equal weights, so that none underflows.
    if mask is not None:
        mask = _zeros(mask) if mask.is_floating_point() else torch.ones_like(mask)
    given |= {"query": _zeros(query), "attn_mask": mask}
    return [result, _revealed(lambda one_hot: function(**given | {"value": one_hot}), value)]


def _dot_product_weights(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool = False,
) -> tuple[Tensor, Tensor]:
    """And the values, with a head for each of the query's."""
    demand(min(query.ndim, key.ndim, value.ndim) >= 2, "an operand has fewer than two axes")
    demand(not is_causal or attn_mask is None, "is_causal excludes attn_mask")
    covers(query.dtype is key.dtype is value.dtype, "the operands differ in dtype")
    covers(query.is_floating_point(), "only floats are documented")
    legal = (torch.bool, torch.float32, query.dtype)
    covers(attn_mask is None or attn_mask.dtype in legal, "the mask has another dtype")
    if enable_gqa:
        heads = query.shape[-3]
        demand(not heads % key.shape[-3] + heads % value.shape[-3], "the heads form no groups")
        key, value = (x.repeat_interleave(heads // x.shape[-3], -3) for x in (key, value))
    mask = causal_view(query.shape[-2], key.shape[-2]) if is_causal else attn_mask
    return _weights(query, key, _bias(mask, hiding=False), scale), wide(value)


def _dot_product(query: Tensor, dropout_p: float, observed: Any, **rest: Any) -> Any:
    weights, value = _dot_product_weights(query, **rest)
    shape = (*torch.broadcast_shapes(weights.shape[:-2], value.shape[:-2]), *weights.shape[-2:])
    covers(shape == weights.shape or not dropout_p, "several values share one draw")
    kept = _kept(shape, dropout_p, observed[1] if isinstance(observed, list) else None)
    result = (_dropped(weights, kept, dropout_p) @ value).to(query.dtype)
    return [result, kept] if _hides_mask(dropout_p, query, value) else result


def _dot_product_mask(slot: Slot) -> Any:
    """Every query sees the first key."""
    if slot.is_inexact or not slot.ndim:
        return _SCORES
    return (slot.uniform() < 0.7) | (np.arange(slot.shape[-1]) == 0)


_QKV = "f32[2,4,30,8], f32[2,4,40,8], f32[2,4,40,8]"
_DOT_PRODUCT: dict[str, Any] = {
    "query": _SCORES,
    "attn_mask": _dot_product_mask,
    "output_elements": lambda query, key: math.prod(query.shape[:-1]) * key.shape[-2],
    "random_if": lambda dropout_p: dropout_p,
}


since_edition_2(
    "torch.F.scaled_dot_product_attention",
    _dot_product,
    signature=SignatureOf("scaled_dot_product_attention"),
    invoke=_call_dot_product,
    invoke_if=lambda dropout_p: dropout_p,
    random=lambda result, is_causal: (
        _mask_draws(result[1], is_causal) if isinstance(result, list) else {}
    ),
    example=f"{_QKV}, f32[30,40]; {_QKV}, dropout_p=0.3, is_causal=True",
    **_DOT_PRODUCT,
)


def _by_mathematics(
    query: Tensor, dropout_p: float, dropout_mask: Tensor, observed: Any, **rest: Any
) -> list[Tensor]:
    """It returns its weights, which show the mask."""
    covers(dropout_mask is None, "dropout_mask is for PyTorch's own tests")
    mask = rest["attn_mask"]
    covers(mask is None or mask.is_floating_point(), "the caller should have made the mask floats")
    weights, value = _dot_product_weights(query, **rest)
    kept = _kept(weights.shape, dropout_p, observed and observed[1] != 0)
    weights = _dropped(weights, kept, dropout_p)
    return [(weights @ value).to(query.dtype), weights.to(query.dtype)]


since_edition_2(
    "torch._scaled_dot_product_attention_math",
    _by_mathematics,
    signature=SignatureOf("_scaled_dot_product_attention_math"),
    random=lambda result, dropout_p, is_causal: (
        _mask_draws(result[1] != 0, is_causal) if 0 < dropout_p < 1 else {}
    ),
    example=f"{_QKV}, dropout_p=0.3",
    **_DOT_PRODUCT,
)


def _heads(x: Tensor, count: int) -> Tensor:
    """From [length, batch, features] to [batch, heads, length, size]."""
    return x.unflatten(-1, (count, x.shape[-1] // count)).permute(1, 2, 0, 3)


def _batched(x: Tensor) -> Tensor:
    return x if x.ndim == 3 else x[:, None]


def _rate(dropout_p: float, training: bool) -> float:
    return dropout_p if training else 0


def _call_multi_head(
    function: Any, positional: list[Any], keywords: dict[str, Any], **given: Any
) -> Any:
    query, heads = given["query"], given["num_heads"]
    if not _hides_mask(_rate(given["dropout_p"], given["training"]), query, given["value"]):
        return function(*positional, **keywords)
    reseed(query)
    result = function(*positional, **keywords)
    keys = len(given["key"]) if given["static_k"] is None else given["static_k"].shape[1]
    keys += (given["bias_k"] is not None) + given["add_zero_attn"]
    # The projected keys and values are replaced, and the last projection changes nothing.
    for name, axis in (("key", 0), ("value", 0), ("attn_mask", -1), ("key_padding_mask", -1)):
        if given[name] is not None:
            shape = list(given[name].shape)
            shape[axis] = keys
            given[name] = given[name].new_zeros(shape).requires_grad_(given[name].requires_grad)
    batch, features = _batched(query).shape[1:]
    static = query.new_zeros(batch * heads, keys, features // heads)
    identity = torch.eye(features, dtype=query.dtype, device=query.device)
    given |= dict.fromkeys(("bias_k", "bias_v", "out_proj_bias"))
    given |= {"static_k": static, "add_zero_attn": False, "out_proj_weight": identity}

    def attend(one_hot: Tensor) -> Tensor:
        return _heads(_batched(function(**given | {"static_v": one_hot})[0]), heads)

    return [result, _revealed(attend, static)]


def _projected(a: Any, place: int) -> Tensor:
    """The query (0), keys (1) or values (2), by head."""
    x = wide(_batched(a[("query", "key", "value")[place]]))
    if a["use_separate_proj_weight"]:
        weight = a[f"{'qkv'[place]}_proj_weight"]
    else:
        weight = a["in_proj_weight"].chunk(3)[place]
    x = x @ wide(weight).T
    x = x if a["in_proj_bias"] is None else x + wide(a["in_proj_bias"].chunk(3)[place])
    if not place:
        return _heads(x, a["num_heads"])
    extra, static = a[f"bias_{'qkv'[place]}"], a[f"static_{'qkv'[place]}"]
    covers(extra is None or static is None, "a static key or value takes no bias")
    x = x if extra is None else torch.cat([x, wide(extra).expand(1, *x.shape[1:])])
    x = (
        _heads(x, a["num_heads"])
        if static is None
        else wide(static).unflatten(0, (-1, a["num_heads"]))
    )
    return functional.pad(x, (0, 0, 0, a["add_zero_attn"]))


def _multi_head(observed: Any, **a: Any) -> Any:
    query, heads, mask, padding = a["query"], a["num_heads"], a["attn_mask"], a["key_padding_mask"]
    demand(query.ndim == a["key"].ndim == a["value"].ndim in (2, 3), "the ranks must be 2, or 3")
    demand(query.shape[-1] == a["embed_dim_to_check"], "the embedding has another size")
    demand(query.shape[-1] % heads == 0, "the heads must divide the embedding")
    demand(a["key"].shape[:-1] == a["value"].shape[:-1], "keys and values differ in number")
    demand((a["bias_k"] is None) == (a["bias_v"] is None), "bias_k and bias_v go together")
    covers(mask is not None or not a["is_causal"], "is_causal is a hint about attn_mask")
    floats = [x.dtype for x in a.values() if torch.is_tensor(x) and x.dtype is not torch.bool]
    covers(len(set(floats)) == 1, "the operands differ in dtype")
    q, k, v = (_projected(a, place) for place in range(3))
    demand(len(q) == len(k) == len(v), "the batches differ")
    extra = (a["bias_k"] is not None) + a["add_zero_attn"]
    covers(not extra or not a["is_causal"], "the hint says nothing of the keys that are added")
    bias = torch.zeros(q.shape[2], k.shape[2] - extra)
    if mask is not None:
        demand(mask.shape in (bias.shape, (len(q) * heads, *bias.shape)), "the mask does not fit")
        # Where the hint is enough, the mask is not read.
        unread = a["is_causal"] and padding is None and not a["need_weights"]
        bias = _bias(mask.detach() if unread else mask, hiding=True)
        bias = bias if mask.ndim == 2 else bias.unflatten(0, (-1, heads))
    if padding is not None:
        demand(padding.shape == (*query.shape[1:-1], bias.shape[-1]), "the padding does not fit")
        bias = bias + _bias(padding, hiding=True).reshape(len(q), 1, 1, bias.shape[-1])
    weights = _weights(q, k, functional.pad(bias, (0, extra)), None)

    p = _rate(a["dropout_p"], a["training"])
    hides = _hides_mask(p, query, a["value"])
    kept = _kept(weights.shape, p, observed[1] if observed and hides else None)
    weights = _dropped(weights, kept, p)
    out = (weights @ v).permute(2, 0, 1, 3).flatten(2) @ wide(a["out_proj_weight"]).T
    out = out if a["out_proj_bias"] is None else out + wide(a["out_proj_bias"])
    weights = weights.mean(1) if a["average_attn_weights"] else weights
    out, weights = (out, weights) if query.ndim == 3 else (out[:, 0], weights[0])
    result = [out.to(query.dtype), weights.to(query.dtype) if a["need_weights"] else None]
    return [result, kept] if hides else result


def _hiding_mask(slot: Slot) -> Any:
    """Every query sees the first key."""
    if slot.is_inexact:
        return _SCORES
    return (slot.uniform() < 0.3) & (np.arange(slot.shape[-1]) > 0)


def _multi_head_mask(slot: Slot, is_causal: bool) -> Any:
    if not is_causal:
        return _hiding_mask(slot)
    future = np.tri(slot.shape[-2], slot.shape[-1]) == 0
    return np.where(future, -np.inf, 0) if slot.is_inexact else future


def _projection(slot: Slot) -> Range:
    """As a layer's initial weights are, so that the scores do not saturate."""
    bound = 3 / math.sqrt(slot.shape[-1])
    return Range(-bound, bound)


since_edition_2(
    "torch.F.multi_head_attention_forward",
    _multi_head,
    invoke=_call_multi_head,
    invoke_if=lambda dropout_p, training: dropout_p and training,
    random=lambda result, is_causal: (
        _mask_draws(result[1], is_causal) if isinstance(result[0], list) else {}
    ),
    random_if=lambda dropout_p, training: dropout_p and training,
    attn_mask=_multi_head_mask,
    key_padding_mask=_hiding_mask,
    in_proj_weight=_projection,
    q_proj_weight=_projection,
    k_proj_weight=_projection,
    output_elements=lambda query, key, num_heads: (
        math.prod(query.shape[:-1]) * key.shape[0] * num_heads
    ),
    example="f32[30,4,16], f32[20,4,16], f32[20,4,16], 16, 2, f32[48,16], f32[48], f32[1,1,16],"
    " f32[1,1,16], False, 0.3, f32[16,16], f32[16], key_padding_mask=b[4,20]",
)
