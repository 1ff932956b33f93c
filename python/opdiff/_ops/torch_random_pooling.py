"""PyTorch's fractional max pooling, whose windows lie at random.

Along each axis of each plane, one uniform number u places the windows: the i-th starts at
floor((i + u) a) - floor(u a), where a is the mean stride (Graham, "Fractional Max-Pooling").
"""

from typing import Any

import torch

from opdiff._ops.common import Tensor, covers, demand, spread
from opdiff._ops.draws import Draws, precise, unit_uniform
from opdiff._ops.torch_common import since_edition_2, without_ties
from opdiff._ops.torch_random import aten
from opdiff._ops.torch_random_layers import reseed
from opdiff._records.domains import Range
from opdiff._records.results import require

_SAMPLES = Range(0, 0.99)
_PLACING = "it places the windows"


def _signature(
    input: Any,
    kernel_size: Any,
    output_size: Any = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Any = None,
) -> None:
    """The public functions hide theirs behind a dispatcher."""


def _starts(u: Tensor, extent: int, size: int, count: int) -> Tensor:
    stride = (extent - size) / max(count - 1, 1)
    u = precise(u.detach())[..., None]
    starts = ((torch.arange(count) + u) * stride).floor() - (u * stride).floor()
    starts[..., -1] = extent - size
    return starts.long()


def _are_in_place(starts: Tensor, last: int) -> bool:
    """Each within one of where even strides would put it."""
    count = starts.shape[-1]
    even = torch.arange(count, dtype=torch.float64) * last / (count - 1) if count > 1 else last
    return bool((((starts - even).abs() <= 1) & (starts >= 0) & (starts <= last)).all())


def _pool(input: Tensor, sizes: list[int], starts: list[Tensor]) -> list[Tensor]:
    """The maxima and their places in the plane. `starts` has [*planes, count] for each axis."""
    rank = len(sizes)
    planes, extents = input.shape[:-rank], input.shape[-rank:]
    corners, offsets = torch.zeros(planes, dtype=torch.int64), torch.tensor(0)
    for axis, (extent, size, start) in enumerate(zip(extents, sizes, starts, strict=True)):
        along = start.reshape(*planes, *[1] * axis, start.shape[-1])
        corners = corners[..., None] * extent + along
        offsets = offsets[..., None] * extent + torch.arange(size)
    places = corners[..., None] + offsets.flatten()
    flat = input.flatten(-rank)
    windows = flat.detach().gather(-1, places.flatten(len(planes))).view(places.shape)
    best = places.gather(-1, windows.argmax(-1, keepdim=True)).squeeze(-1)
    return [flat.gather(-1, best.flatten(len(planes))).view(best.shape), best]


def _counts(input: Tensor, rank: int, output_size: Any, output_ratio: Any) -> list[int]:
    demand(output_size is not None or output_ratio is not None, "the output's size is not given")
    if output_size is not None:
        return spread(output_size, rank)
    pairs = zip(input.shape[-rank:], spread(output_ratio, rank), strict=True)
    return [int(extent * ratio) for extent, ratio in pairs]


def _fractional(
    rank: int, input: Tensor, sizes: list[int], counts: list[int], given: Tensor, seen: Any
) -> tuple[list[Tensor], list[Tensor]]:
    demand(input.ndim - rank in (1, 2), "the input must have channels, and may have a batch")
    planes = input.shape[:-rank]
    axes = list(zip(input.shape[-rank:], sizes, counts, strict=True))
    covers(all(input.shape[-rank - 1 :]), "an empty plane is not documented")
    # In three dimensions PyTorch wants one element to spare.
    fits = all(min(k, m) > 0 and k + m - 1 + (rank == 3) <= n for n, k, m in axes)
    covers(fits, "the windows have too little room")
    if given is None:
        u = unit_uniform([*planes, rank])
    else:
        covers(given.dtype is input.dtype, "the samples' dtype is not the input's")
        covers(given.element_size() > 2, "rounding decides where the windows lie")
        covers(((given >= 0) & (given < 1)).all(), "a sample is outside [0, 1)")
        # A plane's samples are for (width, height), or for (depth, height, width).
        u = given.reshape(*planes, rank).flip(-1) if rank == 2 else given.reshape(*planes, rank)
    starts = [_starts(u[..., axis], *axes[axis]) for axis in range(rank)]
    for axis, theirs in enumerate(seen or ()):
        extent, size, _ = axes[axis]
        if theirs.shape == starts[axis].shape and _are_in_place(theirs, extent - size):
            starts[axis] = theirs
    return _pool(input, sizes, starts), starts


