"""`x[item]` and `x[item] = value`, and the operators that take or replace a slice."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import Tensor, covers, demand, listed
from opdiff._ops.positions import (
    apart,
    axis_in,
    contested,
    converted,
    extents,
    from_either_end,
    has_repeats,
    places,
    positions,
    trues,
    whole,
)
from opdiff._records.domains import Arguments, Axis, Domain, Index, Size, Slot, Whole
from opdiff._records.record import op


def _is_mask(entry: Any) -> bool:
    return str(getattr(entry, "dtype", "")).endswith("bool")


def _entries(item: Any, as_array: Any) -> list[Any]:
    """A subscript's parts. As in NumPy, a list is an array and never a tuple of parts."""
    parts = item if isinstance(item, tuple) else (item,)
    return [as_array(part) if isinstance(part, list | tuple | range) else part for part in parts]


def _width(entry: Any) -> int:
    """How many of the tensor's axes an entry indexes."""
    if entry is None or entry is Ellipsis or isinstance(entry, bool):
        return 0
    return int(entry.ndim) if _is_mask(entry) else 1


def _located(entries: list[Any], rank: int) -> Iterator[tuple[Any, int]]:
    """Each entry with its first axis. The axes that the subscript skips get whole slices."""
    skipped = rank - sum(map(_width, entries))
    demand(skipped >= 0, "there are too many indices")
    ellipses = sum(entry is Ellipsis for entry in entries)
    demand(ellipses <= 1, "there is more than one ellipsis")
    axis = 0
    for entry in entries if ellipses else [*entries, Ellipsis]:
        for part in [slice(None)] * skipped if entry is Ellipsis else [entry]:
            yield part, axis
            axis += _width(part)


def _index_tensor(items: Any) -> Tensor:
    array = np.array(listed(items))
    return torch.from_numpy(array if array.size else array.astype(np.int64))


def _demand_within(x: Tensor, arrays: list[tuple[Tensor, int]]) -> None:
    """An empty array selects nothing, so the others then do no harm."""
    if not all(entry.numel() for entry, _ in arrays):
        return
    for entry, axis in arrays:
        if _is_mask(entry):
            demand(entry.shape == x.shape[axis : axis + entry.ndim], "a mask does not fit its axes")
        else:
            covers(entry.dtype in (torch.int32, torch.int64), "the index has no documented dtype")
            positions(entry, x.shape[axis])


def _forwards(x: Tensor, item: Any) -> tuple[list[int], tuple[Any, ...]]:
    """PyTorch has no negative steps: the axes to flip, and the subscript to use then."""
    flipped, parts = [], []
    located = list(_located(_entries(item, _index_tensor), x.ndim))
    _demand_within(x, [(entry, axis) for entry, axis in located if torch.is_tensor(entry)])
    for entry, axis in located:
        if isinstance(entry, slice):
            given = (entry.start, entry.stop, entry.step)
            bounds = slice(*(None if bound is None else whole(bound) for bound in given))
            start, stop, step = bounds.indices(x.shape[axis])
            if step < 0:
                flipped.append(axis)
                start, stop, step = x.shape[axis] - 1 - start, x.shape[axis] - 1 - stop, -step
            parts.append(slice(start, stop, step))
        else:
            parts.append(entry)
    return flipped, tuple(parts)


def getitem(x: Tensor, item: Any) -> Tensor:
    flipped, parts = _forwards(x, item)
    return (x.flip(flipped) if flipped else x)[parts]


def _may_repeat(x: Tensor, parts: tuple[Any, ...]) -> bool:
    flat = torch.tensor(0)
    for entry, axis in _located(list(parts), x.ndim):
        if _is_array(entry) and not _is_mask(entry):
            flat = flat * x.shape[axis] + entry % max(x.shape[axis], 1)
    return has_repeats(flat.flatten())


def setitem(x: Tensor, item: Any, value: Any, observed: Any = None) -> Tensor:
    covers(not isinstance(value, list | tuple), "no list is documented for the value")
    flipped, parts = _forwards(x, item)
    if torch.is_tensor(value) and _may_repeat(x, parts):
        fitted = value.reshape(value.shape[-getitem(x, item).ndim :])
        return contested(x, lambda t: getitem(t, item), fitted, observed, all_count=True)
    result = x.flip(flipped) if flipped else x.clone()
    result[parts] = converted(value, x.dtype)
    return result.flip(flipped) if flipped else result


