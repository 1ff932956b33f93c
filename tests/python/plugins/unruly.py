"""Operators that compute tanh, and misbehave as processes: paddle.unruly.NAME."""

import mmap
import os
import signal
import subprocess
import time
from pathlib import Path

import paddle
import torch

from opdiff import op

MEGABYTE = b"\xff\x1b[2J noise\n" * 95_000


def unruly(subject):
    op(f"unruly.{subject.__name__}", torch.tanh, invoke=subject)


def note(name, text):
    """Adds a line to a file of the test's, and returns how many it has."""
    file = Path(os.environ["OPDIFF_TEST_FOLDER"], name)
    with file.open("a") as out:
        out.write(f"{text}\n")
    return len(file.read_text().splitlines())


@unruly
def floods(x):
    for _ in range(30):
        os.write(1, MEGABYTE)
    return paddle.tanh(x)


@unruly
def floods_and_aborts(x):
    os.write(2, 5 * MEGABYTE + b"last words\n")
    os.abort()


@unruly
def floods_for_ever(x):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        os.write(1, MEGABYTE)


@unruly
def killed_nine_times(x):
    if (attempt := note("attempts", "")) <= 9:
        os.kill(os.getpid(), (signal.SIGKILL, signal.SIGTERM)[attempt % 2])
    return paddle.tanh(x)


@unruly
def kills_itself(x):
    os.kill(os.getpid(), signal.SIGKILL)


@unruly
def hangs_with_children(x):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # which the children inherit
    plain = subprocess.Popen(["sleep", "600"])
    apart = subprocess.Popen(["sleep", "600"], start_new_session=True)
    daemon = subprocess.check_output("sleep 600 >&- & echo $!", shell=True, start_new_session=True)
    note("families", f"{os.getpid()} {plain.pid} {apart.pid} {int(daemon)}")
    time.sleep(600)


@unruly
def grows(x):
    hoard = []
    for _ in range(400):
        hoard.append(b"x" * (8 << 20))
        time.sleep(0.01)


@unruly
def grows_unseen(x):
    """The supervisor does not count shared memory, so it is the kernel that steps in."""
    shared = mmap.mmap(-1, 3 << 30)
    for at in range(0, len(shared), mmap.PAGESIZE):
        shared[at] = 1
