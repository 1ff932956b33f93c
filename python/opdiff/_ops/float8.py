"""Operators that are fused with quantisation to float8, and products of quantised matrices."""

import math
from typing import Any

import torch
from torch.nn import functional

from opdiff._ops.common import (
    POSITIVE,
    PROBABILITY,
    Tensor,
    as_dtype,
    covers,
    demand,
    differs_from_docs,
    no_backward,
)
from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.fused_layers import swiglu
from opdiff._ops.fusion import FUSED, affine, wide
from opdiff._ops.quantisation import FLOAT8_BLOCK, in_float8, per_element
from opdiff._records.domains import Range

_ACTIVATIONS = {"identity": torch.clone, "relu": functional.relu, "gelu": functional.gelu}


def _stacked(x: list[Tensor], transpose: bool) -> list[Tensor]:
    demand(len({matrix.shape for matrix in x}) == 1, "the matrices must have one shape")
    covers(not any(n % FLOAT8_BLOCK for n in x[0].shape), "only whole blocks have known scales")
    rows = torch.cat([matrix.T if transpose else matrix for matrix in x])
    return list(in_float8(rows, FLOAT8_BLOCK, False))


op(
    f"{FUSED}.fused_stack_transpose_quant",
    _stacked,
    no_gradient=no_backward("x"),
    example="[bf16[256,128], bf16[256,128]]; [bf16[128,256]], False",
    legal="S: many(128 * (1..2), 2); x: many(bf16[S], 1..3)",
)


