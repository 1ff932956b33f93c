"""What the benchmark knows of a kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

Function = Callable[..., Any]
Arguments = list[Any]


@dataclass(frozen=True)
class Operator:
    reference: Function
    arguments: Callable[[int, int], Arguments]
    """For some rows and columns, in float32."""
    in_paddle: Function | None = None
    """The same reference."""


@dataclass(frozen=True)
class Probe:
    """One use of a kernel: a call, and a backward pass if it has one."""

    rows: int = 8
    columns: int = 64
    first: Function = lambda x: x
    """Changes the first argument."""
    second: Function = lambda x: x
    gradient: Function = lambda g: g
    frozen: tuple[int, ...] = ()
    other_call: str = ""
    """On other values: "before" this one, or "between" its two passes."""
    backward_passes: int = 1


@dataclass(frozen=True)
class Kernel:
    name: str
    subject: Function
    operator: Operator
    fault: str = ""
    """Empty for a right kernel."""
    witness: Probe | None = None
    example: Probe = field(default_factory=Probe)
    dtype: Any = torch.float32
    backward: bool = True
    double: bool = True
    """Whether it computes in float64 when given that, as gradcheck needs."""
    paddle: bool = False

    @property
    def reference(self) -> Function:
        found = self.operator.in_paddle if self.paddle else self.operator.reference
        assert found
        return found

    def arguments(self, probe: Probe | None = None, seed: int = 0) -> Arguments:
        """In PyTorch. The same for the same seed."""
        probe = probe or self.example
        torch.manual_seed(seed)
        values = self.operator.arguments(probe.rows, probe.columns)
        values = [v.to(self.dtype) if is_float(v) else v for v in values]
        values[:2] = [f(v) for f, v in zip((probe.first, probe.second), values, strict=False)]
        for position, value in enumerate(values):
            if is_float(value):
                value.requires_grad_(self.backward and position not in probe.frozen)
        return values

    def own(self, values: Arguments) -> Arguments:
        """In the kernel's framework."""
        return [_to_paddle(v) if self.paddle and torch.is_tensor(v) else v for v in values]


def _to_paddle(tensor: Any) -> Any:
    import paddle

    return paddle.to_tensor(tensor.detach().numpy(), stop_gradient=not tensor.requires_grad)


def is_float(value: Any) -> bool:
    return torch.is_tensor(value) and value.is_floating_point()


def wide(x: torch.Tensor) -> torch.Tensor:
    """In the accumulator's dtype."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def transposed(x: torch.Tensor) -> torch.Tensor:
    """The same values, with the columns contiguous."""
    return x.mT.contiguous().mT if x.dim() > 1 else torch.stack([x, x], -1)[..., 0]


def offset(x: torch.Tensor) -> torch.Tensor:
    """The same values, in the second half of a buffer."""
    return torch.stack([torch.zeros_like(x), x])[1]
