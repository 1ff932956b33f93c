"""Operators that join tensors, or split one."""

import math
from typing import Any

import torch

from opdiff._ops.common import Tensor, covers, demand, differs_from_docs, elements
from opdiff._ops.positions import Depending, axis_in, extents, places, positions
from opdiff._ops.promotion import unpromoted
from opdiff._records.domains import Arguments, Axis, Index, Size, Slot, slots_in
from opdiff._records.record import legal, op

_THREE = "[f32[2,3], f32[2,3], f32[2,3]]"
_COPIED = "parameters are copied outside the graph"


def concat(x: Any, axis: int) -> Tensor:
    # PyTorch would skip an empty vector.
    demand(len({tensor.ndim for tensor in x}) == 1, "the ranks differ")
    return torch.cat(unpromoted(x), axis)


op(
    "concat",
    concat,
    example="[f32[3,2], f32[3,4]], -1",
    legal="x: many(T[put(S, axis, size())], 1..5); axis: axis(S); S: shape(1, 5); T: Any",
)
op(
    "stack",
    lambda x, axis: torch.stack(unpromoted(x), axis),
    axis=Axis(extra=1),
    example=f"{_THREE}, -1",
    legal="x: many(T[S], 1..5); axis: axis(rank(S) + 1); S: shape(0, 4); T: Any",
)
op(
    "hstack",
    lambda x: torch.hstack(unpromoted(x)),
    example=_THREE,
    legal="x: many(T[put(S, min(1, rank(S) - 1), size())], 1..4); S: shape(1, 5); T: Number | Bool",
)
op(
    "vstack row_stack",
    lambda x: torch.vstack(unpromoted(x)),
    example=_THREE,
    legal="x: many(T[size(), N, ...], 1..4) | many(T[N] | T[size(), N], 1..4); T: Number | Bool",
)
op(
    "dstack",
    lambda x: torch.dstack(unpromoted(x)),
    example=_THREE,
    legal="x: many(T[M, N, size(), ...], 1..4) | many(T[M, N], 1..4) | many(T[N], 1..4);"
    " T: Number | Bool",
)
op(
    "column_stack",
    lambda x: torch.column_stack(unpromoted(x)),
    example="[f32[3], f32[3,2]]",
    legal="x: many(T[N] | T[N, size()], 1..4); T: Number | Bool",
)


def block_elements(inputs: Any) -> float:
    return math.prod(sum((1, 1, *x.shape)[axis] for x in slots_in(inputs)) for axis in (-2, -1))


op(
    "block_diag",
    lambda inputs: torch.block_diag(*unpromoted(inputs)),
    output_elements=block_elements,
    example="[f32[2,3], f32[4], f32[]]",
    legal="inputs: many(T[many(size(0, 65), 0..2)], 1..4)",
)


