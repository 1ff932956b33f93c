"""Operators that read or write elements chosen by an index tensor or a mask."""

import math
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import Tensor, covers, demand, elements
from opdiff._ops.positions import (
    Depending,
    apart,
    axis_in,
    contested,
    converted,
    extents,
    has_repeats,
    positions,
    whole,
)
from opdiff._records.domains import Arguments, Axis, Domain, Index, Scalar, Size, Slot, Whole
from opdiff._records.record import op

_REDUCTIONS = {"add": "sum", "mul": "prod", "multiply": "prod"}
_COORDINATES = Index(lambda x, index: x.shape[: index.shape[-1]], negative=True)
_ONLY_VECTORS = "only a vector is documented for the index"


class Overwriting(Index):
    """Positions along an axis that do not repeat within any one lane along it."""

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        axis, bound = whole(self._axis), max(self._bound(slot, arguments), 1)
        lanes = list(slot.shape)
        lanes[axis] = 1
        lane = np.arange(math.prod(lanes)).reshape(lanes)
        rank = np.indices(slot.shape, sparse=True)[axis]
        return apart(slot, bound, lane, rank)


def in_order(index: Any, axis: Any) -> tuple[Any, int]:
    """Some operators also take PyTorch's order, with the axis before the index."""
    return (axis, index) if isinstance(index, int) else (index, 0 if axis is None else whole(axis))


def either_order(negative: bool) -> dict[str, Any]:
    def role(index: Any, axis: Any, dim: Any, holds_index: bool) -> Domain:
        if holds_index == isinstance(index, int):
            return Axis()
        return Index("x", in_order(index, axis)[1] if dim is None else dim, negative=negative)

    return {
        "index": Depending("index", lambda index, axis, dim=None: role(index, axis, dim, True)),
        "axis": Depending("axis", lambda index, axis: role(index, axis, None, False)),
    }


def _selected(x: Tensor, index: Tensor, axis: int) -> Tensor:
    axis = axis_in(x.ndim, axis)
    demand(index.shape[1:] in ((), (1,)), "the index must be a vector or one column")
    return x.index_select(axis, positions(index, x.shape[axis]).flatten())


def index_select(x: Tensor, index: Any, axis: Any) -> Tensor:
    index, axis = in_order(index, axis)
    covers(index.ndim, _ONLY_VECTORS)
    return _selected(x, index, axis)


def index_sample(x: Tensor, index: Tensor) -> Tensor:
    demand(x.ndim == 2 and x.shape[:1] == index.shape[:1], "it takes matrices with as many rows")
    return take_along_axis(x, index, 1)


def take_along_axis(arr: Tensor, indices: Tensor, axis: Any, broadcast: bool = False) -> Tensor:
    demand(arr.ndim == indices.ndim, "the index must have the input's rank")
    axis = axis_in(arr.ndim, axis)
    indices = positions(indices, arr.shape[axis] if arr.ndim else 1)
    return arr.take_along_dim(indices, axis) if broadcast else arr.gather(axis, indices)


def along_dim(index: Any, dim: Any) -> Any:
    """The axis, if gather or scatter is called as PyTorch's: (x, dim, index) or with `dim=`."""
    return index if isinstance(index, int) else dim


def gather(x: Tensor, index: Any, axis: Any, dim: Any = None) -> Tensor:
    if (along := along_dim(index, dim)) is not None:
        return take_along_axis(x, axis if dim is None else index, along)
    axis = 0 if axis is None else whole(axis)
    picked = _selected(x, index, axis)
    return picked if index.ndim else picked.squeeze(axis)


