"""An operator's other spellings: function, method and Python operator, each perhaps in place."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opdiff._base.namespaces import Snapshot, look_up
from opdiff._base.refusal import Refusal
from opdiff._calls.forms import Form
from opdiff._catalogue.python_operators import OPERATORS, function_behind
from opdiff._frameworks.names import HOMES
from opdiff._frameworks.registry import names_for
from opdiff._frameworks.transforms import Transforms

# In place, these change how a tensor sees its memory, and leave a view's base alone.
_RESHAPING = re.compile(
    r"t|transpose|swap(axes|dims)|(un)?(squeeze|flatten)|reshape|resize(_as)?|as_strided|set|detach"
)
# They are left out of a call in another form.
_PLACEMENT = ("name", "out", "inplace")


@dataclass(frozen=True)
class Arguments:
    """A line's."""

    keywords: Sequence[str]
    names: Sequence[str]
    kinds: str
    parameters: Sequence[str]
    """All of its function's, in order, if they are known."""
    receiver: int | None

    def kept(self) -> list[tuple[str, int]] | None:
        """The first two are positional if they can be. None if a position would shift."""
        indices = [i for i, name in enumerate(self.names) if name not in _PLACEMENT]
        if any(i != place and not self.keywords[i] for place, i in enumerate(indices)):
            return None
        kept = [(self.keywords[i], i) for i in indices]
        for place, i in enumerate(indices[:2]):
            if self.keywords[i] and [self.names[i]] != list(self.parameters[place : place + 1]):
                break
            kept[place] = ("", i)
        return kept


class Siblings:
    """Of one name."""

    def __init__(self, api: str, snapshot: Snapshot) -> None:
        self._api, self._snapshot = api, snapshot
        self._root = api.partition(".")[0]

    def _exists(self, api: str) -> bool:
        if not callable(look_up(api)) or isinstance(look_up(api), type):
            return False
        try:
            names_for(api).check(api, self._snapshot)
        except Refusal:
            return api == self._api
        return True

    def _is_same(self, api: str, other: str) -> bool:
        return self._exists(api) and self._snapshot.original(api) is self._snapshot.original(other)

    def _may_take_out(self, function: str) -> bool:
        """One in Python must name it, as its `**keywords` would swallow anything."""
        if names_for(function).ignores_keywords(function):
            return False
        original = inspect.unwrap(self._snapshot.original(function))
        return not inspect.isfunction(original) or "out" in inspect.signature(original).parameters

    def _functions_behind(self, name: str, transforms: Transforms) -> list[str]:
        """Under the table's name for a Python operator's function, or under the operator's own."""
        members = [name, *(stem for stem, other in OPERATORS.items() if other == name)]
        apis = (f"{self._root}.{member}" for member in members)
        return [api for api in apis if api not in transforms.no_operator and self._exists(api)]

    def _function(self, transforms: Transforms) -> str:
        """Out of place. For a method that has none, a name that does not exist."""
        namespace, _, member = self._api.rpartition(".")
        if behind := function_behind(member)[0]:
            return next(iter(self._functions_behind(behind, transforms)), "")
        name = member if member.endswith("__") else member.removesuffix("_")
        if not namespace.endswith(".Tensor"):
            return f"{namespace}.{name}"
        homes = (f"{self._root}{home}.{name}" for home in HOMES)
        return next(
            (api for api in homes if self._is_same(api, f"{namespace}.{name}")),
            f"{self._root}.{name}",
        )

    def _spellings(self, function: str, transforms: Transforms) -> Iterator[str]:
        name, tensor = function.rpartition(".")[2], f"{self._root}.Tensor"
        yield from (self._api, function, f"{function}_")
        top = f"{self._root}.{name}"
        if function == top or any(self._is_same(x, function) for x in (top, f"{tensor}.{name}")):
            yield from (f"{tensor}.{name}", f"{tensor}.{name}_")
        for stem, other in OPERATORS.items():
            if any(self._is_same(x, function) for x in self._functions_behind(other, transforms)):
                yield from (f"{tensor}.__{prefix}{stem}__" for prefix in ("", "r", "i"))

    def forms(self, line: Arguments, transforms: Transforms) -> list[Form]:
        function, kept = self._function(transforms), line.kept()
        if not function or not kept:
            return []

        def is_swapped(api: str) -> bool:
            is_method = ".Tensor." in api
            reflected = function_behind(api.rpartition(".")[2])[1] == "r"
            return reflected or (is_method and function in transforms.self_is_second)

        line_switched = line.receiver is not None and "inplace" in line.names
        candidates = [(self._api, line_switched)]
        candidates += [(api, False) for api in self._spellings(function, transforms)]
        candidates += [(function, True)] * ("inplace" in line.parameters)
        forms: dict[tuple[int, bool], Form] = {}
        for api, switched in candidates:
            if not self._exists(api) or (id(look_up(api)), switched) in forms:
                continue
            arguments, member = list(kept), api.rpartition(".")[2]
            if is_swapped(api) != is_swapped(self._api):
                if len(arguments) < 2 or arguments[1][0]:
                    continue
                arguments[:2] = arguments[1::-1]
            is_method, (behind, prefix) = ".Tensor." in api, function_behind(member)
            writes = switched or prefix == "i" or bool(re.fullmatch(r"(?!__).*_", member))
            keyword, first = arguments[writes and function in transforms.writes_second :][0]
            kinds = "T" if is_method else "TL" if writes else ""
            if (kinds and (keyword or line.kinds[first] not in kinds)) or (
                behind and any(keyword for keyword, _ in arguments)
            ):
                continue
            reshapes = _RESHAPING.fullmatch(member.removesuffix("_"))
            forms[id(look_up(api)), switched] = Form(
                api,
                arguments,
                first if writes else None,
                switched,
                is_lines=(api, switched) == candidates[0],
                takes_view=writes and bool(transforms.stack) and not reshapes,
                may_take_out=not writes
                and look_up(api) is look_up(function)
                and self._may_take_out(function),
            )
        return list(forms.values())
