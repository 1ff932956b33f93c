"""What values an argument's tensors get, and the role that the argument plays.

A record gives each parameter a `Domain`, or a function of the call's arguments that returns one
or returns the values themselves. In such a function, tensors are `Slot`s.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from opdiff import _native
from opdiff._base.arrays import Array, from_capsule

Recipe = tuple[float, float, bool, bool]
"""low, high, either_sign, whole: src/inputs/recipe.h."""

_INEXACT = ("float", "bfloat", "complex")


class Slot:
    """A tensor argument whose values are still to be chosen.

    Draws come from opdiff's generator, so they are the same on every machine. Values computed
    from them must be too: avoid BLAS and LAPACK (`@`, `np.linalg`), whose rounding varies.
    """

    def __init__(self, spec: _native.TensorSpec, key: int, choose: "Callable[[Slot], Any]") -> None:
        self.shape = tuple(spec.shape)
        self.dtype = spec.dtype
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.is_complex = self.dtype.startswith("complex")
        self.is_inexact = self.dtype.startswith(_INEXACT)
        self.parameter = ""
        self.position = 0  # among the tensors of its parameter
        self.fill = ""  # or what a fill of edge values asks for: see docs/operators.md
        self._range = spec.range
        self._key = key
        self._draws = 0
        self._choose = choose

    def uniform(self, low: Any = 0.0, high: Any = 1.0, shape: Sequence[int] | None = None) -> Array:
        """float64 values in [low, high), of the slot's shape by default. Bounds may be arrays."""
        shape = self.shape if shape is None else tuple(shape)
        self._draws += 1
        key = _native.derive_key(self._key, "draw", self._draws)
        capsule = _native.draw("float64", math.prod(shape), 0, 1 - 2**-40, False, False, key)
        return np.asarray(low + from_capsule(capsule).reshape(shape) * np.subtract(high, low))

    def integers(self, low: Any, high: Any, shape: Sequence[int] | None = None) -> Array:
        """int64 values in [low, high)."""
        steps = np.floor(self.uniform(0, np.subtract(high, low), shape)).astype(np.int64)
        return np.asarray(low + steps)

    def indices(self, low: Any, high: Any) -> Array:
        """`integers` that may repeat, as three in four do under that fill."""
        values = self.integers(low, high)
        if self.fill != "repeats":
            return values
        rows = values.reshape(-1, np.size(high))
        return np.where(np.arange(len(rows))[:, None] % 4 == 3, rows, rows[0]).reshape(self.shape)

    def permutation(self, count: int) -> Array:
        return np.argsort(self.uniform(shape=(count,)), kind="stable")

    @cached_property
    def choice(self) -> "Recipe | Array | None":
        chosen = Range(*self._range) if self._range else self._choose(self)
        if chosen is None or isinstance(chosen, Range):
            return None if chosen is None else chosen.recipe
        values = np.asarray(chosen)
        if values.size == self.size:
            values = values.reshape(self.shape)
        if self.dtype == "bool" or not self.is_inexact:
            return np.broadcast_to(values, self.shape).astype(self.dtype)
        wide = np.complex128 if self.is_complex else np.float64
        return np.broadcast_to(values, self.shape).astype(wide)

    @cached_property
    def values(self) -> Array:
        """What the tensor will hold, for a domain that depends on another argument's values."""
        if isinstance(self.choice, np.ndarray):
            return self.choice
        bound = 1 if self.is_inexact else 100
        recipe: Recipe = self.choice or (-bound, bound, False, False)
        capsule = _native.draw(self.dtype, self.size, *recipe, self._key)
        return from_capsule(capsule).reshape(self.shape)

    def tolist(self) -> Any:
        return self.values.tolist()

    def item(self) -> Any:
        return self.values.item()


def is_tensor_like(value: object) -> bool:
    return hasattr(value, "tolist")