def coordinates(x: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """x with the axes that an index's last axis names merged into one, and positions in that."""
    depth = index.shape[-1]
    demand(depth <= x.ndim, "the index names more axes than there are")
    flat = torch.zeros(index.shape[:-1], dtype=torch.int64)
    for axis in range(depth):
        flat = flat * x.shape[axis] + positions(index[..., axis], x.shape[axis])
    return x.reshape(math.prod(x.shape[:depth]), *x.shape[depth:]), flat


def gather_nd(x: Tensor, index: Tensor) -> Tensor:
    rows, flat = coordinates(x, index)
    return rows[flat]


def take(x: Tensor, index: Tensor, mode: str) -> Tensor:
    demand(mode in ("raise", "wrap", "clip"), f"there is no mode {mode!r}")
    if mode != "raise" and index.numel() and x.numel():
        index = index % x.numel() if mode == "wrap" else index.clamp(0, x.numel() - 1)
    return x.flatten()[positions(index, x.numel())]


def _take_index(x: Slot, mode: str) -> Domain:
    return Index("x", None, negative=True) if mode == "raise" else Whole(-2 * x.size, 2 * x.size)


def _selected_elements(x: Slot, index: Any, axis: Any) -> float:
    index, axis = in_order(index, axis)
    return float(x.size / x.shape[axis] * index.size)


op(
    "gather Tensor.gather",
    gather,
    signature=lambda x, index, axis=None, name=None, out=None, *, dim=None: ...,
    legal="takes(x, index, axis=0); x: T[N, ...]; index: I[K] | I[K] | I[]; axis: axis(x);"
    " x[axis] > 0; T: Number | Bool"
    " || takes(x, dim, index); x: T[S]; dim: axis(S); index: i64[put(1..S, dim, K)];"
    " S: shape(1, 5, 1); T: Float | i32 | i64",
    **either_order(negative=True),
    dim=Axis(),
    output_elements=_selected_elements,
    example="f32[3,4,5], i64[6], 1; f32[3,4], i32[], i64[1]; f32[3,4], 1, i64[2,6]",
)
op(
    "index_select",
    index_select,
    legal="x: T[N, ...]; index: I[K]; axis: axis(x); x[axis] > 0",
    **either_order(negative=False),
    output_elements=_selected_elements,
    example="f32[3,4,5], i32[6], -2",
)
op(
    "take_along_axis",
    take_along_axis,
    indices=Index("arr", "axis", negative=True),
    output_elements=lambda arr, indices, axis: max(
        indices.size, arr.size / arr.shape[axis] * indices.shape[axis]
    ),
    example="f32[3,4], i64[1,6], 1; f32[3,4], i64[2,6], 1, False",
    legal="arr: T[S]; indices: I[put([n | 1 for n in S] if broadcast else 1..S, axis, K)];"
    " axis: axis(S); S: shape(1, 5, 1)",
)
op(
    "index_sample",
    index_sample,
    index=Index("x", 1),
    example="f32[3,4], i32[3,6]",
    legal="x: T[N, size(1)]; index: I[N, K]",
)
op(
    "gather_nd",
    gather_nd,
    index=_COORDINATES,
    output_elements=lambda x, index: elements([*index.shape[:-1], *x.shape[index.shape[-1] :]]),
    example="f32[3,4,5], i64[2,7,2]",
    legal="x: T[S, ...]; index: I[shape(0, 2), rank(S)]; S: shape(1, 3, 1); ...: shape(0, 2)",
)
op(
    "take",
    take,
    index=Depending("index", _take_index),
    example='f32[3,4], i64[2,9]; f32[3,4], i64[9], "wrap"; f32[3,4], i64[9], "clip"',
    legal="x: T[shape(0, 5, 1)]; index: I[shape(0, 3)]; mode: 'raise' | 'wrap' | 'clip'",
)


def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = False,
    observed: Any = None,
) -> Tensor:
    demand(arr.ndim == indices.ndim, "the index must have the input's rank")
    axis = axis_in(arr.ndim, axis)
    indices = positions(indices, arr.shape[axis] if arr.ndim else 1)
    covers(getattr(values, "dtype", arr.dtype) is arr.dtype, "only one dtype is documented")
    if broadcast:
        indices = indices.expand([-1 if a == axis else n for a, n in enumerate(arr.shape)])
    if broadcast or not torch.is_tensor(values):
        values = converted(values, arr.dtype).expand(indices.shape)
    # PyTorch has no gradient for values that the index leaves unused.
    values = values[tuple(map(slice, indices.shape))]
    if reduce == "assign":
        if has_repeats(indices, axis):
            return contested(arr, lambda t: t.gather(axis, indices), values, observed)
        return arr.scatter(axis, indices, values)
    reduce = _REDUCTIONS.get(reduce, reduce)
    return arr.scatter_reduce(axis, indices, values, reduce, include_self=include_self)


