"""Reductions and cumulative operators."""

import math
from functools import partial
from typing import Any

import torch

from opdiff._base.arrays import Array
from opdiff._ops.common import (
    Tensor,
    as_dtype,
    covers,
    demand,
    differs_from_docs,
    floating,
    reduced_axes,
)
from opdiff._ops.positions import axis_in
from opdiff._ops.selection import as_rows, checked_axes, demand_candidates, row_length, settle_ties
from opdiff._ops.statements import CHOOSES, WIDER
from opdiff._records.domains import Axis, Domain, Magnitude, Range, Scalar, Size, Slot, Whole
from opdiff._records.record import Function, legal, op

_LARGEST_COMPUTED = 1 << 24
"""Elements. Beyond this, values come from a plain range, which needs no array."""


def _sum_dtype(x: Tensor, dtype: Any) -> Any:
    """Only these two are documented to widen, where PyTorch widens every integer."""
    return dtype or (torch.int64 if x.dtype in (torch.bool, torch.int32) else x.dtype)


def _sum(x: Tensor, axis: Any, keepdim: bool, dtype: Any = None) -> Tensor:
    if isinstance(dtype, bool):  # PyTorch's order, which Paddle also takes.
        dtype, keepdim = as_dtype(keepdim or None), dtype
    return torch.sum(x, axis, bool(keepdim), dtype=_sum_dtype(x, dtype))


def _nansum(x: Tensor, axis: Any, keepdim: bool, dtype: Any) -> Tensor:
    if dtype is None and _sum_dtype(x, None) is not x.dtype:
        differs_from_docs("the sum is int64, as that of `sum` is, not of the dtype of x")
    return _sum(x.masked_fill(x.isnan(), 0), axis, keepdim, dtype)


def _mean(x: Tensor, axis: Any, keepdim: bool, dtype: Any = None) -> Tensor:
    x = x if dtype is None else x.to(dtype)
    if x.is_floating_point() or x.is_complex():
        return torch.mean(x, axis, keepdim)
    # Integers and booleans, which PyTorch refuses, are documented to keep their dtype.
    return torch.mean(x.double(), axis, keepdim).to(x.dtype)


def _prod(x: Tensor, axis: Any, keepdim: bool, dtype: Any = None) -> Tensor:
    rows, shape = as_rows(x.to(dtype or x.dtype), axis, keepdim)
    return rows.prod(-1, dtype=rows.dtype).reshape(shape)


def _factors(length: int, slot: Slot) -> Domain:
    """Near enough to 1 that a product of `length` neither overflows nor vanishes."""
    if not slot.is_inexact:
        return Magnitude(1, 3 if length < 20 else 1)
    spread = min(0.7, 2 / math.sqrt(max(length, 1)))
    # Both parts of a complex factor add to its modulus.
    centre = math.sqrt(0.5) if slot.is_complex else 1
    return Magnitude(centre * (1 - spread), centre * (1 + spread))


def _rarely(value: bool, x: Slot, axis: Any) -> Domain | Array:
    """Rare enough that about half of the results are decided by it."""
    if x.size > _LARGEST_COMPUTED:
        return Whole(0, 1)
    rare = x.uniform() < min(0.5, 0.7 / max(row_length(x, axis), 1))
    values: Array = (rare == value) * x.integers(1, 4)
    return values


def _logical(decide: Function, x: Tensor, axis: Any, keepdim: bool) -> Tensor:
    return decide(x.bool(), reduced_axes(x, axis), keepdim)


def _extremum(extreme: Function, x: Tensor, axis: Any, keepdim: bool, notes_ties: bool) -> Tensor:
    """Only shares that add up to 1 are a subgradient, whatever `max` and `min` document."""
    demand_candidates(x, axis)
    axes = checked_axes(x, axis)
    result = extreme(x, axes, True)
    if notes_ties and x.requires_grad and (x == result).sum() > result.numel():
        differs_from_docs("ties share the gradient, and do not each get all of it")
    return result if keepdim else result.squeeze(axes)


def _logsumexp(x: Tensor, axis: Any, keepdim: bool) -> Tensor:
    rows, shape = as_rows(floating(x), axis, keepdim)
    return rows.logsumexp(-1).reshape(shape)


