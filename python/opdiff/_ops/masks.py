"""Operators that select or replace elements by a mask."""

import math
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import Tensor, demand, differs_from_docs
from opdiff._ops.positions import converted, trues
from opdiff._records.domains import Slot, Whole
from opdiff._records.record import op

_SOME_ZEROS = Whole(-1, 1)


def _scatter_mask(slot: Slot, x: Slot, value: Slot) -> Any:
    """Selects no more elements than there are values."""
    size = math.prod(np.broadcast_shapes(x.shape, slot.shape))
    if value.size >= size:
        return None
    return trues(slot, min(value.size * slot.size // size, (slot.size + 1) // 2))


def nonzero(x: Tensor, as_tuple: bool) -> Any:
    if as_tuple:
        differs_from_docs("each tensor has the shape [z], as in the example, not [z, 1]")
    return x.nonzero(as_tuple=as_tuple)


def where(condition: Tensor, x: Any, y: Any) -> Any:
    if x is None and y is None:
        return condition.nonzero(as_tuple=True)
    demand(condition.dtype is torch.bool, "the condition must be boolean")
    return torch.where(condition, x, y)


op(
    "masked_select",
    torch.masked_select,
    example="f32[3,5], b[3,5]; f32[3,5], b[5]",
    legal="x: T[~...]; mask: Bool[~...]",
)
op(
    "masked_fill",
    lambda x, mask, value: torch.where(mask.bool(), converted(value, x.dtype), x),
    mask=Whole(0, 1),
    no_gradient={"mask": "it only selects"},
    example="f32[3,5], b[5], -2.5; i32[3,5], b[3,5], i32[]",
    legal="x: T[~...]; mask: Bool[~...]; value: number(T) | T[]; T: Number | Bool",
)
op(
    "masked_scatter",
    torch.masked_scatter,
    mask=_scatter_mask,
    example="f32[3,5], b[3,5], f32[2,3]",
    legal="x: T[N, ...]; mask: Bool[~x]; value: T[prod(x) + (0..3)] | T[x]",
)
op(
    "where",
    where,
    condition=_SOME_ZEROS,
    example="b[3,5], f32[5], f32[3,1]; b[3,5]",
    legal="condition: Bool[~...]; x!, y!: T[~...]; T: Number | Bool"
    " || condition: Bool[N, ...]; not InPlace"
    " || condition: Bool[~...]; x!: T[~...]; y!: 1.5 | -2.0; T: f32 | f64; not InPlace",
)
op("nonzero", nonzero, x=_SOME_ZEROS, legal="x: T[N, ...]; T: Number | Bool")
op("argwhere", torch.argwhere, input=_SOME_ZEROS, legal="input: T[N, ...]; T: Real | Bool")
