"""Paddle's PyLayers, right and wrong."""

from functools import partial
from typing import Any

import paddle
from paddle import Tensor
from paddle.autograd import PyLayer

from own_kernels import operators as op
from own_kernels.entries import Kernel, Probe


class Softmax(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        powers = paddle.exp(x - x.max(-1, keepdim=True))
        y = powers / powers.flip(-1).sum(-1, keepdim=True)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (y,) = ctx.saved_tensor()
        return y * (dy - (y * dy).sum(-1, keepdim=True))


class Gather(PyLayer):
    @staticmethod
    def forward(ctx: Any, table: Tensor, ids: Tensor) -> Tensor:
        ctx.save_for_backward(table, ids)
        return paddle.index_select(table, ids)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        table, ids = ctx.saved_tensor()
        return paddle.scatter(paddle.zeros_like(table), ids, dy, overwrite=False), None


class GatherOverwriting(Gather):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        table, ids = ctx.saved_tensor()
        return paddle.scatter(paddle.zeros_like(table), ids, dy), None


class SoftplusUnguarded(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return paddle.log1p(paddle.exp(x))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return dy * paddle.nn.functional.sigmoid(ctx.saved_tensor()[0])


class MeanOfMeans(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.shape = x.shape
        means = [x[..., start : start + 128].mean(-1) for start in range(0, x.shape[-1], 128)]
        return paddle.stack(means).mean(0)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return (dy / ctx.shape[-1]).unsqueeze(-1).expand(ctx.shape)


class ScaleSavingLess(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.frozen = (x.stop_gradient, weight.stop_gradient)
        ctx.save_for_backward(paddle.zeros_like(x) if x.stop_gradient else x, weight)
        return x * weight

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight = ctx.saved_tensor()
        return None if ctx.frozen[0] else dy * weight, None if ctx.frozen[1] else (dy * x).sum(0)


_layer = partial(Kernel, paddle=True)
KERNELS = [
    _layer("paddle_softmax", Softmax.apply, op.SOFTMAX),
    _layer("paddle_gather", Gather.apply, op.EMBEDDING),
    _layer(
        "paddle_gather_overwriting",
        GatherOverwriting.apply,
        op.EMBEDDING,
        "a repeated index gets one gradient",
        Probe(second=lambda ids: ids // 25),
    ),
    _layer(
        "paddle_softplus_unguarded",
        SoftplusUnguarded.apply,
        op.SOFTPLUS,
        "exp overflows",
        Probe(first=lambda x: x * 100),
    ),
    _layer(
        "paddle_mean_of_means",
        MeanOfMeans.apply,
        op.MEAN,
        "a short last block counts in full",
        Probe(columns=200),
    ),
    _layer(
        "paddle_scale_saving_less",
        ScaleSavingLess.apply,
        op.SCALE,
        "does not save a frozen input",
        Probe(frozen=(0,)),
    ),
]
