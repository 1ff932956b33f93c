"""Pooling over sliding, adaptive and fractional windows, and unpooling."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from opdiff._ops.common import (
    Tensor,
    at_least_single,
    covers,
    demand,
    differs_from_docs,
    first_of,
    listed,
    same,
)
from opdiff._ops.statements import image
from opdiff._ops.windows import (
    Slide,
    channels_first,
    extents_of,
    padded,
    per_axis,
    slides,
    zeros_from,
)
from opdiff._records.domains import Index, Magnitude, Range, Scalar, Size
from opdiff._records.record import Function, legal, op

Bounds = Sequence[tuple[Tensor, Tensor]]
"""For each spatial axis, where its windows start and end."""


def _of_rank(name: str, x: Tensor) -> Any:
    return getattr(functional, name.format(x.ndim - 2))


def _along(values: Tensor, axis: int, rank: int) -> Tensor:
    return values.reshape(len(values), *[1] * (rank - axis - 1))


class _Sliding:
    """Windows at a fixed stride. Padding is explicit, as PyTorch's is symmetric and narrow."""

    def __init__(
        self, x: Tensor, kernel: Any, stride: Any, padding: Any, ceil_mode: bool, data_format: str
    ) -> None:
        demand(x.ndim == len(data_format), f"x must be {data_format}")
        covers(not (ceil_mode and str(padding).upper() == "VALID"), '"VALID" contradicts ceil_mode')
        self.axes = slides(extents_of(x, data_format), kernel, stride, padding, 1, data_format)
        self.counts = [axis.count(ceil_mode) for axis in self.axes]
        self.kernel = [axis.kernel for axis in self.axes]
        self.stride = [axis.stride for axis in self.axes]

    def _each(self) -> Iterator[tuple[Slide, int]]:
        return zip(self.axes, self.counts, strict=True)

    def _padded(self, x: Tensor, value: float) -> Tensor:
        pads = [(a.before, max(a.covered(n) - a.before - a.extent, 0)) for a, n in self._each()]
        return padded(x, pads, value)

    def bounds(self, x: Tensor, with_padding: bool = False) -> Bounds:
        found = []
        for axis, count in self._each():
            starts = torch.arange(count, device=x.device) * axis.stride - axis.before
            low, high = -axis.before * with_padding, axis.extent + axis.after * with_padding
            found.append((starts.clamp(low, high), (starts + axis.kernel).clamp(low, high)))
        return found

    def sums(self, x: Tensor) -> Tensor:
        if not x.numel():
            return zeros_from([*x.shape[:2], *self.counts], x)
        x = self._padded(x, 0)
        if x.ndim == 3:  # avg_pool1d has no divisor_override
            window, step = [*self.kernel, 1], [*self.stride, 1]
            return functional.avg_pool2d(x[..., None], window, step, divisor_override=1)[..., 0]
        return _of_rank("avg_pool{}d", x)(x, self.kernel, self.stride, divisor_override=1)

    def winners(self, x: Tensor) -> Tensor:
        if not x.numel():
            return x.new_zeros((*x.shape[:2], *self.counts), dtype=torch.int64)
        wide = self._padded(x.detach(), -math.inf)
        _, index = _of_rank("max_pool{}d", x)(wide, self.kernel, self.stride, return_indices=True)
        if wide.shape == x.shape:
            return index
        places = torch.arange(math.prod(x.shape[2:]), device=x.device).reshape(x.shape[2:])
        for number, axis in enumerate(self.axes):
            inside = torch.arange(wide.shape[2 + number], device=x.device) - axis.before
            places = places.index_select(number, inside.clamp(0, axis.extent - 1))
        return places.flatten()[index]


def _at(x: Tensor, index: Tensor) -> Tensor:
    if not x.numel():
        return zeros_from(index.shape, x)
    return x.flatten(2).gather(2, index.flatten(2)).reshape(index.shape)


