"""Cross entropy as a Paddle `PyLayer` that keeps no probabilities, and its plain reference."""

from typing import Any

import paddle


def plain_cross_entropy(logits: paddle.Tensor, labels: paddle.Tensor) -> paddle.Tensor:
    shifted = logits - logits.max(-1, keepdim=True).detach()
    chosen = paddle.take_along_axis(shifted, labels.unsqueeze(-1), -1, broadcast=False)
    return shifted.exp().sum(-1).log() - chosen.squeeze(-1)


def _chosen(logits: paddle.Tensor, labels: paddle.Tensor) -> paddle.Tensor:
    return paddle.arange(logits.shape[-1]) == labels.unsqueeze(-1)


class CrossEntropy(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, logits: paddle.Tensor, labels: paddle.Tensor) -> paddle.Tensor:
        top = logits.max(-1, keepdim=True)
        shifted = logits - top
        total = shifted.exp().sum(-1, keepdim=True)
        ctx.save_for_backward(logits, labels, top, total)
        picked = paddle.where(_chosen(logits, labels), shifted, paddle.zeros_like(shifted))
        return total.log().squeeze(-1) - picked.sum(-1)

    @staticmethod
    def backward(ctx: Any, dy: paddle.Tensor) -> tuple[paddle.Tensor, None]:
        logits, labels, top, total = ctx.saved_tensor()
        slope = (logits - top).exp() / total - _chosen(logits, labels).astype(logits.dtype)
        return slope * dy.unsqueeze(-1), None
