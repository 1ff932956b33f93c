"""Quantised weights, and float8 in blocks."""

from typing import Any

import torch
from torch.nn import functional

from opdiff._ops.common import (
    POSITIVE,
    Tensor,
    as_dtype,
    covers,
    demand,
    differs_from_docs,
    no_backward,
    only_finite,
)
from opdiff._ops.fusion import FUSED, affine, no_reference, rounded, wide
from opdiff._records.domains import Range, Slot
from opdiff._records.record import op

BITS = {"weight_only_int8": 8, "weight_only_int4": 4}
_VOLTA = 70
_TILE = 64
FLOAT8_BLOCK = 128


def _storage_order(rows: int, columns: int, bits: int, arch: int | None) -> Tensor:
    """For each stored item, its place in the row-major matrix: tensor cores want them interleaved.

    Without `arch`, the device is taken to be newer than Volta.
    """
    places = torch.arange(rows * columns)
    if arch == _VOLTA:
        return places.reshape(-1, 16 // bits, 2).mT.flatten()
    group = 16 // bits
    tiles = places.reshape(rows // _TILE, _TILE // 8 // group, group, 8, columns // group, group)
    return tiles.permute(4, 0, 5, 1, 3, 2).flatten()


def _packed(levels: Tensor, bits: int, arch: int | None) -> Tensor:
    rows, columns = levels.shape
    items = levels.flatten()[_storage_order(rows, columns, bits, arch)].int() + 2 ** (bits - 1)
    items = items[::2] + 16 * items[1::2] if bits == 4 else items
    return items.to(torch.uint8).view(torch.int8).reshape(columns * bits // 8, rows)


def _unpacked(weight: Tensor, bits: int, arch: int | None) -> Tensor:
    columns, rows = weight.shape[0] * 8 // bits, weight.shape[1]
    items = weight.flatten().int() & 255
    items = torch.stack([items & 15, items >> 4], 1).flatten() if bits == 4 else items
    levels = torch.empty_like(items)
    levels[_storage_order(rows, columns, bits, arch)] = items - 2 ** (bits - 1)
    return levels.reshape(rows, columns)


def _per_row(scale: Tensor, rows: int, group_size: int) -> Tensor:
    demand(group_size in (-1, 64, 128), "the group size must be -1, 64 or 128")
    return wide(scale if group_size == -1 else scale.repeat_interleave(group_size, 0)[:rows])


def _block_maxima(x: Tensor, height: int, width: int) -> Tensor:
    padded = functional.pad(wide(x).abs(), (0, -x.shape[1] % width, 0, -x.shape[0] % height))
    blocks = padded.reshape(padded.shape[0] // height, height, padded.shape[1] // width, width)
    return blocks.amax((1, 3))


def _weight_quantize(
    x: Tensor, algo: str, arch: int | None, group_size: int, observed: Any
) -> list[Tensor]:
    if algo in ("w4a8", "w4afp8"):
        no_reference(f"the layout of {algo}")
    rows, columns = x.shape
    demand(algo in (*BITS, "llm.int8"), f"there is no algorithm {algo!r}")
    bits = BITS.get(algo, 8)
    plain = algo == "llm.int8"
    if not plain and (rows % _TILE or columns % 16):
        # The docs allow any shape, so a refusal is an error, but they give no layout for it.
        covers(not observed, "the layout of a matrix that is no multiple of [64, 16] is not known")
        plain = True
    if group_size == -1:
        largest = wide(x).abs().amax(0) if rows else wide(x).sum(0)
    else:
        largest = _block_maxima(x, group_size, 1)
    scale = largest / (2 ** (bits - 1) - 1)
    only_finite(x=x)
    if ((scale > 0) & (scale < torch.finfo(x.dtype).tiny)).any():
        # The levels then depend on whether the scale is rounded before the division.
        no_reference("subnormal scales")
    exact = (wide(x) / _per_row(scale, rows, group_size)).nan_to_num(0)
    seen = None
    if observed and observed[0] is not None and observed[0].shape == (columns * bits // 8, rows):
        seen = observed[0].T if plain else _unpacked(observed[0], bits, arch)
    levels = rounded(exact, seen, x.dtype)
    if plain:
        return [levels.T.to(torch.int8), scale]
    differs_from_docs("the transposed levels are interleaved for tensor cores")
    return [_packed(levels, bits, arch), scale]


op(
    "nn.quant.weight_quantize",
    _weight_quantize,
    no_gradient=no_backward("x"),
    # With the other algorithms, Paddle 3.3 gives the scales the dtype of x.
    example='f16[128,32], "llm.int8", 80',
    legal="x: T[128 * (1..3), 16 * (1..5)]; arch!: 80 | 75;"
    " group_size: -1 if algo == 'llm.int8' else -1 | 64 | 128",
)


def dequantised(
    weight: Tensor, scale: Tensor, bits: int, arch: int | None, group_size: int
) -> Tensor:
    return _unpacked(weight, bits, arch) * _per_row(scale, weight.shape[1], group_size)


def _weight_only_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    weight_scale: Tensor,
    weight_dtype: str,
    arch: int | None,
    group_size: int,
) -> Tensor:
    bits = BITS[f"weight_only_{weight_dtype}"]
    product = wide(x) @ dequantised(weight, weight_scale, bits, arch, group_size)
    return affine(product, bias=bias).to(x.dtype)


_WEIGHT_SCALE = Range(0.002, 0.02)

op(
    "nn.quant.weight_only_linear",
    _weight_only_linear,
    weight=Range(-128, 127),
    weight_scale=_WEIGHT_SCALE,
    no_gradient=dict.fromkeys(("bias", "weight_scale"), "it is part of the frozen weights"),
    output_elements=lambda x, weight: x.size / max(x.shape[-1], 1) * weight.shape[0] * 2,
    example='f16[3,64], i8[32,64], f16[32], f16[32]; f16[3,64], i8[16,64], None, f16[32], "int4"',
    legal="x: T[size(1, 65), K]; weight: i8[N / 2 if weight_dtype == 'int4' else N, K];"
    " bias: T[N]; weight_scale!: T[N]; weight_dtype: 'int8' | 'int4'; arch!: 80;"
    " group_size: absent; K: 64 * (1..4); N: 32 * (1..4)",
)


def per_element(per_block: Tensor, shape: tuple[int, int], height: int) -> Tensor:
    full = per_block.repeat_interleave(height, 0).repeat_interleave(FLOAT8_BLOCK, 1)
    return full[: shape[0], : shape[1]]


def in_float8(
    matrix: Tensor, height: int, powers_of_two: bool, epsilon: float = 0
) -> tuple[Tensor, Tensor]:
    """The values, and the scale that restores each block of `height` rows."""
    largest = _block_maxima(matrix, height, FLOAT8_BLOCK).clamp(min=epsilon)
    factor = (torch.finfo(torch.float8_e4m3fn).max / largest).where(largest != 0, 1)
    if powers_of_two:
        factor = torch.ldexp(torch.ones_like(factor), factor.frexp().exponent - 1)
    values = (wide(matrix) * per_element(factor, matrix.shape, height)).to(torch.float8_e4m3fn)
    return values, 1 / factor


def _with_padding(scales: Tensor, observed: Tensor) -> Tensor:
    """Paddle pads the rows to a multiple of four, with anything."""
    padded = functional.pad(scales, (0, 0, 0, -len(scales) % 4))
    if observed is not None and observed.shape == padded.shape:
        padded[len(scales) :] = observed[len(scales) :]
    return padded


def _quant_blockwise(
    x: Tensor,
    epsilon: float,
    input_transpose: bool,
    output_scale_transpose: bool,
    return_transpose_only: bool,
    using_pow2_scale: bool,
    quant_method: str,
    observed: Any,
) -> list[Tensor]:
    height = {"1x128": 1, "128x128": FLOAT8_BLOCK}[quant_method]

    if epsilon:
        differs_from_docs("epsilon is a block's least magnitude, as in Transformer Engine")

    def quantised(matrix: Tensor, place: int) -> list[Tensor]:
        values, scales = in_float8(matrix, height, using_pow2_scale, epsilon)
        if height == 1:
            seen = observed[place] if observed and len(observed) > 1 else None
            scales = _with_padding(
                scales, seen.T if output_scale_transpose and seen is not None else seen
            )
        return [values, scales.T if output_scale_transpose else scales]

    if not input_transpose:
        return quantised(x, 1)
    return ([] if return_transpose_only else quantised(x, 1)) + quantised(x.T, -1)


op(
    f"{FUSED}.fp8_quant_blockwise",
    _quant_blockwise,
    # Rows of different magnitudes, so that the blocks have different scales.
    x=lambda slot: slot.uniform(-1, 1) * 2.0 ** slot.integers(-4, 4, (slot.shape[0], 1)),
    no_gradient=no_backward("x"),
    example='bf16[4,256]; bf16[128,256], input_transpose=True, quant_method="128x128"',
    legal="x: bf16[128 * (1..2), 128 * (1..3)]; quant_method: '1x128' | '128x128';"
    " return_transpose_only: Flag if input_transpose else False; epsilon: absent",
)


def _act_dequant(x: Tensor, x_scale: Tensor) -> Tensor:
    if not x_scale.is_floating_point():
        # Each int32 holds four biased exponents.
        x_scale = torch.exp2(wide(x_scale.contiguous().view(torch.uint8)) - 127)
    return (wide(x) * per_element(wide(x_scale), x.shape, 1)).to(as_dtype("bfloat16"))


def _block_scales(slot: Slot) -> Any:
    if slot.is_inexact:
        return POSITIVE
    return sum(slot.integers(120, 128) << shift for shift in (0, 8, 16, 24))


op(
    f"{FUSED}.fused_act_dequant",
    _act_dequant,
    x_scale=_block_scales,
    no_gradient=no_backward("x x_scale"),
    example="f8[4,256], f32[4,2]; f8[4,512], i32[4,1]",
    legal="x: f8[M, 128 * K]; x_scale: f32[M, K]; M: size(1, 257); K: 1..4",
)
