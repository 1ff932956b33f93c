"""Holds the 16-bit maxima of `opdiff ulp` against a sweep in mpmath that shares no code with it."""

import functools
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import mpmath as mp
import torch
from harness import OPDIFF

Function = Callable[[Any], Any]


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + mp.exp(-x))


def _normal(x: Any) -> Any:
    # mpmath is slow far out, where nothing changes any more.
    return mp.ncdf(min(max(x, -40), 40))


# Each with its derivative.
FUNCTIONS: dict[str, tuple[Function, Function]] = {
    "torch.exp": (mp.exp, mp.exp),
    "torch.expm1": (mp.expm1, mp.exp),
    "torch.log": (mp.log, lambda x: 1 / x),
    "torch.log1p": (mp.log1p, lambda x: 1 / (1 + x)),
    "torch.sqrt": (mp.sqrt, lambda x: 1 / (2 * mp.sqrt(x))),
    "torch.rsqrt": (lambda x: 1 / mp.sqrt(x), lambda x: -1 / (2 * x * mp.sqrt(x))),
    "torch.reciprocal": (lambda x: 1 / x, lambda x: -1 / x**2),
    "torch.sin": (mp.sin, mp.cos),
    "torch.cos": (mp.cos, lambda x: -mp.sin(x)),
    "torch.asin": (mp.asin, lambda x: 1 / mp.sqrt(1 - x**2)),
    "torch.tanh": (mp.tanh, lambda x: mp.sech(x) ** 2),
    "torch.erf": (mp.erf, lambda x: 2 / mp.sqrt(mp.pi) * mp.exp(-(x**2))),
    "torch.sigmoid": (_sigmoid, lambda x: _sigmoid(x) * _sigmoid(-x)),
    "torch.nn.functional.gelu": (lambda x: x * _normal(x), lambda x: _normal(x) + x * mp.npdf(x)),
    "torch.nn.functional.silu": (
        lambda x: x * _sigmoid(x),
        lambda x: _sigmoid(x) * (1 + x * _sigmoid(-x)),
    ),
    "torch.nn.functional.softplus": (
        lambda x: x if x > 20 else mp.log1p(mp.exp(x)),
        lambda x: mp.mpf(1) if x > 20 else _sigmoid(x),
    ),
    "torch.special.i0": (lambda x: mp.besseli(0, x), lambda x: mp.besseli(1, x)),
}


def _results(api: str, inputs: torch.Tensor, backward: bool) -> list[set[float]]:
    """For each input, from a long tensor and from one too short for a vector."""
    function = functools.reduce(getattr, api.split(".")[1:], torch)

    def call(x: torch.Tensor) -> list[float]:
        x = x.clone().requires_grad_(backward)
        y = function(x)
        return list((torch.autograd.grad(y, x, torch.ones_like(y))[0] if backward else y).tolist())

    tails = [y for few in inputs.split(3) for y in call(few)]
    return list(map(set, zip(call(inputs), tails, strict=True)))


def _real(function: Function, x: float) -> Any:
    try:
        value = function(mp.mpf(x))
    except ZeroDivisionError:
        return None
    return value if isinstance(value, mp.mpf) and mp.isfinite(value) else None


def _errors(api: str, dtype: str, backward: bool) -> Iterator[tuple[float, float]]:
    """Each with its input, where all is finite and nothing is subnormal."""
    inputs = torch.arange(-(1 << 15), 1 << 15).short().view(getattr(torch, dtype))
    limits = torch.finfo(inputs.dtype)
    least, overflow = limits.tiny * limits.eps, 2 ** math.frexp(limits.max)[1]
    value, slope = FUNCTIONS[api]
    for x, results in zip(inputs.tolist(), _results(api, inputs, backward), strict=True):
        if not math.isfinite(x) or 0 < abs(x) < limits.tiny:
            continue
        exact = _real(slope if backward else value, x)
        # Only these have a derivative's formula that outlasts the function.
        if exact is None or (backward and "log" in api and _real(value, x) is None):
            continue
        size = float(abs(exact))
        if size >= (limits.max + overflow) / 2 or least / 2 < size < limits.tiny:
            continue
        exponent = mp.frexp(exact)[1] - 1 if size > limits.tiny else math.log2(limits.tiny)
        for y in results:
            if math.isfinite(y) and max(size, abs(y)) >= limits.tiny:
                yield float(mp.ldexp(abs(y - exact), -int(exponent))) / limits.eps, x


def disagreement(figures: dict[str, Any], api: str, dtype: str, backward: bool) -> str:
    """Of one direction of a row's `details.ulp`. Empty if there is none."""
    with mp.workprec(100):
        errors = list(_errors(api, dtype, backward))
    largest = max(errors)[0]
    worst = {x for error, x in errors if math.isclose(error, largest, rel_tol=1e-14)}
    if not math.isclose(figures["max"], largest, rel_tol=1e-14) or figures["at"][0] not in worst:
        return f"{figures['max']} at {figures['at']}, but mpmath has {largest} at {min(worst)}"
    mean = math.fsum(error for error, _ in errors) / len(errors)
    if figures["measured"] != len(errors) or not math.isclose(figures["mean"], mean, rel_tol=1e-8):
        return f"{figures['mean']} over {figures['measured']}, but {mean} over {len(errors)}"
    return ""


def main() -> None:
    """For the functions that the command line names, or all."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--dtype", "float16,bfloat16", "--device", "cpu", "-j", "1", "--out", folder]
        subprocess.run([OPDIFF, "ulp", *(sys.argv[1:] or FUNCTIONS), *flags], capture_output=True)
        lines = subprocess.check_output([OPDIFF, "export", folder, "--format", "jsonl"])
    agreed = True
    for row in map(json.loads, lines.splitlines()):
        dtype = "bfloat16" if "bfloat16" in row["case"] else "float16"
        for direction in ("forward", "backward"):
            figures = row["details"]["ulp"][direction]
            fault = disagreement(figures, row["api"], dtype, direction == "backward")
            print(f"{row['api']} {dtype} {direction}: {fault or figures['max']}", flush=True)
            agreed &= not fault
    sys.exit(0 if agreed else "some figures differ")


if __name__ == "__main__":
    main()
