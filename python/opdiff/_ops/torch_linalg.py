"""PyTorch's linear algebra: well-conditioned matrices, legal pivots, and factors not unique."""

import copy
import math
from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._ops import matrices
from opdiff._ops.common import View
from opdiff._ops.decompositions import as_set, eig_view, eigh_view, svd_view
from opdiff._ops.matrices import Pivots, full_rank, noise, symmetrised, triangular
from opdiff._ops.positions import Positions
from opdiff._ops.torch_common import each, only_results, since_edition_1, underived
from opdiff._records.domains import Slot
from opdiff._records.results import require


def _dominant(slot: Slot, off_diagonal: Array | None = None) -> Array:
    """A graded, dominant diagonal: well conditioned, with distinct eigenvalues."""
    rows, columns = slot.shape[-2:]
    diagonal = np.eye(rows, columns) * (1 + 2 * np.arange(columns) / columns)
    rest = noise(slot) if off_diagonal is None else off_diagonal
    return diagonal + rest / (2 * max(rows, columns))


def _positive_definite(slot: Slot) -> Array:
    return _dominant(slot, symmetrised(noise(slot)))


def _to_invert(slot: Slot, hermitian: bool = False) -> Array:
    return _positive_definite(slot) if hermitian else _dominant(slot)


def _cholesky_factor(slot: Slot, upper: bool = False) -> Array:
    return np.triu(_positive_definite(slot)) if upper else np.tril(_positive_definite(slot))


_SQUARE, _TALL, _SIDES = "f32[2,4,4]", "f32[2,5,3]", "f32[2,4,3]"
_MATRIX: dict[str, Any] = {"input": _dominant, "A": _dominant}
_HERMITIAN: dict[str, Any] = {"input": _positive_definite, "A": _positive_definite}
_DENSE: dict[str, Any] = {"input": full_rank, "A": full_rank}

since_edition_1("inverse det logdet slogdet pinverse", _SQUARE, **_MATRIX)
since_edition_1("cholesky_inverse", _SQUARE, input=_cholesky_factor, formerly={1: _MATRIX})
since_edition_1(
    "linalg.inv linalg.det linalg.slogdet linalg.cond linalg.svdvals", _SQUARE, **_MATRIX
)
since_edition_1(
    "linalg.pinv",
    _SQUARE,
    no_gradient=underived("rcond atol rtol"),
    formerly={1: _MATRIX},
    **dict.fromkeys(_MATRIX, _to_invert),
)
since_edition_1("matrix_power linalg.matrix_power", f"{_SQUARE}, -2", **_MATRIX)
since_edition_1("linalg.cholesky linalg.eigvalsh", _SQUARE, **_HERMITIAN)
since_edition_1(
    "linalg.solve",
    f"{_SQUARE}, {_SIDES}",
    A=_dominant,
    signature=lambda A, B, *, left=True, out=None: ...,
)
since_edition_1("linalg.solve_triangular", f"{_SQUARE}, {_SIDES}, upper=True", **_MATRIX)
since_edition_1(
    "cholesky_solve",
    f"{_SIDES}, {_SQUARE}",
    input2=_cholesky_factor,
    formerly={1: {"input2": _dominant}},
    signature=lambda input, input2, upper=False, *, out=None: ...,
)
each("linalg.inv_ex linalg.polar", _SQUARE, **_DENSE)
each("linalg.solve_ex linalg.lstsq", f"{_SQUARE}, {_SIDES}", **_DENSE)
each("_linalg_det", _SQUARE, invoke=only_results(0), **_DENSE)
each("_linalg_slogdet", _SQUARE, invoke=only_results(0, 1), **_DENSE)
each("_linalg_solve_ex", f"{_SQUARE}, {_SIDES}", invoke=only_results(0, 3), **_DENSE)
each("linalg.cholesky_ex linalg.matrix_sqrth", _SQUARE, input=matrices.positive_definite)
each("triangular_solve", f"{_SIDES}, {_SQUARE}", A=triangular)
each(
    "linalg.matrix_rank",
    f"{_SQUARE}, atol=1.0",
    like="atol_rtol_float",
    input=lambda slot, hermitian: matrices.hermitian(slot) if hermitian else full_rank(slot),
)


