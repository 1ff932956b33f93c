"""Exponentials, logarithms, trigonometry and the special functions."""

from functools import partial

import torch

from opdiff._ops.common import NONZERO, POSITIVE, PROBABILITY, WIDE, Tensor, demand, floating
from opdiff._ops.promotion import promoted
from opdiff._ops.statements import PAIR
from opdiff._records.domains import Magnitude, Range
from opdiff._records.record import Function, legal, op

_MODERATE = Range(-4, 4)
_INSIDE_UNIT = Range(-0.98, 0.98)
# The gamma function's poles are at 0 and below.
_OFF_POLES = Range(0.05, 12)

op("exp", torch.exp, x=_MODERATE)
op("expm1", torch.expm1, x=_MODERATE)
op("log", torch.log, x=POSITIVE)
op("log2", torch.log2, x=POSITIVE)
op("log10", torch.log10, x=POSITIVE)
op("log1p", torch.log1p, x=Range(-0.9, 4))
op("sqrt", torch.sqrt, x=POSITIVE)
op("rsqrt", torch.rsqrt, x=POSITIVE)
op(
    "logaddexp",
    lambda x, y: torch.logaddexp(*promoted(floating(x), floating(y))),
    x=WIDE,
    y=WIDE,
    legal=PAIR,
)
op("logit", lambda x, eps: torch.logit(x, eps or None), x=PROBABILITY, legal="eps: 1e-6 | 0.1")


def _atan2(x: Tensor, y: Tensor) -> Tensor:
    # Paddle documents a float64 result for integers.
    x, y = promoted(x, y)
    return torch.atan2(x, y) if x.is_floating_point() else torch.atan2(x.double(), y.double())


op("sin", torch.sin, x=WIDE)
op("cos", torch.cos, x=WIDE)
op("tan", torch.tan, x=Range(-1.45, 1.45))
op("asin", torch.asin, x=_INSIDE_UNIT)
op("acos", torch.acos, x=_INSIDE_UNIT)
op("atan", torch.atan, x=WIDE)
op("atan2", _atan2, y=NONZERO, legal=PAIR)
op("sinh", torch.sinh, x=_MODERATE)
op("cosh", torch.cosh, x=_MODERATE)
op("tanh", torch.tanh, x=Range(-3, 3))
op("asinh", torch.asinh, x=WIDE)
op("acosh", torch.acosh, x=Range(1.05, 8))
op("atanh", torch.atanh, x=_INSIDE_UNIT)
op("sinc", torch.sinc, x=Magnitude(0.05, 4))
op("deg2rad", torch.deg2rad, x=Range(-360, 360))
op("rad2deg", torch.rad2deg, x=WIDE)


def _polygamma(x: Tensor, n: int) -> Tensor:
    demand(n >= 0, "the order is negative")
    if n > 1 or x.dtype is not torch.float64:
        return torch.polygamma(n, x)
    # PyTorch's trigamma has nine digits near 1, and twelve eight steps of the recurrence further.
    positive = x > 0
    y = x.where(positive, 1)
    steps = sum((-1 / (y + k)) ** (n + 1) for k in range(8))
    return (torch.polygamma(n, y + 8) + steps).where(
        positive, torch.polygamma(n, x.where(~positive, 1))
    )


op("erf", torch.erf, x=Range(-3, 3))
op("erfinv", torch.erfinv, x=_INSIDE_UNIT)
op("lgamma gammaln", torch.lgamma, x=_OFF_POLES)
op("digamma", lambda x: _polygamma(x, 0), x=_OFF_POLES)
op("polygamma", _polygamma, x=Range(0.5, 8), example="f32[3,5], 2", legal="x: T[...]; n: 0..4")
op(
    "multigammaln",
    torch.mvlgamma,
    x=lambda p: Range(p / 2, p / 2 + 6),
    example="f32[3,5], 3",
    legal="x: T[...]; p: 1..4",
)
# Either side of 8, where the usual series for the Bessel functions change.
for _name in ("i0", "i0e", "i1", "i1e"):
    op(_name, getattr(torch.special, _name), x=Range(-10, 10))


def _incomplete_gamma(function: Function, x: Tensor, y: Tensor) -> Tensor:
    shape = x.detach()
    result = function(shape, y)
    if not x.requires_grad:
        return result
    # The derivative by the shape has no closed form, and PyTorch lacks it.
    a, b = shape.double(), y.detach().double()
    step = 1e-3 * a.clamp(max=1)
    near, far = (function(a + h, b) - function(a - h, b) for h in (step, 2 * step))
    slope = ((8 * near - far) / (12 * step)).nan_to_num()
    return result + ((x - shape).nan_to_num() * slope).to(result.dtype)


for _name, _function in (("gammainc", torch.igamma), ("gammaincc", torch.igammac)):
    op(
        _name,
        partial(_incomplete_gamma, _function),
        x=POSITIVE,
        y=POSITIVE,
        no_gradient={"x": "neither framework differentiates by the shape parameter"},
    )

legal("gammainc gammaincc", "x, y: T[...]")
