"""A plugin with 30 faults that each need a particular shape or combination of attributes.

As a script it hunts over their APIs and says which are found. Its arguments are the seconds for an
API, and the seed. Each condition is a path that real kernels treat apart, and have had wrong.
"""

import functools
import importlib
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def wrong_value(real: Function, *args: Any, **kwargs: Any) -> Any:
    result = real(*args, **kwargs)
    return (result[0] + 1, *result[1:]) if isinstance(result, tuple | list) else result + 1


def wrong_gradient(real: Function, x: Any, *args: Any, **kwargs: Any) -> Any:
    inexact = "float" in str(x.dtype)
    return real(x + (x - x.detach()) if inexact else x, *args, **kwargs)


def raises(*_: Any, **__: Any) -> Any:
    raise RuntimeError("invalid configuration argument")


def crashes(*_: Any, **__: Any) -> Any:
    os.kill(os.getpid(), signal.SIGSEGV)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


def axes_of(x: Any, axis: Any) -> list[int]:
    return sorted(one % x.ndim for one in listed(axis))


def is_last(x: Any, axis: int) -> bool:
    return bool(axis % x.ndim == x.ndim - 1)


def has_gap(axes: list[int]) -> bool:
    return axes[-1] - axes[0] >= len(axes)


def stretches(x: Any, y: Any) -> bool:
    return any(m == 1 < n for m, n in zip(x.shape[::-1], y.shape[::-1], strict=False))


def size(x: Any) -> int:
    return int(math.prod(x.shape))


# API: what is wrong, its effect, and when. F stands for nn.functional.
FAULTS: dict[str, tuple[str, Function, Function]] = {
    "paddle.exp": (
        "a last block of one element, past 64",
        wrong_value,
        lambda x: size(x) > 64 and size(x) % 32 == 1,
    ),
    "paddle.add": (
        "the gradient's sum where both operands broadcast",
        wrong_gradient,
        lambda x, y, **_: stretches(x, y) and stretches(y, x),
    ),
    "paddle.sum": (
        "axes that are not adjacent, with keepdim",
        wrong_value,
        lambda x, axis, keepdim, **_: keepdim and has_gap(axes_of(x, axis)),
    ),
    "paddle.argmax": (
        "int32 indices along a negative axis that is not the last",
        wrong_value,
        lambda x, axis, dtype, **_: "int32" in str(dtype) and axis < -1,
    ),
    "paddle.cumsum": (
        "the carry between blocks of 32 along an outer axis",
        wrong_value,
        lambda x, axis, **_: not is_last(x, axis) and x.shape[axis] > 32,
    ),
    "paddle.topk": (
        "the smallest, where k is the whole axis",
        wrong_value,
        lambda x, k, largest, axis=None, **_: (
            not largest and k == x.shape[-1 if axis is None else axis] > 1
        ),
    ),
    "paddle.matmul": (
        "both transposed, and one batch broadcast",
        wrong_value,
        lambda x, y, transpose_x, transpose_y, **_: (
            transpose_x and transpose_y and min(x.ndim, y.ndim) > 1 and x.shape[:-2] != y.shape[:-2]
        ),
    ),
    "paddle.concat": (
        "an empty input after the first, along an inner axis",
        crashes,
        lambda x, axis, **_: (
            axis % x[0].ndim > 0 and size(x[0]) > 0 and any(size(t) == 0 for t in x[1:])
        ),
    ),
    "paddle.transpose": (
        "an extent of 1 among four axes or more, where the last moves",
        wrong_value,
        lambda x, perm: x.ndim > 3 and 1 in x.shape and not is_last(x, perm[-1]),
    ),
    "paddle.gather": (
        "the gradient for more indices than rows, along a negative axis",
        wrong_gradient,
        lambda x, index, axis, **_: axis < 0 and size(index) > x.shape[axis],
    ),
    "paddle.tril": (
        "a batch of tall matrices, below the diagonal",
        wrong_value,
        lambda x, diagonal, **_: x.ndim > 2 and x.shape[-2] > x.shape[-1] and diagonal < 0,
    ),
    "paddle.flip": (
        "the middle of an odd last axis, flipped with another",
        wrong_value,
        lambda x, axis: (
            len(axis) > 1
            and is_last(x, axes_of(x, axis)[-1])
            and x.shape[-1] % 2 == 1 < x.shape[-1]
        ),
    ),
    "paddle.roll": (
        "a negative shift of more than the extent",
        wrong_value,
        lambda x, shifts, axis: any(
            shift < -x.shape[one] for shift, one in zip(listed(shifts), listed(axis), strict=True)
        ),
    ),
    "paddle.tile": (
        "the gradient for more repeats than axes",
        wrong_gradient,
        lambda x, repeat_times: len(repeat_times) > x.ndim > 0 and repeat_times[0] > 1,
    ),
    "paddle.F.softmax": (
        "the tail of a row past 1,024",
        wrong_value,
        lambda x, axis=-1, **_: is_last(x, axis) and x.shape[-1] > 1024 and x.shape[-1] % 4 > 0,
    ),
    "paddle.F.conv2d": (
        "groups with dilation",
        wrong_value,
        lambda *_, groups, dilation, **__: groups > 1 and max(listed(dilation)) > 1,
    ),
    "paddle.F.avg_pool2d": (
        "the divisor of padded windows in ceil_mode",
        wrong_value,
        lambda *_, ceil_mode, exclusive, padding, **__: (
            ceil_mode and not exclusive and max(listed(padding)) > 0
        ),
    ),
    "paddle.F.layer_norm": (
        "the gradient over several axes, with a weight and no bias",
        wrong_gradient,
        lambda x, normalized_shape, weight, bias=None, **_: (
            len(normalized_shape) > 1 and weight is not None and bias is None
        ),
    ),
    "paddle.F.group_norm": (
        "channels last, with an odd number of them in a group",
        wrong_value,
        lambda x, num_groups, data_format, **_: (
            data_format[-1] == "C" and x.shape[-1] // num_groups % 2 == 1 < num_groups
        ),
    ),
    "paddle.F.pad": (
        "reflection with channels last",
        wrong_value,
        lambda *_, mode, data_format, **__: mode == "reflect" and data_format[-1] == "C",
    ),
    "paddle.F.interpolate": (
        "aligned corners of a result with an extent of 1",
        wrong_value,
        lambda x, size, align_corners, **_: align_corners and 1 in listed(size),
    ),
    "paddle.F.cross_entropy": (
        "the weighted mean over more than two axes",
        wrong_value,
        lambda x, label, weight, reduction="mean", **_: (
            x.ndim > 2 and weight is not None and reduction == "mean"
        ),
    ),
    "torch.div": (
        "flooring by a 0-d divisor",
        wrong_value,
        lambda x, y, rounding_mode: rounding_mode == "floor" and y.ndim == 0 < x.ndim,
    ),
    "torch.var": (
        "no correction over several axes",
        wrong_value,
        lambda x, dim, correction, **_: correction == 0 and len(dim) > 1,
    ),
    "torch.sort": (
        "descending along an outer axis past 16",
        wrong_value,
        lambda x, dim, descending, **_: descending and not is_last(x, dim) and x.shape[dim] > 16,
    ),
    "torch.bmm": (
        "the result is not cleared where the inner extent is 0",
        wrong_value,
        lambda x, y: x.shape[2] == 0,
    ),
    "torch.addmm": (
        "the gradient of a scaled vector of biases",
        wrong_gradient,
        lambda bias, x, y, beta, **_: bias.ndim == 1 and beta != 1 and x.shape[0] > 1,
    ),
    "torch.index_select": (
        "int32 indices along a middle axis",
        raises,
        lambda x, dim, index: "int32" in str(index.dtype) and 0 < dim % x.ndim < x.ndim - 1,
    ),
    "torch.F.max_pool2d": (
        "dilation in ceil_mode",
        wrong_value,
        lambda *_, dilation, ceil_mode, **__: ceil_mode and max(listed(dilation)) > 1,
    ),
    "torch.F.conv_transpose2d": (
        "output padding with groups",
        wrong_value,
        lambda *_, groups, output_padding, **__: groups > 1 and max(listed(output_padding)) > 0,
    ),
}
APIS = {name.replace(".F.", ".nn.functional."): fault for name, fault in FAULTS.items()}


