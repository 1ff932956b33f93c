"""Matrix decompositions. Signs, phases, order and pivots are the subject's to choose."""

from typing import Any

import torch

from opdiff._base.arrays import Array
from opdiff._ops import matrices
from opdiff._ops.common import Tensor, View, covers, demand, no_backward
from opdiff._ops.matrices import full_rank
from opdiff._ops.statements import MATRIX, SQUARE
from opdiff._records.domains import Size, Slot
from opdiff._records.record import op
from opdiff._records.results import UNSPECIFIED, require

_SQUARE = "f32[5,5]"
_DEFAULT_LOW_RANK = 6
_TOO_MANY = "the matrix has fewer than q singular values"


def _gram(columns: Tensor) -> Tensor:
    """Constant, so no gradient goes through it."""
    return (columns.mH @ columns).detach()


op(
    "linalg.cholesky",
    lambda x, upper: torch.linalg.cholesky(x, upper=upper),
    x=matrices.positive_definite,
    example=_SQUARE,
    legal=f"x: {SQUARE}",
)


def eigh_view(result: list[Tensor]) -> View:
    values, vectors = result
    rebuilt = vectors * values[..., None, :] @ vectors.mH
    return {"eigenvalues": values, "V diag(w) V^H": rebuilt, "V^H V": _gram(vectors)}


def _triangle(UPLO: str) -> str:
    demand(UPLO.upper() in ("L", "U"), f"there is no triangle {UPLO!r}")
    return UPLO


def _in_triangle(slot: Slot, UPLO: str) -> Array:
    return matrices.hermitian_in_triangle(slot, UPLO == "U")


op(
    "linalg.eigh",
    lambda x, UPLO: torch.linalg.eigh(x, _triangle(UPLO)),
    x=_in_triangle,
    compare=eigh_view,
    example=f'{_SQUARE}; c128[4,4], "U"',
    legal=f"x: {SQUARE}",
)
op(
    "linalg.eigvalsh",
    lambda x, UPLO: torch.linalg.eigvalsh(x, _triangle(UPLO)),
    x=_in_triangle,
    example=_SQUARE,
    legal=f"x: {SQUARE}",
)


def as_set(result: Tensor) -> View:
    """Each part in order, and a mix of the two that shows whether they are paired rightly.

    Sorting the complex values themselves would let rounding swap a conjugate pair.
    """
    return {
        "sorted real parts of the eigenvalues": result.real.detach().sort().values,
        "sorted imaginary parts of the eigenvalues": result.imag.detach().sort().values,
        "sorted sums of the parts": (result.real + result.imag).detach().sort().values,
        # Symmetric functions have a gradient that no order or tie affects.
        "sum of exp(w)": result.exp().sum(-1),
    }


def eig_view(result: list[Tensor]) -> View:
    values, vectors = result
    rebuilt = torch.linalg.solve(vectors, vectors * values[..., None, :], left=False)
    lengths = torch.linalg.vector_norm(vectors.detach(), dim=-2)
    return {**as_set(values), "V diag(w) V^-1": rebuilt, "lengths of the eigenvectors": lengths}


_GENERAL: dict[str, Any] = {"x": matrices.with_distinct_eigenvalues, "example": _SQUARE}
op("linalg.eig", torch.linalg.eig, compare=eig_view, legal=f"x: {SQUARE}", **_GENERAL)
op(
    "linalg.eigvals",
    torch.linalg.eigvals,
    compare=as_set,
    no_gradient=no_backward("x"),
    legal=f"x: {SQUARE}",
    **_GENERAL,
)


def svd_view(result: list[Tensor]) -> View:
    left, values, right = result
    count = values.shape[-1]
    rebuilt = left[..., :count] * values[..., None, :] @ right[..., :count, :]
    return {
        "singular values": values,
        "U diag(S) V^H": rebuilt,
        "U^H U": _gram(left),
        "V^H V": _gram(right.mH),
    }


def _square_factors(x: Slot) -> int:
    return x.size // min(x.shape[-2:]) * max(x.shape[-2:])


