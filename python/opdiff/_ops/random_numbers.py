"""Tensors of random numbers. References draw in double precision, then round."""

import math
from typing import Any

import torch

from opdiff._domains import Range, Scalar, Size
from opdiff._ops.common import POSITIVE, PROBABILITY, Tensor, demand, elements, listed
from opdiff._ops.draws import (
    Draws,
    adopted,
    finite_samples,
    precise,
    require_distribution,
    require_whole,
    require_within,
    samples,
    unit_normal,
    unit_uniform,
)
from opdiff._records import Function, op
from opdiff._results import require


def _float_dtype(dtype: Any) -> Any:
    dtype = dtype or torch.get_default_dtype()
    demand(dtype.is_floating_point or dtype.is_complex, "the dtype cannot hold such draws")
    return dtype


def uniform(
    shape: Any,
    dtype: Any = None,
    min: float = 0,
    max: float = 1,
    seed: int = 0,
    requires_grad: bool = False,
) -> Tensor:
    unit = unit_uniform(shape, dtype)
    low = complex(min, min) if unit.is_complex() else min
    return (low + unit * (max - min)).to(_float_dtype(dtype))


def _uniform_draws(result: Tensor, min: float = 0, max: float = 1, seed: int = 0) -> Draws:
    require_within(result, min, max)
    if seed:
        return require_distribution(result, lambda value: (value - min) / (max - min))
    return samples(result)


