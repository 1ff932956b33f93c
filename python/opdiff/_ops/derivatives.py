"""`autograd.jacobian` and `autograd.hessian`.

A line gives `ys` and `xs` as unrelated tensors, since a trace cannot hold the graph between them.
So each y becomes a smooth function of every x, with the line's y as its coefficients, and the lazy
result is evaluated in full.
"""

from collections.abc import Callable
from typing import Any

import torch

from opdiff._ops.common import Tensor
from opdiff._records import op


def _each(tensors: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(tensors, list | tuple):
        return [_each(item, change) for item in tensors]
    return change(tensors)


def _dependent(y: Tensor, xs: Any, batched: bool) -> Tensor:
    """Has y's shape, and no first or second derivative that is zero. Serves both frameworks."""
    rows = y.shape[0] if batched else 1
    coefficients = y.reshape([rows, -1, 1])
    product: Tensor = 1
    for place, x in enumerate(xs if isinstance(xs, list | tuple) else [xs], 1):
        terms = (coefficients * x.reshape([rows, 1, -1]) + place).sin()
        product = product * terms.sum(-1)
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


def _invoke(function: Any, ys: Any, xs: Any, batch_axis: int | None) -> Any:
    xs = _each(xs, _differentiable)
    ys = _each(ys, lambda y: _dependent(y, xs, batch_axis is not None))
    return _each(function(ys, xs, batch_axis), _evaluated)


def _derivative(y: Tensor, x: Tensor, batched: bool) -> Tensor:
    """Of shape [batch, *y, *x]. The samples of a batch are independent."""
    columns = (y.reshape(len(y), -1).sum(0) if batched else y.flatten()).unbind()
    rows = [torch.autograd.grad(column, x, create_graph=True)[0] for column in columns]
    shape = y.shape + x.shape[batched:]
    return torch.stack(rows, int(batched)).reshape(shape) if rows else y.new_zeros(shape)


def _jacobian(ys: Any, xs: Any, batch_axis: int | None, twice: bool = False) -> Any:
    if batch_axis not in (None, 0):
        raise ValueError("the batch axis must be the first")
    batched = batch_axis is not None

    def checked(tensor: Tensor) -> Tensor:
        if tensor.ndim - batched not in (0, 1):
            raise ValueError("each sample must be a scalar or a vector")
        return tensor

    def by_each_x(y: Tensor) -> Any:
        return _each(xs, lambda x: _derivative(y, x, batched))

    xs = _each(_each(xs, checked), _differentiable)
    with torch.enable_grad():
        first = _each(ys, lambda y: by_each_x(_dependent(checked(y), xs, batched)))
        return _each(first, by_each_x) if twice else first


def _hessian(ys: Tensor, xs: Any, batch_axis: int | None) -> Any:
    return _jacobian(ys.reshape(() if batch_axis is None else len(ys)), xs, batch_axis, twice=True)


op(
    "autograd.jacobian",
    _jacobian,
    invoke=_invoke,
    example="f64[3], f64[4]; [f64[2,3], f64[2,2]], [f64[2,4], f64[2,1]], 0",
)
op("autograd.hessian", _hessian, invoke=_invoke, example="f64[], f64[4]; f64[3,1], f64[3,2], 0")
