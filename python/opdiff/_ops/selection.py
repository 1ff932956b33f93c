"""What the operators that reduce, or pick elements along an axis, share."""

import math
from typing import Any

import torch

from opdiff._ops.common import Tensor, demand, reduced_axes, same
from opdiff._ops.positions import axis_in


def checked_axes(x: Tensor, axis: Any) -> tuple[int, ...]:
    """The axes that a reduction takes, counted from the front."""
    return tuple(axis_in(x.ndim, each) for each in reduced_axes(x, axis))


def as_rows(x: Tensor, axis: Any, keepdim: bool) -> tuple[Tensor, list[int]]:
    """x with the reduced axes merged into a last one, and the shape of the reduction's result."""
    axes = checked_axes(x, axis)
    if x.ndim == 0:
        return x.reshape(1), []
    rows = x.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))
    kept = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    return rows, kept if keepdim else list(rows.shape[:-1])


def row_length(x: Any, axis: Any) -> int:
    """How many elements of the tensor or slot go into each result."""
    if x.ndim == 0:
        return 1
    return math.prod(x.shape[axis % x.ndim] for axis in reduced_axes(x, axis))


def demand_candidates(x: Tensor, axis: Any) -> None:
    """For an operator that chooses among the elements that it reduces."""
    axes = checked_axes(x, axis)
    results = math.prod(extent for each, extent in enumerate(x.shape) if each not in axes)
    demand(x.numel() or not results, "an empty axis has no element to choose")


def claimed_indices(observed: Any, own: Tensor, length: int) -> Tensor | None:
    """The subject's indices (its last output) in the shape of `own`, if they are in range."""
    claimed = observed[-1] if isinstance(observed, list) and observed else observed
    if not torch.is_tensor(claimed) or claimed.numel() != own.numel():
        return None
    claimed = claimed.long().reshape(own.shape)
    return claimed if ((claimed >= 0) & (claimed < length)).all() else None


def settle_ties(x: Tensor, axis: int, own: Tensor, observed: Any) -> Tensor:
    """Indices along the axis: the subject's where they point at the same value as `own`."""
    claimed = claimed_indices(observed, own, x.shape[axis] if x.ndim else 1)
    if claimed is None or torch.equal(claimed, own):
        return own
    return torch.where(same(x.gather(axis, claimed), x.gather(axis, own)), claimed, own)


def pick(rows: Tensor, indices: Tensor, shape: list[int]) -> tuple[Tensor, Tensor]:
    """The result of an operator that chooses one element of each row."""
    return rows.gather(-1, indices).reshape(shape), indices.reshape(shape)
