"""Norms, distances and covariance."""

import math
from typing import Any

import torch

from opdiff._ops.common import Tensor, covers, demand, differs_from_docs, listed, reduced_axes
from opdiff._ops.promotion import demand_broadcast
from opdiff._ops.selection import checked_axes
from opdiff._ops.statements import ORDER
from opdiff._records.domains import Range, Scalar, Slot, Whole
from opdiff._records.record import op

_MATRIX_ORDER = "'fro' | 'nuc' | 1 | -1 | 2 | -2 | inf | -inf"
_ORDER = Scalar(1, 3)


def _converted(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None else x.to(dtype)


def _vector_norm(x: Tensor, p: float, axis: Any, keepdim: bool, dtype: Any = None) -> Tensor:
    x, axes = _converted(x, dtype), checked_axes(x, axis)
    if x.numel() == 0:
        # PyTorch refuses the orders that have no identity. The formula gives 0 to the power 1 / p.
        zeros = x.abs().sum(axes, keepdim)
        covers(p != -math.inf or zeros.numel() == 0, "an empty vector has no least element")
        return zeros if p >= 0 else zeros + math.inf
    return torch.linalg.vector_norm(x, p, axes, keepdim)


def matrix_norm(x: Tensor, p: float | str, axis: Any, keepdim: bool) -> Tensor:
    axes = checked_axes(x, axis)
    demand(len(axes) == len(set(axes)) == 2, "a matrix norm takes two different axes")
    if x.numel() == 0 and p in (1, -1, 2, -2, math.inf, -math.inf):
        p = "fro"
    return torch.linalg.matrix_norm(x, p, axes, keepdim)


def _norm(x: Tensor, p: Any, axis: Any, keepdim: bool, dtype: Any = None) -> Tensor:
    """Unlike in PyTorch, a number `p` without axes takes a matrix as a vector."""
    x = _converted(x, dtype)
    if axis is not None and len(listed(axis)) == 2:
        return matrix_norm(x, "fro" if p is None else p, axis, keepdim)
    if p == "nuc":
        return matrix_norm(x, p, reduced_axes(x, axis), keepdim)
    return _vector_norm(x, 2 if p in (None, "fro") else p, axis, keepdim)


def _public_vector_norm(x: Tensor, p: Any, axis: Any, keepdim: bool, dtype: Any = None) -> Tensor:
    if axis is None and x.ndim > 1:
        differs_from_docs("without an axis all are reduced, as in the example, not only the last")
    return _vector_norm(x, 2 if p is None else p, axis, keepdim, dtype)


def _dist(x: Tensor, y: Tensor, p: float) -> Tensor:
    demand_broadcast(x.shape, y.shape)
    return _vector_norm(x - y, p, None, False)


op(
    "linalg.norm norm",
    _norm,
    p=_ORDER,
    example='f32[3,5]; f32[3,4,5], "nuc", [0,2], True',
    legal=f"x: T[N, ...]; p: {ORDER} | 0.0 | -inf; axis: axis(x); nonempty"
    f" || x: T[shape(2, 4)]; p: {_MATRIX_ORDER}; axis!: axes(x, 2); max(x) <= 65; nonempty"
    " || x: T[...]; p, axis: absent",
)
op(
    "linalg.vector_norm",
    _public_vector_norm,
    p=_ORDER,
    example="f32[3,4,5], 3.0, [0,2]",
    legal=f"x: T[N, ...]; p: {ORDER} | 0.0 | -1.0 | -inf; axis: axis(x) | axes(x);"
    " prod(x) > 0 or p in [1, 2]",
)
op(
    "linalg.matrix_norm",
    matrix_norm,
    example="f32[2,3,5]; f32[3,4,5], -1, [2,0]",
    legal=f"x: T[shape(2, 4)]; p: {_MATRIX_ORDER}; axis: axes(x, 2); max(x) <= 65; nonempty",
)
op("dist", _dist, p=_ORDER, legal=f"x, y: T[~...]; p: {ORDER} | 0.0 | -inf; nonempty")


def _cdist(x: Tensor, y: Tensor, p: float, compute_mode: str) -> Tensor:
    if compute_mode == "use_mm_for_euclid_dist_if_necessary":
        return torch.cdist(x, y, p)
    return torch.cdist(x, y, p, compute_mode)


def _cdist_elements(x: Slot, y: Slot) -> int:
    """Paddle holds every pair's difference."""
    return max(x.size * y.shape[-2], y.size * x.shape[-2])


def _pdist(x: Tensor, p: float) -> Tensor:
    demand(x.ndim == 2, "it takes a matrix")
    first, second = torch.triu_indices(len(x), len(x), 1)
    return _vector_norm(x[first] - x[second], p, -1, False)


def _renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """PyTorch's own adds 1e-7 to the norm."""
    covers(p != 0, "no scaling changes a count of the elements that are not zero")
    slices = x.movedim(axis, 0).unsqueeze(-1)
    norms = _vector_norm(slices, p, list(range(1, slices.ndim)), True)
    too_long = norms > max_norm
    scales = torch.where(too_long, max_norm / torch.where(too_long, norms, 1), 1)
    return (slices * scales).squeeze(-1).movedim(0, axis)


def _around_max_norm(x: Slot, p: float, axis: int, max_norm: float) -> Range:
    """Slices whose expected norm is `max_norm`, so that some are scaled and some are not."""
    bound = max_norm * ((p + 1) * x.shape[axis] / x.size) ** (1 / p) if p > 0 < max_norm else 1
    return Range(-bound, bound)


op(
    "cdist",
    _cdist,
    p=_ORDER,
    output_elements=_cdist_elements,
    example="f32[2,3,5], f32[2,4,5]",
    legal=f"x: T[~..., M, D]; y: T[~..., N, D]; p: {ORDER} | 0.0; nonempty",
)
op(
    "pdist",
    _pdist,
    p=_ORDER,
    output_elements=lambda x: x.size * x.shape[0],
    legal=f"x: T[size(2, 65), size(1, 257)]; p: {ORDER} | 0.0",
)
op(
    "renorm",
    _renorm,
    x=_around_max_norm,
    p=_ORDER,
    max_norm=Scalar(0.5, 2),
    example="f32[3,8,4], 2.0, 1, 1.5",
    legal="x: T[shape(2, 5, 1)]; p: 1.0 | 2.0 | 3.0 | 1.5; axis: axis(x); max_norm: 0.5..2.0",
)


def _variables_in_rows(x: Tensor, rowvar: bool) -> Tensor:
    demand(x.ndim <= 2, "x has more than 2 axes")
    return x.T if x.ndim == 2 and not rowvar else x


def _cov(x: Tensor, rowvar: bool, ddof: bool, fweights: Tensor, aweights: Tensor) -> Tensor:
    rows = torch.atleast_2d(_variables_in_rows(x, rowvar))
    if fweights is None and aweights is None:
        return torch.cov(rows, correction=int(ddof))
    # PyTorch's own takes the counts only as integers, which have no gradient.
    ones = x.real.new_ones(rows.shape[1])
    counts, shares = (ones if given is None else given.to(ones) for given in (fweights, aweights))
    demand(counts.shape == shares.shape == ones.shape, "each observation needs one weight")
    covers(((counts % 1 == 0) & (counts >= 0) & (shares >= 0)).all(), "a weight has no meaning")
    weights = counts * shares
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    freedom = total - int(ddof) * (weights * shares).sum() / total
    return ((centred * weights) @ centred.mH / freedom.clamp(min=0)).squeeze()


def _covariance_elements(x: Slot, rowvar: bool) -> int:
    return x.shape[0 if rowvar else 1] ** 2 if x.ndim == 2 else 1


op(
    "linalg.cov",
    _cov,
    fweights=Whole(1, 4),
    aweights=Range(1, 4),
    output_elements=_covariance_elements,
    example="f32[3,8]; f64[8,3], False, True, i64[8], f64[8]",
    formerly={1: {"no_gradient": {"fweights": "it was not recorded"}}},
    legal="x: T[V, N] if rowvar else T[N, V]; fweights: i64[N]; aweights: T[N]; V: size(1, 129);"
    " N: size(5); T: f32 | f64"
    " || x: T[size(2)]; T: f32 | f64",
)
op(
    "linalg.corrcoef",
    lambda x, rowvar: torch.corrcoef(_variables_in_rows(x, rowvar)),
    output_elements=_covariance_elements,
    example="f32[3,8]",
    legal="x: T[V, N] if rowvar else T[N, V]; V: size(1, 129); N: size(5); T: f32 | f64",
)
