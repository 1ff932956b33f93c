"""Finds the record that serves a name, and the signature by which its arguments bind.

A record names a function. It also serves that function's other names, its method, its in-place
form, its Python operator and its `_C_ops` entry.
"""

import re
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

import torch

from opdiff._binding import signature_of
from opdiff._namespaces import MISSING, Snapshot, look_up, namespace_of
from opdiff._records import RECORDS, Function, Record

_BINARY_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_OTHER_OPERATORS = {
    "abs": "abs",
    "neg": "neg",
    "pos": "positive",
    "invert": "bitwise_not",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less_than",
    "le": "less_equal",
    "gt": "greater_than",
    "ge": "greater_equal",
}
# Where a method's function may live, in order.
_HOMES = ("", ".linalg", ".nn.functional", ".signal")
CUSTOM_OPERATOR = "paddle._C_ops._run_custom_op"


@dataclass(frozen=True)
class Alias:
    function: Function | None
    """None if the framework has no such name."""
    record: Record | None
    signature: Signature | None
    is_method: bool
    in_place: bool


def _operator(member: str) -> tuple[str | None, str]:
    """The function behind `__radd__` and the like, and "r" (reflected), "i" (in place) or ""."""
    name = member.strip("_") if member.startswith("__") else ""
    if name in _BINARY_OPERATORS or name in _OTHER_OPERATORS:
        return {**_BINARY_OPERATORS, **_OTHER_OPERATORS}[name], ""
    if name[:1] in ("r", "i") and name[1:] in _BINARY_OPERATORS:
        return _BINARY_OPERATORS[name[1:]], name[0]
    return None, ""


class Aliases:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._by_function: dict[int, Record] = {}
        for name, record in RECORDS.items():
            function = snapshot.original(name)
            if function is not MISSING:
                self._by_function[id(function)] = record

    def record(self, api: str) -> Record | None:
        """Never looks up `api` itself outside the namespaces that hold records."""
        if api in RECORDS:
            return RECORDS[api]
        namespace, _, member = api.rpartition(".")
        root = namespace.partition(".")[0]
        names = [_operator(member)[0] or member]
        if re.fullmatch(r"[^_].*_", member):
            names.append(member[:-1])
        borrows = namespace in (f"{root}.Tensor", f"{root}._C_ops")
        homes = [namespace, *(root + home for home in _HOMES if borrows)]
        for name in names:
            for home in homes:
                found = RECORDS.get(f"{home}.{name}") or self._namesake(f"{home}.{name}")
                # A function of that name without a record is another operator than a later one.
                if found or (home != namespace and look_up(f"{home}.{name}") is not MISSING):
                    if found or name == names[-1]:
                        return found
                    break
        return None

    def _namesake(self, api: str) -> Record | None:
        return self._by_function.get(id(self._snapshot.original(api)))

    def resolve(self, api: str, record: Record | None) -> Alias:
        namespace, _, member = api.rpartition(".")
        is_method = namespace.endswith(".Tensor")
        function = look_up(api)
        if function is not MISSING and is_method and not callable(function):
            function = _getter(member)
        in_place = (
            bool(re.fullmatch(r"(?!__).*_", member))
            or member == "__setitem__"
            or _operator(member)[1] == "i"
        )
        signature = self._signature(api, record)
        return Alias(
            None if function is MISSING else function, record, signature, is_method, in_place
        )

    def _declared(self, api: str) -> Signature | None:
        function = self._snapshot.original(api)
        if function is MISSING or not callable(function):
            return None
        signature = signature_of(function)
        if signature is None and api.startswith("torch."):
            # PyTorch's built-in functions have their parameters' names only here.
            stand_in = torch.overrides.get_testing_overrides().get(function)
            return stand_in and signature_of(stand_in)
        return signature

    def _signature(self, api: str, record: Record | None) -> Signature | None:
        if record is None:
            return self._declared(api)
        if record.signature is not None:
            primary = signature_of(record.signature)
            if api in record.names or api == CUSTOM_OPERATOR:
                return _with_name_first(primary) if api == CUSTOM_OPERATOR else primary
        else:
            primary = self._declared(record.name)
        function, form = _operator(api.rpartition(".")[2])
        own = None if function or namespace_of(api) == "paddle._C_ops" else self._declared(api)
        if primary is None:
            primary = own or signature_of(record.invoke or record.reference or print)
        if primary is None or not primary.parameters:
            return own or primary
        if api == CUSTOM_OPERATOR:
            return _with_name_first(primary)
        if own is None:
            return _reflected(primary) if form == "r" else _without(primary, "observed")
        return _renamed(own, primary)


def _getter(member: str) -> Function:
    return lambda x: getattr(x, member)


def _without(signature: Signature, name: str) -> Signature:
    return signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name != name]
    )


def _reflected(signature: Signature) -> Signature:
    first, second, *rest = signature.parameters.values()
    return signature.replace(parameters=[second, first, *rest])


def _with_name_first(signature: Signature | None) -> Signature | None:
    name = Parameter("operator_name", Parameter.POSITIONAL_ONLY)
    return signature and signature.replace(parameters=[name, *signature.parameters.values()])


def _renamed(own: Signature, primary: Signature) -> Signature:
    """`own`, with the record's names for the leading parameters that it calls otherwise."""
    parameters: list[Any] = list(own.parameters.values())
    for index, wanted in enumerate(primary.parameters.values()):
        if index == len(parameters) or parameters[index].default is not Parameter.empty:
            break
        mine = parameters[index]
        unknown = mine.name not in primary.parameters and wanted.name not in own.parameters
        if unknown and max(mine.kind, wanted.kind) <= Parameter.POSITIONAL_OR_KEYWORD:
            parameters[index] = mine.replace(name=wanted.name)
    return own.replace(parameters=parameters)
