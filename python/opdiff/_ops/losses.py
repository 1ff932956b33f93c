"""Losses that compare a prediction with a target element by element."""

import math

import torch
import torch.nn.functional as F

from opdiff._domains import Magnitude, Range
from opdiff._ops.common import POSITIVE, PROBABILITY, Tensor
from opdiff._ops.loss_common import (
    CONSTANT_LABEL,
    LOGITS,
    TARGET,
    WEIGHT,
    Signs,
    accumulable,
    reduced,
    same_shape,
)
from opdiff._ops.promotion import unpromoted
from opdiff._records import op

_SIGN = Magnitude(1, 1)


def _weighted(loss: Tensor, weight: Tensor) -> Tensor:
    return loss if weight is None else loss * weight


op("F.square_error_cost", lambda input, label: (input - label).square())
op("F.mse_loss", lambda input, label, reduction: reduced((input - label).square(), reduction))
op("F.l1_loss", lambda input, label, reduction: reduced((input - label).abs(), reduction))


def _smooth_l1_loss(
    input: Tensor, label: Tensor, reduction: str, delta: float, is_huber: bool = True
) -> Tensor:
    same_shape(input, label)
    dtype = torch.promote_types(input.dtype, label.dtype)
    loss = F.huber_loss(input.to(dtype), label.to(dtype), reduction="none", delta=delta)
    return reduced(loss if is_huber else loss / delta, reduction)


op(
    "F.smooth_l1_loss",
    _smooth_l1_loss,
    input=Range(-2, 2),
    example='f32[3,5], f32[3,5]; f32[3,5], f32[3,5], "none", 0.5, False',
)
op(
    "F.log_loss",
    lambda input, label, epsilon: (
        -label * (input + epsilon).log() - (1 - label) * (1 - input + epsilon).log()
    ),
    input=PROBABILITY,
    label=TARGET,
    no_gradient=CONSTANT_LABEL,
    example="f32[6,1], f32[6,1]",
)
op(
    "F.binary_cross_entropy",
    lambda input, label, weight, reduction: reduced(
        _weighted(F.binary_cross_entropy(input, label, reduction="none"), weight), reduction
    ),
    input=PROBABILITY,
    label=TARGET,
    weight=WEIGHT,
    no_gradient=CONSTANT_LABEL,
    example='f32[3,5], f32[3,5]; f32[3,5], f32[3,5], f32[5], "none"',
)


def _logistic_loss(logit: Tensor, label: Tensor, pos_weight: Tensor = None) -> Tensor:
    same_shape(logit, label)
    positive = _weighted(label * F.logsigmoid(logit), pos_weight)
    return -positive - (1 - label) * F.logsigmoid(-logit)


def _cross_entropy_with_logits(
    logit: Tensor, label: Tensor, weight: Tensor, reduction: str, pos_weight: Tensor
) -> Tensor:
    logit, label = unpromoted([logit, label])
    return reduced(_weighted(_logistic_loss(logit, label, pos_weight), weight), reduction)


op(
    "F.binary_cross_entropy_with_logits",
    _cross_entropy_with_logits,
    logit=LOGITS,
    label=TARGET,
    weight=WEIGHT,
    pos_weight=WEIGHT,
    no_gradient={**CONSTANT_LABEL, "pos_weight": "Paddle treats it as a constant"},
    example='f32[3,5], f32[3,5]; f32[3,5], f32[3,5], f32[5], "none"',
)
op(
    "F.multi_label_soft_margin_loss",
    lambda input, label, weight, reduction: reduced(
        _weighted(_logistic_loss(input, label), weight).mean(-1), reduction
    ),
    input=LOGITS,
    label=TARGET,
    weight=WEIGHT,
)