op("sum", _sum, example="f32[3,5]; i32[2,3,4], [0,-1], keepdim=True", legal=f"x: T[...]; {WIDER}")
op("nansum", _nansum, legal=WIDER)
op("mean", _mean, legal="dtype: f32 | f64 if T in Float else absent")
op("nanmean", lambda x, axis, keepdim: torch.nanmean(x, axis, keepdim))
op("prod", _prod, x=lambda x, axis: _factors(row_length(x, axis), x), legal=WIDER)
for _name, _extreme in (("max", torch.amax), ("min", torch.amin)):
    op(_name, partial(_extremum, _extreme, notes_ties=True))
    op(f"a{_name}", partial(_extremum, _extreme, notes_ties=False))
op("all", partial(_logical, torch.all), x=partial(_rarely, False))
op("any", partial(_logical, torch.any), x=partial(_rarely, True))
op("count_nonzero", lambda x, axis, keepdim: _sum(x != 0, axis, keepdim), x=Whole(-1, 1))
op("logsumexp", _logsumexp, x=Range(-4, 4), legal="x: T[shape(0, 4)]")
op(
    "reduce_as",
    lambda x, target: x.sum_to_size(target.shape).to(_sum_dtype(x, None)),
    no_gradient={"target": "only its shape is used"},
    example="f32[2,3,5], f32[3,1]",
    legal="x: T[N, ...]; target: T[~x]",
)


def _along(x: Tensor, axis: int | None, dtype: Any = None) -> tuple[Tensor, int]:
    """Without an axis, a cumulative operator runs through the flattened tensor."""
    x = x if dtype is None else x.to(dtype)
    return (x.flatten(), 0) if axis is None else (x, axis_in(x.ndim, axis))


def _cumsum(x: Tensor, axis: int | None, dtype: Any = None) -> Tensor:
    if dtype is None and x.dtype is torch.uint8:
        differs_from_docs("uint8 widens to int64 too, as in NumPy and PyTorch")
    return torch.cumsum(*_along(x, axis, dtype), dtype=dtype)


def _running(
    extreme: Function, x: Tensor, axis: int | None, dtype: Any, observed: Any
) -> tuple[Tensor, Tensor]:
    x, axis = _along(x, axis)
    own = extreme(x.detach(), axis).indices
    indices = settle_ties(x, axis, own, observed)
    if x.ndim:
        # An equal element that is still to come is no answer.
        places = torch.ones_like(own).cumsum(axis) - 1
        indices = torch.where(indices <= places, indices, own)
    return x.gather(axis, indices), indices.to(dtype)


def _diff(x: Tensor, n: int, axis: int, prepend: Tensor, append: Tensor) -> Tensor:
    demand(n >= 0, "n is negative")
    covers(n > 0, "only a positive n is documented")
    return torch.diff(x, n, axis_in(x.ndim, axis), prepend, append)


def _integral(rule: Function, y: Tensor, x: Tensor, dx: Any, axis: int) -> Tensor:
    if x is None:
        return rule(y, dx=1.0 if dx is None else dx, dim=axis)
    covers(dx is None, "dx is documented only without x")
    return rule(y, x, dim=axis)


_SAMPLES = (
    "y: T[N, ...]; axis: axis(y); x: T[y] | T[y[axis]]; dx: absent if x else 0.5..2.0;"
    " y[axis] > 1; T: Float - bf16"
)

op("cumsum", _cumsum, legal=f"{WIDER}; T: Number; not InPlace || T: Inexact; InPlace")
op(
    "cumprod",
    lambda x, dim, dtype=None: torch.cumprod(*_along(x, dim, dtype), dtype=dtype or x.dtype),
    x=lambda x, dim: _factors(row_length(x, dim), x),
    dim=Axis(),
    legal="x: T[...]; dim!: axis(x); x[dim] <= 1025; T: Inexact | i32 | i64",
)
op(
    "logcumsumexp",
    lambda x, axis, dtype: torch.logcumsumexp(*_along(floating(x), axis, dtype)),
    legal="dtype: f32 | f64",
)
op("cummax", partial(_running, torch.cummax), legal="dtype: I; T: f32 | f64 | i32 | i64")
op("cummin", partial(_running, torch.cummin), legal="dtype: I; T: f32 | f64 | i32 | i64")
op(
    "diff",
    _diff,
    n=Size(1, 2),
    legal="x: T[N, ...]; axis: axis(x); n: 1..3; prepend, append: T[put(x, axis, size(1))];"
    " x[axis] > n",
)
op("trapezoid", partial(_integral, torch.trapezoid), dx=Scalar(0.5, 2), legal=_SAMPLES)
op(
    "cumulative_trapezoid",
    partial(_integral, torch.cumulative_trapezoid),
    dx=Scalar(0.5, 2),
    legal=_SAMPLES,
)

legal("max min amax amin", CHOOSES)
