"""Activation functions and softmax."""

from typing import Any

import torch
from torch.nn import functional

from opdiff._ops.common import WIDE, Tensor, demand, differs_from_docs
from opdiff._records.domains import Axis, Range
from opdiff._records.record import op

_AROUND_ZERO = Range(-3, 3)
_LAYOUTS = ("NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC")


def _gelu(x: Tensor, approximate: bool | str) -> Tensor:
    if not isinstance(approximate, str):
        approximate = "tanh" if approximate else "none"
    return functional.gelu(x, approximate=approximate)


def _selu(x: Tensor, scale: float, alpha: float) -> Tensor:
    demand(scale > 1 and alpha >= 0, "scale must be above 1, and alpha at least 0")
    return scale * functional.elu(x, alpha)


def _hardtanh(x: Tensor, min: float, max: float) -> Tensor:
    # Between crossed bounds, the documented cases contradict each other.
    demand(min <= max, "min is above max")
    return functional.hardtanh(x, min, max)


def _hardsigmoid(x: Tensor, slope: float, offset: float) -> Tensor:
    if abs(slope - 1 / 6) > 1e-6 or offset != 0.5:
        differs_from_docs("the line is cut to [0, 1] as in the cited paper, not at -3 and 3")
    return (x * slope + offset).clamp(0, 1)


def _log_sigmoid(x: Tensor) -> Tensor:
    """Complex numbers are documented, which PyTorch's own does not take."""
    return x.sigmoid().log() if x.is_complex() else functional.logsigmoid(x)


def _silu(x: Tensor) -> Tensor:
    return x * x.sigmoid() if x.is_complex() else functional.silu(x)


def _softshrink(x: Tensor, threshold: float) -> Tensor:
    demand(threshold >= 0, "the threshold is negative")
    return functional.softshrink(x, threshold)


def _prelu(x: Tensor, weight: Tensor, data_format: str) -> Tensor:
    demand(data_format in _LAYOUTS, f"there is no data format {data_format!r}")
    demand(weight.ndim <= 1, "weight must have at most one axis")
    if weight.numel() == 1:
        return torch.where(x > 0, x, weight.reshape(()) * x)
    channels_first = data_format[1] == "C"
    fits = x.ndim > 1 and len(weight) == x.shape[1 if channels_first else -1]
    demand(fits, "weight must have one element, or one for each channel")
    if channels_first:
        weight = weight.reshape(weight.shape + (1,) * (x.ndim - 2))
    return torch.where(x > 0, x, weight * x)


def _maxout(x: Tensor, groups: int, axis: int) -> Tensor:
    demand(x.ndim == 4 and axis in (1, 3, -1), "x must have 4 axes, and axis must be 1, 3 or -1")
    demand(groups > 0 and x.shape[axis] % groups == 0, "groups must divide the channels")
    axis %= 4
    return x.unflatten(axis, (x.shape[axis] // groups, groups)).max(axis + 1).values


op("F.relu", torch.relu)
op("F.relu6", lambda x: functional.relu6(x), x=Range(-4, 10))
op(
    "F.leaky_relu",
    lambda x, negative_slope: functional.leaky_relu(x, negative_slope),
    legal="negative_slope: 0.0..0.5",
)
op(
    "F.prelu",
    _prelu,
    example="f32[2,3,4], f32[3]",
    legal="x: T[...]; weight: T[1]"
    " || x: T[N, C, ...]; weight: T[C]; C: size(1)"
    " || x: T[N, S, C]; weight: T[C]; C: size(1); S: shape(1, 3);"
    " data_format!: ['NLC', 'NHWC', 'NDHWC'][rank(S) - 1]",
)
op("F.elu", lambda x, alpha: functional.elu(x, alpha), x=_AROUND_ZERO, legal="alpha: 0.2..2.0")
op("F.celu", lambda x, alpha: functional.celu(x, alpha), x=_AROUND_ZERO, legal="alpha: 0.2..2.0")
op("F.selu", _selu, x=_AROUND_ZERO, legal="scale: 1.1..2.0; alpha: 0.0..2.0")
op("F.gelu", _gelu, x=_AROUND_ZERO, legal="approximate: Flag | 'tanh' | 'none'")
op("F.sigmoid sigmoid", torch.sigmoid, x=Range(-5, 5))
op("F.log_sigmoid", _log_sigmoid, x=WIDE)
op("F.silu F.swish", _silu, x=Range(-5, 5))
op("F.mish", functional.mish, x=Range(-5, 5))
op("F.softsign", functional.softsign, x=_AROUND_ZERO)
op("F.tanhshrink", functional.tanhshrink, x=_AROUND_ZERO)
op("F.hardswish", functional.hardswish, x=Range(-5, 5))
op("F.hardsigmoid", _hardsigmoid, x=Range(-5, 5), legal="slope: 0.1..0.5; offset: 0.3..0.7")
op("F.hardtanh", _hardtanh, x=_AROUND_ZERO, legal="min: -2.0..0.0; max: 0.25..2.0")
op(
    "F.hardshrink",
    lambda x, threshold: functional.hardshrink(x, threshold),
    x=Range(-2, 2),
    legal="threshold: 0.0..1.5",
)
op("F.softshrink", _softshrink, x=Range(-2, 2), legal="threshold: 0.0..1.5")
op(
    "F.softplus",
    lambda x, beta, threshold: functional.softplus(x, beta, threshold),
    x=Range(-10, 25),
    legal="beta: 0.5..3.0; threshold: 15.0..30.0",
)
op(
    "F.thresholded_relu",
    lambda x, threshold, value: functional.threshold(x, threshold, value),
    x=_AROUND_ZERO,
    legal="threshold: -1.0..2.0; value: -1.0..1.0",
)
op(
    "stanh",
    lambda x, scale_a, scale_b: scale_b * torch.tanh(scale_a * x),
    x=_AROUND_ZERO,
    legal="scale_a, scale_b: 0.25..2.0",
)
op(
    "F.glu",
    lambda x, axis: functional.glu(x, axis),
    x=_AROUND_ZERO,
    example="f32[3,4]",
    legal="x: T[put(S, axis, 2 * N)]; axis: axis(S); S: shape(1, 5)",
)
op(
    "F.maxout",
    _maxout,
    example="f32[2,6,2,3], 3",
    legal="x: T[put(S, axis, groups * C)]; groups: 2..4; axis: 1 | 3 | -1; S: shape(4, 4);"
    " C: size(1)",
)


def _softmax_by_dim(input: Tensor, dim: int | None, dtype: Any) -> Tensor:
    usual = 0 if input.ndim in (0, 1, 3) else 1
    return torch.softmax(input, usual if dim is None else dim, dtype)


op(
    "F.softmax",
    lambda x, axis, dtype=None: torch.softmax(x, axis, dtype),
    x=_AROUND_ZERO,
    legal="dtype: absent if InPlace else f32 | f64",
)
op(
    "F.log_softmax",
    lambda x, axis, dtype=None: torch.log_softmax(x, axis, dtype),
    x=_AROUND_ZERO,
    legal="dtype: f32 | f64",
)
op("softmax", _softmax_by_dim, input=_AROUND_ZERO, dim=Axis(), legal="dtype: f32 | f64")
