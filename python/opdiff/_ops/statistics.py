"""Variances, medians, quantiles and histograms."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import (
    POSITIVE,
    Tensor,
    covers,
    demand,
    elements,
    floating,
    listed,
    no_backward,
    only_finite,
    plain,
    same,
)
from opdiff._ops.selection import as_rows, pick, settle_ties
from opdiff._ops.statements import CHOOSES
from opdiff._records.domains import Index, Range, Scalar, Size, Slot
from opdiff._records.record import Function, op


def _spread(
    measure: Function,
    x: Tensor,
    axis: Any,
    unbiased: bool | None,
    keepdim: bool,
    correction: float = 1,
) -> Tensor:
    # As documented, `unbiased` overrides `correction`.
    correction = correction if unbiased is None else int(unbiased)
    return measure(x, axis, correction=correction, keepdim=keepdim)


op(
    "var",
    partial(_spread, torch.var),
    legal="x: T[...]; prod(x[axis]) > 2; unbiased: Flag;"
    " correction: 0..2 if unbiased == None else absent",
)
op("std", partial(_spread, torch.std), legal="x: T[...]; prod(x[axis]) > 1")


def _shared_by_ties(rows: Tensor, indices: Tensor) -> Tensor:
    """The chosen element of each row. Its gradient goes evenly to the elements that equal it."""
    chosen = rows.gather(-1, indices)
    if not rows.requires_grad:
        return chosen
    shared = rows.masked_fill(~same(rows, chosen) | rows.isnan(), -math.inf).amax(-1, True)
    return torch.where(chosen.isnan(), chosen.detach(), shared)


def _nan_if_empty(rows: Tensor) -> Tensor:
    return rows if rows.shape[-1] else torch.nn.functional.pad(rows, (0, 1), value=math.nan)


def _middle(rows: Tensor, skips_nan: bool) -> tuple[Tensor, Tensor]:
    """The indices of each row's lower and upper middle element, or of a NaN that decides it."""
    order = rows.argsort(dim=-1, stable=True)
    count = (~rows.isnan()).sum(-1, keepdim=True)
    places = [(count - 1).clamp(min=0) // 2, count // 2]
    if not skips_nan:
        places = [torch.where(count < rows.shape[-1], count, place) for place in places]
    return order.gather(-1, places[0]), order.gather(-1, places[1])


def _median(
    x: Tensor, axis: Any, keepdim: bool, mode: str, observed: Any, spelled: Any, skips_nan: bool
) -> Any:
    if not skips_nan and "mode" not in spelled and {"input", "dim"} & set(spelled):
        mode = "min"  # With PyTorch's keywords comes its default.
    demand(mode in ("avg", "min"), f"there is no mode {mode!r}")
    covers(axis != [], "an empty list of axes has no documented meaning")
    if mode == "avg" and not skips_nan and x.dtype is not torch.float64:
        x = x.to(torch.get_default_dtype())  # As documented, for median alone.
    elif mode == "avg":
        x = floating(x)  # The mean of two integers need not be whole.
    rows, shape = as_rows(x, axis, keepdim)
    rows = _nan_if_empty(rows)
    lower, upper = _middle(rows, skips_nan)
    if mode == "min" and isinstance(axis, int):
        return pick(rows, settle_ties(rows, -1, lower, observed), shape)
    median = _shared_by_ties(rows, lower)
    if mode == "avg":
        median = (median.double() / 2 + _shared_by_ties(rows, upper).double() / 2).to(x.dtype)
    return median.reshape(shape)


def _quantile(
    function: Function, x: Tensor, q: Any, axis: Any, keepdim: bool, interpolation: str
) -> Tensor:
    rows, shape = as_rows(floating(x), axis, keepdim)
    levels = listed(q)
    demand(all(0 <= level <= 1 for level in levels), "q is outside [0, 1]")
    if rows.numel() == 0:
        # PyTorch refuses an empty tensor.
        result = _nan_if_empty(rows).sum(-1).expand(len(levels), *rows.shape[:-1])
    else:
        shares = torch.tensor(levels, dtype=rows.dtype)
        result = function(rows, shares, -1, interpolation=interpolation)
    return result.reshape([len(levels), *shape] if isinstance(q, list) else shape)


class _Levels(Scalar):
    """A vector of one level is still a list, and gives the result an axis."""

    def simplify(self, value: Any) -> Any:
        return plain(value)


_LEVELS = "x: T[N, ...]; q: 0.0..1.0 | many(0.0..1.0, 2..3); T: f32 | f64; nonempty"
_MEDIANS = 'f32[3,4]; f32[3,4], 1, mode="min"'
_Q = _Levels(0, 1)
op(
    "median",
    partial(_median, skips_nan=False),
    example=_MEDIANS,
    legal=f"{CHOOSES}; axis: axis(x); mode: 'avg' | 'min'; nonempty",
)
op(
    "nanmedian",
    partial(_median, skips_nan=True),
    example=_MEDIANS,
    legal=f"{CHOOSES}; axis: axis(x) | axes(x); mode: 'avg' | 'min'; nonempty",
)
op(
    "quantile",
    partial(_quantile, torch.quantile),
    q=_Q,
    example="f32[3,5], [0.3,0.6], 1",
    legal=_LEVELS,
)
op(
    "nanquantile",
    partial(_quantile, torch.nanquantile),
    q=_Q,
    example="f32[3,5], 0.3",
    legal=_LEVELS,
)


def _limits(values: Tensor, bins: int, low: float, high: float) -> tuple[float, float]:
    """The outer edges of `histogram` and of `histogram_bin_edges`, documented to be the same."""
    demand(bins > 0, "there are no bins")
    demand(low <= high, "max is below min")
    if low == high == 0 and values.numel():
        low, high = values.min().item(), values.max().item()
        only_finite(range=[low, high])
    margin = 0.5 * (low == high)  # As in NumPy.
    return low - margin, high + margin


def _totals(places: Tensor, weights: Tensor, length: int) -> Tensor:
    """`torch.bincount` has no gradient."""
    if weights is None:
        return torch.bincount(places, minlength=length)
    return torch.zeros(length, dtype=torch.float64).index_add(0, places, weights.double())


def _histogram(
    input: Tensor, bins: int, min: float, max: float, weight: Tensor, density: bool
) -> Tensor:
    low, high = _limits(input, bins, min, max)
    demand(weight is None or weight.shape == input.shape, "weight must have the shape of input")
    values = input.detach() if input.is_floating_point() else input.double()
    inside = (values >= low) & (values <= high)
    places = ((values[inside] - low) * bins / (high - low)).long().clamp(max=bins - 1)
    counts = _totals(places, None if weight is None else weight[inside], bins)
    if density:
        counts = counts.double() / counts.sum() * bins / (high - low)
    # No dtype is documented for these. That of the edges is float32.
    return counts.to(torch.get_default_dtype()) if density or weight is not None else counts


def _bin_edges(input: Tensor, bins: int, min: float, max: float) -> Tensor:
    return torch.linspace(*_limits(input, bins, min, max), bins + 1)


def _histogramdd(x: Tensor, bins: Any, ranges: Any, density: bool, weights: Tensor) -> Any:
    weights = None if weights is None else weights.detach()
    if isinstance(bins, int):
        bins = [bins] * x.shape[-1]
    demand(all(torch.is_tensor(count) or count > 0 for count in bins), "there are no bins")
    if torch.is_tensor(bins[0]):
        edges = [tensor.detach() for tensor in bins]
        return tuple(torch.histogramdd(x.detach(), edges, weight=weights, density=density))
    return tuple(torch.histogramdd(x.detach(), bins, range=ranges, weight=weights, density=density))


def _around(min: float, max: float) -> Range | None:
    margin = (max - min) / 4
    return Range(min - margin, max + margin) if margin > 0 else None


def _bincount(x: Tensor, weights: Tensor, minlength: Any) -> Tensor:
    (least,) = listed(minlength)
    demand(x.ndim == 1 and least >= 0, "it takes a vector, and a length that is not negative")
    counts = torch.bincount(x, minlength=least)
    if weights is None:
        return counts
    demand(weights.shape == x.shape, "weights must have the shape of x")
    totals = _totals(x, weights, len(counts))
    return totals.float() if weights.dtype is torch.float32 else totals


def _cells(x: Slot, bins: Any) -> float:
    counts = [bins] * x.shape[-1] if isinstance(bins, int) else bins
    return elements([count.size if isinstance(count, Slot) else count for count in counts])


op(
    "histogram",
    _histogram,
    input=_around,
    weight=POSITIVE,
    bins=Size(),
    no_gradient=no_backward("weight"),
    output_elements=lambda bins: bins,
    example="f32[40], 5",
    legal="input: T[...]; bins: size(1, 257); min: -4.0..0.0 if T in Float else -50..0;"
    " max!: absent if min == 0 else min + (1..8); weight: f32[...] if T == f32 else absent;"
    " T: f32 | f64 | i32 | i64; nonempty",
)
op(
    "histogram_bin_edges",
    _bin_edges,
    bins=Size(),
    output_elements=lambda bins: bins,
    legal="input: T[...]; bins: size(1, 257); min: -4.0..0.0;"
    " max!: absent if min == 0 else min + (1..8); T: f32 | f64 | i32 | i64; nonempty",
)
op(
    "histogramdd",
    _histogramdd,
    x=Range(-1, 2),
    bins=lambda slot: np.sort(slot.uniform(-1, 1)),
    weights=POSITIVE,
    no_gradient=no_backward("x bins weights"),
    output_elements=_cells,
    example="f32[40,2], [3,4]",
    legal="x: T[size(2), ..., D]; bins: per(1..6, D);"
    " ranges: [-0.5, 1.5, -1.0, 1.0, 0.0, 2.0][:2 * D]; weights: T[x[:-1]]; D: 1..3;"
    " ...: shape(0, 2); T: f32 | f64; nonempty",
)
op(
    "bincount",
    _bincount,
    x=Index(lambda: 21),
    minlength=Size(0, 40),
    no_gradient=no_backward("weights"),
    example="i64[30]",
    legal="x: I[N]; weights: (f32 | f64 | I)[N]",
)
