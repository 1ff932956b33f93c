"""Operators on sparse tensors: element-wise, shapes and products."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opdiff._base.arrays import Array
from opdiff._ops import decompositions
from opdiff._ops.common import (
    Tensor,
    as_dtype,
    demand,
    differs_from_docs,
    floating,
    listed,
    no_backward,
    reduced_axes,
)
from opdiff._ops.positions import axis_in
from opdiff._ops.sparsity import as_coo, in_both_layouts, on_coo, on_csr, stored, with_zeros
from opdiff._records.domains import Axis, Scalar, Size, Slot
from opdiff._records.record import legal, op

_SPARSE = with_zeros()
_BELOW_ONE = with_zeros(high=0.9)
_POSITIVE = with_zeros(high=4, signed=False)


_STORED = "x: T[shape(1, 4, 1)]"
_ALIKE = "x, y: T[S]; S: shape(1, 4, 1); T: f32 | f64 | i32 | i64"


def _in_both(name: str, reference: Callable[..., Tensor], operands: str, **fields: Any) -> None:
    both, invoke = in_both_layouts(reference, *operands.split())
    domains: dict[str, Any] = dict.fromkeys(operands.split(), _SPARSE)
    op(f"sparse.{name}", both, invoke=invoke, **domains | fields)


def _in_coo(name: str, reference: Callable[..., Any], example: str, **fields: Any) -> None:
    fields.setdefault("x", _SPARSE)
    op(f"sparse.{name}", reference, invoke=on_coo("x"), example=example, **fields)


def _on_values(function: Callable[..., Tensor], x: Tensor, **settings: Any) -> Tensor:
    return stored(x, lambda values: function(values, *settings.values()))


def _unary(name: str, function: Callable[..., Tensor], **fields: Any) -> None:
    _in_both(name, partial(_on_values, function), "x", **fields)


def _power(values: Tensor, factor: float) -> Tensor:
    if factor <= 0:
        differs_from_docs("what is not stored stays 0, or the result would not be sparse")
    return values**factor


for _name in ("abs", "asinh", "atan", "expm1", "isnan", "neg", "sin", "sinh", "square", "tanh"):
    _unary(_name, getattr(torch, _name))
for _name in ("asin", "atanh", "log1p", "tan"):
    _unary(_name, getattr(torch, _name), x=_BELOW_ONE)
_unary("sqrt", torch.sqrt, x=_POSITIVE)
_unary("pow", _power, x=_POSITIVE, factor=Scalar(1, 3), example="f32[3,5], 2.5")
_unary("deg2rad", lambda x: torch.deg2rad(floating(x)))
_unary("rad2deg", lambda x: torch.rad2deg(floating(x)))
_unary("F.relu", torch.relu)
_unary("F.relu6", torch.nn.functional.relu6, x=with_zeros(high=9))
_unary("F.leaky_relu", torch.nn.functional.leaky_relu, negative_slope=Scalar(0.01, 0.5))
_in_both(
    "cast",
    lambda x, index_dtype, value_dtype: stored(x).to(as_dtype(value_dtype) or x.dtype),
    "x",
    example='f32[3,5], "int32", "float64"',
    legal=f"{_STORED}; index_dtype: 'int32' | 'int64'; value_dtype!: 'float32' | 'float64'",
)


def _softmax(x: Tensor, axis: int) -> Tensor:
    """Over the stored values of each row."""
    axis, kept = axis_in(x.ndim, axis), x != 0
    if not kept.all():
        differs_from_docs("only stored values take part, as in the docs' example")
    left_out = ~kept & kept.any(axis, keepdim=True)
    return stored(x).masked_fill(left_out, -torch.inf).softmax(axis) * kept


_in_both("F.softmax", _softmax, "x", x=with_zeros(high=4), legal="x: T[shape(2, 3, 1)]; axis: -1")


def _operands(x: Tensor, y: Any) -> tuple[Tensor, Any]:
    demand(not torch.is_tensor(y) or y.shape == x.shape, "the operands must have the same shape")
    return stored(x), stored(y) if torch.is_tensor(y) else y


def _add(x: Tensor, y: Tensor) -> Tensor:
    if y.ndim == 1 < x.ndim:
        differs_from_docs("a dense vector is a bias for the stored rows, as convolutions use it")
        return (x + y) * (x != 0).any(-1, keepdim=True)
    return torch.add(*_operands(x, y))


def _augend(slot: Slot, y: Slot) -> Array:
    return with_zeros(dense_axes=int(y.ndim < slot.ndim))(slot)


def _divisor(slot: Slot) -> Array:
    """All stored: Paddle divides at every place, so a zero would give NaN or trap."""
    return with_zeros(0.25, 4, dense_axes=slot.ndim)(slot)


_in_both(
    "add", _add, "x y", x=_augend, example="f32[3,5], f32[3,5]; f32[2,4,3], f32[3]", legal=_ALIKE
)
_in_both(
    "subtract",
    lambda x, y: torch.sub(*_operands(x, y)),
    "x y",
    example="i32[3,5], i32[3,5]",
    legal=_ALIKE,
)
_in_both("multiply", lambda x, y: torch.mul(*_operands(x, y)), "x y", legal=_ALIKE)
_in_both("divide", lambda x, y: torch.div(*_operands(x, y)), "x y", y=_divisor, legal=_ALIKE)

_PATTERN = "only its pattern is used"


def _mask_as(x: Tensor, mask: Tensor) -> Tensor:
    demand(x.shape == mask.shape, "x and the mask must have the same shape")
    return x.where(mask != 0, 0)


_in_both(
    "mask_as",
    _mask_as,
    "mask",
    no_gradient={"mask": _PATTERN},
    legal="x, mask: T[S]; S: shape(1, 4, 1); T: f32 | f64 | i32 | i64 | Complex",
)


def _sum(x: Tensor, axis: Any, dtype: Any, keepdim: bool) -> Tensor:
    axes = [axis_in(x.ndim, one) for one in reduced_axes(x, axis)]
    total = stored(x).sum(axes, keepdim, dtype=dtype)
    if not total.ndim and axis is not None and listed(axis):
        differs_from_docs("a sparse tensor keeps one axis, as when all are summed")
    return torch.atleast_1d(total)


def _reshape(x: Tensor, shape: list[int]) -> Tensor:
    demand(0 not in shape[x.ndim :], "a 0 stands for an axis that x lacks")
    demand(min(shape, default=0) >= -1 and shape.count(-1) <= 1, "only one extent can be -1")
    extents = [extent or x.shape[axis] for axis, extent in enumerate(shape)]
    known = abs(math.prod(extents))
    left_over = x.numel() % known if -1 in shape and known else x.numel() - known
    demand(not left_over, "the shape holds another number of elements")
    return stored(x).reshape(extents)


def _transpose(x: Tensor, perm: list[int]) -> Tensor:
    axes = [axis_in(x.ndim, axis) for axis in perm]
    demand(sorted(axes) == list(range(x.ndim)), "perm is no permutation of the axes")
    return stored(x).permute(axes)


def _slice(x: Tensor, axes: list[int], starts: list[int], ends: list[int]) -> Tensor:
    demand(len(axes) == len(starts) == len(ends), "axes, starts and ends differ in length")
    index = [slice(None)] * x.ndim
    for axis, start, end in zip(axes, starts, ends, strict=True):
        index[axis_in(x.ndim, axis)] = slice(start, end)
    return stored(x)[tuple(index)]


_in_coo("sum", _sum, "f32[3,4,5], 1", legal=f"{_STORED}; axis: axis(x); T: f32 | f64 | i32 | i64")
_in_coo(
    "reshape",
    _reshape,
    "f32[3,4,2], [0,-1]",
    shape=Size(lambda slot, x: [x.size] + [1] * (slot.size - 1)),
    legal=f"{_STORED}; shape: F | put(F, axis(F), -1); F: factors(prod(x), 1..4);"
    " T: f32 | f64 | i32 | i64",
)
_in_both(
    "transpose",
    _transpose,
    "x",
    perm=Axis(),
    example="f32[3,5], [1,0]",
    legal=f"{_STORED}; perm: perm(x) % rank(x)",
)
_in_both(
    "slice",
    _slice,
    "x",
    axes=Axis(),
    starts=Size(0, 1),
    ends=Size(2, 5),
    example="f32[4,5], [0,1], [1,-4], [3,4]",
    legal=f"{_STORED}; axes: axes(x); starts: 0..x[axes] - 1; ends: starts + 1..x[axes] + 2",
)


def _uncoalesced(x: Tensor) -> Tensor:
    """The entries of x backwards, then its first half once more."""
    import paddle

    sparse = as_coo(x)
    count = sparse.nnz()
    order = paddle.to_tensor([*reversed(range(count)), *range(count // 2)], "int64")
    indices = paddle.index_select(sparse.indices(), order, 1)
    values = paddle.to_tensor(sparse.values().numpy()[order.numpy()])
    return paddle.sparse.sparse_coo_tensor(indices, values, x.shape)


def _coalesce(function: Any, x: Tensor) -> list[Tensor]:
    result = function(_uncoalesced(x.detach()))
    return [result.indices(), result.values()]


def _coalesced(x: Tensor) -> list[Tensor]:
    values = x.detach()[x != 0]
    half = len(values) // 2
    return [x.nonzero().T, torch.cat([2 * values[:half], values[half:]])]


def _before_and_after(function: Any, x: Tensor) -> list[bool]:
    sparse = _uncoalesced(x.detach())
    return [function(sparse), function(sparse.coalesce())]


op(
    "sparse.coalesce Tensor.coalesce",
    _coalesced,
    x=_SPARSE,
    invoke=_coalesce,
    no_gradient=no_backward("x"),
    legal=_STORED,
)
op(
    "Tensor.is_coalesced",
    lambda x: [False, True],
    x=_SPARSE,
    invoke=_before_and_after,
    signature=lambda x: ...,
    legal=f"{_STORED}; prod(x) > 3",
)


def _product(x: Tensor, y: Tensor) -> Tensor:
    demand(min(x.ndim, y.ndim) >= 2, "an operand has fewer than two axes")
    demand(x.shape[:-2] == y.shape[:-2], "batches do not broadcast")
    demand(x.shape[-1] == y.shape[-2], "the inner extents differ")
    return x @ y


def _like(product: Tensor, other: Tensor) -> Tensor:
    demand(other.shape == product.shape, "an operand must have the product's shape")
    return product


_in_coo(
    "matmul",
    lambda x, y: _product(stored(x), y),
    "f32[3,5], f32[5,4]",
    legal="x: T[B, M, K]; y: T[B, K, N]; B: shape(0, 1); nonempty",
)
_in_coo(
    "mv",
    lambda x, vec: stored(x).mv(vec),
    "f32[3,5], f32[5]",
    legal="x: T[M, N]; vec: T[N]; nonempty",
)
_in_coo(
    "addmm",
    lambda input, x, y, beta, alpha: beta * input + alpha * _like(_product(stored(x), y), input),
    "f32[3,4], f32[3,5], f32[5,4], 0.5, 2.0",
    legal="input: T[M, N]; x: T[M, K]; y: T[K, N]; beta, alpha: -2.0..2.0; nonempty",
)
op(
    "sparse.masked_matmul",
    lambda x, y, mask: _like(_product(x, y), mask) * (mask != 0),
    mask=_SPARSE,
    invoke=on_csr("mask"),
    no_gradient={"mask": _PATTERN},
    example="f32[3,5], f32[5,4], f32[3,4]",
    legal="x: T[M, K]; y: T[K, N]; mask: T[M, N]; nonempty",
)


def _sparse_low_rank(slot: Slot, q: int | None, center: bool) -> Array:
    """Columns of zeros keep the rank low, with centring too."""
    values = decompositions.principal_components(slot, q, center)
    columns = slot.shape[-1]
    return values * (slot.permutation(columns) < max(q or columns, 2 * columns // 3))


_in_coo(
    "pca_lowrank",
    lambda x, q, center, niter: decompositions.pca_lowrank(stored(x), q, center, niter),
    "f64[9,7], 3",
    x=_sparse_low_rank,
    compare=decompositions.low_rank_view,
    legal="x: T[size(3, 33), size(3, 33)]; q!: 1..min(x) - 1",
)

legal(
    "sparse.abs sparse.asinh sparse.atan sparse.expm1 sparse.isnan sparse.neg sparse.sin"
    " sparse.sinh sparse.square sparse.tanh sparse.asin sparse.atanh sparse.log1p sparse.tan"
    " sparse.sqrt sparse.deg2rad sparse.rad2deg sparse.F.relu sparse.F.relu6"
    " sparse.F.leaky_relu",
    _STORED,
)
legal("sparse.pow", f"{_STORED}; factor: 1.0..3.0")
