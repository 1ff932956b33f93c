"""Operators that sample a feature map: pooling over regions, and deformable convolution."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from opdiff._ops.box_common import grid, image_of_each, random_boxes, random_counts
from opdiff._ops.common import Tensor, covers, demand, only_finite, spread
from opdiff._records.domains import Range, Size, Slot
from opdiff._records.record import op

# In cells of the feature map. Larger regions cost more and show nothing new.
_LARGEST_REGION = 32

Taps = tuple[Tensor, Tensor]
"""Along one axis, [bins, taps]: the cells that each bin reads (-1 for none), and their weights."""


def _regions(slot: Slot, x: Slot, spatial_scale: float) -> Any:
    """Some reach past the map's far edges."""
    extent = np.array([x.shape[3], x.shape[2]], dtype=float)
    boxes = random_boxes(slot, extent + 1.5, 0.5, np.minimum(extent, _LARGEST_REGION))
    return boxes / spatial_scale


def _cells(rows: Tensor, columns: Tensor, width: int, first: Any) -> Tensor:
    """[bins down, bins across, taps]: positions after `first` in a flat map, or -1."""
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    return (first + rows * width + columns).where((rows >= 0) & (columns >= 0), -1).flatten(2)


def _table(maps: Tensor) -> Tensor:
    """A row of channels for each cell, and a last one of zeros for position -1."""
    return F.pad(maps.flatten(0, -2), (0, 0, 0, 1))


def _weighted_bins(
    table: Tensor, width: int, bins: list[int], regions: list[tuple[Any, Taps, Taps]]
) -> Tensor:
    """[regions, channels, *bins]. Only cells that a bin reads can pass it a NaN."""
    if not regions or not table.numel():
        return table.sum(0)[None, :, None, None].expand(len(regions), -1, *bins)
    cells, weights, sizes = [], [], []
    for first, (rows, down), (columns, across) in regions:
        found = _cells(rows, columns, width, first)
        cells.append(found.flatten() % len(table))
        weights.append((down[:, None, :, None] * across[None, :, None, :]).flatten())
        sizes += [found.shape[2]] * math.prod(bins)
    starts = torch.tensor([0, *sizes[:-1]]).cumsum(0)
    shares = torch.cat(weights).to(table.dtype)
    sums = F.embedding_bag(torch.cat(cells), table, starts, mode="sum", per_sample_weights=shares)
    return sums.unflatten(0, (len(regions), *bins)).movedim(3, 1)


def _by_image(x: Tensor, boxes: Tensor, boxes_num: list[int]) -> Iterator[tuple[int, Tensor]]:
    demand(len(boxes_num) == len(x), "there must be one count for each image")
    return zip(image_of_each(boxes, boxes_num).tolist(), boxes, strict=True)


def _bilinear_taps(start: Tensor, length: Tensor, bins: int, samples: int, extent: int) -> Taps:
    step = length / bins
    samples = samples if samples > 0 else max(math.ceil(step), 1)
    covers(
        samples <= 64 * max(extent, 16), "a box so much larger than the image has too many samples"
    )
    within = (torch.arange(samples, dtype=step.dtype) + 0.5) * step / samples
    points = start + torch.arange(bins)[:, None] * step + within
    # A point up to one cell outside takes the edge's value, one further out counts as 0.
    inside = (points >= -1) & (points <= extent)
    points = points.clamp(0, extent - 1)
    low = points.floor()
    cells = torch.cat([low, (low + 1).clamp(max=extent - 1)], 1).long()
    weights = torch.cat([1 - (points - low), points - low], 1) / samples
    return cells.where(inside.repeat(1, 2), -1), weights


def _roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: list[int],
    output_size: Any,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    bins, (height, width) = spread(output_size, 2), x.shape[2:]
    regions = []
    for image, box in _by_image(x, boxes * spatial_scale - 0.5 * aligned, boxes_num):
        size = box[2:] - box[:2] if aligned else (box[2:] - box[:2]).clamp(min=1)
        down = _bilinear_taps(box[1], size[1], bins[0], sampling_ratio, height)
        across = _bilinear_taps(box[0], size[0], bins[1], sampling_ratio, width)
        regions.append((image * height * width, down, across))
    return _weighted_bins(_table(x.movedim(1, -1)), width, bins, regions)


