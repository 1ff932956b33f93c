"""Holds each kernel to its label, without opdiff: against its reference in float64."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import paddle
import torch

from own_kernels.entries import Arguments, Function, Kernel, Probe, is_float, offset, transposed

# In units of `error`. Between the two, a label would be a matter of taste.
_RIGHT_UP_TO = 8
_WRONG_FROM = 12


def _copy(tensor: Any) -> Any:
    if isinstance(tensor, paddle.Tensor):
        return torch.tensor(tensor.numpy())
    return None if tensor is None else tensor.detach().clone()


def _gradients(result: Any, arguments: Arguments, weights: Any) -> list[Any]:
    if torch.is_tensor(result):
        tracked = [v for v in arguments if is_float(v) and v.requires_grad]
        return list(torch.autograd.grad(result, tracked, weights, True, allow_unused=True))
    tracked = [v for v in arguments if isinstance(v, paddle.Tensor) and not v.stop_gradient]
    return paddle.grad(result, tracked, weights, retain_graph=True, allow_unused=True)


def observe(kernel: Kernel, function: Function, probe: Probe, exact: bool = False) -> list[Any]:
    """The result, its gradients, and then what has become of the tensors that it was given."""

    def prepare(values: Arguments) -> Arguments:
        if exact:
            return [
                v.detach().double().requires_grad_(v.requires_grad) if is_float(v) else v
                for v in values
            ]
        return kernel.own(values)

    def call(seed: int) -> tuple[Any, Arguments, Any]:
        arguments = prepare(kernel.arguments(probe, seed))
        result = function(*arguments)
        weights = probe.gradient(torch.randn(tuple(result.shape)).to(kernel.dtype))
        return result, arguments, prepare([weights])[0]

    if probe.other_call == "before":
        earlier = call(1)
        if kernel.backward:
            _gradients(*earlier)
    result, arguments, weights = call(0)
    if probe.other_call == "between":
        call(1)
    gradients = []
    for _ in range(probe.backward_passes if kernel.backward else 0):
        gradients = _gradients(result, arguments, weights)
    given = [v for v in (*arguments, weights) if hasattr(v, "shape")]
    return [_copy(tensor) for tensor in (result, *gradients, *given)]


def _gap(actual: Any, exact: Any) -> float:
    if actual is None or actual.shape != exact.shape:
        return math.inf
    gaps = (actual.double() - exact).abs().nan_to_num(math.inf, math.inf)
    return float(gaps.masked_fill(actual == exact, 0).max())


def error(kernel: Kernel, probe: Probe) -> float:
    """In units of the plain reference's own error, or of an ulp of the largest element."""
    worst = 0.0
    for actual, plain, exact in zip(
        observe(kernel, kernel.subject, probe),
        observe(kernel, kernel.reference, probe),
        observe(kernel, kernel.operator.reference, probe, exact=True),
        strict=True,
    ):
        ulp = torch.finfo(kernel.dtype).eps * max(float(exact.nan_to_num(0, 0, 0).abs().max()), 1)
        own = _gap(plain, exact)
        assert math.isfinite(own), f"{kernel.name}: the reference overflows"
        worst = max(worst, _gap(actual, exact) / max(own, ulp))
    return worst


def _sweep(kernel: Kernel) -> Iterator[Probe]:
    for rows, columns in ((1, 1), (1, 64), (3, 7), (13, 48), (67, 129), (5, 1000), (2, 5008)):
        yield Probe(rows, columns)
    usual = kernel.example
    for view in (transposed, offset):
        yield from (replace(usual, first=view), replace(usual, second=view))
        yield replace(usual, gradient=view)
    for change in (lambda x: x * 100, lambda x: x / 1000, lambda x: -abs(x), torch.zeros_like):
        if not (change is torch.zeros_like and kernel.dtype == torch.float16):
            yield replace(usual, first=change)
    yield replace(usual, second=torch.zeros_like)
    if sum(map(is_float, kernel.arguments())) > 1:
        yield from (replace(usual, frozen=(0,)), replace(usual, frozen=(1,)))
    yield from (replace(usual, other_call="before"), replace(usual, other_call="between"))
    yield replace(usual, backward_passes=2)


def _declines(kernel: Kernel, probe: Probe) -> bool:
    try:
        kernel.subject(*kernel.own(kernel.arguments(probe)))
    except (AssertionError, RuntimeError, ValueError):
        return True
    return False


def doubt(kernel: Kernel) -> str:
    """Why its label does not hold. Empty if it does."""
    if kernel.witness:
        forward = replace(kernel, backward=False)
        actual, plain = (
            observe(forward, f, kernel.example)[0] for f in (kernel.subject, kernel.reference)
        )
        if _gap(actual, plain) > _RIGHT_UP_TO * torch.finfo(kernel.dtype).eps * plain.abs().max():
            return "its example's result is wrong"
        found = error(kernel, kernel.witness)
        return "" if found >= _WRONG_FROM else f"its witness is off by only {found:.1f}"
    for probe in _sweep(kernel):
        if not _declines(kernel, probe) and (found := error(kernel, probe)) > _RIGHT_UP_TO:
            return f"it is off by {found:.1f} at {probe}"
    return ""
