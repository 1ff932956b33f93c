"""Inverses, determinants, ranks and linear systems."""

from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._ops import matrices
from opdiff._ops.common import Tensor, covers, demand, differs_from_docs, no_backward, only_finite
from opdiff._ops.matrices import full_rank
from opdiff._ops.norms import matrix_norm
from opdiff._ops.promotion import demand_broadcast
from opdiff._ops.statements import MATRIX, SQUARE
from opdiff._records.domains import Range, Scalar, Size, Slot
from opdiff._records.record import op

_SQUARE = "f32[2,5,5]"
_SYSTEM = "f32[2,5,5], f32[2,5,3]"


def _square(x: Tensor) -> Tensor:
    demand(x.ndim >= 2 and x.shape[-2] == x.shape[-1], "the matrix must be square")
    return x


def _slogdet(x: Tensor) -> Tensor:
    return torch.stack([part.to(x.dtype) for part in torch.linalg.slogdet(_square(x))])


def _cond(x: Tensor, p: Any) -> Tensor:
    if p in (None, 2, -2):
        return torch.linalg.cond(x, p) if x.numel() else x.abs().sum((-2, -1))
    # PyTorch's own cannot be differentiated for these orders.
    return matrix_norm(x, p, (-2, -1), False) * matrix_norm(torch.linalg.inv(x), p, (-2, -1), False)


op(
    "linalg.inv inverse",
    lambda x: torch.linalg.inv(_square(x)),
    x=full_rank,
    example=_SQUARE,
    legal=f"x: {SQUARE}",
)
op(
    "linalg.det",
    lambda x: torch.linalg.det(_square(x)),
    x=full_rank,
    example=_SQUARE,
    legal=f"x: {SQUARE}; T: Inexact",
)
op("linalg.slogdet", _slogdet, x=full_rank, example=_SQUARE, legal=f"x: {SQUARE}; T: Inexact")
op(
    "linalg.cond",
    _cond,
    x=full_rank,
    example='f32[3,5]; f32[2,4,4], "fro"',
    legal=f"x: {SQUARE}; p: 'fro' | 'nuc' | 1 | -1 | 2 | -2 | inf | -inf; nonempty"
    f" || x: {MATRIX}; p: 2 | -2; nonempty",
)
op(
    "linalg.matrix_exp",
    torch.linalg.matrix_exp,
    x=full_rank,
    example=_SQUARE,
    legal=f"x: {SQUARE}; T: f32 | f64",
)
op(
    "linalg.matrix_power",
    torch.linalg.matrix_power,
    x=full_rank,
    n=Size(-3, 3),
    example="f32[2,4,4], 3; f32[4,4], -2",
    legal=f"x: {SQUARE}; n: -3..5",
)


def _solve(x: Tensor, y: Tensor, left: bool) -> Tensor:
    demand_broadcast(_square(x).shape[:-2], y.shape[:-2] if y.shape != x.shape[:-1] else ())
    return torch.linalg.solve(x, y, left=left)


def _triangular_solve(
    x: Tensor, y: Tensor, upper: bool, transpose: bool, unitriangular: bool
) -> Tensor:
    demand(_square(x).shape[-1:] == y.shape[-2:-1], "y must have as many rows as x")
    return torch.linalg.solve_triangular(
        x.mT if transpose else x, y, upper=upper != transpose, unitriangular=unitriangular
    )


def _cholesky_factor(slot: Slot, upper: bool) -> Array:
    matrix = matrices.triangular(slot, positive=True)
    return np.triu(matrix) if upper else np.tril(matrix)


def _cholesky_inverse(x: Tensor, upper: bool) -> Tensor:
    """By the documented formula, whose gradient covers the whole of x."""
    _square(x)
    covers(x.ndim == 2, "only one matrix is documented")
    return torch.linalg.inv(x.mT @ x if upper else x @ x.mT)


def _lu_solve(b: Tensor, lu: Tensor, pivots: Tensor, trans: str) -> Tensor:
    demand(trans in ("N", "T", "C"), f"there is no transposition {trans!r}")
    covers(not pivots.is_floating_point(), "only integers are documented for the pivots")
    factors = lu.conj() if trans == "T" else lu
    return torch.linalg.lu_solve(factors, pivots.int(), b, adjoint=trans != "N")


op(
    "linalg.solve",
    _solve,
    x=full_rank,
    example=f"{_SYSTEM}; f32[4,4], f32[3,4], False",
    legal="x: T[~..., N, N]; y: T[~..., [N, K] if left else [K, N]]; N: size(1, 65);"
    " ...: shape(0, 3); y != x[:-1]",
)
op(
    "linalg.triangular_solve",
    _triangular_solve,
    x=matrices.triangular,
    example=f"{_SYSTEM}; {_SYSTEM}, False, True",
    legal="x: T[~..., N, N]; y: T[~..., N, K]; N: size(0, 65)",
)
op(
    "linalg.cholesky_solve",
    lambda x, y, upper: torch.cholesky_solve(x, y.triu() if upper else y.tril(), upper),
    y=_cholesky_factor,
    example="f32[2,5,3], f32[2,5,5]",
    legal="x: T[~..., N, K]; y: T[~..., N, N]; N: size(0, 65)",
)
op(
    "linalg.cholesky_inverse",
    _cholesky_inverse,
    x=_cholesky_factor,
    example="f32[4,4]",
    legal="x: T[N, N]; N: size(0, 65)",
)
op(
    "linalg.lu_solve",
    _lu_solve,
    lu=matrices.triangular,
    pivots=matrices.Pivots("lu"),
    example="f32[4,2], f32[4,4], i32[4]",
    legal="b: T[..., N, K]; lu: T[..., N, N]; pivots: i32[..., N]; N: size(1, 65); nonempty",
)


