"""Channel layouts, and the geometry of windows that slide over spatial axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from opdiff._ops.common import Tensor, covers, demand, differs_from_docs, spread

Pads = Sequence[tuple[int, int]]
"""Before and after, for each of a tensor's last axes."""

_FIRST = ("NC", "NCL", "NCW", "NCHW", "NCDHW")
_LAST = ("NLC", "NWC", "NHWC", "NDHWC")


def is_channel_last(data_format: str | None) -> bool:
    name = (data_format or "NC").upper()
    demand(name in _FIRST + _LAST, f"unknown data format {data_format!r}")
    return name in _LAST


def channels_first(function: Callable[[Tensor], Any], x: Tensor, data_format: str | None) -> Any:
    """Applies a function of [batch, channels, ...] tensors to one in any layout."""
    return (
        function(x.movedim(-1, 1)).movedim(1, -1) if is_channel_last(data_format) else function(x)
    )


def extents_of(x: Tensor, data_format: str | None) -> list[int]:
    return list(x.shape[1:-1] if is_channel_last(data_format) else x.shape[2:])


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    demand(values.numel() == x.shape[1], "there must be one value for each channel")
    return values.reshape(x.shape[1], *[1] * (x.ndim - 2))


def per_axis(value: Any, rank: int) -> list[Any]:
    values = spread(value, rank)
    demand(len(values) == rank, f"expected {rank} values, got {values}")
    return values


def positive_per_axis(value: Any, rank: int) -> list[int]:
    values = per_axis(value, rank)
    demand(min(values) > 0, f"expected positive sizes, got {values}")
    return values


def padded(x: Tensor, pads: Pads, value: float = 0) -> Tensor:
    """Negative amounts crop."""
    flat = [amount for pair in reversed(pads) for amount in pair]
    return torch.nn.functional.pad(x, flat, value=value) if any(flat) else x


def zeros_from(shape: Sequence[int], x: Tensor, *others: Tensor) -> Tensor:
    """The result of summing over nothing. Every input's gradient is zero."""
    nothing = sum(t.flatten()[:0].sum() for t in (x, *others) if t is not None)
    return (x.new_zeros(tuple(shape)) + nothing).to(x.dtype)


@dataclass(frozen=True)
class Slide:
    """A window's way along one axis."""

    extent: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def count(self, ceil_mode: bool = False) -> int:
        room = self.extent + self.before + self.after - self.span
        count = (room + (self.stride - 1) * ceil_mode) // self.stride + 1
        if ceil_mode and (count - 1) * self.stride >= self.extent + self.before:
            differs_from_docs("ceil_mode adds no window that starts beyond the input")
            count -= 1
        demand(count > 0 or self.extent == 0, "the window does not fit the padded input")
        return max(count, 0)

    def covered(self, count: int) -> int:
        """The length that so many windows take."""
        return (count - 1) * self.stride + self.span


def is_same(padding: Any) -> bool:
    return isinstance(padding, str) and padding.upper() == "SAME"


def slides(
    extents: Sequence[int],
    kernel: Any,
    stride: Any,
    padding: Any,
    dilation: Any = 1,
    data_format: str | None = None,
) -> list[Slide]:
    rank = len(extents)
    covers(0 not in per_axis(kernel, rank), "the docs give an empty kernel no meaning")
    kernel = positive_per_axis(kernel, rank)
    stride = kernel if stride is None else positive_per_axis(stride, rank)
    dilation = positive_per_axis(dilation, rank)
    if is_same(padding):
        # As much as gives ceil(extent / stride) windows.
        axes = zip(extents, kernel, stride, dilation, strict=True)
        totals = [max((-(-n // s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in axes]
        pads: Pads = [(total // 2, total - total // 2) for total in totals]
    else:
        pads = _explicit_pads(padding, rank, data_format)
    axes_in_full = zip(extents, kernel, stride, dilation, pads, strict=True)
    return [Slide(n, k, s, d, *pair) for n, k, s, d, pair in axes_in_full]


def _explicit_pads(padding: Any, rank: int, data_format: str | None) -> Pads:
    if isinstance(padding, str):
        demand(padding.upper() == "VALID", f"unknown padding {padding!r}")
        padding = 0
    amounts = spread(padding, rank)
    if isinstance(amounts[0], list):
        batch, *rest = amounts
        channels = rest.pop(-1 if is_channel_last(data_format) else 0)
        demand(not any(batch + channels), "the batch and channel axes cannot be padded")
        amounts = [amount for pair in rest for amount in pair]
    covers(min(amounts) >= 0, "the docs give negative padding no meaning")
    if len(amounts) == 2 * rank:
        return list(zip(amounts[::2], amounts[1::2], strict=True))
    return [(amount, amount) for amount in per_axis(amounts, rank)]
