"""Paddle's reference on an accelerator."""

from collections.abc import Callable
from typing import Any

from opdiff._backends.framework import Framework, Operand
from opdiff._backends.torch_adapter import from_capsule, to_capsule
from opdiff._execution import Body, ReferenceRunner, Runner
from opdiff._native import Call
from opdiff._refusal import Reason
from opdiff._run import Run
from opdiff._stopwatch import Stopwatch


def _reusable(operands: list[Operand]) -> Callable[[], list[Operand]]:
    """A capsule can be taken only once."""
    views = [operand if type(operand) is tuple else (operand,) for operand in operands]
    kept = [(from_capsule(capsule), layout) for capsule, *layout in views]
    return lambda: [(to_capsule(t), *layout) if layout else to_capsule(t) for t, layout in kept]


class DeviceReference(ReferenceRunner):
    """Where PyTorch cannot run a record on the device, it runs on the CPU: only that refusal
    says anything about the call."""

    def __init__(self, framework: Framework, body: Body, on_cpu: Runner) -> None:
        super().__init__(on_cpu.name, framework, framework.creating_here(body), on_cpu.procedure)
        self._unplaced = ReferenceRunner(on_cpu.name, framework, body, on_cpu.procedure)
        self._on_cpu = on_cpu

    def _attempt(self, step: Callable[[], Any]) -> Any:
        """None for an ordinary exception."""
        try:
            return step()
        except Exception as error:
            if self.explain(error)[0] in (Reason.OUT_OF_MEMORY, Reason.DEVICE_FAULT):
                raise
        return None

    def forward(
        self,
        call: Call,
        operands: list[Operand],
        needs_gradient: list[bool],
        seed: int,
        widened: bool,
        observed: Run | None,
    ) -> Run:
        fresh, on_device = _reusable(operands), super().forward
        rest = (needs_gradient, seed, widened, observed)
        doubles = widened or any(spec.dtype in ("float64", "complex128") for spec in call.tensors)
        run = None
        if self.framework.has_float64 or not doubles:
            run = self._attempt(lambda: on_device(call, fresh(), *rest))
        return run or self._on_cpu.forward(call, fresh(), *rest)

    def stopwatch(
        self, call: Call, operands: list[Operand], needs_gradient: list[bool], *_: object
    ) -> Stopwatch:
        fresh = _reusable(operands)
        if call.tensors:
            # Choosing the device for new tensors slows every call, and most records make none.
            watch = self._unplaced.stopwatch(call, fresh(), needs_gradient)
            if self._attempt(lambda: watch.forward(1)) is not None:
                return watch
        return super().stopwatch(call, fresh(), needs_gradient)
