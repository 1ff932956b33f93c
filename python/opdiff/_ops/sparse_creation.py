"""Sparse tensors made from their indices and values. The result is compared as a dense one."""

import math
from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._ops.common import Tensor, covers, demand
from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.positions import Positions
from opdiff._records.domains import Size, Slot


def _made_dense(function: Any, positional: list[Any], keywords: dict[str, Any]) -> Tensor:
    return function(*positional, **keywords).to_dense()


def _coo(indices: Any, values: Any, shape: Any, dtype: Any, stop_gradient: bool) -> Tensor:
    indices, values = torch.as_tensor(indices).long(), torch.as_tensor(values, dtype=dtype)
    demand(indices.ndim == 2, "the indices must be a matrix")
    demand(indices.shape[1:] == values.shape[:1], "there must be one value for each index")
    if shape is None:
        covers(indices.numel(), "no shape can be inferred from no index")
        shape = [*(indices.amax(1) + 1).tolist(), *values.shape[1:]]
    demand(list(shape[len(indices) :]) == list(values.shape[1:]), "the values do not fit the shape")
    bounds = torch.tensor(shape[: len(indices)])[:, None]
    demand(((indices >= 0) & (indices < bounds)).all(), "an index is out of range")
    covers(
        not indices.numel() or indices.unique(dim=1).shape == indices.shape,
        "what a repeated index means is not documented",
    )
    dense = values.new_zeros(shape).index_put(tuple(indices), values)
    return dense.detach() if stop_gradient else dense


def _coordinates(slot: Slot, shape: list[int] | None) -> Array:
    axes, count = slot.shape
    bounds = shape[:axes] if shape else [count + 1] * axes
    places = np.resize(slot.permutation(min(math.prod(bounds), 1 << 20)), count)
    return np.stack(np.unravel_index(places, bounds))


op(
    "sparse.sparse_coo_tensor",
    _coo,
    invoke=_made_dense,
    indices=Positions(_coordinates),
    output_elements=lambda shape: math.prod(shape),
    example="i64[2,5], f32[5], [3,4], stop_gradient=False; i64[1,3], f32[3,2];"
    '[[0,1],[2,0]], [1.5,2.5], dtype="float64"',
    legal="S: shape(1, 3, 1); D: shape(0, 1, 1); K: 1..min(prod(S), 99); indices: I[len(S), K];"
    " values: T[K, D]; shape: [*S, *D]; stop_gradient: Flag; T: Number",
)


def _csr(crows: Any, cols: Any, values: Any, shape: Any, dtype: Any, stop_gradient: bool) -> Tensor:
    crows, cols = torch.as_tensor(crows).long(), torch.as_tensor(cols).long()
    demand(crows.ndim == cols.ndim == 1, "crows and cols must be vectors")
    covers(shape is not None or cols.numel(), "no shape can be inferred from no index")
    shape = shape or [len(crows) - 1, int(cols.max()) + 1]
    demand(len(shape) in (2, 3), "the shape must have two or three axes")
    demand(len(crows) == math.prod(shape[:-2]) * (shape[-2] + 1), "crows does not fit the shape")
    counts = crows.reshape(-1, shape[-2] + 1).diff().flatten()
    demand((counts >= 0).all() and counts.sum() == len(cols), "crows does not count the columns")
    rows = torch.arange(len(counts)).repeat_interleave(counts)
    flat = [len(counts), shape[-1]]
    return _coo(torch.stack([rows, cols]), values, flat, dtype, stop_gradient).reshape(shape)


def _row_ends(crows: Slot, cols: Slot, shape: list[int] | None) -> Array:
    """Over all matrices of a batch. The entries are spread evenly, so that every row has room."""
    rows = math.prod(shape[:-1]) if shape else crows.size - 1
    return np.arange(rows + 1) * cols.size // max(rows, 1)


def _row_starts(slot: Slot, cols: Slot, shape: list[int] | None) -> Array:
    ends, rows = _row_ends(slot, cols, shape), shape[-2] if shape else slot.size - 1
    first = np.arange(slot.size // (rows + 1))[:, None] * rows
    return np.asarray(ends[first + np.arange(rows + 1)] - ends[first])


def _columns(slot: Slot, crows: Slot, shape: list[int] | None) -> Array:
    counts = np.diff(_row_ends(crows, slot, shape))
    width = shape[-1] if shape else 2 * counts.max()
    return np.concatenate([np.sort(slot.permutation(width)[:count]) for count in counts])


op(
    "sparse.sparse_csr_tensor",
    _csr,
    invoke=_made_dense,
    crows=Positions(_row_starts),
    cols=Positions(_columns),
    shape=Size(),
    no_gradient={"values": "a CSR tensor is made outside the graph"},
    output_elements=lambda shape: math.prod(shape),
    example="i64[4], i64[5], f32[5], [3,4]; i64[8], i64[9], f32[9], [2,3,4]",
    legal="B: many(1..3, 0..1); M, N: size(1, 33); K: 1..prod(B) * M * N;"
    " crows: I[prod(B) * (M + 1)]; cols: I[K]; values: T[K]; shape!: [*B, M, N];"
    " T: Number",
)
op(
    "sparse.is_same_shape Tensor.is_same_shape",
    lambda x, y: x.shape == y.shape,
    signature=lambda x, y: ...,
    example="f32[3,5], f32[3,5]; f32[3,5], f32[5,3]",
    legal="x: T[...]; y: T[...] | T[*S]; T: Number | Bool",
)
