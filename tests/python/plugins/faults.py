"""Operators that should compute tanh, each with one fault: paddle.planted.NAME."""

import ctypes
import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import paddle
import torch

from opdiff import op


def planted(subject, reference=torch.tanh):
    op(f"planted.{subject.__name__}", reference, invoke=subject)
    return subject


def with_gradient(x, change):
    class Layer(paddle.autograd.PyLayer):
        @staticmethod
        def forward(context, x):
            context.slope = 1 - paddle.tanh(x) ** 2
            return paddle.tanh(x)

        @staticmethod
        def backward(context, gradient):
            return change(gradient * context.slope)

    return Layer.apply(x)


def segfault(*_):
    print("last words", flush=True)
    ctypes.string_at(0)


def refuse(*_):
    try:
        raise KeyError("the root cause")
    except KeyError as error:
        raise ValueError("the outer complaint") from error


@planted
def clean(x):
    print("framework chatter")
    return paddle.tanh(x)


@planted
def clean_by_another_route(x):
    return with_gradient(x, lambda gradient: gradient)


@planted
def slightly_wrong(x):
    return paddle.tanh(x) * 1.0002


@planted
def one_wrong_element(x):
    return paddle.tanh(x) + (paddle.arange(x.size) == 17).astype(x.dtype).reshape(x.shape) * 1e-3


@planted
def one_nan(x):
    return paddle.where(x == x.max(), paddle.full_like(x, float("nan")), paddle.tanh(x))


@planted
def lost_precision(x):
    return paddle.tanh(x.astype("float32")).astype(x.dtype)


@planted
def wrong_gradient(x):
    return with_gradient(x, lambda gradient: gradient * 1.001)


@planted
def ignored_output_gradient(x):
    return with_gradient(x, lambda _: 1 - paddle.tanh(x.detach()) ** 2)


@planted
def missing_gradient(x):
    return paddle.tanh(x).detach()


@planted
def wrong_shape(x):
    return paddle.tanh(x).flatten()


@planted
def wrong_dtype(x):
    return paddle.tanh(x).astype("float64")


@planted
def surplus_output(x):
    return paddle.tanh(x), paddle.tanh(x)


@planted
def changed_input(x):
    result = paddle.tanh(x)
    ctypes.memset(x.data_ptr(), 0, 4)
    return result


@planted
def exception(x):
    refuse()


@planted
def exception_in_backward(x):
    return with_gradient(x, refuse)


@planted
def crash(x):
    segfault()


@planted
def crash_in_backward(x):
    return with_gradient(x, segfault)


@planted
def abort(x):
    os.abort()


@planted
def native_exit(x):
    os._exit(0)


@planted
def python_exit(x):
    sys.exit(0)


@planted
def hang(x):
    time.sleep(1000)


@planted
def hang_with_child(x):
    child = subprocess.Popen(["sleep", "1000"], start_new_session=True)
    Path(os.environ["OPDIFF_TEST_FOLDER"], "pids").write_text(f"{os.getpid()} {child.pid}\n")
    time.sleep(1000)


@planted
def growing(x):
    hoard = []
    while True:
        hoard.append(b"x" * (16 << 20))
        time.sleep(0.01)


@planted
def wrong_once(x):
    mark = Path(os.environ["OPDIFF_TEST_FOLDER"], "was wrong")
    first = not mark.exists()
    mark.touch()
    return paddle.tanh(x) + first


@planted
def slow(x):
    time.sleep(0.01)
    return paddle.tanh(x)


op("planted.reference_crashes", lambda x: segfault(), invoke=clean)
op("planted.reference_refuses", lambda x: refuse(), invoke=clean)
op("planted.both_refuse", lambda x: refuse(), invoke=exception)
op("planted.no_reference", invoke=clean)
op("planted.nothing_to_compare", lambda x: None, invoke=lambda x: None)

original_sinh = paddle.sinh
paddle.sinh = lambda *arguments, **keywords: original_sinh(*arguments, **keywords) + 1e-3

sin, cos, tan, exp = torch.sin, torch.cos, torch.tan, torch.ops.aten.exp
torch.sin = lambda x: sin(x) + 0.1 * torch.randn_like(x)
torch.cos = lambda x: cos(x).half()
torch.tan = lambda x: tan(x)
torch.ops.aten.exp = lambda x: exp(x) * 1.001
expm1 = torch.Tensor.expm1
torch.Tensor.expm1 = lambda x: expm1(x) * 1.001
# Patches that are no plain functions.
torch.Tensor.asinh = torch.Tensor.atan
torch.ops.aten.erfc = torch.ops.aten.erf
torch.ops.aten.cosh = functools.partial(torch.pow, exponent=2)
torch.Tensor.erf = torch.enable_grad()(torch.Tensor.tanh)
