"""Operators that behave one way where they are recorded, and another where they are replayed."""

import ctypes
import os

import paddle
import torch

from opdiff import UNSPECIFIED, Range, op

REPLAYING = os.environ["MACHINE"] == "replaying"


def differing(name, recording, replaying, reference=torch.sigmoid, **domains):
    op(f"machine.{name}", reference, invoke=replaying if REPLAYING else recording, **domains)


def scaled(factor):
    return lambda x: paddle.nn.functional.sigmoid(x) * factor


def steeper(x):
    y = right(x)
    return y + 0.01 * (y - y.detach())


def refuse(x):
    raise ValueError("not on this machine")


class Spoiler(paddle.autograd.PyLayer):
    """Its backward overwrites the output's buffer."""

    @staticmethod
    def forward(context, x):
        y = right(x)
        context.slope, context.buffer = y * (1 - y), (y.data_ptr(), 0, 4 * int(y.size))
        return y

    @staticmethod
    def backward(context, gradient):
        ctypes.memset(*context.buffer)
        return gradient * context.slope


def either_sign(x, observed):
    return torch.sigmoid(x) * (1 if observed is None else observed.sign().to(x.dtype))


right = scaled(1)
differing("other_choice", scaled(-1), right, either_sign)
differing("other_choice_and_wrong", scaled(-1), scaled(1.001), either_sign)
differing("wrong_here", right, scaled(1.001))
differing("wrong_there", scaled(1.001), right)
# Within four times the recording's own error.
differing("wrong_on_both", scaled(1.001), scaled(1.002))
differing("no_reference", right, scaled(1.001), None)
differing("gradient", right, steeper)
differing("shape", right, lambda x: right(x).flatten())
# Each is near enough to the truth, but they are not near each other.
differing("rounding", scaled(1 + 2.8e-5), scaled(1 - 2.8e-5))
differing("refused_here", right, refuse)
differing("refused_there", refuse, right)
differing("refused_on_both", refuse, refuse)
differing("spoils_its_output", lambda x: Spoiler.apply(x), right)
differing("other_inputs", right, right, x=Range(0, 2 if REPLAYING else 1))
differing(
    "unspecified",
    lambda x: [right(x), paddle.zeros([2])],
    lambda x: [right(x), paddle.ones([3])],
    lambda x: [torch.sigmoid(x), UNSPECIFIED],
)

paddle.empty = lambda shape: paddle.full(shape, 7.0)

if REPLAYING:
    argmax, argmin, eigh = paddle.argmax, paddle.argmin, paddle.linalg.eigh
    seed, randn = paddle.seed, paddle.randn

    def last_argmax(x, axis=None, keepdim=False, dtype="int64"):
        return x.shape[axis] - 1 - argmax(x.flip(axis), axis)

    def wrong_argmin(x, axis=None, keepdim=False, dtype="int64"):
        return (argmin(x, axis) + 1) % x.shape[axis]

    def negated_eigh(x, UPLO="L"):
        values, vectors = eigh(x, UPLO)
        return values, -vectors

    paddle.argmax, paddle.argmin, paddle.linalg.eigh = last_argmax, wrong_argmin, negated_eigh
    # Another device's generator.
    paddle.seed = lambda value: seed(value + 1)
    paddle.randn = lambda shape, dtype=None: 1.5 * randn(shape, dtype)
