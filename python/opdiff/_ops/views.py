"""Other views of a tensor's memory, and casts."""

from contextlib import suppress
from typing import Any

import torch

from opdiff._ops.common import Tensor, as_dtype, covers, demand, elements, is_widened
from opdiff._ops.positions import axis_in, extents
from opdiff._records.domains import Range, Size, Slot, Whole
from opdiff._records.record import op


def _strided(x: Tensor, shape: Any, stride: Any, offset: int, observed: Any, check: Any) -> Tensor:
    """`check` says what it means that the view leaves the memory of x."""
    # The offset counts bytes, as in the example of `set_`, of x's dtype before any widening.
    skipped, misaligned = divmod(offset, (x if observed is None else observed).itemsize)
    demand(not misaligned, "the offset is not a whole number of elements")
    shape, stride = extents(shape), extents(stride)
    demand(len(shape) == len(stride), "each axis needs one stride")
    spans = [(extent - 1) * step for extent, step in zip(shape, stride, strict=True)]
    first, last = (skipped + sum(end(span, 0) for span in spans) for end in (min, max))
    check(0 in shape or 0 <= first <= last < x.numel(), "the view leaves the tensor's memory")
    return x.clone(memory_format=torch.contiguous_format).as_strided(shape, stride, skipped)


def as_strided(x: Tensor, shape: Any, stride: Any, offset: int, observed: Any) -> Tensor:
    return _strided(x, shape, stride, offset, observed, demand)


def view(x: Tensor, shape_or_dtype: Any) -> Tensor:
    if isinstance(shape_or_dtype, list):
        return x.reshape(shape_or_dtype)
    covers(not is_widened(), "reinterpreted bits have no wider form")
    dtype = as_dtype(shape_or_dtype)
    if dtype is x.dtype:
        return x
    # Other bits are no smooth function of x, but the parts of a complex number are.
    viewed = x.view(dtype)
    if x.is_complex() and dtype is x.dtype.to_real():
        return torch.view_as_real(x).reshape(viewed.shape)
    if dtype.is_complex and x.dtype is dtype.to_real():
        return torch.view_as_complex(x.reshape(*viewed.shape, 2))
    return viewed


def set_(x: Tensor, source: Any, shape: Any, stride: Any, offset: int, observed: Any) -> Tensor:
    source = x.new_empty(0) if source is None else source
    shape = source.shape if shape is None else shape
    if stride is None:
        stride = torch.empty(shape, device="meta").stride()
    # It may make the memory grow, as PyTorch's does.
    result = _strided(source, list(shape), list(stride), offset, observed, covers)
    x.data = result.detach()
    return result