def slots_in(value: object) -> Iterator[Slot]:
    if isinstance(value, Slot):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from slots_in(item)
    elif isinstance(value, slice):
        yield from slots_in((value.start, value.stop, value.step))


def plain(value: Any) -> Any:
    """With Python numbers for tensors: a list for a vector, one number for a list's item."""
    if isinstance(value, list | tuple):
        items = (plain(item) for item in value)
        pairs = zip(value, items, strict=True)
        return [single(new) if is_tensor_like(old) else new for old, new in pairs]
    return value.tolist() if is_tensor_like(value) else value


def single(value: Any) -> Any:
    """The item of a one-item list; anything else as it is."""
    while isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    return value


class Arguments(Protocol):
    """A call's arguments by parameter name, with slots for tensors."""

    def __getitem__(self, name: str) -> Any: ...
    def first_tensor(self) -> Slot | None: ...
    def apply(self, function: Callable[..., Any], slot: Slot | None) -> Any: ...


class Domain:
    role = "value"
    """"value" for data. An "index", "axis", "size" or "scalar" says what to compute, so it has no
    gradient and must stay legal whatever the data."""

    recipe: Recipe | None = None

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        """A `Range`, the values, or None for the dtype's default."""
        return self

    def limits(self, slot: Slot | None, arguments: Arguments) -> tuple[Any, Any] | None:
        """The least and the greatest value that the operator may accept, if it has such limits."""
        return None

    def element_in_use(self, slot: Slot, arguments: Arguments) -> int:
        """One that the operator reads, and to which `limits` apply."""
        return slot.size - 1

    def simplify(self, value: Any) -> Any:
        """The argument as references and other domains see it."""
        return value

    def as_formula(self) -> str:
        """For the generator: the bare numbers that it allows, or for an axis the rank."""
        if self.recipe is None or not all(map(math.isfinite, self.recipe[:2])):
            return ""
        kind = int if self.recipe[3] else float
        span = f"{kind(self.recipe[0])}..{kind(self.recipe[1])}"
        return f"(1 | -1) * ({span})" if self.recipe[2] else span


class Range(Domain):
    """Uniform in [low, high], cut to what the dtype holds."""

    def __init__(self, low: float, high: float) -> None:
        self.recipe = (low, high, False, False)


class Magnitude(Range):
    """Either sign, with a magnitude in [low, high]: away from zero."""

    def __init__(self, low: float, high: float) -> None:
        self.recipe = (low, high, True, False)


class Whole(Range):
    """Whole numbers in [low, high], even in a floating-point dtype."""

    def __init__(self, low: int, high: int) -> None:
        self.recipe = (low, high, False, True)


class Constant(Range):
    def __init__(self, value: float) -> None:
        self.recipe = (value, value, False, False)


