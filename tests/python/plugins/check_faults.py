"""For each check, operators with a fault that only it can see: paddle.planted.NAME."""

import ctypes
import itertools
import os
import time

import paddle
import torch

from opdiff import UNSPECIFIED, Index, op


def planted(reference, **fields):
    def declare(subject):
        op(f"planted.{subject.__name__}", reference, invoke=subject, **fields)
        return subject

    return declare


def with_gradient(value, x, slope):
    """`value`, with `slope` as its derivative by x."""
    return value.detach() + (x - x.detach()) * slope.detach()


calls = itertools.count()


@planted(torch.tanh)
def drifting(x):
    return paddle.tanh(x) * (1 + next(calls) % 2 * 2e-7)


@planted(torch.tanh)
def drifting_gradient(x):
    y = paddle.tanh(x)
    return with_gradient(y, x, (1 - y * y) * (1 + next(calls) % 2 * 2e-7))


class ReusesOutput(paddle.autograd.PyLayer):
    """Its backward overwrites the output's buffer, as some of Paddle's kernels may."""

    @staticmethod
    def forward(context, x, factor):
        y = (2 * x * factor).contiguous()
        context.buffer = (y.data_ptr(), 0, y.element_size() * int(y.size))
        return y

    @staticmethod
    def backward(context, gradient):
        ctypes.memset(*context.buffer)
        return 2 * gradient


@planted(lambda x: 2 * x)
def reuses_its_output(x):
    return ReusesOutput.apply(x, 1)


@planted(lambda x: 2 * x)
def drifts_and_reuses_its_output(x):
    return ReusesOutput.apply(x, 1 + next(calls) % 2 * 2e-7)


@planted(lambda x: torch.rand(3), random=True)
def draws_three(x):
    return paddle.rand([3])


@planted(torch.clone)
def uninitialised_tail(x):
    result = paddle.empty(x.shape)
    ctypes.memmove(result.data_ptr(), x.data_ptr(), 4 * (x.size - 1))
    return result


@planted(torch.tanh)
def sleepy(x):
    time.sleep(0.002)
    return paddle.tanh(x)


@planted(torch.mul)
def wrong_when_frozen(x, y):
    return x * y if not y.stop_gradient else with_gradient(x * y, x, 2 * y)


class TwoOutputs(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        context.set_materialize_grads(False)
        return 2 * x, 3 * x

    @staticmethod
    def backward(context, first, second):
        return 2 * first + 3 * (first if second is None else second)


@planted(lambda x: (2 * x, 3 * x))
def wrong_when_unused(x):
    return TwoOutputs.apply(x)


@planted(torch.clone)
def ignores_strides(x):
    result = paddle.zeros(x.shape)
    ctypes.memmove(result.data_ptr(), x.data_ptr(), 4 * x.size)
    return with_gradient(result, x, paddle.ones(x.shape))


@planted(torch.tanh)
def writes_past_the_end(x):
    ctypes.memset(x.data_ptr() + 4 * x.size, 0, 4)
    return paddle.tanh(x)


@planted(lambda x, index: x[index], index=Index("x"))
def wraps_indices(x, index):
    return paddle.gather(x, index % x.shape[0])


@planted(None)
def wrong_slope(x):
    return with_gradient(paddle.sin(x), x, paddle.cos(x) * 1.01)


@planted(torch.tanh)
def slightly_wrong_slope(x):
    return with_gradient(paddle.tanh(x), x, (1 - paddle.tanh(x) ** 2) * 1.0001)


@planted(torch.tanh)
def no_slope(x):
    return paddle.tanh(x).detach()


@planted(torch.tanh)
def overwrites_when_frozen(x):
    return x.tanh_() if x.stop_gradient else x.tanh()


@planted(torch.tanh)
def wrong_when_contiguous(x):
    return paddle.tanh(x) + 0.5 * (x.is_contiguous() and x.dtype == paddle.float32)


@planted(torch.tanh)
def crashes_in_float64(x):
    """Views and frozen inputs differ, so float64 is asked."""
    if x.dtype == paddle.float64:
        ctypes.string_at(0)
    return paddle.tanh(x) + 0.5 * (x.stop_gradient or not x.is_contiguous())


@planted(torch.tanh)
def no_memory_in_float64(x):
    if x.dtype == paddle.float64:
        raise MemoryError
    return crashes_in_float64(x)


def count_call(side):
    with open(os.environ["OPDIFF_TEST_CALLS"], "a") as file:
        print(side, file=file)


@planted(lambda x, y: count_call("reference") or (x * y, UNSPECIFIED))
def counts_its_calls(x, y):
    count_call("subject")
    return x * y, paddle.full([3], time.perf_counter_ns(), "int64")


@planted(None)
def right_slope(x):
    return paddle.nn.functional.relu(paddle.sin(x))


@planted(torch.tanh)
def nan_dropped_in_the_tail(x):
    in_tail = paddle.arange(x.size) >= x.size // 16 * 16
    return paddle.tanh(x.masked_fill(x.isnan() & in_tail, 0))


@planted(torch.expm1)
def cancels_near_zero(x):
    return paddle.exp(x) - 1


@planted(torch.add)
def wrong_for_opposite_infinities(x, y):
    return (x + y).masked_fill(x.isinf() & (x == -y), 0)


@planted(lambda x: torch.logsumexp(x, 0))
def overflowing_reduction(x):
    return x.exp().sum(0).log()


@planted(torch.square)
def small_errors_beside_huge_values(x):
    return x * x * (1 + 1e-3 * (x == 3).astype(x.dtype))


@planted(torch.clone)
def overflows_on_the_way(x):
    return 2 * x / 2


@planted(lambda x: x.abs().log())
def flushes_subnormals(x):
    return (x * (x.abs() >= 2.0**-126).logical_or(x.isnan()).astype(x.dtype)).abs().log()


@planted(lambda x: (torch.sin(x), UNSPECIFIED))
def scratch_output(x):
    return paddle.sin(x), paddle.full([3], time.perf_counter_ns(), "int64")


op("planted.reference_overflows", lambda x: torch.sqrt(x * x), invoke=lambda x: x.abs())


def when_compiled(x):
    return paddle._C_ops.sinh(x) * (1 if paddle.in_dynamic_mode() else 1.001)


paddle.sinh = when_compiled
