"""paddle.nn.init: functions that fill a parameter."""

import math
from typing import Any

import torch

from opdiff._domains import Size
from opdiff._ops.common import Tensor
from opdiff._ops.draws import Draws, finite_samples, precise, require_within, samples
from opdiff._ops.random_numbers import gaussian, uniform
from opdiff._records import Function, op
from opdiff._results import require

_OVERWRITTEN = {"tensor": "an initialiser overwrites it outside the graph"}


def _fans(tensor: Tensor) -> tuple[int, int]:
    """In and out. Paddle's matrices are [in, out], and its kernels [out, in, ...]."""
    shape = tuple(tensor.shape)
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])


def _kaiming(tensor: Tensor, a: float, mode: str, nonlinearity: Any) -> float:
    fan = _fans(tensor)[("fan_in", "fan_out").index(mode)]
    return torch.nn.init.calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))


def _xavier(tensor: Tensor, gain: float, fan_in: float | None, fan_out: float | None) -> float:
    usual_in, usual_out = _fans(tensor)
    return gain * math.sqrt(2 / ((fan_in or usual_in) + (fan_out or usual_out) or 1))


def _filled(tensor: Tensor, fill: Function, *settings: Any) -> Tensor:
    return fill(torch.empty_like(tensor, dtype=torch.float64), *settings).to(tensor.dtype)


def _bounded_draws(result: Tensor, a: float, b: float) -> Draws:
    require_within(result, a, b)
    return samples(result)


def _orthogonal_draws(result: Tensor, gain: float) -> Draws:
    matrix = precise(result).flatten(1) / gain
    matrix = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    error = matrix @ matrix.T - torch.eye(len(matrix), device=matrix.device)
    rounding = 4 * torch.finfo(result.dtype).eps * math.sqrt(max(matrix.shape))
    require(error.abs() <= rounding, "the matrix is not orthogonal")
    return {"the diagonal": matrix.diagonal()}


def _initialiser(name: str, reference: Function, rest: str = "", **fields: Any) -> None:
    fields.setdefault("example", f"f32[100,500], {rest}")
    op(f"nn.init.{name}_", reference, no_gradient=_OVERWRITTEN, **fields)


def _by_deviation(name: str, deviation: Function) -> None:
    """The normal and the uniform initialiser with this standard deviation."""

    def limit(**arguments: Any) -> float:
        return math.sqrt(3) * float(deviation(**arguments))

    def normal(tensor: Tensor, **settings: Any) -> Tensor:
        return gaussian(tensor.shape, 0, deviation(tensor, **settings), dtype=tensor.dtype)

    def flat(tensor: Tensor, **settings: Any) -> Tensor:
        bound = limit(tensor=tensor, **settings)
        return uniform(tensor.shape, tensor.dtype, -bound, bound)

    def flat_draws(result: Tensor, **arguments: Any) -> Draws:
        return _bounded_draws(result, -limit(**arguments), limit(**arguments))

    example = "f32[100,500]; f32[50,20,5,5]"
    _initialiser(f"{name}_normal", normal, random=finite_samples, example=example)
    _initialiser(f"{name}_uniform", flat, random=flat_draws, example=example)


_by_deviation("kaiming", _kaiming)
_by_deviation("xavier", _xavier)
_initialiser(
    "uniform",
    lambda tensor, a, b: uniform(tensor.shape, tensor.dtype, a, b),
    "-2.0, 3.0",
    random=_bounded_draws,
)
_initialiser(
    "normal",
    lambda tensor, mean, std: gaussian(tensor.shape, mean, std, dtype=tensor.dtype),
    "1.0, 2.0",
    random=finite_samples,
)
_initialiser(
    "trunc_normal",
    lambda tensor, mean, std, a, b: _filled(tensor, torch.nn.init.trunc_normal_, mean, std, a, b),
    "0.5, 2.0, -1.0, 3.0",
    random=_bounded_draws,
)
_initialiser(
    "orthogonal",
    lambda tensor, gain: _filled(tensor, torch.nn.init.orthogonal_, gain),
    random=_orthogonal_draws,
    example="f32[12,20], 2.0",
)
_initialiser("constant", lambda tensor, val: torch.full_like(tensor, val), "1.5")
_initialiser("ones", torch.ones_like)
_initialiser("zeros", torch.zeros_like)
_initialiser("eye", lambda tensor: _filled(tensor, torch.nn.init.eye_))
_initialiser(
    "dirac",
    lambda tensor, groups: _filled(tensor, torch.nn.init.dirac_, groups),
    groups=Size(1, 1),
    example="f32[6,2,3,3], 2",
)
