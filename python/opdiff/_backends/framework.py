from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from opdiff._refusal import Signs


class Framework(ABC):
    """A framework, computing on one device."""

    name: str
    tensor_type: type
    signs: Signs
    device = "cpu"

    @abstractmethod
    def wrap(self, capsule: object, needs_gradient: bool = False) -> Any:
        """A tensor over the capsule's memory."""

    @abstractmethod
    def export(self, tensor: Any) -> object | None:
        """A capsule of host memory, dense. None for a tensor that was never initialised."""

    @abstractmethod
    def to_torch(self, tensor: Any) -> Any:
        """The same values as a PyTorch tensor on the CPU, outside any graph."""

    @abstractmethod
    def is_differentiable(self, tensor: Any) -> bool: ...

    @abstractmethod
    def gradients(
        self, outputs: Sequence[Any], inputs: Sequence[Any], output_gradients: Sequence[Any]
    ) -> Sequence[Any]:
        """One per input; None where the outputs do not depend on it."""

    @abstractmethod
    def seed(self, seed: int) -> None: ...

    @abstractmethod
    def convert(self, kind: str, name: str) -> Any:
        """The object for a case's `Dtype(...)`, `Place(...)` and the like: see `Call.values`."""

    @abstractmethod
    def environment(self) -> tuple[str, dict[str, Any]]:
        """The version, and the flags that can change a verdict."""

    def device_for(self, name: Any) -> Any:
        """A string that names a GPU means the worker's own device."""
        accelerators = ("gpu", "cuda", "xpu", "npu")
        return self.device if isinstance(name, str) and name.startswith(accelerators) else name
