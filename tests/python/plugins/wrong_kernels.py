"""Faults planted in PyTorch's CPU back end, below every name that a line could call."""

import torch

LIBRARY = torch.library.Library("aten", "IMPL")


def plant(name):
    real = torch.library.get_kernel(f"aten::{name}", "CPU")

    def register(fault):
        def kernel(keys, *arguments):
            return fault(lambda *given: real.call_boxed(keys, *given), *arguments)

        LIBRARY.impl(name, kernel, "CPU", with_keyset=True)

    return register


@plant("tril")
def off_by_one(real, x, diagonal=0):
    return real(x, diagonal + 1)


@plant("roll")
def backwards(real, x, shifts, dims=()):
    return real(x, [-shift for shift in shifts], dims)


@plant("erf")
def through_bfloat16(real, x):
    return real(x).bfloat16().float() if x.dtype is torch.float32 else real(x)


@plant("erfc")
def gives_up(real, x):
    if x.dtype is torch.float32:
        raise RuntimeError("planted")
    return real(x)


@plant("silu_backward")
def coarse_gradient(real, gradient, x):
    return real(gradient, x).half().float() if x.dtype is torch.float32 else real(gradient, x)
