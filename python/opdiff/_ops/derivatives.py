"""`autograd.jacobian` and `autograd.hessian`.

A line gives `ys` and `xs` as unrelated tensors, since a trace cannot hold the graph between them.
So each y becomes a polynomial in every x, with the line's y as its coefficients, and the lazy
result is evaluated in full. Only sums and products go into it, which Paddle differentiates to any
order: a fault in another operator's derivative would be blamed on these two.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opdiff._base.refusal import Reason, Refusal
from opdiff._ops.common import Tensor, covers, demand
from opdiff._records.record import Function, legal, op

Curve = Callable[[Tensor], Tensor]


def _each(tensors: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(tensors, list | tuple):
        return [_each(item, change) for item in tensors]
    return change(tensors)


def _parabola(t: Tensor) -> Tensor:
    return t * t * 0.25


def _dependent(curve: Curve, y: Tensor, xs: Any, batched: bool) -> Tensor:
    """Has y's shape, and no first or second derivative that is zero. Serves both frameworks."""
    rows = y.shape[0] if batched else 1
    coefficients = y.reshape([rows, math.prod(y.shape[batched:]), 1])
    product: Tensor = 1
    for place, x in enumerate(xs if isinstance(xs, list | tuple) else [xs], 1):
        if 0 in x.shape:
            # The same empty sum. Paddle cannot differentiate a broadcast over nothing twice.
            product = product * coefficients.sum(-1) * x.sum()
        else:
            samples = x.reshape([rows, 1, -1])
            product = product * curve(coefficients * samples + place).sum(-1)
    return (product * product).reshape(y.shape)


def _differentiable(x: Tensor) -> Tensor:
    """The derivative is the result, so it is needed even if the check wants no gradient of x."""
    if torch.is_tensor(x):
        return x if x.requires_grad else x.detach().requires_grad_()
    if x.stop_gradient:
        x = x.detach()
        x.stop_gradient = False
    return x


def _evaluated(lazy: Any) -> Tensor:
    """A result without axes cannot be indexed, but takes part in arithmetic."""
    rank = len(lazy.shape)
    if rank == 0:
        return lazy * 1
    return lazy[:] if rank == 1 else lazy[(slice(None),) * rank]


def _invoke(curve: Curve, function: Any, ys: Any, xs: Any, batch_axis: int | None) -> Any:
    try:
        xs = _each(xs, _differentiable)
        ys = _each(ys, lambda y: _dependent(curve, y, xs, batch_axis is not None))
    except Exception as error:
        complaint = f"ys cannot be made a function of xs: {error}"
        raise Refusal(Reason.BAD_CALL, complaint) from error
    return _each(function(ys, xs, batch_axis), _evaluated)


def _derivative(y: Tensor, x: Tensor, batched: bool) -> Tensor:
    """Of shape [batch, *y, *x]. The samples of a batch are independent."""
    columns = (y.sum(0) if batched else y).flatten().unbind()
    rows = [torch.autograd.grad(column, x, create_graph=True)[0] for column in columns]
    shape = y.shape + x.shape[batched:]
    return torch.stack(rows, int(batched)).reshape(shape) if rows else y.new_zeros(shape)


def _jacobian(curve: Curve, ys: Any, xs: Any, batch_axis: int | None, twice: bool = False) -> Any:
    covers(batch_axis in (None, 0), "only the first axis is documented as a batch axis")
    batched = batch_axis is not None

    def checked(tensor: Tensor) -> Tensor:
        covers(tensor.ndim - batched in (0, 1), "only scalars and vectors are documented")
        return tensor

    def by_each_x(y: Tensor) -> Any:
        return _each(xs, lambda x: _derivative(y, x, batched))

    xs = _each(_each(xs, checked), _differentiable)
    with torch.enable_grad():
        first = _each(ys, lambda y: by_each_x(_dependent(curve, checked(y), xs, batched)))
        return _each(first, by_each_x) if twice else first


def _hessian(curve: Curve, ys: Tensor, xs: Any, batch_axis: int | None) -> Any:
    shape = () if batch_axis is None else ys.shape[:1]
    demand(ys.numel() == math.prod(shape), "ys must have one element for each sample")
    return _jacobian(curve, ys.reshape(shape), xs, batch_axis, twice=True)


def _declare(name: str, reference: Function, example: str) -> None:
    def sine(t: Tensor) -> Tensor:
        return t.sin()

    op(
        f"autograd.{name}",
        partial(reference, _parabola),
        invoke=partial(_invoke, _parabola),
        example=example,
        formerly={1: {"reference": partial(reference, sine), "invoke": partial(_invoke, sine)}},
    )


_declare("jacobian", _jacobian, "f64[3], f64[4]; [f64[2,3], f64[2,2]], [f64[2,4], f64[2,1]], 0")
_declare("hessian", _hessian, "f64[], f64[4]; f64[3,1], [f64[3,2], f64[3,2]], 0")

legal(
    "autograd.jacobian",
    "ys: T[B, size(1, 9)]; xs: T[B, size(1, 17)] | many(T[B, size(1, 17)], 2);"
    " batch_axis!: 0 if B else None; B: [] | [1..4]; T: f32 | f64",
)
legal(
    "autograd.hessian",
    "ys: T[B, B / B]; xs: T[B, size(1, 9)] | many(T[B, size(1, 9)], 2);"
    " batch_axis!: 0 if B else None; B: [] | [1..4]; T: f32 | f64",
)
