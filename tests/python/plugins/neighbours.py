"""Operators that compute tanh, and leave something behind: paddle.neighbours.NAME."""

import ctypes
import os
import signal
from pathlib import Path

import paddle
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opdiff import op

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p
# The rounding mode towards zero.
TRUNCATE = {"x86_64": 0xC00, "aarch64": 0xC00000}[os.uname().machine]
KEPT = []


def neighbour(subject, reference=torch.tanh, name=None):
    op(f"neighbours.{name or subject.__name__}", reference, invoke=subject)
    return subject


def enter(manager):
    KEPT.append(manager)
    manager.__enter__()


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        return function(*arguments, **(keywords or {}))


def paddle_autocast():
    paddle.base.framework._dygraph_tracer()._amp_level = paddle.base.core.AmpLevel.O1


LEAKS = {
    "paddle_grad": lambda: paddle.set_grad_enabled(False),
    "paddle_dtype": lambda: paddle.set_default_dtype("float64"),
    "paddle_static": paddle.enable_static,
    "paddle_flag": lambda: paddle.set_flags({"FLAGS_use_stride_kernel": False}),
    "paddle_nan_flag": lambda: paddle.set_flags({"FLAGS_check_nan_inf": True}),
    "paddle_autocast": paddle_autocast,
    "torch_grad": lambda: torch.set_grad_enabled(False),
    "torch_inference": lambda: enter(torch.inference_mode()),
    "torch_dtype": lambda: torch.set_default_dtype(torch.float64),
    "torch_device": lambda: torch.set_default_device("meta"),
    "torch_autocast": lambda: enter(torch.autocast("cpu")),
    "torch_deterministic": lambda: torch._C._set_deterministic_algorithms(True),
    "torch_precision": lambda: torch.set_float32_matmul_precision("medium"),
    "torch_backend": lambda: torch._C._set_mkldnn_enabled(False),
    "torch_threads": lambda: torch.set_num_threads(3),
    "torch_anomaly": lambda: torch.set_anomaly_enabled(True),
    "torch_function_mode": lambda: enter(torch.overrides.BaseTorchFunctionMode()),
    "torch_dispatch_mode": lambda: enter(Passing()),
    "flush": lambda: torch.set_flush_denormal(True),
    "rounding": lambda: LIBC.fesetround(TRUNCATE),
    "folder": lambda: os.chdir("/"),
}


def leaking(leak, tanh):
    def call(x):
        result = tanh(x)
        leak()
        return result

    return call


for name, leak in LEAKS.items():
    neighbour(leaking(leak, paddle.tanh), name=name)


@neighbour
def sound(x):
    return paddle.tanh(x)


@neighbour
def wrong_gradient(x):
    return paddle.tanh(x) + (x - x.detach())


@neighbour
def tidy(x):
    with paddle.no_grad(), torch.no_grad():
        paddle.tanh(x)
    return paddle.tanh(x)


@neighbour
def leaks_in_backward(x):
    result = paddle.tanh(x)
    result.register_hook(lambda gradient: LEAKS["paddle_flag"]())
    return result


neighbour(sound, leaking(LEAKS["torch_grad"], torch.tanh), "reference_leaks")


def count_call(name):
    """How often any process has come here, this time included."""
    file = Path(os.environ["OPDIFF_TEST_FOLDER"], name)
    with file.open("a") as out:
        out.write(".")
    return file.stat().st_size


# One right behind another that stays in use, so that only a use of it meets the damage.
_BLOCKS = [LIBC.malloc(2000) for _ in range(1000)]
BLOCK = next(block for block in reversed(_BLOCKS) if block - 2016 in _BLOCKS)
SPOILT = set()


@neighbour
def overwrites_heap(x):
    """Only the line with 7 elements: the size that the allocator keeps before a block."""
    if x.size == 7:
        ctypes.memset(BLOCK - 8, 0, 8)
    return paddle.tanh(x)


@neighbour
def uses_heap(x):
    LIBC.realloc(ctypes.c_void_p(BLOCK), ctypes.c_size_t(2000))
    return paddle.tanh(x)


@neighbour
def spoils_table(x):
    SPOILT.add("table")
    return paddle.tanh(x)


@neighbour
def reads_table(x):
    # Its third call is the first of the search.
    if (pid_file := os.environ.get("OPDIFF_TEST_KILL")) and count_call("reads") == 3:
        Path(pid_file).write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    return paddle.tanh(x) + len(SPOILT)


@neighbour
def racy(x):
    return paddle.tanh(x) + (count_call("racy") % 20 == 1)
