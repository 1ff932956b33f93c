"""Functions that Paddle has written a second time, under PyTorch's names."""

import functools
from dataclasses import replace
from typing import Any

import torch

from opdiff._ops import arithmetic, diagonals, logic, manipulation  # noqa: F401
from opdiff._ops.common import Tensor, covers, demand, elements
from opdiff._ops.editions import since_edition_3 as op
from opdiff._records.record import RECORDS, STATEMENTS

for _name, _first in {
    "paddle.gt": "paddle.greater_than",
    "paddle.mul": "paddle.multiply",
    "paddle.linalg.diagonal": "paddle.diagonal",
}.items():
    RECORDS[_name] = replace(RECORDS[_first], names=(_name,), formerly={2: None})
    if _first in STATEMENTS:
        STATEMENTS[_name] = replace(STATEMENTS[_first], names=(_name,))

op(
    "view_as_complex",
    lambda input: torch.view_as_complex(input.contiguous()),
    sees_layout=True,
    example="f32[3,5,2]",
    legal="input: T[..., 2]; T: f32 | f64",
)
op("view_as_real", torch.view_as_real, example="c64[3,5]", legal="input: T[...]; T: Complex")
op(
    "broadcast_shapes",
    lambda shapes: functools.reduce(manipulation.broadcast_shape, shapes, list[int]()),
    example="[2,1,3], [4,1], [3]",
    legal="S: shape(1, 5); shapes: many(~S, 1..4)",
)
op("is_tensor", lambda x: torch.is_tensor(x), example="f32[3]; [1,2]", legal="x: T[...] | 1 | [1]")


def _copy(x: Tensor, other: Tensor, blocking: bool) -> Tensor:
    covers((x.shape, x.dtype) == (other.shape, other.dtype), "only a like tensor is documented")
    return other.detach().clone()


op(
    "Tensor.copy_",
    _copy,
    signature=lambda x, other, blocking=True, /: ...,
    no_gradient=dict.fromkeys(("x", "other"), "it copies outside the graph"),
    legal="x, other: T[...]; T: Number | Bool",
)


def _resize(x: Tensor, shape: list[int], fill_zero: bool, observed: Any) -> Tensor:
    demand(min(shape, default=0) >= 0, "an extent is negative")
    values = x.new_zeros(shape)
    if not fill_zero and torch.is_tensor(observed) and observed.shape == values.shape:
        # What a tensor grows by may be anything.
        values.copy_(observed)
    kept = min(x.numel(), values.numel())
    values.view(-1)[:kept] = x.detach().flatten()[:kept]
    x.data = values
    return x.detach()


op(
    "Tensor.resize_",
    _resize,
    sees_layout=True,
    no_gradient={"x": "it is resized outside the graph"},
    output_elements=lambda shape: elements(shape),
    example="f32[3,5], [2,4]; f32[3], [2,4], True",
    legal="x: frozen(T[...]); shape: shape(1, 4); fill_zero!: Flag | True;"
    " fill_zero or prod(shape) <= prod(x); T: Number | Bool",
)
