"""Layers that draw at random. References take over the subject's draws, so values and gradients
are compared exactly; the draws themselves are tested as samples."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from opdiff._ops.common import Tensor, at_least_single, covers, demand, first_of, listed
from opdiff._ops.draws import Draws, adopted, precise, samples, unit_uniform
from opdiff._ops.random_numbers import unit_exponential
from opdiff._ops.statements import image
from opdiff._ops.windows import is_channel_last
from opdiff._records.domains import Magnitude, Scalar
from opdiff._records.record import Function, legal, op

# The value at which SELU saturates, and that alpha dropout puts in place of an element.
_SATURATION = -1.0507009873554805 * 1.6732632423543772
# Away from 0 and from saturation, so that a result shows what became of each element.
TELLING = Magnitude(0.1, 1)
# Float16 loses smaller shares, which a reference in float64 would keep.
_UNDERFLOW = 1e-6


class Dropout:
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
        demand(all(-x.ndim <= axis < x.ndim for axis in axes or ()), "an axis is out of range")
        covers(all(axis >= 0 for axis in axes or ()), "negative axes are not documented")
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
            kept = unit_uniform(shape) >= self.p if self.p else torch.tensor(True)
        else:
            telling = self.kept(precise(x) * self.gain + self.shift).all()
            covers(telling, "the result cannot show whether such a value was dropped")
            kept = self.kept(theirs)
        wide = at_least_single(x)
        return torch.where(kept, wide * self.gain + self.shift, self.dropped).to(x.dtype)


def plain_dropout(
    x: Tensor, p: float, training: bool, axis: Any = None, mode: str = "upscale_in_train"
) -> Dropout:
    demand(mode in ("upscale_in_train", "downscale_in_infer"), f"unknown mode {mode!r}")
    demand(0 <= p <= 1, "p must be in [0, 1]")
    upscales = mode == "upscale_in_train"
    if not training or not p:
        return Dropout(x, 0, None, 1 if upscales else 1 - p)
    return Dropout(
        x, p, None if axis is None else listed(axis), 1 / (1 - p) if upscales and p < 1 else 1
    )


def _by_channel(x: Tensor, p: float, training: bool, data_format: str) -> Dropout:
    demand(x.ndim == len(data_format), f"x must be {data_format}")
    return plain_dropout(x, p, training, [0, x.ndim - 1 if is_channel_last(data_format) else 1])


def by_row(input: Tensor, p: float, training: bool) -> Dropout:
    demand(input.ndim in (2, 3), "input must be CL or NCL")
    return plain_dropout(input, p, training, list(range(input.ndim - 1)))


def alpha_dropout(
    x: Tensor, p: float, training: bool, axes: Sequence[int] | None = None
) -> Dropout:
    if not training or not 0 < p < 1:
        return plain_dropout(x, p, training)
    gain = ((1 - p) * (1 + p * _SATURATION**2)) ** -0.5
    shift = -gain * _SATURATION * p
    return Dropout(x, p, axes, gain, shift, gain * _SATURATION + shift)


def dropout_record(names: str, layer: Function, example: str, **fields: Any) -> None:
    def reference(observed: Any, **arguments: Any) -> Tensor:
        return layer(**arguments).apply(observed)

    def draws(result: Tensor, **arguments: Any) -> Draws:
        dropout = layer(**arguments)
        return samples(dropout.kept(result), "the mask") if 0 < dropout.p < 1 else {}

    op(
        names,
        reference,
        random=draws,
        x=TELLING,
        input=TELLING,
        p=Scalar(0.1, 0.9),
        example=example,
        **fields,
    )


dropout_record(
    "F.dropout",
    plain_dropout,
    "f32[200,250], 0.3; f32[40,5,50], 0.3, [0,2];"
    'f32[3,5], 0.3, training=False, mode="downscale_in_infer"',
    legal="x: T[...]; p: 0.0..1.0; axis: axis(x) % rank(x) | axes(x) % rank(x)",
)
dropout_record(
    "F.dropout1d", by_row, "f32[1,500,3], 0.3", legal="input: T[shape(2, 3)]; p: 0.0..1.0"
)
dropout_record("F.dropout2d F.dropout3d", _by_channel, "f32[40,50,2,3], 0.3")
dropout_record(
    "F.alpha_dropout", alpha_dropout, "f32[200,250], 0.3", legal="x: T[...]; p: 0.0..1.0"
)
dropout_record(
    "F.feature_alpha_dropout",
    lambda x, p, training: alpha_dropout(x, p, training, (0, 1)),
    "f32[40,50,3], 0.3",
    legal="x: T[shape(2, 5)]; p: 0.0..1.0",
)


def rrelu_slopes(x: Tensor, lower: float, upper: float, training: bool, observed: Any) -> Tensor:
    """1 for a positive element."""
    demand(lower <= upper, "the lower bound is above the upper one")
    theirs = adopted(observed, x.shape)
    if not training:
        slopes = torch.full(x.shape, (lower + upper) / 2, dtype=torch.float64)
    elif theirs is None:
        slopes = lower + (upper - lower) * unit_uniform(x.shape)
    else:
        slopes = (theirs / x.detach()).nan_to_num(upper).clamp(lower, upper)
    return slopes.where(x <= 0, 1)


def rrelu(x: Tensor, lower: float, upper: float, training: bool, observed: Any) -> Tensor:
    slopes = rrelu_slopes(x, lower, upper, training, observed)
    return torch.where(x >= 0, x, (precise(x) * slopes).to(x.dtype))


def slope_draws(result: Tensor, x: Tensor, lower: float, upper: float, training: bool) -> Draws:
    if not training or lower == upper:
        return {}
    return samples((precise(result) / x)[x < 0], "the slope")


def with_soft_sample(
    function: Any, positional: list[Any], keywords: dict[str, Any], rewind: Function
) -> list[Any]:
    """A hard sample has the gradient of the soft one, which only the same draws give away."""
    hard = function(*positional, **keywords)
    rewind()
    if len(positional) > 2:
        soft = function(*positional[:2], False, *positional[3:], **keywords)
    else:
        soft = function(*positional, **keywords | {"hard": False})
    return [hard, soft.detach()]


def _call_gumbel(function: Any, positional: list[Any], keywords: dict[str, Any], hard: bool) -> Any:
    import paddle

    if not hard:
        return function(*positional, **keywords)
    state = paddle.get_rng_state()
    return with_soft_sample(function, positional, keywords, lambda: paddle.set_rng_state(state))


def gumbel_softmax(x: Tensor, temperature: float, hard: bool, axis: int, observed: Any) -> Any:
    demand(temperature >= 0, "the temperature is negative")
    covers(temperature > 0, "the formula divides by the temperature")
    demand(-max(x.ndim, 1) <= axis < max(x.ndim, 1), "the axis is out of range")
    chosen: Tensor
    chosen, seen = observed if isinstance(observed, list) else (None, observed)
    theirs = adopted(seen, x.shape)
    if theirs is None:
        noise = -unit_exponential(x.shape).log()
    else:
        noise = temperature * theirs.log() - x.detach()
    soft = ((x + noise) / temperature).softmax(axis)
    if not hard:
        return soft.to(x.dtype)
    one_hot = torch.zeros_like(soft)
    if x.numel():
        ranks = soft if theirs is None else theirs
        if theirs is not None and (chosen := adopted(chosen, x.shape)) is not None:
            # Rounding may have tied the greatest, and then either is right.
            ranks = (theirs == theirs.amax(axis, keepdim=True)) * (1 + chosen.abs())
        one_hot.scatter_(axis, ranks.argmax(axis, keepdim=True), 1)
    return [(one_hot + (soft - soft.detach())).to(x.dtype), soft.detach().to(x.dtype)]


def _without_soft_sample(
    x: Tensor, temperature: float, hard: bool, axis: int, observed: Any
) -> Any:
    result = gumbel_softmax(x, temperature, hard, axis, None if hard else observed)
    return result[0] if hard else result


def gumbel_draws(result: Any, x: Tensor, temperature: float, hard: bool, axis: int) -> Draws:
    if not x.numel():
        return {}
    result, x = (torch.atleast_1d(precise(t)).movedim(axis, -1) for t in (first_of(result), x))
    if hard:
        winner = result.argmax(-1, keepdim=True)
        return {"the winner": winner, "the winner's logit": x.gather(-1, winner)}
    # The noise shows only up to a constant for each row, and only above underflow.
    noise = temperature * result.where(result > _UNDERFLOW, 0).log() - x
    # Towards the greater logit, so that a wrong weight of the logits shifts them all one way.
    steps = noise.diff().where(x.diff() >= 0, -noise.diff())
    return {"differences of the noise": steps[..., ::2].nan_to_num(math.inf)}


op(
    "F.rrelu",
    rrelu,
    random=slope_draws,
    x=Magnitude(0.05, 4),
    example="f32[200,250], 0.1, 0.4",
    legal="x: T[...]; lower: 0.0..0.3; upper: 0.35..0.9",
)
op(
    "F.gumbel_softmax",
    gumbel_softmax,
    random=gumbel_draws,
    invoke=_call_gumbel,
    invoke_if=lambda hard: hard,
    example="f32[5000,10]",
    formerly={
        1: {
            "reference": _without_soft_sample,
            "invoke": None,
            "compare": lambda result, hard: {} if hard else {"output": result},
        }
    },
    legal="x: T[...]; temperature: 0.5..3.0",
)

legal("F.dropout2d", f"{image(2)}; S: shape(2, 2); p: 0.0..1.0")
legal("F.dropout3d", f"{image(3)}; S: shape(3, 3); p: 0.0..1.0")
