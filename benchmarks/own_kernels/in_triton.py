"""Triton kernels. A wrong one is the right one with one line changed, which `FAULT` selects."""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from own_kernels import operators as op
from own_kernels.entries import Kernel, Probe, transposed


@triton.jit
def _add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


def add(x: Tensor, y: Tensor, *, fault: str = "") -> Tensor:
    assert x.shape == y.shape
    if fault != "strides":
        x, y = x.contiguous(), y.contiguous()
    out, n = x.new_empty(x.shape), x.numel()
    _add[(max(n // 1024, 1) if fault == "grid" else triton.cdiv(n, 1024),)](x, y, out, n, 1024)
    return out


@triton.jit
def _softmax(
    x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr, FAULT: tl.constexpr
) -> None:
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + columns
    row = tl.load(x + at, columns < n, 0.0 if FAULT == "padding" else -float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, powers / tl.sum(powers, 0), columns < n)


@triton.jit
def _softmax_backward(
    y: tl.tensor, dy: tl.tensor, dx: tl.tensor, stride: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr
) -> None:
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    p = tl.load(y + row * n + columns, columns < n, 0.0).to(tl.float32)
    g = tl.load(dy + row * stride + columns, columns < n, 0.0).to(tl.float32)
    tl.store(dx + row * n + columns, p * (g - tl.sum(p * g, 0)), columns < n)


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, fault: str) -> Tensor:
        rows, n = x.shape
        if n > 4096:
            raise RuntimeError("a row must fit in one block")
        y = x.new_empty(x.shape)
        _softmax[(rows,)](x.contiguous(), y, n, triton.next_power_of_2(n), fault)
        ctx.save_for_backward(y)
        ctx.fault = fault
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (y,) = ctx.saved_tensors
        rows, n = y.shape
        dx, dy = torch.empty_like(y), dy if ctx.fault == "strides" else dy.contiguous()
        _softmax_backward[(rows,)](y, dy, dx, dy.stride(0), n, triton.next_power_of_2(n))
        return dx, None


def softmax(x: Tensor, *, fault: str = "") -> Tensor:
    return Softmax.apply(x, fault)


@triton.jit
def _layer_norm(
    x: tl.tensor,
    weight: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
    FAULT: tl.constexpr,
) -> None:
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * n + columns, columns < n
    row = tl.load(x + at, inside, 0.0).to(tl.float32)
    centred = row - tl.sum(row, 0) / n
    if FAULT != "padding":
        centred = tl.where(inside, centred, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, 0) / n + eps)
    tl.store(y + at, centred * scale * tl.load(weight + columns, inside), inside)


def layer_norm(x: Tensor, weight: Tensor, eps: float, *, fault: str = "") -> Tensor:
    rows, n = x.shape
    block = triton.next_power_of_2(min(n, 2048) if fault == "cap" else n)
    y = x.new_zeros(x.shape)
    _layer_norm[(rows,)](x.contiguous(), weight.contiguous(), y, n, eps, block, fault)
    return y


@triton.jit
def _matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    FAULT: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * 64 + tl.arange(0, 64))[:, None]
    columns = (tl.program_id(1) * 64 + tl.arange(0, 64))[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in range(K // 64 if FAULT == "tail" else (K + 63) // 64):
        inner = step * 64 + tl.arange(0, 64)
        left = tl.load(a + rows * K + inner[None, :], (rows < m) & (inner[None, :] < K), 0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < K) & (columns < n), 0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def matmul(a: Tensor, b: Tensor, *, fault: str = "") -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    grid = (triton.cdiv(m, 64), triton.cdiv(n, 64))
    _matmul[grid](a.contiguous(), b.contiguous(), c, m, n, k, fault)
    return c


_both = partial(Kernel, double=False)
_forward = partial(_both, backward=False)
KERNELS = [
    _forward("triton_add", add, op.ADD),
    _both("triton_softmax", softmax, op.SOFTMAX),
    _forward("triton_layer_norm_f16", layer_norm, op.LAYER_NORM, dtype=torch.float16),
    _forward("triton_matmul", matmul, op.MATMUL),
    _forward(
        "triton_add_short_grid",
        partial(add, fault="grid"),
        op.ADD,
        "the grid is rounded down",
        Probe(9, 200),
    ),
    _forward(
        "triton_add_flat",
        partial(add, fault="strides"),
        op.ADD,
        "takes the inputs for contiguous",
        Probe(first=transposed),
    ),
    _both(
        "triton_softmax_zero_padding",
        partial(softmax, fault="padding"),
        op.SOFTMAX,
        "masked lanes load 0",
        Probe(columns=50),
    ),
    _both(
        "triton_softmax_gradient_stride",
        partial(softmax, fault="strides"),
        op.SOFTMAX,
        "ignores the gradient's last stride",
        Probe(gradient=transposed),
    ),
    _forward(
        "triton_layer_norm_padding",
        partial(layer_norm, fault="padding"),
        op.LAYER_NORM,
        "masked lanes count in the variance",
        Probe(columns=40),
    ),
    _forward(
        "triton_layer_norm_capped",
        partial(layer_norm, fault="cap"),
        op.LAYER_NORM,
        "a row may be longer than the block",
        Probe(columns=4096),
    ),
    _forward(
        "triton_matmul_tail",
        partial(matmul, fault="tail"),
        op.MATMUL,
        "skips the last inner block",
        Probe(columns=100),
    ),
]
