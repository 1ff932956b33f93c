"""From the native account of a failure to a `Mismatch`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opdiff._check.kernel import Kernel
from opdiff._check.results import Mismatch, Summary
from opdiff._native import Call, HostTensor


@dataclass(frozen=True)
class Failure:
    """`KernelFailure` in src/kernel/check.h."""

    verdict: str
    message: str
    call: str
    name: str = "the example"
    variant: str = ""
    failed: bool = True
    check: str = "accuracy"
    shared: str = ""
    kind: str | None = None
    stage: str | None = None
    side: str = "subject"
    inputs: Sequence[HostTensor] = ()
    needs_gradient: Sequence[bool] = ()
    output_gradients: Sequence[HostTensor | None] = ()
    actual: HostTensor | None = None
    expected: HostTensor | None = None
    worst: Sequence[int] | None = None


_VERBS = {"mismatch": "is wrong", "crash": "crashes", "timeout": "hangs"}
# By check, kind and stage.
_HINTS = {
    ("accuracy", "input_changed", "forward"): "if that is meant, name the argument in mutates=",
    ("accuracy", "dtype", "forward"): "if the reference widens on purpose, cast its result back",
    (
        "accuracy",
        "structure",
        "backward",
    ): "if it is to have no gradient, pass backward=False or detach it",
}


def _headline(kernel: Kernel, failure: Failure) -> str:
    if not failure.failed:
        return f"nothing of {kernel.name} could be checked"
    who = kernel.name if failure.side == "subject" else f"the reference of {kernel.name}"
    return f"{who} {_VERBS.get(failure.verdict, 'raises')}"


def as_mismatch(kernel: Kernel, failure: Failure, summary: Summary, call: str) -> Mismatch:
    """`call` is the caller's own, as source without its closing parenthesis."""
    rerun = f"{call}, only={failure.variant!r})" if failure.variant else f"{call})"
    facts = {
        "call": failure.call,
        "the failing variants share": failure.shared,
        "hint": _HINTS.get((failure.check, failure.kind or "", failure.stage or "")),
        "rerun": rerun,
    }
    # Here the command's flags are keywords.
    message = re.sub(r"--([ar]tol) ", r"\1=", failure.message)
    lines = [f"{what}: {fact}" for what, fact in facts.items() if fact]
    error = Mismatch(
        "\n  ".join([f"{_headline(kernel, failure)} with {failure.name}:", message, *lines])
    )
    error.summary, error.rerun = summary, rerun
    error.call, error.shared, error.variant = failure.call, failure.shared, failure.variant
    if not failure.inputs:
        return error

    framework, example = kernel.framework, kernel.example

    def placed(
        tensor: HostTensor | None, like: Any = example.tensors[0], wanted: bool = False
    ) -> Any:
        return tensor and framework.beside(like, tensor.operand(), wanted)

    inputs = list(map(placed, failure.inputs, example.tensors, failure.needs_gradient))
    error.inputs, error.kwargs = kernel.runner("subject").arguments(Call(failure.call), inputs)
    error.output_gradients = tuple(map(placed, failure.output_gradients))
    error.actual, error.expected = placed(failure.actual), placed(failure.expected)
    error.index = None if failure.worst is None else tuple(failure.worst)
    return error