def _written(of: str, axis: int, overwrites: bool) -> Domain:
    return Overwriting(of, axis) if overwrites else Index(of, axis)


def scatter(
    x: Tensor,
    index: Any,
    updates: Any,
    overwrite: Any,
    observed: Any,
    dim: Any = None,
    src: Any = None,
    value: Any = None,
    reduce: str | None = None,
) -> Tensor:
    if (along := along_dim(index, dim)) is not None:
        source = next(given for given in (src, value, overwrite) if given is not None)
        index = updates if dim is None else index
        return put_along_axis(x, index, source, along, reduce or "assign", observed=observed)
    demand(index.shape[1:] in ((), (1,)), "the index must be a vector or one column")
    rows = positions(index, len(x)).flatten()
    updates = updates[: len(rows)] if index.ndim else updates.reshape(1, *x.shape[1:])
    demand(updates.shape == (len(rows), *x.shape[1:]), "the updates do not fit x and the index")
    if overwrite and has_repeats(rows):
        return contested(x, lambda t: t[rows], updates, observed, all_count=True)
    if overwrite:
        return x.index_copy(0, rows, updates)
    # Rows that are added to start from zero.
    return x.index_fill(0, rows, 0).index_add(0, rows, updates)


def _scatter_parameters(
    x: Any,
    index: Any,
    updates: Any = None,
    overwrite: Any = True,
    name: Any = None,
    out: Any = None,
    **as_in_pytorch: Any,
) -> None:
    """Called as PyTorch's, the axis lands in `index`, and the next two move along likewise."""


def _scatter_index(index: Any, overwrite: Any, dim: Any = None, reduce: Any = None) -> Domain:
    if isinstance(index, int):
        return Axis()
    if dim is not None:
        return _written("x", dim, not reduce)
    return Index("x", negative=True, distinct=bool(overwrite))


def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    rows, flat = coordinates(x, index)
    demand(updates.shape == flat.shape + rows.shape[1:], "the updates do not fit the index")
    updates = updates.reshape(flat.numel(), *rows.shape[1:])
    return rows.index_add(0, flat.flatten(), updates).reshape(x.shape)


def index_add(x: Tensor, index: Any, axis: Any, value: Tensor, alpha: Any = 1) -> Tensor:
    index, axis = in_order(index, axis)
    axis = axis_in(x.ndim, axis)
    fitting = (*x.shape[:axis], index.numel(), *x.shape[axis + 1 :])
    demand(value.shape == fitting, "the value does not fit x and the index")
    return x.index_add(axis, positions(index, x.shape[axis]), value, alpha=alpha)


def index_fill(x: Tensor, index: Tensor, axis: int, value: Any) -> Tensor:
    covers(index.ndim == 1, _ONLY_VECTORS)
    axis = axis_in(x.ndim, axis)
    return x.index_fill(axis, positions(index, x.shape[axis]), converted(value, x.dtype))


op(
    "put_along_axis",
    put_along_axis,
    indices=Depending("index", lambda axis, reduce: _written("arr", axis, reduce == "assign")),
    example='f32[3,4], i64[1,2], f32[3,2], 1; f32[3,4], i64[2,6], f32[2,6], 1, "add", True, False',
    legal="arr: T[S]; indices: I[J]; values: T[J] | T[J] | number(T) if broadcast else T[J];"
    " axis: axis(S);"
    " reduce: 'assign' | 'add' | 'mul' | 'mean' | 'amax' | 'amin' if T in Float"
    " else 'assign' | 'add' | 'amax' | 'amin';"
    " J: put(S if broadcast else 1..S, axis, 1..S[axis]); S: shape(1, 5, 1);"
    " T: Float | i32 | i64 | u8",
)
_SCATTERED = (
    "input: T[S]; dim: axis(S); index: I[J]; src: T[J]; J: put(1..S, dim, size(1));"
    " S: shape(1, 5, 1)"
)

