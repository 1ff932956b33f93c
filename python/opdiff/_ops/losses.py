"""Losses that compare a prediction with a target element by element."""

import math

import torch
import torch.nn.functional as F

from opdiff._ops.common import POSITIVE, PROBABILITY, Tensor, covers, demand, differs_from_docs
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
from opdiff._records.domains import Magnitude, Range
from opdiff._records.record import op

_SIGN = Magnitude(1, 1)


def _weighted(loss: Tensor, weight: Tensor) -> Tensor:
    return loss if weight is None else loss * weight


def _by_sample(loss: Tensor, weight: Tensor) -> Tensor:
    """The docs' weight is a vector over the batch. Any other shape broadcasts."""
    if weight is not None and weight.shape == loss.shape[:1]:
        weight = weight.reshape(*weight.shape, *[1] * (loss.ndim - 1))
    return _weighted(loss, weight)


def _same_dtype(logit: Tensor, label: Tensor) -> None:
    covers(logit.dtype == label.dtype, "the docs give no dtype for the result of two")


op(
    "F.square_error_cost",
    lambda input, label: (input - label).square(),
    legal="input, label: T[...]",
)
op(
    "F.mse_loss",
    lambda input, label, reduction: reduced((input - label).square(), reduction),
    legal="input, label: T[...]",
)
op(
    "F.l1_loss",
    lambda input, label, reduction: reduced((input - label).abs(), reduction),
    legal="input, label: T[...]; T: Float",
)


def _smooth_l1_loss(
    input: Tensor, label: Tensor, reduction: str, delta: float, is_huber: bool = True
) -> Tensor:
    same_shape(input, label)
    covers(delta > 0, "the docs do not say what replaces a delta that is ignored")
    dtype = torch.promote_types(input.dtype, label.dtype)
    loss = F.huber_loss(input.to(dtype), label.to(dtype), reduction="none", delta=delta)
    return reduced(loss if is_huber else loss / delta, reduction)


op(
    "F.smooth_l1_loss",
    _smooth_l1_loss,
    input=Range(-2, 2),
    example='f32[3,5], f32[3,5]; f32[3,5], f32[3,5], "none", 0.5, False',
    legal="input, label: T[...]; delta: 0.25..2.0",
)


def _log_loss(input: Tensor, label: Tensor, epsilon: float) -> Tensor:
    same_shape(input, label)
    covers(input.shape[1:] == (1,), "the docs take only a column")
    return -label * (input + epsilon).log() - (1 - label) * (1 - input + epsilon).log()


op(
    "F.log_loss",
    _log_loss,
    input=PROBABILITY,
    label=TARGET,
    no_gradient=CONSTANT_LABEL,
    example="f32[6,1], f32[6,1]",
    legal="input, label: T[N, 1]",
)


def _binary_cross_entropy(input: Tensor, label: Tensor, weight: Tensor, reduction: str) -> Tensor:
    same_shape(input, label)
    loss = F.binary_cross_entropy(input, label, reduction="none")
    return reduced(_by_sample(loss, weight), reduction)


op(
    "F.binary_cross_entropy",
    _binary_cross_entropy,
    input=PROBABILITY,
    label=TARGET,
    weight=WEIGHT,
    no_gradient=CONSTANT_LABEL,
    example='f32[3,5], f32[3,5]; f32[3,5], f32[3,5], f32[5], "none"',
    legal="input, label: T[N, ...]; weight: T[N, ...]",
)


def _logistic_loss(logit: Tensor, label: Tensor, pos_weight: Tensor = None) -> Tensor:
    same_shape(logit, label)
    positive = _weighted(label * F.logsigmoid(logit), pos_weight)
    return -positive - (1 - label) * F.logsigmoid(-logit)


def _cross_entropy_with_logits(
    logit: Tensor, label: Tensor, weight: Tensor, reduction: str, pos_weight: Tensor
) -> Tensor:
    _same_dtype(logit, label)
    return reduced(_by_sample(_logistic_loss(logit, label, pos_weight), weight), reduction)


op(
    "F.binary_cross_entropy_with_logits",
    _cross_entropy_with_logits,
    logit=LOGITS,
    label=TARGET,
    weight=WEIGHT,
    pos_weight=WEIGHT,
    no_gradient={**CONSTANT_LABEL, "pos_weight": "Paddle treats it as a constant"},
    example='f32[3,5], f32[3,5]; f32[3,5], f32[3,5], f32[5], "none"',
    legal="logit, label: T[N, ...]; weight: T[N, ...]; pos_weight: T[logit[-1]]",
)


def _multi_label_soft_margin_loss(
    input: Tensor, label: Tensor, weight: Tensor, reduction: str
) -> Tensor:
    if reduction == "none":
        differs_from_docs("there is one loss for each sample, as in their formula and example")
    return reduced(_weighted(_logistic_loss(input, label), weight).mean(-1), reduction)


