"""Fused linear layers, activations, normalisation and rotary embedding."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from opdiff._ops.common import Tensor, covers, demand, differs_from_docs, listed, no_backward
from opdiff._ops.fusion import (
    FUSED,
    MODES,
    affine,
    compute_type,
    finished,
    hidden_dropout,
    layer_norm,
    rotated,
    shifted_and_smoothed,
    wide,
)
from opdiff._records.domains import Axis, Index, Magnitude, Range, Size, Whole
from opdiff._records.record import op
from opdiff._records.results import UNSPECIFIED


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    demand(x.ndim and x.shape[-1] % 2 == 0, "the last axis has no two halves")
    return x.unflatten(-1, (2, x.shape[-1] // 2)).unbind(-2)


def _gated(activation: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: activation(_halves(x)[0]) * _halves(x)[1]


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "geglu": _gated(functional.gelu),
    "swiglu": _gated(functional.silu),
}
_EPILOGUES = (None, "none", "relu", "gelu")


def swiglu(x: Tensor, y: Tensor = None) -> Tensor:
    gate, linear = _halves(x) if y is None else (x, y)
    empty = not gate.numel() * linear.numel()
    pairs = zip(reversed(gate.shape), reversed(linear.shape), strict=False)
    demand(empty or all(a == b or 1 in (a, b) for a, b in pairs), "the shapes do not fit")
    covers(empty or gate.shape == linear.shape, "broadcasting is not documented")
    return (functional.silu(wide(gate)) * wide(linear)).to(x.dtype)


op(
    f"F.swiglu {FUSED}.swiglu",
    swiglu,
    x=Range(-4, 4),
    example="f32[3,8]; f32[3,4], f32[3,4]",
    legal="x: T[..., N] if y else T[..., 2 * N]; y: T[..., N]",
)


def _linear(
    x: Tensor, y: Tensor, bias: Tensor, transpose_x: bool, transpose_y: bool, act: str | None = None
) -> Tensor:
    demand(bias is None or y.ndim == 2, "the weight must be a matrix")
    demand(act in _EPILOGUES, f"there is no activation {act!r}")
    if y.ndim != 2:
        differs_from_docs("without a bias this is matmul, whose weight may have any rank")
    out = affine(wide(x.mT if transpose_x else x) @ wide(y.mT if transpose_y else y), bias=bias)
    return (ACTIVATIONS[act](out) if act in ACTIVATIONS else out).to(x.dtype)


def _product_size(x: Any, y: Any, transpose_x: bool, transpose_y: bool) -> float:
    return x.size / max(x.shape[-1 - transpose_x], 1) * y.shape[-1 - transpose_y]


op(
    f"{FUSED}.fused_matmul_bias",
    _linear,
    output_elements=_product_size,
    example="f32[3,4], f32[4,5]; f32[4,3], f32[5,4], f32[5], True, True",
    legal="x: T[K, M] if transpose_x else T[M, K]; y: T[N, K] if transpose_y else T[K, N];"
    " bias: T[N]",
)
op(
    f"{FUSED}.fused_linear",
    lambda x, weight, bias, transpose_weight: _linear(x, weight, bias, False, transpose_weight),
    output_elements=lambda x, weight, transpose_weight: _product_size(
        x, weight, False, transpose_weight
    ),
    example="f32[2,3,4], f32[4,5]; f32[3,4], f32[5,4], f32[5], True",
    legal="x: T[..., M, K]; weight: T[N, K] if transpose_weight else T[K, N]; bias: T[N]",
)
op(
    f"{FUSED}.fused_linear_activation",
    lambda x, y, bias, trans_x, trans_y, activation: _linear(
        x, y, bias, trans_x, trans_y, activation
    ),
    output_elements=lambda x, y, trans_x, trans_y: _product_size(x, y, trans_x, trans_y),
    example='f32[3,4], f32[4,5], f32[5], activation="gelu"',
    legal="x: T[K, M] if trans_x else T[M, K]; y: T[N, K] if trans_y else T[K, N]; bias: T[N];"
    " activation: 'gelu' | 'relu'",
)


def _bias_act(
    x: Tensor,
    bias: Tensor,
    dequant_scales: Tensor,
    shift: Tensor,
    smooth: Tensor,
    act_method: str,
    compute_dtype: str,
    quant_scale: float,
    quant_round_type: int,
    quant_max_bound: float,
    quant_min_bound: float,
    observed: Tensor,
) -> Tensor:
    out = ACTIVATIONS[act_method](affine(wide(x), dequant_scales, bias))
    quantisation = (quant_scale, quant_round_type, quant_max_bound, quant_min_bound)
    if shift is not None or smooth is not None:
        differs_from_docs("shift and smooth follow the activation, as SmoothQuant needs them to")
    out = shifted_and_smoothed(out, shift, smooth)
    return finished(out, compute_type(x, compute_dtype), quantisation, observed)


op(
    f"{FUSED}.fused_bias_act",
    _bias_act,
    dequant_scales=Range(0.005, 0.03),
    no_gradient=no_backward("x bias dequant_scales shift smooth"),
    example='f32[3,8], f32[8], act_method="swiglu";'
    'i32[3,8], f16[8], f32[8], f16[8], f16[8], "gelu", "fp16", 0.5, 1, 127.0, -127.0',
    legal="x: T[M, 2 * N]; bias: T[2 * N]; act_method: 'gelu' | 'geglu' | 'swiglu';"
    " T: Float - f64; nonempty",
)


def _dropout_add(
    x: Tensor, y: Tensor, p: float, training: bool, mode: str, observed: Tensor
) -> Tensor:
    if not training or not 0 < p < 1:
        return hidden_dropout(x, p, training, mode) + y
    demand(mode in MODES, f"there is no mode {mode!r}")
    kept = torch.rand(x.shape) >= p
    if observed is not None and observed.shape == x.shape:
        kept = observed != y
    return (x / (1 - p) if mode == "upscale_in_train" else x) * kept + y


op(
    f"{FUSED}.fused_dropout_add",
    _dropout_add,
    # Large enough to show in the sum, which is how the mask is known.
    x=Magnitude(0.25, 1),
    random=lambda result, y, p, training: {"kept": result != y} if training and p else {},
    example="f32[40,50], f32[40,50], 0.3; f32[3,5], f32[3,5], 0.3, False",
    legal="x, y: T[...]; p: 0.0..1.0",
)


def _dropout_residual_norm(
    x: Tensor,
    residual: Tensor,
    bias: Tensor,
    ln_scale: Tensor,
    ln_bias: Tensor,
    dropout_rate: float,
    ln_epsilon: float,
    training: bool,
    mode: str,
) -> Tensor:
    demand(x.shape == residual.shape, "the residual must have the shape of x")
    dropped = hidden_dropout(affine(wide(x), bias=bias), dropout_rate, training, mode)
    return layer_norm(dropped + wide(residual), ln_scale, ln_bias, ln_epsilon).to(x.dtype)


op(
    f"{FUSED}.fused_bias_dropout_residual_layer_norm",
    _dropout_residual_norm,
    example="f32[2,3,8], f32[2,3,8], f32[8], f32[8], f32[8], 0.0",
    legal="x, residual: T[B, L, D]; bias, ln_scale, ln_bias: T[D];"
    " dropout_rate!: 0.0 if training else 0.3; T: f32 | f64; nonempty",
)


def _feedforward(
    x: Tensor,
    linear1_weight: Tensor,
    linear2_weight: Tensor,
    linear1_bias: Tensor,
    linear2_bias: Tensor,
    ln1_scale: Tensor,
    ln1_bias: Tensor,
    ln2_scale: Tensor,
    ln2_bias: Tensor,
    dropout1_rate: float,
    dropout2_rate: float,
    activation: str,
    ln1_epsilon: float,
    ln2_epsilon: float,
    pre_layer_norm: bool,
    training: bool,
    mode: str,
    add_residual: bool,
) -> Tensor:
    out = layer_norm(wide(x), ln1_scale, ln1_bias, ln1_epsilon) if pre_layer_norm else wide(x)
    out = ACTIVATIONS[activation](affine(out @ wide(linear1_weight), bias=linear1_bias))
    out = hidden_dropout(out, dropout1_rate, training, mode) @ wide(linear2_weight)
    out = hidden_dropout(affine(out, bias=linear2_bias), dropout2_rate, training, mode)
    out = out + wide(x) if add_residual else out
    return (out if pre_layer_norm else layer_norm(out, ln2_scale, ln2_bias, ln2_epsilon)).to(
        x.dtype
    )


op(
    f"{FUSED}.fused_feedforward",
    _feedforward,
    example="f32[2,3,4], f32[4,6], f32[6,4], f32[6], f32[4], training=False",
    legal="x: T[B, L, D]; linear1_weight: T[D, H]; linear2_weight: T[H, D]; linear1_bias: T[H];"
    " linear2_bias, ln1_scale, ln1_bias, ln2_scale, ln2_bias: T[D];"
    " dropout1_rate!, dropout2_rate!: 0.0 if training else 0.3;"
    " activation: 'relu' | 'gelu'; T: f32 | f64; nonempty",
)


def _rows(x: Tensor, first_axis: int) -> Tensor:
    """A matrix whose rows are normalised."""
    demand(-x.ndim <= first_axis < x.ndim, "the axis is out of range")
    return wide(x).reshape(math.prod(x.shape[:first_axis]), math.prod(x.shape[first_axis:]))


def _summed_rows(x: Tensor, bias: Tensor, residual: Tensor, axis: int, alpha: float = 1) -> Tensor:
    differs_from_docs("the result is a tuple, which also holds the sum with the residual")
    rows = affine(_rows(x, axis), bias=bias)
    if residual is None:
        return rows
    pairs = zip(reversed(x.shape), reversed(residual.shape), strict=False)
    fits = residual.numel() == x.numel() or all(extent in (1, own) for own, extent in pairs)
    demand(fits or not x.numel(), "the residual does not fit x")
    covers(residual.shape == x.shape, "a residual of another shape is not documented")
    return rows + alpha * wide(residual).reshape(rows.shape)


def inverse_rms(rows: Tensor, epsilon: float) -> Tensor:
    return (rows.square().mean(-1, keepdim=True) + epsilon).rsqrt()


def _fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    epsilon: float,
    residual_alpha: float,
    begin_norm_axis: int,
    bias: Tensor,
    residual: Tensor,
    quant_scale: float,
    quant_round_type: int,
    quant_max_bound: float,
    quant_min_bound: float,
    observed: Any,
) -> list[Tensor]:
    rows = _summed_rows(x, bias, residual, begin_norm_axis, residual_alpha)
    normalises = norm_weight is not None or norm_bias is not None
    out = layer_norm(rows, norm_weight, norm_bias, epsilon) if normalises else rows
    quantisation = (quant_scale, quant_round_type, quant_max_bound, quant_min_bound)
    has_sum = normalises and residual is not None
    return [
        finished(out.reshape(x.shape), x.dtype, quantisation, observed),
        rows.reshape(x.shape).to(x.dtype) if has_sum else UNSPECIFIED,
        # The kernel's row statistics, which the function does not document.
        UNSPECIFIED,
        UNSPECIFIED,
    ]


op(
    f"{FUSED}.fused_layer_norm",
    _fused_layer_norm,
    begin_norm_axis=Axis(),
    no_gradient=no_backward("x norm_weight norm_bias bias residual"),
    example="f32[3,32], f32[32], f32[32], 1e-5, bias=f32[32], residual=f32[3,32]",
    legal="x: T[M, N]; norm_weight, norm_bias: f32[N]; epsilon: 1e-5 | 1e-3; begin_norm_axis: 1;"
    " residual: T[M, N]; bias: T[N] if residual else absent; residual_alpha: 0.5..2.0;"
    " T: Float - f64; nonempty",
)


def _fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    epsilon: float,
    begin_norm_axis: int,
    bias: Tensor,
    residual: Tensor,
    quant_scale: float,
    quant_round_type: int,
    quant_max_bound: float,
    quant_min_bound: float,
    observed: Any,
) -> list[Tensor]:
    rows = _summed_rows(x, bias, residual, begin_norm_axis)
    out = affine(rows * inverse_rms(rows, epsilon), norm_weight, norm_bias)
    quantisation = (quant_scale, quant_round_type, quant_max_bound, quant_min_bound)
    return [
        finished(out.reshape(x.shape), x.dtype, quantisation, observed),
        UNSPECIFIED if residual is None else rows.reshape(x.shape).to(x.dtype),
    ]


op(
    f"{FUSED}.fused_rms_norm",
    _fused_rms_norm,
    begin_norm_axis=Axis(),
    example="f16[3,32], f16[32], f16[32], 1e-5, bias=f16[32], residual=f16[3,32]",
    legal="x: T[M, N]; norm_weight: T[N]; norm_bias: T[N] | None; epsilon: 1e-5 | 1e-3;"
    " begin_norm_axis: 1; residual: T[M, N]; bias: T[N] if residual else absent;"
    " T: Float - f64; nonempty",
)


def _rms_norm(input: Tensor, normalized_shape: Any, weight: Tensor, eps: float) -> list[Tensor]:
    shape = tuple(listed(normalized_shape))
    demand(input.shape[input.ndim - len(shape) :] == shape, "the input must end in that shape")
    rows = _rows(input, -len(shape))
    inverse = inverse_rms(rows, eps)
    out = affine(rows * inverse, weight).reshape(input.shape).to(input.dtype)
    if input.ndim != len(shape) + 1:
        differs_from_docs("the statistics keep the leading axes, as in PyTorch")
    return [out, inverse.detach().reshape(input.shape[: -len(shape)])]


op(
    "F.rms_norm",
    _rms_norm,
    normalized_shape=Size(),
    example="f32[2,3,8], [8], f32[8]",
    legal="input: T[M, ..., N]; normalized_shape: [N]; weight: T[N]; N: size(1)",
)


def _rotary_embedding(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sin: Tensor,
    cos: Tensor,
    position_ids: Tensor,
    use_neox_rotary_style: bool,
    time_major: bool,
    rotary_emb_base: float,
) -> list[Tensor]:
    length, size = q.shape[0 if time_major else 1], q.shape[3]
    covers((sin is None) == (cos is None), "one table without the other is not documented")
    if sin is None:
        pair = (
            torch.arange(size) // 2 if use_neox_rotary_style else torch.arange(size) % (size // 2)
        )
        count = length if position_ids is None else int(position_ids.max()) + 1
        angles = wide(torch.arange(count))[:, None] / rotary_emb_base ** (wide(2 * pair) / size)
        sin, cos = angles.sin(), angles.cos()

    def per_position(table: Tensor) -> Tensor:
        table = wide(table).reshape(table.shape[1 if table.ndim == 4 else 0], size)
        table = table[None, :length] if position_ids is None else table[position_ids]
        return (table.transpose(0, 1) if time_major else table)[:, :, None]

    cos, sin = per_position(cos), per_position(sin)
    # Here, unlike in Paddle's attention operators, "neox" pairs neighbours.
    return [
        UNSPECIFIED if x is None else rotated(wide(x), cos, sin, use_neox_rotary_style).to(x.dtype)
        for x in (q, k, v)
    ]


op(
    f"{FUSED}.fused_rotary_position_embedding",
    _rotary_embedding,
    position_ids=Index(lambda sin: sin.shape[1 if sin.ndim == 4 else 0]),
    no_gradient=dict.fromkeys(("sin", "cos"), "it is a fixed table"),
    example="f32[2,5,4,8]; f32[2,5,4,8], f32[2,5,2,8], None, f32[5,8], f32[5,8], i64[2,5], False",
    legal="q, k, v: T[L, B, H, D] if time_major else T[B, L, H, D]; sin: T[L, D] | T[1, L, 1, D];"
    " cos!: T[sin] if sin else absent; position_ids: i64[B, L] if sin else absent;"
    " D: 2 * size(1, 65); k or not v; sin or use_neox_rotary_style; nonempty",
)
op(
    f"{FUSED}.blha_get_max_len",
    lambda seq_lens_encoder, seq_lens_decoder, batch_size: [
        lengths.flatten()[: len(batch_size)].max().reshape(1)
        for lengths in (seq_lens_encoder, seq_lens_decoder)
    ],
    seq_lens_encoder=Whole(0, 100),
    seq_lens_decoder=Whole(0, 100),
    no_gradient={"batch_size": "only its length is read"},
    example="i32[10], i32[10], f32[10]",
    legal="seq_lens_encoder, seq_lens_decoder: i32[N]; batch_size: f32[N]; nonempty",
)
