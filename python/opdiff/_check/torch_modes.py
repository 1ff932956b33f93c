"""Dispatch modes around a caller's functions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from opdiff._calls.stepwise import watching

_aten = torch.ops.aten
_UNINITIALISED = {
    _aten.empty,
    _aten.empty_like,
    _aten.empty_strided,
    _aten.new_empty,
    _aten.new_empty_strided,
}
_ALLOCATORS = _UNINITIALISED | {_aten.zeros, _aten.zeros_like, _aten.new_zeros}
_GUARD_BYTES = 1 << 16
# As in src/tensor/guarded.h: a huge float.
_GUARD_BYTE = 0x7B
_MOST_GUARDED = 12
# A subject with more steps is made of the framework's operators, which stay within their tensors.
_MOST_STEPS = 150


class Widening:
    """References say `x.float()` to gain precision, which a run in float64 would lose there."""

    def __init__(self, dtypes: set[str]) -> None:
        self._narrow = {
            getattr(torch, name)
            for name in {"float32", *dtypes}
            if name.startswith(("float16", "float32", "bfloat"))
        }

    def __torch_dispatch__(
        self, operator: Any, _: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if kwargs.get("dtype") in self._narrow:
            kwargs = {**kwargs, "dtype": torch.float64}
        return operator(*args, **kwargs)


class Guards:
    """Puts guard bytes behind the tensors that a subject allocates, and poison into them. A store
    without its mask then shows, and spares the caller's heap."""

    poison = _GUARD_BYTE

    def __init__(self) -> None:
        self._is_useful = True
        self._steps = 0
        self._guarded: list[tuple[Any, str]] = []

    # For `torch.compile`, which is to compile as usual.
    is_infra_mode = staticmethod(lambda: False)
    ignore_compile_internals = staticmethod(lambda: True)

    @contextmanager
    def around_pass(self, complaints: list[str]) -> Iterator[None]:
        if not self._is_useful:
            yield
            return
        self._steps = 0
        try:
            with watching(self):
                yield
            for guard, name in self._guarded:
                if (stray := guard != _GUARD_BYTE).any():
                    reach = int(stray.nonzero()[-1]) + 1
                    complaints.append(f"a stray write up to {reach} bytes past the end of {name}")
        finally:
            self._guarded = []
            self._is_useful = self._steps <= _MOST_STEPS

    def _with_guard(self, plain: Any, is_uninitialised: bool) -> Any:
        size = plain.untyped_storage().nbytes()
        buffer = plain.new_full([size + _GUARD_BYTES], _GUARD_BYTE, dtype=torch.uint8)
        # An integer may be read as an index.
        buffer[:size] = self.poison if is_uninitialised and plain.is_floating_point() else 0
        dtype = str(plain.dtype).removeprefix("torch.")
        self._guarded.append(
            (buffer[size:], f"a {dtype} {list(plain.shape)} that the call allocates")
        )
        return plain.set_(buffer.untyped_storage(), 0, plain.shape, plain.stride())

    def __torch_dispatch__(
        self, operator: Any, _: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        self._steps += 1
        kwargs = kwargs or {}
        if operator.namespace != "aten" and args and type(args[0]) is torch.Tensor:
            # A custom operator allocates inside, where a mode is usually off.
            keys = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)
            with watching(self):
                return operator.redispatch(keys & torch._C._dispatch_keys(args[0]), *args, **kwargs)
        result = operator(*args, **kwargs)
        kind = operator.overloadpacket
        if kind not in _ALLOCATORS or len(self._guarded) >= _MOST_GUARDED or "out" in kwargs:
            return result
        is_plain = type(result) is torch.Tensor and result.layout is torch.strided
        if not is_plain or result.numel() == 0 or result.is_meta or kwargs.get("pin_memory"):
            return result
        return self._with_guard(result, kind in _UNINITIALISED)
