"""Convolutions and their transposes."""

import math
from dataclasses import replace
from typing import Any

import torch

from opdiff._ops.common import Tensor, covers, demand, differs_from_docs
from opdiff._ops.statements import image
from opdiff._ops.windows import (
    Slide,
    channels_first,
    extents_of,
    is_same,
    padded,
    per_axis,
    per_channel,
    slides,
    zeros_from,
)
from opdiff._records.domains import Size
from opdiff._records.record import legal, op

_NO_WAY_BACK = "no convolution takes the output's size to the input's"


def _slides(
    x: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, data_format: str
) -> list[Slide]:
    demand(x.ndim == weight.ndim == len(data_format), f"x and weight must be {data_format}")
    extents = extents_of(x, data_format)
    return slides(extents, weight.shape[2:], stride, padding, dilation, data_format)


def _convolve(
    x: Tensor, weight: Tensor, axes: list[Slide], pads: list[int], groups: int, transposed: bool
) -> Tensor:
    strides, dilations = [a.stride for a in axes], [a.dilation for a in axes]
    extra = [0] * len(axes)
    return torch.convolution(x, weight, None, strides, pads, dilations, transposed, extra, groups)


def _biased(result: Tensor, bias: Tensor) -> Tensor:
    if bias is None:
        return result
    return result + (bias.reshape(()) if bias.numel() == 1 else per_channel(bias, result))


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
) -> Tensor:
    axes = _slides(x, weight, stride, padding, dilation, data_format)
    counts = [axis.count() for axis in axes]

    def apply(x: Tensor) -> Tensor:
        demand(x.shape[1] == weight.shape[1] * groups, "x and weight differ in their channels")
        demand(groups > 0 and len(weight) % groups == 0, "groups must divide the filters")
        if not x.numel() or not weight.numel():
            return _biased(zeros_from([len(x), len(weight), *counts], x, weight), bias)
        even = [min(a.before, a.after) for a in axes]
        x = padded(x, [(a.before - n, a.after - n) for a, n in zip(axes, even, strict=True)])
        return _biased(_convolve(x, weight, axes, even, groups, transposed=False), bias)

    return channels_first(apply, x, data_format)


def _least_extents(axes: list[Slide]) -> list[int]:
    return [axis.covered(axis.extent) - axis.before - axis.after for axis in axes]


def _same_axes(
    x: Tensor, weight: Tensor, stride: Any, dilation: Any, output_size: Any, data_format: str
) -> list[Slide]:
    """With the padding that "SAME" gives the convolution from the output back to `x`."""
    extents = extents_of(x, data_format)
    axes = slides(per_axis(output_size, len(extents)), weight.shape[2:], stride, "SAME", dilation)
    demand([axis.count() for axis in axes] == extents, _NO_WAY_BACK)
    return [replace(axis, extent=n) for axis, n in zip(axes, extents, strict=True)]


def transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Any,
    padding: Any,
    output_padding: Any,
    dilation: Any,
    groups: int,
    output_size: Any,
    data_format: str,
) -> Tensor:
    # "SAME" takes `stride` sizes to each of x's, and the docs choose none. Without `output_size`,
    # this is the one that is padded as x itself would be.
    axes = _slides(x, weight, stride, padding, dilation, data_format)
    if is_same(padding) and output_size is not None:
        axes = _same_axes(x, weight, stride, dilation, output_size, data_format)
    least = _least_extents(axes)
    extra = per_axis(output_padding, len(axes))
    if output_size is not None:
        covers(not any(extra), "the docs do not combine output_size and output_padding")
        extra = [n - m for n, m in zip(per_axis(output_size, len(axes)), least, strict=True)]
    elif len(axes) == 1 and extra[0] and axes[0].after:
        differs_from_docs("output_padding uncovers results that padding cut off, not zeros")
    growth = list(zip(axes, extra, strict=True))
    if output_size is None:
        covers(all(0 <= n < max(a.stride, a.dilation) for a, n in growth), _NO_WAY_BACK)
    else:
        # The docs' interval includes its end, which their own derivation excludes.
        demand(all(0 <= n <= a.stride for a, n in growth), _NO_WAY_BACK)
        covers(all(n < a.stride for a, n in growth), _NO_WAY_BACK)
    extents = [n + m for n, m in zip(least, extra, strict=True)]
    demand(min(extents) >= 0 or not x.numel(), "the padding cuts off more than there is")

    def apply(x: Tensor) -> Tensor:
        demand(x.shape[1] == len(weight), "x and weight differ in their channels")
        demand(groups > 0 and len(weight) % groups == 0, "groups must divide the channels")
        if not x.numel() or not weight.numel():
            return _biased(
                zeros_from([len(x), weight.shape[1] * groups, *extents], x, weight), bias
            )
        whole = _convolve(x, weight, axes, [0] * len(axes), groups, transposed=True)
        return _biased(padded(whole, [(-a.before, n - a.after) for a, n in growth]), bias)

    return channels_first(apply, x, data_format)


