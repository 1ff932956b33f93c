"""Element-wise arithmetic, and the Python operators whose rules differ from their functions'."""

import functools
from typing import Any

import torch

from opdiff._domains import Domain, Magnitude, Range, Scalar, Slot, Whole
from opdiff._ops.common import NONZERO, POSITIVE, WIDE, Tensor, floating, single
from opdiff._ops.promotion import beside, like, promoted
from opdiff._records import Function, op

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
        return torch.div(*promoted(x, y), rounding_mode=rounding_mode).detach()
    quotient = torch.true_divide(beside(x, y), beside(y, x))
    # Paddle's division promotes integers, but not a pair of booleans.
    is_logical = getattr(x, "dtype", None) is torch.bool and torch.result_type(x, y) is torch.bool
    return quotient.bool() if is_logical else quotient


def _floor_divide(x: Any, y: Any) -> Tensor:
    if torch.is_tensor(x) and torch.is_tensor(y):
        x, y = promoted(x, y)
    return torch.floor_divide(x, y).detach()


def _modulo(x: Any, y: Any) -> Tensor:
    # PyTorch cannot differentiate the remainder of a Python number.
    dividend = x if torch.is_tensor(x) else torch.tensor(x, dtype=torch.result_type(x, y))
    return torch.remainder(dividend, y)


def _add_n(inputs: Any) -> Tensor:
    terms = [inputs] if torch.is_tensor(inputs) else inputs
    if len({term.dtype for term in terms}) != 1:
        raise TypeError("the inputs must have one dtype")
    return functools.reduce(torch.add, terms)


op("add", _add)
op("subtract", _subtract)
op("multiply", lambda x, y: beside(x, y) * beside(y, x))
op("divide", _divide, y=NONZERO)
op("true_divide", torch.true_divide, other=NONZERO)
op("add_n", _add_n, example="[f32[3], f32[3]]")
op("remainder", lambda x, y: torch.remainder(x, like(x, y)), x=_DIVIDEND, y=NONZERO)
_python_operator("mod", _modulo, x=_DIVIDEND, y=NONZERO)

_FLOORED: dict[str, Any] = {
    "x": _DIVIDEND,
    "y": NONZERO,
    "no_gradient": dict.fromkeys("xy", _STEPS),
}
op("floor_divide", lambda x, y: _floor_divide(*promoted(x, y)), **_FLOORED)
_python_operator("floordiv", _floor_divide, **_FLOORED)


def _base(y: Any) -> Domain:
    """Negative too, where the exponent is a whole number."""
    if isinstance(y, int | float) and float(y).is_integer():
        return Range(-3, 3) if y >= 0 else NONZERO
    return Range(0.25, 4)


def _exponent(slot: Slot) -> Domain:
    return Range(-3, 3) if slot.is_inexact else Whole(0, 3)


def _pow(x: Tensor, y: Any) -> Tensor:
    # With a Python number, the function keeps the dtype of x where the operator promotes it.
    return torch.pow(x, y) if torch.is_tensor(y) else torch.pow(x, y).to(x.dtype)


op("pow", _pow, x=_base, y=_exponent, example="f32[3,5], f32[5]; f32[3,5], 3")
_python_operator("pow", lambda x, y: torch.pow(x, y), x=_base, y=_exponent)


def _scale(
    x: Tensor, scale: Any, bias: float, bias_after_scale: bool, act: str | None = None
) -> Tensor:
    scale = single(scale)
    if not (x.is_floating_point() or x.is_complex()):
        # The kernel computes in the dtype of x.
        scale, bias = int(scale), int(bias)
    result = (x * scale + bias if bias_after_scale else (x + bias) * scale).to(x.dtype)
    if act == "softmax":
        return result.softmax(-1)
    return getattr(torch.nn.functional, act)(result) if act else result


def _clip(x: Tensor, min: Any, max: Any) -> Tensor:
    if min is None and max is None:
        return x.clone()
    if min is not None and max is not None and min > max:
        raise ValueError("min is above max")
    return torch.clamp(x, min, max)


def _bound(sign: int, other: Any, slot: Slot) -> Domain:
    """A bound on its own side of the other one."""
    start = 0 if other is None or isinstance(other, Slot) else sign * max(sign * other, 0)
    ends = (0.2, 0.8) if slot.is_inexact else (1, 5)
    return Range(*sorted(start + sign * end for end in ends))


op("scale", _scale, scale=Scalar(1.5, 4), example="f32[3,5], 2.5, 0.5, False")
op(
    "clip",
    _clip,
    x=WIDE,
    min=Scalar(lambda max, slot: _bound(-1, max, slot)),
    max=Scalar(lambda min, slot: _bound(1, min, slot)),
    example="f32[3,5], -2.0, 3.0",
)
op("increment", lambda x, value: x.add_(like(x, value)), mutates=["x"], example="f32[1], 2.0")
op(
    "lerp",
    lambda x, y, weight: x + weight * (y - x),
    no_gradient={"weight": "Paddle's lerp_grad has outputs for x and y only"},
)

op("maximum", lambda x, y: torch.maximum(*promoted(x, y)))
op("minimum", lambda x, y: torch.minimum(*promoted(x, y)))
op("fmax", lambda x, y: torch.fmax(*promoted(x, y)))
op("fmin", lambda x, y: torch.fmin(*promoted(x, y)))


def _copysign(x: Tensor, y: Any) -> Tensor:
    y = like(x, y)
    if x.is_floating_point():
        return torch.copysign(x, y)
    # Integers keep their dtype in Paddle.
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


op("copysign", _copysign)
op("heaviside", _heaviside, x=Whole(-2, 2))
op("hypot", lambda x, y: torch.hypot(floating(x), floating(y)))
op("ldexp", _ldexp, y=WIDE)
op("frexp", _frexp, x=Magnitude(0.01, 40))
op("nextafter", lambda x, y: torch.nextafter(x, y).detach())
op("gcd", torch.gcd, example="i32[3,5], i32[5]")
op("lcm", torch.lcm, x=_multiples, y=_multiples, example="i64[3,5], i64[5]")

op("abs", torch.abs)
op("neg negative", torch.neg)
op("positive", torch.positive)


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
op("ceil", torch.ceil, x=WIDE)
op("floor", torch.floor, x=WIDE)
op("trunc", torch.trunc, input=WIDE)
op("round", _round, x=Range(-200, 200))
op("frac", lambda x: x.frac() if x.is_floating_point() else x * 0, x=WIDE, example="f32[9]; i32[9]")
op("nan_to_num", lambda x, nan, posinf, neginf: torch.nan_to_num(x, nan, posinf, neginf))

op("real", torch.real, example="c64[3,5]")
op("imag", torch.imag, example="c64[3,5]")
op("conj", torch.conj_physical, example="c64[3,5]")
op("angle", torch.angle, example="c64[3,5]")
op("complex", torch.complex)
# The gradient of torch.polar has the wrong sign for a negative abs, and is 0 for a zero one.
op(
    "polar",
    lambda abs, angle: torch.complex(abs * angle.cos(), abs * angle.sin()),
    abs=POSITIVE,
    angle=WIDE,
)
