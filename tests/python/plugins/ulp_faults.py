"""Faults at single inputs, for sweeps. OPDIFF_TEST_CURED removes them."""

import ctypes
import functools
import os
import time

import paddle
import torch

from opdiff import op

AT = 1.2345679  # as float32
AT_16 = 0.75
WHOLE = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def spoil(owner, name):
    def patch(fault):
        original = getattr(owner, name)
        if "OPDIFF_TEST_CURED" not in os.environ:
            setattr(owner, name, functools.wraps(original)(functools.partial(fault, original)))

    return patch


def moved(y, ulps):
    """Away from zero by so many places, with the gradient as it was."""
    whole = WHOLE[y.element_size()]
    other = (y.detach().view(whole) + ulps.to(whole)).view(y.dtype)
    return y + torch.where(ulps != 0, other - y.detach(), 0)


@spoil(paddle, "exp")
def wrong_value(exp, x, name=None):
    y = exp(x)
    # Between 2 and 4, an ulp of float32 is 2^-22.
    return y + (x == AT).astype(x.dtype) * 3 * 2.0**-22


@spoil(torch, "exp")
def wrong_gradient(exp, x):
    if x.requires_grad:
        x = x.view_as(x)
        at = x.detach() == AT
        x.register_hook(lambda gradient: moved(gradient, 3 * at))
    return exp(x)


@spoil(torch, "sin")
def wrong_in_tail(sin, x):
    in_tail = torch.arange(x.numel()).view_as(x) >= x.numel() // 4 * 4
    return moved(sin(x), 3 * (in_tail & (x == AT_16)))


@spoil(torch, "cos")
def wrong_nan(cos, x):
    return cos(x) + torch.where(x == AT_16, torch.nan, 0).to(x.dtype)


@spoil(torch, "atan")
def wrong_on_a_hill(atan, x):
    """Only a climb finds its top: 2^20 ulps, at 3.3."""
    return moved(atan(x), (2**20 / (1 + (1e6 * (x.detach() - 3.3)).abs())).nan_to_num().long())


@spoil(torch, "asinh")
def crashes(asinh, x):
    if (x == AT_16).any():
        ctypes.string_at(0)
    return asinh(x)


@spoil(torch, "sinh")
def raises(sinh, x):
    if (x == AT_16).any():
        raise ValueError("not this one")
    return sinh(x)


@spoil(torch, "log")
def takes_only_its_domain(log, x):
    if (x < 0).any():
        raise ValueError("negative")
    return log(x)


@spoil(torch, "sqrt")
def may_wait(sqrt, x):
    if "OPDIFF_TEST_WAIT" in os.environ and x.numel() > 1000 and x[0] >= 4:
        time.sleep(60)
    return sqrt(x)


library = torch.library.Library("sweeps", "DEF")
library.define("scaled_cube(Tensor x, float by) -> Tensor")
library.impl("scaled_cube", lambda x, by: by * x**3, "CompositeImplicitAutograd")
op("torch.ops.sweeps.scaled_cube", lambda x, by: by * x**3, example="f32[3,5], 2.0")
