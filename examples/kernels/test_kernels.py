"""Run with `pytest examples/kernels`."""

import paddle
import torch
from cross_entropy import CrossEntropy, plain_cross_entropy
from rms_norm import plain_rms_norm, rms_norm
from swiglu import plain_swiglu, swiglu

import opdiff

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def test_rms_norm() -> None:
    x = torch.randn(8, 64, device=DEVICE, requires_grad=True)
    weight = torch.randn(64, device=DEVICE, requires_grad=True)
    opdiff.check(rms_norm, (x, weight, 1e-6), reference=plain_rms_norm)


def test_swiglu() -> None:
    gate = torch.randn(4, 32, device=DEVICE, requires_grad=True)
    up = torch.randn(4, 32, device=DEVICE, requires_grad=True)
    opdiff.check(swiglu, (gate, up), reference=plain_swiglu, dtypes=[torch.bfloat16])


def test_cross_entropy() -> None:
    logits = paddle.randn([6, 10])
    logits.stop_gradient = False
    labels = paddle.to_tensor([0, 3, 9, 1, 4, 7])
    opdiff.check(CrossEntropy.apply, (logits, labels), reference=plain_cross_entropy)
