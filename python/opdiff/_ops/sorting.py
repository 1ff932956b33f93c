"""Sorting and searching. Among tied elements, any index that points at a right value is right."""

from functools import partial
from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._ops.common import Tensor, covers, demand, differs_from_docs, same
from opdiff._ops.positions import axis_in
from opdiff._ops.selection import (
    as_rows,
    claimed_indices,
    demand_candidates,
    pick,
    row_length,
    settle_ties,
)
from opdiff._ops.statements import CHOOSES
from opdiff._records.domains import Index, Size, Slot, Whole, single
from opdiff._records.record import Function, op

# Few enough values that repeats are common.
_FEW = Whole(-3, 3)


def _last_unless(axis: int | None) -> int:
    return -1 if axis is None else axis


def _arg(
    extreme: Function, x: Tensor, axis: int | None, keepdim: bool, dtype: Any, observed: Any
) -> Tensor:
    demand(dtype in (torch.int32, torch.int64), "dtype must be int32 or int64")
    demand_candidates(x, axis)
    rows, shape = as_rows(x.detach(), axis, keepdim)
    own = extreme(rows, -1, keepdim=True)
    return settle_ties(rows, -1, own, observed).reshape(shape).to(dtype)


def settle_order(x: Tensor, axis: int, own: Tensor, observed: Any, ordered: bool = True) -> Tensor:
    """The subject's indices if they are distinct and give the values that `own` gives."""
    claimed = claimed_indices(observed, own, x.shape[axis] if x.ndim else 1)
    if claimed is None or torch.equal(claimed, own):
        return own
    theirs, ours = x.gather(axis, claimed), x.gather(axis, own)
    if not ordered:
        theirs, ours = theirs.sort(axis).values, ours.sort(axis).values
    distinct = (claimed.sort(axis).values.diff(dim=axis) != 0).all(axis, keepdim=True)
    return torch.where(distinct & same(theirs, ours).all(axis, keepdim=True), claimed, own)


def _argsort(x: Tensor, axis: int, descending: bool, stable: bool, observed: Any) -> Tensor:
    own = torch.argsort(x, dim=axis, descending=descending, stable=True)
    return own if stable else settle_order(x, axis, own, observed)


def _topk(
    x: Tensor, k: Any, axis: int | None, largest: bool, sorted: bool, observed: Any
) -> tuple[Tensor, Tensor]:
    axis = axis_in(x.ndim, _last_unless(axis))
    demand(0 <= single(k) <= row_length(x, axis), "the axis does not have k elements")
    own = torch.topk(x.detach(), single(k), axis, largest).indices
    indices = settle_order(x, axis, own, observed, sorted)
    return x.gather(axis, indices), indices


def _sorted_view(result: Tensor, axis: int = 0, stable: bool = False) -> dict[str, Tensor]:
    """An unstable sort may order equal elements freely, so they get equal output gradients."""
    values = result.clone()
    if values.requires_grad and values.ndim and values.numel() and not stable:
        rows = result.detach().movedim(axis, -1)
        runs = (~same(rows, rows.roll(1, -1))).cumsum(-1)
        starts = torch.searchsorted(runs.contiguous(), runs.contiguous()).movedim(-1, axis)
        values.register_hook(lambda gradient: gradient.gather(axis, starts))
    return {"sorted values": values}


def _kthvalue(x: Tensor, k: int, axis: int | None, keepdim: bool, observed: Any) -> Any:
    rows, shape = as_rows(x, _last_unless(axis), keepdim)
    demand(1 <= k <= rows.shape[-1], "the axis has no k-th element")
    own = torch.kthvalue(rows.detach(), k, -1, keepdim=True).indices
    return pick(rows, settle_ties(rows, -1, own, observed), shape)


def _mode(x: Tensor, axis: int, keepdim: bool, observed: Any) -> Any:
    demand_candidates(x, axis)
    rows, shape = as_rows(x, axis, keepdim)
    indices = torch.mode(rows.detach(), -1, keepdim=True).indices
    claimed = claimed_indices(observed, indices, rows.shape[-1])
    if claimed is not None:
        theirs, ours = ((rows == rows.gather(-1, i)).sum(-1, True) for i in (claimed, indices))
        indices = torch.where(theirs >= ours, claimed, indices)
    return pick(rows, indices, shape)


_RANK = Size(lambda x, axis: Whole(1, max(row_length(x, _last_unless(axis)), 1)))
op("argmax", partial(_arg, torch.argmax), legal=f"{CHOOSES}; dtype: I")
op("argmin", partial(_arg, torch.argmin), legal=f"{CHOOSES}; dtype: I")
op("argsort", _argsort)
op(
    "sort",
    lambda x, axis, descending, stable: x.sort(dim=axis, descending=descending, stable=True).values,
    compare=_sorted_view,
)
op("msort", torch.msort, compare=_sorted_view)
op(
    "topk",
    _topk,
    k=_RANK,
    example="f32[3,5], 2",
    legal="x: T[...]; axis: axis(x); k: 1..x[-1 if axis == None else axis]",
)
op(
    "kthvalue",
    _kthvalue,
    k=_RANK,
    example="f32[3,5], 2",
    legal="x: T[...]; axis: axis(x); k: 1..x[-1 if axis == None else axis]",
)
op("mode", _mode, x=_FEW, legal=CHOOSES)


