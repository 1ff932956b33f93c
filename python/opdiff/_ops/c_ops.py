"""Entries of `paddle._C_ops` that no public function matches. The names are its headers'."""

from collections.abc import Callable

import torch
from torch.nn import functional

from opdiff._ops.common import POSITIVE, Tensor, demand, elements
from opdiff._ops.convolution import convolution
from opdiff._ops.fused_layers import swiglu
from opdiff._ops.fusion import wide
from opdiff._ops.normalisation import batch_norm
from opdiff._ops.products import matmul
from opdiff._ops.statements import image
from opdiff._records.domains import Index, Magnitude, Range, Scalar, Size
from opdiff._records.record import op
from opdiff._records.results import UNSPECIFIED

op(
    "_C_ops.squared_l2_norm",
    lambda x: wide(x).square().sum().reshape(1).to(x.dtype),
)
op(
    "_C_ops.full_",
    lambda output, shape, value, dtype: (
        torch.full(shape, value).to(dtype)
        if isinstance(value, int)
        else torch.full(shape, value, dtype=torch.float64).to(dtype)
    ),
    value=Scalar(-4, 4),
    shape=Size(lambda output: output.shape),
    no_gradient={"output": "it is overwritten"},
    example="f32[2,3], [2,3], 1.5, Dtype(float32), Place(cpu)",
    legal="output: T[...]; shape: [*output]; value: number(T); dtype: T;"
    " place: verbatim('Place(cpu)'); T: Real",
)