def plant(api: str, effect: Function, condition: Function) -> None:
    home, _, name = api.rpartition(".")
    module = importlib.import_module(home)
    real = getattr(module, name)

    @functools.wraps(real)
    def faulty(*args: Any, **kwargs: Any) -> Any:
        try:
            due = bool(condition(*args, **kwargs))
        except (TypeError, ValueError, AttributeError, IndexError, ZeroDivisionError):
            # The call lacks an argument of the condition, or gives it in another form.
            due = False
        return effect(real, *args, **kwargs) if due else real(*args, **kwargs)

    setattr(module, name, faulty)


def measure(seconds: float = 10, seed: float = 0) -> None:
    """A fault is found if the hunt has stored a finding that the real function does not give."""
    from harness import OPDIFF, report, run

    with tempfile.TemporaryDirectory() as folder:
        flags = ["--minutes", len(APIS) * seconds / 60, "--seed", int(seed), "--out", folder]
        hunt = [OPDIFF, "hunt", *APIS, "--plugin", __file__, "-j1", *flags]
        done = subprocess.run(list(map(str, hunt)), stdout=subprocess.PIPE, text=True)
        assert done.returncode in (0, 1), done.stdout
        export = subprocess.check_output([OPDIFF, "export", folder, "--format", "jsonl"], text=True)
    rows = [json.loads(line) for line in export.splitlines()]
    failed = {
        row["case"]
        for row in rows
        if row["check"] == "accuracy"
        and row["verdict"] in ("mismatch", "error", "crash")
        and "fill" not in (row["details"] or {})
    }
    clean = ("pass", "unchecked")
    unplanted = run(failed, "--seed", int(seed), "--timeout", 20).rows
    found = {row.api for row in unplanted if row.verdict in clean}
    for api, (what, *_) in APIS.items():
        if api not in found:
            print(f"missed: {api}, {what}, in {sum(row['api'] == api for row in rows):,} verdicts")
    details = f"of {len(APIS)}, at {seconds:g} s an API; {len(rows):,} verdicts"
    report("planted faults that a hunt finds", len(found), "at least 27", details)


if __name__ == "__main__":
    measure(*map(float, sys.argv[1:]))
else:
    for api, (_, effect, condition) in APIS.items():
        plant(api, effect, condition)