def _maxima(x: Tensor, index: Tensor, bounds: Bounds, return_mask: bool, observed: Any) -> Any:
    """The elements at `index`, or at the subject's own where that is a tie in the same window."""
    if not return_mask:
        return _at(x, index)
    theirs: Tensor = observed[1] if isinstance(observed, list) and len(observed) == 2 else None
    if x.numel() and torch.is_tensor(theirs) and theirs.shape == index.shape:
        theirs = theirs.to(index).clamp(0, math.prod(x.shape[2:]) - 1)
        legal = same(_at(x, index), _at(x, theirs))
        for axis, place in enumerate(torch.unravel_index(theirs, x.shape[2:])):
            starts, ends = (_along(side, axis, len(bounds)) for side in bounds[axis])
            legal &= (starts <= place) & (place < ends)
        index = torch.where(legal, theirs, index)
    return _at(x, index), index.int()


def _planes(x: Tensor, data_format: str) -> tuple[int, int]:
    return len(x), x.shape[data_format.index("C")]


def average_pool(
    x: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    exclusive: bool,
    divisor_override: float | None = None,
    data_format: str = "NCL",
) -> Tensor:
    windows = _Sliding(x, kernel_size, stride, padding, ceil_mode, data_format)
    lengths = [ends - starts for starts, ends in windows.bounds(x, with_padding=not exclusive)]
    sizes = reduce(lambda outer, inner: outer[..., None] * inner, lengths)
    covers(
        x.numel() or sizes.all() or not math.prod(_planes(x, data_format)),
        "a window of an empty input holds nothing to average",
    )
    divisor = sizes if divisor_override is None else divisor_override
    wide = at_least_single(x)
    return channels_first(lambda x: windows.sums(x) / divisor, wide, data_format).to(x.dtype)


def max_pool(
    x: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    return_mask: bool = False,
    data_format: str = "NCL",
    observed: Any = None,
) -> Any:
    demand(not return_mask or data_format[1] == "C", "return_mask needs channels first")
    windows = _Sliding(x, kernel_size, stride, padding, ceil_mode, data_format)
    bounds = windows.bounds(x)
    if math.prod([*_planes(x, data_format), *windows.counts]):
        filled = all((starts < ends).all() for starts, ends in bounds)
        covers(filled, "a window of nothing but padding has no maximum")
    if any(axis.before or axis.after for axis in windows.axes):
        differs_from_docs("padding is never the maximum, as in other frameworks; it is not zero")
    return channels_first(
        lambda x: _maxima(x, windows.winners(x), bounds, return_mask, observed), x, data_format
    )


def power_pool(
    x: Tensor,
    norm_type: float,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    data_format: str,
) -> Tensor:
    demand(norm_type != 0, "there is no 0th root")
    if isinstance(padding, bool):  # Paddle also takes PyTorch's order
        padding, ceil_mode = 0, padding
    if norm_type == math.inf:
        return max_pool(x, kernel_size, stride, padding, ceil_mode, data_format=data_format)
    windows = _Sliding(x, kernel_size, stride, padding, ceil_mode, data_format)
    powers = at_least_single(x) ** norm_type
    return (channels_first(windows.sums, powers, data_format) ** (1 / norm_type)).to(x.dtype)


def _output_extents(x: Tensor, output_size: Any) -> list[int]:
    """None keeps an extent."""
    sizes = per_axis(output_size, x.ndim - 2)
    return [old if new is None else new for old, new in zip(x.shape[2:], sizes, strict=True)]


def adaptive_average_pool(x: Tensor, output_size: Any, data_format: str | None = None) -> Tensor:
    def apply(x: Tensor) -> Tensor:
        sizes = _output_extents(x, output_size)
        if not x.numel():
            return zeros_from([*x.shape[:2], *sizes], x) + math.nan  # the mean of nothing
        return _of_rank("adaptive_avg_pool{}d", x)(x, sizes)

    return channels_first(apply, x, data_format)


