"""The baseline: forward and backward in both frameworks on ready data, checking nothing.

Reads [[name, shape], ...] as JSON and prints the seconds.
"""

import json
import math
import sys
import time
from typing import Any

import numpy as np
import paddle
import torch

BINARY = ("add", "subtract", "multiply", "maximum")
# Above this, the tensors are ready too, so that copying is not counted.
LARGEST_ARRAY = 1 << 20


def make_tensors(arrays: list[Any]) -> tuple[list[Any], list[Any]]:
    """The inputs and then the output gradient, for each framework."""
    *inputs, gradient = arrays
    return (
        [*(paddle.to_tensor(x, stop_gradient=False) for x in inputs), paddle.to_tensor(gradient)],
        [*(torch.from_numpy(x).requires_grad_() for x in inputs), torch.from_numpy(gradient)],
    )


def main() -> None:
    calls = json.load(sys.stdin)
    largest = max(math.prod(shape) for _, shape in calls)
    pool = np.random.default_rng(0).random((3, largest), np.float32) * 2 - 1
    torch.autograd.grad(x := torch.ones(1, requires_grad=True), x, torch.ones(1))
    seconds = 0.0
    for name, shape in calls:
        size = math.prod(shape)
        arrays = [row[:size].reshape(shape) for row in pool[: 3 if name in BINARY else 2]]
        ready = make_tensors(arrays) if size > LARGEST_ARRAY else None
        start = time.perf_counter()
        for_paddle, for_torch = ready or make_tensors(arrays)
        *inputs, gradient = for_paddle
        paddle.grad([getattr(paddle, name)(*inputs)], inputs, [gradient])
        *inputs, gradient = for_torch
        torch.autograd.grad([getattr(torch, name)(*inputs)], inputs, [gradient])
        seconds += time.perf_counter() - start
    print(seconds)


if __name__ == "__main__":
    main()
