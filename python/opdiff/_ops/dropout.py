"""Layers that draw at random. References take over the subject's draws, so values and gradients
are compared exactly; the draws themselves are tested as samples."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from opdiff._domains import Magnitude, Scalar
from opdiff._ops.common import Tensor, at_least_single, demand, listed
from opdiff._ops.draws import Draws, adopted, precise, samples, unit_uniform
from opdiff._ops.windows import is_channel_last
from opdiff._records import Function, op
from opdiff._results import require

# The value at which SELU saturates, and that alpha dropout puts in place of an element.
_SATURATION = -1.0507009873554805 * 1.6732632423543772
# Away from 0 and from saturation, so that a result shows what became of each element.
_TELLING = Magnitude(0.1, 1)


class _Dropout:
    """Keeps an element as gain * x + shift, or replaces it. One draw serves each place along
    `axes`, or each element."""

    def __init__(
        self,
        x: Tensor,
        p: float,
        axes: Sequence[int] | None,
        gain: float,
        shift: float = 0,
        dropped: float = 0,
    ) -> None:
        demand(0 <= p <= 1, "p must be in [0, 1]")
        demand(all(0 <= axis < x.ndim for axis in axes or ()), "an axis is out of range")
        self.x, self.p, self.gain, self.shift, self.dropped = x, p, gain, shift, dropped
        self.shared = () if axes is None else tuple(set(range(x.ndim)) - set(axes))

    def kept(self, result: Tensor) -> Tensor:
        kept = (result - self.dropped).abs() > self.gain / 4 if self.dropped else result != 0
        return kept.any(self.shared, keepdim=True) if self.shared else kept

    def apply(self, observed: Any) -> Tensor:
        x = self.x
        theirs = adopted(observed, x.shape)
        if theirs is None or self.p in (0, 1):
            shape = [1 if axis in self.shared else n for axis, n in enumerate(x.shape)]
            kept = torch.rand(shape, device=x.device) >= self.p
        else:
            kept = self.kept(theirs).to(x.device)
        wide = at_least_single(x)
        return torch.where(kept, wide * self.gain + self.shift, self.dropped).to(x.dtype)


def _plain(
    x: Tensor, p: float, training: bool, axis: Any = None, mode: str = "upscale_in_train"
) -> _Dropout:
    demand(mode in ("upscale_in_train", "downscale_in_infer"), f"unknown mode {mode!r}")
    demand(0 <= p <= 1, "p must be in [0, 1]")
    upscales = mode == "upscale_in_train"
    if not training or not p:
        return _Dropout(x, 0, None, 1 if upscales else 1 - p)
    return _Dropout(
        x, p, None if axis is None else listed(axis), 1 / (1 - p) if upscales and p < 1 else 1
    )


def _by_channel(x: Tensor, p: float, training: bool, data_format: str) -> _Dropout:
    demand(x.ndim == len(data_format), f"x must be {data_format}")
    return _plain(x, p, training, [0, x.ndim - 1 if is_channel_last(data_format) else 1])


def _by_row(input: Tensor, p: float, training: bool) -> _Dropout:
    demand(input.ndim in (2, 3), "input must be CL or NCL")
    return _plain(input, p, training, list(range(input.ndim - 1)))


def _alpha(x: Tensor, p: float, training: bool, axes: Sequence[int] | None = None) -> _Dropout:
    if not training or not 0 < p < 1:
        return _plain(x, p, training)
    gain = ((1 - p) * (1 + p * _SATURATION**2)) ** -0.5
    shift = -gain * _SATURATION * p
    return _Dropout(x, p, axes, gain, shift, gain * _SATURATION + shift)


def _dropout(names: str, layer: Function, example: str) -> None:
    def reference(observed: Any, **arguments: Any) -> Tensor:
        return layer(**arguments).apply(observed)

    def draws(result: Tensor, **arguments: Any) -> Draws:
        dropout = layer(**arguments)
        return samples(dropout.kept(result), "the mask") if 0 < dropout.p < 1 else {}

    op(
        names,
        reference,
        random=draws,
        x=_TELLING,
        input=_TELLING,
        p=Scalar(0.1, 0.9),
        example=example,
    )


_dropout(
    "F.dropout",
    _plain,
    "f32[200,250], 0.3; f32[40,5,50], 0.3, [0,2];"
    'f32[3,5], 0.3, training=False, mode="downscale_in_infer"',
)
_dropout("F.dropout1d", _by_row, "f32[1,500,3], 0.3")
_dropout("F.dropout2d F.dropout3d", _by_channel, "f32[40,50,2,3], 0.3")
_dropout("F.alpha_dropout", _alpha, "f32[200,250], 0.3")
_dropout(
    "F.feature_alpha_dropout",
    lambda x, p, training: _alpha(x, p, training, (0, 1)),
    "f32[40,50,3], 0.3",
)


def rrelu(x: Tensor, lower: float, upper: float, training: bool, observed: Any) -> Tensor:
    demand(0 <= lower <= upper <= 1, "the slopes must be ordered, and in [0, 1]")
    theirs = adopted(observed, x.shape)
    if not training:
        slope: Any = (lower + upper) / 2
    elif theirs is None:
        slope = lower + (upper - lower) * unit_uniform(x.shape).to(x.device)
    else:
        slope = (theirs.to(x.device) / x.detach()).nan_to_num(upper).clamp(lower, upper)
    return torch.where(x >= 0, x, (precise(x) * slope).to(x.dtype))


def _slopes(result: Tensor, x: Tensor, lower: float, upper: float, training: bool) -> Draws:
    if not training or lower == upper:
        return {}
    return samples((precise(result) / x)[x < 0], "the slope")


def gumbel_softmax(x: Tensor, temperature: float, hard: bool, axis: int, observed: Any) -> Tensor:
    demand(temperature > 0, "the temperature must be positive")
    theirs = adopted(observed, x.shape)
    if theirs is None or hard:
        noise = -unit_uniform(x.shape).to(x.device).log().neg().log()
    else:
        noise = temperature * theirs.to(x.device).log() - x.detach()
    soft = ((x + noise) / temperature).softmax(axis)
    if hard and x.numel():
        soft = torch.zeros_like(soft).scatter(axis, soft.argmax(axis, keepdim=True), 1)
    return soft.to(x.dtype)


def _gumbel_draws(result: Tensor, x: Tensor, temperature: float, hard: bool, axis: int) -> Draws:
    if not x.numel():
        return {}
    result, x = (torch.atleast_1d(precise(t)).movedim(axis, -1) for t in (result, x))
    if hard:
        require(((result == 0) | (result == 1)).all() & (result.sum(-1) == 1), "not one-hot")
        return {"the winner": result.argmax(-1), "the winner's logit": (result * x).sum(-1)}
    # The noise shows only up to a constant for each row.
    noise = temperature * result.log() - x
    return {"differences of the noise": noise.diff()[..., ::2].nan_to_num(math.inf)}


op("F.rrelu", rrelu, random=_slopes, x=Magnitude(0.05, 4), example="f32[200,250], 0.1, 0.4")
op(
    "F.gumbel_softmax",
    gumbel_softmax,
    random=_gumbel_draws,
    # A hard sample has the gradient of a soft one, which it does not give away.
    compare=lambda result, hard: {} if hard else {"output": result},
    example="f32[5000,10]; f32[6,5000], hard=True, axis=0",
)
