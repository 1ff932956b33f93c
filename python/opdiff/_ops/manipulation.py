"""Operators that reshape, reorder or repeat one tensor's elements."""

import math
from typing import Any

import numpy as np
import torch

from opdiff._domains import Axis, Size, Slot
from opdiff._ops.common import Tensor, demand, elements, listed, single
from opdiff._ops.positions import axis_in, extents, factors, places
from opdiff._records import op


def reshape(x: Tensor, shape: Any) -> Tensor:
    # 0 copies the input's extent, except that an empty tensor can be given an extent of 0.
    wanted = extents(shape)
    if x.numel():
        wanted = [extent or x.shape[axis] for axis, extent in enumerate(wanted)]
    elif -1 in wanted and 0 in wanted:
        # What -1 stands for then follows from the other extents, if the zeros are the input's.
        demand(wanted.count(0) == x.shape.count(0), "the extent -1 is ambiguous")
        rest = math.prod(filter(None, x.shape)) / -math.prod(filter(None, wanted))
        demand(rest.is_integer(), "the shape does not divide the input's")
        wanted[wanted.index(-1)] = int(rest)
    return x.reshape(wanted)


def squeeze(x: Tensor, axis: Any) -> Tensor:
    axes = [] if axis is None else listed(axis)
    return x.squeeze(list({axis_in(x.ndim, a) for a in axes})) if axes else x.squeeze()


def unsqueeze(x: Tensor, axis: Any) -> Tensor:
    # Each axis counts in the result of the one before.
    for each in listed(axis):
        x = x.unsqueeze(each)
    return x


op(
    "reshape",
    reshape,
    shape=Size(lambda slot, x, shape: factors(slot, shape, x.size, x.shape)),
    example="f32[3,4,5], [0,-1,2]; f32[6,10], i32[3]; f32[6,10], [i64[],2,i64[1]]",
)
op(
    "unflatten",
    lambda x, axis, shape: x.unflatten(axis, extents(shape)),
    shape=Size(lambda slot, x, axis, shape: factors(slot, shape, x.shape[axis])),
    example="f32[3,12], 1, [-1,4]; f32[3,12], -1, i64[2]",
)
op(
    "flatten",
    lambda x, start_axis=0, stop_axis=-1: x.flatten(start_axis, stop_axis),
    start_axis=Axis(),
    stop_axis=Axis(),
    example="f32[2,3,4,5], 1, -2",
)
op("ravel", torch.ravel)
op("squeeze", squeeze, example="f32[1,3,1,5], [0,1]; f32[1,3,1]")
op("unsqueeze", unsqueeze, axis=Axis(extra=1), example="f32[3,5], [0,-1]; f32[3,5], i64[1]")

op("atleast_1d", lambda inputs: torch.atleast_1d(*inputs), example="f32[]; f32[], f32[]")
op("atleast_2d", lambda inputs: torch.atleast_2d(*inputs), example="f32[3], f32[]")
op("atleast_3d", lambda inputs: torch.atleast_3d(*inputs), example="f32[3], f32[2,3], f32[]")


def transpose(x: Tensor, perm: Any, dim0: Any, dim1: Any) -> Tensor:
    """Two bare axes in place of a permutation are swapped."""
    swapped = [axis for axis in (perm, dim0, dim1) if isinstance(axis, int)]
    return x.transpose(*swapped) if swapped else x.permute(perm)


op(
    "transpose transpose_ swapaxes Tensor.transpose Tensor.transpose_ Tensor.swapaxes",
    lambda x, order, dim0, dim1, perm: transpose(x, order if perm is None else perm, dim0, dim1),
    signature=lambda x, order=None, dim1=None, name=None, *, dim0=None, perm=None: ...,
    order=Axis(),
    perm=Axis(),
    dim0=Axis(),
    dim1=Axis(),
    example="f32[3,4,5], [2,0,-2]; f32[3,4,5], 0, -1; f32[3,4], perm=[1,0]",
)
op("permute", lambda input, dims: input.permute(dims), dims=Axis(), example="f32[3,4,5], [2,0,1]")
op("t", torch.t)
op("Tensor.mT", lambda x: x.transpose(-2, -1), signature=lambda x: ..., example="f32[2,3,4]")
op("Tensor.T", lambda x: x.permute(list(range(x.ndim))[::-1]), signature=lambda x: ...)
op(
    "moveaxis",
    lambda x, source, destination: x.movedim(listed(source), listed(destination)),
    source=Axis(),
    destination=Axis(),
    example="f32[2,3,4], [0,1], [-1,0]",
)
op("flip", lambda x, axis: x.flip(listed(axis)), example="f32[3,4,5], [0,-1]")
op(
    "rot90",
    lambda x, k, axes: x.rot90(k, axes),
    k=Size(-4, 4),
    axes=Axis(),
    example="f32[3,4,5], -1, [2,0]",
)
op(
    "roll",
    lambda x, shifts, axis: x.roll(extents(shifts), [] if axis is None else listed(axis)),
    shifts=Size(-20, 20),
    example="f32[3,5], [1,-7], [0,1]; f32[3,5], i64[2], [0,1]",
)


