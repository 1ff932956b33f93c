"""A record's reference, run on opdiff's own operators: the backends "exact" and "exact:SAMPLE"."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from opdiff._base.refusal import Reason
from opdiff._calls.forward_pass import Run
from opdiff._calls.runners import Body, Procedure, ReferenceRunner, Runner
from opdiff._exact import ExactTensor, Pass, Unserved, Verdict, slopes
from opdiff._frameworks.framework import Framework, Function, Operand
from opdiff._frameworks.torch.adapter import Torch, from_capsule, on_host, to_capsule
from opdiff._native import Call, sampled_positions
from opdiff._records.results import Kind, flatten

# A step keeps at most about 24 bytes, and src/checks/accuracy.cpp reserves them.
MOST_STEPS = 10_000_000
_MOST_ELEMENTS = 1 << 16

_DOUBTS = {
    Verdict.REFUTED: "the gradients differ where they are a convention, and no derivative",
    Verdict.KINK: "the gradients differ at a kink or a tie, where they are a convention",
}


def refuse_shared_formula(subject: Function | None, exact: Pass) -> None:
    """After `subject` has run in the pass."""
    if inspect.isfunction(subject) and exact.computations > 1:
        raise Unserved("", "its formula is written in Python, and would meet itself")


def _tensors_in(result: Any) -> list[Any]:
    leaves: list[Any] = []
    flatten(result, leaves)
    return list(filter(torch.is_tensor, leaves))


class _Observed:
    """The subject's result, read before the pass begins."""

    def __init__(self, run: Run) -> None:
        self.result = run.as_torch()

    def as_torch(self) -> Any:
        return self.result


class _Exact(Torch):
    """The tensors of one pass."""

    def __init__(self, exact: Pass, reference: Framework, sample: int, observed: Any) -> None:
        self.exact = exact
        self.convert = reference.convert  # type: ignore[method-assign]
        self._sample = sample
        # In a sample, these stand in for the elements that were not computed.
        self._stand_ins = iter(_tensors_in(observed) if sample else ())
        self._wanted: list[int] = []
        self.outputs: Sequence[Any] = ()
        self.weights: list[Any] = []

    def inputs(self, call: Call, operands: list[Operand], needs_gradient: list[bool]) -> list[Any]:
        tensors = [
            self.exact.input(to_capsule(on_host(operand)), getattr(torch, spec.dtype), needs)
            for operand, spec, needs in zip(operands, call.tensors, needs_gradient, strict=True)
        ]
        self._wanted = [id(x) for x, needs in zip(tensors, needs_gradient, strict=True) if needs]
        return tensors

    def takes_gradient(self, tensor: Any) -> bool:
        # Every exact tensor is a leaf, even an input that has been overwritten.
        return id(tensor) in self._wanted

    def clone(self, tensor: Any) -> Any:
        with self.exact:
            return tensor.clone()

    def export(self, tensor: Any) -> object:
        if type(tensor) is not ExactTensor:
            return super().export(tensor)
        stand_in = next(self._stand_ins, None)
        if tensor.numel() <= (self._sample or _MOST_ELEMENTS):
            return self.exact.export(tensor)
        if stand_in is None or stand_in.shape != tensor.shape:
            raise Unserved(
                "", f"a result has more than {self._sample or _MOST_ELEMENTS:,} elements"
            )
        positions = sampled_positions(tensor.numel(), self._sample)
        known = from_capsule(self.exact.export(tensor, positions))
        whole = np.array(stand_in.to(known.dtype).numpy(), order="C")
        whole.reshape(-1)[positions] = known.numpy()
        return to_capsule(torch.from_numpy(whole))

    def to_torch(self, tensor: Any) -> Any:
        if type(tensor) is not ExactTensor:
            return super().to_torch(tensor)
        if self._sample:
            raise Unserved("", "the result can be judged only as a whole")
        return from_capsule(self.export(tensor))

    def gradients(
        self,
        outputs: Sequence[Any],
        inputs: Sequence[Any],
        output_gradients: Sequence[Any],
        keep_graph: bool = False,
    ) -> Sequence[Any]:
        self.outputs, self.weights = outputs, list(output_gradients)
        found = self.exact.gradients(outputs, list(map(to_capsule, self.weights)))
        by_input = dict(zip(self._wanted, map(from_capsule, found), strict=True))
        return [by_input.get(id(x)) for x in inputs]