def _is_array(entry: Any) -> bool:
    return getattr(entry, "ndim", 0) > 0


def _selected_count(located: list[tuple[Any, int]], value: Any) -> int | None:
    """How many elements a mask must select to fit the other arrays and the value."""
    kept = [entry for entry, _ in located if _is_array(entry) or isinstance(entry, slice | None)]
    arrays = [place for place, entry in enumerate(kept) if _is_array(entry)]
    # Adjacent arrays leave their axis in place, and others put it first.
    adjacent = arrays[-1] - arrays[0] < len(arrays)
    after = len(kept) - (arrays[-1] + 1 if adjacent else len(arrays))
    counts = [kept[place].shape[-1] for place in arrays if not _is_mask(kept[place])]
    counts += getattr(value, "shape", ())[::-1][after : after + 1]
    masks = [kept[place].size for place in arrays if _is_mask(kept[place])]
    free = (min(masks) + 1) // 2 if len(masks) > 1 else None
    return next((count for count in counts if count != 1), free)


class Subscript(Domain):
    """The tensors in a subscript of `x`: positions from either end, masks and slice bounds."""

    role = "index"

    def parts(self, arguments: Arguments) -> tuple[Slot, Any, Any]:
        """The call as `x[item] = value`."""
        return arguments["x"], arguments["item"], arguments["value"]

    def _located(self, arguments: Arguments) -> tuple[Any, list[tuple[Any, int]], Any]:
        x, item, value = self.parts(arguments)
        return x.shape, list(_located(_entries(item, np.array), x.ndim)), value

    def limits(self, slot: Slot | None, arguments: Arguments) -> tuple[int, int] | None:
        shape, located, _ = self._located(arguments)
        if slot is None:
            # Beyond the longest axis, a plain number is out of range wherever it stands.
            axes = [axis for entry, axis in located if type(entry) is int]
        else:
            axes = [axis for entry, axis in located if entry is slot and not _is_mask(slot)]
        bound = max((shape[axis] for axis in axes), default=None)
        return None if bound is None else (-bound, bound - 1)

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        shape, located, value = self._located(arguments)
        if _is_mask(slot):
            count = _selected_count(located, value) if slot.ndim else None
            return None if count is None else trues(slot, count)
        earlier = 1  # how many combinations the index tensors before this one can take
        for entry, axis in located:
            if isinstance(entry, slice):
                half = shape[axis] // 2
                for bound, low, high in (
                    (entry.start, 0, half),
                    (entry.stop, half + 1, max(shape[axis], half + 1)),
                    (entry.step, 1, 3),
                ):
                    if bound is slot:
                        return Whole(low, high)
            elif entry is slot:
                bound = max(shape[axis], 1)
                if not isinstance(value, Slot) or arguments["accumulate"]:
                    repeats = slot.fill == "repeats"
                    return slot.indices(-bound, bound) if repeats else Whole(-bound, bound - 1)
                # Which of two values lands on one element is undefined.
                rank, lane = np.divmod(np.arange(slot.size), earlier)
                return from_either_end(slot, apart(slot, bound, lane, rank), bound)
            elif isinstance(entry, Slot) and entry.shape == slot.shape and not _is_mask(entry):
                earlier *= shape[axis]
        return Whole(0, 0)


class _Indices(Subscript):
    def parts(self, arguments: Arguments) -> tuple[Slot, Any, Any]:
        return arguments["x"], tuple(arguments["indices"]), arguments["value"]


def gathered_elements(x: Slot, item: Any) -> float:
    located = list(_located(_entries(item, np.array), x.ndim))
    arrays = [(e.size,) if _is_mask(e) else e.shape for e, _ in located if _is_array(e)]
    kept = [x.shape[axis] for entry, axis in located if isinstance(entry, slice)]
    return float(math.prod(kept) * math.prod(np.broadcast_shapes(*arrays)))


def index_put(x: Tensor, indices: Any, value: Tensor, accumulate: bool, observed: Any) -> Tensor:
    if accumulate:
        _demand_within(x, list(_located(list(indices), x.ndim))[: len(indices)])
        return x.index_put(tuple(indices), value, accumulate=True)
    return setitem(x, tuple(indices), value, observed)


