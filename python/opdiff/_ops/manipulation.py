"""Operators that reshape, reorder or repeat one tensor's elements."""

import math
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import Tensor, covers, demand, differs_from_docs, elements, listed, single
from opdiff._ops.positions import axis_in, extents, factors, places
from opdiff._ops.promotion import unpromoted
from opdiff._records.domains import Axis, Size, Slot, slots_in
from opdiff._records.record import op


def _fitted(shape: list[int], count: int) -> list[int] | None:
    """The shape with its -1 worked out, if it can hold `count` elements in just one way."""
    known = math.prod(extent for extent in shape if extent != -1)
    if -1 not in shape:
        return shape if known == count else None
    if known == 0 or count % known:
        return None
    return [count // known if extent == -1 else extent for extent in shape]


def reshape(x: Tensor, shape: Any) -> Tensor:
    wanted = extents(shape)
    demand(min(wanted, default=0) >= -1 and wanted.count(-1) <= 1, "only one extent may be -1")
    # 0 copies the input's extent.
    copied = [x.shape[a] if n == 0 and a < x.ndim else n for a, n in enumerate(wanted)]
    if (fitted := _fitted(copied, x.numel())) is not None:
        return x.reshape(fitted)
    demand(x.numel() == 0 and 0 in wanted, "the shape does not hold the input's elements")
    if -1 not in wanted:
        differs_from_docs("0 is an extent of 0, as in NumPy, where a copied extent would not fit")
        return x.reshape(wanted)
    # Any number would do for -1. The natural one keeps the product of the extents that are not 0.
    rest = _fitted([extent or 1 for extent in copied], math.prod(filter(None, x.shape)))
    covers(rest and copied.count(0) == x.shape.count(0), "the extent -1 is ambiguous")
    return x.reshape([old and new for old, new in zip(copied, rest or (), strict=True)])


def unflatten(x: Tensor, axis: int, shape: Any) -> Tensor:
    wanted, axis = extents(shape), axis_in(x.ndim, axis)
    demand(-1 in wanted or math.prod(wanted) == x.shape[axis], "the shape does not hold the axis")
    return x.unflatten(axis, wanted)


def squeeze(x: Tensor, axis: Any) -> Tensor:
    axes = [] if axis is None else listed(axis)
    return x.squeeze(list({axis_in(x.ndim, a) for a in axes})) if axes else x.squeeze()


def _with_ones(shape: Any, places: list[int]) -> list[int]:
    """With a 1 at each of these places of the result. A repeated place pushes the other along."""
    shape = list(shape)
    for place in sorted(places):
        shape.insert(place, 1)
    return shape


def unsqueeze(x: Tensor, axis: Any, observed: Any) -> Tensor:
    """The axes are places in the result, whatever their order."""
    axes = listed(axis)
    shape = _with_ones(x.shape, [axis_in(x.ndim + len(axes), each) for each in axes])
    # The documentation also counts a negative axis as if it were the only one.
    alone = _with_ones(x.shape, [each + (x.ndim + 1) * (each < 0) for each in axes])
    if torch.is_tensor(observed) and list(observed.shape) == alone:
        return x.reshape(alone)
    if shape != alone:
        differs_from_docs("a negative axis counts from the end of the result, as in NumPy")
    return x.reshape(shape)


op(
    "reshape",
    reshape,
    shape=Size(lambda slot, x, shape: factors(slot, shape, x.size, x.shape)),
    example="f32[3,4,5], [0,-1,2]; f32[6,10], i32[3]; f32[6,10], [i64[],2,i64[1]]",
    legal="x: T[...]; shape: F | put(F, axis(F), -1) | I[1..3]; F: factors(prod(x), 1..5);"
    " T: Any; nonempty"
    " || x: T[N, ...]; shape: [0, *factors(prod(x[1:]), 1..3)] if prod(x) else [*x]; T: Any"
    " || x: T[many(1, 0..3)]; shape: many(1, 0..3); T: Any",
)
op(
    "unflatten",
    unflatten,
    shape=Size(lambda slot, x, axis, shape: factors(slot, shape, x.shape[axis])),
    example="f32[3,12], 1, [-1,4]; f32[3,12], -1, i64[2]",
    legal="x: T[put(S, axis, prod(F))]; axis: axis(S); shape: F | put(F, axis(F), -1);"
    " F: shape(1, 3, 1); S: shape(1, 3, 1)",
)
op(
    "flatten",
    lambda x, start_axis=0, stop_axis=-1: x.flatten(start_axis, stop_axis),
    start_axis=Axis(),
    stop_axis=Axis(),
    example="f32[2,3,4,5], 1, -2",
    legal="x: T[...]; start_axis: axis(x); stop_axis: axis(x);"
    " start_axis % max(rank(x), 1) <= stop_axis % max(rank(x), 1); T: Any",
)
op("ravel", torch.ravel, legal="T: Any")
op(
    "squeeze",
    squeeze,
    example="f32[1,3,1,5], [0,1]; f32[1,3,1]",
    legal="x: T[[n | 1 for n in ...]]; axis: axis(x) | axes(x); T: Any",
)
op(
    "unsqueeze",
    unsqueeze,
    axis=Axis(extra=1),
    example="f32[3,5], [0,-1]; f32[3,5], i64[1]",
    legal="x: T[shape(0, 4)];"
    " axis: axis(rank(x) + 1) | I[1] | sorted(axes(rank(x) + 2, 2) % (rank(x) + 2)); T: Any",
)

op(
    "atleast_1d",
    lambda inputs: torch.atleast_1d(*inputs),
    example="f32[]; f32[], f32[]",
    legal="inputs: many(T[shape(0, 4)], 1..3)",
)
op(
    "atleast_2d",
    lambda inputs: torch.atleast_2d(*inputs),
    example="f32[3], f32[]",
    legal="inputs: many(T[shape(0, 4)], 1..3)",
)
op(
    "atleast_3d",
    lambda inputs: torch.atleast_3d(*inputs),
    example="f32[3], f32[2,3], f32[]",
    legal="inputs: many(T[shape(0, 4)], 1..3)",
)


def permute(input: Tensor, dims: Any) -> Tensor:
    axes = [axis_in(input.ndim, axis) for axis in listed(dims)]
    demand(sorted(axes) == list(range(input.ndim)), f"{dims} is no permutation of the axes")
    return input.permute(axes)


def moveaxis(x: Tensor, source: Any, destination: Any) -> Tensor:
    old, new = ([axis_in(x.ndim, axis) for axis in listed(axes)] for axes in (source, destination))
    demand(len(set(old)) == len(old) == len(new) == len(set(new)), "the axes do not pair off")
    return x.movedim(old, new)


def transpose(x: Tensor, perm: Any, dim0: Any, dim1: Any) -> Tensor:
    """Two bare axes in place of a permutation are swapped."""
    swapped = [axis for axis in (perm, dim0, dim1) if isinstance(axis, int)]
    if swapped:
        return x.transpose(*(axis_in(x.ndim, axis) for axis in swapped))
    return permute(x, perm)


op(
    "transpose transpose_ swapaxes swapdims"
    " Tensor.transpose Tensor.transpose_ Tensor.swapaxes Tensor.swapdims",
    lambda x, order, dim0, dim1, perm: transpose(x, order if perm is None else perm, dim0, dim1),
    signature=lambda x, order=None, dim1=None, name=None, *, dim0=None, perm=None: ...,
    order=Axis(),
    perm=Axis(),
    dim0=Axis(),
    dim1=Axis(),
    example="f32[3,4,5], [2,0,-2]; f32[3,4,5], 0, -1; f32[3,4], perm=[1,0]",
    legal="takes(x, perm); x: T[...]; perm: perm(x); T: Any"
    " || takes(x, dim0, dim1); x: T[N, ...]; dim0, dim1: axis(x); T: Any; not InPlace",
)
op(
    "permute",
    permute,
    dims=Axis(),
    example="f32[3,4,5], [2,0,1]",
    legal="input: T[N, ...]; dims: perm(input); T: Any",
)
op("t", torch.t, legal="input: T[shape(0, 2)]")
op(
    "Tensor.mT",
    lambda x: x.transpose(-2, -1),
    signature=lambda x: ...,
    example="f32[2,3,4]",
    legal="x: Any[..., M, N]",
)
op(
    "Tensor.T",
    lambda x: x.permute(list(range(x.ndim))[::-1]),
    signature=lambda x: ...,
    legal="T: Any",
)
op(
    "moveaxis",
    moveaxis,
    source=Axis(),
    destination=Axis(),
    example="f32[2,3,4], [0,1], [-1,0]",
    legal="x: T[N, ...]; source, destination: axis(x)"
    " || x: T[N, ...]; source, destination: axes(x, K); K: 1..rank(x)",
)
op(
    "flip",
    lambda x, axis: x.flip(listed(axis)),
    example="f32[3,4,5], [0,-1]",
    legal="x: T[N, ...]; axis: axis(x) | axes(x); T: Number | Bool",
)
op(
    "rot90",
    lambda x, k, axes: x.rot90(k, axes),
    k=Size(-4, 4),
    axes=Axis(),
    example="f32[3,4,5], -1, [2,0]",
    legal="x: T[shape(2, 5)]; axes: axes(x, 2)",
)
op(
    "roll",
    lambda x, shifts, axis: x.roll(extents(shifts), [] if axis is None else listed(axis)),
    shifts=Size(-20, 20),
    example="f32[3,5], [1,-7], [0,1]; f32[3,5], i64[2], [0,1]",
    legal="x: T[N, ...]; axis: axis(x) | axes(x);"
    " shifts: -20..20 if len(axis) == 1 else many(-20..20, len(axis)); T: Number | Bool",
)


def expanded(x: Any, shape: Any) -> list[int]:
    wanted = extents(shape)
    own = [-1] * (len(wanted) - x.ndim) + list(x.shape)
    return [old if new == -1 else new for old, new in zip(own, wanted, strict=True)]


def expand(x: Tensor, shape: Any) -> Tensor:
    wanted = extents(shape)
    demand(len(wanted) >= x.ndim, "the shape has fewer axes than x")
    demand(min(wanted, default=0) >= -1, "an extent is below -1")
    pairs = zip(x.shape[::-1], wanted[::-1], strict=False)
    demand(all(old == 1 or new in (old, -1) for old, new in pairs), "only an extent of 1 expands")
    return x.expand(wanted)


def expansion(slot: Slot, x: Slot, shape: Any) -> list[int]:
    numbers, mine = places(slot, shape)
    own = [1] * (len(numbers) - x.ndim) + list(x.shape)
    return [int(slot.integers(1, 6, ())) if extent == 1 else extent for extent in own[mine]]


def broadcast_elements(input: Any) -> float:
    shapes = [x.shape for x in slots_in(input)]
    return len(shapes) * elements(np.broadcast_shapes(*shapes))


def tile(x: Tensor, repeat_times: Any) -> Tensor:
    return x.tile(extents(repeat_times))


def repeat(x: Tensor, counts: Any, repeats: Any) -> Tensor:
    times = extents(single(counts or repeats))
    if len(times) == 1 < x.ndim:
        differs_from_docs("one count repeats the last axis, as in the example, not the first")
        return x.tile(times)
    demand(len(times) >= x.ndim, "there are fewer counts than axes")
    return x.repeat(times)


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
    expand,
    shape=Size(expansion),
    output_elements=lambda x, shape: elements(expanded(x, shape)),
    example="f32[3,1], [2,-1,4]; f32[3,1], i32[3]",
    legal="x: T[~...];"
    " shape: [...] | [*shape(0, 2, 1), *[n | -1 if n != 1 else size(1) for n in x]];"
    " T: Number | Bool",
)
op(
    "expand_as",
    lambda x, y: x.expand_as(y),
    no_gradient={"y": "only its shape is used"},
    example="f32[3,1], f32[2,3,4]",
    legal="x: T[~...]; y: T[...]",
)
op(
    "broadcast_tensors",
    lambda input: torch.broadcast_tensors(*unpromoted(input)),
    output_elements=broadcast_elements,
    example="[f32[3,1], f32[2,1,4], f32[4]]",
    legal="input: many(T[~...], 2..4)",
)


