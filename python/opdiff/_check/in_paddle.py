"""Paddle in a caller's process."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import paddle

from opdiff._base.refusal import Reason
from opdiff._check.caller import CallersFramework
from opdiff._frameworks.framework import Operand
from opdiff._frameworks.paddle.adapter import Paddle

_NAN_CHECK = "FLAGS_check_nan_inf"


class Adapter(Paddle, CallersFramework):
    saved_tensors_hooks = paddle.autograd.saved_tensors_hooks
    signs = (
        *Paddle.signs,
        # Paddle will not drop a gradient that a PyLayer gives for a frozen input.
        (Reason.UNSUPPORTED, r"backward function should return None at"),
    )

    def __init__(self, tensors: Sequence[Any]) -> None:
        if not all(x.is_dense() and (x._is_initialized() or 0 in x.shape) for x in tensors):
            raise TypeError("opdiff.check takes no sparse or uninitialised tensor")
        self._place = paddle.CPUPlace()
        self._checks_nan = False
        self._devices = [x.place for x in tensors if not x.place.is_cpu_place()][:1]
        if self._devices:
            self.device = str(self._devices[0]).removeprefix("Place(").removesuffix(")")

    def strides(self, tensor: Any) -> list[int]:
        return [] if tensor.is_contiguous() or min(tensor.strides) < 0 else list(tensor.strides)

    def wrap(self, operand: Operand, needs_gradient: bool = False) -> Any:
        is_tensor = isinstance(operand, paddle.Tensor)
        return operand if is_tensor else super().wrap(operand, needs_gradient)

    def beside(self, other: Any, operand: Operand, needs_gradient: bool = False) -> Any:
        self._place = other.place
        return self.wrap(operand, needs_gradient)

    def export(self, tensor: Any) -> object | None:
        if tensor._is_initialized() and not tensor.place.is_cpu_place():
            # The copy first packs a view, in place.
            tensor = tensor.detach()._copy_to(paddle.CPUPlace(), True)
        return super().export(tensor)

    def synchronise(self) -> None:
        for place in self._devices:
            paddle.device.synchronize(place)

    def has_own_backward(self, output: Any) -> bool:
        seen, waiting = set(), [output.grad_fn]
        while waiting:
            if (node := waiting.pop()) is None or node.node_ptr() in seen:
                continue
            if "PyLayer" in node.name() or "CustomOp" in node.name():
                return True
            seen.add(node.node_ptr())
            waiting += node.next_functions
        return False

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with ExitStack() as undo:
            # `paddle.seed` reaches them all.
            for kind in {"cpu", paddle.get_device(), self.device}:
                undo.callback(paddle.set_rng_state, paddle.get_rng_state(kind), kind)
            undo.callback(paddle.set_default_dtype, paddle.get_default_dtype())
            undo.callback(paddle.set_flags, paddle.get_flags(_NAN_CHECK))
            paddle.set_flags({_NAN_CHECK: False})
            undo.enter_context(paddle.enable_grad())
            yield

    def evaluate(self, call: Any, inputs: list[Any]) -> Any:
        # A PyLayer or a backward that raises leaves grad mode off.
        with paddle.enable_grad():
            return super().evaluate(call, inputs)

    @contextmanager
    def widened(self, dtypes: set[str]) -> Iterator[None]:
        narrow = [
            getattr(paddle, name)
            for name in ("float32", "float16", "bfloat16")
            if name in {"float32", *dtypes}
        ]
        cast, usual = paddle._C_ops.cast, paddle.get_default_dtype()

        def wide_cast(x: Any, dtype: Any) -> Any:
            return cast(x, paddle.float64 if dtype in narrow else dtype)

        paddle.set_default_dtype("float64")
        paddle._C_ops.cast = wide_cast
        try:
            yield
        finally:
            paddle._C_ops.cast = cast
            paddle.set_default_dtype(usual)
