"""One side's run of a call: `Backend` and `Execution` of src/check/backend.h."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from opdiff._arrays import to_capsule
from opdiff._backends import torch_adapter
from opdiff._backends.framework import Framework
from opdiff._binding import Caller, Values
from opdiff._native import Call
from opdiff._refusal import Reason, Refusal, describe, explain
from opdiff._results import UNSPECIFIED, Kind, Violation, flatten, map_leaves

Output = tuple[int, str, object, bool]
"""Kind, label, capsule or None, and whether it is differentiable."""

Body = Callable[[Values, "Run | None"], Any]
"""Makes the call, given the arguments and the subject's run if this side may follow it."""

_TENSOR = int(Kind.TENSOR)


class Run:
    """A forward pass that has run."""

    drew_random = False

    def __init__(self, framework: Framework, inputs: list[Any], result: Any) -> None:
        self._framework = framework
        self._inputs = inputs
        self._result = result
        # Where a record compares through derived tensors: these, and the copies they come from.
        self._derived: dict[int, Any] = {}
        self._copies: dict[int, Any] = {}
        if type(result) is framework.tensor_type:
            self._leaves = [result]
            self.structure = "_"
        else:
            self._leaves = []
            self.structure = flatten(result, self._leaves)
        self.outputs = [self._describe(leaf) for leaf in self._leaves]

    def _describe(self, leaf: Any) -> Output:
        framework = self._framework
        if isinstance(leaf, framework.tensor_type):
            capsule = framework.export(leaf)
            if capsule is not None:
                return (_TENSOR, "", capsule, framework.is_differentiable(leaf))
        elif isinstance(leaf, np.ndarray):
            return (int(Kind.NUMBER), "", to_capsule(leaf), False)
        elif leaf is UNSPECIFIED:
            return (int(Kind.UNSPECIFIED), "", None, False)
        elif leaf is not None:
            # A string or a dtype: its text is compared.
            text = str(leaf).removeprefix(f"{framework.name}.").encode(errors="replace")
            return (int(Kind.NUMBER), "", to_capsule(np.frombuffer(text, np.uint8)), False)
        return (int(Kind.NONE), "", None, False)

    def as_torch(self) -> Any:
        """The result with PyTorch tensors, outside any graph."""
        return map_leaves(self._result, self._leaf_to_torch)

    def _leaf_to_torch(self, leaf: Any) -> Any:
        is_tensor = isinstance(leaf, self._framework.tensor_type)
        return self._framework.to_torch(leaf) if is_tensor else leaf

    def add_changed(self, name: str, value: Any) -> None:
        """Adds the tensors of an argument that the call is meant to update."""
        for tensor in value if isinstance(value, list | tuple) else [value]:
            if isinstance(tensor, self._framework.tensor_type):
                kind, _, capsule, _ = self._describe(tensor)
                self.outputs.append((kind, f"{name} after the call", capsule, False))

    def derive(self, kind: Kind, view: Callable[[Any], Mapping[str, Any] | None]) -> None:
        """Adds what `view` makes of the result. Derived tensors replace the result's values."""
        copies = []

        def copy(leaf: Any) -> Any:
            copies.append(self._leaf_to_torch(leaf))
            if kind is Kind.TENSOR and self.outputs[len(copies) - 1][3]:
                tensor = copies[-1]
                if tensor.is_floating_point() or tensor.is_complex():
                    self._copies[len(copies) - 1] = tensor.requires_grad_()
            return copies[-1]

        result = map_leaves(self._result, copy)
        if kind is Kind.TENSOR:
            for index, output in enumerate(self.outputs[: len(copies)]):
                if output[0] == Kind.TENSOR:
                    self.outputs[index] = (int(Kind.SHAPE_ONLY), "", output[2], False)
        try:
            derived = view(result) or {}
        except Violation as violation:
            self.add_violation(str(violation))
        except (RuntimeError, IndexError, TypeError, ValueError, AttributeError) as error:
            self.add_violation(f"the result cannot be checked: {describe(error)}")
        else:
            for label, value in derived.items():
                tensor = torch.as_tensor(value)
                self._derived[len(self.outputs)] = tensor
                capsule = torch_adapter.to_capsule(tensor.resolve_conj().resolve_neg())
                self.outputs.append((int(kind), label, capsule, tensor.requires_grad))

    def add_violation(self, complaint: str) -> None:
        self.outputs.append((int(Kind.VIOLATION), complaint, None, False))

    def backward(self, capsules: list[object]) -> list[object]:
        framework = self._framework
        if self._copies:
            capsules = self._pull_back(capsules)
        # Paddle refuses an output that is listed twice.
        pairs: dict[int, tuple[Any, Any]] = {}
        for leaf, capsule in zip(self._leaves, capsules, strict=False):
            if capsule is not None:
                gradient = framework.wrap(capsule)
                earlier = pairs.get(id(leaf))
                pairs[id(leaf)] = (leaf, gradient if earlier is None else earlier[1] + gradient)
        wanted = [i for i, x in enumerate(self._inputs) if framework.is_differentiable(x)]
        found: list[object] = [None] * len(self._inputs)
        if pairs and wanted:
            gradients = framework.gradients(
                [leaf for leaf, _ in pairs.values()],
                [self._inputs[index] for index in wanted],
                [gradient for _, gradient in pairs.values()],
            )
            for index, gradient in zip(wanted, gradients, strict=True):
                found[index] = None if gradient is None else framework.export(gradient)
        return found

    def _pull_back(self, capsules: list[object]) -> list[object]:
        """From gradients of the derived tensors to gradients of the result."""
        used = [index for index in self._derived if capsules[index] is not None]
        gradients = torch.autograd.grad(
            [self._derived[index] for index in used],
            list(self._copies.values()),
            [torch_adapter.from_capsule(capsules[index]) for index in used],
            allow_unused=True,
        )
        pulled: list[object] = [None] * len(self._leaves)
        for index, gradient in zip(self._copies, gradients, strict=True):
            if gradient is not None:
                dense = torch.empty(gradient.shape, dtype=gradient.dtype).copy_(gradient)
                pulled[index] = torch_adapter.to_capsule(dense)
        return pulled

    def input(self, index: int) -> object:
        capsule = self._framework.export(self._inputs[index])
        return to_capsule(np.empty(0, bool)) if capsule is None else capsule


