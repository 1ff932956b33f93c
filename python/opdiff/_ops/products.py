"""Matrix products and other contractions."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import Tensor, demand, differs_from_docs, listed, plain
from opdiff._records.domains import Axis, Scalar, Size, Slot, is_tensor_like, slots_in
from opdiff._records.record import Function, legal, op

_FIRST_AXIS_OF_THREE = 9  # Paddle's default axis of `cross`


def _promoted(*tensors: Tensor) -> list[Tensor]:
    """Paddle's products mix integer, real and complex operands, but not two widths of float."""
    if len({tensor.dtype for tensor in tensors if tensor.is_floating_point()}) > 1:
        raise TypeError("the operands are floats of different widths")
    dtype = reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    return [tensor.to(dtype) for tensor in tensors]


def matmul(x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    x, y = _promoted(x, y)
    return (x.mT if transpose_x and x.ndim > 1 else x) @ (y.mT if transpose_y and y.ndim > 1 else y)


def _matmul_elements(x: Slot, y: Slot, transpose_x: bool = False, transpose_y: bool = False) -> int:
    rows = x.shape[-1 if transpose_x else -2] if x.ndim > 1 else 1
    columns = y.shape[-2 if transpose_y else -1] if y.ndim > 1 else 1
    return math.prod(np.broadcast_shapes(x.shape[:-2], y.shape[:-2])) * rows * columns


def _noting_scalar(product: Tensor) -> Tensor:
    if product.ndim == 0:
        differs_from_docs("the product of two vectors has no axes, as that of `matmul`")
    return product


def _added_product(
    function: Function, input: Tensor, x: Tensor, y: Tensor, beta: Any, alpha: Any
) -> Tensor:
    demand((*x.shape[:-2], *x.shape[-1:]) == y.shape[:-1], "x and y do not fit")
    return function(input, x, y, beta=beta, alpha=alpha)


def _all_pairs(x: Slot, y: Slot) -> int:
    return x.size * y.size


op(
    "matmul linalg.matmul",
    matmul,
    output_elements=_matmul_elements,
    example="f32[2,3,5], f32[5,4]; f32[5,3], f32[4,5], True, True",
    legal="x: T[~..., [K, M] if transpose_x else [M, K]];"
    " y: T[~..., [N, K] if transpose_y else [K, N]]; ...: shape(0, 3);"
    " T: Inexact | i32 | i64"
    " || x: T[K] | T[..., M, K]; y: T[K] if rank(x) > 1 else T[K] | T[..., K, N];"
    " transpose_x, transpose_y: absent; T: Inexact | i32 | i64",
)
op(
    "mm",
    lambda input, mat2: _noting_scalar(matmul(input, mat2)),
    output_elements=lambda input, mat2: _matmul_elements(input, mat2),
    example="f32[3,5], f32[5,4]",
    legal="input: T[..., M, K]; mat2: T[K, N] | T[..., K, N]; T: Inexact | i32 | i64",
)
op(
    "bmm",
    torch.bmm,
    output_elements=_matmul_elements,
    example="f32[2,3,5], f32[2,5,4]",
    legal="x: T[B, M, K]; y: T[B, K, N]; T: Inexact",
)
op("mv", torch.mv, example="f32[3,5], f32[5]", legal="x: T[M, N]; vec: T[N]")
for _name, _function, _example in (
    ("addmm", torch.addmm, "f32[4], f32[3,5], f32[5,4], 0.5, 2.0"),
    ("baddbmm", torch.baddbmm, "f32[2,3,4], f32[2,3,5], f32[2,5,4], 0.5, 2.0"),
):
    op(
        _name,
        partial(_added_product, _function),
        beta=Scalar(-2, 2),
        alpha=Scalar(-2, 2),
        output_elements=_matmul_elements,
        example=_example,
    )
op(
    "linalg.multi_dot",
    lambda x: _noting_scalar(torch.linalg.multi_dot(list(x))),
    output_elements=lambda x: _matmul_elements(x[0], x[-1]),
    example="[f32[3,5], f32[5,4], f32[4,2]]",
    legal="x: [T[A, B] | T[B], T[B, C] | T[B]] | [T[A, B] | T[B], T[B, C], T[C, D] | T[C]]"
    " | [T[A, B], T[B, C], T[C, D], T[D, E]]",
)


def _dot(x: Tensor, y: Tensor) -> Tensor:
    """Paddle also takes a batch of vectors."""
    demand(x.shape == y.shape and x.ndim in (1, 2), "it takes vectors or matrices of one shape")
    return torch.dot(x, y) if x.ndim == 1 else (x[:, None, :] @ y[:, :, None])[:, 0, 0]


def _cross(x: Tensor, y: Tensor, axis: int | None) -> Tensor:
    demand(x.shape == y.shape, "x and y must have one shape")
    if axis in (None, _FIRST_AXIS_OF_THREE):
        axis = x.shape.index(3)
    return torch.linalg.cross(x, y, dim=axis)


def _vecdot(x: Tensor, y: Tensor, axis: int) -> Tensor:
    if x.is_complex():
        differs_from_docs("x is conjugated, as in the array API standard")
    return (x.conj() * y).sum(axis)


op("dot", _dot, example="f32[7], f32[7]; f32[3,5], f32[3,5]", legal="x, y: T[S]; S: shape(1, 2)")
op("vecdot linalg.vecdot", _vecdot, legal="x, y: T[N, ...]")
op(
    "inner",
    lambda x, y: torch.inner(*_promoted(x, y)),
    output_elements=lambda x, y: math.prod(x.shape[:-1]) * math.prod(y.shape[:-1]),
    legal="x: T[shape(0, 2), N]; y: T[shape(0, 2), N]; T: Inexact",
)
op(
    "outer",
    lambda x, y: torch.outer(x.flatten(), y.flatten()),
    output_elements=_all_pairs,
    legal="x, y: T[shape(1, 2)]; T: Inexact | i32 | i64",
)
op(
    "kron",
    lambda x, y: torch.kron(*_promoted(x.contiguous(), y.contiguous())),
    output_elements=_all_pairs,
    legal="x, y: T[shape(0, 3)]",
)
op(
    "cross",
    _cross,
    example="f32[4,3], f32[4,3]; f32[3,3], f32[3,3], -1",
    legal="x, y: T[put(S, axis, 3)]; axis!: axis(S); S: shape(1, 5)"
    " || x, y: T[3, ...]; axis: absent",
)
op(
    "trace",
    lambda x, offset, axis1, axis2: x.diagonal(offset, axis1, axis2).sum(-1, dtype=x.dtype),
    offset=Size(-1, 1),
    axis1=Axis(),
    axis2=Axis(),
    example="f32[3,4,5], 1, -1, 0",
    legal="x: T[shape(2, 5)]; offset: -3..3; axis1!: D[0]; axis2!: D[1]; D: axes(x, 2) | [0, 1]",
)
op(
    "linalg.matrix_transpose matrix_transpose",
    lambda x: x.transpose(-2, -1),
    legal="x: Any[..., M, N]",
)


def einsum(equation: str, operands: list[Tensor]) -> Tensor:
    equation = equation.lower()  # The labels are documented as uncased.
    terms, arrow, result = equation.partition("->")
    labels = list(filter(str.isalpha, result))
    demand(len(set(labels)) == len(labels), "a label stands twice in the result")
    demand("..." in result or not (arrow and "..." in terms), "the result lacks the ellipsis")
    operands = _promoted(*operands)
    if all(operand.numel() for operand in operands):
        return torch.einsum(equation, *operands)
    # The search for the best order divides by the cost, which is zero.
    with torch.backends.opt_einsum.flags(enabled=False):
        return torch.einsum(equation, *operands)


def _einsum_elements(equation: str, operands: list[Slot]) -> int:
    return int(einsum(equation, [torch.empty(x.shape, device="meta") for x in operands]).numel())


_EQUATIONS = {
    "ij,jk->ik": "T[A, B], T[B, C]",
    "bij,bkj->bik": "T[N, A, B], T[N, C, B]",
    "...ij,...jk->...ik": "T[..., A, B], T[..., B, C]",
    "ij,kj": "T[A, B], T[C, B]",
    "i,j->ji": "T[A], T[B]",
    "ij,ij->": "T[A, B], T[A, B]",
    "ij,j->ij": "T[A, B], T[B]",
    "ijk->kj": "T[A, B, C]",
    "...i->...": "T[..., A]",
    "iji->j": "T[A, B, A]",
    "ii->i": "T[A, A]",
    "ij,jk,kl->li": "T[A, B], T[B, C], T[C, D]",
}

op(
    "einsum",
    einsum,
    output_elements=_einsum_elements,
    example='"bij,bkj->bik", f32[2,3,5], f32[2,4,5]; "iji->j", f32[3,2,3]',
    legal=" || ".join(
        f"equation: '{e}'; operands: [{o}]; T: Inexact" for e, o in _EQUATIONS.items()
    ),
)


def _contracted(axes: Any, rank: int) -> tuple[list[int], list[int]]:
    """One list serves both tensors, and the shorter of two is continued by the longer."""
    if isinstance(axes, int):
        demand(axes >= 0, "the number of axes is negative")
        return list(range(rank - axes, rank)), list(range(axes))
    if not axes or isinstance(axes[0], int):
        return list(axes), list(axes)
    first, second = listed(axes[0]), listed(axes[1]) if len(axes) > 1 else []
    return first + second[len(first) :], second + first[len(second) :]


def _matching(first: Sequence[int], second: Sequence[int]) -> list[tuple[int, int]]:
    """Pairs of axes that can be contracted, each axis once: equal extents first, then 1s."""
    pairs: dict[int, int] = {}
    for fits in (lambda a, b: a == b, lambda a, b: 1 in (a, b)):
        for (i, a), (j, b) in product(enumerate(first), enumerate(second)):
            if i not in pairs and j not in pairs.values() and fits(a, b):
                pairs[i] = j
    return list(pairs.items())


class _ContractedAxes(Axis):
    """In tensors: axes along which x and y have the same extent, or one of them has 1."""

    def choose(self, slot: Slot, arguments: Any) -> Any:
        x, y = arguments["x"], arguments["y"]
        if slot.shape[:-1] == (2,) or len(list(slots_in(arguments["axes"]))) == 2:
            # Each tensor has a list of its own.
            sides = np.array(_matching(x.shape, y.shape)[: slot.shape[-1]]).T
            return sides if slot.ndim == 2 else sides[slot.position]
        pairs = enumerate(zip(x.shape, y.shape, strict=False))
        fitting = [axis for axis, (a, b) in pairs if a == b or 1 in (a, b)]
        return np.broadcast_to(fitting[: slot.shape[-1]], slot.shape) if slot.ndim else 0

    def simplify(self, value: Any) -> Any:
        # A tensor of one axis is a list of axes, never a count.
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return value.tolist() if is_tensor_like(value) else value


def _tensordot(x: Tensor, y: Tensor, axes: Any) -> Tensor:
    return torch.tensordot(*_promoted(x, y), dims=_contracted(axes, x.ndim))


def _tensordot_elements(x: Slot, y: Slot, axes: Any) -> int:
    first, second = _contracted(axes, x.ndim)
    summed = [x.shape[axis] for axis in first] + [y.shape[axis] for axis in second]
    return x.size * y.size // math.prod(summed)


op(
    "tensordot",
    _tensordot,
    axes=_ContractedAxes(),
    output_elements=_tensordot_elements,
    example="f32[3,4,5], f32[4,5,2]; f32[3,4,5], f32[4,3,5], [[0,1], [1,0,2]]; "
    "f32[3,4,5], f32[3,4,2], i64[2]; f32[2,3,5], f32[5,3,4], [i64[2], i64[2]]",
    legal="x: T[shape(0, 2), S]; y: T[S, shape(0, 2)]; axes!: rank(S); S: shape(0, 3);"
    " rank(x) and rank(y)"
    " || x: T[shape(1, 4)]; y: T[x[A], shape(0, 2)];"
    " axes!: [A % rank(x), [0, 1, 2, 3][:len(A)]]; A: axes(x)",
)

legal("addmm", "input: T[M, N] if InPlace else T[M | 1, N | 1] | T[N]; x: T[M, K]; y: T[K, N]")
legal(
    "baddbmm",
    "input: T[B, M, N] if InPlace else T[B | 1, M | 1, N | 1]; x: T[B, M, K]; y: T[B, K, N]",
)
