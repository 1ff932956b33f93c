"""A caller's example as a case line, and a case's values as arguments again."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_MOST_ITEMS = 1024


def items_of(value: Any) -> list[Any] | None:
    """None unless it is a container that `with_items` can make again."""
    if isinstance(value, dict):
        return list(value.values())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.init]
    return list(value) if isinstance(value, list | tuple) else None


def with_items(value: Any, items: list[Any]) -> Any:
    if isinstance(value, dict):
        return dict(zip(value, items, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return dataclasses.replace(value, **dict(zip(names, items, strict=True)))
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def leaves_of(value: Any) -> list[Any]:
    items = items_of(value)
    return [value] if items is None else [leaf for item in items for leaf in leaves_of(item)]


def word_for(name: str) -> str:
    """As a case line can spell it."""
    word = re.sub(r"\W", lambda found: f"_{ord(found[0]):x}", name, flags=re.ASCII)
    return word if word[:1].isidentifier() else f"_{word}"


class Example:
    """What a line cannot spell, such as a module or an enum, stays as the caller gave it."""

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any], tensor_type: type) -> None:
        self.values = [*args, *kwargs.values()]
        self.keywords = [*[""] * len(args), *kwargs]
        self._tensor_type = tensor_type
        self.tensors_by_argument: list[list[Any]] = [
            [leaf for leaf in leaves_of(value) if isinstance(leaf, tensor_type)]
            for value in self.values
        ]
        self.tensors = [tensor for some in self.tensors_by_argument for tensor in some]

    def _items(self, value: Any) -> list[Any] | None:
        items = items_of(value)
        if items is None or (isinstance(value, list | tuple) and len(items) <= _MOST_ITEMS):
            return items
        return items if any(isinstance(x, self._tensor_type) for x in leaves_of(items)) else None

    def line(self, api: str, spell_tensor: Callable[[Any], str]) -> str:
        def spell(value: Any) -> str:
            if isinstance(value, self._tensor_type):
                return spell_tensor(value)
            if (items := self._items(value)) is not None:
                text = "".join(f"{spell(item)}," for item in items)
                return f"tuple({text})" if isinstance(value, tuple) else f"list[{text}]"
            if type(value) is float and math.isinf(value):
                return "math.inf" if value > 0 else "-math.inf"
            if value is None or type(value) in (bool, int, float):
                return repr(value)
            if type(value) is str and re.fullmatch(r"[ !#-\[\]-~]{0,200}", value):
                return f'"{value}"'
            if dtype := re.fullmatch(
                r"(?:torch|paddle)\.(b?float(?:16|32|64)|u?int8|int(?:16|32|64))",
                _dtype_text(value),
            ):
                return f"Dtype({dtype[1]})"
            return f'"<{word_for(type(value).__name__)}>"'

        named = [name and f"{word_for(name)}=" for name in self.keywords]
        return f"{api}({', '.join(n + spell(v) for n, v in zip(named, self.values, strict=True))})"

    def rebuild(self, values: Sequence[Any]) -> list[Any]:
        """From `Call.values`."""

        def merge(given: Any, value: Any) -> Any:
            if isinstance(given, self._tensor_type) or type(given) in (int, float):
                return value
            if (items := self._items(given)) is not None:
                return with_items(given, list(map(merge, items, value)))
            return value if type(value) is type(given) and _dtype_text(given) else given

        return list(map(merge, self.values, values))

    def split(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        pairs = list(zip(self.keywords, values, strict=True))
        return tuple(v for name, v in pairs if not name), {name: v for name, v in pairs if name}


def _dtype_text(value: Any) -> str:
    return str(value) if type(value).__name__ in ("dtype", "DataType") else ""
