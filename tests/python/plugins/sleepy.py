"""Operators that sleep in one part of a case."""

import time

from opdiff import op


def after(seconds):
    return lambda x: time.sleep(seconds) or x + 1


op("torch.sleepy.subject", after(0), invoke=after(0.2))
op("torch.sleepy.reference", after(0.4), invoke=after(0))
# Once for each side.
op(
    "torch.sleepy.view",
    after(0),
    invoke=after(0),
    compare=lambda result: time.sleep(0.4) or {"result": result},
)
