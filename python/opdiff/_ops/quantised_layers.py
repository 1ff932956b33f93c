"""Weights restored from int8, and the product that quantises its activations too."""

from opdiff._ops.common import Tensor, demand, no_backward, only_finite
from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.fusion import affine, rounded, wide
from opdiff._ops.quantisation import BITS, dequantised
from opdiff._records.domains import Range

_LEVELS = Range(-128, 127)
_SCALE = Range(0.002, 0.02)


def _dequantize(x: Tensor, scale: Tensor, algo: str, out_dtype: str, group_size: int) -> Tensor:
    demand(algo in (*BITS, "llm.int8"), f"there is no algorithm {algo!r}")
    if algo == "llm.int8":
        return (x.T * wide(scale)).to(scale.dtype)
    return dequantised(x, scale, BITS[algo], None, group_size).to(scale.dtype)


op(
    "nn.quant.weight_dequantize",
    _dequantize,
    x=_LEVELS,
    scale=_SCALE,
    no_gradient=no_backward("scale"),
    output_elements=lambda x: 2 * x.size,
    example='i8[32,64], f16[32]; i8[16,128], f16[2,32], "weight_only_int4", group_size=64',
    legal='N: 32 * (1..3); K: 128 * (1..2); algo: "weight_only_int8" | "weight_only_int4";'
    ' x: i8[N / 2 if algo == "weight_only_int4" else N, K]; group_size: -1 | 64 | 128;'
    " scale: T[N] if group_size < 0 else T[K / group_size, N]; T: f16 | bf16",
)


def _int8_linear(
    x: Tensor, weight: Tensor, bias: Tensor, weight_scale: Tensor, threshold: float
) -> Tensor:
    """LLM.int8(): rows are quantised, apart from the features in which one has an outlier."""
    only_finite(x=x)
    values = wide(x).detach()
    large = values.abs() > threshold
    largest = values.abs().where(~large, 0).amax(-1, keepdim=True)
    levels = rounded((values * 127 / largest).nan_to_num(0), None, x.dtype)
    values = values.where(large.reshape(-1, x.shape[-1]).any(0), levels * largest / 127)
    return affine(values @ wide(weight).T, weight_scale, bias).to(x.dtype)


op(
    "nn.quant.llm_int8_linear",
    _int8_linear,
    weight=_LEVELS,
    weight_scale=_SCALE,
    no_gradient=no_backward("x bias weight_scale"),
    output_elements=lambda x, weight: x.size / max(x.shape[-1], 1) * weight.shape[0],
    example="f16[2,3,64], i8[32,64], f16[32], f32[32]",
    legal="N: 32 * (1..3); K: 64 * (1..3); x: T[shape(1, 2, 1), K]; weight: i8[N, K];"
    " bias: T[N]; weight_scale!: f32[N]; threshold: 0.99 | 6.0; T: f16 | bf16",
)