op(
    "linalg.svd",
    lambda x, full_matrices: torch.linalg.svd(x, full_matrices),
    x=full_rank,
    compare=svd_view,
    output_elements=lambda x, full_matrices: _square_factors(x) if full_matrices else x.size,
    example="f32[2,3,5]; f64[5,3], True",
    legal=f"x: {MATRIX}",
)
op("linalg.svdvals", torch.linalg.svdvals, x=full_rank, legal=f"x: {MATRIX}")


def _low_rank(x: Any, q: int | None) -> int:
    return min(_DEFAULT_LOW_RANK, *x.shape[-2:]) if q is None else q


def _svd_lowrank(x: Tensor, q: int | None, niter: int, M: Tensor = None) -> list[Tensor]:
    """Inputs have rank q, so the randomised algorithm must find this exact decomposition."""
    q = _low_rank(x, q)
    demand(niter >= 0 and q >= 0, "q or niter is negative")
    demand(not q > min(x.shape[-2:]) > 0, _TOO_MANY)
    x = x if M is None else x - M
    # Differentiating a full SVD would divide by the singular values that are zero.
    row_space = torch.linalg.svd(x.detach(), full_matrices=False).Vh[..., :q, :]
    basis = torch.linalg.qr(x @ row_space.mH).Q
    left, values, right = torch.linalg.svd(basis.mH @ x, full_matrices=False)
    return [basis @ left, values, right.mH]


def pca_lowrank(x: Tensor, q: int | None, center: bool, niter: int) -> list[Tensor]:
    demand(_low_rank(x, q) <= min(x.shape[-2:]), _TOO_MANY)
    return _svd_lowrank(x, q, niter, x.mean(-2, keepdim=True) if center else None)


def low_rank_view(result: list[Tensor], x: Tensor, niter: int, center: bool = False) -> View:
    left, values, right = result
    view = svd_view([left, values, right.mH])
    if center and values.shape[-1] == x.shape[-2]:
        # Centring makes the last singular value zero, where it has no derivative.
        return {label: tensor.detach() for label, tensor in view.items()}
    if niter == 0:
        # Without an iteration, the vectors' derivatives depend on the random start.
        view["U diag(S) V^H"] = view["U diag(S) V^H"].detach()
    return view


def _seeded(function: Any, positional: list[Any], keywords: dict[str, Any]) -> Any:
    """The start is random, though only the result's rounding and signs depend on it."""
    import paddle

    paddle.seed(0)
    return function(*positional, **keywords)


def principal_components(slot: Slot, q: int | None, center: bool) -> Array:
    return (matrices.centred_of_rank if center else matrices.of_rank)(slot, _low_rank(slot, q))


_LOW_RANK: dict[str, Any] = {
    "q": Size(1, 2),
    "niter": Size(1, 2),
    "invoke": _seeded,
    "compare": low_rank_view,
}
op(
    "linalg.svd_lowrank",
    _svd_lowrank,
    x=lambda slot, q, M: matrices.of_rank(slot, _low_rank(slot, q)) + (M.values if M else 0),
    # Paddle 3.3 crashes in the backward pass of every call that it has kernels for.
    example="f16[9,7], 3",
    legal=f"x: {MATRIX}; q: 1..min(R, N); M: T[x]; nonempty",
    **_LOW_RANK,
)
op(
    "linalg.pca_lowrank",
    pca_lowrank,
    x=principal_components,
    example="f64[4,7], 4",
    legal=f"x: {MATRIX}; q: 1..min(R, N); nonempty",
    **_LOW_RANK,
)


def _qr_view(result: Any, mode: str) -> View:
    q, r = (None, result) if mode == "r" else result
    if q is None or r.shape[-2] > r.shape[-1]:
        # Both frameworks decline to differentiate without Q, or with columns that are not unique.
        q, r = None if q is None else q.detach(), r.detach()
    require(r.tril(-1) == 0, "R is not upper triangular")
    phases = r.diagonal(0, -2, -1).sgn()
    phases = torch.where(phases == 0, 1, phases)
    count = phases.shape[-1]
    view = {"R with a positive diagonal": r[..., :count, :] * phases.conj()[..., None]}
    if q is not None:
        view["Q to match"] = q[..., :count] * phases[..., None, :]
        view |= {"Q R": (q @ r).detach(), "Q^H Q": _gram(q)}
    return view


