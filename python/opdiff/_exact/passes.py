from collections.abc import Sequence
from typing import Any

import torch

from opdiff._exact.dispatch import Dispatcher
from opdiff._exact.functions import Functions
from opdiff._exact.tensor import DTYPE_NAMES, ExactTensor, wrap
from opdiff._exact.trace import Trace
from opdiff._native import ExactPass, ExactVariable, ExactWeights

# A step reads an element, or keeps about 24 bytes.
WORK_LIMIT = 30_000_000

# A result's gradient: a capsule of its size, or one with the row-major positions that it covers.
Weight = object | tuple[object, Sequence[int]]


def native_weights(weights: Sequence[Weight]) -> ExactWeights:
    return ExactWeights(
        [(w[0], list(w[1])) if isinstance(w, tuple) else (w, None) for w in weights]
    )


class Pass:
    """One exact run of a call. Inside `with`, every torch call runs on opdiff's operators.

    Results are lazy, so `export` and `gradients` raise Unserved as well as the calls do. With a
    `side`, the inputs that need a gradient are moved by that many steps along the direction that
    `seed` gives, for `slopes`. A call that reaches `patch` is refused.
    """

    def __init__(
        self, limit: int = WORK_LIMIT, seed: int = 0, side: int | None = None, patch: object = None
    ) -> None:
        self._patch = patch
        self.limit = limit
        self.seed = seed
        self.native = ExactPass(limit, DTYPE_NAMES[torch.get_default_dtype()], seed, side)
        self._dispatcher = Dispatcher(self.native)
        self._guards: list[Any] = []

    def input(self, capsule: object, dtype: Any, needs_gradient: bool = False) -> ExactTensor:
        """The capsule's memory is read in place. It may hold a wider dtype than `dtype`."""
        with torch._C.DisableTorchFunction():
            variable = self.native.input(capsule, DTYPE_NAMES[dtype], needs_gradient)
            return wrap(variable, needs_gradient)

    def start_trace(self, operands: Sequence[ExactTensor]) -> Trace:
        """Of the calls from here on."""
        self._dispatcher.trace = Trace(self.variables(operands))
        return self._dispatcher.trace

    def __enter__(self) -> "Pass":
        # Below autograd, composite operators reach the dispatch mode before they are decomposed.
        self._guards.append(torch._C._AutoDispatchBelowADInplaceOrView())
        self._guards[-1].__enter__()
        torch._C._push_on_torch_dispatch_stack(self._dispatcher)
        torch._C._push_on_torch_function_stack(Functions(self._dispatcher, self._patch))
        return self

    def __exit__(self, *error: object) -> None:
        torch._C._pop_torch_function_stack()
        torch._C._pop_torch_dispatch_stack(None)
        self._guards.pop().__exit__(*error)

    def export(self, tensor: Any, positions: Sequence[int] | None = None) -> object:
        """A capsule, with floats in 64 bits. With row-major positions, only those, and flat."""
        return self.variables([tensor])[0].read(None if positions is None else list(positions))

    def gradients(self, outputs: Sequence[Any], weights: Sequence[Weight]) -> list[object]:
        """A capsule for each input that needs a gradient. Zero weights cost nothing."""
        return self.native.gradients(self.variables(outputs), native_weights(weights))

    def variables(self, tensors: Sequence[Any]) -> list[ExactVariable]:
        return [self._dispatcher.adopt(tensor).variable for tensor in tensors]

    @property
    def computations(self) -> int:
        """The ATen calls so far that may have done arithmetic."""
        return self._dispatcher.computations

    @property
    def cut(self) -> bool:
        """Whether the call let a value through without its gradient, as `detach` does."""
        return self._dispatcher.cut
