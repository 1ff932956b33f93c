"""The same operator in PyTorch. An extension would use `torch.ops.load_library` instead."""

from typing import Any

import torch

from opdiff import Range, op


def forward(x: torch.Tensor, limit: float) -> torch.Tensor:
    return limit * (2 * torch.sigmoid(2 * x / limit) - 1)


def remember(ctx: Any, inputs: tuple[torch.Tensor, float], output: torch.Tensor) -> None:
    ctx.save_for_backward(output / inputs[1])


def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
    (ratio,) = ctx.saved_tensors
    return gradient * (1 - ratio * ratio), None


soft_clip = torch.library.custom_op("example::soft_clip", forward, mutates_args=())
soft_clip.register_autograd(backward, setup_context=remember)

op(
    "torch.ops.example.soft_clip",
    lambda x, limit: limit * torch.tanh(x / limit),
    x=Range(-6, 6),
    example="f32[4,5], 2.0",
)
