"""What a framework's names mean, and which of them a case may call without a record.

The tracer borrows this file and the frameworks' own, so they import no framework.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from inspect import Signature
from typing import Any

from opdiff._base.namespaces import MISSING, Snapshot, namespace_of
from opdiff._base.refusal import Reason, Refusal
from opdiff._base.signatures import signature_of

HOMES = ("", ".linalg", ".nn.functional", ".signal")
"""Where a method's function may live, in order."""

_PYTHON_OPERATORS = re.compile(
    r"__([ri]?(add|sub|mul|div|truediv|floordiv|mod|pow|matmul|and|or|xor|lshift|rshift)"
    r"|abs|neg|pos|invert|eq|ne|lt|le|gt|ge|len|bool|nonzero|int|float|complex|[gs]etitem)__"
)
_TENSOR_METHODS = re.compile(
    r"T|mT|H|mH|astype|to|type_as|contiguous|clone|detach|copy_|new_\w+|fill_\w*|zero_|tolist|item"
    r"|bool|byte|char|short|long|half|c?double|c?float|(u?int|b?float|complex)\d*|cpu|dim|numel"
    r"|ndimension|nelement|unique"
)
# Operators that touch files, run programs, print or talk to other processes.
_NOT_COMPUTATIONS = re.compile(
    r"(^|_)(file|save|load|print|debug|program|python|pylayer|hook|share|shared|profil\w*)(_|$)"
    r"|^c_|^(send|recv)(_v2|_array)?$|^p_(send|recv)|^all_|^(broadcast|reduce|reduce_scatter)_?$"
    r"|^(barrier|pyramid_hash|apply|backward)_?$|^(global|sync|distributed|comm|mp)_"
    r"|^partial_(allgather|send|recv)"
    # These read or change the process's state, or exist for the frameworks' own tests.
    r"|^(manual_)?seed$|^(enable|disable|monkey_patch|get_core_ops|has_torch|_cufft|_test|ap)_"
    r"|^(create_(parameter|tensor)|sdp_kernel|record_stream|get_gradients|data|set_data)$"
    r"|^(assert_int_or_pair|_foobar|_propagate_xla_data|_nnpack_available|_(make|sink)_tokens?)$"
    # It can write its report to a folder.
    r"|^check_numerics$"
)


@dataclass(frozen=True)
class Entry:
    """An operator in the table beneath a framework's public functions."""

    signature: Signature
    own_names: Sequence[str]
    """Under which it may have a record."""
    functions: Sequence[str]
    """Whose record it may borrow otherwise."""
    signature_like: Callable[[Signature], Signature | None] | None = None
    """If it may differ from such a function: its order with the function's names, or None."""
    takes: Callable[[Sequence[str], str], bool] = lambda keywords, kinds: True
    """Whether it can read a call's arguments as the function would."""
    guard: Callable[[Any], Any] = lambda function: function
    """Wraps the entry when its record is borrowed."""
    indices: Sequence[str] = ()
    """The parameters by which its kernel could reach out of bounds."""


class Names:
    """Without a subclass: the given namespaces' public functions, and the usual methods."""

    not_computations = _NOT_COMPUTATIONS

    def __init__(self, *namespaces: str) -> None:
        self.namespaces = namespaces

    def check(self, api: str, snapshot: Snapshot) -> None:
        """Raises unless `api`, which has no record, is an operator without other effects."""
        member = self.operator_name(api)
        if member is not None and snapshot.is_new(api):
            return
        if member is not None and not self.not_computations.search(member):
            found = snapshot.original(api)
            if found is MISSING:
                root = api.partition(".")[0]
                raise Refusal(Reason.UNSUPPORTED, f"this build of {root} has no {api}")
            if self.is_operator(namespace_of(api), member, found):
                return
        raise Refusal(Reason.BAD_CALL, f"{api} is not an operator, so opdiff does not call it")

    def operator_name(self, api: str) -> str | None:
        """None outside the namespaces, where nothing may be looked up."""
        return api.rpartition(".")[2] if namespace_of(api) in self.namespaces else None

    def is_operator(self, namespace: str, member: str, found: Any) -> bool:
        is_method = namespace.endswith(".Tensor")
        if is_method and (_PYTHON_OPERATORS.fullmatch(member) or _TENSOR_METHODS.fullmatch(member)):
            return True
        is_function = callable(found) and not isinstance(found, type)
        return (
            is_function and not member.startswith("__") and self.computes(namespace, member, found)
        )

    def computes(self, namespace: str, member: str, function: Any) -> bool:
        """Whether a function in one of the namespaces is an operator."""
        return not member.startswith("_")

    def signature(self, api: str, function: Any) -> Signature | None:
        return signature_of(function) if callable(function) else None

    def entry_name(self, api: str) -> str | None:
        """If `api` has the form of an `Entry`'s name: the operator's."""
        return None

    def entry(self, api: str) -> Entry | None:
        """For a name of that form."""
        return None

    def ignores_keywords(self, api: str) -> bool:
        """Whether a native function takes any keyword without a word."""
        return False

    def may_write_anywhere(self, api: str) -> bool:
        """Whether a call may update its arguments, though its name does not say so."""
        return False

    def unpatched(self, api: str, current: Any) -> Any:
        """For a name that is made on demand, and so is in no `Snapshot`."""
        return current

    def loading_plugins(self) -> AbstractContextManager[None]:
        return nullcontext()
