"""Tensors of random numbers. References draw in double precision, then round."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import (
    POSITIVE,
    PROBABILITY,
    Tensor,
    covers,
    demand,
    differs_from_docs,
    elements,
    is_widened,
    listed,
)
from opdiff._ops.draws import (
    Draws,
    adopted,
    as_array,
    finite_samples,
    generator,
    precise,
    require_distribution,
    require_whole,
    require_within,
    samples,
    unit_normal,
    unit_uniform,
)
from opdiff._records.domains import Range, Scalar, Size
from opdiff._records.record import Function, legal, op
from opdiff._records.results import require

MANY = "f32[200,250]"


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
    demand(min <= max, "the lower bound is above the upper one")
    unit = unit_uniform(shape, dtype)
    low = complex(min, min) if unit.is_complex() else min
    return (low + unit * (max - min)).to(_float_dtype(dtype))


def uniform_draws(result: Tensor, min: float = 0, max: float = 1, seed: int = 0) -> Draws:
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
    demand(std >= 0, "the standard deviation is negative")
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
    demand(not both or mean.numel() == std.numel(), "mean and std differ in size")
    return std.reshape(mean.shape) if both else std


def _standardised(values: Tensor, mean: Any, std: Any) -> Tensor:
    return (precise(values) - precise(mean)) / precise(_shaped_alike(mean, std))


def _normal(mean: Any, std: Any, shape: Any, observed: Any, log: bool = False) -> Tensor:
    """mean + std * noise, with the subject's noise: so the gradients can be compared."""
    demand(torch.is_tensor(std) or std >= 0, "the standard deviation is negative")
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


def log_normal(x: Tensor, mean: float, std: float) -> Tensor:
    return gaussian(x.shape, mean, std, dtype=torch.float64).exp().to(_float_dtype(x.dtype))


def log_normal_draws(result: Tensor, mean: Any, std: Any) -> Draws:
    require(result >= 0, "a draw is negative or NaN")
    return samples(_standardised(precise(result).log(), mean, std), "(log output - mean) / std")


def _integer_bounds(low: int, high: int | None) -> tuple[int, int]:
    return (0, low) if high is None else (low, high)


def integers(low: int, high: int, shape: Any, dtype: Any) -> Tensor:
    """In [low, high)."""
    demand(low < high, "there is no whole number between the bounds")
    return torch.as_tensor(generator().integers(low, high, listed(shape))).to(dtype)


def _randint(low: int, high: int | None, shape: Any, dtype: Any) -> Tensor:
    covers(dtype in (None, torch.int32, torch.int64), "only int32 and int64 are documented")
    return integers(*_integer_bounds(low, high), shape, dtype or torch.int64)


def integer_draws(result: Tensor, low: int, high: int | None) -> Draws:
    low, high = _integer_bounds(low, high)
    if result.dtype is torch.bool:
        return samples(result)
    require_whole(result, *precise(torch.tensor([low, high - 1]).to(result.dtype)))
    return samples(result)


def greatest_whole(dtype: Any) -> int:
    """Up to which the dtype skips no whole number."""
    if dtype.is_floating_point or dtype.is_complex:
        return int(2 / torch.finfo(dtype).eps)
    return 1 if dtype is torch.bool else torch.iinfo(dtype).max


def greatest_draw(x: Tensor) -> int:
    """Where a call gives no upper bound."""
    covers(not (is_widened() and x.is_floating_point()), "the bound depends on the dtype")
    return greatest_whole(x.dtype)


def _fill_whole(x: Tensor, from_: int, to: int | None, spelled: Any) -> Tensor:
    if to is None and from_ and not any(spelled):
        differs_from_docs("a lone bound is the upper one, as in PyTorch")
        from_, to = 0, from_
    to = greatest_draw(x) + 1 if to is None else to
    return integers(from_, to, x.shape, x.dtype)


def _fill_draws(result: Tensor, from_: int, to: int | None) -> Draws:
    if to is not None:
        return integer_draws(result, from_, to)
    # A lone bound may be either one, which the distribution will show.
    require_whole(result, min(from_, 0))
    return samples(result)


def permutation(n: int, dtype: Any) -> Tensor:
    demand(n >= 0, "n is negative")
    dtype = dtype or torch.int64
    covers(n - 1 <= greatest_whole(dtype), "the dtype cannot hold every number")
    return torch.as_tensor(generator().permutation(n)).to(dtype)