def _from_least(slot: Any, least: list[int], axes: list[Slide]) -> Any:
    sizes = least + slot.integers(0, [a.stride for a in axes], [len(axes)])
    return sizes if slot.size > 1 else sizes[slot.position]


def _legal_output_size(
    slot: Any, x: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, data_format: str
) -> Any:
    axes = _slides(x, weight, stride, padding, dilation, data_format)
    if is_same(padding):
        return _from_least(slot, [(a.extent - 1) * a.stride + 1 for a in axes], axes)
    return _from_least(slot, _least_extents(axes), axes)


def _former_output_size(
    slot: Any, x: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, data_format: str
) -> Any:
    axes = _slides(x, weight, stride, padding, 1 if is_same(padding) else dilation, data_format)
    return _from_least(slot, _least_extents(axes), axes)


def _elements(
    x: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, data_format: str
) -> int:
    axes = _slides(x, weight, stride, padding, dilation, data_format)
    return int(x.shape[0] * weight.shape[0] * math.prod(axis.count() for axis in axes))


def _transposed_elements(
    x: Tensor, weight: Tensor, stride: Any, dilation: Any, groups: int, data_format: str
) -> int:
    axes = _slides(x, weight, stride, 0, dilation, data_format)
    return int(x.shape[0] * weight.shape[1] * groups * math.prod(_least_extents(axes)))


def _sliding(rank: int) -> str:
    return (
        f"{image(rank, 'C * groups')}; bias: T[F * groups]; groups: 1..3; C, F: size(1, 257);"
        f" K: many(1..3, {rank}); stride: per(1..3, {rank}); dilation: per(1..2, {rank});"
        f" Even: per(0..2, {rank}); Reach: dilation * (K - 1) - 2 * (padding == Even) * Even"
    )


def _legal(rank: int) -> str:
    return (
        f"{_sliding(rank)}; weight: T[F * groups, C, K];"
        f" S: max(shape({rank}, {rank}, 1) + Reach, 1);"
        f" padding: Even | Even | many(0..2, {2 * rank}) | 'SAME' | 'VALID'"
    )


def _legal_transposed(rank: int) -> str:
    return (
        f"{_sliding(rank)}; weight: T[C * groups, F, K]; S: shape({rank}, {rank}, 1);"
        " padding: Even | Even | 'VALID'; output_padding: 0..stride - 1;"
        " output_size: absent if output_padding else Least + (0..stride - 1);"
        " Least: (S - 1) * stride + Reach + 1; Least > 0"
    )


_SIZES: dict[str, Any] = dict.fromkeys(("stride", "padding", "dilation", "groups"), Size(1, 2))

op(
    "F.conv2d F.conv1d F.conv3d",
    convolution,
    output_elements=_elements,
    example="f32[2,4,7,6], f32[6,2,3,2], f32[6], stride=2, padding=[1,0,2,1], groups=2;"
    'f32[2,7,6,3], f32[4,3,3,2], padding="SAME", data_format="NHWC"',
    **_SIZES,
)
op(
    "F.conv2d_transpose F.conv1d_transpose F.conv3d_transpose",
    transposed_convolution,
    output_size=Size(_legal_output_size),
    formerly={1: {"output_size": Size(_former_output_size)}},
    output_padding=Size(0, 0),
    output_elements=_transposed_elements,
    example="f32[2,4,5,4], f32[4,3,3,2], f32[6], stride=2, padding=1, output_padding=1, groups=2",
    **_SIZES,
)

legal("F.conv1d", _legal(1))
legal("F.conv2d", _legal(2))
legal("F.conv3d", _legal(3))
legal("F.conv1d_transpose", _legal_transposed(1))
legal("F.conv2d_transpose", _legal_transposed(2))
legal("F.conv3d_transpose", _legal_transposed(3))