def broadcast_shape(x_shape: Any, y_shape: Any) -> list[int]:
    """An unknown extent, -1, yields to any but 1."""
    demand(min([*x_shape, *y_shape], default=0) >= -1, "an extent is below -1")
    known = torch.broadcast_shapes(*([1 if n == -1 else n for n in s] for s in (x_shape, y_shape)))
    unknown = {i - len(s) for s in (x_shape, y_shape) for i, n in enumerate(s) if n == -1}
    return [-1 if n == 1 and i in unknown else n for i, n in enumerate(known, -len(known))]


op(
    "broadcast_shape",
    broadcast_shape,
    example="[2,1,3], [4,1]; [-1,-1,3], [4,-1]",
    legal="x_shape, y_shape: ~...",
)
op(
    "tile",
    tile,
    repeat_times=Size(1, 3),
    output_elements=lambda x, repeat_times: x.size * elements(repeat_times),
    example="f32[3,5], [2,1,3]; f32[3,5], i32[1]",
    legal="x: T[...]; repeat_times: many(1..3, 1..5) | i32[1..3]",
)
op(
    "Tensor.repeat",
    repeat,
    signature=lambda x, *counts, repeats=None: ...,
    counts=Size(1, 3),
    repeats=Size(1, 3),
    output_elements=lambda x, counts, repeats: x.size * elements(single(counts or repeats)),
    example="f32[3,5], 2, 1, 3; f32[3,5], [2,3]",
    legal="x: T[N, ...]; counts: R | [R]; repeats: absent; R: many(1..3, rank(x)..5);"
    " T: Number | Bool",
)
op(
    "repeat_interleave",
    repeat_interleave,
    repeats=Size(repeat_counts),
    output_elements=lambda x, repeats: x.size * np.mean(repeats),
    example="f32[3,5], 2; f32[3,5], i64[5], 1; f32[3,5], i64[5], 1, output_size=9",
    legal="x: T[N, ...]; repeats: 1..4 | I[prod(x[axis])]; axis: axis(x); output_size: absent",
)
