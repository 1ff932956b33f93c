from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from opdiff._base.arrays import to_capsule
from opdiff._base.refusal import Reason, Refusal, Signs, explain
from opdiff._frameworks.placement import Settings
from opdiff._frameworks.transforms import Transforms
from opdiff._native import Call

Operand = Any
"""A DLPack capsule of host memory, or for a view (capsule, shape, strides, offset)."""

Function = Callable[..., Any]

Tensors = Sequence[Any]
Pullback = Callable[[Tensors, Tensors, Tensors, bool], Tensors]
"""Takes some of a call's outputs, some of its inputs, a gradient for each of these outputs, and
whether it will be asked again. Gives one for each input, or None if no output depends on it."""

Switches = dict[str, Callable[[], object]]
"""By name: reads a setting of the process, which a call must leave as it is."""


@dataclass(frozen=True)
class FailedCall:
    call: Call
    function: Function | None
    record_names: Sequence[str]
    """Empty without a record."""
    parameters: Sequence[str]
    """Of each argument."""
    argument: Callable[[str, list[Any]], Any]
    """Picks a parameter's among `Call.values`."""


@dataclass(frozen=True)
class Graph:
    """What is asked of a compiler."""

    dynamic: bool = False
    """Whether it leaves the tensors' extents open."""
    whole: bool = True
    """Whether it refuses a call that is not one graph."""
    profiled: bool = False
    """Whether the profiler has to see its kernels."""
    constants: Collection[int] = ()
    """The tensors, counted through the arguments, whose values it may build in."""


FIXED = Graph()


class Framework(ABC):
    """A framework, computing on one device. Its tensors must have `+`, to sum gradients."""

    name: str
    tensor_type: type
    clone: Callable[[Any], Any]
    """Taken before any plugin can patch it."""
    signs: Signs = ()
    transforms = Transforms()
    device = "cpu"
    amp = False
    has_float64 = True
    dtype_for: Function | None = None
    """For a `dtype` that a line gives as a string, if the framework takes none."""
    compiled_calls_write = True
    """Whether a compiled in-place call updates its argument."""
    graphs_share_kernels = False
    """Whether a compiled call runs the very kernels of an eager one."""
    vital_switches: Sequence[Callable[[], object]] = ()
    """With these changed, a later case could pass unchecked, and put them back unnoticed."""

    @abstractmethod
    def wrap(self, operand: Operand, needs_gradient: bool = False) -> Any:
        """A tensor over the operand's memory."""

    def inputs(self, call: Call, operands: list[Operand], needs_gradient: list[bool]) -> list[Any]:
        """The call's tensors, each where its line puts it."""
        return list(map(self.wrap, operands, needs_gradient))

    def creating_here(self, body: Function) -> Function:
        """`body`, with this device as the place of the tensors that it makes from nothing."""
        return body

    def first_calls(self) -> Sequence[tuple[Function, int]]:
        """Functions of so many square matrices, whose first call loads or sets up much."""
        return ()

    def prepare(self, call: Call) -> None:  # noqa: B027
        """Before each forward pass."""

    def apply(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Runs one of _calls/steps.py."""
        return step(*arguments)

    def synchronise(self) -> None:  # noqa: B027
        """Waits for the device, and raises what it has to report."""

    def explain(self, error: BaseException) -> tuple[int, str]:
        return explain(error, self.signs)

    def reconsider(self, reason: int, message: str, failed: FailedCall) -> tuple[int, str]:
        """What `explain` has said of a subject's exception, in the light of the call."""
        return reason, message

    def poison(self, byte: int) -> None:  # noqa: B027
        """Fills the device memory that the next call may get. The host's heap is seen to."""

    def _autocast(
        self, dtype: str | None = None, pure: bool = False
    ) -> AbstractContextManager[Any]:
        """To the framework's usual dtype, unless one is named."""
        return nullcontext()

    @cached_property
    def _autocast_works(self) -> bool:
        matrix = self.wrap(to_capsule(np.ones((2, 2), np.float32)))
        with self._autocast():
            return hasattr(matrix, "__matmul__") and (matrix @ matrix).dtype != matrix.dtype

    def autocast(self, call: Call) -> AbstractContextManager[Any]:
        if not self._autocast_works:
            raise Refusal(
                Reason.UNSUPPORTED, f"{self.name}'s autocast does nothing on {self.device}"
            )
        return self._autocast(*call.autocast or ())

    @abstractmethod
    def export(self, tensor: Any) -> object | None:
        """A capsule of host memory, dense, or a `Resident`. None if it was never initialised."""

    @abstractmethod
    def to_torch(self, tensor: Any) -> Any:
        """The same values as a PyTorch tensor on the CPU, outside any graph."""

    @abstractmethod
    def evaluate(self, call: Callable[[list[Any]], Any], inputs: list[Any]) -> tuple[Any, Pullback]:
        """The result of `call(inputs)`, and its gradients.

        It calls once. It may open a tape first, or pass stand-ins for the inputs.
        """

    @abstractmethod
    def is_differentiable(self, tensor: Any) -> bool:
        """True of an input that needs a gradient, and of an output that depends on one."""

    def takes_gradient(self, tensor: Any) -> bool:
        """Of an input, after the call."""
        return self.is_differentiable(tensor)

    @abstractmethod
    def seed(self, seed: int) -> None: ...

    def random_state(self) -> Any:
        """A tensor that changes whenever it draws random numbers. Asked of the reference only."""
        raise NotImplementedError

    @abstractmethod
    def convert(self, kind: str, name: str) -> Any:
        """The object for a case's `Dtype(...)`, `Place(...)` and the like: see `Call.values`."""

    @abstractmethod
    def version(self) -> str: ...

    def switches(self, settings: Settings, has_device: bool) -> Switches:
        return {}

    def compilers(self) -> Sequence[str]:
        """This build's, the usual one first."""
        return ()

    def compile(
        self, function: Function, compiler: str, graph: Graph = FIXED
    ) -> tuple[Function, Callable[[], bool]]:
        """Also gives a way to ask, after a call, whether a graph was built.

        Without a name, the compiler is the device's usual one.
        """
        raise NotImplementedError

    def cannot_trace(self, error: Exception) -> bool:
        """Whether a compiler says that it does not take such a call, and has not merely failed."""
        return False

    def device_for(self, name: Any) -> Any:
        """A string that names a GPU means the worker's own device."""
        accelerators = ("gpu", "cuda", "xpu", "npu")
        return self.device if isinstance(name, str) and name.startswith(accelerators) else name
