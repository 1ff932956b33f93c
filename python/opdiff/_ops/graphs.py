"""Subgraphs: sampling by weight or over several hops, and numbering the sampled nodes anew."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._ops import geometric
from opdiff._ops.common import POSITIVE, Tensor, covers, demand, no_backward
from opdiff._ops.draws import generator
from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.geometric import edges_into
from opdiff._ops.positions import Positions
from opdiff._records.domains import Constant, Index, Slot, slots_in
from opdiff._records.results import Violation, require


def _numbered(x: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """Each neighbour's new number, and the nodes in the order in which they first appear."""
    nodes = list(dict.fromkeys([*x.tolist(), *neighbours.tolist()]))
    numbers = {node: number for number, node in enumerate(nodes)}
    return x.new_tensor([numbers[node] for node in neighbours.tolist()]), x.new_tensor(nodes)


def _reindex(
    x: Tensor,
    neighbors: Any,
    count: Any,
    # These three only make a GPU faster.
    value_buffer: Tensor,
    index_buffer: Tensor,
    flag_buffer_hashtable: bool = False,
) -> list[Tensor]:
    neighbors, count = (t if torch.is_tensor(t) else torch.cat(list(t)) for t in (neighbors, count))
    covers(len(x.unique()) == len(x), "nodes that repeat have no documented numbers")
    demand(count.sum() == len(neighbors), "the counts do not add up to the neighbours")
    sources, nodes = _numbered(x, neighbors)
    owners = torch.arange(len(count)) % max(len(x), 1)
    return [sources, owners.repeat_interleave(count).to(x.dtype), nodes]


def _node_count(x: Slot, value_buffer: Slot | None) -> int:
    return value_buffer.size if value_buffer else 3 * x.size


def _counts(slot: Slot, neighbors: Any) -> Array:
    total = list(slots_in(neighbors))[slot.position].size
    ends = np.sort(slot.integers(0, total + 1, (slot.size,)))
    ends[-1] = total
    return np.diff(ends, prepend=0)


_REINDEXING: dict[str, Any] = {
    "x": Positions(
        lambda slot, value_buffer: slot.permutation(_node_count(slot, value_buffer))[: slot.size]
    ),
    "neighbors": Positions(
        lambda slot, x, value_buffer: slot.integers(0, _node_count(x, value_buffer))
    ),
    "count": Positions(_counts),
    "value_buffer": Constant(-1),
    "index_buffer": Constant(-1),
}
op(
    "geometric.reindex_graph",
    _reindex,
    example="i64[3], i64[7], i32[3]",
    legal="T: i32 | i64; x: T[N]; N: size(1, 130); neighbors: T[E]; count: i32[N]",
    **_REINDEXING,
)
op(
    "incubate.graph_reindex",
    _reindex,
    example="i64[3], i64[12], i32[6]",
    legal="T: i32 | i64; x: T[N]; N: size(1, 130); neighbors: T[E]; count: i32[N];"
    " flag_buffer_hashtable: absent",
    **_REINDEXING,
)
op(
    "geometric.reindex_heter_graph",
    _reindex,
    example="i64[3], [i64[7], i64[5]], [i32[3], i32[3]]",
    legal="T: i32 | i64; x: T[N]; N: size(1, 130); G: 1..3; neighbors: many(T[size(1)], G);"
    " count: many(i32[N], G)",
    **_REINDEXING,
)
op(
    "incubate.graph_send_recv",
    lambda x, src_index, dst_index, pool_type, out_size: geometric.send_u_recv(
        x, src_index, dst_index, pool_type, out_size
    ),
    example='f32[5,3], i64[8], i64[8]; f32[5,3], i32[8], i32[8], "max", 7',
    legal="x: T[size(1), shape(0, 2)]; src_index, dst_index: I[E];"
    ' pool_type: "sum" | "mean" | "max" | "min"; out_size: 1..9',
    **geometric.RECEIVING,
)
op(
    "incubate.graph_sample_neighbors",
    lambda flag_perm_buffer, **arguments: geometric.sample_neighbors(**arguments),
    random=geometric.sampled_neighbours,
    example="i64[30], i64[7], i64[4], i64[30], sample_size=30, return_eids=True",
    legal="nonempty; T: i32 | i64; row: T[E]; colptr: T[V + 1]; input_nodes: T[K];"
    " V, K: size(1, 70); sample_size: -1 | 1..4; return_eids: Flag;"
    " eids!: T[E] if return_eids else None; flag_perm_buffer: absent",
    **geometric.GRAPH,
)


def _weighted_sample(
    row: Tensor,
    colptr: Any,
    edge_weight: Tensor,
    input_nodes: Tensor,
    sample_size: int,
    eids: Tensor,
    return_eids: bool,
) -> list[Tensor]:
    """Edges are drawn one by one in proportion to their weights: the first to ring of clocks."""
    covers(((edge_weight > 0) & edge_weight.isfinite()).all(), "a weight is not a positive number")
    weights, draw = edge_weight.detach().flatten().double(), generator().standard_exponential
    return geometric.sample_neighbors(
        *(row, colptr, input_nodes, sample_size, eids, return_eids, None),
        lambda edges: (torch.as_tensor(draw(len(edges))) / weights[edges]).argsort(),
    )


