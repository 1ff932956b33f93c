"""Interpolation, sampling on grids, and rearranging blocks of images."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from opdiff._ops.common import (
    Tensor,
    at_least_single,
    covers,
    demand,
    differs_from_docs,
    elements,
    listed,
    only_finite,
)
from opdiff._ops.pooling import adaptive_average_pool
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
from opdiff._records.domains import Range, Scalar, Size
from opdiff._records.record import legal, op

_LINEAR = ("linear", "bilinear", "trilinear")
_RANKS = {
    "nearest": (3, 4, 5),
    "linear": (3,),
    "bilinear": (4,),
    "bicubic": (4,),
    "trilinear": (5,),
    "area": (3, 4, 5),
}


def _resized(extents: Sequence[int], size: Any, scale_factor: Any) -> list[int]:
    demand(size is not None or scale_factor is not None, "give size or scale_factor")
    given = per_axis(scale_factor if size is None else size, len(extents))
    demand(min(given) > 0, "sizes and scales must be positive")
    if size is not None:
        return [int(extent) for extent in given]
    return [int(extent * scale) for extent, scale in zip(extents, given, strict=True)]


def _by_axis(
    x: Tensor, sizes: list[int], scales: list[float] | None, centre: float, nearest: bool
) -> Tensor:
    """Element i is read at (i + centre) / scale - centre."""
    for axis, size in enumerate(sizes, 2):
        extent = x.shape[axis]
        step = 1 / scales[axis - 2] if scales else extent / size
        places = torch.arange(size, dtype=x.dtype, device=x.device)
        at = ((places + centre) * step - centre).clamp(0, extent - 1)
        below = x.index_select(axis, at.long())
        if nearest:
            x = below
        else:
            above = x.index_select(axis, (at.long() + 1).clamp(max=extent - 1))
            share = at.frac().reshape(size, *[1] * (x.ndim - axis - 1))
            x = below * (1 - share) + above * share
    return x


def interpolate(
    x: Tensor,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool,
    align_mode: Any,
    data_format: Any,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    if type(align_mode) is not int:
        # Paddle also takes PyTorch's order: recompute_scale_factor, antialias.
        recompute_scale_factor, align_mode = align_mode, 0
        if isinstance(data_format, bool):
            antialias, data_format = data_format, None
    mode = mode.lower()
    align_corners = align_corners and mode != "nearest"
    demand(x.ndim in _RANKS.get(mode, ()), f"mode {mode!r} does not take {x.ndim} axes")
    demand(not antialias or mode in ("bilinear", "bicubic"), f"mode {mode!r} has no antialias")
    demand(not recompute_scale_factor or scale_factor is not None, "there is no scale to recompute")
    demand(align_mode in (0, 1), "align_mode must be 0 or 1")
    covers(x.is_floating_point() or mode == "nearest", "the docs do not say how integers round")
    sizes = _resized(extents_of(x, data_format), size, scale_factor)
    by_size = size is not None or recompute_scale_factor
    scales = None if by_size else [float(scale) for scale in per_axis(scale_factor, len(sizes))]

    def apply(x: Tensor) -> Tensor:
        shape = [*x.shape[:2], *sizes]
        if not math.prod(shape):
            return zeros_from(shape, x)
        if mode == "area":
            return adaptive_average_pool(x, sizes)
        demand(x.numel(), "there is no element to interpolate")
        if list(x.shape) == shape:
            return x.clone()
        cut = scales and any(n * scale % 1 for n, scale in zip(x.shape[2:], scales, strict=True))
        if cut and recompute_scale_factor is None and not align_corners:
            differs_from_docs("scale_factor is used as given, as in PyTorch, not recomputed")
        # PyTorch lacks align_mode=1, and may ignore a scale that keeps or doubles an extent.
        rounded = scales is not None and not all(scale.is_integer() for scale in scales)
        if mode == "nearest" and rounded:
            return _by_axis(x, sizes, scales, 0, nearest=True)
        if mode in _LINEAR and (align_mode or rounded) and not align_corners and not antialias:
            return _by_axis(x, sizes, scales, 0 if align_mode else 0.5, nearest=False)
        corners = None if mode == "nearest" else align_corners
        target = None if scales else sizes
        return functional.interpolate(x, target, scales, mode, corners, antialias=antialias)

    wide = at_least_single(x)
    return channels_first(apply, wide, data_format).to(x.dtype)


def _interpolated_elements(x: Tensor, size: Any, scale_factor: Any, data_format: Any) -> float:
    extents = extents_of(x, data_format)
    return float(x.size / math.prod(extents) * math.prod(_resized(extents, size, scale_factor)))


def grid_sample(
    x: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool
) -> Tensor:
    demand(mode in ("bilinear", "nearest"), f"unknown mode {mode!r}")
    demand(padding_mode in ("zeros", "reflection", "border"), f"unknown padding {padding_mode!r}")
    demand(x.ndim == grid.ndim and x.ndim in (4, 5), "x and grid must both have 4 or 5 axes")
    demand(len(x) == len(grid), "x and grid differ in their batch")
    demand(grid.shape[-1] == x.ndim - 2, "grid must have a coordinate for each spatial axis")
    shape = [*x.shape[:2], *grid.shape[1:-1]]
    if not math.prod(shape):
        return zeros_from(shape, x, grid)
    covers(x.numel(), "an empty image has no coordinates")
    only_finite(grid=grid)
    return functional.grid_sample(x, grid, mode, padding_mode, align_corners)


def affine_grid(theta: Tensor, out_shape: list[int], align_corners: bool) -> Tensor:
    batch, _, *extents = out_shape
    rank = len(extents)
    demand(rank in (2, 3) and theta.shape[1:] == (rank, rank + 1), "theta does not fit out_shape")
    demand(len(theta) == batch, "theta and out_shape differ in their batch")
    if not batch * math.prod(extents):
        return zeros_from([len(theta), *extents, len(extents)], theta)
    return functional.affine_grid(theta, [len(theta), 1, *extents], align_corners)


def _grid_shape(slot: Any, theta: Tensor) -> Any:
    sizes = slot.integers(2, 7)
    if slot.position == 0:
        sizes.flat[0] = theta.shape[0]
    return sizes


def _blocks(
    extents: Sequence[int], kernel_sizes: Any, strides: Any, paddings: Any, dilations: Any
) -> list[Slide]:
    amounts = listed(paddings)
    if len(amounts) == 4:
        top, left, bottom, right = amounts
        amounts = [top, bottom, left, right]
    return slides(extents, kernel_sizes, strides, amounts, dilations)


def _settings(axes: list[Slide]) -> dict[str, Any]:
    return {
        "kernel_size": [axis.kernel for axis in axes],
        "stride": [axis.stride for axis in axes],
        "dilation": [axis.dilation for axis in axes],
    }


def unfold(x: Tensor, kernel_sizes: Any, strides: Any, paddings: Any, dilations: Any) -> Tensor:
    demand(x.ndim == 4, "x must be NCHW")
    axes = _blocks(x.shape[2:], kernel_sizes, strides, paddings, dilations)
    if not x.numel():
        rows = x.shape[1] * math.prod(axis.kernel for axis in axes)
        return zeros_from([len(x), rows, math.prod(axis.count() for axis in axes)], x)
    return functional.unfold(padded(x, [(a.before, a.after) for a in axes]), **_settings(axes))


def fold(
    x: Tensor, output_sizes: Any, kernel_sizes: Any, strides: Any, paddings: Any, dilations: Any
) -> Tensor:
    demand(x.ndim == 3, "x must be NCL")
    axes = _blocks(per_axis(output_sizes, 2), kernel_sizes, strides, paddings, dilations)
    channels, rest = divmod(x.shape[1], math.prod(axis.kernel for axis in axes))
    demand(not rest, "the kernel's size must divide the channels")
    demand(x.shape[2] == math.prod(a.count() for a in axes), "x has the wrong number of blocks")
    if not x.numel():
        return zeros_from([len(x), channels, *(axis.extent for axis in axes)], x)
    whole = functional.fold(x, [a.before + a.extent + a.after for a in axes], **_settings(axes))
    return padded(whole, [(-a.before, -a.after) for a in axes])


def _regrouped(
    x: Tensor, data_format: str, split: Sequence[int], order: Sequence[int], shape: Sequence[int]
) -> Tensor:
    """Each image is split into more axes, which are reordered and merged."""
    axes = [0, *(axis + 1 for axis in order)]
    return channels_first(
        lambda x: x.reshape(len(x), *split).permute(axes).reshape(len(x), *shape), x, data_format
    )


def _image_shape(x: Tensor, data_format: str) -> list[int]:
    demand(x.ndim == 4 and data_format in ("NCHW", "NHWC"), "x must be NCHW or NHWC")
    return [x.shape[data_format.index(axis)] for axis in "CHW"]


def pixel_shuffle(x: Tensor, upscale_factor: int, data_format: str) -> Tensor:
    (c, h, w), r = _image_shape(x, data_format), upscale_factor
    demand(r > 0 and c % r**2 == 0, "the factor's square must divide the channels")
    c //= r**2
    return _regrouped(x, data_format, (c, r, r, h, w), (0, 3, 1, 4, 2), (c, h * r, w * r))


def pixel_unshuffle(x: Tensor, downscale_factor: int, data_format: str) -> Tensor:
    (c, h, w), r = _image_shape(x, data_format), downscale_factor
    demand(r > 0 and h % r == w % r == 0, "the factor must divide the height and the width")
    h, w = h // r, w // r
    return _regrouped(x, data_format, (c, h, r, w, r), (0, 2, 4, 1, 3), (c * r**2, h, w))


def channel_shuffle(x: Tensor, groups: int, data_format: str) -> Tensor:
    c, h, w = _image_shape(x, data_format)
    demand(groups > 0 and c % groups == 0, "groups must divide the channels")
    return _regrouped(x, data_format, (groups, c // groups, h, w), (1, 0, 2, 3), (c, h, w))


def temporal_shift(x: Tensor, seg_num: int, shift_ratio: float, data_format: str) -> Tensor:
    demand(x.ndim == 4 and 0 <= shift_ratio <= 0.5, "x needs 4 axes, and a ratio in [0, 0.5]")
    demand(seg_num > 0 and len(x) % seg_num == 0, "seg_num must divide the batch")

    def apply(x: Tensor) -> Tensor:
        first, second = (int(x.shape[1] * shift_ratio * n) for n in (1, 2))
        clips = padded(x.unflatten(0, (len(x) // seg_num, seg_num)), [(1, 1), *[(0, 0)] * 3])
        parts = clips[:, :-2, :first], clips[:, 2:, first:second], clips[:, 1:-1, second:]
        return torch.cat(parts, 2).flatten(0, 1)

    return channels_first(apply, x, data_format)


_MODES = {1: "'linear'", 2: "'nearest' | 'bilinear' | 'bicubic'", 3: "'nearest' | 'trilinear'"}
_PARAMETERS = (
    "takes(x, size=None, scale_factor=None, mode='nearest', align_corners=False, align_mode=0,"
    " data_format=None)"
)
_SLIDING = (
    "kernel_sizes: per(1..3, 2); strides, dilations: per(1..2, 2); paddings: per(0..2, 2);"
    " K: [1, 1] * kernel_sizes; S: shape(2, 2) + dilations * (K - 1); nonempty"
)


def _resizing(rank: int) -> str:
    # The default layout goes by the rank, and a signal's is spelled with a W.
    layout = image(rank).replace("NCL", "NCW").replace("NLC", "NWC")
    return (
        f"{layout}; S: shape({rank}, {rank}, 1); size: many(1..12, {rank}); C: size(1); T: Float;"
        f" scale_factor!: absent if size else per(2 | 3 | 0.5 | 1.5 | 1.3, {rank});"
        f" size or (S * scale_factor >= 1 and mode != 'area');"
        f" mode{'!' * (rank == 1)}: 'area' | {_MODES[rank]};"
        " align_corners: Flag if mode not in ['nearest', 'area'] else absent; align_mode: 0..1"
    )


_BLOCKS: dict[str, Any] = dict.fromkeys(
    ("output_sizes", "kernel_sizes", "strides", "paddings", "dilations"), Size(1, 2)
)

op(
    "F.interpolate F.upsample",
    interpolate,
    size=Size(2, 12),
    scale_factor=Scalar(1, 3),
    output_elements=_interpolated_elements,
    example='f32[2,3,4,5], [7,3], mode="bicubic"; f32[2,3,4,5], scale_factor=2;'
    'f32[2,3,4,5], [7,9], mode="bilinear", align_mode=1',
)
op(
    "F.grid_sample",
    grid_sample,
    grid=Range(-1.3, 1.3),
    output_elements=lambda x, grid: x.shape[1] * math.prod(grid.shape[:-1]),
    example='f32[2,3,4,5], f32[2,6,3,2]; f32[2,3,4,5], f32[2,6,3,2], padding_mode="reflection"',
    legal="x: T[N, C, S]; grid: T[N, shape(rank(S), rank(S)), rank(S)];"
    " mode: 'bilinear' | 'nearest'; padding_mode: 'zeros' | 'reflection' | 'border';"
    " S: shape(2, 3, 1)",
)
op(
    "F.affine_grid",
    affine_grid,
    out_shape=Size(_grid_shape),
    output_elements=lambda theta, out_shape: math.prod(theta.shape[:2]) * elements(out_shape[2:]),
    example="f32[2,2,3], [2,1,4,5]; f32[2,3,4], i32[5], False",
    legal="theta: T[N, rank(S), rank(S) + 1]; out_shape: [N, 1..3, *S] | i32[rank(S) + 2];"
    " S: shape(2, 3, 2); nonempty",
)
op(
    "F.unfold",
    unfold,
    output_elements=lambda x, kernel_sizes, strides: (
        x.size * elements(per_axis(kernel_sizes, 2)) / elements(per_axis(strides, 2))
    ),
    example="f32[2,3,6,7], [2,3], 2, [1,0,2,1]",
    legal=f"x: T[N, C, S]; {_SLIDING}",
    **_BLOCKS,
)
op(
    "F.fold",
    fold,
    output_elements=lambda x, output_sizes, kernel_sizes: (
        elements([*x.shape[:2], *per_axis(output_sizes, 2)]) / elements(per_axis(kernel_sizes, 2))
    ),
    example="f32[2,12,12], [4,5], 2",
    legal="x: T[N, C * prod(K), prod((S + 2 * paddings - dilations * (K - 1) - 1) / strides +"
    f" 1)]; output_sizes: S; {_SLIDING}",
    **_BLOCKS,
)
op(
    "F.pixel_shuffle",
    pixel_shuffle,
    upscale_factor=Size(1, 1),
    example="f32[2,8,3,4], 2",
    legal=f"{image(2, 'C * upscale_factor * upscale_factor')}; upscale_factor: 1..3;"
    " S: shape(2, 2)",
)
op(
    "F.pixel_unshuffle",
    pixel_unshuffle,
    downscale_factor=Size(1, 1),
    example="f32[2,3,4,6], 2",
    legal=f"{image(2)}; downscale_factor: 1..3; S: shape(2, 2) * downscale_factor",
)
op(
    "F.channel_shuffle",
    channel_shuffle,
    groups=Size(1, 1),
    example="f32[2,6,3,4], 2",
    legal=f"{image(2, 'C * groups')}; groups: 1..4; S: shape(2, 2)",
)
op(
    "F.temporal_shift",
    temporal_shift,
    seg_num=Size(1, 1),
    example="f32[6,8,2,3], 3",
    legal=f"{image(2, batch='N * seg_num')}; seg_num: 1..4; shift_ratio: 0.25 | 0.125 | 0.375;"
    " S: shape(2, 2); nonempty",
)

legal("F.interpolate", " || ".join(f"{_PARAMETERS}; {_resizing(rank)}" for rank in _MODES))
legal("F.upsample", " || ".join(map(_resizing, _MODES)))
