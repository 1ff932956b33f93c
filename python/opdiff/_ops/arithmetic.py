"""Element-wise arithmetic, and the Python operators whose rules differ from their functions'."""

import math
from functools import partial, reduce
from typing import Any

import torch

from opdiff._ops.common import (
    NONZERO,
    POSITIVE,
    WIDE,
    Tensor,
    demand,
    differs_from_docs,
    exponents,
    floating,
    is_widened,
    no_backward,
    single,
)
from opdiff._ops.promotion import beside, promoted, unpromoted
from opdiff._ops.statements import PAIR, operands
from opdiff._records.domains import Domain, Magnitude, Range, Scalar, Slot, Whole
from opdiff._records.record import Function, legal, op

_STEPS = "the result is a step function of it"
_DIVIDEND = Range(-20, 20)


def _python_operator(name: str, reference: Function, **fields: Any) -> None:
    op(f"Tensor.__{name}__", reference, signature=lambda x, y: None, **fields)
    op(f"Tensor.__r{name}__", reference, signature=lambda y, x: None, **fields)


def _add(x: Any, y: Any, alpha: float = 1) -> Tensor:
    x, y = beside(x, y), beside(y, x)
    return x + y if alpha == 1 else x + alpha * y


def _subtract(x: Any, y: Any, alpha: float = 1) -> Tensor:
    x, y = beside(x, y), beside(y, x)
    # PyTorch refuses to subtract booleans, even from numbers.
    if getattr(x, "dtype", None) is torch.bool or getattr(y, "dtype", None) is torch.bool:
        dtype = torch.result_type(x, y)
        wide = torch.int8 if dtype is torch.bool else dtype
        return (torch.as_tensor(x, dtype=wide) - alpha * torch.as_tensor(y, dtype=wide)).to(dtype)
    x, y = (int(value) if isinstance(value, bool) else value for value in (x, y))
    return x - y if alpha == 1 else x - alpha * y