op(
    "F.multi_label_soft_margin_loss",
    _multi_label_soft_margin_loss,
    input=LOGITS,
    label=TARGET,
    weight=WEIGHT,
    legal="input, label: T[N, C]; weight: T[C] | T[N, C]; C: size(1)",
)


def _sigmoid_focal_loss(
    logit: Tensor, label: Tensor, normalizer: Tensor, alpha: float, gamma: float, reduction: str
) -> Tensor:
    same_shape(logit, label)
    _same_dtype(logit, label)
    demand(normalizer is None or normalizer.shape in ((), (1,)), "normalizer must be one number")
    if (label * (1 - label)).any():
        differs_from_docs("between 0 and 1 the label mixes p_t and alpha_t, as in torchvision")
    miss = label * (-logit).sigmoid() + (1 - label) * logit.sigmoid()
    balance = alpha * label + (1 - alpha) * (1 - label)
    loss = balance * miss**gamma * _logistic_loss(logit, label)
    return reduced(loss if normalizer is None else loss / normalizer, reduction)


op(
    "F.sigmoid_focal_loss",
    _sigmoid_focal_loss,
    logit=LOGITS,
    label=TARGET,
    normalizer=POSITIVE,
    # Empty, because Paddle 3.3 gets the gradient of any label wrong.
    example="f32[0,5], f32[0,5], f32[1]",
    legal="logit, label: T[N, ...]; normalizer: T[1] | T[]; alpha: 0.0..1.0; gamma: 1.0..3.0",
)


def _kl_div(input: Tensor, label: Tensor, reduction: str, log_target: bool) -> Tensor:
    same_shape(input, label)
    if log_target:
        loss = label.exp() * (label - input)
    else:
        # An impossible outcome costs nothing, whatever was predicted for it.
        loss = torch.where(label == 0, 0, label * (label.log() - input))
    if reduction == "batchmean":
        differs_from_docs('"batchmean" gives one number, not a vector')
        return loss.sum() / len(loss) if loss.ndim else loss
    return reduced(loss, reduction)


op(
    "F.kl_div",
    _kl_div,
    input=Range(-4, 0),
    label=PROBABILITY,
    no_gradient=CONSTANT_LABEL,
    example='f32[3,5], f32[3,5]; f32[3,5], f32[3,5], "batchmean", True',
    legal="input, label: T[N, ...]; reduction: 'mean' | 'batchmean' | 'sum' | 'none'",
)


def _poisson_nll_loss(
    input: Tensor, label: Tensor, log_input: bool, full: bool, epsilon: float, reduction: str
) -> Tensor:
    same_shape(input, label)
    demand(epsilon > 0, "epsilon must be positive")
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
    legal="input, label: T[N, ...]",
)


def _gaussian_nll_loss(
    input: Tensor, label: Tensor, variance: Tensor, full: bool, epsilon: float, reduction: str
) -> Tensor:
    if variance.shape == input.shape[:-1] != input.shape:
        variance = variance[..., None]
    demand(variance.shape in (input.shape, (*input.shape[:-1], 1)), "variance does not fit input")
    demand(not (variance < 0).any(), "a variance is negative")
    # nn.GaussianNLLLoss documents that the floor has no effect on the gradient.
    variance = variance + (epsilon - variance.detach()).clamp(min=0)
    loss = (variance.log() + (input - label).square() / variance) / 2
    return reduced(loss + math.log(2 * math.pi) / 2 * full, reduction)


op(
    "F.gaussian_nll_loss",
    _gaussian_nll_loss,
    variance=POSITIVE,
    # Empty, because Paddle 3.3 loses the gradient of any variance.
    example='f32[0,5], f32[0,5], f32[0,5], reduction="sum"',
    legal="input, label: T[N, ..., C]; variance: T[N, ..., [C] | [1] | []]; T: f32 | f64",
)


def _soft_margin_loss(input: Tensor, label: Tensor, reduction: str) -> Tensor:
    same_shape(input, label)
    return reduced(-F.logsigmoid(label.to(input.dtype) * input), reduction)


op(
    "F.soft_margin_loss",
    _soft_margin_loss,
    input=LOGITS,
    label=_SIGN,
    legal="input: T[N, ...]; label: (T | I)[N, ...]",
)
op(
    "F.margin_ranking_loss",
    lambda input, other, label, margin, reduction: reduced(
        ((other - input) * label + margin).relu(), reduction
    ),
    label=_SIGN,
    example="f32[3,5], f32[3,5], f32[3,5], 0.2",
    legal="input, other, label: T[...]",
)
op(
    "F.hinge_embedding_loss",
    lambda input, label, margin, reduction: reduced(
        input.where(label == 1, (margin - input).relu()), reduction
    ),
    input=Range(-5, 5),
    label=Signs(),
    legal="input, label: T[...]",
)
