"""Operators on sparse tensors: element-wise, shapes and products."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opdiff._arrays import Array
from opdiff._domains import Axis, Scalar, Size, Slot
from opdiff._ops import decompositions
from opdiff._ops.common import Tensor, as_dtype, floating, no_backward, reduced_axes
from opdiff._ops.sparsity import as_coo, in_both_layouts, on_coo, on_csr, stored, with_zeros
from opdiff._records import op

_SPARSE = with_zeros()
_BELOW_ONE = with_zeros(high=0.9)
_POSITIVE = with_zeros(high=4, signed=False)


def _in_both(name: str, reference: Callable[..., Tensor], operands: str, **fields: Any) -> None:
    both, invoke = in_both_layouts(reference, *operands.split())
    domains: dict[str, Any] = dict.fromkeys(operands.split(), _SPARSE)
    op(f"sparse.{name}", both, invoke=invoke, **domains | fields)


def _on_values(function: Callable[..., Tensor], x: Tensor, **settings: Any) -> Tensor:
    return stored(x, lambda values: function(values, *settings.values()))


def _unary(name: str, function: Callable[..., Tensor], **fields: Any) -> None:
    _in_both(name, partial(_on_values, function), "x", **fields)


for _name in ("abs", "asinh", "atan", "expm1", "isnan", "neg", "sin", "sinh", "square", "tanh"):
    _unary(_name, getattr(torch, _name))
for _name in ("asin", "atanh", "log1p", "tan"):
    _unary(_name, getattr(torch, _name), x=_BELOW_ONE)
_unary("sqrt", torch.sqrt, x=_POSITIVE)
_unary("pow", torch.pow, x=_POSITIVE, factor=Scalar(1, 3), example="f32[3,5], 2.5")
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
)


def _softmax(x: Tensor, axis: int) -> Tensor:
    """Over the stored values of each row."""
    kept = x != 0
    left_out = ~kept & kept.any(axis, keepdim=True)
    return stored(x).masked_fill(left_out, -torch.inf).softmax(axis) * kept


_in_both("F.softmax", _softmax, "x", x=with_zeros(high=4))


def _operands(x: Tensor, y: Any) -> tuple[Tensor, Any]:
    if torch.is_tensor(y) and y.shape != x.shape:
        raise ValueError("sparse operands do not broadcast")
    return stored(x), stored(y) if torch.is_tensor(y) else y


def _add(x: Tensor, y: Tensor) -> Tensor:
    if y.ndim == 1 < x.ndim:
        # A dense bias, for the rows that are stored.
        return (x + y) * (x != 0).any(-1, keepdim=True)
    return torch.add(*_operands(x, y))


def _augend(slot: Slot, y: Slot) -> Array:
    return with_zeros(dense_axes=int(y.ndim < slot.ndim))(slot)


def _divisor(slot: Slot) -> Array:
    """All stored: Paddle divides at every place, so a zero would give NaN or trap."""
    return with_zeros(0.25, 4, dense_axes=slot.ndim)(slot)


_in_both("add", _add, "x y", x=_augend, example="f32[3,5], f32[3,5]; f32[2,4,3], f32[3]")
_in_both("subtract", lambda x, y: torch.sub(*_operands(x, y)), "x y", example="i32[3,5], i32[3,5]")
_in_both("multiply", lambda x, y: torch.mul(*_operands(x, y)), "x y")
_in_both("divide", lambda x, y: torch.div(*_operands(x, y)), "x y", y=_divisor)

_PATTERN = "only its pattern is used"
_in_both("mask_as", lambda x, mask: x.where(mask != 0, 0), "mask", no_gradient={"mask": _PATTERN})


def _sum(x: Tensor, axis: Any, dtype: Any, keepdim: bool) -> Tensor:
    """A sparse tensor has at least one axis."""
    return torch.atleast_1d(stored(x).sum(reduced_axes(x, axis), keepdim, dtype=dtype))


def _reshape(x: Tensor, shape: list[int]) -> Tensor:
    return stored(x).reshape([extent or x.shape[axis] for axis, extent in enumerate(shape)])


def _slice(x: Tensor, axes: list[int], starts: list[int], ends: list[int]) -> Tensor:
    index = [slice(None)] * x.ndim
    for axis, start, end in zip(axes, starts, ends, strict=True):
        index[axis] = slice(start, end)
    return stored(x)[tuple(index)]


op("sparse.sum", _sum, x=_SPARSE, invoke=on_coo("x"), example="f32[3,4,5], 1")
op(
    "sparse.reshape",
    _reshape,
    x=_SPARSE,
    shape=Size(lambda slot, x: [x.size] + [1] * (slot.size - 1)),
    invoke=on_coo("x"),
    example="f32[3,4,2], [0,-1]",
)
_in_both(
    "transpose",
    lambda x, perm: stored(x).permute(perm),
    "x",
    perm=Axis(),
    example="f32[3,5], [1,0]",
)
_in_both(
    "slice",
    _slice,
    "x",
    axes=Axis(),
    starts=Size(0, 1),
    ends=Size(2, 5),
    example="f32[4,5], [0,1], [1,-4], [3,4]",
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
)
op(
    "Tensor.is_coalesced",
    lambda x: [False, True],
    x=_SPARSE,
    invoke=_before_and_after,
    signature=lambda x: ...,
)

op(
    "sparse.matmul",
    lambda x, y: stored(x) @ y,
    x=_SPARSE,
    invoke=on_coo("x"),
    example="f32[3,5], f32[5,4]",
)
op(
    "sparse.mv",
    lambda x, vec: stored(x).mv(vec),
    x=_SPARSE,
    invoke=on_coo("x"),
    example="f32[3,5], f32[5]",
)
op(
    "sparse.addmm",
    lambda input, x, y, beta, alpha: beta * input + alpha * (stored(x) @ y),
    x=_SPARSE,
    invoke=on_coo("x"),
    example="f32[3,4], f32[3,5], f32[5,4], 0.5, 2.0",
)
op(
    "sparse.masked_matmul",
    lambda x, y, mask: (x @ y) * (mask != 0),
    mask=_SPARSE,
    invoke=on_csr("mask"),
    no_gradient={"mask": _PATTERN},
    example="f32[3,5], f32[5,4], f32[3,4]",
)


def _sparse_low_rank(slot: Slot, q: int | None, center: bool) -> Array:
    """Columns of zeros keep the rank low, with centring too."""
    values = decompositions.principal_components(slot, q, center)
    columns = slot.shape[-1]
    return values * (slot.permutation(columns) < max(q or columns, 2 * columns // 3))


op(
    "sparse.pca_lowrank",
    lambda x, q, center, niter: decompositions.pca_lowrank(stored(x), q, center, niter),
    x=_sparse_low_rank,
    invoke=on_coo("x"),
    compare=decompositions.low_rank_view,
    example="f64[9,7], 3",
)
