"""Which APIs a pattern means, and all that the generator is told of one."""

import difflib
import re
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any

from opdiff._base.namespaces import MISSING, look_up, members, namespace_of
from opdiff._base.refusal import Refusal, SetUpError
from opdiff._catalogue import parameters
from opdiff._catalogue.aliases import Aliases
from opdiff._catalogue.catalogue import Catalogue
from opdiff._catalogue.examples import example_lines
from opdiff._catalogue.parameters import Facts
from opdiff._catalogue.probing import probe
from opdiff._catalogue.python_operators import function_behind
from opdiff._frameworks.paddle.c_ops import CUSTOM_OPERATOR
from opdiff._frameworks.registry import REFERENCE, names_for, operators_of, support
from opdiff._records.record import RECORDS, STATEMENTS, Record

_DTYPE = re.compile(r"bool|u?int\d+|b?float\d+|float8_e4m3fn|float8_e5m2|complex\d+")


def _callee(api: str) -> str:
    return CUSTOM_OPERATOR if api.startswith("custom.") else api


@cache
def dtypes_of(root: str) -> list[str]:
    names = filter(_DTYPE.fullmatch, dir(look_up(root)))
    return [name for name in names if name not in support(root).dtype_names]


def _is_pointwise(api: str) -> bool:
    """By ATen's tag."""
    home, _, member = api.rpartition(".")
    if home not in ("torch", "torch.special") or member.startswith("_") or member.endswith("_"):
        return False
    packet = look_up(f"torch.ops.aten.{'special_' * (home != 'torch')}{member}")
    overloads = [getattr(packet, name) for name in getattr(packet, "_overload_names", ())]
    return any(look_up("torch.Tag.pointwise") in getattr(o, "tags", ()) for o in overloads)


class Describer:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._roots = list(catalogue.frameworks.subjects)
        candidates = [*members("torch"), *members("torch.special")] * (REFERENCE in self._roots)
        self._pointwise = {
            api for api in filter(self._is_callable, candidates) if _is_pointwise(api)
        }
        tagged = {api: Record((api,)) for api in sorted(self._pointwise)}
        stated = {name: STATEMENTS.get(record.name, record) for name, record in RECORDS.items()}
        # A statement is inherited as a record is.
        self._sources = Aliases(catalogue.snapshot, tagged | stated | STATEMENTS)

    def _is_callable(self, api: str) -> bool:
        if _callee(api).partition(".")[0] not in self._roots:
            return False
        if record := self._catalogue.aliases.find(api):
            self_made = record.invoke is not None and api in record.names
            return self_made or look_up(_callee(api)) is not MISSING
        try:
            self._catalogue.check_name(api)
        except Refusal:
            return False
        return True

    @cached_property
    def _names(self) -> list[str]:
        homes = [home for root in self._roots for home in support(root).names.namespaces]
        homes += ["torch.ops.aten"] * (REFERENCE in self._roots)
        return sorted({*self._sources.records, *(api for home in homes for api in members(home))})

    def _starts_with_list(self, api: str) -> bool:
        """Paddle makes methods even of functions such as `concat`."""
        firsts = [each[0] for each in self._signatures(api, None) if each]
        return any(all(kind[0] == "[" for kind in first.get("types", "?")) for first in firsts)

    def _is_listed(self, api: str, pattern: str) -> bool:
        source = self._sources.find(api)
        if source is None or not self._is_callable(api):
            return False
        if namespace_of(api).endswith(".Tensor") and api not in source.names:
            # The attribute `shape` is no form of the function `shape`.
            return callable(look_up(api)) and not self._starts_with_list(api)
        # An entry in a table of operators that only borrows is its function over again.
        borrows = names_for(api).entry_name(api) is not None and source.name != api
        return not borrows or pattern.startswith(f"{namespace_of(api)}.")

    def expand(self, pattern: str) -> list[str]:
        """A name needs only to be an operator. A glob takes those of which enough is known."""
        if not any(sign in pattern for sign in "*?["):
            if self._is_callable(pattern):
                return [pattern]
            close = difflib.get_close_matches(pattern, self._sources.records, 1, 0.9)
            hint = f"; did you mean {close[0]}?" if close and close[0] != pattern else ""
            raise SetUpError(f"{pattern} is not an operator of the installed frameworks{hint}")
        matching = (api for api in self._names if fnmatchcase(api, pattern))
        if apis := [api for api in matching if self._is_listed(api, pattern)]:
            return apis
        raise SetUpError(f"no operator matches {pattern}")

    def _signatures(self, api: str, record: Record | None) -> list[list[Facts]]:
        callee = _callee(api)
        root = callee.partition(".")[0]
        function = self._catalogue.snapshot.original(callee)
        found: list[list[Facts]] = []
        if support(root).runs_rows and callable(function):
            overloads = operators_of(root).overloads(api, function)
            found = [parameters.from_overload(o) for o in overloads if not o.needs_out]
        if not found and (signature := self._catalogue.aliases.resolve(callee, record).signature):
            found = [parameters.from_signature(signature, function)[callee != api :]]
        if not found and namespace_of(api).endswith(".Tensor"):
            found = [[{"name": "input", "optional": False}]]
        return [parameters.with_domains(each, record) for each in found]

    def _examples(self, record: Record, is_stated: bool) -> list[dict[str, Any]]:
        aliases = self._catalogue.aliases
        asks = record.from_plugin and not is_stated
        lines = example_lines(record, aliases) if record.example is not None else []
        return [{"line": line, **(probe(record, aliases, line) if asks else {})} for line in lines]

    def describe(self, api: str) -> dict[str, Any]:
        """`ApiDescription` in src/generate/description.h."""
        aliases, callee = self._catalogue.aliases, _callee(api)
        root = callee.partition(".")[0]
        record = aliases.find(api)
        source = self._sources.find(api) or Record((api,))
        origin = source.name if self._is_callable(source.name) else api
        origins = self._signatures(origin, aliases.find(origin))
        function, form = function_behind(api.rpartition(".")[2])
        if function and not function_behind(origin.rpartition(".")[2])[0]:
            operands = ([p for p in each if not p["optional"]] for each in origins)
            signatures = [each[:: -1 if form == "r" else 1] for each in operands]
        else:
            signatures = origins if origin == api else self._signatures(api, record)
        docstring = getattr(self._catalogue.snapshot.original(origin), "__doc__", None) or ""
        docstring = docstring.partition("Examples:")[0] if callee == api else ""
        documented = parameters.documented_dtypes(docstring) if root != REFERENCE else []
        return {
            "api": api,
            "record": origin,
            "callee": callee,
            "label": api.removeprefix("custom.") if callee != api else "",
            "statement": source.legal or "",
            "signatures": signatures,
            "origins": origins,
            "examples": self._examples(record, bool(source.legal)) if record else [],
            "dtypes": dtypes_of(root),
            "documented": ["Promoted"] if origin in self._pointwise else documented,
            "index_dtypes": ["int64"] if root == REFERENCE else ["int32", "int64"],
            "is_method": namespace_of(api).endswith(".Tensor"),
            "is_operator": function is not None,
            "is_reflected": form == "r",
            "in_place": aliases.resolve(callee, record).in_place,
            "broadcasts": origin in self._pointwise or "broadcast" in docstring.lower(),
        }
