"""Distances and similarities between vectors, and the losses built on them."""

import torch

from opdiff._ops.common import Tensor, demand, differs_from_docs
from opdiff._ops.loss_common import Signs, reduced, same_shape
from opdiff._ops.positions import Positions
from opdiff._ops.statements import ORDER
from opdiff._records.domains import Whole
from opdiff._records.record import op


def _pairwise_distance(
    x: Tensor, y: Tensor, p: float = 2, epsilon: float = 1e-6, keepdim: bool = False
) -> Tensor:
    return torch.linalg.vector_norm(x - y + epsilon, p, -1, keepdim)


op(
    "F.pairwise_distance",
    _pairwise_distance,
    example="f32[3,5], f32[3,5]; f32[3,5], f32[5], 1.0, keepdim=True",
    legal=f"x, y: T[S]; S: shape(1, 2, 1); p: {ORDER}",
)


def _cosine_similarity(x1: Tensor, x2: Tensor, axis: int, eps: float) -> Tensor:
    x1, x2 = torch.broadcast_tensors(x1, x2)
    demand(-max(x1.ndim, 1) <= axis < max(x1.ndim, 1), f"there is no axis {axis}")
    norms = torch.linalg.vector_norm(x1, dim=axis) * torch.linalg.vector_norm(x2, dim=axis)
    # `eps` bounds the divisor. PyTorch documents a bound for each norm.
    return (x1 * x2).sum(axis) / norms.clamp(min=eps)


op(
    "F.cosine_similarity",
    _cosine_similarity,
    legal="x1: T[S]; x2: T[[n | n | 1 for n in S]]; axis!: axis(S); S: shape(1, 5, 1)",
)


def _cosine_embedding_loss(
    input1: Tensor, input2: Tensor, label: Tensor, margin: float, reduction: str
) -> Tensor:
    same_shape(input1, input2)
    demand(label.ndim == 1 and input1.ndim in (1, 2), "it takes vectors or matrices, and labels")
    demand(len(label) == 1 or label.shape == input1.shape[:-1], "there must be one label a pair")
    if margin and (label != 1).any():
        differs_from_docs("the margin is inside the maximum, as in their example")
    norms = torch.linalg.vector_norm(input1, dim=-1) * torch.linalg.vector_norm(input2, dim=-1)
    # A zero vector is at right angles to every other.
    cosine = (input1 * input2).sum(-1) / norms.where(norms != 0, 1)
    return reduced(torch.where(label == 1, 1 - cosine, (cosine - margin).relu()), reduction)


op(
    "F.cosine_embedding_loss",
    _cosine_embedding_loss,
    label=Signs(),
    example="f32[8,3], f32[8,3], i64[8], 0.1",
    legal="input1, input2: T[N, D]; label: (I | T)[N]; margin: -1.0..1.0; T: f32 | f64; nonempty",
)


def _triplet_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float,
    swap: bool,
    reduction: str,
    p: float = 2,
    epsilon: float = 1e-6,
) -> Tensor:
    same_shape(input, positive, negative)
    demand(margin >= 0, "the margin must not be negative")
    near = _pairwise_distance(input, positive, p, epsilon)
    far = _pairwise_distance(input, negative, p, epsilon)
    if swap:
        far = far.minimum(_pairwise_distance(positive, negative, p, epsilon))
    return reduced((near - far + margin).relu(), reduction)


def _triplet_loss_by_default_distance(
    input: Tensor, positive: Tensor, negative: Tensor, margin: float, swap: bool, reduction: str
) -> Tensor:
    differs_from_docs("the default distance is pairwise_distance with its epsilon, as in PyTorch")
    return _triplet_loss(input, positive, negative, margin, swap, reduction)


_TRIPLET = "f32[6,5], f32[6,5], f32[6,5], margin=0.3, swap=True"
op(
    "F.triplet_margin_loss",
    _triplet_loss,
    example=_TRIPLET,
    legal="input, positive, negative: T[N, D]; p: 1 | 2 | 3; nonempty",
)
op(
    "F.triplet_margin_with_distance_loss",
    _triplet_loss_by_default_distance,
    example=_TRIPLET,
    legal="input, positive, negative: T[N, D]; nonempty",
)


def _npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float) -> Tensor:
    same_shape(anchor, positive)
    demand(anchor.ndim == 2 and labels.numel() == len(anchor), "there must be one label a pair")
    alike = (labels.reshape(-1, 1) == labels.reshape(1, -1)).to(anchor.dtype)
    log_p = (anchor @ positive.T).log_softmax(1)
    entropy = -((alike * log_p).sum(1) / alike.sum(1)).mean()
    return entropy + l2_reg / 4 * (anchor.square().sum(1) + positive.square().sum(1)).mean()


op(
    "F.npair_loss",
    _npair_loss,
    # Labels are only compared with each other, so none is out of range.
    labels=Positions(lambda anchor: Whole(0, max(anchor.shape[0] // 2 - 1, 0))),
    example="f32[6,4], f32[6,4], f32[6]",
    legal="anchor, positive: T[N, D]; labels: (T | i64)[N]; l2_reg: 0.0..0.1; N: size(1, 257);"
    " nonempty",
)
