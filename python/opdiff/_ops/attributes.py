"""What a tensor says of itself, and its values as Python objects."""

from typing import Any

import torch

from opdiff._ops.common import Tensor, covers, demand
from opdiff._ops.editions import since_edition_3
from opdiff._records.domains import Index, Whole
from opdiff._records.record import op

_ALWAYS_LISTED = ("dtype", "shape", "ndim", "numpy", "reshape", "__add__", "__getitem__")


_ONLY_X: dict[str, Any] = {"signature": lambda x: ...}


def item(x: Tensor, args: list[int]) -> Any:
    """One coordinate counts in the flattened tensor."""
    demand(len(args) in (0, 1, x.ndim), "there must be one coordinate, or one for each axis")
    covers(min(args, default=0) >= 0, "no negative coordinate is documented")
    return (x.flatten() if len(args) == 1 else x)[tuple(args)].item()


def listing_facts(function: Any, x: Any) -> list[bool]:
    """The names differ between frameworks, so what must hold of them is compared."""
    names = set(function(x))
    return [names.issuperset(dir(type(x))), *(name in names for name in _ALWAYS_LISTED)]


op("shape", lambda input: torch.tensor(input.shape, dtype=torch.int64))
op("rank", lambda input: torch.tensor(input.ndim, dtype=torch.int32), legal="input: Any[...]")
op("numel", lambda x: torch.tensor(x.numel()))
op(
    "is_empty",
    lambda x: torch.tensor(x.numel() == 0),
    example="f32[3,5]; f32[3,0]",
    legal="x: Any[...]",
)
op("is_complex", lambda x: x.is_complex(), example="f32[3]; c64[3]", legal="x: Any[...]")
op(
    "is_floating_point",
    lambda x: x.is_floating_point(),
    example="f32[3]; i32[3]",
    legal="x: (Number | Bool)[...]",
)
op(
    "is_integer",
    lambda x: not (x.is_floating_point() or x.is_complex() or x.dtype is torch.bool),
    example="f32[3]; i32[3]",
    legal="x: (Number | Bool)[...]",
)
op("tolist", lambda x: x.tolist(), legal="x: (Number | Bool)[...]")
op("Tensor.dim Tensor.ndimension Tensor.ndim", lambda x: x.ndim, legal="x: Any[...]", **_ONLY_X)
since_edition_3("Tensor.shape", lambda x: list(x.shape), legal="x: Any[...]", **_ONLY_X)
op("Tensor.__len__", len, legal="x: Any[N, ...]", **_ONLY_X)
op(
    "Tensor.__nonzero__ Tensor.__bool__",
    bool,
    x=Whole(-1, 1),
    example="b[1,1]",
    legal="x: (Real | Bool)[many(1, 0..5)]",
    **_ONLY_X,
)
op(
    "Tensor.item",
    item,
    signature=lambda x, *args: ...,
    args=Index(lambda x, args: x.size if len(args) == 1 else x.shape),
    example="f32[1,1]; i64[3,5], 7; f32[3,5], 2, 1",
    legal="x: T[many(1, 0..5)]; args: []; T: Number | Bool"
    " || x: T[N, ...]; args: [0..prod(x) - 1] | 0..x - 1; T: Number | Bool; nonempty",
)
op("Tensor.__dir__", lambda x: [True] * (1 + len(_ALWAYS_LISTED)), invoke=listing_facts, **_ONLY_X)
