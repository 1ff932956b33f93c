"""SwiGLU as a `torch.library.custom_op`, and its plain reference."""

from typing import Any

import torch


def plain_swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.silu(gate) * up


def _wide(x: torch.Tensor) -> torch.Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


@torch.library.custom_op("example::swiglu", mutates_args=())
def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    if gate.shape != up.shape:
        raise ValueError("gate and up must have the same shape")
    return (gate * _wide(gate).sigmoid() * up).to(gate.dtype).contiguous()


def _remember(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    gate, up = map(_wide, ctx.saved_tensors)
    share = gate.sigmoid()
    slope = share * (1 + gate * (1 - share))
    return (dy * up * slope).to(dy.dtype), (dy * (gate * share)).to(dy.dtype)


swiglu.register_fake(lambda gate, up: gate.new_empty(gate.shape))
swiglu.register_autograd(_backward, setup_context=_remember)
