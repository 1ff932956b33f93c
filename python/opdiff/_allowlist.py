"""Which names a case may call without a record: operators, and nothing that has other effects."""

import re
from functools import cache
from typing import Any

import torch

from opdiff._namespaces import MISSING, Snapshot, look_up, namespace_of
from opdiff._refusal import Reason, Refusal

NAMESPACES = (
    "paddle",
    "paddle.Tensor",
    "paddle._C_ops",
    "paddle.audio.functional",
    "paddle.compat",
    "paddle.compat.nn.functional",
    "paddle.fft",
    "paddle.geometric",
    "paddle.incubate",
    "paddle.incubate.nn.functional",
    "paddle.linalg",
    "paddle.nn.functional",
    "paddle.nn.init",
    "paddle.nn.quant",
    "paddle.signal",
    "paddle.sparse",
    "paddle.sparse.nn.functional",
    "paddle.vision.ops",
    "torch",
    "torch.Tensor",
    "torch.fft",
    "torch.linalg",
    "torch.nn.functional",
    "torch.nn.init",
    "torch.signal.windows",
    "torch.special",
)

# Where the functions of Paddle's namespaces must be defined.
_PADDLE_HOMES = re.compile(
    r"paddle\.(tensor\.(?!to_string|array)|nn\.(functional|init$|quant\.quantized_linear)|fft|signal"
    r"|sparse|geometric|vision\.ops|audio\.functional|compat(\.nn\.functional|$)"
    r"|incubate\.(nn\.functional|tensor|operators)|base\.dygraph\.generated_tensor)"
)
_PYTHON_OPERATORS = re.compile(
    r"__([ri]?(add|sub|mul|div|truediv|floordiv|mod|pow|matmul|and|or|xor|lshift|rshift)"
    r"|abs|neg|pos|invert|eq|ne|lt|le|gt|ge|len|bool|nonzero|int|float|complex|[gs]etitem)__"
)
_TENSOR_METHODS = re.compile(
    r"T|mT|H|mH|astype|to|type_as|contiguous|clone|detach|copy_|new_\w+|fill_\w*|zero_|tolist|item"
    r"|bool|byte|char|short|long|half|c?double|c?float|(u?int|b?float|complex)\d*|cpu|dim|numel"
)
# Operators that touch files, run programs, print or talk to other processes.
_NOT_COMPUTATIONS = re.compile(
    r"(^|_)(file|save|load|print|debug|program|python|pylayer|hook|share|shared|profil\w*)(_|$)"
    r"|^c_|^(send|recv)(_v2|_array)?$|^p_(send|recv)|^all_|^(broadcast|reduce|reduce_scatter)_?$"
    r"|^(barrier|pyramid_hash|apply|backward)_?$|^(global|partial|sync|distributed|comm)_|^mp_"
)
_TORCH_LIBRARIES = ("aten", "prims", "quantized", "torchvision", "torchaudio", "npu")


@cache
def _torch_functions() -> frozenset[Any]:
    return frozenset(torch.overrides.get_testing_overrides())


def torch_libraries() -> set[str]:
    return {name.partition("::")[0] for name in torch._C._dispatch_get_all_op_names()}


class Allowlist:
    def __init__(self, snapshot: Snapshot, plugin_libraries: set[str]) -> None:
        self._snapshot = snapshot
        self._libraries = {*_TORCH_LIBRARIES, *plugin_libraries}

    def check(self, api: str) -> None:
        """Raises unless `api`, which has no record, may be called."""
        parts = api.split(".")
        if parts[:2] == ["torch", "ops"] and len(parts) in (4, 5):
            known = parts[2] in self._libraries and not any(p.startswith("__") for p in parts)
            member = parts[3]
        else:
            known = namespace_of(api) in NAMESPACES
            member = parts[-1]
        if known and self._snapshot.is_new(api):
            return
        if known and not _NOT_COMPUTATIONS.search(member):
            found = self._snapshot.original(api)
            if found is MISSING:
                raise Refusal(Reason.UNSUPPORTED, f"this build of {parts[0]} has no {api}")
            if _is_operator(namespace_of(api), member, found):
                return
        raise Refusal(Reason.BAD_CALL, f"{api} is not an operator, so opdiff does not call it")


def _is_operator(namespace: str, member: str, found: Any) -> bool:
    if namespace.startswith("torch.ops."):
        return isinstance(found, torch._ops.OpOverloadPacket | torch._ops.OpOverload)
    is_method = namespace.endswith(".Tensor")
    if is_method and (_PYTHON_OPERATORS.fullmatch(member) or _TENSOR_METHODS.fullmatch(member)):
        return True
    if isinstance(found, type) or not callable(found) or member.startswith("__"):
        return False
    home = getattr(found, "__module__", None) or ""
    if namespace.startswith("torch"):
        if namespace not in ("torch", "torch.Tensor") and not member.startswith("_"):
            return home.startswith(("torch._C", namespace)) or found in _torch_functions()
        return hasattr(torch.ops.aten, member) or (not is_method and found in _torch_functions())
    if namespace == "paddle._C_ops":
        table = look_up("paddle.base.core.eager.ops")
        return hasattr(table, member) or member == "_run_custom_op"
    return not member.startswith("_") and (
        bool(_PADDLE_HOMES.match(home))
        or (is_method and member in look_up("paddle.tensor.tensor_method_func"))
    )