def permutation_draws(result: Tensor, n: int) -> Draws:
    places = torch.arange(n, device=result.device)
    require(result.sort().values == places.to(result.dtype), "the result is not a permutation")
    return {
        "displacement": (result.long() - places) % max(n, 1),
        "step": result.long().diff()[::2] % max(n, 1),
    }


def _chances(x: Tensor, p: Any) -> Tensor:
    return precise(x) if p is None else torch.zeros_like(x, dtype=torch.float64) + precise(p)


def _demand_chances(chances: Tensor) -> None:
    demand(((chances >= 0) & (chances <= 1)).all(), "a probability is outside [0, 1]")


def bernoulli(x: Tensor, p: Any) -> Tensor:
    chances = _chances(x, p)
    demand(chances.shape == x.shape, "p does not broadcast to the tensor's shape")
    _demand_chances(chances)
    return (unit_uniform(x.shape) < chances).to(x.dtype)


def bernoulli_draws(result: Tensor, x: Tensor, p: Any) -> Draws:
    require_whole(result, 0, 1)
    return samples(precise(result) - _chances(x, p), "output - p")


def binomial(count: Tensor, prob: Tensor, dtype: Any = torch.int64) -> Tensor:
    _demand_chances(prob)
    draws = generator().binomial(as_array(count).astype(np.int64), as_array(prob))
    return torch.as_tensor(draws).to(dtype)


def binomial_draws(result: Tensor, count: Tensor, prob: Tensor) -> Draws:
    require_whole(result, 0, count)
    mean = count * precise(prob)
    deviation = (mean * (1 - precise(prob))).sqrt()
    return samples(_standardised(result, mean, deviation), "standardised output")


def poisson(x: Tensor) -> Tensor:
    demand(not (x < 0).any(), "a rate is negative")
    return torch.as_tensor(generator().poisson(as_array(x))).to(x.dtype)


def poisson_draws(result: Tensor, x: Tensor) -> Draws:
    require_whole(result, 0)
    return samples(_standardised(result, x, precise(x).sqrt()), "standardised output")


def unit_gamma(x: Tensor) -> Tensor:
    demand(not (x < 0).any(), "a shape parameter is negative")
    return torch.as_tensor(np.asarray(generator().standard_gamma(as_array(x))))


def gamma_draws(result: Tensor, x: Tensor) -> Draws:
    require((result >= 0) & result.isfinite(), "a draw is negative or not finite")
    return samples(torch.special.gammainc(precise(x), precise(result)), "quantile of output")


def multinomial(x: Tensor, num_samples: int, replacement: bool) -> Tensor:
    demand(x.ndim > 0 and num_samples >= 0, "x needs an axis, and num_samples cannot be negative")
    shape = (*x.shape[:-1], num_samples)
    if not math.prod(shape):
        return x.new_zeros(shape, dtype=torch.int64)
    demand(x.shape[-1] >= (1 if replacement else num_samples), "there are too few categories")
    weights = precise(x.detach())
    demand((weights >= 0).all() and weights.sum(-1).all(), "weights are negative, or all 0")
    if replacement or num_samples == 1:
        ends = weights.cumsum(-1)
        return torch.searchsorted(ends, unit_uniform(shape) * ends[..., -1:], right=True)
    covers(((weights > 0).sum(-1) >= num_samples).all(), "too few categories have any weight")
    # Each category waits an exponential time, at the rate of its weight.
    return (unit_exponential(x.shape) / weights).topk(num_samples, largest=False).indices


def multinomial_draws(result: Tensor, x: Tensor, replacement: bool) -> Draws:
    require_whole(result, 0, x.shape[-1] - 1)
    weights = precise(x.gather(-1, result))
    require(weights > 0, "a category of weight 0 is drawn")
    require(replacement or result.sort().values.diff() != 0, "a category is drawn twice")
    return {
        "category": result,
        "weight of the category": weights,
        "weight of the first category": weights[..., :1],
    }


def positive_draws(result: Tensor) -> Draws:
    require(result >= 0, "a draw is negative or NaN")
    return finite_samples(result)