def adaptive_max_pool(x: Tensor, output_size: Any, return_mask: bool, observed: Any) -> Any:
    sizes = _output_extents(x, output_size)
    bounds = []
    for extent, size in zip(x.shape[2:], sizes, strict=True):
        steps = torch.arange(size + 1, device=x.device) * extent
        bounds.append((steps[:-1] // size, -(-steps[1:] // size)))
    if x.numel():
        _, index = _of_rank("adaptive_max_pool{}d", x)(x.detach(), sizes, return_indices=True)
    else:
        index = _winners(x, bounds)
    return _maxima(x, index, bounds, return_mask, observed)


def _winners(x: Tensor, bounds: Bounds) -> Tensor:
    """The first maximum of each of any windows, found an axis at a time."""
    shape = (*x.shape[:2], *(len(starts) for starts, _ in bounds))
    if not math.prod(shape):
        return x.new_zeros(shape, dtype=torch.int64)
    demand(all((starts < ends).all() for starts, ends in bounds), "a window is empty")
    values = x.detach()
    index = torch.arange(math.prod(x.shape[2:]), device=x.device).view(x.shape[2:]).expand(x.shape)
    for axis, (starts, ends) in reversed(list(enumerate(bounds, 2))):
        offsets = torch.arange(int((ends - starts).max()), device=x.device)
        members = (slice(None),) * axis + (
            torch.minimum(starts[:, None] + offsets, ends[:, None] - 1),
        )
        values, best = values[members].max(axis + 1)
        index = index[members].gather(axis + 1, best.unsqueeze(axis + 1)).squeeze(axis + 1)
    return index


def _fractional_step(extent: int, size: int, kernel: int) -> float:
    """The mean step between windows."""
    return (extent - kernel) / max(size - bool(kernel), 1)


def _fractional_bounds(
    x: Tensor, axes: Sequence[tuple[int, int, int]], offsets: Sequence[float]
) -> Bounds:
    """The paper's steps, from the first element on."""
    bounds = []
    for (extent, size, kernel), u in zip(axes, offsets, strict=True):
        step = _fractional_step(extent, size, kernel)
        if kernel:
            # The docs' step would take the last window outside. This is PyTorch's rule.
            places = (np.arange(size + 1, dtype=np.float32) + np.float32(u)) * np.float32(step)
            edges = places.astype(np.int64)
        else:
            edges = np.ceil((np.arange(size + 1) + u) * step - 1).astype(np.int64)
        starts = torch.as_tensor(edges - edges[0], device=x.device)
        ends = starts[:-1] + kernel if kernel else starts[1:]
        bounds.append((starts[:-1], ends.clamp(max=extent)))
    return bounds


def _is_pooled(theirs: Tensor, x: Tensor, bounds: Bounds) -> bool:
    return torch.equal(_at(x, _winners(x, bounds)).nan_to_num(), theirs.to(x).nan_to_num())


def _distinct_offsets(axes: Sequence[tuple[int, int, int]]) -> list[float]:
    """One `random_u` for each way in which the windows can lie."""
    changes = {0.0, 1.0}
    for extent, size, kernel in axes:
        if step := _fractional_step(extent, size, kernel):
            crossings = np.arange(extent + 2)[:, None] / step - np.arange(size + 1)
            changes.update(crossings[(crossings > 0) & (crossings < 1)].round(6))
    return [(low + high) / 2 for low, high in pairwise(sorted(changes))]


def _offsets_seen(
    theirs: Tensor, x: Tensor, axis: int, layout: tuple[int, int, int], offsets: Sequence[float]
) -> list[float]:
    """Those that fit the subject's result along one axis, where windows tile all the others."""
    before, after = (t.detach().movedim(axis, 2).flatten(3).amax(3) for t in (x, theirs))
    return [u for u in offsets if _is_pooled(after, before, _fractional_bounds(x, [layout], [u]))]


def fractional_max_pool(
    x: Tensor,
    output_size: Any,
    kernel_size: Any,
    random_u: float | None,
    return_mask: bool,
    observed: Any,
) -> Any:
    demand(random_u is None or 0 < random_u < 1, "random_u must be in (0, 1)")
    kernel = per_axis(kernel_size or 0, x.ndim - 2)
    sizes = _output_extents(x, output_size)
    axes = list(zip(x.shape[2:], sizes, kernel, strict=True))
    demand(all((k or size) <= n for n, size, k in axes), "the windows do not fit")
    covers(all(size + k - 1 <= n for n, size, k in axes), "some windows would be the same")
    if any(kernel):
        differs_from_docs("with kernel_size, the step shrinks so that the last window fits")
    elif random_u and any(random_u * n > size for n, size, _ in axes):
        differs_from_docs("the windows start at 0, so that they divide the whole input")

    def legal(axes: Sequence[tuple[int, int, int]]) -> list[float]:
        if not random_u:
            return _distinct_offsets(axes)
        # An edge that falls on a whole number may be rounded to either side.
        slack = max(sizes) * 2**-22
        return [random_u, random_u - slack, random_u + slack]

    choices: Iterable[Sequence[float]] = [[u] * len(axes) for u in legal(axes)]
    bounds = _fractional_bounds(x, axes, next(iter(choices)))
    theirs = first_of(observed)
    if theirs is not None and theirs.numel() and theirs.shape == (*x.shape[:2], *sizes):
        if not any(kernel):
            # In the paper, each axis has a draw of its own.
            choices = product(
                *(_offsets_seen(theirs, x, i, a, legal([a])) for i, a in enumerate(axes, 2))
            )
        layouts = (_fractional_bounds(x, axes, offsets) for offsets in choices)
        bounds = next((b for b in layouts if _is_pooled(theirs, x, b)), bounds)
    return _maxima(x, _winners(x, bounds), bounds, return_mask, observed)


def _unpooled_extents(
    x: Tensor, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> list[int]:
    axes = slides(x.shape[2:], kernel_size, stride, padding)
    usual = [axis.covered(axis.extent) - axis.before - axis.after for axis in axes]
    return usual if output_size is None else per_axis(listed(output_size)[-len(axes) :], len(axes))


def _unpooled_plane(
    x: Tensor, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> int:
    return math.prod(_unpooled_extents(x, kernel_size, stride, padding, output_size))


def max_unpool(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    data_format: str,
    output_size: Any,
) -> Tensor:
    demand(data_format[1] == "C" and x.ndim == len(data_format), "x must have channels first")
    demand(x.shape == indices.shape, "x and indices differ in shape")
    sizes = _unpooled_extents(x, kernel_size, stride, padding, output_size)
    axes = slides(x.shape[2:], kernel_size, stride, padding)
    usual = _unpooled_extents(x, kernel_size, stride, padding, None)
    near = (abs(n - m) < axis.stride for n, m, axis in zip(sizes, usual, axes, strict=True))
    covers(all(near), "no pooling takes output_size to the input's size")
    planes = x.new_zeros((*x.shape[:2], math.prod(sizes)))
    return planes.scatter(2, indices.flatten(2).long(), x.flatten(2)).unflatten(2, sizes)


def _resized_elements(x: Tensor, output_size: Any, data_format: str | None = None) -> float:
    sizes = zip(extents_of(x, data_format), per_axis(output_size, x.ndim - 2), strict=True)
    return float(x.size * math.prod((new or old) / old for old, new in sizes))


def _windows(rank: int) -> str:
    return (
        f"kernel_size, stride: per(1..4, {rank}); S: shape({rank}, {rank}, 1) + kernel_size - 1;"
        " padding: 0..kernel_size / 2 | 'SAME' | (0 if ceil_mode else 'VALID'); C: size(1)"
    )


def _adaptive(rank: int) -> str:
    sizes = f"per(1..7, {rank}) | many(1..7 | None, {rank})"
    return f"S: shape({rank}, {rank}, 1); output_size: {sizes}; C: size(1)"


def _fractional(rank: int) -> str:
    return (
        f"x: T[1..2, 1..3, many(size(1, 33), {rank}) + output_size + (kernel_size or 0)];"
        f" output_size: per(1..5, {rank}); kernel_size: per(1..3, {rank}); random_u: 0.05..0.95"
    )


def _unpooled(rank: int) -> str:
    return (
        f"x: T[N, C, S]; indices: I[N, C, S]; kernel_size: per(2..3, {rank});"
        f" stride: 1..kernel_size; padding, output_size: absent; S: shape({rank}, {rank}); nonempty"
    )


def _pool(name: str, ranks: str, reference: Function, example: str, **fields: Any) -> None:
    sizes = dict.fromkeys(("kernel_size", "stride", "output_size"), Size(1, 3))
    names = " ".join(f"F.{name}{rank}d" for rank in ranks)
    op(names, reference, example=example, **{**sizes, "padding": Size(0, 1), **fields})


_pool("avg_pool", "213", average_pool, "f32[2,3,7,6], 3, 2, 1; f32[2,3,7,6], 2, ceil_mode=True")
_pool("max_pool", "213", max_pool, 'f32[2,3,7,6], 3, 2, 1, True; f32[2,3,7,6], 2, padding="SAME"')
_pool(
    "lp_pool",
    "21",
    power_pool,
    "f32[2,3,7,6], 2, 3, 2; f32[2,3,7,6], 1.5, 2",
    # Only even powers of negative numbers are sure to have a root.
    x=lambda norm_type: Magnitude(0.1, 2) if norm_type % 2 == 0 else Range(0.1, 2),
    norm_type=Scalar(1, 3),
)
for _kind, _reference, _example in (
    ("avg", adaptive_average_pool, "f32[2,3,7,6], [3,4]"),
    ("max", adaptive_max_pool, "f32[2,3,7,6], [3,4], True"),
):
    _pool(f"adaptive_{_kind}_pool", "213", _reference, _example, output_elements=_resized_elements)
_pool(
    "fractional_max_pool",
    "23",
    fractional_max_pool,
    "f32[2,3,9,7], [7,5], None, 0.3, True; f32[2,3,9,7], 3, 2",
    random=lambda: {},
)
_pool(
    "max_unpool",
    "213",
    max_unpool,
    "f32[2,3,3,4], i32[2,3,3,4], 2",
    indices=Index(_unpooled_plane, distinct=True),
    output_elements=lambda x, kernel_size, stride, padding, output_size: (
        math.prod(x.shape[:2]) * _unpooled_plane(x, kernel_size, stride, padding, output_size)
    ),
)

legal("F.avg_pool1d F.max_pool1d", f"x: T[N, C, S]; {_windows(1)}")
legal("F.avg_pool2d", f"{image(2)}; {_windows(2)}; divisor_override: 1..5")
legal("F.avg_pool3d", f"{image(3)}; {_windows(3)}; divisor_override: 1..5")
legal("F.max_pool2d", f"{image(2)}; {_windows(2)}; not return_mask or data_format == 'NCHW'")
legal("F.max_pool3d", f"{image(3)}; {_windows(3)}; not return_mask or data_format == 'NCDHW'")
legal("F.lp_pool1d", f"{image(1)}; {_windows(1)}; norm_type: 1.0 | 2.0 | 3.0 | 1.5")
legal("F.lp_pool2d", f"{image(2)}; {_windows(2)}; norm_type: 1.0 | 2.0 | 3.0 | 1.5")
legal(
    "F.adaptive_avg_pool1d F.adaptive_max_pool1d",
    "x: T[N, C, size(1)]; output_size: 1..9; C: size(1)",
)
legal("F.adaptive_avg_pool2d", f"{image(2)}; {_adaptive(2)}")
legal("F.adaptive_avg_pool3d", f"{image(3)}; {_adaptive(3)}")
legal("F.adaptive_max_pool2d", f"x: T[N, C, S]; {_adaptive(2)}; T: Float")
legal("F.adaptive_max_pool3d", f"x: T[N, C, S]; {_adaptive(3)}")
legal("F.fractional_max_pool2d", _fractional(2))
legal("F.fractional_max_pool3d", _fractional(3))
legal("F.max_unpool1d", _unpooled(1))
legal("F.max_unpool2d", _unpooled(2))
legal("F.max_unpool3d", _unpooled(3))
