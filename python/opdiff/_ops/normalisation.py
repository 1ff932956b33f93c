"""Normalisation layers."""

import math
from typing import Any

import torch
from torch.nn import functional

from opdiff._ops.common import POSITIVE, Tensor, at_least_single, demand, differs_from_docs, listed
from opdiff._ops.statements import image
from opdiff._ops.windows import channels_first, padded, per_channel
from opdiff._records.domains import Magnitude, Scalar, Size
from opdiff._records.record import op

_SCALE = Magnitude(0.5, 1.5)


def _like(x: Tensor, *parameters: Tensor) -> list[Tensor]:
    return [None if given is None else given.to(x.dtype) for given in parameters]


def _affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    x = x if weight is None else x * per_channel(weight, x)
    return x if bias is None else x + per_channel(bias, x)


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    training: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    use_global_stats: bool | None,
) -> Tensor:
    from_batch = training if use_global_stats is None else not use_global_stats

    def apply(x: Tensor) -> Tensor:
        demand(running_mean.shape == running_var.shape == x.shape[1:2], "one statistic a channel")
        if not x.numel():
            return _affine(x, weight, bias)
        statistics = (None, None) if from_batch else (running_mean, running_var)
        parameters = _like(x, weight, bias, *statistics)
        demand(all(p is None or p.shape == x.shape[1:2] for p in parameters), "one value a channel")
        result, _, _ = torch.native_batch_norm(x, *parameters, from_batch, 0, epsilon)
        if from_batch:
            # As nn.BatchNorm2D says: momentum weighs the old value, and the variance is biased.
            variance, mean = torch.var_mean(x.detach(), [0, *range(2, x.ndim)], correction=0)
            running_mean.mul_(momentum).add_(mean * (1 - momentum))
            running_var.mul_(momentum).add_(variance * (1 - momentum))
        return result

    return channels_first(apply, at_least_single(x), data_format).to(x.dtype)


def group_norm(
    x: Tensor, num_groups: int, epsilon: Any, weight: Tensor, bias: Any, data_format: Any
) -> Tensor:
    if not isinstance(epsilon, int | float):
        # Paddle also takes PyTorch's order: weight, bias, epsilon.
        weight, bias, epsilon = epsilon, weight, 1e-5 if bias is None else bias

    def apply(x: Tensor) -> Tensor:
        demand(num_groups > 0 and x.shape[1] % num_groups == 0, "groups must divide the channels")
        return _affine(
            torch.group_norm(x, num_groups, eps=epsilon) if x.numel() else x, weight, bias
        )

    return channels_first(apply, at_least_single(x), data_format).to(x.dtype)


def instance_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, **obsolete: Any) -> Tensor:
    """Paddle documents the running statistics as unused, and only layouts with channels first."""
    demand(obsolete["data_format"][1] == "C", "x must have channels first")
    return group_norm(x, max(x.shape[1], 1), eps, weight, bias, None)


def layer_norm(
    x: Tensor, normalized_shape: Any, weight: Tensor, bias: Tensor, epsilon: float
) -> Tensor:
    shape = listed(normalized_shape)
    demand(list(x.shape[x.ndim - len(shape) :]) == shape, "x does not end in normalized_shape")
    sized = all(p is None or p.numel() == math.prod(shape) for p in (weight, bias))
    demand(sized, "weight and bias must have one value for each normalised element")
    wide = at_least_single(x)
    # The parameters may be flat, as those of nn.LayerNorm are.
    weight, bias = (p if p is None else p.reshape(shape) for p in _like(wide, weight, bias))
    return functional.layer_norm(wide, shape, weight, bias, epsilon).to(x.dtype)


