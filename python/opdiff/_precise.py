"""Runs an element-wise reference on single numbers of arbitrary precision.

A `Precise` stands in for a tensor, and PyTorch hands it the functions that it is passed to. A
reference that uses anything outside the table gives no answer.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import mpmath
import torch

# Enough for the remainder of the largest double by the smallest.
_BITS = 2400


def _remainder(x: Any, y: Any) -> Any:
    return x - y * mpmath.floor(x / y)


_NAMESAKES = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp expm1 log log10 log1p "
    "sqrt erf erfc erfinv floor ceil hypot digamma sigmoid"
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(mpmath, name) for name in _NAMESAKES.split()},
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "pow", "neg", "abs")},
    "truediv": operator.truediv,
    "div": operator.truediv,
    "mod": _remainder,
    "remainder": _remainder,
    "floordiv": lambda x, y: mpmath.floor(x / y),
    "floor_divide": lambda x, y: mpmath.floor(x / y),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "log2": lambda x: mpmath.log(x, 2),
    "lgamma": lambda x: mpmath.loggamma(x).real,
    "sinc": mpmath.sincpi,
    "logaddexp": lambda x, y: mpmath.log(mpmath.exp(x) + mpmath.exp(y)),
    "ldexp": lambda x, y: x * 2**y,
    "i0": lambda x: mpmath.besseli(0, x),
    "i1": lambda x: mpmath.besseli(1, x),
    "i0e": lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)),
    "i1e": lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)),
    "silu": lambda x: x * mpmath.sigmoid(x),
    "gelu": lambda x: x * mpmath.erfc(-x / mpmath.sqrt(2)) / 2,
}
_NO_EFFECT = {"inplace": False, "approximate": "none", "rounding_mode": None, "alpha": 1}


class Precise:
    dtype = torch.float64
    ndim = 1
    shape = (1,)

    def __init__(self, number: Any) -> None:
        self.number = number

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(_NO_EFFECT[name] != value for name, value in (kwargs or {}).items()):
            raise NotImplementedError
        return _apply(function.__name__.removeprefix("special_").strip("_"), *args)

    def is_floating_point(self) -> bool:
        return True

    def is_complex(self) -> bool:
        return False

    def to(self, _: object) -> "Precise":
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in _FUNCTIONS:
            raise AttributeError(name)
        return lambda *others: _apply(name, self, *others)


def _apply(name: str, *operands: Any) -> Precise:
    numbers = [x.number if isinstance(x, Precise) else mpmath.mpf(x) for x in operands]
    return Precise(_FUNCTIONS[name](*numbers))


for _name in ("add", "sub", "mul", "truediv", "pow", "mod", "floordiv", "neg", "abs"):
    setattr(Precise, f"__{_name}__", lambda *operands, name=_name: _apply(name, *operands))
    setattr(Precise, f"__r{_name}__", lambda x, y, name=_name: _apply(name, y, x))


def precise_result(
    reference: Callable[[list[Any]], Any], inputs: Sequence[float], gradient_of: int | None
) -> float | None:
    """The result, or its derivative by one input, rounded to float64."""
    if not all(map(math.isfinite, inputs)):
        return None

    def evaluate(shift: Any) -> Any:
        numbers = [mpmath.mpf(x) + shift * (i == gradient_of) for i, x in enumerate(inputs)]
        return reference([Precise(number) for number in numbers]).number

    try:
        with mpmath.workprec(_BITS):
            step = mpmath.ldexp(1, -_BITS // 2)
            if gradient_of is None:
                return float(evaluate(0))
            return float((evaluate(step) - evaluate(-step)) / (2 * step))
    except Exception:
        # Outside the table, the real domain or mpmath's range: the dispute stands as it is.
        return None