def _square_when_flat(slot: Slot, dims: Any = None) -> Array:
    """`dims` are the axes that the operator first moves to the end."""
    moved = [axis % slot.ndim for axis in dims or ()]
    order = [axis for axis in range(slot.ndim) if axis not in moved] + moved
    flat = copy.copy(slot)
    flat.shape = (math.isqrt(slot.size),) * 2
    return (
        full_rank(flat).reshape([slot.shape[axis] for axis in order]).transpose(np.argsort(order))
    )


each("linalg.tensorinv", "f32[2,3,6]", input=_square_when_flat)
each("linalg.tensorsolve", "f32[6,2,3], f32[2,3], (0,)", input=_square_when_flat)


def reflection_scales(slot: Slot, input: Slot) -> Array:
    """Near those of true reflections. Half of that would make one singular."""
    below = np.tril(input.values, -1)[..., : slot.shape[-1]]
    squares = below.real.astype(float) ** 2 + below.imag.astype(float) ** 2
    return np.asarray((1.8 + 0.2 * noise(slot)) / (1 + squares.sum(-2)))


each("linalg.householder_product", f"{_TALL}, f32[2,3]", tau=reflection_scales)
each("orgqr", f"{_TALL}, f32[2,3]", input2=reflection_scales)
each("ormqr", f"{_TALL}, f32[2,3], f32[2,5,2]", input2=reflection_scales)


def _ldl_pivots(slot: Slot) -> Array:
    """A block of two rows has the same negative pivot twice."""
    count = slot.shape[-1]
    pivots = slot.integers(np.arange(count), count) + 1
    first = np.arange(0, count - 1, 3)
    paired = slot.uniform(shape=pivots[..., first].shape) < 0.5
    block = -pivots[..., first + 1]
    for row in (first, first + 1):
        pivots[..., row] = np.where(paired, block, pivots[..., row])
    return pivots


def _with_square_factor(input: Any = None, A: Any = None, LU_data: Any = None) -> float:
    matrix = input or A or LU_data
    return float(matrix.size + matrix.size / matrix.shape[-1] * matrix.shape[-2])


each("linalg.lu_solve", f"{_SQUARE}, i32[2,4], {_SIDES}", LU=triangular, pivots=Pivots("LU"))
each("lu_solve", f"{_SIDES}, {_SQUARE}, i32[2,4]", LU_data=triangular, LU_pivots=Pivots("LU_data"))
each(
    "lu_unpack",
    f"{_TALL}, i32[2,3]",
    LU_pivots=Pivots("LU_data"),
    output_elements=_with_square_factor,
)
each(
    "linalg.ldl_solve",
    f"{_SQUARE}, i32[2,4], {_SIDES}",
    LD=triangular,
    pivots=Positions(_ldl_pivots),
    no_gradient=underived("LD B"),
)


def _lu_view(result: Any, pivot: bool = True) -> View:
    """Rounding may decide between two pivots."""
    permutation, lower, upper = result
    require(lower.triu(1) == 0, "L is not lower triangular")
    require(lower.diagonal(0, -2, -1) == 1, "L has no unit diagonal")
    require(upper.tril(-1) == 0, "U is not upper triangular")
    if not pivot:
        return {"L": lower, "U": upper}
    is_one = permutation == 1
    require(is_one | (permutation == 0), "P is not a permutation")
    require((is_one.sum(-1) == 1) & (is_one.sum(-2) == 1), "P is not a permutation")
    # LAPACK compares complex pivots by the sum of their parts' magnitudes.
    require(~(lower.abs() > (1.42 if lower.is_complex() else 1.001)), "a pivot is not the largest")
    return {"P L U": permutation @ lower @ upper}