_ALONG: dict[str, Any] = {"dim": Axis(), "index": Index("input", "dim")}
op(
    "scatter_add",
    lambda input, dim, index, src: put_along_axis(input, index, src, dim, "add"),
    example="f32[3,4], 1, i64[2,6], f32[2,6]",
    legal=_SCATTERED,
    **_ALONG,
)
op(
    "scatter_reduce",
    lambda input, dim, index, src, reduce, include_self: put_along_axis(
        input, index, src, dim, reduce, include_self
    ),
    example='f32[3,4], 1, i64[2,6], f32[2,6], "amax"',
    legal=f"{_SCATTERED};"
    " reduce: 'sum' | 'amax' | 'amin' | ('prod' | 'mean' if T in Float else 'sum')",
    **_ALONG,
)
op(
    "scatter scatter_ Tensor.scatter Tensor.scatter_",
    scatter,
    signature=_scatter_parameters,
    index=Depending("index", _scatter_index),
    updates=Depending(
        "value",
        lambda index, reduce=None: (
            _written("x", index, not reduce) if isinstance(index, int) else None
        ),
    ),
    dim=Axis(),
    example="f32[5,2], i64[3], f32[3,2]; f32[3,2], i64[5], f32[5,2], False;"
    "f32[3,4], 1, i64[3,2], f32[3,2]",
    legal="takes(x, index, updates, overwrite=True); x: T[N, ...]; index: I[K];"
    " updates: T[K, ...]; K: 1..N if overwrite else size(1); N: size(1);"
    " T: Float | i32 | i64"
    " || takes(x, dim, index, src); x: T[S]; dim: axis(S); index: i64[J]; src: T[J];"
    " J: 1..S; S: shape(1, 5, 1); T: Float | i32 | i64",
)
op(
    "scatter_nd_add",
    scatter_nd_add,
    index=_COORDINATES,
    example="f32[3,2,5], i64[7,2], f32[7,5]",
    legal="x: T[S, ...]; index: I[B, rank(S)]; updates: T[B, ...]; S: shape(1, 3, 1);"
    " B, ...: shape(0, 2)",
)
op(
    "scatter_nd",
    lambda index, updates, shape: scatter_nd_add(updates.new_zeros(extents(shape)), index, updates),
    index=Index(lambda shape, index: shape[: index.shape[-1]], negative=True),
    output_elements=elements,
    example="i64[7,2], f32[7,5], [3,2,5]",
    legal="index: I[B, rank(S)]; updates: T[B, ...]; shape: [*S, *...]; S: shape(1, 3, 1);"
    " B, ...: shape(0, 2); T: Float | i32 | i64",
)
op(
    "index_add",
    index_add,
    legal="x: T[N, ...]; index: I[K]; axis: axis(x); value: T[put(x, axis, K)]; alpha: number(T);"
    " x[axis] > 0",
    **either_order(negative=True),
    alpha=Scalar(-2, 2),
    example="f32[3,4], i32[6], 1, f32[3,6]",
)
op(
    "index_fill",
    index_fill,
    index=Index("x", "axis", negative=True),
    example="f32[3,6], i64[3], 1, 2.5",
    legal="x: T[N, ...]; index: I[K]; axis: axis(x); value: number(T); x[axis] > 0",
)


def shard_index(
    input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int
) -> Tensor:
    demand(input.ndim > 1 and input.shape[-1] == 1, "the input's last extent must be 1")
    demand(0 <= shard_id < nshards, "there is no such shard")
    demand(((input >= 0) & (input < index_num)).all(), "an id is out of range")
    size = -(-index_num // nshards)
    return torch.where(input // size == shard_id, input % size, ignore_value)


op(
    "shard_index",
    shard_index,
    input=Index(lambda index_num: index_num),
    index_num=Size(),
    nshards=Size(),
    shard_id=Index(lambda nshards: nshards),
    example="i64[9,1], 20, 3, 1",
    legal="input: I[N, ..., 1]; index_num: size(1); nshards: 1..5; shard_id: 0..nshards - 1;"
    " ignore_value: -1 | -9 | 0",
)