def gaussian(
    shape: Any,
    mean: Any = 0,
    std: float = 1,
    seed: int = 0,
    dtype: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    if dtype is None and isinstance(mean, complex):
        dtype = torch.get_default_dtype().to_complex()
    return (mean + std * unit_normal(shape, dtype)).to(_float_dtype(dtype))


def _gaussian_draws(result: Tensor, mean: Any, std: float, seed: int) -> Draws:
    draws = finite_samples(result)
    if seed:
        return require_distribution(result, lambda value: torch.special.ndtr((value - mean) / std))
    return draws


def _shaped_alike(mean: Any, std: Any) -> Any:
    both = torch.is_tensor(mean) and torch.is_tensor(std)
    return std.reshape(mean.shape) if both else std


def _standardised(values: Tensor, mean: Any, std: Any) -> Tensor:
    return (precise(values) - precise(mean)) / precise(_shaped_alike(mean, std))


def _normal(mean: Any, std: Any, shape: Any, observed: Any, log: bool) -> Tensor:
    """mean + std * noise, with the subject's noise: so the gradients can be compared."""
    like = next((given for given in (mean, std) if torch.is_tensor(given)), None)
    dtype = torch.get_default_dtype() if like is None else like.dtype
    dtype = dtype.to_complex() if isinstance(mean, complex) else dtype
    shape = listed(shape) if like is None else like.shape
    theirs = adopted(observed, shape)
    if theirs is None:
        noise = unit_normal(shape, dtype)
    else:
        noise = _standardised(theirs.log() if log else theirs, mean, std).detach().nan_to_num()
    result = precise(mean) + precise(_shaped_alike(mean, std)) * noise
    return (result.exp() if log else result).to(dtype)


def _normal_draws(result: Tensor, mean: Any, std: Any) -> Draws:
    if not torch.is_tensor(mean) and not torch.is_tensor(std):
        return finite_samples(result)
    return samples(_standardised(result, mean, std), "(output - mean) / std")


def _log_normal_draws(result: Tensor, mean: Any, std: Any) -> Draws:
    require(result >= 0, "a draw is negative or NaN")
    return samples(_standardised(precise(result).log(), mean, std), "(log output - mean) / std")


def _integer_bounds(low: int, high: int | None) -> tuple[int, int]:
    return (0, low) if high is None else (low, high)


def randint(low: int, high: int | None, shape: Any, dtype: Any) -> Tensor:
    demand(dtype in (None, torch.int32, torch.int64), "the dtype must be int32 or int64")
    return torch.randint(*_integer_bounds(low, high), listed(shape), dtype=dtype)


def _integer_draws(result: Tensor, low: int, high: int | None) -> Draws:
    low, high = _integer_bounds(low, high)
    if result.dtype is torch.bool:
        return samples(result)
    require_whole(result, *precise(torch.tensor([low, high - 1]).to(result.dtype)))
    return samples(result)


def _fill_bounds(x: Tensor, from_: int, to: int | None) -> tuple[int, int]:
    """With no bound at all: every whole number up to where the dtype begins to skip some."""
    if to is not None or from_:
        return _integer_bounds(from_, to)
    return 0, int(2 / torch.finfo(x.dtype).eps) if x.is_floating_point() else torch.iinfo(
        x.dtype
    ).max


def _permutation_draws(result: Tensor, n: int) -> Draws:
    places = torch.arange(n, device=result.device)
    require(result.sort().values == places.to(result.dtype), "the result is not a permutation")
    return {
        "displacement": (result.long() - places) % max(n, 1),
        "step": result.long().diff()[::2] % max(n, 1),
    }


def _chances(x: Tensor, p: Any) -> Tensor:
    return precise(x) if p is None else torch.zeros_like(x, dtype=torch.float64) + precise(p)


def bernoulli(x: Tensor, p: Any) -> Tensor:
    return torch.bernoulli(_chances(x, p).detach()).to(x.dtype)


def _bernoulli_draws(result: Tensor, x: Tensor, p: Any) -> Draws:
    require_whole(result, 0, 1)
    return samples(precise(result) - _chances(x, p), "output - p")


def binomial(count: Tensor, prob: Tensor) -> Tensor:
    return torch.binomial(*torch.broadcast_tensors(precise(count), precise(prob).detach())).long()


def _binomial_draws(result: Tensor, count: Tensor, prob: Tensor) -> Draws:
    require_whole(result, 0, count)
    mean = count * precise(prob)
    deviation = (mean * (1 - precise(prob))).sqrt()
    return samples(_standardised(result, mean, deviation), "standardised output")


def _poisson_draws(result: Tensor, x: Tensor) -> Draws:
    require_whole(result, 0)
    return samples(_standardised(result, x, precise(x).sqrt()), "standardised output")


def _gamma_draws(result: Tensor, x: Tensor) -> Draws:
    require((result >= 0) & result.isfinite(), "a draw is negative or not finite")
    return samples(torch.special.gammainc(precise(x), precise(result)), "quantile of output")


def multinomial(x: Tensor, num_samples: int, replacement: bool) -> Tensor:
    if not x.numel() and x.shape[-1]:
        return x.new_zeros((*x.shape[:-1], num_samples), dtype=torch.int64)
    return torch.multinomial(precise(x), num_samples, replacement)


def _multinomial_draws(result: Tensor, x: Tensor, replacement: bool) -> Draws:
    require_whole(result, 0, x.shape[-1] - 1)
    weights = precise(x).gather(-1, result)
    require(weights > 0, "a category of weight 0 is drawn")
    require(replacement or result.sort().values.diff() != 0, "a category is drawn twice")
    return {
        "category": result,
        "weight of the category": weights,
        "weight of the first category": weights[..., :1],
    }


def _positive_draws(result: Tensor) -> Draws:
    require(result >= 0, "a draw is negative or NaN")
    return finite_samples(result)


def _exponential(x: Tensor, rate: Any) -> Tensor:
    return (torch.empty_like(x, dtype=torch.float64).exponential_() / rate).to(x.dtype)


def _geometric_rate(probs: Any) -> Tensor:
    # Paddle's documentation shows waiting times that are not rounded up to whole trials.
    return -torch.log1p(-torch.as_tensor(probs, dtype=torch.float64))


def _created(names: str, reference: Function, draws: Function, example: str, **fields: Any) -> None:
    fields.setdefault("output_elements", lambda shape: elements(shape))
    op(names, reference, random=draws, example=example, **fields)


_BOUNDS: dict[str, Any] = {"min": Scalar(-2, -0.5), "max": Scalar(0.5, 2)}
_SPREAD: dict[str, Any] = {
    "std": Range(0.25, 2),
    "output_elements": lambda shape: elements(shape),
}

_created("uniform rand", uniform, _uniform_draws, "[200,250], min=-2.0, max=3.0", **_BOUNDS)
_created(
    "_C_ops.uniform",
    uniform,
    _uniform_draws,
    "[200,250], Dtype(float32), -2.0, 3.0, 0, Place(cpu)",
    signature=lambda shape, dtype, min, max, seed, place: ...,
    **_BOUNDS,
)
_created("standard_normal randn", gaussian, finite_samples, "[200,250]")
_created("tensor.random.gaussian", gaussian, _gaussian_draws, "[200,250], 1.0, 2.0")
_created(
    "_C_ops.gaussian",
    gaussian,
    _gaussian_draws,
    "[200,250], 1.0, 2.0, 0, Dtype(float32), Place(cpu)",
    signature=lambda shape, mean, std, seed, dtype, place: ...,
)
_created(
    "normal",
    lambda mean, std, shape, observed: _normal(mean, std, shape, observed, log=False),
    _normal_draws,
    "1.0, 2.0, [200,250]; f32[200,250], f32[200,250]",
    **_SPREAD,
)
_created(
    "log_normal",
    lambda mean, std, shape, observed: _normal(mean, std, shape, observed, log=True),
    _log_normal_draws,
    "0.5, 0.5, [200,250]; f32[200,250], f32[200,250]",
    **_SPREAD,
)
_created("randint", randint, _integer_draws, "-3, 9, [200,250]")
_created(
    "randperm",
    lambda n, dtype, requires_grad: torch.randperm(n).to(dtype or torch.int64),
    _permutation_draws,
    "500",
    output_elements=lambda n: n,
    n=Size(1, 20),
)


def _drawn(names: str, reference: Function, draws: Function, rest: str = "", **fields: Any) -> None:
    """An operator whose first argument gives the result its shape."""
    fields.setdefault("example", f"f32[200,250], {rest}")
    op(names, reference, random=draws, **fields)


_drawn(
    "rand_like",
    lambda input, dtype, requires_grad: uniform(input.shape, dtype or input.dtype),
    _uniform_draws,
)
_drawn(
    "randn_like",
    lambda x, dtype, requires_grad: gaussian(x.shape, dtype=dtype or x.dtype),
    finite_samples,
)
_drawn(
    "randint_like",
    lambda x, low, high, dtype: randint(low, high, x.shape, None).to(dtype or x.dtype),
    _integer_draws,
    "-3, 9",
)
_drawn(
    "Tensor.random_",
    lambda x, from_, to: randint(*_fill_bounds(x, from_, to), x.shape, None).to(x.dtype),
    lambda result, x, from_, to: _integer_draws(result, *_fill_bounds(x, from_, to)),
    "-3, 9",
)
_drawn(
    "Tensor.uniform_",
    lambda x, min, max, seed: uniform(x.shape, x.dtype, min, max),
    _uniform_draws,
    "-2.0, 3.0",
)
_drawn(
    "normal_ Tensor.normal_",
    lambda x, mean, std: gaussian(x.shape, mean, std, dtype=x.dtype),
    finite_samples,
    "1.0, 2.0",
)
_drawn(
    "log_normal_ Tensor.log_normal_",
    lambda x, mean, std: (mean + std * unit_normal(x.shape)).exp().to(x.dtype),
    _log_normal_draws,
)
_drawn(
    "cauchy_ Tensor.cauchy_",
    lambda x, loc, scale: (loc + scale * torch.tan(math.pi * unit_uniform(x.shape))).to(x.dtype),
    lambda result: samples(result),
)
_drawn("Tensor.exponential_", lambda x, lam: _exponential(x, lam), _positive_draws, "3.0")
_drawn(
    "geometric_ Tensor.geometric_",
    lambda x, probs: _exponential(x, _geometric_rate(probs)),
    lambda result, probs: _positive_draws(result * _geometric_rate(probs)),
    "0.3",
    probs=PROBABILITY,
)
_drawn("bernoulli", bernoulli, _bernoulli_draws, x=PROBABILITY, p=PROBABILITY)
_drawn("bernoulli_ Tensor.bernoulli_", bernoulli, _bernoulli_draws, "0.3", p=PROBABILITY)
_drawn(
    "binomial",
    binomial,
    _binomial_draws,
    count=Range(1, 60),
    prob=PROBABILITY,
    example="i64[200,250], f32[200,250]",
)
_drawn("poisson", lambda x: torch.poisson(precise(x)).to(x.dtype), _poisson_draws, x=Range(0.1, 30))
_drawn(
    "standard_gamma",
    lambda x: torch._standard_gamma(precise(x)).to(x.dtype),
    _gamma_draws,
    x=POSITIVE,
)
_drawn(
    "multinomial",
    multinomial,
    _multinomial_draws,
    x=POSITIVE,
    num_samples=Scalar(lambda x: Range(1, x.shape[-1])),
    output_elements=lambda x, num_samples: math.prod(x.shape[:-1]) * num_samples,
    example="f32[500,9], 4; f32[9], 5000, True",
)