def _status(rest: Any) -> View:
    return {"info": rest[0]} if rest else {}


def _packed_lu_view(result: Any, pivot: bool = True) -> View:
    return _lu_view(torch.lu_unpack(*result[:2]), pivot) | _status(result[2:])


def _ldl_view(result: Any, hermitian: bool) -> View:
    factors, pivots, *rest = result
    identity = torch.eye(factors.shape[-1], dtype=factors.dtype).expand(factors.shape)
    inverse = torch.linalg.ldl_solve(factors, pivots, identity, hermitian=hermitian)
    return {"(L D L^T)^-1": inverse} | _status(rest)


each("linalg.lu", _TALL, compare=_lu_view, output_elements=_with_square_factor, **_DENSE)
each(
    "linalg.lu_factor linalg.lu_factor_ex lu _lu_with_info",
    _TALL,
    compare=_packed_lu_view,
    **_DENSE,
)
each(
    "linalg.ldl_factor linalg.ldl_factor_ex",
    _SQUARE,
    input=matrices.hermitian,
    compare=_ldl_view,
    no_gradient=underived("input"),
)


def _eigh_view(result: Any) -> View:
    """A gradient goes through V^H V too, where it must come to nothing."""
    return eigh_view(result) | {"V^H V": result[1].mH @ result[1]}


def _qr_view(result: Any) -> View:
    q, r = result
    require(r.tril(-1) == 0, "R is not upper triangular")
    return {"Q R": q @ r, "Q^H Q": q.mH @ q} if q.ndim > 1 else {"R^H R": r.mH @ r}


def _reflectors_view(result: Any) -> View:
    packed, scales = result
    count = scales.shape[-1]
    q = torch.linalg.householder_product(packed[..., :count], scales)
    return _qr_view((q, packed[..., :count, :].triu()))


def _transposed_svd_view(result: Any, compute_uv: bool) -> View:
    left, values, right = result
    if compute_uv:
        return svd_view([left, values, right.mH])
    return {"U": left.detach(), "singular values": values, "V": right.detach()}


def _svd_elements(
    input: Any = None, A: Any = None, full_matrices: bool = True, some: bool = False
) -> float:
    matrix = input or A
    longer, shorter = max(matrix.shape[-2:]), min(matrix.shape[-2:])
    return float(matrix.size * (1 + (longer / shorter if full_matrices and not some else 1)))


since_edition_1("linalg.eigh", _SQUARE, compare=_eigh_view, **_HERMITIAN)
each(
    "_linalg_eigh",
    _SQUARE,
    A=matrices.hermitian,
    compare=lambda result, compute_v: _eigh_view(result) if compute_v else {"values": result[0]},
)
each("linalg.eig", _SQUARE, input=matrices.with_distinct_eigenvalues, compare=eig_view)
each("linalg.eigvals", _SQUARE, input=matrices.with_distinct_eigenvalues, compare=as_set)
since_edition_1("linalg.svd", _TALL, compare=svd_view, output_elements=_svd_elements, **_MATRIX)
each("svd", _TALL, compare=_transposed_svd_view, output_elements=_svd_elements, **_DENSE)
each(
    "_linalg_svd",
    _TALL,
    compare=lambda result, compute_uv: svd_view(result) if compute_uv else {"values": result[1]},
    output_elements=_svd_elements,
    **_DENSE,
)
since_edition_1(
    "linalg.qr",
    _TALL,
    compare=_qr_view,
    output_elements=lambda input=None, A=None, mode="reduced": (
        _with_square_factor(input, A) if mode == "complete" else 2 * (input or A).size
    ),
    **_MATRIX,
)
each("geqrf", _TALL, compare=_reflectors_view, no_gradient=underived("input"), **_DENSE)
