"""Distances and similarities between vectors, and the losses built on them."""

from typing import Any

import torch

from opdiff._domains import Index
from opdiff._ops.common import Tensor
from opdiff._ops.loss_common import Signs, reduced, same_shape
from opdiff._records import op


def _pairwise_distance(
    x: Tensor, y: Tensor, p: float = 2, epsilon: float = 1e-6, keepdim: bool = False
) -> Tensor:
    return torch.linalg.vector_norm(x - y + epsilon, p, -1, keepdim)


op(
    "F.pairwise_distance",
    _pairwise_distance,
    example="f32[3,5], f32[3,5]; f32[3,5], f32[5], 1.0, keepdim=True",
)


def _cosine_similarity(x1: Tensor, x2: Tensor, axis: int, eps: float) -> Tensor:
    x1, x2 = torch.broadcast_tensors(x1, x2)
    norms = torch.linalg.vector_norm(x1, dim=axis) * torch.linalg.vector_norm(x2, dim=axis)
    # Paddle bounds the product of the norms, PyTorch each of them.
    return (x1 * x2).sum(axis) / norms.clamp(min=eps)


op("F.cosine_similarity", _cosine_similarity)


def _cosine_embedding_loss(
    input1: Tensor, input2: Tensor, label: Tensor, margin: float, reduction: str
) -> Tensor:
    same_shape(input1, input2)
    if label.ndim != 1 or input1.ndim > 2:
        raise ValueError("it takes a vector of labels, and vectors or matrices")
    # Paddle keeps the squared norms from zero with 1e-11, PyTorch with 1e-12.
    squares = (input1.square().sum(-1) + 1e-11) * (input2.square().sum(-1) + 1e-11)
    cosine = (input1 * input2).sum(-1) / squares.sqrt()
    return reduced(torch.where(label == 1, 1 - cosine, (cosine - margin).relu()), reduction)


op(
    "F.cosine_embedding_loss",
    _cosine_embedding_loss,
    label=Signs(),
    example="f32[8,3], f32[8,3], i64[8], 0.1",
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
    if margin < 0:
        raise ValueError("the margin must not be negative")
    near = _pairwise_distance(input, positive, p, epsilon)
    far = _pairwise_distance(input, negative, p, epsilon)
    if swap:
        far = far.minimum(_pairwise_distance(positive, negative, p, epsilon))
    return reduced((near - far + margin).relu(), reduction)


_TRIPLET = "f32[6,5], f32[6,5], f32[6,5], margin=0.3, swap=True"
op("F.triplet_margin_loss", _triplet_loss, example=_TRIPLET)
op("F.triplet_margin_with_distance_loss", _triplet_loss, example=_TRIPLET)


def _npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float) -> Tensor:
    if not anchor.numel() or not positive.numel():
        raise ValueError("the embeddings must not be empty")
    alike = (labels.reshape(-1, 1) == labels.reshape(1, -1)).to(anchor.dtype)
    log_p = (anchor @ positive.T).log_softmax(1)
    entropy = -((alike * log_p).sum(1) / alike.sum(1)).mean()
    return entropy + l2_reg / 4 * (anchor.square().sum(1) + positive.square().sum(1)).mean()


class _Groups(Index):
    """Labels that are only compared with each other, so that none is out of range."""

    def limits(self, slot: Any, arguments: Any) -> Any:
        return None


op(
    "F.npair_loss",
    _npair_loss,
    labels=_Groups(lambda anchor: anchor.shape[0] // 2),
    example="f32[6,4], f32[6,4], f32[6]",
)
