"""Rules for operands of different types and shapes, where PyTorch does not apply them."""

from collections.abc import Sequence
from typing import Any

import torch

from opdiff._ops.common import Tensor, at_least_single, covers, demand


def promoted(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """In a common dtype, to which a 0-d tensor contributes like any other."""
    x, y = torch.as_tensor(x), torch.as_tensor(y)
    if x.dtype is y.dtype:
        return x, y
    dtype = torch.promote_types(x.dtype, y.dtype)
    return x.to(dtype), y.to(dtype)


def beside(x: Any, other: Any) -> Any:
    """Paddle has no 16-bit complex type: with a complex number, a 16-bit float gives complex64."""
    return at_least_single(x) if type(other) is complex and x.is_floating_point() else x


def unpromoted(tensors: Sequence[Tensor]) -> list[Tensor]:
    """For an operator that promotes nothing. Under autocast the reference sees only float64."""
    covers(len({tensor.dtype for tensor in tensors}) <= 1, "only one dtype is documented")
    return list(tensors)


def demand_broadcast(first: Sequence[int], second: Sequence[int]) -> None:
    pairs = zip(first[::-1], second[::-1], strict=False)
    demand(all(a == b or 1 in (a, b) for a, b in pairs), "the shapes do not broadcast")
