"""Operators whose records say less, or other things, than the subject does."""

import os

import paddle
import torch

from opdiff import Scalar, Whole, demand, differs_from_docs, op


def add(name, function, reference=None, **fields):
    setattr(paddle, name, function)
    op(name, *filter(None, [reference]), **fields)


def scaled(x, factor):
    return x * factor


def scaled_wrongly(x, factor):
    return x * (2 * factor - factor.detach())


def scaled_privately(x, factor):
    return x * factor.detach()


DENIED = {"no_gradient": {"factor": "it is a constant"}}
add("denied_right", scaled, scaled, **DENIED)
add("denied_wrong", scaled_wrongly, scaled, **DENIED)
add("denied_truly", scaled_privately, scaled, **DENIED)
# To ask for the denied gradient must not freeze the others.
add(
    "needs_x",
    lambda x, factor: os.abort() if x.stop_gradient else scaled_privately(x, factor),
    scaled,
    **DENIED,
)
# The reference gets a Python number, and so has no gradient to offer.
add("scalar_right", lambda x, factor: x * factor, scaled, factor=Scalar(1, 2))
add("scalar_wrong", lambda x, factor: scaled_wrongly(x, factor), scaled, factor=Scalar(1, 2))


def noisy(x):
    return x + torch.rand_like(x)


add("noisy_right", lambda x: x + paddle.rand(x.shape, x.dtype), noisy, random=True)
add(
    "noisy_wrong",
    lambda x: 2 * x - x.detach() + paddle.rand(x.shape, x.dtype),
    noisy,
    random=True,
)


def repeat_nonnegative(x, count):
    demand(count >= 0, "count is negative")
    if count == 0:
        differs_from_docs("a count of 0 gives zeros")
    if count > 9:
        raise ValueError("too many")
    return x * count


add("times", lambda x, count: x * count, repeat_nonnegative)


def dies_on_large(x):
    if float(x.abs().max()) > 1000:
        os.abort()
    return x * 2


add("whole", dies_on_large, lambda x: x * 2, x=Whole(0, 5))
add("lonely", lambda x: dies_on_large(x))

# No record says that this has no derivative.
torch.underived = lambda x, y: torch.heaviside(x, y)
# To name the subject as its own reference makes it no more independent.
op("torch.triu", torch.triu)