def unit_exponential(shape: Any) -> Tensor:
    return torch.as_tensor(generator().standard_exponential(listed(shape)))


def exponential(x: Tensor, lam: float) -> Tensor:
    demand(lam > 0, "the rate must be positive")
    covers(not x.is_complex(), "complex draws are not documented")
    return (unit_exponential(x.shape) / lam).to(_float_dtype(x.dtype))


def cauchy(x: Tensor, loc: Any, scale: float) -> Tensor:
    demand(scale > 0, "the scale must be positive")
    covers(not x.is_complex(), "complex draws are not documented")
    draws = loc + scale * torch.tan(math.pi * unit_uniform(x.shape))
    return draws.to(_float_dtype(x.dtype))


def geometric(x: Tensor, probs: Any) -> Tensor:
    """The trials up to and including the first success."""
    chances = torch.as_tensor(probs, dtype=torch.float64).detach()
    demand(((chances > 0) & (chances <= 1)).all(), "a probability is outside (0, 1]")
    return ((unit_exponential(x.shape) / -torch.log1p(-chances)).floor() + 1).to(x.dtype)


def geometric_draws(result: Tensor, p: Any) -> Draws:
    require_whole(result, 1)
    return samples(precise(result) * precise(p), "output times p")


def _waiting_draws(result: Tensor, probs: Any) -> Draws:
    return positive_draws(result * -torch.log1p(-torch.as_tensor(probs, dtype=torch.float64)))


def _created(names: str, reference: Function, draws: Function, example: str, **fields: Any) -> None:
    fields.setdefault("output_elements", elements)
    op(names, reference, random=draws, example=example, **fields)


_BOUNDS: dict[str, Any] = {"min": Scalar(-2, -0.5), "max": Scalar(0.5, 2)}

_created("uniform rand", uniform, uniform_draws, "[200,250], min=-2.0, max=3.0", **_BOUNDS)
_created(
    "_C_ops.uniform",
    uniform,
    uniform_draws,
    "[200,250], Dtype(float32), -2.0, 3.0, 0, Place(cpu)",
    signature=lambda shape, dtype, min, max, seed, place: ...,
    legal="shape: [...]; dtype: Float; seed: 0; place: verbatim('Place(cpu)')",
    **_BOUNDS,
)
_created(
    "standard_normal randn",
    gaussian,
    finite_samples,
    "[200,250]",
    legal="shape: [...] | I[1..3]; dtype: Inexact",
)
_created(
    "tensor.random.gaussian",
    gaussian,
    _gaussian_draws,
    "[200,250], 1.0, 2.0",
    legal="shape: [...]; mean: -2.0..2.0; std: 0.25..2.0; dtype: Float",
)
_created(
    "_C_ops.gaussian",
    gaussian,
    _gaussian_draws,
    "[200,250], 1.0, 2.0, 0, Dtype(float32), Place(cpu)",
    signature=lambda shape, mean, std, seed, dtype, place: ...,
    legal="shape: [...]; mean: -2.0..2.0; std: 0.25..2.0; seed: 0; dtype: Float;"
    " place: verbatim('Place(cpu)')",
)
_MEAN_AND_STD = (
    "mean: -1.0..1.0; std!: 0.25..1.0; shape!: [...]"
    " || mean!: T[N, ...]; std!: T[N, ...] | 0.25..1.0; shape: absent; T: f32 | f64"
)
_STD = Range(0.25, 2)
_created(
    "normal",
    _normal,
    _normal_draws,
    f"1.0, 2.0, [200,250]; {MANY}, {MANY}",
    std=_STD,
    legal=_MEAN_AND_STD,
)
_created(
    "log_normal",
    partial(_normal, log=True),
    log_normal_draws,
    f"0.5, 0.5, [200,250]; {MANY}, {MANY}",
    std=_STD,
    legal=_MEAN_AND_STD,
)
_created(
    "randint",
    _randint,
    integer_draws,
    "-3, 9, [200,250]",
    legal="low!: -9..9; high!: low + size(1); shape: [...]; dtype: I",
)
_created(
    "randperm",
    lambda n, dtype, requires_grad: permutation(n, dtype),
    permutation_draws,
    "500",
    output_elements=lambda n: n,
    n=Size(1, 20),
    legal="n: size(1); dtype: i32 | i64 | f32 | f64",
)


