"""The mel scale, its filters, and decibels."""

import math
from collections.abc import Callable
from typing import Any

import torch

from opdiff._ops.common import Tensor, demand, floating
from opdiff._ops.editions import since_edition_3 as op
from opdiff._records.domains import Range, Size

# Slaney's scale is linear up to this frequency, and then has 27 mels to a factor of 6.4.
_KNEE_HZ, _KNEE_MEL = 1000, 15
_LOG_STEP = math.log(6.4) / 27


def _to_mel(freq: Tensor, htk: bool) -> Tensor:
    if htk:
        return 2595 / math.log(10) * torch.log1p(freq / 700)
    above = _KNEE_MEL + (freq.clamp(min=_KNEE_HZ) / _KNEE_HZ).log() / _LOG_STEP
    return above.where(freq > _KNEE_HZ, freq * (_KNEE_MEL / _KNEE_HZ))


def _to_hz(mel: Tensor, htk: bool) -> Tensor:
    if htk:
        return 700 * torch.expm1(mel * (math.log(10) / 2595))
    above = _KNEE_HZ * torch.exp((mel - _KNEE_MEL) * _LOG_STEP)
    return above.where(mel > _KNEE_MEL, mel * (_KNEE_HZ / _KNEE_MEL))


def _on_either(convert: Callable[[Tensor, bool], Tensor], value: Any, htk: bool) -> Any:
    """A number gives a number."""
    if torch.is_tensor(value):
        return convert(floating(value), htk)
    return convert(torch.tensor(value, dtype=torch.float64), htk).item()


def _mel_frequencies(n_mels: int, f_min: float, f_max: float, htk: bool) -> Tensor:
    low, high = (_on_either(_to_mel, end, htk) for end in (f_min, f_max))
    return _to_hz(torch.linspace(low, high, n_mels, dtype=torch.float64), htk)


def _fft_frequencies(sr: int, n_fft: int) -> Tensor:
    return torch.arange(n_fft // 2 + 1, dtype=torch.float64) * sr / n_fft


def _filter_bank(
    sr: int,
    n_fft: int,
    n_mels: int,
    f_min: float,
    f_max: float | None,
    htk: bool,
    norm: Any,
    dtype: Any,
) -> Tensor:
    """Triangles, each from its lower neighbour's peak to its upper neighbour's."""
    corners = _mel_frequencies(n_mels + 2, f_min, sr / 2 if f_max is None else f_max, htk)
    low, peak, high = corners.to(dtype).unfold(0, 3, 1).T[..., None]
    bins = _fft_frequencies(sr, n_fft).to(dtype)
    weights = torch.minimum((bins - low) / (peak - low), (high - bins) / (high - peak)).clamp(min=0)
    if norm == "slaney":
        weights = weights * 2 / (high - low)
    elif norm is not None:
        weights = torch.nn.functional.normalize(weights, norm, -1)
    return weights


def _decibels(spect: Tensor, ref_value: float, amin: float, top_db: float | None) -> Tensor:
    demand(amin > 0 and ref_value > 0, "amin and ref_value must be positive")
    demand(top_db is None or top_db >= 0, "top_db is negative")
    levels = 10 * (floating(spect).clamp(min=amin) / max(ref_value, amin)).log10()
    if top_db is None:
        return levels
    demand(levels.numel(), "there is no peak to measure from")
    return torch.maximum(levels, levels.amax() - top_db)


def _cosine_transform(n_mfcc: int, n_mels: int, norm: str | None, dtype: Any) -> Tensor:
    demand(norm in (None, "ortho"), f"there is no norm {norm!r}")
    samples = torch.arange(n_mels, dtype=dtype)[:, None] + 0.5
    orders = torch.arange(n_mfcc, dtype=dtype)
    scales = 2 if norm is None else ((1 + orders.sign()) / n_mels).sqrt()
    return torch.cos(math.pi * samples * orders / n_mels) * scales


_AUDIO = "audio.functional"
_COUNT = Size(2, 16)
op(
    f"{_AUDIO}.hz_to_mel",
    lambda freq, htk: _on_either(_to_mel, freq, htk),
    freq=Range(20, 4000),
    example="f32[3,5]; f32[3,5], True; 1500.0",
    legal="freq: T[...] | 20.0..4000.0; T: Float",
)
op(
    f"{_AUDIO}.mel_to_hz",
    lambda mel, htk: _on_either(_to_hz, mel, htk),
    mel=lambda htk: Range(30, 3000) if htk else Range(0.3, 45),
    example="f32[3,5]; f32[3,5], True; 20.0",
    legal="mel: T[...] | 0.3..45.0; T: Float",
)
op(
    f"{_AUDIO}.mel_frequencies",
    lambda n_mels, f_min, f_max, htk, dtype: _mel_frequencies(n_mels, f_min, f_max, htk).to(dtype),
    n_mels=_COUNT,
    output_elements=lambda n_mels: n_mels,
    example='12; 9, 50.0, 4000.0, True, "float64"',
    legal="n_mels: size(1); f_min: 0.0..900.0; f_max: 2000.0..11025.0;"
    ' dtype: "float32" | "float64"',
)
op(
    f"{_AUDIO}.fft_frequencies",
    lambda sr, n_fft, dtype: _fft_frequencies(sr, n_fft).to(dtype),
    n_fft=_COUNT,
    output_elements=lambda n_fft: n_fft,
    example="16000, 32",
    legal='sr: 8000 | 22050 | 44100; n_fft: size(2); dtype: "float32" | "float64"',
)
op(
    f"{_AUDIO}.compute_fbank_matrix",
    _filter_bank,
    n_fft=_COUNT,
    n_mels=_COUNT,
    output_elements=lambda n_fft, n_mels: n_fft * n_mels,
    example='8000, 64, 6; 8000, 64, 6, 100.0, 3000.0, True, 2.0, "float64"',
    legal="sr: 8000 | 22050 | 44100; n_fft: size(2, 260); n_mels: 1..20; f_min: 0.0..900.0;"
    ' f_max: 2000.0..4000.0; norm: "slaney" | 1.0 | 2.0; dtype: "float32" | "float64"',
)
op(
    f"{_AUDIO}.power_to_db",
    _decibels,
    spect=Range(0.001, 4),
    example="f32[3,5]; f32[3,5], 2.0, 0.01, 5.0",
    legal="spect: T[...]; ref_value: 0.1..4.0; amin: 1e-10 | 0.01; top_db: None | 1.0..80.0;"
    " nonempty; T: Float",
)
op(
    f"{_AUDIO}.create_dct",
    _cosine_transform,
    n_mfcc=_COUNT,
    n_mels=_COUNT,
    output_elements=lambda n_mfcc, n_mels: n_mfcc * n_mels,
    example='5, 8; 4, 7, None, "float64"',
    legal='n_mels: size(1, 130); n_mfcc: 1..n_mels; norm: None | "ortho";'
    ' dtype: "float32" | "float64"',
)
