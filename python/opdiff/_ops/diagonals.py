"""Operators that read, write or build diagonals and triangles."""

from functools import partial
from typing import Any

import torch

from opdiff._ops.common import Tensor, demand
from opdiff._ops.positions import converted
from opdiff._records.domains import Axis, Scalar, Size
from opdiff._records.record import Function, legal, op

_OFFSET = Size(-2, 2)


def diag(x: Tensor, offset: int, padding_value: Any) -> Tensor:
    demand(x.ndim in (1, 2), "x must be a vector or a matrix")
    if x.ndim == 2:
        return x.diag(offset)
    side = len(x) + abs(offset)
    return converted(padding_value, x.dtype).repeat(side, side).diagonal_scatter(x, offset)


def fill_diagonal(x: Tensor, value: Any, offset: int, wrap: bool) -> Tensor:
    demand(x.ndim >= 2, "a diagonal needs 2 axes or more")
    first, *middle, last = torch.meshgrid([torch.arange(n) for n in x.shape], indexing="ij")
    chosen = last == first + offset
    if wrap and x.ndim == 2:
        # The diagonal starts again after a gap of one row.
        row = first % (x.shape[1] + 1)
        chosen = (last == row + offset) & (row < x.shape[1])
    for other in middle:
        chosen &= other == first
    return torch.where(chosen, converted(value, x.dtype), x)


def _indices(function: Function, row: int, col: int | None, offset: int, dtype: Any) -> Tensor:
    return function(row, row if col is None else col, offset, dtype=dtype)


op(
    "tril",
    lambda x, diagonal: x.tril(diagonal),
    diagonal=_OFFSET,
    example="f32[2,4,5], -1",
    legal="x: T[..., M, N]; diagonal: -M - 1..N + 1 | -1..1; T: Number | Bool",
)
op(
    "triu",
    lambda x, diagonal: x.triu(diagonal),
    diagonal=_OFFSET,
    example="f32[2,4,5], 1",
    legal="x: T[..., M, N]; diagonal: -M - 1..N + 1 | -1..1; T: Number | Bool",
)
for _name in ("tril_indices", "triu_indices"):
    op(
        _name,
        partial(_indices, getattr(torch, _name)),
        row=Size(),
        col=Size(),
        offset=_OFFSET,
        output_elements=lambda row, col: 2 * row * (row if col is None else col),
        example="4, 5, -1",
    )
op(
    "diag",
    diag,
    offset=_OFFSET,
    padding_value=Scalar(-2, 2),
    output_elements=lambda x, offset: (x.size + abs(offset)) ** 2 if x.ndim == 1 else x.size,
    example="f32[4], 1, 0.5; f32[3,5], -1",
    legal="x: T[size(0, 257)]; offset: -3..3; padding_value: number(T)"
    " || x: T[M, N]; offset: -M..N | -1..1; padding_value: absent",
)
op(
    "diagflat",
    lambda x, offset: x.diagflat(offset),
    offset=_OFFSET,
    output_elements=lambda x, offset: (x.size + abs(offset)) ** 2,
    example="f32[2,3], -1",
    legal="x: T[...]; prod(x) <= 257; offset: -3..3",
)
op(
    "diag_embed",
    lambda input, offset, dim1, dim2: input.diag_embed(offset, dim1, dim2),
    offset=_OFFSET,
    dim1=Axis(extra=1),
    dim2=Axis(extra=1),
    output_elements=lambda input, offset: (
        input.size / input.shape[-1] * (input.shape[-1] + abs(offset)) ** 2
    ),
    example="i32[2,3], 1, 0, 2",
    legal="input: T[..., size(0, 65)]; offset: -3..3; dim1!: D[0]; dim2!: D[1];"
    " D: axes(rank(input) + 1, 2) | [-2, -1]",
)
_IN_PLANE = "S: shape(2, 5); D: axes(S, 2) | [0, 1]; offset: -3..3"
_DIAGONAL = "T[drop(S, D), min(S[D[0]] + min(offset, 0), S[D[1]] - max(offset, 0))]"

_PLANE: dict[str, Any] = {"offset": _OFFSET, "axis1": Axis(), "axis2": Axis()}
op(
    "diagonal",
    lambda x, offset, axis1, axis2: x.diagonal(offset, axis1, axis2),
    example="f32[3,4,5], 1, 2, 0",
    legal=f"x: T[S]; axis1!: D[0]; axis2!: D[1]; {_IN_PLANE}",
    **_PLANE,
)
op(
    "diagonal_scatter",
    lambda x, y, offset, axis1, axis2: x.diagonal_scatter(y, offset, axis1, axis2),
    example="i32[3,5], i32[3], 1",
    legal=f"x: T[S]; y: {_DIAGONAL}; axis1!: D[0]; axis2!: D[1]; {_IN_PLANE}; T: Number | Bool",
    **_PLANE,
)
op(
    "Tensor.fill_diagonal_tensor",
    lambda x, y, offset, dim1, dim2: x.diagonal_scatter(y, offset, dim1, dim2),
    offset=_OFFSET,
    dim1=Axis(),
    dim2=Axis(),
    example="i32[2,3,5], i32[2,3], 1, 1, 2",
    legal=f"x: T[S]; y: {_DIAGONAL}; dim1!: D[0]; dim2!: D[1]; {_IN_PLANE}; T: Number | Bool;"
    " nonempty",
)
op(
    "Tensor.fill_diagonal_",
    fill_diagonal,
    value=Scalar(-2, 2),
    offset=_OFFSET,
    example="f32[3,5], 2.5, 1; f32[7,3], 2.5, 0, True; f32[3,3,3], 2.5",
    legal="x: T[M, N]; value: number(T); offset: -2..2; T: Real"
    " || x: T[many(N, 3..4)]; value: number(T); offset, wrap: absent; N: size(1, 9);"
    " T: Real",
)

legal(
    "tril_indices triu_indices",
    "row, col: size(0, 257); offset: -row - 1..row + 1 | -1..1; dtype: I",
)
