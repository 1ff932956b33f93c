"""Calls a subject or its reference: `Backend` and `Execution` in src/exec/backend.h."""

from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np

from opdiff._base.arrays import to_capsule
from opdiff._base.refusal import Reason, Refusal
from opdiff._calls.forward_pass import Run
from opdiff._check.arguments import Example, items_of
from opdiff._check.caller import CallersFramework
from opdiff._frameworks.framework import Operand, Pullback
from opdiff._native import Call


class KernelRun(Run):
    """Keeps what the call has handed out: see `Held` in src/kernel/operation.h."""

    _framework: CallersFramework

    def __init__(
        self,
        runner: "KernelRunner",
        inputs: list[Any],
        result: Any,
        pullback: Pullback,
        watch: Callable[[], AbstractContextManager[None]],
    ) -> None:
        super().__init__(runner.framework, inputs, result, pullback)
        self._watch = watch
        self._twice = runner.backend == "subject:twice"
        self._given: Sequence[Any] = ()
        self._gradients: Sequence[Any] = ()

    def backward(self, operands: list[Operand]) -> list[object]:
        framework = self._framework
        self._given = [
            None if operand is None else framework.beside(leaf, operand)
            for leaf, operand in zip(self.leaves, operands, strict=False)
        ]
        differentiate = self.prepare_backward(list(self._given))
        with self._watch():
            if self._twice:
                differentiate(True)
            self._gradients = differentiate(False)
        return [None if found is None else framework.export(found) for found in self._gradients]

    def input(self, index: int) -> object:
        count = len(self.outputs)
        held = [*self._inputs, *_padded(self.leaves, count), *_padded(self._given, count)]
        tensor = _padded([*held, *self._gradients], index + 1)[index]
        is_tensor = isinstance(tensor, self._framework.tensor_type)
        return (self._framework.export(tensor) if is_tensor else None) or to_capsule(
            np.empty(0, bool)
        )


def _padded(items: Sequence[Any], count: int) -> list[Any]:
    return [*items, *[None] * (count - len(items))]


class KernelRunner:
    """The backends are subject, subject:twice, reference, saved:... and stepwise:..."""

    last_error: BaseException | None = None

    def __init__(
        self,
        backend: str,
        framework: CallersFramework,
        function: Callable[..., Any] | None,
        example: Example,
        mutated: dict[int, str],
    ) -> None:
        self.name = "subject" if backend.startswith("subject") else "reference"
        self.framework = framework
        self.backend = backend
        self._function = function
        self._example = example
        self._mutated = mutated

    @contextmanager
    def _watching(self, call: Call, widened: bool) -> Iterator[None]:
        framework = self.framework
        complaints: list[str] = []
        with ExitStack() as stack:
            if self.name == "subject":
                stack.enter_context(framework.guarding(complaints))
            elif widened:
                stack.enter_context(framework.widened({spec.dtype for spec in call.tensors}))
            if self.backend.startswith("stepwise"):
                stack.enter_context(framework.stepwise(self.backend))
            if self.backend.startswith("saved"):
                stack.enter_context(self._shaking_saved_tensors())
            yield
            framework.synchronise()
        if complaints:
            raise Refusal(Reason.ILLEGAL, complaints[0])

    def _shaking_saved_tensors(self) -> AbstractContextManager[None]:
        """For "saved:KEY:SIZE": see src/kernel/cancellation.h."""
        _, key, size = self.backend.split(":")
        draws = np.random.default_rng(int(key))

        def shake(tensor: Any) -> Any:
            if not str(tensor.dtype).endswith("float64"):
                return tensor
            shape = tuple(tensor.shape)
            steps = draws.uniform(0.5, 1.5, shape) * draws.choice([-1, 1], shape)
            factors = self.framework.beside(tensor, to_capsule(1 + float(size) * steps))
            return tensor.detach() * factors

        return self.framework.saved_tensors_hooks(shake, lambda tensor: tensor)

    def forward(
        self,
        call: Call,
        operands: list[Operand],
        needs_gradient: list[bool],
        seed: int,
        widened: bool,
        observed: object,
    ) -> KernelRun:
        framework, example, function = self.framework, self._example, self._function
        if function is None:
            raise Refusal(Reason.NO_REFERENCE, "there is no reference")
        inputs = list(map(framework.beside, example.tensors, operands, needs_gradient))
        changing: list[tuple[str, Any]] = []

        def make_call(tensors: list[Any]) -> Any:
            tensors = list(tensors)
            for index, owner in enumerate(call.owners if self._mutated else ()):
                if owner in self._mutated:
                    # A leaf that needs a gradient cannot be written to.
                    if needs_gradient[index]:
                        tensors[index] = framework.clone(tensors[index])
                    changing.append((self._mutated[owner], tensors[index]))
            args, kwargs = self.arguments(call, tensors)
            with self._watching(call, widened):
                result = function(*args, **kwargs)
            if result is None and changing:
                return changing[0][1] if len(changing) == 1 else [tensor for _, tensor in changing]
            return self._as_tensors(result)

        framework.seed(seed)
        result, pullback = framework.evaluate(make_call, inputs)
        run = KernelRun(self, inputs, result, pullback, lambda: self._watching(call, widened))
        run.drew_random = framework.has_drawn(seed)
        for name, tensor in changing:
            run.add_changed(name, tensor)
        return run

    def arguments(self, call: Call, tensors: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        example = self._example

        def convert(kind: str, name: str) -> Any:
            # A dtype argument follows the tensors that had it in the example.
            pairs = zip(example.tensors, tensors, strict=True)
            now = [new.dtype for old, new in pairs if str(old.dtype).endswith(f".{name}")]
            return now[0] if now else None

        return example.split(example.rebuild(call.values(tensors, convert)))

    def _as_tensors(self, result: Any) -> Any:
        """A reference may answer in NumPy, and either side in a dataclass."""
        if isinstance(result, self.framework.tensor_type):
            return result
        if isinstance(result, np.ndarray | np.generic):
            return self.framework.beside(self._example.tensors[0], to_capsule(result))
        items = items_of(result)
        if isinstance(result, dict):
            items = [result[key] for key in sorted(result, key=str)]
        return result if items is None else list(map(self._as_tensors, items))

    def explain(self, error: BaseException) -> tuple[int, str]:
        # An interrupt, a debugger's `quit` or a test runner's `skip`.
        if not isinstance(error, Exception) or isinstance(error, BdbQuit):
            raise error
        if not isinstance(error, Refusal):
            self.last_error = error
        reason, message = self.framework.explain(error)
        is_deliberate = reason == Reason.RAISED and isinstance(error, NotImplementedError)
        return int(Reason.UNSUPPORTED) if is_deliberate else reason, message
