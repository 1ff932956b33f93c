"""Fourier transforms, of whole signals and of short frames."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opdiff._ops.common import Tensor, covers, demand, differs_from_docs, elements, listed
from opdiff._records.domains import Axis, Range, Scalar, Size, Slot
from opdiff._records.record import legal, op

_LENGTH = Size(2, 8)


def _transform(function: Callable[..., Tensor], x: Tensor, s: Any, axes: Any, norm: str) -> Tensor:
    demand(s is None or min(listed(s), default=1) >= 1, "lengths must be positive")
    if axes is None:
        axes = tuple(range(x.ndim - len(s) if s else 0, x.ndim))
    taken = {range(x.ndim)[axis] for axis in listed(axes)}
    batch = [axis for axis in range(x.ndim) if axis not in taken and x.shape[axis] == 0]
    # PyTorch's library refuses an empty batch, so one signal of zeros stands in for it.
    for axis in batch:
        x = x.sum(axis, keepdim=True)
    result = function(x, s, axes, norm)
    for axis in batch:
        result = result.narrow(axis, 0, 0)
    return result


def _declare(name: str) -> None:
    one, two, many = (getattr(torch.fft, name + suffix) for suffix in ("", "2", "n"))
    x = "f32[3,4,6]" if name in ("rfft", "ihfft") else "c64[3,4,6]"
    op(
        f"fft.{name}",
        lambda x, n, axis, norm: _transform(one, x, n, -1 if axis is None else axis, norm),
        n=_LENGTH,
        output_elements=lambda x, n, axis: 2 * x.size * max((n or 0) / x.shape[axis], 1),
        example=f'{x}; {x}, 5, 1, "ortho"',
    )

    def in_plane(x: Tensor, s: Any, axes: Any, norm: str) -> Tensor:
        counts = {len(listed(given)) for given in (s, axes) if given is not None}
        covers(counts <= {2}, "only two lengths and two axes are documented")
        return _transform(two, x, s, (-2, -1) if axes is None else axes, norm)

    def in_space(x: Tensor, s: Any, axes: Any, norm: str) -> Tensor:
        if name == "ihfft" and axes is None and x.ndim > 1:
            differs_from_docs("the default axes are those of `hfftn`, its inverse, not the last")
        return _transform(many, x, s, axes, norm)

    for suffix, reference in (("2", in_plane), ("n", in_space)):
        op(
            f"fft.{name}{suffix}",
            reference,
            s=_LENGTH,
            axes=Axis(),
            output_elements=_resized_elements,
            example=f'{x}; {x}, [5,4], [2,0], "forward"',
        )


def _resized_elements(x: Slot, s: Any, axes: Any) -> float:
    if not s:
        return 2 * x.size
    return 2 * x.size * elements(s) / math.prod(x.shape[a] for a in axes or range(-len(s), 0))


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _declare(_name)


def _one_axis(dtypes: str, least: int = 1) -> str:
    return f"x: T[N, ...]; axis: axis(x); n: size(1); x[axis] >= {least}; T: {dtypes}"


def _several_axes(dtypes: str, count: str, least: int = 1) -> str:
    return (
        f"x: T[shape(2, 5, {least})]; axes: axes(x, K); s: many(1..9, K); K: {count}; T: {dtypes}"
    )


def _frequencies(function: Callable[..., Tensor], n: int, d: float, dtype: Any) -> Tensor:
    demand(n >= 0 and d != 0, "n is negative, or d is 0")
    covers(n > 0, "the documented formula divides by n")
    return function(n, d, dtype=dtype)


for _name in ("fftfreq", "rfftfreq"):
    op(
        f"fft.{_name}",
        partial(_frequencies, getattr(torch.fft, _name)),
        n=_LENGTH,
        d=Scalar(0.1, 2),
        output_elements=lambda n: n,
        example="9, 0.5",
    )
op(
    "fft.fftshift",
    lambda x, axes: torch.fft.fftshift(x, axes),
    axes=Axis(),
    legal="x: T[N, ...]; axes: axis(x) | axes(x); T: Inexact | i32 | i64",
)
op(
    "fft.ifftshift",
    lambda x, axes: torch.fft.ifftshift(x, axes),
    axes=Axis(),
    legal="x: T[N, ...]; axes: axis(x) | axes(x); T: Inexact | i32 | i64",
)


def _window(window: Tensor, length: int, x: Tensor) -> Tensor:
    return torch.ones(length, dtype=x.real.dtype) if window is None else window


def _stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Tensor,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool | None,
) -> Tensor:
    padding = 2 * (n_fft // 2) if center else 0
    demand(n_fft <= x.shape[-1] + padding, "the signal is shorter than a frame")
    window = _window(window, win_length or n_fft, x)
    settings = (center, pad_mode, normalized, onesided)
    return torch.stft(x, n_fft, hop_length, win_length, window, *settings, return_complex=True)


def _istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Tensor,
    center: bool,
    normalized: bool,
    onesided: bool,
    length: int | None,
    return_complex: bool,
) -> Tensor:
    window = _window(window, win_length or n_fft, x)
    settings = (center, normalized, onesided, length, return_complex)
    return torch.istft(x, n_fft, hop_length, win_length, window, *settings)


_FRAMING: dict[str, Any] = {"n_fft": Size(4, 8), "hop_length": Size(1, 2), "win_length": Size(3, 4)}
op(
    "signal.stft",
    _stft,
    output_elements=lambda x, n_fft, hop_length: x.size * n_fft / (hop_length or n_fft // 4),
    example="f32[2,40], 8, 3, 6, f32[6]",
    legal="x: T[[] | [1..3], n_fft + size(1, 1025)]; n_fft: 4..33; hop_length: 1..n_fft;"
    " win_length: 1..n_fft; window: real(T)[win_length or n_fft];"
    " pad_mode: 'reflect' | 'constant'; onesided: Flag if T in Float else False;"
    " T: f32 | f64 | Complex",
    **_FRAMING,
)
op(
    "signal.istft",
    _istft,
    window=Range(0.25, 1),  # the result is divided by its overlapping squares
    length=Size(4, 8),
    example="c64[2,5,9], 8, 3, 6, f32[6]",
    legal="x: T[[] | [1..3], n_fft / 2 + 1 if onesided else n_fft, size(2, 129)];"
    " n_fft: 2 * (2..16) | 4..33; hop_length: 1..n_fft / 2; win_length: absent;"
    " window: real(T)[n_fft]; length: 1..(x[-1] - 1) * (hop_length or n_fft / 4);"
    " return_complex: False if onesided else Flag; T: Complex",
    **_FRAMING,
)

legal("fft.fft fft.ifft", _one_axis("Complex | f32 | f64"))
legal("fft.rfft fft.ihfft", _one_axis("f32 | f64"))
legal("fft.irfft fft.hfft", _one_axis("Complex", least=2))
legal("fft.fft2 fft.ifft2", _several_axes("Complex | f32 | f64", "2"))
legal("fft.rfft2 fft.ihfft2", _several_axes("f32 | f64", "2"))
legal("fft.irfft2 fft.hfft2", _several_axes("Complex", "2", least=2))
legal("fft.fftn fft.ifftn", _several_axes("Complex | f32 | f64", "1..rank(x)"))
legal("fft.rfftn fft.ihfftn", _several_axes("f32 | f64", "1..rank(x)"))
legal("fft.irfftn fft.hfftn", _several_axes("Complex", "1..rank(x)", least=2))
legal("fft.fftfreq fft.rfftfreq", "n: size(1); dtype: 'float32' | 'float64'")