class Computed(Domain):
    """A function of the arguments that it names, and of `slot`, the tensor being filled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        chosen = arguments.apply(self._function, slot)
        return chosen.choose(slot, arguments) if isinstance(chosen, Domain) else chosen


class _Attribute(Domain):
    """A setting that may come as a tensor. References get Python numbers."""

    def __init__(self, low: float | Callable[..., Any], high: float | None, whole: bool) -> None:
        if callable(low):
            self._source: Domain = Computed(low)
        else:
            high = low if high is None else high
            self._source = Whole(int(low), int(high)) if whole else Range(low, high)
        self.recipe = self._source.recipe

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        return self._source.choose(slot, arguments)


class Size(_Attribute):
    """Extents or counts: small whole numbers, or what a function of the arguments gives."""

    role = "size"

    def __init__(self, low: int | Callable[..., Any] = 1, high: int = 5) -> None:
        super().__init__(low, high, whole=True)

    def simplify(self, value: Any) -> Any:
        return plain(value)


class Scalar(_Attribute):
    """One number, such as a scale or a bound: in [low, high], or what a function gives."""

    role = "scalar"

    def __init__(self, low: float | Callable[..., Any], high: float | None = None) -> None:
        super().__init__(low, high, whole=False)

    def simplify(self, value: Any) -> Any:
        return single(plain(value)) if is_tensor_like(value) else plain(value)


class Axis(Domain):
    """Distinct axes of the parameter `of` (by default the first tensor), negative ones too.

    `extra` is how many axes the result has besides, as for `stack`; or a function of the
    arguments that gives the rank.
    """

    role = "axis"

    def __init__(self, of: str | None = None, extra: int | Callable[..., int] = 0) -> None:
        self._of = of
        self._extra = extra

    def as_formula(self) -> str:
        return "" if callable(self._extra) else f"rank({self._of or 'First'}) + {self._extra}"

    def _rank(self, arguments: Arguments) -> int | None:
        if callable(self._extra):
            return int(arguments.apply(self._extra, None))
        tensor = next(slots_in(arguments[self._of]), None) if self._of else arguments.first_tensor()
        # A 0-d tensor has the axes 0 and -1.
        return None if tensor is None else max(tensor.ndim + self._extra, 1)

    def limits(self, slot: Slot | None, arguments: Arguments) -> tuple[int, int] | None:
        rank = self._rank(arguments)
        return None if rank is None else (-rank, rank - 1)

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        rank = self._rank(arguments) or 1
        given = arguments[f"*{slot.parameter}"]
        taken = {item % rank for item in given if isinstance(item, int)}
        for earlier in list(slots_in(given))[: slot.position]:
            taken.update(int(axis) % rank for axis in earlier.values.flat)
        free = [axis for axis in slot.permutation(rank) if axis not in taken] or [0]
        return np.resize(free, slot.shape) - rank * slot.integers(0, 2)

    def simplify(self, value: Any) -> Any:
        return single(plain(value)) if is_tensor_like(value) else plain(value)


class Index(Domain):
    """Positions along an axis of the parameter `of`, or below what a function gives.

    `axis` is a number, the name of the parameter that holds one, or None for the flattened
    tensor. A function may give a list of bounds, one for each place in the index's last axis.
    `negative` says that the operator counts from the end too. `distinct` avoids repeats where
    they would leave the result undefined.
    """

    role = "index"

    def __init__(
        self,
        of: str | Callable[..., Any],
        axis: int | str | None = 0,
        *,
        negative: bool = False,
        distinct: bool = False,
    ) -> None:
        self._of = of
        self._axis = axis
        self._negative = negative
        self._distinct = distinct

    def as_formula(self) -> str:
        return "" if callable(self._of) else f"0..prod({self._of}[{self._axis}]) - 1"

    def _bound(self, slot: Slot | None, arguments: Arguments) -> Any:
        if callable(self._of):
            return arguments.apply(self._of, slot)
        tensor = arguments[self._of]
        if self._axis is None or tensor.ndim == 0:
            return tensor.size
        axis = single(arguments[self._axis]) if isinstance(self._axis, str) else self._axis
        return tensor.shape[axis or 0]

    def limits(self, slot: Slot | None, arguments: Arguments) -> tuple[Any, Any]:
        bound = np.asarray(self._bound(slot, arguments))
        # Whether or not an operator counts from the end, it cannot reach below -bound.
        return -bound, bound - 1

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        bound = np.maximum(np.asarray(self._bound(slot, arguments), dtype=np.int64), 1)
        negative = self._negative and not slot.dtype.startswith("u")
        if bound.ndim == 0 and not self._distinct and slot.fill != "repeats":
            return Whole(-int(bound) * negative, int(bound) - 1)
        if self._distinct and bound.size:
            bounds = tuple(bound.flat)
            flat = np.resize(slot.permutation(math.prod(bounds)), slot.size // len(bounds))
            values = np.stack(np.unravel_index(flat, bounds), axis=-1).reshape(slot.shape)
        else:
            values = slot.indices(0, bound)
        return values - bound * slot.integers(0, 2) if negative else values
