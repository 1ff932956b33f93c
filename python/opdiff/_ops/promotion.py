"""Paddle's rules for operands of different types, where they are not PyTorch's."""

from typing import Any

import torch

from opdiff._ops.common import Tensor


def promoted(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """In a common dtype, to which a 0-d tensor contributes like any other."""
    x, y = torch.as_tensor(x), torch.as_tensor(y)
    if x.dtype is y.dtype:
        return x, y
    dtype = torch.promote_types(x.dtype, y.dtype)
    return x.to(dtype), y.to(dtype)


def like(x: Tensor, y: Any) -> Tensor:
    """Some of Paddle's functions, unlike its operators, give a Python number the dtype of x."""
    return y if torch.is_tensor(y) else torch.tensor(y, dtype=x.dtype)