@dataclass(frozen=True)
class Procedure:
    """What both sides do around the call itself."""

    seeded: bool
    changing: Sequence[int]
    """The arguments whose tensors the call may write to."""
    receiver: int | None
    """The argument that an in-place call updates, and gives back."""
    updated: Mapping[str, Callable[[Values], Any]]
    """Other arguments to compare after the call."""
    views: Sequence[tuple[Kind, Caller]]
    convert_for_views: Callable[[str, str], Any]


class Runner:
    """One way to make a call."""

    def __init__(self, framework: Framework, body: Body, procedure: Procedure) -> None:
        self.framework = framework
        self.body = body
        self.procedure = procedure

    def forward(
        self,
        call: Call,
        capsules: list[object],
        needs_gradient: list[bool],
        seed: int,
        widened: bool,
        observed: Run | None,
    ) -> Run:
        inputs = list(map(self.framework.wrap, capsules, needs_gradient))
        if self.procedure.seeded:
            self.framework.seed(seed)
        if not widened:
            return self.run(call, inputs, observed)
        usual = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            return self.run(call, inputs, observed)
        finally:
            torch.set_default_dtype(usual)

    def operands(self, call: Call, inputs: list[Any]) -> list[Any]:
        """The inputs, with copies of those that will be overwritten but are still needed."""
        procedure = self.procedure
        if not procedure.changing:
            return inputs
        return [
            tensor.clone()
            if owner in procedure.changing
            and (procedure.views or self.framework.is_differentiable(tensor))
            else tensor
            for tensor, owner in zip(inputs, call.owners, strict=True)
        ]

    def run(self, call: Call, inputs: list[Any], observed: Run | None) -> Run:
        framework, procedure = self.framework, self.procedure
        values = call.values(self.operands(call, inputs), framework.convert)
        result = self.body(values, observed)
        if result is NotImplemented:
            raise TypeError("the operator does not take these operands")
        receiver = None if procedure.receiver is None else values[procedure.receiver]
        run = Run(framework, inputs, receiver if result is None else result)
        if result is not None and result is not receiver and receiver is not None:
            self._check_receiver(run, result, receiver)
        for name, get in procedure.updated.items():
            run.add_changed(name, get(values))
        if procedure.views:
            tensors = [framework.to_torch(tensor) for tensor in inputs]
            self._derive(run, call.values(tensors, procedure.convert_for_views))
        return run

    def _derive(self, run: Run, arguments: Values) -> None:
        for kind, view in self.procedure.views:
            run.derive(kind, lambda result, view=view: view(arguments, {"result": result}))  # type: ignore[misc]

    def _check_receiver(self, run: Run, result: Any, receiver: Any) -> None:
        tensor_type = self.framework.tensor_type
        if not isinstance(result, tensor_type) or not isinstance(receiver, tensor_type):
            return
        a, b = self.framework.to_torch(result), self.framework.to_torch(receiver)
        if a.shape != b.shape or a.dtype != b.dtype or ((a != b) & ((a == a) | (b == b))).any():
            run.add_violation("the tensor that the call should update differs from its result")

    def explain(self, error: BaseException) -> tuple[int, str]:
        return explain(error, self.framework.signs)


class ReferenceRunner(Runner):
    def _check_receiver(self, run: Run, result: Any, receiver: Any) -> None:
        # The reference of an in-place call is the out-of-place one, which broadcasts freely.
        tensors = torch.is_tensor(result) and torch.is_tensor(receiver)
        if tensors and result.numel() != receiver.numel():
            raise Refusal(Reason.RAISED, "the result does not fit the tensor to update")


class WatchfulRunner(Runner):
    """For a PyTorch call without a record: notices whether it draws random numbers."""

    def run(self, call: Call, inputs: list[Any], observed: Run | None) -> Run:
        before = torch.default_generator.get_state()
        run = super().run(call, inputs, observed)
        run.drew_random = not torch.equal(before, torch.default_generator.get_state())
        return run