def expanded(x: Any, shape: Any) -> list[int]:
    wanted = extents(shape)
    own = [-1] * (len(wanted) - x.ndim) + list(x.shape)
    return [old if new == -1 else new for old, new in zip(own, wanted, strict=True)]


def expansion(slot: Slot, x: Slot, shape: Any) -> list[int]:
    numbers, mine = places(slot, shape)
    own = [1] * (len(numbers) - x.ndim) + list(x.shape)
    return [int(slot.integers(1, 6, ())) if extent == 1 else extent for extent in own[mine]]


def tile(x: Tensor, repeat_times: Any) -> Tensor:
    return x.tile(extents(repeat_times))


def repeat_interleave(x: Tensor, repeats: Any, axis: Any, output_size: Any = None) -> Tensor:
    counts = single(repeats)
    counts = counts if isinstance(counts, int) else torch.tensor(counts, dtype=torch.int64)
    return x.repeat_interleave(counts, axis, output_size=output_size)


def repeat_counts(slot: Slot, x: Slot, axis: Any, output_size: Any = None) -> Any:
    if output_size is None:
        return slot.integers(int(slot.size == 1), 4)
    if slot.size == 1:
        return output_size // (x.size if axis is None else x.shape[axis])
    return np.bincount(slot.integers(0, slot.size, (output_size,)), minlength=slot.size)


op(
    "expand broadcast_to",
    lambda x, shape: x.expand(extents(shape)),
    shape=Size(expansion),
    output_elements=lambda x, shape: elements(expanded(x, shape)),
    example="f32[3,1], [2,-1,4]; f32[3,1], i32[3]",
)
op(
    "expand_as",
    lambda x, y: x.expand_as(y),
    no_gradient={"y": "only its shape is used"},
    example="f32[3,1], f32[2,3,4]",
)
op(
    "broadcast_tensors",
    lambda input: torch.broadcast_tensors(*input),
    output_elements=lambda input: (
        len(input) * elements(np.broadcast_shapes(*(x.shape for x in input)))
    ),
    example="[f32[3,1], f32[2,1,4], f32[4]]",
)


def _broadcast_shape(x_shape: Any, y_shape: Any) -> list[int]:
    """An unknown extent, -1, yields to any but 1."""
    known = torch.broadcast_shapes(*([1 if n == -1 else n for n in s] for s in (x_shape, y_shape)))
    unknown = {i - len(s) for s in (x_shape, y_shape) for i, n in enumerate(s) if n == -1}
    return [-1 if n == 1 and i in unknown else n for i, n in enumerate(known, -len(known))]


op("broadcast_shape", _broadcast_shape, example="[2,1,3], [4,1]; [-1,-1,3], [4,-1]")
op(
    "tile",
    tile,
    repeat_times=Size(1, 3),
    output_elements=lambda x, repeat_times: x.size * elements(repeat_times),
    example="f32[3,5], [2,1,3]; f32[3,5], i32[1]",
)
op(
    "Tensor.repeat",
    lambda x, counts, repeats: x.repeat(extents(single(counts or repeats))),
    signature=lambda x, *counts, repeats=None: ...,
    counts=Size(1, 3),
    repeats=Size(1, 3),
    output_elements=lambda x, counts, repeats: x.size * elements(single(counts or repeats)),
    example="f32[3,5], 2, 1, 3; f32[3,5], [2,3]",
)
op(
    "repeat_interleave",
    repeat_interleave,
    repeats=Size(repeat_counts),
    output_elements=lambda x, repeats: x.size * np.mean(repeats),
    example="f32[3,5], 2; f32[3,5], i64[5], 1; f32[3,5], i64[5], 1, output_size=9",
)
