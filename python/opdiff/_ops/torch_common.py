"""What the records of PyTorch's operators share.

They have no reference: it is the same call, in float64 and on the exact operators. A method, an
in-place form and an ATen operator borrow their function's record. An ATen overload keeps its
schema's names for its parameters, so a record's functions take those too where they differ.
"""

from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from opdiff._base.arrays import Array
from opdiff._base.namespaces import look_up
from opdiff._frameworks.torch.aten import SignatureOf
from opdiff._records.domains import Axis, Slot
from opdiff._records.record import full_name, legal, op

ONE, TWO = "f32[3,5]", "f32[3,5], f32[3,5]"
DIM = Axis()


def each(names: str, example: str | None = None, like: str = "", **fields: Any) -> None:
    """A record for each name, since the functions' parameters differ.

    `aten.NAME` is an operator that has no function. Python cannot see a built-in's parameters, so
    they are those of its ATen operator, or of that operator's overload `like`.
    """
    for name in names.split():
        home, _, member = name.rpartition(".")
        api = full_name(f"torch.ops.{name}" if home == "aten" else f"torch.{name}")
        operator = f"{home}_{member}" if home in ("fft", "linalg", "special") else member
        defaults: dict[str, Any] = {}
        if home == "aten" or not isinstance(look_up(api), FunctionType):
            defaults["signature"] = SignatureOf(f"{operator}.{like}" if like else operator)
        # Otherwise ATen's name without an overload would stand for the first, or have no record.
        if home != "aten" and (home == "Tensor" or like or "signature" in fields):
            api += f" torch.ops.aten.{operator}"
        since_edition_2(api, example=example, **defaults | fields)


def since_edition_1(names: str, example: str | None = None, **fields: Any) -> None:
    """The same for names that the oldest recordings had a record for, with its parameters."""
    for name in names.split():
        op(f"torch.{name}", example=example, **fields)


since_edition_2 = partial(op, formerly={1: None})
"""`op`, for names that the oldest recordings had no record for."""


def legal_calls(statements: Mapping[str, str]) -> None:
    """`legal` for each row, whose names leave out `torch.`."""
    for names, statement in statements.items():
        legal(" ".join(f"torch.{name}" for name in names.split()), statement)


def forms(shared: str, *own: str) -> str:
    """A statement whose forms have some clauses in common."""
    return " || ".join(f"{shared}; {clauses}" for clauses in own)


USUAL = "T: Number | Bool"
"""The dtypes that have arithmetic. Operators that only move elements take `Any`."""


def underived(parameters: str) -> dict[str, str]:
    return dict.fromkeys(parameters.split(), "PyTorch has no derivative for it")


def only_results(*places: int) -> Callable[..., Any]:
    """A record's `invoke`, where the other results are workspaces for the backward pass.

    These may be partly unwritten, and even their shapes depend on the dtype, layout and device.
    """

    def invoke(function: Any, positional: list[Any], keywords: dict[str, Any]) -> list[Any]:
        results = function(*positional, **keywords)
        return [results[place] for place in places]

    return invoke


def without_ties(slot: Slot) -> Any:
    """Where the dtype has room. A tie would send the gradient to either element."""
    if not slot.is_inexact or slot.size > 2**22 or slot.fill == "free":
        return None
    return (slot.permutation(slot.size) - slot.size // 2) / 2.0 ** (slot.size.bit_length() - 1)


def cuts(slot: Slot, total: int, count: int) -> Array:
    """Ascending rows of `count` offsets from 0 to `total`. A segment between two may be empty."""
    offsets = np.sort(slot.integers(0, total + 1, (*slot.shape[:-1], count)))
    offsets[..., -1] = total
    offsets[..., 0] = 0
    return offsets
