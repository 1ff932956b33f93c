"""The steps of a pass that look at what the call gave. A worker runs them, through
`Framework.apply`, and a reproducer holds a copy, so they need nothing of opdiff's but `require`."""

from collections.abc import Callable, Sequence
from typing import Any

from opdiff._records.results import require


def returned(result: Any, receiver: Any) -> Any:
    if result is NotImplemented:
        raise TypeError("the operator does not take these operands")
    return receiver if result is None else result


def check_updated(a: Any, b: Any) -> None:
    alike = a.shape == b.shape and a.dtype == b.dtype
    same = alike and (a == b) | ((a != a) & (b != b))
    require(same, "the tensor that the call should update differs from its result")


def pull_back(derived: Sequence[Any], copies: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    """From gradients of the derived tensors to dense gradients of the result."""
    import torch  # `opdiff.check` runs Paddle without it

    live = {i: copy for i, copy in enumerate(copies) if getattr(copy, "requires_grad", False)}
    pulled = iter(torch.autograd.grad(derived, [*live.values()], given, True, allow_unused=True))
    found = [next(pulled) if i in live else None for i in range(len(copies))]
    return [None if g is None else torch.empty(g.shape, dtype=g.dtype).copy_(g) for g in found]


def gradients_of(
    grad: Callable[..., Sequence[Any]],
    outputs: Sequence[Any],
    inputs: Sequence[Any],
    given: Sequence[Any],
    keep_graph: bool,
) -> list[Any]:
    """Paddle refuses an output that is listed twice, and overlooks one that is an input."""
    sums: dict[int, Any] = {}
    for i, y in enumerate(outputs):
        if given[i] is not None:
            sums[id(y)] = sums[id(y)] + given[i] if id(y) in sums else given[i]
    found = [sums.pop(id(x), None) for x in inputs]
    if sums and inputs:
        rest = {id(y): y for y in outputs if id(y) in sums}
        for i, g in enumerate(grad([*rest.values()], inputs, [sums[k] for k in rest], keep_graph)):
            if g is not None:
                found[i] = g if found[i] is None else found[i] + g
    return found
