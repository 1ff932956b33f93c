"""Legal axes, indices, masks and subscripts for PyTorch's operators."""

import math
from typing import Any

import numpy as np

from opdiff._ops.common import elements, listed
from opdiff._ops.positions import Depending, Positions, trues
from opdiff._ops.subscripts import Subscript, gathered_elements
from opdiff._ops.torch_common import (
    DIM,
    ONE,
    TWO,
    cuts,
    each,
    since_edition_1,
    since_edition_2,
    underived,
)
from opdiff._records.domains import Arguments, Axis, Computed, Index, Size, Slot, Whole

_ALONG = f"{ONE}, 1"

since_edition_1("sum mean prod amax amin nansum logsumexp var std", _ALONG, dim=DIM)
since_edition_1(
    "cumsum cumprod logcumsumexp softmax log_softmax F.softmax F.log_softmax", _ALONG, dim=DIM
)
since_edition_1("squeeze unbind", _ALONG, dim=DIM)
since_edition_1("unsqueeze", _ALONG, dim=Axis(extra=1))
since_edition_1("cat concat", f"[{TWO}], 1", dim=DIM)
since_edition_1("stack", f"[{TWO}], 1", dim=Axis(extra=1))
since_edition_1("transpose", f"{ONE}, 0, 1", dim0=DIM, dim1=DIM)
since_edition_1("flip permute", f"{ONE}, [1,0]", dims=DIM)

_ROWS = Index("input", "dim")
# The order of writes to one place is not defined.
_DISTINCT_ROWS = Index("input", "dim", distinct=True)


def _distinct_along(slot: Slot, input: Slot, dim: int) -> Any:
    shape = list(slot.shape)
    shape[dim] = max(input.shape[dim], shape[dim])
    order = np.argsort(slot.uniform(shape=shape), dim, kind="stable") % input.shape[dim]
    return np.take(order, range(slot.shape[dim]), dim)


since_edition_1(
    "index_select",
    f"{_ALONG}, i64[4]",
    index=_ROWS,
    dim=DIM,
    output_elements=lambda input, dim, index: input.size / input.shape[dim] * index.size,
)
since_edition_1("index_add", f"{_ALONG}, i64[4], f32[3,4]", index=_ROWS, dim=DIM)
each("index_reduce", f'{_ALONG}, i64[4], f32[3,4], "prod"', index=_ROWS, dim=DIM)
since_edition_1("index_fill", f"{_ALONG}, i64[2], 2.0", index=_ROWS, dim=DIM)
since_edition_1("index_copy", f"{_ALONG}, i64[4], f32[3,4]", index=_DISTINCT_ROWS, dim=DIM)
since_edition_1("gather", f"{_ALONG}, i64[3,4]", index=_ROWS, dim=DIM)
since_edition_1("scatter_add", f"{_ALONG}, i64[3,4], f32[3,4]", index=_ROWS, dim=DIM)
since_edition_1("scatter_reduce", f'{_ALONG}, i64[3,4], f32[3,4], "sum"', index=_ROWS, dim=DIM)
since_edition_1(
    "scatter", f"{_ALONG}, i64[3,4], f32[3,4]", index=Positions(_distinct_along, _ROWS), dim=DIM
)
since_edition_1("take", f"{ONE}, i64[4]", index=Index("input", None, negative=True))
each(
    "put",
    f"{ONE}, i64[4], f32[4]",
    index=Depending(
        "index", lambda accumulate: Index("input", None, negative=True, distinct=not accumulate)
    ),
)
since_edition_1(
    "take_along_dim",
    f"{ONE}, i64[3,4], 1",
    dim=DIM,
    indices=Index(lambda input, dim: input.size if dim is None else input.shape[dim]),
    output_elements=lambda input, indices, dim: (
        indices.size
        if dim is None
        else elements(np.maximum(input.shape, indices.shape))
        * min(indices.shape[dim] / input.shape[dim], 1)
    ),
)
each("aten.gather_backward", f"f32[3,4], {_ALONG}, i64[3,4], False", index=_ROWS)
each("aten.cummaxmin_backward", f"{TWO}, i64[3,5], 1", indices=_ROWS)
each(
    "aten.index_select_backward",
    "f32[3,4], [3,5], 1, i64[4]",
    index=Index(lambda self_sizes, dim: self_sizes[dim]),
    output_elements=lambda self_sizes: elements(self_sizes),
)
each(
    "aten.value_selecting_reduction_backward",
    "f32[3], 1, i64[3], [3,5], False",
    indices=Index(lambda sizes, dim: sizes[dim]),
    output_elements=lambda sizes: elements(sizes),
)
each("unravel_index", "i64[4], (3,5)", indices=Index(lambda shape: math.prod(listed(shape))))


