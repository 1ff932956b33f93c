"""Segment reductions, message passing and neighbour sampling on graphs."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import NONZERO, Tensor, demand, differs_from_docs, single
from opdiff._ops.positions import Positions
from opdiff._records.domains import Index, Size, Slot
from opdiff._records.record import legal, op
from opdiff._records.results import require

_REDUCTIONS = {"sum": "sum", "mean": "sum", "max": "amax", "min": "amin"}
_MESSAGES = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div}


def _pooled(rows: Tensor, groups: Tensor, count: int, reduction: str) -> Tensor:
    """A group without rows gives 0."""
    demand(reduction in _REDUCTIONS, f"{reduction!r} is not a reduction")
    demand(groups.shape == rows.shape[:1], "there must be one index for each row")
    demand(((groups >= 0) & (groups < count)).all(), "an index is out of range")
    column = (-1, *[1] * (rows.ndim - 1))
    index = groups.long().reshape(column).expand_as(rows)
    pooled = rows.new_zeros(count, *rows.shape[1:]).scatter_reduce(
        0, index, rows, _REDUCTIONS[reduction], include_self=False
    )
    if reduction != "mean":
        return pooled
    sizes = groups.bincount(minlength=count).clamp(min=1).reshape(column)
    rounding = None if rows.is_floating_point() else "trunc"
    return pooled.div(sizes, rounding_mode=rounding).to(rows.dtype)


def _segment(reduction: str, data: Tensor, segment_ids: Tensor) -> Tensor:
    count = int(segment_ids[-1]) + 1 if len(segment_ids) else 0
    return _pooled(data, segment_ids, count, reduction)


for _reduction in _REDUCTIONS:
    op(
        f"geometric.segment_{_reduction} incubate.segment_{_reduction}",
        partial(_segment, _reduction),
        # Sorted, with repeats and gaps. The result grows to hold the last, so none is too large.
        segment_ids=Positions(lambda slot: np.sort(slot.integers(0, slot.size // 2 + 2))),
        example="f32[8,3], i64[8]",
    )


def _receivers(x: Any, out_size: Any) -> int:
    size = single(out_size)
    return int(size if size is not None and size > 0 else x.shape[0])


def _message(left: Tensor, right: Tensor, message_op: str) -> Tensor:
    """Rows pair up, and the features after them broadcast."""
    demand(message_op in _MESSAGES, f"{message_op!r} is not a message")
    demand(len(left) == len(right), "there must be one row for each edge")
    rank = max(left.ndim, right.ndim)
    left, right = (t[(slice(None), *[None] * (rank - t.ndim))] for t in (left, right))
    return _MESSAGES[message_op](left, right)


def _rows(x: Tensor, index: Tensor) -> Tensor:
    demand(((index >= 0) & (index < len(x))).all(), "an index is out of range")
    return x.index_select(0, index.long())


def send_u_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, reduce_op: str, out_size: Any
) -> Tensor:
    return _pooled(_rows(x, src_index), dst_index, _receivers(x, out_size), reduce_op)


def _send_ue_recv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str,
    reduce_op: str,
    out_size: Any,
) -> Tensor:
    messages = _message(_rows(x, src_index), y, message_op)
    if messages.shape[1:] != x.shape[1:]:
        differs_from_docs("the result's features are those of x and y broadcast together")
    return _pooled(messages, dst_index, _receivers(x, out_size), reduce_op)


def _send_uv(x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str) -> Tensor:
    messages = _message(_rows(x, src_index), _rows(y, dst_index), message_op)
    # The docs give no shape, and speak only of rows of features.
    return messages[:, None] if messages.ndim == 1 else messages


RECEIVING: dict[str, Any] = {
    "src_index": Index("x"),
    "dst_index": Index(_receivers),
    "out_size": Size(2, 6),
}


op(
    "geometric.send_u_recv",
    send_u_recv,
    example='f32[5,3], i64[8], i64[8]; f32[5,3], i32[8], i32[8], "mean", 7',
    legal="x: T[N, ...]; src_index, dst_index: I[E]; out_size: size(1); N: size(1)",
    **RECEIVING,
)
op(
    "geometric.send_ue_recv",
    _send_ue_recv,
    y=NONZERO,
    example='f32[5,3], f32[8,3], i64[8], i64[8]; f32[5,3], f32[8], i64[8], i64[8], "div", "max"',
    legal="x: T[N, D, ...]; y: T[E, D | 1, ...]; src_index, dst_index: I[E]; out_size: size(1);"
    " T in Float or message_op != 'div'; nonempty",
    **RECEIVING,
)
op(
    "geometric.send_uv",
    _send_uv,
    y=NONZERO,
    src_index=Index("x"),
    dst_index=Index("y"),
    example='f32[5,3], f32[5,3], i64[8], i64[8], "mul"',
    legal="x: T[N, D, ...]; y: T[N, D | 1, ...]; src_index, dst_index: I[E];"
    " T in Float or message_op != 'div'; nonempty",
)


def _column_starts(slot: Slot, row: Slot) -> Any:
    starts = np.sort(slot.integers(0, row.size + 1, (slot.size,)))
    starts[0], starts[-1] = 0, row.size
    return starts


def edges_into(colptr: Any, input_nodes: Tensor) -> list[Tensor]:
    starts = torch.as_tensor(colptr).flatten().tolist()
    return [torch.arange(starts[node], starts[node + 1]) for node in input_nodes.flatten().tolist()]


def sample_neighbors(
    row: Tensor,
    colptr: Any,
    input_nodes: Tensor,
    sample_size: int,
    eids: Tensor,
    return_eids: bool,
    perm_buffer: Tensor,
    shuffle: Callable[[Tensor], Tensor] = lambda edges: torch.randperm(len(edges)),
) -> list[Tensor]:
    demand(eids is not None or not return_eids, "return_eids needs eids")
    chosen = [
        edges if sample_size < 0 else edges[shuffle(edges)[:sample_size]]
        for edges in edges_into(colptr, input_nodes)
    ]
    counts = torch.tensor([len(edges) for edges in chosen], dtype=torch.int32)
    edges = torch.cat([torch.arange(0), *chosen])
    return [row.flatten()[edges], counts, *([eids.flatten()[edges]] if return_eids else [])]


def sampled_neighbours(
    result: Any, row: Tensor, colptr: Any, input_nodes: Tensor, sample_size: int, eids: Tensor
) -> dict[str, Tensor]:
    neighbours, counts, *ids = result
    known = torch.stack([row.flatten(), *(eids.flatten() for _ in ids)], 1)
    drawn = torch.stack([neighbours, *ids], 1).split(counts.tolist())
    for edges, sample in zip(edges_into(colptr, input_nodes), drawn, strict=True):
        wanted = len(edges) if sample_size < 0 else min(sample_size, len(edges))
        require(len(sample) == wanted, "a node has the wrong number of neighbours")
        available, taken = (Counter(map(tuple, t.tolist())) for t in (known[edges], sample))
        require(taken <= available, "a sampled edge is not the node's, or is taken twice")
    return {"neighbours": neighbours}


GRAPH: dict[str, Any] = {
    "row": Index(lambda colptr: np.size(colptr) - 1),
    "colptr": Size(_column_starts),
    "input_nodes": Index(lambda colptr: np.size(colptr) - 1),
    "eids": Index("row", distinct=True),
    "perm_buffer": lambda slot: np.arange(slot.size),
}
op(
    "geometric.sample_neighbors",
    sample_neighbors,
    random=sampled_neighbours,
    example="i64[30], i64[7], i64[4], 30, eids=i64[30], return_eids=True",
    legal="row: I[E]; colptr: I[N + 1]; input_nodes: I[size(1, 65)]; sample_size: -1 | 1..5;"
    " eids!: I[E] if return_eids else absent; nonempty",
    **GRAPH,
)

legal(
    "geometric.segment_sum geometric.segment_mean geometric.segment_min geometric.segment_max"
    " incubate.segment_sum incubate.segment_mean incubate.segment_min incubate.segment_max",
    "data: T[N, ...]; segment_ids: I[N]; N: size(1)",
)
