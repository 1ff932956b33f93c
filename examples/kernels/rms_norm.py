"""RMS normalisation in Triton, forward and backward, and its plain reference."""

from typing import Any

import torch
import triton
import triton.language as tl

_WIDEST_BLOCK = 4096
_ROWS_AT_ONCE = 16


def plain_rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps) * weight).to(x.dtype)


@triton.jit
def _forward(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    y_ptr: tl.tensor,
    scale_ptr: tl.tensor,
    m: tl.tensor,
    eps: tl.tensor,
    N: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    squares = tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(0, N, BLOCK):
        columns = start + tl.arange(0, BLOCK)[None, :]
        x = tl.load(x_ptr + rows * N + columns, (rows < m) & (columns < N), 0.0).to(tl.float32)
        squares += x * x
    scale = tl.rsqrt(tl.sum(squares, 1)[:, None] / N + eps)
    tl.store(scale_ptr + rows, scale, rows < m)
    for start in range(0, N, BLOCK):
        columns = start + tl.arange(0, BLOCK)[None, :]
        at, inside = rows * N + columns, (rows < m) & (columns < N)
        x = tl.load(x_ptr + at, inside, 0.0).to(tl.float32)
        weight = tl.load(weight_ptr + columns, columns < N, 0.0).to(tl.float32)
        tl.store(y_ptr + at, x * scale * weight, inside)


@triton.jit
def _backward(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    scale_ptr: tl.tensor,
    dy_ptr: tl.tensor,
    dx_ptr: tl.tensor,
    dweight_ptr: tl.tensor,
    m: tl.tensor,
    N: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Each program leaves its rows' share of the weight's gradient in a row of `dweight_ptr`."""
    program = tl.program_id(0).to(tl.int64)
    rows = (program * ROWS + tl.arange(0, ROWS))[:, None]
    scale = tl.load(scale_ptr + rows, rows < m, 0.0)
    products = tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(0, N, BLOCK):
        columns = start + tl.arange(0, BLOCK)[None, :]
        at, inside = rows * N + columns, (rows < m) & (columns < N)
        unit = tl.load(x_ptr + at, inside, 0.0).to(tl.float32) * scale
        dy = tl.load(dy_ptr + at, inside, 0.0).to(tl.float32)
        products += dy * unit * tl.load(weight_ptr + columns, columns < N, 0.0)
        tl.store(dweight_ptr + program * N + columns, tl.sum(dy * unit, 0)[None, :], columns < N)
    along = tl.sum(products, 1)[:, None] / N
    for start in range(0, N, BLOCK):
        columns = start + tl.arange(0, BLOCK)[None, :]
        at, inside = rows * N + columns, (rows < m) & (columns < N)
        unit = tl.load(x_ptr + at, inside, 0.0).to(tl.float32) * scale
        dy = tl.load(dy_ptr + at, inside, 0.0).to(tl.float32)
        weight = tl.load(weight_ptr + columns, columns < N, 0.0)
        tl.store(dx_ptr + at, (dy * weight - unit * along) * scale, inside)


def _tiles(x: torch.Tensor) -> tuple[int, int, tuple[int, int, int]]:
    """The rows, the programs, and the kernels' constants."""
    n = x.shape[-1]
    block = min(triton.next_power_of_2(n), _WIDEST_BLOCK)
    rows = min(_ROWS_AT_ONCE, _WIDEST_BLOCK // block)
    m = x.numel() // n
    return m, triton.cdiv(m, rows), (n, rows, block)


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
        if weight.shape != x.shape[-1:]:
            raise ValueError("the weight must have an element for each column")
        x, weight = x.contiguous(), weight.contiguous()
        m, programs, constants = _tiles(x)
        y, scale = torch.empty_like(x), x.new_empty(m, dtype=torch.float32)
        _forward[(programs,)](x, weight, y, scale, m, eps, *constants)
        ctx.save_for_backward(x, weight, scale)
        return y

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        x, weight, scale = ctx.saved_tensors
        m, programs, constants = _tiles(x)
        dx, shares = torch.empty_like(x), scale.new_empty(programs, len(weight))
        _backward[(programs,)](x, weight, scale, dy.contiguous(), dx, shares, m, *constants)
        return dx, shares.sum(0).to(weight.dtype), None


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    return RMSNorm.apply(x, weight, eps)