def _covering_taps(start: Tensor, length: Tensor, bins: int, extent: int) -> Taps:
    """The whole cells that each bin touches, equally weighted."""
    # Rounded in the boxes' dtype, which is how the operators are defined since Caffe.
    edges = torch.arange(bins + 1) * (length / bins) + start
    first, end = edges[:-1, None].floor(), edges[1:, None].ceil()
    first, end = first.clamp(0, extent), end.clamp(0, extent)
    cells = first + torch.arange(max(int((end - first).max()), 1))
    return cells.where(cells < end, -1).long(), (1 / (end - first).clamp(min=1)).expand_as(cells)


def _rounded(x: Tensor) -> Tensor:
    return (x.abs() + 0.5).floor().copysign(x)


def _roi_pool(
    x: Tensor, boxes: Tensor, boxes_num: list[int], output_size: Any, spatial_scale: float
) -> Tensor:
    bins, (height, width) = spread(output_size, 2), x.shape[2:]
    table = _table(x.movedim(1, -1))
    winners = [torch.zeros(0, x.shape[1], dtype=torch.int64)]
    for image, box in _by_image(x, _rounded(boxes * spatial_scale), boxes_num):
        size = (box[2:] - box[:2] + 1).clamp(min=1)
        rows = _covering_taps(box[1], size[1], bins[0], height)[0]
        columns = _covering_taps(box[0], size[0], bins[1], width)[0]
        cells = _cells(rows, columns, width, image * height * width).flatten(0, 1)
        values = table.detach()[cells].masked_fill(cells[..., None] < 0, -math.inf)
        winners.append(cells.gather(1, values.argmax(1)) % len(table))
    return table.gather(0, torch.cat(winners)).unflatten(0, (len(boxes), *bins)).movedim(3, 1)