def _lstsq(x: Tensor, y: Tensor, rcond: float | None, driver: str | None) -> list[Tensor]:
    covers(x.ndim == y.ndim >= 2, "only matrices in batches of one rank are documented")
    if driver in (None, "gelsy") and x.shape[-2] > x.shape[-1]:
        differs_from_docs("gelsy gives no residuals, as in LAPACK, SciPy and PyTorch")
    solution, residuals, rank, values = torch.linalg.lstsq(x, y, rcond, driver=driver or "gelsy")
    # Paddle's ranks are LAPACK's 32-bit integers.
    return [solution, residuals, rank if driver == "gels" else rank.int(), values]


op(
    "linalg.lstsq",
    _lstsq,
    x=full_rank,
    rcond=Scalar(1e-6, 1e-3),
    no_gradient=no_backward("x y"),
    example='f32[6,3], f32[6,2], None, "gelsd"; f32[2,3,5], f32[2,3,2]',
    legal=f"x: {MATRIX}; y: T[..., R, K]; driver: 'gels' | 'gelsy' | 'gelsd' | 'gelss';"
    " T: f32 | f64; nonempty",
)


def _number(value: Any) -> Any:
    """The least value of a tolerance, or 0 if it is not given."""
    return np.min(value.values) if isinstance(value, Slot) else value or 0.0


def _deficient(slot: Slot, hermitian: bool, tol: Any, atol: Any, rtol: Any) -> Array:
    threshold = max(_number(tol), _number(atol), _number(rtol))
    # Under the default tolerance, rounding would decide the rank of a singular matrix. Rows of
    # exact zeros leave no doubt.
    if threshold > 1e-4:
        return matrices.with_rank_below(slot, threshold, hermitian)
    matrix = matrices.positive_definite(slot) if hermitian else full_rank(slot)
    count = min(slot.shape[-2:])
    kept = slot.integers(1, count + 1, (*slot.shape[:-2], 1, 1))
    rows, columns = np.indices(slot.shape[-2:])
    if hermitian:
        return np.where(np.maximum(rows, columns) < kept, matrix, 0)
    return np.where((rows if slot.shape[-2] == count else columns) < kept, matrix, 0)


def _matrix_rank(x: Tensor, tol: Any, hermitian: bool, atol: Any, rtol: Any) -> Tensor:
    demand(tol is None or (atol is None and rtol is None), "tol excludes atol and rtol")
    if tol is not None:
        atol, rtol = tol, 0.0
    only_finite(atol=atol, rtol=rtol)
    atol, rtol = (t if t is None else torch.as_tensor(t, dtype=torch.float64) for t in (atol, rtol))
    return torch.linalg.matrix_rank(x, atol=atol, rtol=rtol, hermitian=hermitian)


_TOLERANCE = Range(0.05, 0.2)
op(
    "linalg.matrix_rank",
    _matrix_rank,
    x=_deficient,
    tol=_TOLERANCE,
    atol=_TOLERANCE,
    rtol=_TOLERANCE,
    example="f32[6,4,5]; f32[6,4,4], hermitian=True, atol=0.1",
    legal="x: T[..., N if hermitian else R, N]; R, N: size(0, 65); tol: 0.05..0.2;"
    " atol, rtol: absent if tol else 0.05..0.2",
)


def _invertible_above(slot: Slot, rcond: float, hermitian: bool) -> Array:
    if rcond > 1e-4:
        return matrices.with_rank_below(slot, rcond, hermitian)
    return matrices.hermitian(slot) if hermitian else full_rank(slot)


def _pinv(x: Tensor, rcond: float, hermitian: bool) -> Tensor:
    """PyTorch's own gradient assumes that the singular values it drops are zero."""
    if x.numel() == 0:
        return x.mT
    if hermitian:
        values, left = torch.linalg.eigh(x)
        right = left.mH
    else:
        left, values, right = torch.linalg.svd(x, full_matrices=False)
    kept = values.abs() > rcond * values.abs().amax(-1, keepdim=True)
    reciprocals = kept / torch.where(kept, values, 1)
    return right.mH * reciprocals[..., None, :] @ left.mH


op(
    "linalg.pinv",
    _pinv,
    x=_invertible_above,
    rcond=Scalar(0.01, 0.1),
    example="f32[2,3,5]; f64[4,4], 0.1, True",
    legal="x: T[..., N if hermitian else R, N]; R, N: size(0, 65)",
)