def _sigmoid_focal_loss(
    logit: Tensor, label: Tensor, normalizer: Tensor, alpha: float, gamma: float, reduction: str
) -> Tensor:
    miss = label * (-logit).sigmoid() + (1 - label) * logit.sigmoid()
    balance = alpha * label + (1 - alpha) * (1 - label)
    loss = balance * miss**gamma * _logistic_loss(*unpromoted([logit, label]))
    return reduced(loss if normalizer is None else loss / normalizer, reduction)


op(
    "F.sigmoid_focal_loss",
    _sigmoid_focal_loss,
    logit=LOGITS,
    label=TARGET,
    normalizer=POSITIVE,
    no_gradient=CONSTANT_LABEL,
    example="f32[3,5], f32[3,5], f32[1]",
)


def _kl_div(input: Tensor, label: Tensor, reduction: str, log_target: bool) -> Tensor:
    same_shape(input, label)
    if log_target:
        loss = label.exp() * (label - input)
    else:
        # An impossible outcome costs nothing, whatever was predicted for it.
        loss = torch.where(label <= 0, 0, label * (label.log() - input))
    if reduction == "batchmean":
        return loss.sum() / len(loss) if loss.ndim else loss
    return reduced(loss, reduction)


op(
    "F.kl_div",
    _kl_div,
    input=Range(-4, 0),
    label=PROBABILITY,
    no_gradient=CONSTANT_LABEL,
    example='f32[3,5], f32[3,5]; f32[3,5], f32[3,5], "batchmean", True',
)


def _poisson_nll_loss(
    input: Tensor, label: Tensor, log_input: bool, full: bool, epsilon: float, reduction: str
) -> Tensor:
    same_shape(input, label)
    if epsilon <= 0:
        raise ValueError("epsilon must be positive")
    dtype = torch.promote_types(input.dtype, label.dtype)
    rate, count = accumulable(input.to(dtype)), accumulable(label.to(dtype))
    loss = F.poisson_nll_loss(rate, count, log_input, full, eps=epsilon, reduction="none")
    return reduced(loss, reduction).to(dtype)


op(
    "F.poisson_nll_loss",
    _poisson_nll_loss,
    input=lambda log_input: Range(-2, 2) if log_input else POSITIVE,
    label=POSITIVE,
    example="f32[3,5], f32[3,5]; f32[3,5], f32[3,5], False, True",
)


def _gaussian_nll_loss(
    input: Tensor, label: Tensor, variance: Tensor, full: bool, epsilon: float, reduction: str
) -> Tensor:
    if variance.shape == input.shape[:-1] != input.shape:
        variance = variance[..., None]
    if variance.shape not in (input.shape, (*input.shape[:-1], 1)) or (variance < 0).any():
        raise ValueError("the variance must fit the input and not be negative")
    # The floor is for stability, and has no effect on the gradient.
    variance = variance + (epsilon - variance.detach()).clamp(min=0)
    loss = (variance.log() + (input - label).square() / variance) / 2
    return reduced(loss + math.log(2 * math.pi) / 2 * full, reduction)


op(
    "F.gaussian_nll_loss",
    _gaussian_nll_loss,
    variance=POSITIVE,
    # Empty, because Paddle 3.3 loses the gradient of any variance.
    example='f32[0,5], f32[0,5], f32[0,5], reduction="sum"',
)


def _soft_margin_loss(input: Tensor, label: Tensor, reduction: str) -> Tensor:
    same_shape(input, label)
    return reduced(-F.logsigmoid(label.to(input.dtype) * input), reduction)


op("F.soft_margin_loss", _soft_margin_loss, input=LOGITS, label=_SIGN)
op(
    "F.margin_ranking_loss",
    lambda input, other, label, margin, reduction: reduced(
        ((other - input) * label + margin).relu(), reduction
    ),
    label=_SIGN,
    example="f32[3,5], f32[3,5], f32[3,5], 0.2",
)
op(
    "F.hinge_embedding_loss",
    lambda input, label, margin, reduction: reduced(
        input.where(label == 1, (margin - input).relu()), reduction
    ),
    input=Range(-5, 5),
    label=Signs(),
)
