"""PyTorch's operators that need well-conditioned matrices, or whose results are not unique."""

from typing import Any

import numpy as np
import torch

from opdiff._arrays import Array
from opdiff._domains import Axis, Slot
from opdiff._ops.common import Tensor, same
from opdiff._ops.decompositions import eigh_view, svd_view
from opdiff._ops.matrices import noise, symmetrised
from opdiff._ops.torch_domains import each
from opdiff._results import require


def _dominant(slot: Slot, off_diagonal: Array | None = None) -> Array:
    """A graded, dominant diagonal: well conditioned, with distinct eigenvalues."""
    rows, columns = slot.shape[-2:]
    diagonal = np.eye(rows, columns) * (1 + 2 * np.arange(columns) / columns)
    rest = noise(slot) if off_diagonal is None else off_diagonal
    return diagonal + rest / (2 * max(rows, columns))


def _positive_definite(slot: Slot) -> Array:
    return _dominant(slot, symmetrised(noise(slot)))


_SQUARE = "f32[2,4,4]"
_MATRIX = {"input": _dominant, "A": _dominant}
_HERMITIAN = {"input": _positive_definite, "A": _positive_definite}

each("inverse det logdet slogdet pinverse cholesky_inverse", _SQUARE, **_MATRIX)
each(
    "linalg.inv linalg.det linalg.slogdet linalg.pinv linalg.cond linalg.svdvals",
    _SQUARE,
    **_MATRIX,
)
each("matrix_power linalg.matrix_power", f"{_SQUARE}, -2", **_MATRIX)
each("linalg.cholesky linalg.eigvalsh", _SQUARE, **_HERMITIAN)
each(
    "linalg.solve",
    f"{_SQUARE}, f32[2,4,3]",
    A=_dominant,
    signature=lambda A, B, *, left=True, out=None: ...,
)
each("linalg.solve_triangular", f"{_SQUARE}, f32[2,4,3], upper=True", **_MATRIX)
each(
    "cholesky_solve",
    f"f32[2,4,3], {_SQUARE}",
    input2=_dominant,
    signature=lambda input, input2, upper=False, *, out=None: ...,
)


def _eigh_view(result: Any) -> dict[str, Tensor]:
    """A gradient goes through V^H V too, where it must come to nothing."""
    return eigh_view(result) | {"V^H V": result[1].mH @ result[1]}


def _qr_view(result: Any) -> dict[str, Tensor]:
    q, r = result
    require(r.tril(-1) == 0, "R is not upper triangular")
    return {"Q R": q @ r, "Q^H Q": q.mH @ q} if q.ndim > 1 else {"R^H R": r.mH @ r}


each("linalg.eigh", _SQUARE, compare=_eigh_view, **_HERMITIAN)
each("linalg.svd", "f32[2,5,3]", compare=svd_view, **_MATRIX)
each("linalg.qr", "f32[2,5,3]", compare=_qr_view, **_MATRIX)


def _require_pointing(input: Tensor, dim: int, values: Tensor, indices: Tensor) -> None:
    if values.ndim < input.ndim:
        values, indices = values.unsqueeze(dim), indices.unsqueeze(dim)
    require(same(input.gather(dim, indices), values), "an index points at another value")
    ordered = indices.sort(dim).values
    require(ordered.ndim == 0 or ordered.diff(dim=dim) != 0, "an index is repeated")


def _selection_view(
    result: Any, input: Tensor, dim: Any = -1, sorted: bool = True
) -> dict[str, Tensor]:
    """Any of several equal elements may be chosen."""
    if torch.is_tensor(result):
        return {"values": result}
    values, indices = result
    _require_pointing(input, -1 if dim is None else dim, values, indices)
    return {"values": values if sorted else values.sort(dim).values}


def _sort_view(
    result: Any, input: Tensor, dim: int, stable: bool | None = False
) -> dict[str, Tensor]:
    return {**_selection_view(result, input, dim), **({"indices": result[1]} if stable else {})}


def _without_ties(slot: Slot) -> Any:
    """Where the dtype has room. A tie would send the gradient to either element."""
    if not slot.is_inexact or slot.size > 2**22:
        return None
    return (slot.permutation(slot.size) - slot.size // 2) / 2.0 ** (slot.size.bit_length() - 1)


_CHOICE = {"dim": Axis(), "input": _without_ties}

each(
    "topk",
    "f32[3,5], 2; f32[3,5], 2, 0, False, False",
    compare=_selection_view,
    **_CHOICE,
    signature=lambda input, k, dim=-1, largest=True, sorted=True, *, out=None: ...,
)
each(
    "kthvalue",
    "f32[3,5], 2",
    compare=_selection_view,
    **_CHOICE,
    signature=lambda input, k, dim=-1, keepdim=False, *, out=None: ...,
)
each(
    "median nanmedian mode",
    "f32[3,5], 1",
    compare=_selection_view,
    **_CHOICE,
    signature=lambda input, dim=-1, keepdim=False, *, out=None: ...,
)
each(
    "sort",
    "f32[3,5]; f32[3,5], dim=0, stable=True",
    compare=_sort_view,
    **_CHOICE,
    signature=lambda input, dim=-1, descending=False, *, stable=False, out=None: ...,
)


def _shape_only() -> dict[str, Tensor]:
    return {}


each("empty", "[3,5]", compare=_shape_only)
each("empty_like", "f32[3,5]", compare=_shape_only)
each("empty_strided", "[3,5], [5,1]", compare=_shape_only)
each("Tensor.new_empty", "f32[2], [3,5]", compare=_shape_only)