_SLICE = "slice(None | -n - 1..n + 1, None | -n - 1..n + 1, None | 1..3 | -2..-1)"
_BASIC = f"[{_SLICE} | slice(None, None, None) | -n..n - 1 for n in {{}}]"
_SUBSCRIPTS = (
    f"x: T[N, ...]; item: tuple({_BASIC.format('x[:1..rank(x)]')})",
    f"x: T[...]; item: (*([] | [None]), Ellipsis, *{_BASIC.format('x[1:]')}, *([] | [None]))",
    "x: T[N, ...]; item: I[shape(0, 2)] | many(-N..N - 1, 1..4); nonempty",
    "x: T[N, M, ...]; item: (I[K] | slice(None, None, None), I[K] | I[size(), 1]); nonempty",
    "x: T[N, ...]; item: Bool[x[:1..rank(x)]]",
)
_ASSIGNMENTS = (
    f"{_SUBSCRIPTS[0]}; value: number(T) | T[]",
    f"{_SUBSCRIPTS[1]}; value: number(T) | T[]",
    "x: T[N, ...]; item: -N..N - 1; value: T[~...]",
    "x: T[N, ...]; item: slice(None, None, K); value: T[~[(N + K - 1) / K, *...]]; K: 1..3",
    "x: T[N, ...]; item: I[K]; value: T[~[K, *...]] | number(T); K: 1..N; nonempty",
    f"{_SUBSCRIPTS[4]}; value: number(T) | T[]",
)

op(
    "Tensor.__getitem__",
    getitem,
    signature=lambda x, item: ...,
    item=Subscript(),
    output_elements=gathered_elements,
    example="f32[4,5], (slice(None,None,-2), None, 1); f32[4,5], i64[7]; f32[4,5], b[4]",
    legal=" || ".join(f"{form}; T: Number | Bool" for form in _SUBSCRIPTS),
)
op(
    "Tensor.__setitem__",
    setitem,
    signature=lambda x, item, value: ...,
    item=Subscript(),
    example="f32[4,5], (i64[7], i64[7]), f32[7]; f32[4,5], (Ellipsis, slice(1,None,2)), 1.5",
    legal=" || ".join(f"{form}; T: Number | Bool" for form in _ASSIGNMENTS),
)
op(
    "index_put",
    index_put,
    indices=_Indices(),
    example="f32[4,5], (i64[9], i64[9]), f32[9], True; f32[4,5], (b[4,5],), f32[6]",
    legal="x: T[S, ...]; indices: tuple(many(I[K], rank(S))); value: T[K, ...] | T[...] | T[];"
    " K: size(1) if accumulate else 1..prod(S); S: shape(1, 3); ...: shape(0, 2); nonempty"
    " || x: T[N, ...]; indices: (Bool[x[:1..rank(x)]],); value: T[]; nonempty",
)


def window(x: Tensor, axes: Any, starts: Any, ends: Any, strides: Any = None) -> tuple[slice, ...]:
    axes = [axis_in(x.ndim, axis) for axis in listed(axes)]
    steps = [1] * len(axes) if strides is None else extents(strides)
    bounds = extents(starts), extents(ends), steps
    demand(all(len(each) == len(axes) for each in bounds), "each axis needs one of each bound")
    demand(len(set(axes)) == len(axes), "an axis is sliced twice")
    item = [slice(None)] * x.ndim
    for axis, *its_bounds in zip(axes, *bounds, strict=True):
        item[axis] = slice(*its_bounds)
    return tuple(item)


def _bounds(slot: Slot, given: Any, x: Slot, axes: Any, upper: bool) -> Any:
    """In the lower or the upper half of each axis, so that the slice is not empty."""
    lengths = np.array([x.shape[axis] for axis in listed(axes)[places(slot, given)[1]]])
    half = (lengths + 1) // 2
    return slot.integers(half * upper, lengths + 1 if upper else half, lengths.shape)


def select_scatter(x: Tensor, values: Tensor, axis: int, index: Any) -> Tensor:
    axis = axis_in(x.ndim, axis)
    positions(torch.tensor(whole(index)), x.shape[axis])
    # PyTorch's own cannot be differentiated for complex numbers.
    return setitem(x, (*[slice(None)] * axis, whole(index)), values)


