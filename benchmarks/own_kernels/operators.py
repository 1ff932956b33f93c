"""The plain references, and arguments as a first test has them."""

import paddle
import torch
import torch.nn.functional as F
from torch import Tensor, randn

from own_kernels.entries import Arguments, Operator, wide


def _one(rows: int, columns: int) -> Arguments:
    return [randn(rows, columns)]


def _two(rows: int, columns: int) -> Arguments:
    return [randn(rows, columns), randn(rows, columns)]


def _weighted(rows: int, columns: int) -> Arguments:
    return [randn(rows, columns), 1 + randn(columns) / 10, 1e-6]


def _table(rows: int, columns: int) -> Arguments:
    return [randn(50, columns), torch.randperm(max(rows, 50))[:rows] % 50]


def _rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    y = wide(x)
    return (y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + eps) * weight).to(x.dtype)


def _rotary(x: Tensor) -> Tensor:
    length, pairs = x.shape[0], x.shape[1] // 2
    positions = torch.arange(length, dtype=torch.float32, device=x.device)
    speeds = 10000 ** (-torch.arange(pairs, dtype=torch.float32, device=x.device) / pairs)
    angles = torch.outer(positions, speeds)
    a, b = wide(x).chunk(2, -1)
    parts = [a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()]
    return torch.cat(parts, -1).to(x.dtype)


def _attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = wide(q) @ wide(k).T * q.shape[-1] ** -0.5
    return (scores.softmax(-1) @ wide(v)).to(q.dtype)


ADD = Operator(lambda x, y: x + y, _two)
SWIGLU = Operator(lambda gate, up: F.silu(gate) * up, _two)
GELU = Operator(lambda x: F.gelu(x, approximate="tanh"), _one)
SOFTPLUS = Operator(lambda x: F.softplus(x), _one, lambda x: paddle.nn.functional.softplus(x))
SOFT_CAP = Operator(lambda x, cap: cap * torch.tanh(x / cap), lambda r, c: [randn(r, c), 2.0])
SUM = Operator(lambda x: x.sum(-1), _one)
MEAN = Operator(lambda x: x.mean(-1), _one, lambda x: x.mean(-1))
MAX = Operator(lambda x: x.amax(-1), _one)
NORM = Operator(lambda x: torch.linalg.vector_norm(x, dim=-1), _one)
CUMSUM = Operator(lambda x: x.cumsum(-1), _one)
SOFTMAX = Operator(lambda x: x.softmax(-1), _one, lambda x: paddle.nn.functional.softmax(x, -1))
LOGSUMEXP = Operator(lambda x: x.logsumexp(-1), _one)
ROTARY = Operator(_rotary, _one)
RMS_NORM = Operator(_rms_norm, _weighted)
LAYER_NORM = Operator(lambda x, w, eps: F.layer_norm(x, x.shape[-1:], w, eps=eps), _weighted)
SCALE = Operator(lambda x, w: x * w, lambda r, c: _weighted(r, c)[:2], lambda x, w: x * w)
MATMUL = Operator(lambda a, b: a @ b, lambda r, c: [randn(r, c), randn(c, 16)])
SCORE = Operator(lambda x, w: x @ w, lambda r, c: [randn(r, c), randn(c)])
LINEAR = Operator(
    lambda x, w, bias: F.linear(x, w, bias), lambda r, c: [randn(r, c), randn(24, c), randn(24)]
)
ATTENTION = Operator(_attention, lambda r, c: [randn(r, 16), randn(c, 16), randn(c, 16)])
EMBEDDING = Operator(
    lambda table, ids: F.embedding(ids, table), _table, lambda table, ids: paddle.gather(table, ids)
)
INDEX_ADD = Operator(
    lambda table, ids, rows: table.index_add(0, ids, rows),
    lambda r, c: [*_table(r, c), randn(r, c)],
)
CROSS_ENTROPY = Operator(
    lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
    lambda r, c: [randn(r, c), torch.randint(c, (r,))],
)
BINARY_CROSS_ENTROPY = Operator(
    lambda x, y: (1 - y) * x + F.softplus(-x), lambda r, c: [randn(r, c), torch.rand(r, c)]
)
HUBER = Operator(
    lambda x, y, delta: F.huber_loss(x, y, reduction="none", delta=delta),
    lambda r, c: [torch.rand(r, c), torch.rand(r, c), 1.0],
)
