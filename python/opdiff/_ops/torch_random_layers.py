"""PyTorch's dropouts, and its other layers that draw at random."""

from functools import partial
from typing import Any

import torch

from opdiff._ops import dropout
from opdiff._ops.common import Tensor, covers, demand, first_of
from opdiff._ops.draws import Draws, samples, unit_uniform
from opdiff._ops.dropout import Dropout, alpha_dropout, plain_dropout
from opdiff._ops.torch_common import since_edition_2
from opdiff._ops.torch_random import aten
from opdiff._records.domains import Magnitude
from opdiff._records.record import Function, op


def reseed(like: Tensor) -> None:
    """Back to the start of the call's random numbers, on that tensor's device."""
    # torch.manual_seed visits every kind of accelerator, at a hundred times the cost.
    (torch.default_generator if like.is_cpu else torch).manual_seed(torch.initial_seed())


def _only_floats(input: Tensor, active: Any = True) -> None:
    inexact = input.is_floating_point() or input.is_complex()
    covers(inexact or not active, "scaling an integer tensor is not documented")


def _by_channel(layer: Function, input: Tensor, p: float, training: bool) -> Dropout:
    covers(input.ndim >= 2 or not (training and p), "there is no axis of channels")
    return layer(input, p, training, (0, 1))


def _by_volume(input: Tensor, p: float, training: bool) -> Dropout:
    covers(input.ndim in (4, 5), "only CDHW and NCDHW are documented")
    return plain_dropout(input, p, training, list(range(input.ndim - 3)))


def _dropout(function: str, operator: str, layer: Function, example: str) -> None:
    def checked(input: Tensor, p: float, training: bool) -> Dropout:
        _only_floats(input, training and p)
        return layer(input, p, training)

    record = partial(dropout.dropout_record, example=f"{example}, 0.3, True", formerly={1: None})
    record(f"torch.F.{function}", checked, random_if=lambda p, training: p and training)
    if operator:
        record(
            f"torch.{operator}",
            lambda input, p, train: checked(input, p, train),
            signature=lambda input, p, train: ...,
            random_if=lambda p, train: p and train,
        )


_dropout("dropout", "dropout", plain_dropout, "f32[200,250]")
_dropout("dropout1d", "", dropout.by_row, "f32[40,50,3]")
_dropout("dropout2d", "feature_dropout", partial(_by_channel, plain_dropout), "f32[40,50,2,3]")
_dropout("dropout3d", "", _by_volume, "f32[2000,2,1,3]")
_dropout("alpha_dropout", "alpha_dropout", alpha_dropout, "f32[200,250]")
_dropout(
    "feature_alpha_dropout",
    "feature_alpha_dropout",
    partial(_by_channel, alpha_dropout),
    "f32[40,50,3]",
)


def _native_dropout(input: Tensor, p: float, train: bool | None, observed: Any) -> list[Tensor]:
    """`train` is on unless it is False."""
    if train is False:
        return [input.clone(), torch.ones_like(input, dtype=torch.bool)]
    demand(0 <= p <= 1, "p must be in [0, 1]")
    _only_floats(input)
    kept = unit_uniform(input.shape) >= p
    if observed and observed[1].shape == input.shape and 0 < p < 1:
        kept = observed[1].bool()
    return [input * kept * (1 / (1 - p) if p < 1 else 0), kept]


since_edition_2(
    "torch.native_dropout",
    _native_dropout,
    random=lambda result, p, train: (
        samples(result[1], "the mask") if 0 < p < 1 and train is not False else {}
    ),
    random_if=lambda p, train: p and train is not False,
    signature=lambda input, p, train: ...,
    example="f32[200,250], 0.3, True",
)


def _rrelu(input: Tensor, lower: float, upper: float, training: bool, observed: Any) -> Tensor:
    _only_floats(input)
    slopes = dropout.rrelu_slopes(input, lower, upper, training, observed)
    return (input * slopes).to(input.dtype)


def _rrelu_with_noise(
    input: Tensor,
    noise: Tensor,
    lower: float,
    upper: float,
    training: bool,
    observed: Any,
    **_: Any,
) -> Tensor:
    """Training leaves the slopes in `noise`."""
    covers(noise.shape == input.shape and noise.dtype is input.dtype, "noise is unlike the input")
    if training:
        noise.copy_(dropout.rrelu_slopes(input, lower, upper, training, observed))
    return _rrelu(input, lower, upper, training, observed)


def _rrelu_and_noise(noise: Tensor, observed: Any, **arguments: Any) -> list[Tensor]:
    noise = noise.detach().clone()
    return [_rrelu_with_noise(noise=noise, observed=observed and observed[0], **arguments), noise]


def _slope_draws(result: Any, input: Tensor, lower: float, upper: float, training: bool) -> Draws:
    return dropout.slope_draws(first_of(result), input, lower, upper, training)


_RRELU: dict[str, Any] = {
    "random": _slope_draws,
    "random_if": lambda training: training,
    "input": Magnitude(0.05, 4),
    "formerly": {1: None},
}
_WITH_NOISE: dict[str, Any] = {
    "signature": lambda input, noise, lower=1 / 8, upper=1 / 3, training=False, *_, **options: ...,
    "no_gradient": {"noise": "it receives the slopes"},
    **_RRELU,
}

op("torch.F.rrelu", _rrelu, example="f32[200,250], 0.1, 0.4, True", **_RRELU)
op(
    "torch.rrelu",
    _rrelu,
    signature=lambda input, lower=1 / 8, upper=1 / 3, training=False, generator=None: ...,
    example="f32[200,250], 0.1, 0.4, True",
    **_RRELU,
)
op(
    aten("rrelu_with_noise rrelu_with_noise_"),
    _rrelu_with_noise,
    mutates=["noise"],
    example="f32[200,250], f32[200,250], 0.1, 0.4, True",
    **_WITH_NOISE,
)
op(
    aten("rrelu_with_noise_functional"),
    _rrelu_and_noise,
    # In training, PyTorch's backward reads the noise that was given, not the one that was drawn.
    example="f32[3,5], f32[3,5]",
    **_WITH_NOISE,
)


def _call_gumbel(
    function: Any, positional: list[Any], keywords: dict[str, Any], logits: Tensor, hard: bool
) -> Any:
    if not hard:
        return function(*positional, **keywords)
    reseed(logits)
    return dropout.with_soft_sample(function, positional, keywords, lambda: reseed(logits))


def _gumbel(logits: Tensor, tau: float, hard: bool, eps: float, dim: int, observed: Any) -> Any:
    """`eps` is documented to have no effect."""
    _only_floats(logits)
    return dropout.gumbel_softmax(logits, tau, hard, dim, observed)


since_edition_2(
    "torch.F.gumbel_softmax",
    _gumbel,
    random=lambda result, logits, tau, hard, dim: dropout.gumbel_draws(
        result, logits, tau, hard, dim
    ),
    invoke=_call_gumbel,
    invoke_if=lambda hard: hard,
    example="f32[5000,10], 0.5; f32[6,5000], hard=True, dim=0",
)
