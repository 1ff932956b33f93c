"""Each record's example, as case lines, and what one shows of the operator."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from opdiff._calls.binding import bind, make_caller
from opdiff._catalogue.aliases import Aliases
from opdiff._catalogue.shorthand import expand
from opdiff._frameworks.paddle.c_ops import CUSTOM_OPERATOR
from opdiff._native import Call
from opdiff._records.record import Record
from opdiff._records.results import flatten


def example_lines(record: Record, aliases: Aliases) -> list[str]:
    custom = record.name.startswith("custom.")
    api = CUSTOM_OPERATOR if custom else record.name
    examples = record.example
    if examples is None:
        required = bind(aliases.resolve(api, record).signature, [], "").required
        examples = ", ".join(["f32[3,5]"] * (len(required) - custom))
    first = f'"{record.name.removeprefix("custom.")}", ' if custom else ""
    return [f"{api}({first}{expand(example.strip())})" for example in examples.split(";")]


def is_elementwise(record: Record, aliases: Aliases, line: str) -> bool:
    """Whether the reference treats the example's elements alike in any shape and order."""

    def results(shape: Sequence[int], step: int) -> Any:
        order = torch.arange(math.prod(shape)).roll(step)
        tensors = [
            (2 + order * (1 + i) % 7).div(10).to(getattr(torch, spec.dtype)).reshape(shape)
            for i, spec in enumerate(call.tensors)
        ]
        leaves: list[Any] = []
        flatten(reference(call.values(tensors, lambda _, name: name), {}), leaves)
        outputs = [leaf for leaf in leaves if torch.is_tensor(leaf)]
        assert all(list(output.shape) == list(shape) for output in outputs)
        return torch.cat([output.flatten().roll(-step).double() for output in outputs])

    try:
        call = Call(line)
        (shape,) = {tuple(spec.shape) for spec in call.tensors}
        signature = aliases.resolve(call.api, record).signature
        assert record.reference is not None
        reference = make_caller(record.reference, bind(signature, call.keywords, call.kinds), {})
        count, usual = math.prod(shape), results(shape, 0)
        others = results([count], 1), results([count, 1, 1], 2)
        return count > 2 and all(torch.allclose(other, usual, equal_nan=True) for other in others)
    except Exception:
        # Whatever the reference raises, it does not take every shape.
        return False