def _drawn(names: str, reference: Function, draws: Function, rest: str = "", **fields: Any) -> None:
    """An operator whose first argument gives the result its shape."""
    fields.setdefault("example", f"{MANY}, {rest}")
    op(names, reference, random=draws, **fields)


_drawn(
    "rand_like",
    lambda input, dtype, requires_grad: uniform(input.shape, dtype or input.dtype),
    uniform_draws,
    legal="input: T[...]; dtype: Float",
)
_drawn(
    "randn_like",
    lambda x, dtype, requires_grad: gaussian(x.shape, dtype=dtype or x.dtype),
    finite_samples,
    legal="x: T[...]; dtype: Float",
)
_drawn(
    "randint_like",
    lambda x, low, high, dtype: integers(*_integer_bounds(low, high), x.shape, dtype or x.dtype),
    integer_draws,
    "-3, 9",
    legal="x: T[...]; low!: -9..9; high!: low + (1..50); dtype: Float | i32 | i64;"
    " T: Float | i32 | i64",
)
_drawn(
    "Tensor.random_",
    _fill_whole,
    _fill_draws,
    "-3, 9",
    legal="x: T[...]; from_!: -9..9; to!: from_ + (1..50); T: Float | i32 | i64",
)
_drawn(
    "Tensor.uniform_",
    lambda x, min, max, seed: uniform(x.shape, x.dtype, min, max),
    uniform_draws,
    "-2.0, 3.0",
    legal="x: T[...]; min: -2.0..0.0; max: 0.5..3.0",
)
_drawn(
    "normal_ Tensor.normal_",
    lambda x, mean, std: gaussian(x.shape, mean, std, dtype=x.dtype),
    finite_samples,
    "1.0, 2.0",
    legal="x: T[...]; mean: -2.0..2.0; std: 0.25..2.0",
)
_drawn(
    "log_normal_ Tensor.log_normal_",
    log_normal,
    log_normal_draws,
    legal="x: T[...]; mean: -1.0..1.0; std!: 0.25..1.0",
)
_drawn(
    "cauchy_ Tensor.cauchy_",
    cauchy,
    lambda result: samples(result),
    legal="x: T[...]; loc: -2.0..2.0; scale: 0.25..2.0",
)
_drawn("Tensor.exponential_", exponential, positive_draws, "3.0", legal="x: T[...]; lam: 0.25..4.0")
_drawn(
    "geometric_ Tensor.geometric_",
    geometric,
    lambda result, probs: geometric_draws(result, probs),
    # Paddle 3.3 does not round to whole trials, which shows unless they are this many.
    "1e-20",
    probs=PROBABILITY,
    formerly={1: {"random": _waiting_draws}},
    legal="x: T[...]; probs: 0.05..0.95; T: f32 | f64",
)
_drawn(
    "bernoulli",
    bernoulli,
    bernoulli_draws,
    x=PROBABILITY,
    p=PROBABILITY,
    legal="x: T[...]; p: 0.0..1.0",
)
_drawn(
    "bernoulli_ Tensor.bernoulli_",
    bernoulli,
    bernoulli_draws,
    "0.3",
    p=PROBABILITY,
    legal="x: T[...]; p: 0.0..1.0 | T[...]",
)
_drawn(
    "binomial",
    binomial,
    binomial_draws,
    count=Range(1, 60),
    prob=PROBABILITY,
    example="i64[200,250], f32[200,250]",
    legal="count: I[...]; prob: (f32 | f64)[...]",
)
_drawn("poisson", poisson, poisson_draws, x=Range(0.1, 30))
_drawn(
    "standard_gamma",
    lambda x: unit_gamma(x).to(x.dtype),
    gamma_draws,
    x=POSITIVE,
)
_drawn(
    "multinomial",
    multinomial,
    multinomial_draws,
    x=POSITIVE,
    num_samples=Scalar(lambda x: Range(1, x.shape[-1])),
    output_elements=lambda x, num_samples: math.prod(x.shape[:-1]) * num_samples,
    example="f32[500,9], 4; f32[9], 5000, True",
    legal="x: T[shape(1, 2, 1)]; num_samples: size(1) if replacement else 1..x[-1]",
)

legal("uniform rand", "shape: [...] | I[1..3]; dtype: Float")