op(
    "as_strided",
    as_strided,
    stride=Size(),
    offset=Size(0, 0),
    output_elements=elements,
    sees_layout=True,
    example="f32[4,6], [3,4], [1,6]",
    legal="x: T[sum((shape - 1) * stride) + 1 + (0..3)]; shape: shape(1, 4, 1);"
    " stride: many(0..9, len(shape)); offset: absent",
)
op(
    "view",
    view,
    shape_or_dtype=Size(),
    sees_layout=True,
    example='f32[4,6], [-1,8]; i32[4,6], "uint8"',
    legal="x: T[...]; shape_or_dtype: F | put(F, axis(F), -1); F: factors(prod(x), 1..5);"
    " T: Number | Bool; nonempty"
    " || x: Int[..., 8 * N]; shape_or_dtype: Int; nonempty",
)
op(
    "view_as",
    lambda x, other: x.reshape(other.shape),
    no_gradient={"other": "only its shape is used"},
    sees_layout=True,
    example="f32[4,6], f32[3,8]",
    legal="x: T[...]; other: T[factors(prod(x), 1..5)]; nonempty",
)
op(
    "unfold",
    lambda x, axis, size, step: x.unfold(axis_in(x.ndim, axis), size, step),
    size=Size(),
    step=Size(),
    output_elements=lambda x, size, step: x.size * size / step,
    example="f32[3,12], -1, 2, 5",
    legal="x: T[N, ...]; axis: axis(x); size: 1..min(x[axis], 17); step: 1..5",
)
op(
    "Tensor.set_",
    set_,
    stride=Size(),
    offset=Size(0, 0),
    no_gradient={"source": "its memory is shared outside the graph"},
    sees_layout=True,
    example="i32[4], i32[5,3], [2,3], [6,2]",
    formerly={1: {"no_gradient": dict.fromkeys(("x", "source"), "it was not recorded")}},
    legal="x: T[*S]; source!: T[...]; shape: factors(prod(source), 1..3); stride, offset: absent;"
    " nonempty",
)
op(
    "as_complex",
    lambda x: torch.view_as_complex(x.contiguous()),
    sees_layout=True,
    example="f32[3,5,2]",
    legal="x: T[..., 2]; T: f32 | f64",
)
op("as_real", lambda x: torch.view_as_real(x), example="c64[3,5]")
op("clone", torch.clone, legal="T: Any")
op("Tensor.contiguous", lambda x: x.contiguous(), signature=lambda x: ..., legal="T: Any")
op("Tensor.cpu", lambda x: x.cpu(), signature=lambda x: ..., legal="T: Any")
op("Tensor.detach", lambda x: x.detach(), signature=lambda x: ..., legal="T: Any")


def castable(slot: Slot, dtype: Any) -> Any:
    """Values whose conversion is defined, and does not give the same number for all."""
    target = as_dtype(dtype)
    if target is torch.bool:
        # Fractions are true, though they truncate to 0.
        return slot.integers(-2, 3) / 2 if slot.is_inexact and slot.size < 2**24 else Whole(-2, 2)
    if not slot.is_inexact or target.is_floating_point or target.is_complex:
        return None
    return Range(-100 if target.is_signed else 0, 100)


_TARGET = "Complex if T in Complex else Number | Bool; T: Number | Bool"

op(
    "cast Tensor.astype",
    lambda x, dtype: x.to(dtype),
    signature=lambda x, dtype: ...,
    x=castable,
    example='f32[3,5], "float64"; f32[3,5], "int32"; f32[3,5], "bool"',
    legal=f"x: T[...]; dtype: {_TARGET}",
)
op(
    "Tensor.type_as",
    lambda x, other: x.to(other.dtype),
    signature=lambda x, other: ...,
    x=lambda slot, other: castable(slot, other.dtype),
    no_gradient={"other": "only its dtype is used"},
    example="f32[3,5], f64[2]",
    legal=f"x: T[...]; other: Target[*S]; Target: {_TARGET}",
)


def _target_dtype(targets: list[Any], dtype: Any, other: Any) -> Any:
    """`to` takes a device, a dtype or a tensor with both, in the same places."""
    for target in (*targets, dtype, other):
        with suppress(TypeError):
            if found := as_dtype(getattr(target, "dtype", target)):
                return found
    return None


def _to(x: Tensor, targets: list[Any], dtype: Any, other: Any, **_: Any) -> Tensor:
    return x.to(_target_dtype(targets, dtype, other) or x.dtype)


op(
    "Tensor.to",
    _to,
    signature=lambda x, *targets, dtype=None, other=None, **options: ...,
    x=lambda slot, targets, dtype, other: castable(
        slot, _target_dtype(targets, dtype, other) or slot.dtype
    ),
    no_gradient=dict.fromkeys(("targets", "other"), "only its dtype and device are used"),
    example='f32[3,5], "cpu"; f32[3,5], "cpu", "float64"; f32[3,5], dtype="int32";f32[3,5], f64[2]',
    legal=f"x: T[...]; targets: [Target] | ['cpu'] | ['cpu', Target]; Target: {_TARGET}",
)
