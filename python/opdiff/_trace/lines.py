"""Writes a call as a case line: docs/case-lines.md."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_MOST_ITEMS = 4096
_DEEPEST_NESTING = 32
_LONGEST_LINE = 1 << 19
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
_CLASSES: tuple[type, ...] = (bool, int, float, complex)


class UnwritableError(Exception):
    """No line can say this call. The message says why."""


class NotComputedError(Exception):
    """The call only works out shapes, or builds a graph."""


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def tensor_text(
    shape: Sequence[int], dtype: str, strides: Sequence[int] | None, tracked: bool
) -> str:
    """`strides` is None for a contiguous tensor. `tracked`: a gradient can flow to it."""
    text = f'Tensor({list(shape)},"{dtype}"'
    if strides is not None:
        if min(strides, default=0) < 0:
            raise UnwritableError("a tensor has a negative stride")
        text += f",is_contiguous=False,strides={list(strides)}"
    if not tracked and dtype.startswith(("float", "bfloat", "complex")):
        text += ",stop_gradient=True"
    return text + ")"


def place_text(kind: str, index: int | None) -> str:
    """A line that names a GPU runs on the worker's own device, whatever that is."""
    return "Place(cpu)" if kind == "cpu" else f"Place(gpu:{index or 0})"


class LineWriter:
    def __init__(self, own_text: Callable[[Any], str | None]) -> None:
        """`own_text` writes the framework's own objects, and gives None for others."""
        self._own_text = own_text

    def line(self, api: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> str:
        parts = [self._value(value, 0) for value in arguments]
        parts += [f"{name}={self._value(value, 0)}" for name, value in keywords.items()]
        return _not_too_long(f"{api}({', '.join(parts)})")

    def _value(self, value: Any, depth: int) -> str:
        if value is None or value is Ellipsis or type(value) in (bool, int, float):
            return repr(value)
        if own := self._own_text(value):
            return own
        if isinstance(value, list):
            return f"list[{self._items(value, depth)}]"
        if isinstance(value, tuple):
            return f"tuple({self._items(value, depth)})"
        if isinstance(value, slice):
            return f"slice({self._items((value.start, value.stop, value.step), depth)})"
        return _scalar(value)

    def _items(self, values: Sequence[Any], depth: int) -> str:
        if len(values) > _MOST_ITEMS or depth == _DEEPEST_NESTING:
            raise UnwritableError("an argument is too long")
        return _not_too_long(",".join([self._value(value, depth + 1) for value in values]))


def _not_too_long(text: str) -> str:
    if len(text) > _LONGEST_LINE:
        raise UnwritableError("an argument is too long")
    return text


def _scalar(value: Any) -> str:
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, numpy.number | numpy.bool_):
            return _scalar(value.item()) if value.dtype.char not in "gG" else repr(float(value))
        if isinstance(value, numpy.dtype):
            return f'"{value.name}"'
        if isinstance(value, type) and issubclass(value, numpy.number | numpy.bool_):
            return f"type(numpy.{value.__name__})"
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, complex):
        return f"complex({value.real!r},{value.imag!r})"
    for kind in _CLASSES:
        if isinstance(value, kind):
            return repr(kind(value))
        if value is kind:
            return f"type({kind.__name__})"
    name = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    raise UnwritableError(f"an argument is a {name}")