def crop(x: Tensor, shape: Any, offsets: Any) -> Tensor:
    sizes = [-1] * x.ndim if shape is None else extents(shape)
    starts = [0] * x.ndim if offsets is None else extents(offsets)
    for axis, start, size in zip(range(x.ndim), starts, sizes, strict=True):
        demand(0 <= start <= x.shape[axis] - max(size, 0), "the crop leaves the tensor")
        x = x.narrow(axis, start, x.shape[axis] - start if size == -1 else size)
    return x


def _crop_shape(slot: Slot, x: Slot, shape: Any, offsets: Any) -> Any:
    room = (np.array(x.shape) - (0 if offsets is None else offsets))[places(slot, shape)[1]]
    return slot.integers(1, room + 1, room.shape)


op(
    "slice",
    lambda input, axes, starts, ends: getitem(input, window(input, axes, starts, ends)),
    axes=Axis(),
    starts=Size(lambda slot, input, axes, starts: _bounds(slot, starts, input, axes, False)),
    ends=Size(lambda slot, input, axes, ends: _bounds(slot, ends, input, axes, True)),
    example="f32[4,5,6], [0,2], [1,-4], [3,100]; f32[4,5,6], [0,2], i32[2], [i32[1],-1]",
    legal="input: T[N, ...]; axes: axes(input); starts, ends: -input[axes] - 2..input[axes] + 2;"
    " T: Number | Bool"
    " || input: T[N, ...]; axes: axes(input); starts: 0..input[axes] / 2 | I[len(axes)];"
    " ends: (input[axes] + 1) / 2..input[axes] | I[len(axes)]; T: Number | Bool; nonempty",
)
_STRIDED: dict[str, Any] = {
    "axes": Axis(),
    "starts": Size(lambda slot, x, axes, starts: _bounds(slot, starts, x, axes, False)),
    "ends": Size(lambda slot, x, axes, ends: _bounds(slot, ends, x, axes, True)),
    "strides": Size(1, 3),
}
op(
    "strided_slice",
    lambda x, axes, starts, ends, strides: getitem(x, window(x, axes, starts, ends, strides)),
    example="f32[6,7], [0,1], [1,-1], [6,0], [2,-3]",
    legal="x: T[N, ...]; axes: axes(x) % rank(x); starts: 0..x[axes] - 1;"
    " ends: starts + 1..x[axes] + 2; strides: many(1..3, len(axes)); nonempty"
    " || x: T[N, ...]; axes: axes(x) % rank(x); starts, ends: -x[axes]..x[axes] - 1;"
    " strides: many(1..3 | -3..-1, len(axes)); nonempty",
    **_STRIDED,
)
op(
    "slice_scatter",
    lambda x, value, axes, starts, ends, strides: setitem(
        x, window(x, axes, starts, ends, strides), value
    ),
    example="f32[3,7], f32[3,2], [1], [2], [6], [2]",
    legal="x: T[N, ...]; value: T[put(x, axes, (ends - starts + strides - 1) / strides)];"
    " axes: axes(x) % rank(x); starts: 0..x[axes] - 1; ends: starts + 1..x[axes];"
    " strides: many(1..3, len(axes)); nonempty",
    **_STRIDED,
)
op(
    "select_scatter",
    select_scatter,
    index=Index("x", "axis", negative=True),
    example="f32[3,4,5], f32[3,5], 1, 2",
    legal="x: T[N, ...]; values: T[drop(x, axis)]; axis: axis(x); index: -x[axis]..x[axis] - 1",
)
op(
    "narrow",
    lambda input, dim, start, length: input.narrow(dim, whole(start), length),
    dim=Axis(),
    start=Size(lambda input, dim, length: Whole(0, input.shape[dim] - length)),
    length=Size(),
    example="f32[3,7], 1, -4, 3",
    legal="input: T[N, ...]; dim: axis(input); start: -input[dim]..input[dim] - 1;"
    " length: 0..input[dim] - start % input[dim]; T: Number | Bool",
)
op(
    "crop",
    crop,
    shape=Size(_crop_shape),
    offsets=Size(0, 1),
    example="f32[4,5], [2,-1], [1,2]; f32[4,5], i32[2], i32[2]",
    legal="x: T[N, ...]; offsets: 0..x - 1; shape!: [n | -1 for n in 1..x - (offsets or 0)];"
    " T: f32 | f64 | i32 | i64; nonempty",
)
