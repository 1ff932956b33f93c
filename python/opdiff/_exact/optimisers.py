"""The fused optimiser steps, by the algorithms in torch.optim's documentation.

A step's number has already been counted up, and the state is updated in place.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opdiff._exact.unserved import Unserved

Tensors = Sequence[Any]


def _descent(
    gradient: Any, maximize: bool = False, grad_scale: Any = None, found_inf: Any = None
) -> Any:
    if grad_scale is not None or found_inf is not None:
        raise Unserved("", "what a fused step does under loss scaling is not documented")
    return -gradient if maximize else gradient


def _decayed(gradient: Any, x: Any, weight_decay: float) -> Any:
    """Without decay, a parameter that is not finite must not reach the state."""
    return gradient + weight_decay * x if weight_decay else gradient


def _require_alike(parameters: Tensors, *others: Tensors) -> None:
    if any(x.shape != y.shape for other in others for x, y in zip(parameters, other, strict=False)):
        raise Unserved("", "a gradient or a state does not have its parameter's shape")


def _adam(
    decoupled: bool,
    self: Tensors,
    grads: Tensors,
    exp_avgs: Tensors,
    exp_avg_sqs: Tensors,
    max_exp_avg_sqs: Tensors,
    state_steps: Tensors,
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    **options: Any,
) -> None:
    _require_alike(self, grads, exp_avgs, exp_avg_sqs, max_exp_avg_sqs)
    for i, x in enumerate(self):
        gradient = _descent(grads[i], **options)
        if decoupled:
            x -= lr * (weight_decay * x)
        else:
            gradient = _decayed(gradient, x, weight_decay)
        mean = exp_avgs[i].lerp_(gradient, 1 - beta1)
        power = exp_avg_sqs[i].lerp_(gradient * gradient, 1 - beta2)
        if amsgrad:
            power = max_exp_avg_sqs[i].clamp_min_(power)
        step = state_steps[i]
        x -= lr * mean / (1 - beta1**step) / ((power / (1 - beta2**step)).sqrt() + eps)


def _adagrad(
    self: Tensors,
    grads: Tensors,
    state_sums: Tensors,
    state_steps: Tensors,
    *,
    lr: Any,
    lr_decay: float,
    weight_decay: float,
    eps: float,
    **options: Any,
) -> None:
    _require_alike(self, grads, state_sums)
    for i, x in enumerate(self):
        gradient = _decayed(_descent(grads[i], **options), x, weight_decay)
        total = state_sums[i].add_(gradient * gradient)
        x -= lr * gradient / (1 + (state_steps[i] - 1) * lr_decay) / (total.sqrt() + eps)


def _sgd(
    self: Tensors,
    grads: Tensors,
    momentum_buffer_list: Tensors,
    *,
    weight_decay: float,
    momentum: float,
    lr: Any,
    dampening: float,
    nesterov: bool,
    is_first_step: bool,
    **options: Any,
) -> None:
    _require_alike(self, grads, momentum_buffer_list)
    for i, x in enumerate(self):
        gradient = _decayed(_descent(grads[i], **options), x, weight_decay)
        if momentum != 0:
            kept = momentum_buffer_list[i]
            kept.copy_(gradient if is_first_step else momentum * kept + (1 - dampening) * gradient)
            gradient = gradient + momentum * kept if nesterov else kept
        x -= lr * gradient


OPTIMISERS: dict[str, Callable[..., None]] = {
    "_fused_adam_": partial(_adam, False),
    "_fused_adamw_": partial(_adam, True),
    "_fused_adagrad_": _adagrad,
    "_fused_sgd_": _sgd,
}