def _start(slot: Slot, input: Slot, dim: int, length: int) -> Any:
    extent = input.shape[dim]
    start = slot.integers(0, extent - length + 1)
    return start - extent * slot.integers(0, 2) * (start < extent)


def _sections(slot: Slot, input: Slot, dim: int) -> Any:
    return np.sort(slot.integers(0, input.shape[dim] + 1)) if slot.ndim else Whole(1, 5)


def _mask_for_source(slot: Slot, input: Slot, source: Slot) -> Any:
    """The source must have an element for each place that the broadcast mask selects."""
    most = source.size * slot.size // math.prod(np.broadcast_shapes(input.shape, slot.shape))
    return None if most >= slot.size else trues(slot, min(most, (slot.size + 1) // 2))


each("narrow", f"{_ALONG}, i64[], 2", like="Tensor", dim=DIM, start=Size(_start), length=Size(1, 1))
each(
    "tensor_split",
    f"{ONE}, i64[2], 1",
    like="tensor_indices_or_sections",
    dim=DIM,
    tensor_indices_or_sections=Size(_sections),
)
each("masked_scatter", f"{ONE}, b[3,5], f32[4]", mask=_mask_for_source)

_SEGMENTS: dict[str, Any] = {
    "lengths": Positions(
        lambda slot, data, axis: np.diff(cuts(slot, data.shape[axis], slot.shape[-1] + 1))
    ),
    "offsets": Positions(lambda slot, data, axis: cuts(slot, data.shape[axis], slot.shape[-1])),
}

each(
    "segment_reduce",
    'f32[9,2], "sum", lengths=i64[4]; f32[2,9], "max", offsets=i64[2,4], axis=1, initial=-2',
    **_SEGMENTS,
)
each(
    "aten._segment_reduce_backward",
    'f32[4], f32[4], f32[9], "sum", lengths=i64[4]',
    no_gradient=underived("grad output data"),
    **_SEGMENTS,
)

since_edition_2(
    "torch.Tensor.__getitem__",
    signature=lambda x, item: ...,
    item=Subscript(),
    output_elements=gathered_elements,
    example="f32[4,5], (None, slice(1,None,2), i64[7]); f32[4,5], b[4]",
)
since_edition_2(
    "torch.Tensor.__setitem__",
    signature=lambda x, item, value: ...,
    item=Subscript(),
    example="f32[4,5], (i64[7], i64[7]), f32[7]; f32[4,5], b[4,5], f32[6]",
)


def _as_item(indices: Any) -> tuple[Any, ...]:
    """In ATen's list of indices, None takes a whole axis."""
    return tuple(slice(None) if index is None else index for index in indices)


class _Indices(Subscript):
    def parts(self, arguments: Arguments) -> tuple[Slot, Any, Any]:
        return arguments["input"], _as_item(arguments["indices"]), arguments["values"]


class _ClampedIndices(_Indices):
    def limits(self, slot: Slot | None, arguments: Arguments) -> None:
        return None


def _indices_of_edition_1(slot: Slot, input: Slot, indices: Any) -> Any:
    if slot.dtype == "bool":
        return None
    axis = 0
    for item in indices[: [item is slot for item in indices].index(True)]:
        axis += item.ndim if isinstance(item, Slot) and item.dtype == "bool" else 1
    return np.resize(slot.permutation(input.shape[axis]), slot.shape)


_PUT = f"{ONE}, (i64[2], i64[2]), f32[2]"

since_edition_1(
    "index_put",
    f"{_PUT}; {ONE}, (b[3,5],), f32[4]",
    indices=_Indices(),
    formerly={1: {"indices": Computed(_indices_of_edition_1)}},
)
each("_index_put_impl_ aten._index_put_impl _unsafe_index_put", _PUT, indices=_Indices())
each("_unsafe_masked_index", f"{ONE}, b[2], [i64[2], i64[2]], 0.5", indices=_ClampedIndices())
each(
    "_unsafe_masked_index_put_accumulate",
    f"{ONE}, b[2], [i64[2], i64[2]], f32[2]",
    indices=_ClampedIndices(),
)
each(
    "aten.index _unsafe_index",
    f"{ONE}, [i64[2,1], i64[7]]",
    like="Tensor",
    indices=_Indices(),
    output_elements=lambda input, indices: gathered_elements(input, _as_item(indices)),
)
