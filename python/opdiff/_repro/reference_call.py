"""A record's reference as an expression, if it comes to one call of PyTorch's."""

from collections.abc import Sequence
from typing import Any

import torch

from opdiff._catalogue.plan import Plan
from opdiff._native import Call
from opdiff._records.results import flatten
from opdiff._repro.dump import Pass
from opdiff._repro.script import Script
from opdiff._repro.source import Unwritable


def reference_call(
    script: Script, plan: Plan, call: Call, run: Pass, names: Sequence[str]
) -> str | None:
    if plan.follows or plan.random or plan.procedure.changing or plan.procedure.views:
        return None
    runner, usual = plan.runner("reference"), torch.get_default_dtype()
    if runner.framework.tensor_type is not torch.Tensor:
        return None
    tensors = list(map(script.dump.as_torch, run.start["inputs"]))
    torch.set_default_dtype(torch.float64 if run.start["widened"] else usual)
    try:
        values = call.values(tensors, runner.framework.convert)
        with _Tracer() as tracer:
            result = runner.body(values, None)
    finally:
        torch.set_default_dtype(usual)
    if len(tracer.calls) != 1 or tracer.calls[0][0] is not result:
        return None
    _, function, arguments, keywords = tracer.calls[0]
    for name, tensor in zip(names, tensors, strict=True):
        script.source.known[id(tensor)] = (tensor, name)
    try:
        return script.source.call(function, *arguments, **keywords)
    except Unwritable:
        return None


class _Tracer(torch.overrides.TorchFunctionMode):
    """Notes the calls that make or change a tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        leaves: list[Any] = []
        flatten(result, leaves)
        makes = any(torch.is_tensor(x) and not (args and x is args[0]) for x in leaves)
        name = function.__name__
        if makes or name == "__setitem__" or (name.endswith("_") and name != "__get__"):
            self.calls.append((result, function, args, kwargs or {}))
        return result
