"""What an API's signature, schemas and docstring say of its parameters, for the generator."""

import ast
import inspect
import math
import re
import sys
from contextlib import suppress
from functools import cache
from inspect import Parameter, Signature
from typing import Any

from opdiff._calls.binding import declared
from opdiff._frameworks import overloads
from opdiff._frameworks.overloads import types_in
from opdiff._records.record import Record

Facts = dict[str, Any]
"""`ApiParameter` in src/generate/description.h."""

_KINDS = {
    Parameter.POSITIONAL_ONLY: "positional_only",
    Parameter.POSITIONAL_OR_KEYWORD: "usual",
    Parameter.VAR_POSITIONAL: "variadic",
    Parameter.KEYWORD_ONLY: "keyword_only",
}
_LITERAL = r"Literal\[([^\]]*)\]"
_DTYPE = re.compile(r"\b(bool|u?int8|int(?:16|32|64)|b?float16|float(?:32|64)|complex(?:64|128))\b")
_FIRST_PARAMETER = re.compile(r"(?:Args|Parameters):\s*\n( +)\w.*\n(?:\1 .*\n)*")

_types_in = cache(types_in)


def literal(value: Any) -> str:
    """In the language of statements. Empty if that has no such value."""
    if isinstance(value, list | tuple):
        items = list(map(literal, value))
        return f"[{', '.join(items)}]" if all(items) else ""
    if isinstance(value, str):
        return f'"{value}"' if value.isprintable() and '"' not in value else ""
    is_number = isinstance(value, int | float) and not math.isnan(value)
    fits = not isinstance(value, int) or abs(value) < 2**63
    return repr(value) if value is None or (is_number and fits) else ""


@cache
def _named_literals(module: str) -> dict[str, str]:
    """Such aliases often exist only for a type checker, so they are read from the source."""
    with suppress(KeyError, OSError, TypeError):
        source = inspect.getsource(sys.modules[module])
        return dict(re.findall(rf"(\w+)(?:: TypeAlias)? = \(?\s*{_LITERAL}", source))
    return {}


def _choices(annotation: str, function: Any) -> list[str]:
    listed = re.findall(_LITERAL, annotation)
    for name in re.findall(r"\b_\w+", annotation):
        listed.append(_named_literals(getattr(function, "__module__", "")).get(name, ""))
    choices: list[str] = []
    for text in listed:
        with suppress(SyntaxError, ValueError):
            choices += filter(None, map(literal, ast.literal_eval(f"[{text}]")))
    return choices


def _facts(name: str, kind: str, default: Any, types: tuple[str, ...]) -> Facts:
    optional = default is not Parameter.empty
    usual = literal(default) if optional else ""
    return {"name": name, "kind": kind, "optional": optional, "usual_value": usual, "types": types}


def from_signature(signature: Signature, function: Any) -> list[Facts]:
    found = []
    for p in signature.parameters.values():
        if p.kind in _KINDS:
            hint = p.annotation if p.annotation is not p.empty else "object"
            text = hint if isinstance(hint, str) else inspect.formatannotation(hint)
            facts = _facts(p.name, _KINDS[p.kind], p.default, _types_in(text))
            found.append(facts | {"choices": _choices(text, function)})
    return found


def from_overload(overload: overloads.Overload) -> list[Facts]:
    return [
        _facts(
            "input" if p.name == "self" else p.name,
            "variadic" if p.variadic else "keyword_only" if p.keyword_only else "usual",
            p.default,
            p.types,
        )
        for p in overload.parameters
    ]


def with_domains(parameters: list[Facts], record: Record | None) -> list[Facts]:
    if record is None:
        return parameters
    asked = declared(record.reference)
    takes_all = record.reference is None or any(
        p.kind is Parameter.VAR_KEYWORD for p in (asked or {}).values()
    )
    for facts in parameters:
        if facts["optional"] and not takes_all and facts["name"] not in (asked or {}):
            # Such a line would be `unchecked`.
            facts["role"] = "unread"
        elif domain := record.domain(facts["name"]):
            facts |= {"role": domain.role, "values": domain.as_formula()}
    return parameters


def documented_dtypes(docstring: str) -> list[str]:
    first = _FIRST_PARAMETER.search(docstring)
    return list(dict.fromkeys(_DTYPE.findall(first[0]))) if first else []