def _psroi_pool(
    x: Tensor, boxes: Tensor, boxes_num: list[int], output_size: Any, spatial_scale: float
) -> Tensor:
    bins, (height, width) = spread(output_size, 2), x.shape[2:]
    count = math.prod(bins)
    demand(count and x.shape[1] % count == 0, "the bins must divide the channels")
    scaled = (_rounded(boxes) + boxes.new_tensor([0, 0, 1, 1])) * spatial_scale
    regions = []
    for image, box in _by_image(x, scaled, boxes_num):
        size = (box[2:] - box[:2]).clamp(min=0.1)
        down = _covering_taps(box[1], size[1], bins[0], height)
        across = _covering_taps(box[0], size[0], bins[1], width)
        # Each bin reads a map of its own.
        maps = image * count + torch.arange(count).reshape(*bins, 1, 1)
        regions.append((maps * height * width, down, across))
    table = _table(x.unflatten(1, (x.shape[1] // count, count)).movedim(1, -1))
    return _weighted_bins(table, width, bins, regions)


_POOLING: dict[str, Any] = {
    "boxes": _regions,
    "boxes_num": Size(lambda slot, boxes: random_counts(slot, boxes.shape[0])),
    "output_size": Size(),
    "no_gradient": {"boxes": "Paddle differentiates the features only"},
    "output_elements": lambda x, boxes, output_size: (
        boxes.shape[0] * x.shape[1] * math.prod(spread(output_size, 2))
    ),
}
_REGIONS = (
    "boxes: T[size(1, 33), 4]; boxes_num: i32[B]; output_size: 1..4 | (1..4, 1..4); B: 1..3;"
    " spatial_scale: 1.0 | 0.5 | 0.25; C: size(1, 17); H, W: size(2, 33); T: f32 | f64"
)
_EXAMPLE = "f32[2,12,8,9], f32[5,4], i32[2], (2,3), 0.5"
op(
    "vision.ops.roi_align",
    _roi_align,
    example=f"{_EXAMPLE}, aligned=False",
    legal=f"x: T[B, C, H, W]; sampling_ratio: -1 | 1..3; {_REGIONS}",
    **_POOLING,
)
op(
    "vision.ops.roi_pool",
    _roi_pool,
    example=_EXAMPLE,
    legal=f"x: T[B, C, H, W]; {_REGIONS}",
    **_POOLING,
)
op(
    "vision.ops.psroi_pool",
    _psroi_pool,
    example=_EXAMPLE,
    legal=f"x: T[B, (C + 1) * prod([1, 1] * output_size), H, W]; {_REGIONS}",
    **_POOLING,
)


def _sampled(maps: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Bilinear samples of [..., channels, H, W] at [..., points], with zeros outside."""
    height, width = maps.shape[-2:]
    flat = F.pad(maps.flatten(-2), (0, 1))
    top, left = down.detach().floor(), across.detach().floor()
    total = 0
    for (row, tall), (column, broad) in itertools.product(
        ((top, top + 1 - down), (top + 1, down - top)),
        ((left, left + 1 - across), (left + 1, across - left)),
    ):
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        cells = (row.long() * width + column.long()).where(inside, height * width)
        values = flat.gather(-1, cells.unsqueeze(-2).expand(*flat.shape[:-1], -1))
        total = total + values * (tall * broad).unsqueeze(-2).to(maps.dtype)
    return total


def _deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    deformable_groups: int,
    groups: int,
    mask: Tensor,
) -> Tensor:
    stride, padding, dilation = (
        torch.tensor(spread(setting, 2)) for setting in (stride, padding, dilation)
    )
    kernel = torch.tensor(weight.shape[2:])
    size = (torch.tensor(x.shape[2:]) + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
    size, taps = size.tolist(), int(kernel.prod())
    points_shape = (len(x), deformable_groups * taps, *size)
    demand(
        offset.shape == (len(x), 2 * points_shape[1], *size), "the offsets do not fit the result"
    )
    demand(mask is None or mask.shape == points_shape, "the mask does not fit the offsets")
    demand(x.shape[1] == weight.shape[1] * groups, "x and weight differ in their channels")
    demand(bias is None or bias.numel() == len(weight), "there must be one bias for each filter")
    only_finite(offset=offset)
    # [taps, positions, (y, x)]
    regular = grid(weight.shape[2], weight.shape[3], kernel).flip(2).reshape(-1, 1, 2) * dilation
    regular = regular + grid(size[0], size[1], kernel).flip(2).reshape(-1, 2) * stride - padding
    shifts = offset.flatten(2).unflatten(1, (deformable_groups, taps, 2)).movedim(3, 4)
    points = (regular + shifts).flatten(2, 3)
    columns = _sampled(x.unflatten(1, (deformable_groups, -1)), *points.unbind(3))
    if mask is not None:
        columns = columns * mask.reshape(*points.shape[:2], 1, points.shape[2]).to(x.dtype)
    columns = columns.reshape(len(x), groups, weight.shape[1] * taps, math.prod(size))
    filters = weight.to(x.dtype).flatten(1).unflatten(0, (groups, -1))
    result = (filters @ columns).reshape(len(x), len(weight), *size)
    return result if bias is None else result + bias.to(x.dtype)[:, None, None]


op(
    "vision.ops.deform_conv2d",
    _deform_conv2d,
    # A function, because a position has to be finite.
    offset=lambda: Range(-2, 2),
    mask=Range(0, 1),
    output_elements=lambda x, offset, weight: (
        offset.shape[0]
        * math.prod(offset.shape[2:])
        * (weight.shape[0] + 4 * x.shape[1] * math.prod(weight.shape[2:]))
    ),
    example="f32[2,3,5,5], f32[2,18,3,3], f32[4,3,3,3];"
    "f32[2,4,6,5], f32[2,24,3,3], f32[6,2,3,2], f32[6], [2,1], [1,0], [1,2], 2, 2, f32[2,12,3,3]",
    legal="x: T[N, C * groups * deformable_groups, S]; offset: T[N, 2 * Taps, Out];"
    " weight: T[F * groups, C * deformable_groups, K]; bias: T[F * groups];"
    " F % deformable_groups == 0; mask: T[N, Taps, Out]; stride, dilation: per(1..2, 2);"
    " padding: per(0..2, 2); groups, deformable_groups: 1..2; N, C, F: 1..3;"
    " K: many(1..3, 2); Taps: deformable_groups * prod(K);"
    " S: many(size(1, 33), 2) + dilation * (K - 1);"
    " Out: (S + 2 * padding - dilation * (K - 1) - 1) / stride + 1; T: f32 | f64",
)
