"""paddle.nn.init: functions that fill a parameter."""

import math
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import Tensor, demand
from opdiff._ops.draws import (
    Draws,
    finite_samples,
    generator,
    precise,
    require_within,
    samples,
    unit_uniform,
)
from opdiff._ops.random_numbers import gaussian, uniform
from opdiff._records.domains import Size
from opdiff._records.record import Function, legal, op
from opdiff._records.results import require

OVERWRITTEN = {"tensor": "an initialiser overwrites it outside the graph"}
_GAINS = {"sigmoid": 1, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}


def _fans(tensor: Tensor) -> tuple[int, int]:
    """In and out. Paddle's matrices are [in, out], and its kernels [out, in, ...]."""
    shape = tuple(tensor.shape)
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])


def kaiming_deviation(fans: tuple[int, int], a: float, mode: str, nonlinearity: str) -> float:
    demand(mode in ("fan_in", "fan_out"), f"there is no mode {mode!r}")
    if nonlinearity == "leaky_relu":
        gain = math.sqrt(2 / (1 + a**2))
    else:
        gain = 1 if nonlinearity.startswith(("linear", "conv")) else _GAINS[nonlinearity]
    return gain / math.sqrt(max(fans[mode == "fan_out"], 1))


def _kaiming(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return kaiming_deviation(_fans(tensor), a, mode, nonlinearity)


def _xavier(tensor: Tensor, gain: float, fan_in: float | None, fan_out: float | None) -> float:
    usual_in, usual_out = _fans(tensor)
    return gain * math.sqrt(2 / ((fan_in or usual_in) + (fan_out or usual_out) or 1))


def _filled(tensor: Tensor, fill: Function, *settings: Any) -> Tensor:
    return fill(torch.empty_like(tensor, dtype=torch.float64), *settings).to(tensor.dtype)


def truncated_normal(tensor: Tensor, mean: float, std: float, a: float, b: float) -> Tensor:
    demand(a <= b and std >= 0, "the bounds are out of order, or the deviation is negative")
    # Only the lower tail's shares are exact, so the upper one is mirrored.
    side = -1 if a > mean else 1
    low, high = (math.erfc(side * (mean - end) / std / math.sqrt(2)) / 2 for end in (a, b))
    draws = side * torch.special.ndtri(low + (high - low) * unit_uniform(tensor.shape))
    return (mean + std * draws).clamp(a, b).to(tensor.dtype)


def bounded_draws(result: Tensor, a: float, b: float) -> Draws:
    require_within(result, a, b)
    return samples(result)


def orthogonal(tensor: Tensor, gain: float) -> Tensor:
    demand(tensor.ndim >= 2, "the tensor must have two axes at least")
    rows, columns = tensor.flatten(1).shape
    q, r = np.linalg.qr(generator().standard_normal((max(rows, columns), min(rows, columns))))
    # With these signs every orthogonal matrix is as likely as any other.
    q = gain * q * np.sign(r.diagonal())
    return torch.as_tensor(q.T if rows < columns else q).reshape(tensor.shape).to(tensor.dtype)


def orthogonal_draws(result: Tensor, gain: float) -> Draws:
    matrix = precise(result).flatten(1) / gain
    matrix = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    error = matrix @ matrix.T - torch.eye(len(matrix), device=matrix.device)
    rounding = 4 * torch.finfo(result.dtype).eps * math.sqrt(max(matrix.shape))
    require(error.abs() <= rounding, "the matrix is not orthogonal")
    return {"the diagonal": matrix.diagonal()}


def _normal(tensor: Tensor, mean: float, std: float) -> Tensor:
    return gaussian(tensor.shape, mean, std, dtype=tensor.dtype)


def _uniform(tensor: Tensor, a: float, b: float) -> Tensor:
    return uniform(tensor.shape, tensor.dtype, a, b)


def _by_deviation(declare: Function, name: str, deviation: Function) -> None:
    """The normal and the uniform initialiser with this standard deviation."""

    def bounds(**arguments: Any) -> tuple[float, float]:
        limit = math.sqrt(3) * float(deviation(**arguments))
        return -limit, limit

    def normal(tensor: Tensor, **settings: Any) -> Tensor:
        return _normal(tensor, 0, deviation(tensor, **settings))

    def flat(tensor: Tensor, **settings: Any) -> Tensor:
        return _uniform(tensor, *bounds(tensor=tensor, **settings))

    def flat_draws(result: Tensor, **arguments: Any) -> Draws:
        return bounded_draws(result, *bounds(**arguments))

    example = "f32[100,500]; f32[50,20,5,5]"
    declare(f"{name}_normal", normal, example, random=finite_samples)
    declare(f"{name}_uniform", flat, example, random=flat_draws)


def declare_shared(declare: Function, kaiming: Function, xavier: Function) -> None:
    """The initialisers that both frameworks have. They differ only in these two deviations."""
    _by_deviation(declare, "kaiming", kaiming)
    _by_deviation(declare, "xavier", xavier)
    declare("uniform", _uniform, "f32[100,500], -2.0, 3.0", random=bounded_draws)
    declare("normal", _normal, "f32[100,500], 1.0, 2.0", random=finite_samples)
    declare(
        "trunc_normal", truncated_normal, "f32[100,500], 0.5, 2.0, -1.0, 3.0", random=bounded_draws
    )
    declare("orthogonal", orthogonal, "f32[12,20], 2.0", random=orthogonal_draws)


def _declare(
    name: str, reference: Function, example: str = "f32[100,500], ", **fields: Any
) -> None:
    op(f"nn.init.{name}_", reference, example=example, no_gradient=OVERWRITTEN, **fields)


declare_shared(_declare, _kaiming, _xavier)
_declare("constant", lambda tensor, val: torch.full_like(tensor, val), "f32[100,500], 1.5")
_declare("ones", torch.ones_like)
_declare("zeros", torch.zeros_like)
_declare("eye", lambda tensor: _filled(tensor, torch.nn.init.eye_))
_declare(
    "dirac",
    lambda tensor, groups: _filled(tensor, torch.nn.init.dirac_, groups),
    "f32[6,2,3,3], 2",
    groups=Size(1, 1),
)

legal(
    "nn.init.kaiming_normal_ nn.init.kaiming_uniform_",
    "tensor: T[shape(2, 5, 1)]; a: 0.0..2.0; mode: 'fan_in' | 'fan_out';"
    " nonlinearity: 'relu' | 'leaky_relu'",
)
legal(
    "nn.init.xavier_normal_ nn.init.xavier_uniform_",
    "tensor: T[shape(2, 5, 1)]; gain: 0.5..2.0; fan_in, fan_out: 1..50",
)
legal("nn.init.uniform_", "tensor: T[...]; a: -2.0..0.0; b: 0.5..3.0")
legal("nn.init.normal_", "tensor: T[...]; mean: -2.0..2.0; std: 0.25..2.0")
legal(
    "nn.init.trunc_normal_",
    "tensor: T[...]; mean: -0.5..0.5; std: 0.5..2.0; a: -2.0..-1.0; b: 1.0..3.0",
)
legal(
    "nn.init.orthogonal_",
    "tensor: T[size(1, 65), size(1, 65), [] | [1..3]]; gain: 0.5..2.0; T: f32 | f64",
)
legal("nn.init.constant_", "tensor: T[...]; val: -2.0..2.0")
legal("nn.init.ones_ nn.init.zeros_", "tensor: T[...]")
legal("nn.init.eye_", "tensor: T[M, N]")
legal(
    "nn.init.dirac_",
    "tensor: T[groups * size(1, 17), size(1, 17), many(1..4, 1..3)]; groups: 1..3; T: f32 | f64",
)