def _cumsum(x: Tensor, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Tensor:
    values = x.flatten() if flatten else x
    values = values.flip(axis) if reverse else values
    # Unlike the public function, the entry keeps narrow integers narrow.
    sums = values.cumsum(axis, dtype=x.dtype)
    if exclusive:
        sums = sums.roll(1, axis).index_fill(axis, torch.tensor([0]), 0)
    return sums.flip(axis) if reverse else sums


op(
    "_C_ops.cumsum",
    _cumsum,
    example="f32[3,5], 1, False, True, True; i32[3,5], 0, True, False, False",
    legal="x: T[N, ...]; axis: 0 | -1 if flatten else axis(x); flatten, exclusive, reverse: Flag;"
    " T: Float | i32 | i64; nonempty",
)


def _embedding(x: Tensor, weight: Tensor, padding_idx: int, sparse: bool) -> Tensor:
    # Here -1 means no padding row, not the last row.
    return functional.embedding(x, weight).where((x != padding_idx)[..., None], 0)


op(
    "_C_ops.embedding",
    _embedding,
    x=Index("weight"),
    output_elements=lambda x, weight: x.size * weight.shape[1],
    example="i64[20], f32[4,3], -1, False; i64[20], f32[4,3], 2, False",
    legal="x: I[...]; weight: T[N, D]; padding_idx: -1..N - 1; sparse: False; N: size(1)",
)


def _gradients(forward: Callable[..., Tensor], inputs: list[Tensor], seed: Tensor) -> list[Tensor]:
    in_graph = any(tensor.requires_grad for tensor in (*inputs, seed))
    leaves = [wide(x) if x.requires_grad else wide(x).detach().requires_grad_() for x in inputs]
    found = torch.autograd.grad(forward(*leaves), leaves, wide(seed), create_graph=in_graph)
    return [gradient.to(x.dtype) for gradient, x in zip(found, inputs, strict=True)]


def _matmul_grad(
    x: Tensor, y: Tensor, out_grad: Tensor, transpose_x: bool, transpose_y: bool
) -> list[Tensor]:
    return _gradients(lambda a, b: matmul(a, b, transpose_x, transpose_y), [x, y], out_grad)


_BACKWARD_KERNEL = "the operator is itself a backward kernel"

op(
    "_C_ops.matmul_grad",
    _matmul_grad,
    signature=lambda x, y, out_grad, transpose_x, transpose_y: ...,
    example="f32[2,3,4], f32[5,4], f32[2,3,5], False, True",
    formerly={1: {"no_gradient": dict.fromkeys(("x", "y", "out_grad"), "it was not recorded")}},
    legal="x: T[..., K, M] if transpose_x else T[..., M, K];"
    " y: T[~..., N, K] if transpose_y else T[~..., K, N]; out_grad: T[..., M, N];"
    " transpose_x, transpose_y: Flag",
)
op(
    "_C_ops.swiglu_grad",
    lambda x, y, out_grad: (
        [*_gradients(swiglu, [x], out_grad), UNSPECIFIED]
        if y is None
        else _gradients(swiglu, [x, y], out_grad)
    ),
    signature=lambda x, y, out_grad: ...,
    x=Range(-4, 4),
    no_gradient=dict.fromkeys(("x", "y", "out_grad"), _BACKWARD_KERNEL),
    example="f32[3,8], None, f32[3,4]; f32[3,4], f32[3,4], f32[3,4]",
    legal="x: T[..., N] if y else T[..., 2 * N]; y: T[..., N] | None; out_grad: T[..., N]",
)


def _linear_parameter_gradients(
    x: Tensor, dout: Tensor, dweight: Tensor, dbias: Tensor, multi_precision: bool, has_bias: bool
) -> list[Tensor]:
    def added(earlier: Tensor, gradient: Tensor) -> Tensor:
        if earlier is None:
            return gradient if multi_precision else gradient.to(dout.dtype)
        return earlier.copy_(wide(earlier) + gradient)

    rows, row_gradients = (wide(t).reshape(-1, t.shape[-1]) for t in (x, dout))
    return [
        added(dweight, rows.T @ row_gradients),
        added(dbias, row_gradients.sum(0)) if has_bias else UNSPECIFIED,
    ]


op(
    "_C_ops.fused_linear_param_grad_add",
    _linear_parameter_gradients,
    mutates=["dweight", "dbias"],
    no_gradient=dict.fromkeys(("x", "dout", "dweight", "dbias"), _BACKWARD_KERNEL),
    example="bf16[6,4], bf16[6,5], f32[4,5], None, True, False",
    legal="x: T[M, K]; dout: T[M, N]; dweight: Sum[K, N] | None;"
    " dbias: Sum[N] | None if has_bias else None; multi_precision, has_bias: Flag;"
    " Sum: f32 if multi_precision else T; T: Float - f64; nonempty",
)


def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor,
    bias: Tensor,
    is_test: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> list[Tensor]:
    training = not use_global_stats and (trainable_statistics or not is_test)
    out = batch_norm(x, mean, variance, scale, bias, training, momentum, epsilon, data_format, None)
    # The running statistics again, and what the kernel keeps for backward.
    return [out, *[UNSPECIFIED] * 5]


op(
    "_C_ops.batch_norm",
    _batch_norm,
    variance=POSITIVE,
    scale=Magnitude(0.5, 1.5),
    mutates=["mean", "variance"],
    no_gradient=dict.fromkeys(("mean", "variance"), "it is a running statistic"),
    example='f32[4,3,5,2], f32[3], f32[3], f32[3], f32[3], False, 0.9, 1e-5, "NCHW", False, False;'
    'f32[4,5,2,3], f32[3], f32[3], f32[3], f32[3], True, 0.9, 1e-5, "NHWC", True, False',
    legal=f"{image(2)}; mean, variance, scale, bias: T[C]; is_test, use_global_stats: Flag;"
    " trainable_statistics: False; momentum: 0.1..0.9; epsilon: 1e-5 | 1e-3;"
    " S: shape(2, 2); N * prod(S) > 1; T: f32 | f64; nonempty",
)


def _conv2d(
    input: Tensor,
    filter: Tensor,
    strides: list[int],
    paddings: list[int],
    padding_algorithm: str,
    dilations: list[int],
    groups: int,
    data_format: str,
) -> Tensor:
    demand(padding_algorithm in ("EXPLICIT", "SAME", "VALID"), "there is no such padding")
    padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
    layout = "NHWC" if data_format == "NHWC" else "NCHW"
    return convolution(input, filter, None, strides, padding, dilations, groups, layout)


op(
    "_C_ops.conv2d",
    _conv2d,
    output_elements=lambda input, filter, strides, groups: (
        input.size / max(filter.shape[1] * groups, 1) * filter.shape[0] / elements(strides)
    ),
    example='f32[2,4,7,8], f32[6,2,3,2], [2,1], [1,2,0,1], "EXPLICIT", [1,2], 2, "NCHW";'
    'f32[1,7,8,3], f32[4,3,3,4], [2,3], [0,0], "SAME", [1,1], 1, "NHWC"',
    legal="input: T[N, S, C * groups] if data_format == 'NHWC' else T[N, C * groups, S];"
    " filter: T[F * groups, C, K]; strides: many(1..3, 2); paddings: many(0..2, 2 | 4);"
    " padding_algorithm: 'EXPLICIT' | 'SAME' | 'VALID'; dilations: many(1..2, 2);"
    " groups: 1..3; data_format: 'NCHW' | 'NHWC'; K: many(1..3, 2);"
    " S: shape(2, 2) + dilations * (K - 1); nonempty",
)
