import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from inspect import Signature
from typing import Any

from opdiff._base.namespaces import MISSING, look_up
from opdiff._base.signatures import signature_of, without
from opdiff._frameworks.names import Entry, Names
from opdiff._frameworks.torch.aten import ATEN, schema_of, schema_signature


def _stand_ins() -> Mapping[Any, Any]:
    """For each function that computes with tensors: one with its parameters."""
    return look_up("torch.overrides").get_testing_overrides()


@cache
def _aten_operators() -> frozenset[str]:
    """Those with kernels. `torch.ops.aten` also holds TorchScript's built-in functions."""
    names = look_up("torch._C")._dispatch_get_all_op_names()
    return frozenset(name[6:].partition(".")[0] for name in names if name.startswith("aten::"))


def torch_libraries() -> set[str]:
    return {name.partition("::")[0] for name in look_up("torch._C")._dispatch_get_all_op_names()}


class TorchNames(Names):
    _libraries = frozenset({"aten", "prims", "quantized", "torchvision", "torchaudio", "npu"})

    def operator_name(self, api: str) -> str | None:
        parts = api.split(".")
        if not api.startswith("torch.ops.") or len(parts) not in (4, 5):
            return super().operator_name(api)
        known = parts[2] in self._libraries and not any(p.startswith("__") for p in parts)
        return parts[3] if known else None

    def is_operator(self, namespace: str, member: str, found: Any) -> bool:
        if namespace.startswith("torch.ops.aten") and member not in _aten_operators():
            return False
        if namespace.startswith("torch.ops."):
            ops = look_up("torch._ops")
            return isinstance(found, ops.OpOverloadPacket | ops.OpOverload)
        return super().is_operator(namespace, member, found)

    def computes(self, namespace: str, member: str, function: Any) -> bool:
        if member in _aten_operators():
            return True
        if namespace not in ("torch", "torch.Tensor") and not member.startswith("_"):
            home = getattr(function, "__module__", None) or ""
            return home.startswith(("torch._C", namespace)) or function in _stand_ins()
        makes_tensor = member in ("tensor", "as_tensor", "asarray")
        return makes_tensor or (namespace != "torch.Tensor" and function in _stand_ins())

    def signature(self, api: str, function: Any) -> Signature | None:
        signature = super().signature(api, function)
        if signature is None and callable(function) and function in _stand_ins():
            # Built-in functions have their parameters' names only here, with `out` as positional.
            signature = signature_of(_stand_ins()[function])
            return signature and without(signature, "out")
        return signature

    def entry_name(self, api: str) -> str | None:
        return aten[1] if (aten := ATEN.fullmatch(api)) else None

    def entry(self, api: str) -> Entry | None:
        if not (name := self.entry_name(api)) or not (schema := schema_of(api)):
            return None
        public = re.sub(r"^(linalg|special|fft)_", r"\1.", name)
        return Entry(
            schema_signature(schema),
            [f"torch.ops.aten.{own}" for own in (name, name.removesuffix("_"))],
            [f"torch.{public}", f"torch.nn.functional.{public}"],
        )

    def unpatched(self, api: str, current: Any) -> Any:
        if not callable(current) or not re.match(r"torch\.ops\.\w+\.", api):
            return current
        # An operator prints as its name.
        if str(current) == api.removeprefix("torch.ops."):
            return current
        _, _, library, *path = api.split(".")
        found = look_up("torch._ops")._OpNamespace(library)
        for part in path:
            found = getattr(found, part, MISSING)
        return found

    @contextmanager
    def loading_plugins(self) -> Iterator[None]:
        # PyTorch makes this table once, and it must be keyed by the unpatched functions.
        _stand_ins()
        before = torch_libraries()
        yield
        self._libraries |= torch_libraries() - before


NAMES = TorchNames(
    "torch",
    "torch.Tensor",
    "torch.fft",
    "torch.linalg",
    "torch.nn.functional",
    "torch.nn.init",
    "torch.signal.windows",
    "torch.special",
)
