"""Faults with known causes, for the reports to tell apart."""

import ctypes

import paddle
import torch

from opdiff import op

true_tanh = paddle.tanh


def tanh(x, name=None):
    if x.ndim == 3:
        ctypes.string_at(0)
    if x.ndim == 4:
        raise ValueError(f"cannot take shape {x.shape} of {x.dtype}")
    result = true_tanh(x)
    return result + 0.5 if x.dtype == paddle.float64 else result


paddle.tanh = tanh
op("tanh", torch.tanh)