def _records(rank: int, example: str) -> None:
    def invoke(
        function: Any, positional: list[Any], keywords: dict[str, Any], **arguments: Any
    ) -> Any:
        """With the same draws, a slope that falls along one axis shows where windows start."""
        if arguments["_random_samples"] is not None:
            return function(*positional, **keywords)
        reseed(arguments["input"])
        result, input, starts = function(*positional, **keywords), arguments["input"], []
        for axis in range(rank):
            places = torch.arange(input.shape[axis - rank], device=input.device)
            slope = -places.view(-1, *[1] * (rank - 1 - axis)).to(input.dtype).expand(input.shape)
            reseed(input)
            shown = function(**arguments | {"input": slope.contiguous(), "return_indices": True})[0]
            first = [slice(None) if other == axis else 0 for other in range(rank)]
            starts.append(-shown[(..., *first)].long())
        return [result, starts]

    def reference(
        input: Tensor,
        kernel_size: Any,
        output_size: Any,
        output_ratio: Any,
        return_indices: bool,
        _random_samples: Tensor,
        observed: Any,
    ) -> Any:
        counts = _counts(input, rank, output_size, output_ratio)
        seen = observed[1] if observed is not None and _random_samples is None else None
        result, starts = _fractional(
            rank, input, spread(kernel_size, rank), counts, _random_samples, seen
        )
        result = result if return_indices else result[0]
        if _random_samples is not None:
            return result
        covers(input.element_size() > 2, "rounding decides where the windows lie")
        return [result, starts]

    def draws(result: Any, input: Tensor, kernel_size: Any, _random_samples: Tensor) -> Draws:
        if _random_samples is not None:
            return {}
        found = {}
        for axis, (starts, size) in enumerate(
            zip(result[1], spread(kernel_size, rank), strict=True)
        ):
            last = input.shape[axis - rank] - size
            require(_are_in_place(starts, last), "a window is out of its place")
            found[f"the sum of the starts along axis {axis}"] = starts.sum(-1)
        found["the sums' difference"] = result[1][0].sum(-1) - result[1][-1].sum(-1)
        return found

    def with_indices(observed: Any, **arguments: Any) -> Any:
        return reference(observed=observed, **arguments | {"return_indices": True})

    name = f"fractional_max_pool{rank}d"
    for suffix, function in (("", reference), ("_with_indices", with_indices)):
        since_edition_2(
            f"torch.F.{name}{suffix}",
            function,
            random=draws,
            random_if=lambda _random_samples: _random_samples is None,
            invoke=invoke,
            invoke_if=lambda _random_samples: _random_samples is None,
            signature=_signature,
            _random_samples=_SAMPLES,
            no_gradient={"_random_samples": _PLACING},
            example=example,
            input=without_ties,
        )
    since_edition_2(
        aten(name),
        lambda input, kernel_size, output_size, random_samples: reference(
            input, kernel_size, output_size, None, True, random_samples, None
        ),
        signature=lambda input, kernel_size, output_size, random_samples: ...,
        random_samples=_SAMPLES,
        no_gradient={"random_samples": _PLACING},
        example=f"{example}, f32[4,30,{rank}]",
        input=without_ties,
    )


_records(2, "f32[4,30,9,11], [2,3], [5,4]")
_records(3, "f32[4,30,6,7,9], [2,1,3], [3,5,4]")