def _groups(find: Function, x: Tensor, axis: int | None) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct values or slices, each element's group, and the groups' sizes."""
    x = x.detach().flatten() if axis is None else x.detach()
    if x.numel() == 0:
        nothing = torch.empty(0, dtype=torch.int64)
        return x.clone(), nothing, nothing
    return find(x, return_inverse=True, return_counts=True, dim=axis)


def _wanted(values: Tensor, dtype: Any, *extras: tuple[bool, Tensor]) -> Any:
    chosen = [tensor.to(dtype) for is_wanted, tensor in extras if is_wanted]
    return (values, *chosen) if chosen else values


def _unique(
    x: Tensor,
    return_index: bool,
    return_inverse: bool,
    return_counts: bool,
    axis: int | None,
    dtype: Any,
    sorted: bool = True,  # Documented to have no effect.
    observed: Any = None,
) -> Any:
    covers(axis is None or not x.isnan().any(), "slices that hold a NaN have no order")
    values, inverse, counts = _groups(torch.unique, x, axis)
    if axis is not None and x.ndim > 2 and observed is not None:
        # The docs do not say in which order of its axes a slice is compared with another.
        other, *rest = _groups(torch.unique, x.transpose(0, axis), 0)
        other = other.transpose(0, axis)
        seen = observed[0] if isinstance(observed, list | tuple) else observed
        if seen.shape == other.shape and bool((seen == other).all()):
            values, (inverse, counts) = other, rest
    places = torch.arange(len(inverse))
    first = torch.zeros_like(counts).scatter_reduce(0, inverse, places, "amin", include_self=False)
    extras = (return_index, first), (return_inverse, inverse), (return_counts, counts)
    return _wanted(values, dtype, *extras)


def _unique_consecutive(
    x: Tensor, return_inverse: bool, return_counts: bool, axis: int | None, dtype: Any
) -> Any:
    values, inverse, counts = _groups(torch.unique_consecutive, x, axis)
    return _wanted(values, dtype, (return_inverse, inverse), (return_counts, counts))


op(
    "unique",
    _unique,
    x=_FEW,
    example="i64[20], True, True, True",
    legal="x: T[N, ...]; dtype: I; T: f32 | f64 | i32 | i64",
)
op(
    "unique_consecutive",
    _unique_consecutive,
    x=Whole(0, 2),
    example="i64[20], True, True",
    legal="x: T[N, ...]; dtype: I; T: f32 | f64 | i32 | i64",
)


def _ascending(slot: Slot, sorter: Slot | None = None) -> Array:
    """Halves from -8 to 8, so that a sought whole number often equals some."""
    values = np.sort(np.atleast_1d(slot.integers(-16, 17)), axis=-1) / 2
    if sorter is None or sorter.shape != values.shape:
        return values
    return np.take_along_axis(values, np.argsort(sorter.values, axis=-1), axis=-1)


def _note_least(sought: Tensor) -> None:
    if sought.isneginf().any():
        differs_from_docs("-inf goes before all others, as in NumPy, and not after them")


def _bucketize(x: Tensor, sorted_sequence: Tensor, out_int32: bool, right: bool) -> Tensor:
    _note_least(x)
    return torch.bucketize(x, sorted_sequence, out_int32=out_int32, right=right)


def _searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Tensor = None,
) -> Tensor:
    demand(side in (None, "left", "right"), f"there is no side {side!r}")
    demand(not (right and side == "left"), "right contradicts side")
    demand(sorter is None or sorter.shape == sorted_sequence.shape, "the sorter does not fit")
    _note_least(values)
    right = right or side == "right"
    return torch.searchsorted(
        sorted_sequence, values, out_int32=out_int32, right=right, side=side, sorter=sorter
    )


_SOUGHT = Whole(-9, 9)
op(
    "searchsorted",
    _searchsorted,
    sorted_sequence=_ascending,
    values=_SOUGHT,
    sorter=Index("sorted_sequence", -1, distinct=True),
    example='f32[3,5], f32[3,4]; f32[6], f32[4], side="right", sorter=i64[6]',
    legal="sorted_sequence: T[N] | T[..., N]; values: T[..., K];"
    " side: 'right' if right else 'left' | 'right';"
    " sorter: i64[N] if rank(sorted_sequence) == 1 else absent; N: size(1)",
)
op(
    "bucketize",
    _bucketize,
    x=_SOUGHT,
    sorted_sequence=_ascending,
    example="f32[3,5], f32[6]",
    legal="x: T[...]; sorted_sequence: T[size(1)]",
)
