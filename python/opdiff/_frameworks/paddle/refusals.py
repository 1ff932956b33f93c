"""Reads a refusal of Paddle's in the light of the call: its text alone does not say whose it is."""

import inspect
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from opdiff._base.namespaces import look_up
from opdiff._base.refusal import Reason
from opdiff._frameworks.framework import FailedCall

_MISSING_KERNEL = re.compile(r"kernel with key \([^`]*, (\w+)\) of kernel `(\w+)`")
_DTYPE_CHECK = re.compile(r"(?i:The data type of) .* must be .*but (received|got)")
_PROMOTION = "Type promotion only support"
_UNKNOWN_CUSTOM_OPERATOR = "in Eager OpMetaInfoMap"
# The docs list these for every device, though only some have kernels for them.
_OPTIONAL_DTYPE = re.compile(r"b?float(16|8)")
_DTYPE = re.compile(r"\b(bool|u?int\d+|b?float\d+|complex\d+)\b")
_PARAMETER = re.compile(
    r"^ {1,8}(\w+) ?\(.*?\) ?:(.*?)(?=^ {1,8}\w+ ?\(.*?\) ?:|^\S|\Z)", re.M | re.S
)


@cache
def _documented_dtypes(function: Any) -> Mapping[str, set[str]]:
    """By parameter, for those whose description names any."""
    entries = reversed(_PARAMETER.findall(inspect.getdoc(function) or ""))
    return {name: found for name, text in entries if (found := set(_DTYPE.findall(text)))}


@cache
def _on_some_device(kernel: str, dtype: str) -> bool:
    keys = look_up("paddle.base.core._get_registered_phi_kernels")().get(kernel, ())
    return any(key.endswith(f" {dtype})") for key in map(str, keys))


def reconsider(reason: int, message: str, failed: FailedCall) -> tuple[int, str]:
    if reason == Reason.RAISED and (name := _unknown_dtype(failed)):
        return int(Reason.BAD_NAME), f'unknown dtype "{name}"\n{message}'
    if reason != Reason.UNSUPPORTED:
        return reason, message
    if _UNKNOWN_CUSTOM_OPERATOR in message and not failed.record_names:
        return int(Reason.UNKNOWN_NAME), message
    if _blames_inner_dtype(failed, message) and (dtypes := _promised_dtypes(failed)):
        return int(Reason.RAISED), f"{message}\nThe docs say that it takes {dtypes}."
    return reason, message


def _unknown_dtype(failed: FailedCall) -> str | None:
    from opdiff._base.dtypes import as_dtype  # `opdiff.check` runs Paddle without PyTorch

    values = failed.call.values([None] * len(failed.call.tensors), lambda *_: None)
    name = failed.argument("dtype", values)
    try:
        as_dtype(name)
    except TypeError:
        return name if isinstance(name, str) else None
    return None


def _blames_inner_dtype(failed: FailedCall, message: str) -> bool:
    """Whether a step of the call, and not its own kernel or the device, lacks a dtype."""
    if missing := _MISSING_KERNEL.search(message):
        dtype, kernel = missing.groups()
        names = [failed.call.api, *failed.record_names]
        own = any(kernel.removesuffix("_grad") == _operator(name) for name in names)
        return not (own or _OPTIONAL_DTYPE.match(dtype) or _on_some_device(kernel, dtype))
    if _PROMOTION in message:
        return len({tensor.dtype for tensor in failed.call.tensors}) == 1
    return bool(_DTYPE_CHECK.search(message))


def _promised_dtypes(failed: FailedCall) -> str:
    """The line's dtypes, if the docs allow them all. Empty if not, or if they are silent."""
    call, names = failed.call, failed.record_names
    documented = _documented_dtypes(look_up(names[0]) if names else failed.function)
    promised = set()
    for tensor, owner in zip(call.tensors, call.owners, strict=True):
        allowed = documented.get(failed.parameters[owner])
        if _OPTIONAL_DTYPE.match(tensor.dtype) or (allowed and tensor.dtype not in allowed):
            return ""
        if allowed:
            promised.add(tensor.dtype)
    return " and ".join(sorted(promised))


def _operator(api: str) -> str:
    return api.rpartition(".")[2].strip("_")
