"""Operators with so few legal calls that a hunt ends when it has made them all."""

import os
import signal
import time

import torch

from opdiff import op

FEW = "x: T[N]; N: 3 | 9 | 40 | 70; T: f32 | f64; twice!: Flag"


def doubled(x, twice=False):
    return x * 2 if twice else x + 0


def plant(name, subject, legal=FEW):
    op(f"torch.hunted.{name}", doubled, invoke=subject, signature=doubled, legal=legal)


def two_faults(x, twice=False):
    if not twice and x.shape == (3,):
        os.kill(os.getpid(), signal.SIGSEGV)
    return doubled(x, twice) + (twice and x.numel() > 32)


def drops_nan(x, twice=False):
    return doubled(x.masked_fill(x.isnan(), 0), twice)


def ignores_strides(x, twice=False):
    return doubled(x, twice) + (not x.is_contiguous())


def lacks_float64(x, twice=False):
    if x.dtype == torch.float64:
        raise NotImplementedError("\"doubled\" not implemented for 'Double'")
    return doubled(x, twice)


plant("clean", doubled)
for faulty in (two_faults, drops_nan, ignores_strides, lacks_float64):
    plant(faulty.__name__, faulty)

op("torch.endless.clean", doubled, invoke=doubled, signature=doubled)
op("torch.endless.hang", doubled, invoke=lambda x, twice=False: time.sleep(600), signature=doubled)
