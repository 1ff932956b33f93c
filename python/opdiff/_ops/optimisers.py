"""The kernels behind Paddle's optimisers. Each updates its state in place, and returns it."""

from collections.abc import Callable
from typing import Any

import torch

from opdiff._base.refusal import Reason, Refusal
from opdiff._ops.common import Tensor, no_backward
from opdiff._ops.fusion import wide
from opdiff._records.domains import Range, Scalar
from opdiff._records.record import legal, op
from opdiff._records.results import UNSPECIFIED


def _outputs(*state: Tensor) -> list[Tensor]:
    return [UNSPECIFIED if tensor is None else tensor for tensor in state]


def _sgd(
    param: Tensor, learning_rate: Tensor, grad: Tensor, master_param: Tensor, multi_precision: bool
) -> list[Tensor]:
    weights = master_param if multi_precision else param
    weights.copy_(wide(weights) - learning_rate.item() * wide(grad))
    param.copy_(weights)
    return _outputs(param, master_param)


def _momentum(
    param: Tensor,
    grad: Tensor,
    velocity: Tensor,
    learning_rate: Tensor,
    master_param: Tensor,
    mu: float,
    use_nesterov: bool,
    regularization_method: str,
    regularization_coeff: float,
    multi_precision: bool,
    rescale_grad: float,
) -> list[Tensor]:
    weights = master_param if multi_precision else param
    slope = wide(grad) * rescale_grad
    if regularization_method == "l2_decay":
        slope = slope + regularization_coeff * wide(weights)
    speed = mu * wide(velocity) + slope
    velocity.copy_(speed)
    step = slope + mu * speed if use_nesterov else speed
    weights.copy_(wide(weights) - learning_rate.item() * step)
    param.copy_(weights)
    return _outputs(param, velocity, master_param)


def _adam(
    param: Tensor,
    grad: Tensor,
    learning_rate: Tensor,
    moment1: Tensor,
    moment2: Tensor,
    moment2_max: Tensor,
    beta1_pow: Tensor,
    beta2_pow: Tensor,
    master_param: Tensor,
    skip_update: Tensor,
    beta1: float,
    beta2: float,
    epsilon: float,
    lazy_mode: bool,
    min_row_size_to_use_multithread: int,
    multi_precision: bool,
    use_global_beta_pow: bool,
    amsgrad: bool,
    lr_ratio: float = 1.0,
    coeff: float = 0.0,
    with_decay: bool = False,
) -> list[Tensor]:
    outputs = _outputs(param, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param)
    if skip_update is not None and skip_update.item():
        return outputs
    rate = learning_rate.item() * lr_ratio
    first = beta1 * wide(moment1) + (1 - beta1) * wide(grad)
    second = beta2 * wide(moment2) + (1 - beta2) * wide(grad).square()
    moment1.copy_(first)
    moment2.copy_(second)
    if amsgrad:
        second = torch.maximum(second, wide(moment2_max))
        moment2_max.copy_(second)
    step = first / (1 - beta1_pow.item()) / ((second / (1 - beta2_pow.item())).sqrt() + epsilon)
    weights = master_param if multi_precision else param
    weights.copy_(wide(weights) * (1 - rate * coeff * with_decay) - rate * step)
    param.copy_(weights)
    if not use_global_beta_pow:
        beta1_pow *= beta1
        beta2_pow *= beta2
    return outputs


def _call(
    function: Callable[..., Any], positional: list[Any], param: Any, learning_rate: Any
) -> Any:
    try:
        return function(*positional)
    except ValueError as error:
        # Builds differ in the dtype that they want the learning rate in.
        if learning_rate.dtype != param.dtype and "(float64) currently contained" in str(error):
            raise Refusal(Reason.UNSUPPORTED, "this build takes no float64 learning rate") from None
        raise


def _optimiser(name: str, reference: Callable[..., Any], state: str, **fields: Any) -> None:
    op(
        f"_C_ops.{name}",
        reference,
        invoke=_call,
        # Large, so that an error in the step shows beside the parameter.
        learning_rate=Range(0.1, 0.5),
        mutates=state.split(),
        no_gradient=no_backward(f"grad learning_rate {state}"),
        **fields,
    )


_STEP = "learning_rate: T[1]; master_param: None; multi_precision: False; T: f32 | f64"

_optimiser(
    "sgd_",
    _sgd,
    "param master_param",
    example="f32[20], f32[1], f32[20], None, False",
    legal=f"param, grad: T[...]; {_STEP}",
)
_optimiser(
    "momentum_",
    _momentum,
    "param velocity master_param",
    example='f32[20], f32[20], f32[20], f32[], None, 0.9, False, "", 0.0, False, 1.0;'
    'f32[20], f32[20], f32[20], f32[1], None, 0.8, True, "l2_decay", 0.1, False, 1.0',
    legal="param, grad, velocity: T[...]; mu: 0.0..0.95; use_nesterov: Flag;"
    " regularization_method: '' | 'l2_decay'; regularization_coeff: 0.0..0.2;"
    f" rescale_grad: 1.0 | 0.5; {_STEP}",
)
for _name, _decay in (("adam_", ""), ("adamw_", "1.0, 0.1, True, ")):
    _optimiser(
        _name,
        _adam,
        "param moment1 moment2 moment2_max beta1_pow beta2_pow master_param",
        moment2=Range(0.05, 1),
        moment2_max=Range(0.05, 1),
        beta1_pow=Range(0.3, 0.9),
        beta2_pow=Range(0.3, 0.9),
        beta1=Scalar(0.8, 0.95),
        beta2=Scalar(0.9, 0.999),
        epsilon=Scalar(1e-8, 1e-6),
        example="f32[20], f32[20], f32[1], f32[20], f32[20], None, f32[1], f32[1], None, None,"
        f" 0.9, 0.95, 1e-8, {_decay}False, 1000, False, False, False",
    )

legal(
    "_C_ops.adam_ _C_ops.adamw_",
    "param, grad, moment1, moment2: T[...]; moment2_max: T[...] if amsgrad else None;"
    " beta1_pow, beta2_pow: T[1]; skip_update: None | None | Bool[1]; beta1: 0.8..0.95;"
    " beta2: 0.9..0.999; epsilon: 1e-8 | 1e-6; lr_ratio: 1.0 | 0.5; coeff: 0.0..0.2;"
    " with_decay, use_global_beta_pow, amsgrad: Flag; lazy_mode: False;"
    f" min_row_size_to_use_multithread: 1000; {_STEP}",
)
