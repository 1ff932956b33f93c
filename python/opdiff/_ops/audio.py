"""Window functions, each written over positions from -1 to 1."""

import math
from collections.abc import Callable
from typing import Any

import torch

from opdiff._ops.common import Tensor, covers, demand
from opdiff._records.domains import Size
from opdiff._records.record import legal, op


def _samples(t: Tensor) -> Tensor:
    """Distances from the middle, in samples."""
    return t * (len(t) - 1) / 2


def _cosines(t: Tensor, weights: Any) -> Tensor:
    return sum(weight * torch.cos(k * math.pi * t) for k, weight in enumerate(weights))


def _tukey(t: Tensor, alpha: float = 0.5) -> Tensor:
    if alpha <= 0:
        return torch.ones_like(t)
    return _cosines((1 - (1 - t.abs()) / min(alpha, 1)).clamp(min=0), (0.5, 0.5))


def _exponential(t: Tensor, center: float | None = None, tau: float = 1.0) -> Tensor:
    offsets = _samples(t) if center is None else _samples(t + 1) - center
    return torch.exp(-offsets.abs() / tau)


def _kaiser(t: Tensor, beta: float) -> Tensor:
    return torch.i0(beta * (1 - t * t).sqrt()) / torch.i0(t.new_tensor(beta))


def _taylor(t: Tensor, nbar: int = 4, sll: float = 30, norm: bool = True) -> Tensor:
    """`nbar` side lobes of nearly equal height, `sll` decibels below the main one."""
    level = (math.acosh(10 ** (sll / 20)) / math.pi) ** 2
    stretch = nbar**2 / (level + (nbar - 0.5) ** 2)
    lobes = range(1, nbar)
    weights = [1.0]
    for m in lobes:
        moved = math.prod(1 - m * m / (stretch * (level + (k - 0.5) ** 2)) for k in lobes)
        uniform = math.prod(1 - m * m / (k * k) for k in lobes if k != m)
        weights.append((-1) ** (m + 1) * moved / uniform)
    return _cosines(2 * _samples(t) / len(t), weights) / (sum(weights) if norm else 1)


_WINDOWS: dict[str, Callable[..., Tensor]] = {
    "bartlett": lambda t: 1 - t.abs(),
    "blackman": lambda t: _cosines(t, (0.42, 0.5, 0.08)),
    "bohman": lambda t: (1 - t.abs()) * (math.pi * t).cos() + (math.pi * t.abs()).sin() / math.pi,
    "cosine": lambda t: torch.cos(math.pi * _samples(t) / len(t)),
    "exponential": _exponential,
    "gaussian": lambda t, std: torch.exp(-0.5 * (_samples(t) / std) ** 2),
    "general_cosine": _cosines,
    "general_gaussian": lambda t, p, std: torch.exp(-0.5 * (_samples(t) / std).abs() ** (2 * p)),
    "general_hamming": lambda t, alpha: _cosines(t, (alpha, 1 - alpha)),
    "hamming": lambda t: _cosines(t, (0.54, 0.46)),
    # As a square, its ends are 0 and not what is left of rounding pi.
    "hann": lambda t: torch.sin(math.pi / 2 * (1 - t.abs())) ** 2,
    "kaiser": _kaiser,
    "nuttall": lambda t: _cosines(t, (0.3635819, 0.4891775, 0.1365995, 0.0106411)),
    "taylor": _taylor,
    "triang": lambda t: 1 - 2 * _samples(t).abs() / (len(t) + len(t) % 2),
    "tukey": _tukey,
}


def _get_window(window: Any, win_length: int, fftbins: bool, dtype: Any) -> Tensor:
    covers(window != "exponential", "the docs give this window no default decay")
    name, *parameters = [window] if isinstance(window, str) else window
    demand(name in _WINDOWS, f"unknown window {name!r}")
    demand(win_length >= 0, "the length is negative")
    centred = name != "exponential" or not parameters or parameters[0] is None
    demand(fftbins or centred, "a symmetric window has no other centre")
    # A periodic window is a symmetric one without its last sample.
    t = torch.linspace(-1, 1, win_length + bool(fftbins), dtype=torch.float64)
    values = _WINDOWS[name](t, *parameters)[:win_length]
    return (values if win_length > 1 else torch.ones(win_length)).to(dtype)


op(
    "audio.functional.get_window",
    _get_window,
    win_length=Size(2, 16),
    output_elements=lambda win_length: win_length,
    example='"hann", 12; ("tukey", 0.4), 11, False; "taylor", 9; ("gaussian", 2.0), 8',
    legal="window: 'hamming' | 'hann' | 'triang' | 'bohman' | 'blackman' | 'cosine' | 'tukey'"
    " | 'taylor' | 'bartlett' | 'nuttall' | ('gaussian', 0.5..7.0)"
    " | ('kaiser', 1.0..12.0) | ('tukey', 0.1..0.9)"
    " | ('general_gaussian', 0.5..2.0, 1.0..7.0) | ('exponential', None, 0.5..3.0);"
    " win_length: size(1); dtype: 'float32' | 'float64'",
)
for _name in ("bartlett", "blackman", "hann"):
    op(
        f"{_name}_window",
        lambda window_length, periodic, dtype, kind=_name: _get_window(
            kind, window_length, periodic, dtype
        ),
        window_length=Size(2, 16),
        output_elements=lambda window_length: window_length,
        example="12",
    )

legal(
    "bartlett_window blackman_window hann_window",
    "window_length: size(1); dtype: 'float32' | 'float64'",
)
