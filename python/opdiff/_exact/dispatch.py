"""Hands ATen calls to their definitions."""

from collections.abc import Sequence
from typing import Any

import torch

from opdiff._exact.overloads import Overload, overload_of
from opdiff._exact.tensor import DTYPE_NAMES, DTYPES, ExactTensor, mark_written, rebind, wrap
from opdiff._exact.trace import Trace
from opdiff._exact.unserved import Unserved
from opdiff._native import ExactOperator, ExactPass, ExactVariable

_CUTTING = frozenset(("detach", "detach_", "detach_copy", "item", "_local_scalar_dense"))


def _needs_gradient(values: Sequence[Any]) -> bool:
    for value in values:
        if type(value) is ExactTensor:
            if value.requires_grad:
                return True
        elif type(value) in (list, tuple) and _needs_gradient(value):
            return True
    return False


def _wrapped(result: Any, requires_grad: bool) -> Any:
    if type(result) is ExactVariable:
        return wrap(result, requires_grad)
    if type(result) is str:
        return DTYPES[result]
    return [_wrapped(r, requires_grad) for r in result] if type(result) is list else result


def _in_custom_function() -> bool:
    """Its forward runs with both modes of differentiation off, and its backward is unknown here."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


class Dispatcher:
    """A dispatch mode, without the bookkeeping for torch.compile that the public class does."""

    def __init__(self, native: ExactPass) -> None:
        self.native = native
        # Whether detach or no_grad has kept a gradient from flowing.
        self.cut = False
        # The ATen calls that may have done arithmetic.
        self.computations = 0
        self.trace: Trace | None = None
        # By id, and with the original, which keeps the id in use.
        self._constants: dict[int, tuple[Any, ExactTensor]] = {}

    def adopt(self, tensor: Any) -> ExactTensor:
        """An ordinary tensor as a constant. A write changes the constant, and not the original."""
        if type(tensor) is ExactTensor:
            return tensor
        if id(tensor) not in self._constants:
            if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
                raise Unserved("", "a tensor is not dense")
            with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
                plain = tensor.detach().cpu().resolve_conj().resolve_neg()
                capsule = torch._C._to_dlpack(plain)
            variable = self.native.input(capsule, DTYPE_NAMES[tensor.dtype], False)
            self._constants[id(tensor)] = tensor, wrap(variable, False)
            if self.trace:
                self.trace.add_constant(variable)
        return self._constants[id(tensor)][1]

    def _adapt(self, value: Any) -> ExactVariable | bytes:
        if isinstance(value, torch.Tensor):
            return self.adopt(value).variable
        if isinstance(value, torch.dtype):
            return DTYPE_NAMES[value].encode()
        raise Unserved("", f"an argument is a {type(value).__name__}")

    def apply(self, name: str, operator: ExactOperator, arguments: list[Any]) -> Any:
        """For a definition that has no schema."""
        tracked, flows = self._tracking(name, arguments)
        result = self.native.apply(operator, arguments, tracked, False, [], self._adapt)
        if self.trace:
            self.trace.add(name, arguments, result, [], self._adapt)
        return _wrapped(result, flows)

    def _tracking(self, name: str, sources: list[Any]) -> tuple[bool, bool]:
        """Whether gradients are on, and whether one flows through the call."""
        flows = _needs_gradient(sources)
        tracked = torch.is_grad_enabled()
        if flows and (not tracked or name in _CUTTING):
            if _in_custom_function():
                raise Unserved(name, "it is inside a custom autograd.Function")
            self.cut, flows = True, False
        return tracked, flows

    def __torch_dispatch__(
        self, aten: Any, _: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        overload = overload_of(aten)
        values = overload.arguments(args, kwargs)
        tracked, flows = self._tracking(overload.name, values[overload.sources])
        targets = [values[i] for i in overload.targets]
        self.computations += overload.computes
        taken = [values[i] for i in overload.taken]
        result = self.native.apply(
            overload.operator,
            taken,
            tracked,
            overload.is_view,
            [] if overload.rebinds else targets,
            self._adapt,
        )
        if self.trace:
            self.trace.add(overload.name, taken, result, targets, self._adapt)
        if targets:
            self._finish_writes(overload, targets, result, flows)
            return (None, targets[0], tuple(targets))[min(overload.results, 2)]
        result = _wrapped(result, flows)
        if overload.is_view:
            base = self.adopt(args[0])
            for view in result if type(result) is list else (result,):
                if view.variable.aliases(base.variable):
                    view.viewed = base
        return tuple(result) if overload.results > 1 else result

    def _finish_writes(
        self, overload: Overload, targets: list[Any], result: Any, flows: bool
    ) -> None:
        variables = result if type(result) is list else [result] * len(targets)
        for given, variable in zip(targets, variables, strict=False):
            target = self.adopt(given)
            if variable is not None and (
                overload.rebinds or variable.layout()[0] != list(target.shape)
            ):
                if target is not given:
                    raise Unserved(overload.name, "it reshapes a tensor from outside the pass")
                if not overload.rebinds and target.dtype is not wrap(variable, False).dtype:
                    raise Unserved(overload.name, "`out` has another shape and another dtype")
                rebind(target, wrap(variable, False))
                target.requires_grad = False
            elif flows and target.variable.layout()[-1]:
                raise Unserved(overload.name, "it writes a gradient's path into a detached view")
            if flows:
                mark_written(target)
