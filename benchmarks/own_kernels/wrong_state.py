"""Kernels in PyTorch that mishandle repeated indices, frozen inputs, buffers or their inputs."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from own_kernels import operators as op
from own_kernels import right
from own_kernels.entries import Kernel, Probe

_workspaces: dict[Any, Tensor] = {}


def _workspace(purpose: str, like: Tensor) -> Tensor:
    return _workspaces.setdefault((purpose, like.shape, like.dtype), like.new_zeros(like.shape))


class EmbeddingByAssignment(right.Embedding):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (ids,) = ctx.saved_tensors
        dtable = dy.new_zeros(ctx.shape)
        dtable[ids] += dy
        return dtable, None


@torch.library.custom_op("wrong::index_add", mutates_args=())
def index_add_without_atomics(table: Tensor, ids: Tensor, rows: Tensor) -> Tensor:
    out = table.clone()
    out[ids] = out[ids] + rows
    return out


index_add_without_atomics.register_fake(lambda table, ids, rows: torch.empty_like(table))


class LinearNestedBias(right.Linear):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        dweight = dbias = None
        if ctx.needs_input_grad[1]:
            dweight = dy.T @ x
            dbias = dy.sum(0)
        return dy @ weight, dweight, dbias


class RMSNormEarlyExit(right.RMSNorm):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        if not ctx.needs_input_grad[0]:
            return None, None, None
        return right.RMSNorm.backward(ctx, dy)


def add_into_workspace(x: Tensor, y: Tensor) -> Tensor:
    return torch.add(x, y, out=_workspace("sum", x))


class SoftmaxSharedSave(right.Softmax):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = x.softmax(-1)
        ctx.y = _workspace("softmax", y).copy_(y)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return ctx.y * (dy - (ctx.y * dy).sum(-1, keepdim=True))


class EmbeddingUncleared(right.Embedding):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (ids,) = ctx.saved_tensors
        return _workspace("table", dy.new_empty(ctx.shape)).index_add_(0, ids, dy).clone(), None


def matmul_packed_once(a: Tensor, b: Tensor) -> Tensor:
    packed = _workspaces.setdefault(("packed", b.shape, b.dtype), b.T.clone())
    return a @ packed.T


@torch.library.custom_op("wrong::cross_entropy", mutates_args=())
def cross_entropy_in_place(logits: Tensor, labels: Tensor) -> Tensor:
    logits -= logits.amax(-1, keepdim=True)
    return logits.exp().sum(-1).log() - logits.gather(1, labels[:, None])[:, 0]


cross_entropy_in_place.register_fake(lambda logits, labels: logits.new_empty(logits.shape[0]))


def soft_cap_clamping(x: Tensor, cap: float) -> Tensor:
    return cap * torch.tanh(x.clamp_(-10 * cap, 10 * cap) / cap)


class ScaleIntoGradient(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        dweight = (dy * x).sum_to_size(weight.shape)
        return dy.contiguous().mul_(weight), dweight


class CrossEntropySpentSave(Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        logs = logits.log_softmax(-1)
        ctx.slope = logs.exp()
        ctx.slope[torch.arange(len(labels)), labels] -= 1
        return -logs.gather(1, labels[:, None])[:, 0]

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return ctx.slope.mul_(dy[:, None]), None


_forward = partial(Kernel, backward=False)
_REPEATS = Probe(second=lambda ids: ids // 25)
KERNELS = [
    Kernel(
        "embedding_by_assignment",
        EmbeddingByAssignment.apply,
        op.EMBEDDING,
        "a repeated index gets one gradient",
        _REPEATS,
    ),
    _forward(
        "index_add_without_atomics",
        index_add_without_atomics,
        op.INDEX_ADD,
        "a repeated index adds once",
        _REPEATS,
    ),
    Kernel(
        "linear_nested_bias",
        LinearNestedBias.apply,
        op.LINEAR,
        "a frozen weight freezes the bias",
        Probe(frozen=(1,)),
    ),
    Kernel(
        "rms_norm_early_exit",
        RMSNormEarlyExit.apply,
        op.RMS_NORM,
        "a frozen input freezes the weight",
        Probe(frozen=(0,)),
    ),
    _forward(
        "add_into_workspace",
        add_into_workspace,
        op.ADD,
        "the next call overwrites the result",
        Probe(other_call="between"),
    ),
    Kernel(
        "softmax_shared_save",
        SoftmaxSharedSave.apply,
        op.SOFTMAX,
        "the next call overwrites what backward needs",
        Probe(other_call="between"),
    ),
    Kernel(
        "embedding_uncleared",
        EmbeddingUncleared.apply,
        op.EMBEDDING,
        "the accumulator is cleared only once",
        Probe(other_call="before"),
    ),
    _forward(
        "matmul_packed_once",
        matmul_packed_once,
        op.MATMUL,
        "caches the weight by its shape",
        Probe(columns=32, other_call="before"),
    ),
    _forward(
        "cross_entropy_in_place",
        cross_entropy_in_place,
        op.CROSS_ENTROPY,
        "shifts the caller's logits",
        Probe(),
    ),
    _forward(
        "soft_cap_clamping",
        soft_cap_clamping,
        op.SOFT_CAP,
        "clamps the caller's tensor",
        Probe(first=lambda x: x * 30),
    ),
    Kernel(
        "scale_into_gradient",
        ScaleIntoGradient.apply,
        op.SCALE,
        "overwrites the output's gradient",
        Probe(),
    ),
    Kernel(
        "cross_entropy_spent_save",
        CrossEntropySpentSave.apply,
        op.CROSS_ENTROPY,
        "backward overwrites what it saved",
        Probe(backward_passes=2),
    ),
]