def local_response_norm(
    x: Tensor, size: int, alpha: float, beta: float, k: float, data_format: str
) -> Tensor:
    demand(x.ndim >= 3, "x needs channels and a spatial axis")
    demand(size > 0, "size must be positive")
    if size % 2 == 0:
        differs_from_docs("an even size sums that many channels; the formula has one more")

    def apply(x: Tensor) -> Tensor:
        if not x.numel():
            return x.clone()
        # The sum, as in the docs and the paper that they cite. PyTorch documents a mean.
        squares = padded(x.square().movedim(1, -1), [(size // 2, (size - 1) // 2)])
        return x / (k + alpha * squares.unfold(-1, size, 1).sum(-1).movedim(-1, 1)) ** beta

    return channels_first(apply, x, data_format)


def normalize(x: Tensor, p: float, axis: int, epsilon: float) -> Tensor:
    demand(-max(x.ndim, 1) <= axis < max(x.ndim, 1), f"x has no axis {axis}")
    if not x.numel() and math.isinf(p):
        p = 2  # PyTorch has no maximum of nothing, and no element depends on it.
    return functional.normalize(x, p, axis, epsilon)


_GROUPED = (
    "takes(x, num_groups, epsilon=1e-5, weight=None, bias=None, data_format='NCHW');"
    " num_groups: 1..4; weight, bias: T[C * num_groups]; C * prod(S) > 1; nonempty"
)


def _each_rank(form: str, channels: str = "C") -> str:
    """With 1, 2 or 3 spatial axes, for an operator whose default layout has 2."""
    return " || ".join(
        f"{image(rank, channels, always=rank != 2)}; S: shape({rank}, {rank}); {form}"
        for rank in (1, 2, 3)
    )


_STATISTICS = dict.fromkeys(("running_mean", "running_var"), "it is a running statistic")

op(
    "F.batch_norm",
    batch_norm,
    running_var=POSITIVE,
    weight=_SCALE,
    mutates=list(_STATISTICS),
    no_gradient=_STATISTICS,
    example="f32[4,3,5,2], f32[3], f32[3], f32[3], f32[3], training=True;"
    'f32[4,5,3], f32[3], f32[3], f32[3], f32[3], data_format="NLC"',
    legal="x: T[N, S, C] if Last else T[N, C, S]; running_mean, running_var, weight, bias: P[C];"
    " data_format!: (['NLC', 'NHWC', 'NDHWC'] if Last"
    " else ['NCL', 'NCHW', 'NCDHW'])[rank(S) - 1] if S else 'NC'; use_global_stats: Flag;"
    " Last: Flag; P: f64 if T == f64 else f32; S: shape(0, 3); N * prod(S) > 1; nonempty",
)
op(
    "F.instance_norm",
    instance_norm,
    weight=_SCALE,
    no_gradient=_STATISTICS,
    example="f32[2,3,5,4], weight=f32[3], bias=f32[3]",
    legal="x: T[N, C, S]; weight: P[C]; bias!: P[C] if weight else absent;"
    " use_input_stats: absent; P: f64 if T == f64 else f32; S: shape(1, 3); C: size(1);"
    " prod(S) > 1",
)
op(
    "F.group_norm",
    group_norm,
    weight=_SCALE,
    num_groups=Size(1, 1),
    example="f32[2,6,5,4], 2, 1e-5, f32[6], f32[6]; f32[2,6,5,4], 3, f32[6], f32[6]",
    legal=_each_rank(_GROUPED, "C * num_groups"),
)
op(
    "F.layer_norm",
    layer_norm,
    weight=_SCALE,
    normalized_shape=Size(),
    example="f32[2,3,5], [3,5], f32[15], f32[15]",
    legal="x: T[B, S]; normalized_shape: S; weight, bias: T[prod(S)]; epsilon: 1e-5 | 1e-3;"
    " B: shape(1, 2); S: shape(1, 3, 1)",
)
op(
    "F.local_response_norm",
    local_response_norm,
    size=Size(),
    # One channel, because Paddle 3.3 takes the mean of more.
    example="f32[2,6,5,4], 1, 0.5",
    legal=_each_rank("size: 1..5; alpha: 1e-4..1.0; beta, k: 0.5..2.0; nonempty"),
)
op(
    "F.normalize",
    normalize,
    p=Scalar(1, 3),
    example="f32[3,5]; f32[3,5], 3, 0",
    legal="x: T[N, ...]; axis!: axis(x); p: 1 | 2 | 3 | 1.5",
)