op(
    "geometric.weighted_sample_neighbors",
    _weighted_sample,
    random=geometric.sampled_neighbours,
    edge_weight=POSITIVE,
    no_gradient=no_backward("edge_weight"),
    example="i64[30], i64[7], f32[30], i64[4], 30, i64[30], True",
    legal="nonempty; T: i32 | i64; row: T[E]; colptr: T[V + 1]; input_nodes: T[K];"
    " V, K: size(1, 70); sample_size: -1 | 1..4; return_eids: Flag;"
    " eids!: T[E] if return_eids else None; edge_weight: f32[E]",
    **geometric.GRAPH,
)


def _hops(
    row: Tensor,
    colptr: Any,
    input_nodes: Tensor,
    sample_sizes: list[int],
    sorted_eids: Tensor,
    return_eids: bool,
    observed: Any,
) -> list[Tensor]:
    covers(len(sample_sizes) <= 2, "whether a third hop samples a node again is not documented")
    demand(sorted_eids is not None or not return_eids, "return_eids needs sorted_eids")
    if observed:
        # The draws decide the shapes, so a legal sample is adopted.
        with suppress(Violation):
            _sampled_hops(observed, row, colptr, input_nodes, sample_sizes, sorted_eids)
            sources, targets, *rest = (tensor.flatten().to(row.dtype) for tensor in observed)
            return [sources[:, None], targets[:, None], *rest]
    row, starts = row.flatten(), input_nodes.flatten()
    edges, seen = [torch.arange(0)], starts[:0]
    frontier = starts
    for size in sample_sizes:
        edges += [into[torch.randperm(len(into))[:size]] for into in edges_into(colptr, frontier)]
        seen = torch.cat([seen, frontier])
        reached = row[torch.cat(edges)].unique()
        frontier = reached[~torch.isin(reached, seen)]
    chosen = torch.cat(edges)
    owners = torch.searchsorted(torch.as_tensor(colptr).flatten(), chosen, right=True) - 1
    numbers, nodes = _numbered(starts, torch.cat([row[chosen], owners.to(row.dtype), starts]))
    sources, targets, own = numbers.split([len(chosen), len(chosen), len(starts)])
    ids = [sorted_eids.flatten()[chosen]] if return_eids else []
    return [sources[:, None], targets[:, None], nodes, own, *ids]


def _sampled_hops(
    result: Any,
    row: Tensor,
    colptr: Any,
    input_nodes: Tensor,
    sample_sizes: list[int],
    sorted_eids: Tensor,
) -> dict[str, Tensor]:
    sources, targets, nodes, own, *ids = (tensor.flatten().long() for tensor in result)
    numbers = torch.cat([sources, targets, own])
    require((numbers >= 0) & (numbers < len(nodes)), "a number is no node's")
    require(nodes[own].tolist() == input_nodes.flatten().tolist(), "an input node is misnumbered")
    known = torch.stack([row.flatten(), *(sorted_eids.flatten() for _ in ids)], 1)
    drawn, owners = torch.stack([nodes[sources], *ids], 1), nodes[targets]
    frontier, seen = set(nodes[own].tolist()), set[int]()
    for size in sample_sizes:
        for node in frontier:
            (edges,), sample = edges_into(colptr, torch.tensor(node)), drawn[owners == node]
            require(len(sample) == min(size, len(edges)), "a node has the wrong number of edges")
            available, taken = (Counter(map(tuple, t.tolist())) for t in (known[edges], sample))
            require(taken <= available, "a sampled edge is not the node's, or is taken twice")
        seen |= frontier
        frontier = {*drawn[torch.isin(owners, torch.tensor([*seen])), 0].tolist()} - seen
    require(set(owners.tolist()) <= seen, "an edge leads to a node that no hop has reached")
    require(set(nodes.tolist()) == seen | frontier, "the nodes are not those of the sampled edges")
    return {}


_FROM_DISTINCT_NODES: dict[str, Any] = {
    **geometric.GRAPH,
    "input_nodes": Index(lambda colptr: np.size(colptr) - 1, distinct=True),
    "sorted_eids": Index("row", distinct=True),
}
op(
    "incubate.graph_khop_sampler",
    _hops,
    random=_sampled_hops,
    example="i64[30], i64[7], i64[4], [30], i64[30], True",
    legal="nonempty; T: i32 | i64; row: T[E]; colptr: T[V + 1]; input_nodes: T[K];"
    " V, K: size(1, 70); K <= V; E >= 4 * V; sample_sizes: many(1..4, 1..2);"
    " return_eids: Flag; sorted_eids!: T[E] if return_eids else None",
    **_FROM_DISTINCT_NODES,
)
