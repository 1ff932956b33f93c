"""Comparisons, predicates, and logical and bitwise operators."""

import operator
from functools import partial
from typing import Any

import torch

from opdiff._base.arrays import Array
from opdiff._ops.common import Tensor, covers
from opdiff._ops.promotion import demand_broadcast
from opdiff._ops.statements import PAIR, operands
from opdiff._records.domains import Domain, Scalar, Slot, Whole
from opdiff._records.record import Function, legal, op

# Few enough values that equal pairs and zeros are common.
_FEW = Whole(-3, 3)
_INTEGERS = "i32[3,5], i32[5]"


def _ordered(compare: Function, x: Tensor, y: Any) -> Tensor:
    if not torch.result_type(x, y).is_complex:
        return compare(x, y)
    # Complex operands are documented, and NumPy orders them by real part first.
    x, y = (torch.as_tensor(value, dtype=torch.complex128) for value in (x, y))
    ordered = torch.where(x.real == y.real, compare(x.imag, y.imag), compare(x.real, y.real))
    return ordered & ~x.isnan() & ~y.isnan()


_ORDERED = operands("Real | Bool")
_BITWISE = f"{PAIR}; not Reflected || x: number(T); y: T[...]; Reflected"

op("equal", operator.eq, x=_FEW, y=_FEW, legal=operands("Number | Bool"))
op("not_equal", operator.ne, x=_FEW, y=_FEW, legal=operands("Number | Bool"))
op("less_than less", partial(_ordered, torch.lt), x=_FEW, y=_FEW, legal=_ORDERED)
op("less_equal", partial(_ordered, torch.le), x=_FEW, y=_FEW, legal=_ORDERED)
op("greater_than", partial(_ordered, torch.gt), x=_FEW, y=_FEW, legal=_ORDERED)
op("greater_equal", partial(_ordered, torch.ge), x=_FEW, y=_FEW, legal=_ORDERED)


def _copy_of_x(x: Slot, slot: Slot, changed: float, step: Any) -> Array | None:
    """The values of x, of which about the share `changed` are moved by `step`."""
    if x.shape != slot.shape or x.dtype != slot.dtype or x.dtype == "bfloat16":
        return None
    values: Array = x.values + step * (slot.uniform() < changed)
    return values


def _often_equal(x: Slot, slot: Slot) -> Array | None:
    """So that about half of all calls find the whole tensors equal."""
    return _copy_of_x(x, slot, 0.7 / max(slot.size, 1), 1)


def _near(x: Slot, rtol: Any, atol: Any, slot: Slot) -> Array | None:
    """Well inside the tolerance or well outside it, so that rounding decides nothing."""
    if isinstance(rtol, Slot) or isinstance(atol, Slot) or x.dtype == "bfloat16":
        return None
    if x.shape != slot.shape:
        return None
    factor = 0.3 + 3 * (slot.uniform() < 0.5)
    return _copy_of_x(x, slot, 0.7, factor * (atol + rtol * abs(x.values)))


def _isclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    demand_broadcast(x.shape, y.shape)
    # Rounding the difference or the bound must not decide.
    wide = torch.complex128 if x.is_complex() else torch.float64
    x, y = x.to(wide), y.to(wide)
    if min(rtol, atol) >= 0:
        return torch.isclose(x, y, rtol, atol, equal_nan)
    # PyTorch refuses a negative tolerance.
    within = (x - y).abs() <= atol + rtol * y.abs()
    return torch.isclose(x, y, 0, 0, equal_nan) | (within & x.isfinite() & y.isfinite())


def _allclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    return _isclose(x, y, rtol, atol, equal_nan).all()


_TOLERANCE = Scalar(0.01, 0.5)
op("equal_all", lambda x, y: torch.tensor(torch.equal(x, y)), y=_often_equal, legal="x, y: T[...]")
op("isclose", _isclose, y=_near, rtol=_TOLERANCE, atol=_TOLERANCE, legal="x, y: T[...]")
op("allclose", _allclose, y=_often_equal, rtol=_TOLERANCE, atol=_TOLERANCE, legal="x, y: T[...]")

for _name in ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "signbit"):
    op(_name, getattr(torch, _name))
op("isreal", torch.isreal, x=_FEW, example="c64[3,5]", legal="x: (Number | Bool)[...]")


def _members(x: Slot, test_x: Slot, assume_unique: bool, slot: Slot) -> Domain | Array:
    if assume_unique:
        return slot.permutation(x.size + test_x.size)[: slot.size]
    return Whole(-test_x.size, test_x.size)


op(
    "isin",
    lambda x, test_x, assume_unique, invert: torch.isin(x, test_x, invert=invert),
    x=_members,
    test_x=_members,
    legal="x: T[...]; test_x: T[shape(0, 3)]; not assume_unique or T in (Real - f16 - bf16)",
)

for _name in ("logical_and", "logical_or", "logical_xor"):
    op(_name, getattr(torch, _name), x=Whole(-1, 1), y=Whole(-1, 1))
op("logical_not", torch.logical_not, x=Whole(-1, 1), legal="T: Number - u8 | Bool")


def _bitwise(combine: Function, x: Any, y: Any) -> Tensor:
    covers(torch.is_tensor(y), "only a tensor is documented for y")
    return combine(x, y)


op("bitwise_and", partial(_bitwise, operator.and_), example=_INTEGERS, legal=_BITWISE)
op("bitwise_or", partial(_bitwise, operator.or_), example=_INTEGERS, legal=_BITWISE)
op("bitwise_xor", partial(_bitwise, operator.xor), example=_INTEGERS, legal=_BITWISE)
op("bitwise_not bitwise_invert", torch.bitwise_not, example="i32[3,5]")


def _right_shift(x: Any, y: Any, is_arithmetic: bool = True) -> Tensor:
    shifted = x >> y
    if is_arithmetic or not shifted.dtype.is_signed:
        return shifted
    # Clear the copies of the sign bit.
    sign_bit = torch.full_like(shifted, torch.iinfo(shifted.dtype).min)
    kept = shifted & ~((sign_bit >> y) << 1)
    return torch.where(torch.as_tensor((y < 0) | (y >= 8 * shifted.itemsize)), 0, kept)


_SHIFT = Whole(0, 7)
op(
    "bitwise_left_shift",
    lambda x, y, is_arithmetic=True: x << y,
    y=_SHIFT,
    example=_INTEGERS,
    legal=PAIR,
)
op(
    "bitwise_right_shift",
    _right_shift,
    y=_SHIFT,
    example=f"{_INTEGERS}; {_INTEGERS}, False",
    legal=PAIR,
)

legal("logical_and logical_or logical_xor", f"{PAIR}; T: Number - u8 | Bool")