class ExactRunner(Runner):
    """`own` is the subject's function, if that is what the body calls. If a plugin has replaced
    it, `patch` is the replacement."""

    def __init__(
        self,
        name: str,
        reference: Framework,
        body: Body,
        procedure: Procedure,
        follows: bool,
        own: Function | None,
        patch: Function | None,
    ) -> None:
        super().__init__(name, reference, body, procedure)
        self._sample = int(name.partition(":")[2] or 0)
        self._observes = follows or self._sample > 0
        self._own = own
        self._patch = patch

    def forward(
        self,
        call: Call,
        operands: list[Operand],
        needs_gradient: list[bool],
        seed: int,
        widened: bool,
        observed: Run | None,
    ) -> Run:
        # A capsule can be taken only once, and a doubt runs the call again.
        kept = list(map(on_host, operands))
        seen: Any = _Observed(observed) if observed and self._observes else None

        def run_in(exact: Pass) -> tuple[Run, _Exact]:
            def body(values: Any, observed: Run | None) -> Any:
                with exact:
                    result = self.body(values, observed)
                refuse_shared_formula(self._own, exact)
                if self._sample and all(x.numel() <= self._sample for x in _tensors_in(result)):
                    raise Unserved("", "a sample would be the whole result")
                return result

            tensors = _Exact(exact, self.framework, self._sample, seen and seen.result)
            inputs = tensors.inputs(call, list(map(to_capsule, kept)), needs_gradient)
            runner = ReferenceRunner(self.name, tensors, body, self.procedure)
            return runner.run(call, inputs, seen), tensors

        run, tensors = run_in(Pass(MOST_STEPS, seed, patch=self._patch))

        def doubt() -> str:
            places = [[id(leaf) for leaf in run.leaves].index(id(x)) for x in tensors.outputs]

            def again(exact: Pass) -> list[Any]:
                leaves = run_in(exact)[0].leaves
                return [leaves[place] for place in places]

            weights = list(map(to_capsule, tensors.weights))
            try:
                verdict = slopes(again, tensors.exact, tensors.outputs, weights).verdict
            except Unserved:
                return ""
            return _DOUBTS.get(verdict, "")

        run.doubt = doubt  # type: ignore[attr-defined]
        if self._sample:
            run.note = f"judged on a sample of {self._sample:,} elements of each result"
        # Nothing else can say which dtypes that function should give.
        for index, leaf in enumerate(run.leaves if self._own else ()):
            if type(leaf) is ExactTensor:
                run.outputs[index] += (str(leaf.dtype).removeprefix("torch."),)  # type: ignore[assignment]
        return run

    def explain(self, error: BaseException) -> tuple[int, str]:
        if isinstance(error, Unserved):
            return int(Reason.NO_REFERENCE), str(error)
        reason, text = super().explain(error)
        return int(Reason.RAISED if reason == Reason.OUT_OF_MEMORY else reason), text


class ElementsRunner(ExactRunner):
    """The backend "exact_elements", for src/ulp/exact_function.cpp.

    A further output has the first in binary128, with its derivatives. The note is the trace.
    """

    def forward(
        self, call: Call, operands: list[Operand], needs_gradient: list[bool], seed: int, *_: Any
    ) -> Run:
        exact = Pass(MOST_STEPS, seed, patch=self._patch)
        tensors = _Exact(exact, self.framework, 0, None)
        inputs = tensors.inputs(call, operands, needs_gradient)
        trace = exact.start_trace(inputs)

        def body(values: Any, observed: Run | None) -> Any:
            with exact:
                result = self.body(values, observed)
            refuse_shared_formula(self._own, exact)
            return result

        run = ReferenceRunner(self.name, tensors, body, self.procedure).run(call, inputs, None)
        if not run.leaves or not torch.is_tensor(run.leaves[0]):
            raise Unserved("", "the result is no tensor")
        (result,) = exact.variables(run.leaves[:1])
        run.outputs.append((int(Kind.TENSOR), "binary128", exact.native.numbers(result), False))
        run.note = trace.as_json(result)
        return run
