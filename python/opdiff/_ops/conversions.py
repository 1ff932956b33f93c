"""Methods named after a dtype, and tensors made from Python's or NumPy's data."""

import math
from functools import partial
from typing import Any

import torch

from opdiff._ops.common import Tensor, as_dtype, demand, differs_from_docs
from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.views import castable
from opdiff._records.domains import Scalar, Slot, Whole

_CASTS = {
    "bool": "bool",
    "uint8": "uint8 byte",
    "int8": "int8 char",
    "int16": "int16 short",
    "int32": "int32 int",
    "int64": "int64 long",
    "bfloat16": "bfloat16",
    "float16": "float16 half",
    "float32": "float32 float",
    "float64": "float64 double",
    "complex64": "complex64 cfloat",
    "complex128": "complex128 cdouble",
}


def _cast(dtype: str, x: Tensor) -> Tensor:
    return x.to(as_dtype(dtype))


def _castable_to(dtype: str, slot: Slot) -> Any:
    return castable(slot, dtype)


for _dtype, _names in _CASTS.items():
    op(
        " ".join(f"Tensor.{name}" for name in _names.split()),
        partial(_cast, _dtype),
        signature=lambda x: ...,
        x=partial(_castable_to, _dtype),
        legal="x: T[...]; T: Number | Bool",
    )


def _tensor_of(data: Any, dtype: Any) -> Tensor:
    if isinstance(data, list | tuple) and data and torch.is_tensor(data[0]):
        data = torch.stack(list(data))
    if torch.is_tensor(data):
        return data.detach().to(dtype or data.dtype, copy=True)
    return torch.tensor(data, dtype=dtype)


_LEAF = "the result is a new leaf"


def _data(slot: Slot, dtype: Any) -> Any:
    return castable(slot, dtype or slot.dtype)


for _name, _parameter, _reference in (
    ("to_tensor", "data", lambda data, dtype, stop_gradient: _tensor_of(data, dtype)),
    ("as_tensor", "data", lambda data, dtype, requires_grad: _tensor_of(data, dtype)),
    ("asarray", "obj", lambda obj, dtype, copy, requires_grad: _tensor_of(obj, dtype)),
):
    op(
        _name,
        _reference,
        data=_data,
        obj=_data,
        no_gradient={_parameter: _LEAF},
        example='f32[3,5]; [[1,2],[3,4]]; [0.5,-2.0], dtype="float64"; f32[3,5], dtype="int32"',
        legal=f"{_parameter}: T[...] | many(-9..9, 0..4) | many(many(-9.0..9.0, 2), 1..3) | -9..9"
        " | Flag; dtype: Inexact | i32 | i64 | Bool; T: Real | Bool",
    )
op(
    "from_numpy",
    lambda ndarray: ndarray.detach().clone(),
    # A line has no arrays, so it shows a tensor in the array's place.
    invoke=lambda function, ndarray: function(ndarray.numpy()),
    no_gradient={"ndarray": _LEAF},
    legal="ndarray: T[...]; T: Number | Bool",
)


def _length(start: Any, end: Any, step: Any) -> int:
    start, end = (0, start) if end is None else (start, end)
    return math.floor((end - start) / step) + 1


def _range(start: Any, end: Any, step: Any, dtype: Any, requires_grad: bool) -> Tensor:
    demand(step != 0, "the step is 0")
    count = _length(start, end, step)
    demand(count > 0, "the step leads away from the end")
    differs_from_docs("the end is included, as the formula for the size says")
    steps = torch.arange(count, dtype=torch.float64) * step + (0 if end is None else start)
    return steps.to(dtype or torch.get_default_dtype())


op(
    "range",
    _range,
    start=Scalar(lambda: Whole(0, 3)),
    end=Scalar(lambda: Whole(8, 20)),
    step=Scalar(lambda: Whole(1, 3)),
    output_elements=_length,
    example='7; 5, -2, -0.5; 1, 9, 2, "int32"; f32[], f32[], f32[]',
    legal="start!: -9..9; step: 1..3 | -2 | (0.25 if dtype in Float else 1);"
    " end!: start + step * N; dtype!: f32 | f64 | i32 | i64",
)
