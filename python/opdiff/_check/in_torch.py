"""PyTorch in a caller's process."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch

from opdiff._calls import stepwise
from opdiff._check.caller import CallersFramework
from opdiff._check.torch_modes import Guards, Widening
from opdiff._frameworks.framework import Operand
from opdiff._frameworks.torch.adapter import Torch, from_capsule


class Adapter(Torch, CallersFramework):
    has_steps = True
    saved_tensors_hooks = torch.autograd.graph.saved_tensors_hooks

    def __init__(self, tensors: Sequence[Any]) -> None:
        for x in tensors:
            if x.layout is not torch.strided or x.is_meta or x.is_quantized or x.is_nested:
                raise TypeError("opdiff.check takes no sparse, nested, quantised or meta tensor")
        self._devices = list(dict.fromkeys(x.device for x in tensors if not x.is_cpu))
        self._modules = [(torch.get_device_module(d), d) for d in self._devices]
        if self._devices:
            self.device = str(self._devices[0])
        self._guards = Guards()
        self._fresh = torch.Generator()

    def strides(self, tensor: Any) -> list[int]:
        return [] if tensor.is_contiguous() else list(tensor.stride())

    def wrap(self, operand: Operand, needs_gradient: bool = False) -> Any:
        return operand if torch.is_tensor(operand) else super().wrap(operand, needs_gradient)

    def beside(self, other: Any, operand: Operand, needs_gradient: bool = False) -> Any:
        if other.is_cpu:
            return self.wrap(operand, needs_gradient)
        # A copy of a view would be packed.
        capsule, *view = operand if type(operand) is tuple else (operand,)
        tensor = from_capsule(capsule).to(other.device)
        return (tensor.as_strided(*view).detach() if view else tensor).requires_grad_(
            needs_gradient
        )

    def export(self, tensor: Any) -> object:
        return super().export(tensor if tensor.is_cpu else self.to_torch(tensor).cpu())

    def synchronise(self) -> None:
        for module, device in self._modules:
            module.synchronize(*([] if device.type == "mps" else [device]))

    def has_own_backward(self, output: Any) -> bool:
        seen, waiting = set(), [output.grad_fn]
        while waiting:
            if (node := waiting.pop()) is None or node in seen:
                continue
            # The framework's own nodes have a class of their name.
            if not hasattr(torch._C._functions, type(node).__name__):
                return True
            seen.add(node)
            waiting += [other for other, _ in node.next_functions]
        return False

    def _seeded_state(self, device: Any, seed: int) -> Any:
        return torch.Generator(device).manual_seed(seed).get_state()

    def seed(self, seed: int) -> None:
        super().seed(seed)
        for module, device in self._modules:
            module.set_rng_state(self._seeded_state(device, seed), device)

    def has_drawn(self, seed: int) -> bool:
        return not torch.equal(
            self.random_state(), self._fresh.manual_seed(seed).get_state()
        ) or any(
            not torch.equal(module.get_rng_state(device), self._seeded_state(device, seed))
            for module, device in self._modules
        )

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with ExitStack() as undo:
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            for module, device in self._modules:
                undo.callback(module.set_rng_state, module.get_rng_state(device), device)
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            undo.enter_context(torch.inference_mode(False))
            undo.enter_context(torch.enable_grad())
            # It would raise on every NaN among the edge values.
            undo.enter_context(torch.autograd.set_detect_anomaly(False))
            yield

    @contextmanager
    def widened(self, dtypes: set[str]) -> Iterator[None]:
        usual = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            # A compiled reference would hide its steps.
            compiles = "torch._dynamo" in sys.modules
            eager = torch.compiler.set_stance("force_eager") if compiles else nullcontext()
            with eager, stepwise.watching(Widening(dtypes)):
                yield
        finally:
            torch.set_default_dtype(usual)

    def stepwise(self, name: str) -> AbstractContextManager[None]:
        return stepwise.watching(stepwise.mode_for(name))

    def guarding(self, complaints: list[str]) -> AbstractContextManager[None]:
        return self._guards.around_pass(complaints) if self.has_guards else nullcontext()

    def poison(self, byte: int) -> None:
        self._guards.poison = byte ^ 0xFF

    def can_fork(self) -> bool:
        # With a card in sight, the first backward starts threads that a fork would lack.
        return super().can_fork() and not torch.accelerator.is_available()

    def after_fork(self) -> None:
        # OpenMP's threads are gone, and it would wait for them.
        torch.set_num_threads(1)
