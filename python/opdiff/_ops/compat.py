"""paddle.compat, and the methods that take PyTorch's arguments and promise its results."""

import math
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from opdiff._ops.attention import attention_mask
from opdiff._ops.common import Tensor, covers, demand, elements, listed, spread
from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.fusion import attend, causal_view, hidden_dropout
from opdiff._ops.matrices import full_rank
from opdiff._ops.positions import axis_in
from opdiff._ops.resampling import unfold
from opdiff._ops.selection import as_rows, demand_candidates, pick, settle_ties
from opdiff._ops.sorting import settle_order
from opdiff._records.domains import Axis, Range, Scalar, Size, Slot, Whole
from opdiff._records.record import Function

_DIM = Axis()
_FEW = Whole(-3, 3)


def _equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and bool((input == other).all())


def _mostly_alike(slot: Slot, input: Slot) -> Any:
    """Else the answer would always be no."""
    alike = slot.shape == input.shape and slot.uniform(shape=()) < 0.7
    return input.values if alike and not input.is_complex else _FEW


op(
    "compat.equal",
    _equal,
    input=_FEW,
    other=_mostly_alike,
    example="f32[3], f32[3]; i32[2], f32[3]",
    legal="input: T[...]; other: T[...] | f32[...] | T[*S]; T: Number | Bool",
)
op(
    "compat.slogdet",
    lambda x: tuple(torch.linalg.slogdet(x)),
    x=full_rank,
    example="f32[2,4,4]",
    legal="x: T[many(size(0, 3), 0..2), N, N]; N: size(0, 33); T: f32 | f64 | Complex",
)


def _sort(input: Tensor, dim: int, descending: bool, stable: bool, observed: Any) -> Any:
    dim = axis_in(input.ndim, dim)
    own = torch.argsort(input, dim=dim, descending=descending, stable=True)
    indices = own if stable else settle_order(input.detach(), dim, own, observed)
    return input.gather(dim, indices), indices


op(
    "compat.sort",
    _sort,
    dim=_DIM,
    example="f32[3,5]; i32[3,5], 0, True, True",
    legal="input: T[shape(1, 5)]; dim: axis(input); T: Real",
)


def _chosen(choose: Function, input: Tensor, dim: Any, keepdim: bool, observed: Any) -> Any:
    demand_candidates(input, dim)
    if dim is None:
        return choose(input).reshape([1] * input.ndim * keepdim)
    rows, shape = as_rows(input, dim, keepdim)
    own = choose(rows.detach(), -1, keepdim=True).indices
    return pick(rows, settle_ties(rows, -1, own, observed), shape)


def _extreme(
    choose: Function, input: Tensor, dim: Any, keepdim: bool, other: Tensor, observed: Any
) -> Any:
    if torch.is_tensor(dim) or other is not None:
        return choose(input, dim if other is None else other)
    return _chosen(choose, input, dim, keepdim, observed)


def _median(choose: Function, input: Tensor, dim: Any, keepdim: bool, observed: Any) -> Any:
    covers(input.numel(), "the median of nothing is not documented")
    return _chosen(choose, input, dim, keepdim, observed)


for _name in ("min", "max"):
    op(
        f"compat.{_name}",
        partial(_extreme, getattr(torch, _name)),
        # The second place takes an axis or another tensor, so it has no domain.
        signature=lambda input, dim=None, keepdim=False, *, other=None, out=None: ...,
        example="f32[3,5]; f32[3,5], 1, True; f32[3,5], f32[5]",
        legal="takes(input); input: T[...]; nonempty; T: Real || takes(input, dim, keepdim=False);"
        " input: T[shape(1, 5)]; dim: axis(input); input[dim] >= 1; T: Real"
        " || takes(input, other); input, other: T[~...]; T: Real",
    )
for _name in ("median", "nanmedian"):
    op(
        f"compat.{_name}",
        partial(_median, getattr(torch, _name)),
        dim=_DIM,
        example="f32[3,4]; f32[3,4], -1, True",
        legal="input: T[shape(1, 5)]; dim: axis(input); nonempty; T: Float | i32 | i64",
    )


def _unique(
    input: Tensor, sorted: bool, return_inverse: bool, return_counts: bool, dim: int | None
) -> Any:
    return torch.unique(input.detach(), True, return_inverse, return_counts, dim)


op(
    "compat.unique",
    _unique,
    input=_FEW,
    dim=_DIM,
    example="i64[20], True, True, True",
    legal="input: T[shape(1, 5)]; dim: axis(input); nonempty; T: f32 | f64 | i32 | i64",
)


