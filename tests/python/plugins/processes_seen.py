"""Operators that note the process that runs them. A sound one waits for the confirmation."""

import os
import time
from pathlib import Path

import paddle
import torch

from opdiff import op

NOTES = Path(os.environ["OPDIFF_TEST_FOLDER"])


def note(name):
    with open(NOTES / name, "a") as file:
        print(os.getpid(), file=file)


def wrong(x):
    note("wrong")
    return paddle.tanh(x) + 1


def waits(x):
    note("waits")
    while len(set((NOTES / "wrong").read_text().split())) < 2:
        time.sleep(0.01)
    return paddle.tanh(x)


op("seen.wrong", torch.tanh, invoke=wrong)
op("seen.waits", torch.tanh, invoke=waits)