def _divide(x: Any, y: Any, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is not None:
        return torch.div(*promoted(x, y), rounding_mode=rounding_mode)
    quotient = torch.true_divide(beside(x, y), beside(y, x))
    # No dtype is documented. The quotient of two booleans is 0 or 1, which bool holds.
    is_logical = getattr(x, "dtype", None) is torch.bool and torch.result_type(x, y) is torch.bool
    return quotient.bool() if is_logical else quotient


def _floor_divide(x: Any, y: Any) -> Tensor:
    if torch.is_tensor(x) and torch.is_tensor(y):
        x, y = promoted(x, y)
    return torch.div(x, y, rounding_mode="floor")


def _modulo(x: Any, y: Any) -> Tensor:
    # PyTorch cannot differentiate the remainder of a Python number.
    dividend = x if torch.is_tensor(x) else torch.tensor(x, dtype=torch.result_type(x, y))
    return torch.remainder(dividend, y)


def _add_n(inputs: Any) -> Tensor:
    terms = [inputs] if torch.is_tensor(inputs) else unpromoted(inputs)
    # A scalar may come with or without an axis.
    shapes = {term.shape or (1,) for term in terms}
    demand(len(shapes) == 1, "the inputs must have one shape")
    return reduce(torch.add, terms)


_MIXED = "x, y: Float[~..., N]; alpha: absent; not InPlace"
_POWERS = (
    "x: T[...]; y: -2.0..3.0 | -2..3 if T in Float else 0..3; T: Inexact | i32 | i64"
    " || x, y: T[~...]; T: Inexact | i32 | i64; not InPlace"
)

op(
    "add",
    _add,
    legal=operands("Number | Bool", "alpha: absent if T in Bool else number(T)") + f" || {_MIXED}",
)
op("subtract", _subtract, legal=operands("Number", "alpha: number(T)") + f" || {_MIXED}")
op(
    "multiply",
    lambda x, y: beside(x, y) * beside(y, x),
    legal=operands("Number | Bool") + f" || {_MIXED}",
)
op(
    "divide",
    _divide,
    y=NONZERO,
    legal=operands("Promoted - Bool", "rounding_mode: 'trunc' | 'floor' if T in Real else None"),
)
op(
    "true_divide",
    torch.true_divide,
    other=NONZERO,
    legal="input, other: T[~...]; T: Promoted - Bool",
)
op("add_n", _add_n, example="[f32[3], f32[3]]", legal="inputs: many(T[...], 1..5) | T[...]")
op("remainder", _modulo, x=_DIVIDEND, y=NONZERO, legal=operands("Float | i32 | i64"))
_python_operator("mod", _modulo, x=_DIVIDEND, y=NONZERO)

_FLOORED: dict[str, Any] = {
    "x": _DIVIDEND,
    "y": NONZERO,
    "no_gradient": dict.fromkeys("xy", _STEPS),
}
op("floor_divide", lambda x, y: _floor_divide(*promoted(x, y)), legal=operands("Real"), **_FLOORED)
_python_operator("floordiv", _floor_divide, **_FLOORED)


def _base(y: Any) -> Domain:
    """Negative too, where the exponent is a whole number."""
    if isinstance(y, int | float) and float(y).is_integer():
        return Range(-3, 3) if y >= 0 else NONZERO
    return Range(0.25, 4)


def _pow(x: Tensor, y: Any) -> Tensor:
    # With a Python number, the function keeps the dtype of x where the operator promotes it.
    return torch.pow(x, y) if torch.is_tensor(y) else torch.pow(x, y).to(x.dtype)


op("pow", _pow, x=_base, y=exponents, example="f32[3,5], f32[5]; f32[3,5], 3", legal=_POWERS)
_python_operator("pow", lambda x, y: torch.pow(x, y), x=_base, y=exponents)


def _affine(x: Tensor, scale: Any, bias: Any, bias_after_scale: bool = True) -> Tensor:
    """In the dtype of x. With integers, only the result is truncated."""
    values = x
    if not (x.is_floating_point() or x.is_complex()):
        if scale % 1 or bias % 1:
            values = x.double()
        else:
            scale, bias = int(scale), int(bias)
    return (values * scale + bias if bias_after_scale else (values + bias) * scale).to(x.dtype)


def _increment(x: Tensor, value: Any) -> Tensor:
    demand(x.numel() == 1, "x must have one element")
    return x.copy_(_affine(x, 1, value))


def _scale(
    x: Tensor, scale: Any, bias: float, bias_after_scale: bool, act: str | None = None
) -> Tensor:
    result = _affine(x, single(scale), bias, bias_after_scale)
    if act == "softmax":
        return result.softmax(-1)
    return getattr(torch.nn.functional, act)(result) if act else result


def _clip(x: Tensor, min: Any, max: Any) -> Tensor:
    if min is None and max is None:
        return x.clone()
    is_other_float = x.is_floating_point() and x.dtype is not torch.float32 and not is_widened()
    if is_other_float and float in (type(min), type(max)):
        differs_from_docs("a float bound leaves a float's dtype as it is, not float32")
    return torch.clamp(x, min, max)


def _bound(sign: int, other: Any, slot: Slot) -> Domain:
    """A bound on its own side of the other one."""
    start = 0 if other is None or isinstance(other, Slot) else sign * max(sign * other, 0)
    ends = (0.2, 0.8) if slot.is_inexact else (1, 5)
    return Range(*sorted(start + sign * end for end in ends))


op(
    "scale",
    _scale,
    scale=Scalar(1.5, 4),
    example="f32[3,5], 2.5, 0.5, False",
    legal="x: T[...]; T: Number; scale: number(T) | f32[1] if T in Float else number(T);"
    " bias: number(T);"
    " act: 'tanh' | 'sigmoid' | 'relu' if T in Float and not InPlace else absent",
)
op(
    "clip",
    _clip,
    x=WIDE,
    min=Scalar(lambda max, slot: _bound(-1, max, slot)),
    max=Scalar(lambda min, slot: _bound(1, min, slot)),
    example="f32[3,5], -2.0, 3.0",
    legal="x: T[...]; T: Float | i32 | i64; min: -5.0..0.0 | T[] if T in Float else -5..0;"
    " max: 0.0..5.0 | T[] if T in Float else 0..5",
)
op(
    "increment",
    _increment,
    mutates=["x"],
    example="f32[1], 2.0",
    legal="x: T[many(1, 0..3)]; value: number(T)",
)
op(
    "lerp",
    lambda x, y, weight: x + weight * (y - x),
    example="f32[3,5], f32[5], 0.3",
    formerly={1: {"no_gradient": {"weight": "it was not recorded"}}},
    legal="x, y: T[~...]; weight: T[~...] | -0.5..1.5",
)

op("maximum", lambda x, y: torch.maximum(*promoted(x, y)), legal=PAIR)
op("minimum", lambda x, y: torch.minimum(*promoted(x, y)), legal=PAIR)
op("fmax", lambda x, y: torch.fmax(*promoted(x, y)), legal=PAIR)
op("fmin", lambda x, y: torch.fmin(*promoted(x, y)), legal=PAIR)


def _copysign(x: Tensor, y: Any) -> Tensor:
    y = y if torch.is_tensor(y) else torch.tensor(math.copysign(1, y), dtype=torch.int8)
    if x.is_floating_point():
        return torch.copysign(x, y)
    # The result is documented to have the dtype of x.
    magnitude = x.long().abs()
    return torch.where(torch.signbit(y), -magnitude, magnitude).to(x.dtype)


def _heaviside(x: Tensor, y: Tensor) -> Tensor:
    """PyTorch's has no gradient."""
    if x.dtype is not y.dtype:
        raise TypeError("x and y must have one dtype")
    return torch.where(x == 0, y, (x > 0).to(x.dtype))


def _ldexp(x: Tensor, y: Tensor) -> Tensor:
    is_double = torch.float64 in (x.dtype, y.dtype)
    dtype = torch.float64 if is_double else torch.get_default_dtype()
    return x.to(dtype) * torch.exp2(y.to(dtype))


def _frexp(x: Tensor, observed: Any) -> tuple[Tensor, Tensor]:
    mantissa, whole = torch.frexp(x)
    exponent = whole.to(x.dtype)  # Paddle documents the dtype of x for both.
    if observed and getattr(observed[-1], "shape", None) == x.shape:
        # C leaves the exponent of NaN and infinity unspecified.
        exponent = exponent.where(x.isfinite(), observed[-1].detach().to(x.dtype))
    return mantissa, exponent


def _round(x: Tensor, decimals: int = 0) -> Tensor:
    if x.is_complex():
        return torch.view_as_complex(torch.round(torch.view_as_real(x), decimals=decimals))
    if x.is_floating_point():
        return torch.round(x, decimals=decimals)
    return x.clone() if decimals >= 0 else torch.round(x.double(), decimals=decimals).to(x.dtype)


def _multiples(slot: Slot) -> Any:
    """With a common factor: in int32 their product may overflow, but never the result."""
    return slot.integers(-100, 101) * 1000 if slot.dtype in ("int32", "int64") else Whole(-11, 11)


op("copysign", _copysign, legal="x: T[...]; y: T[~...] | T[...] | number(T); T: Real")
op("heaviside", _heaviside, x=Whole(-2, 2), legal=PAIR)
op("hypot", lambda x, y: torch.hypot(floating(x), floating(y)), legal=PAIR)
op("ldexp", _ldexp, y=WIDE, legal="x: T[~...]; y: i32[~...]")
op("frexp", _frexp, x=Magnitude(0.01, 40), legal="T: f32 | f64")
op("nextafter", torch.nextafter, no_gradient=no_backward("x y"), legal=PAIR)
op("gcd", torch.gcd, example="i32[3,5], i32[5]", legal=PAIR)
op("lcm", torch.lcm, x=_multiples, y=_multiples, example="i64[3,5], i64[5]", legal=PAIR)


def _abs(x: Tensor) -> Tensor:
    if x.is_complex():
        differs_from_docs("a complex number's magnitude is real, not of the dtype of x")
    return x.abs()


def _signed(x: Tensor) -> Tensor:
    demand(x.dtype is not torch.bool, "a boolean has no sign")
    return x


def _to_whole(function: Function, x: Tensor) -> Tensor:
    if not x.is_floating_point():
        differs_from_docs("integers keep their dtype, as float32 would change large ones")
    return function(x)


op("abs", _abs, legal="T: Float | i32 | i64 if InPlace else Inexact | i32 | i64")
op("neg negative", lambda x: -_signed(x), legal="T: Number")
op("positive", lambda x: +_signed(x), legal="T: Number")


def _sign(x: Tensor, observed: Any) -> Tensor:
    sign = torch.sgn(x)
    if x.is_complex():
        # An infinite number still has a direction, where PyTorch gives NaN.
        sign = torch.where(x.isinf(), (1j * x.detach().angle()).exp(), sign)
    if torch.is_tensor(observed) and (observed.shape, observed.dtype) == (x.shape, x.dtype):
        # The sign of NaN is 0 or NaN by convention.
        sign = torch.where(x.isnan() & (observed.isnan() | (observed == 0)), observed, sign)
    return sign


op("sign sgn", _sign)
op("square", torch.square)
op("reciprocal", torch.reciprocal, x=NONZERO)
op("ceil", partial(_to_whole, torch.ceil), x=WIDE)
op("floor", partial(_to_whole, torch.floor), x=WIDE)
op("trunc", torch.trunc, input=WIDE)
op("round", _round, x=Range(-200, 200), legal="decimals: -2..3 if T in Inexact else 0")
op(
    "frac",
    lambda x: x.frac() if x.is_floating_point() else x * 0,
    x=WIDE,
    example="f32[9]; i32[9]",
    legal="T: f32 | f64 | i32 | i64",
)
op(
    "nan_to_num",
    lambda x, nan, posinf, neginf: torch.nan_to_num(x, nan, posinf, neginf),
    legal="nan, posinf, neginf: -9.0..9.0; T: f32 | f64",
)

op("real", torch.real, example="c64[3,5]")
op("imag", torch.imag, example="c64[3,5]")
op("conj", torch.conj_physical, example="c64[3,5]")
op("angle", torch.angle, example="c64[3,5]")
op("complex", torch.complex, legal="real, imag: T[~...]; T: f32 | f64")
# The gradient of torch.polar has the wrong sign for a negative abs, and is 0 for a zero one.
op(
    "polar",
    lambda abs, angle: torch.complex(abs * angle.cos(), abs * angle.sin()),
    abs=POSITIVE,
    angle=WIDE,
    legal="abs, angle: T[~...]; T: f32 | f64",
)

legal("sgn", "T: Inexact - bf16")
legal("Tensor.__mod__ Tensor.__rmod__", operands("Float | i32 | i64"))
legal("Tensor.__floordiv__ Tensor.__rfloordiv__", operands("Real"))
legal("Tensor.__pow__ Tensor.__rpow__", f"{_POWERS} || x: 2 | 0.5 | 3.0; y: Float[...]")
