"""Operators that make a tensor from a shape, a number or a range, or overwrite a whole one."""

import math
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import Tensor, as_dtype, demand, differs_from_docs, elements, plain
from opdiff._ops.positions import converted, extents, whole
from opdiff._records.domains import Range, Scalar, Size, Slot
from opdiff._records.record import Function, legal, op

_FILL = Scalar(1, 9)
_LIKE = {"x": "only its shape and dtype are used"}


def _repeated(shape: Any, fill_value: Any, dtype: Any) -> Tensor:
    value = float(fill_value) if isinstance(fill_value, str) else fill_value
    if dtype is None:
        # Unlike in PyTorch, an integer gives the default floating-point dtype.
        usual = {bool: torch.bool, complex: torch.complex128}
        dtype = usual.get(type(value), torch.get_default_dtype())
        if type(value) in usual:
            differs_from_docs("a boolean or complex value keeps its kind, and is not made float32")
    sizes = extents(shape)
    demand(min(sizes, default=0) >= 0, "an extent is negative")
    return converted(value, dtype).expand(sizes)


def full(shape: Any, fill_value: Any, dtype: Any, requires_grad: bool = False) -> Tensor:
    return _repeated(shape, fill_value, dtype).clone()


def full_like(x: Tensor, fill_value: Any, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    return full(list(x.shape), fill_value, dtype or x.dtype)


def constant(name: str, value: float, make: Function = full, **fields: Any) -> None:
    """The records of `zeros`, `zeros_like` and `new_zeros`, or those of another name."""
    op(
        name,
        lambda shape, dtype, requires_grad=False: make(shape, value, dtype),
        output_elements=elements,
        example='[3,5]; i32[2], "int64"',
        **fields,
    )
    op(
        f"{name}_like",
        lambda x, dtype, requires_grad=False: make(list(x.shape), value, dtype or x.dtype),
        no_gradient=_LIKE,
        **fields,
    )
    op(
        f"Tensor.new_{name}",
        lambda x, shape, dtype, requires_grad: make(shape, value, dtype or x.dtype),
        signature=lambda x, shape, *, dtype=None, device=None, requires_grad=False: ...,
        output_elements=elements,
        no_gradient=_LIKE,
        example="f64[2], [3,5]",
        **fields,
    )


constant("zeros", 0)
constant("ones", 1)
# Nothing reads the values, so they need no memory.
constant("empty", 0, _repeated, compare=lambda result: {})
op(
    "full",
    full,
    fill_value=_FILL,
    output_elements=elements,
    example='[3,5], 2; i32[2], f32[1], "float64"',
    legal="shape: [...] | I[1..3]; fill_value: number(T); dtype!: T; T: Number | Bool"
    " || shape: [...]; fill_value: number(f32) | f32[1]",
)
op(
    "full_like",
    full_like,
    fill_value=_FILL,
    no_gradient=_LIKE,
    example="f32[3,5], 2.5",
    legal="x: T[...]; fill_value: number(dtype or T); dtype: Real | Bool; T: Real | Bool",
)
op(
    "Tensor.new_full",
    lambda x, shape, fill_value, dtype, requires_grad: full(shape, fill_value, dtype or x.dtype),
    signature=lambda x, shape, fill_value, *, dtype=None, device=None, requires_grad=False: ...,
    fill_value=_FILL,
    output_elements=elements,
    no_gradient=_LIKE,
    example="f64[2], [3,5], 2.5",
    legal="x: T[*S]; shape: [...]; fill_value: number(dtype or T); dtype: Real | Bool;"
    " T: Real | Bool",
)


def fill(x: Tensor, value: Any) -> Tensor:
    # x stays in the graph, with a gradient of zero.
    return x.clone().fill_(converted(value, x.dtype))


def assign(x: Any, output: Any) -> Tensor:
    if not torch.is_tensor(x):
        # Python numbers take NumPy's dtypes.
        x = torch.from_numpy(np.array(plain(x)))
        if x.dtype is torch.float64:
            differs_from_docs("float64 stays float64, as the section on the result says")
        if output is not None and x.numel() == output.numel() == 1 and x.ndim == 0:
            x = x.reshape(output.shape)
    if output is not None:
        # It takes the shape and dtype of x too.
        output.data = x.detach().clone()
    return x.clone()


op(
    "Tensor.fill_",
    fill,
    value=_FILL,
    example="f32[3,5], 2.5",
    legal="x: T[...]; value: number(T); T: Real",
)
op("Tensor.zero_", lambda x: fill(x, 0), legal="x: (Number | Bool)[...]")
op(
    "assign",
    assign,
    mutates=["output"],
    no_gradient={"output": "it receives the result"},
    example="f32[3,5]; [1,2,3]; i32[3,5], i32[3,5]",
    legal="x: T[...]; output: T[...]; T: Number | Bool",
)


def eye(num_rows: Any, num_columns: Any, dtype: Any, requires_grad: bool = False) -> Tensor:
    columns = num_rows if num_columns is None else num_columns
    return torch.eye(whole(num_rows), whole(columns), dtype=dtype)


def _count(start: Any, end: Any, step: Any) -> int:
    start, end = (0, start) if end is None else (start, end)
    if _all_int(start, end, step):
        return len(range(start, end, step))
    return max(math.ceil(float(end - start) / step), 0)


def _all_int(*numbers: Any) -> bool:
    return all(number is None or isinstance(number, int) for number in numbers)


def arange(
    start: Any, end: Any, step: Any, dtype: Any, observed: Any, requires_grad: bool = False
) -> Tensor:
    exact = _all_int(start, end, step)
    demand(step != 0, "the step is 0")
    if exact and dtype is None:
        differs_from_docs("integers give int64, as in the example, not float32")
    dtype = dtype or (torch.int64 if exact else torch.get_default_dtype())
    count = _count(start, end, step)
    if not exact and torch.is_tensor(observed) and observed.is_floating_point():
        # Where the last step lands on `end` up to rounding, it may be in or out.
        first, last = (0, start) if end is None else (start, end)
        slack = 2 * torch.finfo(observed.dtype).eps * max(abs(first), abs(last))
        fewer = min(count, observed.numel())
        if abs(count - observed.numel()) == 1 and abs(first + fewer * step - last) <= slack:
            count = observed.numel()
    steps = torch.arange(count, dtype=torch.int64 if exact else torch.float64)
    return (steps * step + (0 if end is None else start)).to(dtype)


def _on_grid(slot: Slot, dtype: Any, low: float, high: float) -> Any:
    """Quarters, or whole numbers where a dtype needs them, so that the count is never in doubt."""
    fractional = slot.is_inexact and (dtype is None or as_dtype(dtype).is_floating_point)
    parts = 4 if fractional else 1
    return slot.integers(math.ceil(low * parts), math.ceil(high * parts)) / parts


def _arange_start(slot: Slot, end: Any, dtype: Any) -> Any:
    return _on_grid(slot, dtype, 3, 20) if end is None else _on_grid(slot, dtype, end - 20, end - 3)


op(
    "eye",
    eye,
    num_rows=Size(),
    num_columns=Size(),
    output_elements=lambda num_rows, num_columns: whole(num_rows) * whole(num_columns or num_rows),
    example="3, 5",
    legal="num_rows, num_columns: size(0, 257); dtype: Number - i8 - u8 - i16",
)
op(
    "arange",
    arange,
    start=Scalar(_arange_start),
    end=Scalar(lambda slot, dtype: _on_grid(slot, dtype, 8, 20)),
    step=Scalar(lambda slot, dtype: _on_grid(slot, dtype, 0.25, 4)),
    output_elements=_count,
    example="7; 5, -2, -0.5; f32[1], f32[1], f32[1]",
    legal="start: -9..9; end!: start + step * N + (0..1); step: 1..3 | -3..-1;"
    " dtype: f32 | f64 | i32 | i64; end != start; (end - start) * step > 0"
    " || start!: size(); dtype: f32 | f64 | i32 | i64"
    " || start!: (-9..9) * 0.25; end!: start + step * N; step!: 0.25 | 1.5 | -0.5;"
    " dtype: f32 | f64"
    " || start!, end!, step!: T[1]; T: f32 | f64 | i32 | i64",
)
_SPACED: dict[str, Any] = {
    "start": Scalar(-3, 0),
    "stop": Scalar(1, 4),
    "num": Size(1, 20),
    "output_elements": lambda num: whole(num),
}
op(
    "linspace",
    lambda start, stop, num, dtype, requires_grad=False: torch.linspace(
        start, stop, whole(num), dtype=dtype
    ),
    example="-1, 2.5, 9; f32[1], f32[1], i32[1]",
    legal="start, stop: -3.0..4.0 | -3..4 | f32[1]; num: size(1) | i32[1]; dtype: f32 | f64",
    **_SPACED,
)
op(
    "logspace",
    lambda start, stop, num, base, dtype: torch.logspace(
        start, stop, whole(num), base, dtype=dtype
    ),
    base=Scalar(2, 4),
    example="-1, 2, 9, 3.0",
    legal="start, stop: -3.0..4.0 | -3..4 | f32[1]; num: size(1) | i32[1]; dtype: f32 | f64",
    **_SPACED,
)


def vander(x: Tensor, n: int | None, increasing: bool) -> Tensor:
    n = len(x) if n is None else n
    demand(x.ndim == 1 and n >= 0, "it takes a vector, and a count that is not negative")
    # torch.vander has no gradient, and widens integers.
    terms = torch.where(torch.arange(n) == 0, x.new_ones(()), x[:, None])
    powers = terms.cumprod(1, dtype=x.dtype)
    return powers if increasing else powers.flip(1)


op(
    "vander",
    vander,
    x=Range(-2, 2),
    n=Size(),
    output_elements=lambda x, n: x.size * (x.size if n is None else n),
    example="f32[5], 4",
    legal="x: T[size(0, 12) if n == None else size()]; n: 0..6; T: f32 | f64 | Complex | i32 | i64",
)

legal("zeros ones empty", "shape: [...] | I[1..3]; dtype: Number | Bool")
legal("zeros_like ones_like empty_like", "x: (Number | Bool)[...]; dtype: Number | Bool")
legal(
    "Tensor.new_zeros Tensor.new_ones Tensor.new_empty",
    "x: (Number | Bool)[*S]; shape: [...]; dtype: Number | Bool",
)
