"""A plugin with faulty operators, paddle.planted.FAULT.OPERATOR. As a script it lists them."""

import os
from collections.abc import Callable
from typing import Any

Function = Callable[[Any], Any]

OPERATORS = ("tanh", "sin", "exp", "erf", "sinh", "square")


def _at_last(y: Any) -> Any:
    mask = y.detach().flatten() * 0
    mask[-1] = 1
    return mask.reshape(y.shape)


def _with_slope(y: Any, factor: float) -> Any:
    return y * factor - y.detach() * (factor - 1)


FAULTS: dict[str, Callable[[Function, Any], Any]] = {
    "none": lambda f, x: f(x),
    "scaled_by_0_1_percent": lambda f, x: f(x) * 1.001,
    "biased_by_0_001": lambda f, x: f(x) + 0.001,
    "last_off_0_5_percent": lambda f, x: f(x) * (1 + 0.005 * _at_last(x)),
    "last_zero": lambda f, x: f(x) * (1 - _at_last(x)),
    "through_float16": lambda f, x: f(x.astype("float16").astype(x.dtype)),
    "float32_inside": lambda f, x: f(x.astype("float32")).astype(x.dtype),
    "gradient_off_0_1_percent": lambda f, x: _with_slope(f(x), 1.001),
    "nan_dropped": lambda f, x: f(x.masked_fill(x.isnan(), 0)),
    "clipped_at_5": lambda f, x: f(x.masked_fill(x > 5, 5)),
}

if __name__ == "__main__":
    print(*(f"{fault}.{name}" for fault in FAULTS for name in OPERATORS))
else:
    import paddle
    import torch

    from opdiff import op

    def plant(fault: str, name: str) -> None:
        function = getattr(paddle, name)
        reference = getattr(torch, name)
        op(f"planted.{fault}.{name}", reference, invoke=lambda x: FAULTS[fault](function, x))

    for fault in FAULTS:
        for name in OPERATORS:
            plant(fault, name)
    op("planted.exit", invoke=lambda x: os._exit(1))