op(
    "linalg.qr",
    lambda x, mode: torch.linalg.qr(x, mode).R if mode == "r" else torch.linalg.qr(x, mode),
    x=full_rank,
    compare=_qr_view,
    output_elements=lambda x, mode: _square_factors(x) if mode == "complete" else x.size,
    example='f32[2,5,3]; f32[3,5], "complete"',
    legal=f"x: {MATRIX}; T: Inexact",
)


def _are_pivots(pivots: Tensor, x: Tensor) -> bool:
    if not torch.is_tensor(pivots) or pivots.shape != (*x.shape[:-2], min(x.shape[-2:])):
        return False
    return bool(((pivots > torch.arange(pivots.shape[-1])) & (pivots <= x.shape[-2])).all())


def _eliminate(x: Tensor) -> Tensor:
    """Packed LU factors without pivoting, which PyTorch lacks on the CPU."""
    rows, columns = torch.arange(x.shape[-2])[:, None], torch.arange(x.shape[-1])
    for k in range(min(x.shape[-2:])):
        factors = x[..., k : k + 1] / x[..., k : k + 1, k : k + 1]
        updated = torch.where(columns == k, factors, x - factors * x[..., k : k + 1, :])
        x = torch.where((rows > k) & (columns >= k), updated, x)
    return x


def _lu(x: Tensor, pivot: bool, get_infos: bool, observed: Any) -> list[Tensor]:
    packed, pivots, infos = torch.linalg.lu_factor_ex(x)
    if not pivot:
        packed = _eliminate(x)
        pivots = torch.arange(1, pivots.shape[-1] + 1, dtype=pivots.dtype).expand_as(pivots)
    elif observed and _are_pivots(observed[1], x) and (observed[1] != pivots).any():
        # Rounding may break a near tie the other way. The view checks that the choice is legal.
        pivots = observed[1].to(pivots.dtype)
        packed = _eliminate(torch.lu_unpack(packed.detach(), pivots).P.mT @ x)
    return [packed, pivots, infos] if get_infos else [packed, pivots]


def _lu_view(result: list[Tensor], x: Tensor, pivot: bool) -> View:
    packed, pivots, *infos = result
    require(_are_pivots(pivots, x), "a pivot is out of range")
    permutation, lower, upper = torch.lu_unpack(packed.detach(), pivots.int())
    # LAPACK ranks complex pivots by |re| + |im|.
    bound = 1.01 * (2**0.5 if x.is_complex() else 1)
    require(not pivot or ~(lower.abs() > bound), "a pivot is not the largest in its column")
    view = {"factors": packed, "pivots": pivots, "P L U": permutation @ lower @ upper}
    return view | {"infos": infos[0]} if infos else view


def _lu_unpack(x: Tensor, y: Tensor, unpack_ludata: bool, unpack_pivots: bool) -> list[Tensor]:
    covers(not y.is_floating_point(), "only integers are documented for the pivots")
    fits = x.ndim >= 2 and y.shape == (*x.shape[:-2], min(x.shape[-2:]))
    demand(fits or not unpack_pivots, "the pivots do not fit x")
    permutation, *factors = torch.lu_unpack(x, y.int(), unpack_pivots=unpack_pivots)
    return [
        permutation if unpack_pivots else UNSPECIFIED,
        *(factors if unpack_ludata else [UNSPECIFIED] * 2),
    ]


op(
    "linalg.lu",
    _lu,
    x=lambda slot, pivot: full_rank(slot) if pivot else matrices.triangular(slot),
    compare=_lu_view,
    example="f32[2,5,5]; f32[5,3], True, True",
    legal=f"x: {MATRIX}",
)
op(
    "linalg.lu_unpack",
    _lu_unpack,
    y=matrices.Pivots("x"),
    example="f32[2,5,4], i32[2,4]",
    legal=f"x: {MATRIX}; y: i32[..., min(R, N)]",
)
