"""Padding with a constant or with the tensor's own elements."""

import math
from typing import Any

import torch

from opdiff._ops.common import Tensor, demand, listed
from opdiff._ops.statements import image
from opdiff._ops.windows import channels_first, extents_of, is_channel_last, padded, per_axis
from opdiff._records.domains import Scalar, Size, Whole, is_tensor_like
from opdiff._records.record import op

# The element that a position outside [0, extent) repeats.
_SOURCES = {
    "reflect": lambda at, extent: extent - 1 - (extent - 1 - at.abs()).abs(),
    "replicate": lambda at, extent: at.clamp(0, extent - 1),
    "circular": lambda at, extent: at % extent,
}


class _FromTensor(list[int]):
    """Amounts that came as one tensor, which may pad only the spatial axes."""


class _Amounts(Size):
    def simplify(self, value: Any) -> Any:
        return _FromTensor(listed(value)) if is_tensor_like(value) else super().simplify(value)


def _pairs(amounts: list[int]) -> list[tuple[int, int]]:
    return list(zip(amounts[::2], amounts[1::2], strict=True))


def _repeated(x: Tensor, pads: list[tuple[int, int]], mode: str) -> Tensor:
    for axis, (before, after) in enumerate(pads, x.ndim - len(pads)):
        extent = x.shape[axis]
        if before or after:
            demand(extent > 0, "there is no element to repeat")
            demand(mode != "reflect" or max(before, after) < extent, "too wide to reflect")
            positions = torch.arange(-before, extent + after, device=x.device)
            x = x.index_select(axis, _SOURCES[mode](positions, extent))
    return x


def pad(
    x: Tensor,
    pad: Any,
    mode: str = "constant",
    value: float = 0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
) -> Tensor:
    demand(mode == "constant" or mode in _SOURCES, f"unknown mode {mode!r}")
    demand(len(listed(pad)) in range(0, 2 * x.ndim + 1, 2), "an axis takes two amounts, or none")
    pairs = _pairs(listed(pad))
    if not pairs:
        return x.clone()
    if mode == "constant" and len(pairs) != x.ndim - 2 and not isinstance(pad, _FromTensor):
        from_left = len(pairs) == x.ndim and pad_from_left_axis
        return padded(x, pairs if from_left else pairs[::-1], value)
    demand(3 <= x.ndim <= 5 and len(pairs) == x.ndim - 2, "this form pads each spatial axis")
    demand(data_format is None or len(data_format) == x.ndim, f"x must be {data_format}")
    if mode == "constant":
        return channels_first(lambda x: padded(x, pairs[::-1], value), x, data_format)
    return channels_first(lambda x: _repeated(x, pairs[::-1], mode), x, data_format)


def _zero_pad(x: Tensor, padding: Any, data_format: str) -> Tensor:
    demand(x.ndim == 4, f"x must be {data_format}")
    return pad(x, per_axis(padding, 4), data_format=data_format)


def _amounts(x: Tensor, mode: str, data_format: str | None) -> Whole:
    return Whole(0, min(3, min(extents_of(x, data_format)) - 1) if mode == "reflect" else 3)


def _elements(
    x: Tensor,
    pad: Any,
    data_format: str | None,
    pad_from_left_axis: bool = True,
) -> int:
    growth = [sum(pair) for pair in _pairs(listed(pad))]
    if len(growth) == x.ndim and pad_from_left_axis:
        growth.reverse()
    elif len(growth) == x.ndim - 2 and is_channel_last(data_format):
        growth.insert(0, 0)
    return math.prod(
        n + more for n, more in zip(x.shape[::-1], growth + [0] * x.ndim, strict=False)
    )


def _spatially(rank: int) -> str:
    return (
        f"{image(rank)}; S: shape({rank}, {rank}, 1); pad: many(0..min(3, Room), {2 * rank});"
        " mode: 'constant' | 'reflect' | 'replicate' | 'circular'; value: number(T);"
        " Room: 3 if mode in ['constant', 'replicate'] else min(S) - (mode == 'reflect')"
    )


op(
    "F.pad",
    pad,
    pad=_Amounts(_amounts),
    value=Scalar(-2, 2),
    output_elements=_elements,
    example='f32[3,5], [1,2,0,3], value=0.5; f32[2,4,5,3], i32[4], "reflect", data_format="NHWC"',
    legal=" || ".join(
        [
            "x: T[N, ...]; pad: many(0..3, 2 * rank(x)); mode: 'constant'; value: number(T)",
            *map(_spatially, (1, 2, 3)),
        ]
    ),
)
op(
    "F.zeropad2d",
    _zero_pad,
    padding=Size(0, 3),
    output_elements=lambda x, padding, data_format: _elements(x, per_axis(padding, 4), data_format),
    example="f32[2,3,4,5], [1,2,0,3]",
    legal=f"{image(2)}; S: shape(2, 2); padding: many(0..3, 4) | i32[4]",
)