def split(x: Tensor, num_or_sections: Any, axis: int) -> Any:
    """A number counts the parts, which must be equal. One section may be -1, for the rest."""
    length = x.shape[axis_in(x.ndim, axis)]
    if isinstance(num_or_sections, int):
        demand(num_or_sections > 0 and length % num_or_sections == 0, "the parts are not equal")
        return x.split([length // num_or_sections] * num_or_sections, axis)
    covers(not torch.is_tensor(num_or_sections), "no tensor is documented for the sections")
    sections = extents(num_or_sections)
    demand(sections.count(-1) <= 1, "only one section may be -1")
    sizes = [length - sum(sections) - 1 if n == -1 else n for n in sections]
    demand(sum(sizes) == length and min(sizes) >= 0, "the sections do not add up to the axis")
    return x.split(sizes, axis)


def section_sizes(slot: Slot, x: Slot, num_or_sections: Any, axis: int) -> list[int]:
    numbers, _ = places(slot, num_or_sections)
    left = x.shape[axis] - sum(n for n in numbers if n and n > 0)
    share = left // (numbers.count(None) + numbers.count(-1))
    last = list(slots_in(num_or_sections))[-1] is slot and -1 not in numbers
    return [share] * (slot.size - 1) + [left - share * (slot.size - 1) if last else share]


class _SplitAxis(Axis):
    """In a tensor: an axis that divides into the given number of parts, if there is one."""

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        parts, shape = arguments["num_or_sections"], arguments["x"].shape
        axes: Any = slot.permutation(len(shape)) if isinstance(parts, int) else []
        fitting = [axis for axis in axes if shape[axis] % parts == 0]
        if not fitting:
            return super().choose(slot, arguments)
        return fitting[0] - len(shape) * slot.integers(0, 2)


def _cuts(extent: str) -> str:
    """A number of parts, or the places to cut at."""
    return f"1..5 | sorted(many(0..{extent}, 1..3))"


def unstack(x: Tensor, axis: int, num: int | None) -> Any:
    demand(num in (None, x.shape[axis]), "num is not the length of the axis")
    if num is None and x.shape[axis] == 0:
        differs_from_docs("an empty axis gives no tensors, as in NumPy and PyTorch, not an error")
    return x.unbind(axis)


op(
    "split",
    split,
    num_or_sections=Depending("size", lambda: Size(section_sizes)),
    axis=_SplitAxis(),
    example="f32[3,6], 3, 1; f32[7,2], [2,-1,1]; f32[7,2], [i64[1],2,i64[1]]",
    legal="x: T[put(S, axis, num_or_sections * N)]; num_or_sections: 1..5; axis: axis(S);"
    " S: shape(1, 5); T: Any"
    " || x: T[N, ...]; num_or_sections: P | put(P, axis(P), -1); axis: axis(x);"
    " P: parts(x[axis], 1..4); num_or_sections == P or P > 0; T: Any",
)
op(
    "chunk",
    lambda x, chunks, axis: split(x, chunks, axis),
    chunks=Size(),
    example="f32[3,6], 3, 1",
    legal="x: T[put(S, axis, chunks * N)]; chunks: 1..5; axis: axis(S); S: shape(1, 5); T: Any",
)
op(
    "tensor_split",
    lambda x, num_or_indices, axis: x.tensor_split(num_or_indices, axis),
    num_or_indices=Size(),
    example="f32[7,2], 3; f32[2,7], [2,-2], 1",
    legal=f"x: T[N, ...]; axis: axis(x); num_or_indices: {_cuts('x[axis]')}",
)
# These three are documented as `tensor_split`, so unlike PyTorch's they allow unequal parts.
for _name, _axis, _least_rank in (("vsplit", 0, 2), ("hsplit", 1, 1), ("dsplit", 2, 3)):

    def _split(x: Tensor, num_or_indices: Any, along: int = _axis, rank: int = _least_rank) -> Any:
        demand(x.ndim >= rank, f"the input needs {rank} axes or more")
        return x.tensor_split(num_or_indices, min(along, x.ndim - 1))

    op(_name, _split, num_or_indices=Size(), example="f32[4,5,7], 3; f32[4,5,7], [1,3]")

op(
    "unbind",
    lambda input, axis: input.unbind(axis_in(input.ndim, axis)),
    example="f32[3,5], -1",
    legal="input: T[put(S, axis, size(1, 33))]; axis: axis(S); S: shape(1, 5)",
)
op(
    "unstack",
    unstack,
    num=Size(),
    example="f32[3,5], 1",
    legal="x: T[put(S, axis, size(1, 33))]; axis: axis(S); num: x[axis]; S: shape(1, 5)",
)


def meshgrid(args: Any, indexing: str | None = None) -> Any:
    vectors = args[0] if isinstance(args[0], list | tuple) else args
    return torch.meshgrid(*vectors, indexing=indexing or "ij")


def grid_elements(x: Any) -> float:
    sizes = [vector.size for vector in slots_in(x)]
    return len(sizes) * elements(sizes)


def multiplex(inputs: Any, index: Tensor) -> Tensor:
    demand(inputs[0].ndim > 1, "the inputs need 2 axes or more")
    demand(len({x.shape for x in inputs}) == 1, "the inputs must have one shape")
    demand(index.shape[1:] == (1,), "the index must be one column")
    chosen = positions(index[:, 0], len(inputs))
    return torch.stack(unpromoted(inputs))[chosen, torch.arange(len(index))]


op(
    "meshgrid",
    meshgrid,
    signature=lambda *args, indexing=None, name=None: ...,
    output_elements=lambda args: grid_elements(args),
    example='f32[2], f32[3], f32[4]; [f32[2], f32[3]], indexing="xy"',
    legal="args: V | [V]; V: [T[n] for n in shape(2, 4)]; indexing: 'ij' | 'xy';"
    " T: Inexact | i32 | i64",
)
op(
    "cartesian_prod",
    lambda x: torch.cartesian_prod(*x),
    output_elements=grid_elements,
    example="[f32[2], f32[3]]",
    legal="x: [T[n] for n in shape(1, 4)]",
)
op(
    "combinations",
    lambda x, r, with_replacement: torch.combinations(x, r, with_replacement),
    r=Size(),
    # Both frameworks build the whole grid first.
    output_elements=lambda x, r: r * x.size**r,
    example="f32[5], 3; f32[4], 2, True",
    legal="x: T[size(0, 12)]; r: 1..3",
)
op(
    "multiplex",
    multiplex,
    index=Index(lambda inputs: len(inputs)),
    example=f"{_THREE}, i32[2,1]",
    legal="inputs: many(T[N, M, ...], 2..4); index: I[N, 1]; nonempty",
)


op(
    "nn.utils.parameters_to_vector",
    lambda parameters: torch.cat([parameter.flatten() for parameter in parameters]),
    no_gradient={"parameters": _COPIED},
    example="[f32[3,5], f32[5]]",
    legal="parameters: many(T[shape(1, 3, 1)], 1..4)",
)


def vector_to_parameters(vec: Tensor, parameters: Any) -> None:
    sizes = [parameter.numel() for parameter in parameters]
    for parameter, part in zip(parameters, vec[: sum(sizes)].split(sizes), strict=True):
        parameter.detach().copy_(part.detach().view(parameter.shape))


op(
    "nn.utils.vector_to_parameters",
    vector_to_parameters,
    mutates=["parameters"],
    no_gradient={"vec": _COPIED, "parameters": _COPIED},
    example="f32[20], [f32[3,5], f32[5]]",
    legal="vec: T[sum([prod(p) for p in parameters])]; parameters: many(T[shape(1, 3, 1)], 1..4)",
)

legal("vsplit", f"x: T[shape(2, 5)]; num_or_indices: {_cuts('x[0]')}")
legal("hsplit", f"x: T[shape(1, 5)]; num_or_indices: {_cuts('x[min(1, rank(x) - 1)]')}")
legal("dsplit", f"x: T[shape(3, 5)]; num_or_indices: {_cuts('x[2]')}")