def _split_columns(x: Tensor, tokens_per_expert: list[int], pow_2_scales: bool) -> list[Any]:
    """From [tokens, features]. A scale serves 128 tokens of one feature."""
    demand(sum(tokens_per_expert) == len(x), "the counts do not add up to the tokens")
    covers(not any(n % FLOAT8_BLOCK for n in tokens_per_expert), "a count is no whole block")
    values, scales = in_float8(x.T, 1, pow_2_scales)
    blocks = [count // FLOAT8_BLOCK for count in tokens_per_expert]
    return [values.split(list(tokens_per_expert), 1), scales.T.split(blocks)]


def _transposed(
    x: Tensor, input_scales: Tensor, tokens_per_expert: list[int], pow_2_scales: bool
) -> list[Any]:
    covers(x.numel(), "whether an empty input gives empty tensors or none is not documented")
    if input_scales is not None:
        x = (wide(x) * per_element(wide(input_scales), x.shape, 1)).to(as_dtype("bfloat16"))
    differs_from_docs("the scales have a column for each feature, as in the example")
    return _split_columns(x, tokens_per_expert, pow_2_scales)


op(
    f"{FUSED}.fused_transpose_split_quant",
    _transposed,
    input_scales=POSITIVE,
    no_gradient=no_backward("x input_scales"),
    example="bf16[384,5], None, [128,256], True; f8[128,130], f32[128,2], [128]",
    legal="tokens_per_expert: many(128 * (0..2), 1..3); M: sum(tokens_per_expert);"
    " K: size(1, 260); input_scales: None | f32[M, (K + 127) / 128];"
    " x: bf16[M, K] if input_scales == None else f8[M, K]; M > 0",
)
op(
    f"{FUSED}.fused_transpose_wlch_split_quant",
    lambda x, tokens_per_expert, pow_2_scales: _split_columns(
        x.transpose(0, 1).flatten(0, 2), tokens_per_expert, pow_2_scales
    ),
    no_gradient=no_backward("x"),
    example="bf16[2,3,64,5], [256,128]",
    legal="tokens_per_expert: many(128 * (0..2), 1..3);"
    " x: bf16[factors(sum(tokens_per_expert), 3), size(1, 260)]",
)


def _weighted_swiglu(x: Tensor, prob: Tensor, using_pow2_scaling: bool) -> list[Tensor]:
    if x.ndim != 2:
        differs_from_docs("the leading axes are merged, as in the example")
    rows = swiglu(wide(x).reshape(math.prod(x.shape[:-1]), x.shape[-1]))
    rows = rows if prob is None else rows * wide(prob).reshape(len(rows), 1)
    return list(in_float8(rows, 1, using_pow2_scaling))


op(
    f"{FUSED}.fused_weighted_swiglu_act_quant",
    _weighted_swiglu,
    x=Range(-4, 4),
    prob=PROBABILITY,
    no_gradient=no_backward("x prob"),
    example="bf16[4,512]; bf16[4,256], f32[4,1], True",
    legal="S: size(1, 70); x: bf16[S, 2 * size(1, 520)]; prob: f32[S, 1]",
)


def _restored(matrix: Tensor, scales: Tensor, by_rows: bool) -> Tensor:
    """The scales of single rows are stored transposed."""
    scales, height = (scales.T, 1) if by_rows else (scales, FLOAT8_BLOCK)
    return wide(matrix) * per_element(wide(scales), matrix.shape, height)


def _blockwise_product(
    a: Tensor,
    a_decode_scale: Tensor,
    b: Tensor,
    b_decode_scale: Tensor,
    out_dtype: Any,
    out: Tensor,
    accumulate: bool,
    use_split_accumulator: bool,
    is_a_1d_scaled: bool,
    is_b_1d_scaled: bool,
) -> Tensor:
    demand(a.shape[1] == b.shape[1], "the inner extents differ")
    covers(out is not None or not accumulate, "there is nothing to accumulate to")
    left = _restored(a, a_decode_scale, is_a_1d_scaled)
    product = left @ _restored(b, b_decode_scale, is_b_1d_scaled).T
    product = product + wide(out) if accumulate else product
    return product.to(as_dtype(out_dtype) if out is None else out.dtype)


op(
    f"{FUSED}.fp8_gemm_blockwise",
    _blockwise_product,
    a_decode_scale=POSITIVE,
    b_decode_scale=POSITIVE,
    no_gradient=no_backward("a a_decode_scale b b_decode_scale"),
    output_elements=lambda a, b: a.shape[0] * b.shape[0],
    example='f8[16,256], f32[2,16], f8[128,256], f32[1,2], "bfloat16", is_b_1d_scaled=False',
    legal="M, N, K: 1..2; a: f8[128 * M, 128 * K]; b: f8[128 * N, 128 * K];"
    " is_a_1d_scaled or is_b_1d_scaled;"
    " a_decode_scale: f32[K, 128 * M] if is_a_1d_scaled else f32[M, K];"
    " b_decode_scale: f32[K, 128 * N] if is_b_1d_scaled else f32[N, K];"
    " out_dtype: bf16 | f32; accumulate: absent",
)


def _scaled_product(
    x: Tensor,
    y: Tensor,
    transpose_x: bool,
    transpose_y: bool,
    bias: Tensor,
    scale: float,
    output_dtype: str,
    act: str,
) -> Tensor:
    demand(act in _ACTIVATIONS, f"there is no activation {act!r}")
    product = wide(x.mT if transpose_x else x) @ wide(y.mT if transpose_y else y)
    return _ACTIVATIONS[act](affine(product * scale, bias=bias)).to(as_dtype(output_dtype))


op(
    "linalg.fp8_fp8_half_gemm_fused",
    _scaled_product,
    no_gradient=no_backward("x y bias"),
    output_elements=lambda x, y: x.size * y.size / max(min(x.shape[-2:]), 1) ** 2,
    example='f8[16,32], f8[48,32], False, True, f16[48], 0.5, "float16", "relu"',
    legal="M, N, K: 16 * (1..5); x: f8[M, K]; y: f8[N, K]; transpose_x: absent;"
    " transpose_y!: True; T: f16 | bf16; bias: T[N]; scale: 0.1..2.0;"
    ' output_dtype!: "float16" if T in f16 else "bfloat16";'
    ' act: "identity" | "relu" | "gelu"',
)