def _split(tensor: Tensor, sections: Any, dim: int) -> Any:
    demand(tensor.ndim, "a 0-d tensor cannot be split")
    dim = axis_in(tensor.ndim, dim)
    if isinstance(sections, list):
        demand(min(sections, default=0) >= 0, "a size is negative")
        demand(sum(sections) == tensor.shape[dim], "the sizes do not add up to the extent")
    else:
        demand(sections > 0 or not tensor.shape[dim], "the size must be positive")
    return tensor.split(sections, dim)


op(
    "compat.split",
    lambda tensor, split_size_or_sections, dim: _split(tensor, split_size_or_sections, dim),
    split_size_or_sections=Size(),
    dim=_DIM,
    example="f32[3,8], 3, 1; f32[5,2], [1,4]",
    legal="tensor: T[shape(1, 5)]; dim: axis(tensor); E: tensor[dim];"
    " split_size_or_sections: E / 9 + 1..E + 1 | parts(E, 1..4)",
)
op(
    "Tensor.split_with_sizes",
    lambda x, split_sizes, dim: _split(x, split_sizes, dim),
    signature=lambda x, split_sizes, dim=0: ...,
    split_sizes=Size(),
    dim=_DIM,
    example="f32[3,5], [1,4], -1",
    legal="x: T[shape(1, 5)]; dim: axis(x); split_sizes: parts(x[dim], 1..4); T: Number | Bool",
)


def _padded_size(input: Slot, pad: Any) -> float:
    amounts = listed(pad) + [0] * 2 * input.ndim
    return elements([n + sum(amounts[2 * i : 2 * i + 2]) for i, n in enumerate(input.shape[::-1])])


op(
    "compat.F.pad",
    lambda input, pad, mode, value: functional.pad(
        input, pad, mode, value if mode == "constant" else None
    ),
    pad=Size(0, 1),
    value=Scalar(-2, 2),
    output_elements=_padded_size,
    example='f32[3,5], [1,2], value=0.5; f32[2,3,4], [2,1,0,1], "reflect"',
    legal="input: T[shape(1, 5)]; pad: many(0..3, 2 * (1..rank(input))); value: 0.0..9.0;"
    " mode: absent || R: 1..3; S: shape(R, R, 2); input: T[many(size(1), 1..2), S];"
    " pad: many(0..min(min(S) - 1, 4), 2 * R);"
    ' mode!: "reflect" | "replicate" | "circular"; value: absent',
)
op(
    "compat.F.linear",
    lambda input, weight, bias: functional.linear(input, weight, bias),
    output_elements=lambda input, weight: math.prod(input.shape[:-1]) * weight.shape[0],
    example="f32[2,3,5], f32[4,5], f32[4]",
    legal="input: T[shape(0, 3), K]; weight: T[N, K]; bias: T[N]",
)
op(
    "compat.F.unfold",
    lambda input, kernel_size, dilation, padding, stride: unfold(
        input, kernel_size, stride, padding, dilation
    ),
    kernel_size=Size(1, 2),
    dilation=Size(1, 1),
    padding=Size(0, 2),
    stride=Size(1, 2),
    output_elements=lambda input, kernel_size: input.size * elements(spread(kernel_size, 2)),
    example="f32[2,3,6,7], [2,3], 2, [1,0], 2",
    legal="kernel_size: per(1..3, 2); dilation, stride: per(1..2, 2); padding: per(0..2, 2);"
    " input: T[size(0, 3), size(1, 9), dilation * (kernel_size - 1) + many(size(1, 33), 2)]",
)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    demand(attn_mask is None or not is_causal, "a causal call takes no mask")
    demand(enable_gqa or key.shape[-3] in (1, query.shape[-3]), "sharing heads needs enable_gqa")
    visible = causal_view(query.shape[-2], key.shape[-2]) if is_causal else None
    dropout = partial(hidden_dropout, rate=dropout_p, training=True, mode="upscale_in_train")
    return attend(query, key, value, attn_mask, visible, scale, dropout).to(query.dtype)


op(
    "compat.F.scaled_dot_product_attention",
    _attention,
    query=Range(-4, 4),
    attn_mask=attention_mask,
    output_elements=lambda query, key: query.size / max(query.shape[-1], 1) * key.shape[-2],
    example="f32[2,4,5,8], f32[2,2,6,8], f32[2,2,6,8], f32[2,1,5,6], enable_gqa=True;"
    "f32[2,5,8], f32[2,5,8], f32[2,5,8], is_causal=True",
    legal="query: T[B, H * G, L, D]; key, value: T[B, H, S, D]; B, H: 1..3;"
    " G: 1..3 if enable_gqa else 1; L, S, D: size(1, 70); scale: 0.1..1.0;"
    " attn_mask: absent if is_causal else T[B, 1, L, S] | b[L, S]; T: Float",
)
