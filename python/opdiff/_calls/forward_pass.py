"""A forward pass that has run: `Execution` in src/exec/backend.h."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from opdiff._base.arrays import to_capsule
from opdiff._base.refusal import describe
from opdiff._calls import steps
from opdiff._frameworks.framework import Framework, Operand, Pullback
from opdiff._native import count_in_frameworks
from opdiff._records.results import UNSPECIFIED, Kind, Violation, flatten, map_leaves

Output = tuple[int, str, object, bool]
"""Kind, label, capsule or None, and whether it is differentiable."""

_TENSOR = int(Kind.TENSOR)


class Run:
    """A forward pass that has run."""

    drew_random = False
    note = ""

    def __init__(
        self, framework: Framework, inputs: list[Any], result: Any, pullback: Pullback
    ) -> None:
        self._framework = framework
        self._inputs = inputs
        self._result = result
        self._pullback = pullback
        # Where a record compares through derived tensors: these, and the copies they come from.
        self._derived: dict[int, Any] = {}
        self._copies: dict[int, Any] = {}
        if type(result) is framework.tensor_type:
            self.leaves = [result]
            self.structure = "_"
        else:
            self.leaves = []
            self.structure = flatten(result, self.leaves)
        self.outputs = [self._describe(leaf) for leaf in self.leaves]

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

    def derive(
        self, kind: Kind, view: Callable[[Any], Mapping[str, Any] | None], host: Framework
    ) -> None:
        """Adds what `view` makes of the result. Derived tensors replace the result's values."""
        import torch  # `opdiff.check` runs Paddle without it

        self._host, copies = host, []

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
            derived = view({"result": result}) or {}
        except Violation as violation:
            self.add_violation(str(violation))
        except (RuntimeError, IndexError, TypeError, ValueError, AttributeError) as error:
            self.add_violation(f"the result cannot be checked: {describe(error)}")
        else:
            for label, value in derived.items():
                tensor = value if isinstance(value, host.tensor_type) else torch.as_tensor(value)
                self._derived[len(self.outputs)] = tensor
                capsule = host.export(tensor)
                self.outputs.append((int(kind), label, capsule, host.is_differentiable(tensor)))

    def add_violation(self, complaint: str) -> None:
        self.outputs.append((int(Kind.VIOLATION), complaint, None, False))

    def backward(self, operands: list[Operand]) -> list[object]:
        differentiate = self.prepare_backward(operands)
        began = perf_counter()
        gradients = differentiate(False)
        self._framework.synchronise()
        count_in_frameworks(perf_counter() - began)
        return [None if found is None else self._framework.export(found) for found in gradients]

    def prepare_backward(self, operands: list[Operand]) -> Callable[[bool], Sequence[Any]]:
        """A function that gives the inputs' gradients, and keeps the graph if asked to."""
        framework, inputs = self._framework, self._inputs
        if self._copies:
            operands = self._pull_back(operands)
        wanted = [i for i, x in enumerate(inputs) if framework.takes_gradient(x)]
        sources = inputs if len(wanted) == len(inputs) else [inputs[i] for i in wanted]
        # The usual call has one output, which is no input.
        usual = self.structure == "_" and operands[0] is not None and wanted
        if usual and id(self.leaves[0]) not in map(id, inputs):
            pull = partial(self._pullback, self.leaves, sources, [framework.wrap(operands[0])])
        else:
            used = [i for i in range(len(self.leaves)) if operands[i] is not None]
            outputs = [self.leaves[i] for i in used]
            given = [framework.wrap(operands[i]) for i in used]
            step = (steps.gradients_of, self._pullback, outputs, sources, given)
            pull = partial(framework.apply, *step)
        if sources is inputs:
            return pull

        def differentiate(keep_graph: bool) -> list[Any]:
            found = dict(zip(wanted, pull(keep_graph), strict=True))
            return [found.get(i) for i in range(len(inputs))]

        return differentiate

    def _pull_back(self, operands: list[Operand]) -> list[Operand]:
        """From gradients of the derived tensors to gradients of the result."""
        host, used = self._host, [index for index in self._derived if operands[index] is not None]
        derived, given = [self._derived[i] for i in used], [host.wrap(operands[i]) for i in used]
        gradients = host.apply(steps.pull_back, derived, list(self._copies.values()), given)
        pulled: list[Operand] = [None] * len(self.leaves)
        for place, index in enumerate(self._copies):
            if gradients[place] is not None:
                pulled[index] = host.export(gradients[place])
        return pulled

    def input(self, index: int) -> object:
        capsule = self._framework.export(self._inputs[index])
        return to_capsule(np.empty(0, bool)) if capsule is None else capsule
