"""Legal values for PyTorch's element-wise operators, indexing, reductions and losses.

These records have no reference: it is the same call in float64. A method, an in-place form and an
ATen operator borrow their function's record.
"""

from typing import Any

import numpy as np

from opdiff._domains import Axis, Domain, Index, Magnitude, Range, Size, Slot, Whole
from opdiff._ops.common import NONZERO, POSITIVE, PROBABILITY, WIDE
from opdiff._records import op


def each(names: str, example: str | None = None, **fields: Any) -> None:
    """A record for each name, since the functions' parameters differ."""
    for name in names.split():
        op(f"torch.{name}", example=example, **fields)


def _underived(parameters: str) -> dict[str, str]:
    return dict.fromkeys(parameters.split(), "PyTorch has no derivative for it")


def _divisor(slot: Slot) -> Domain:
    return NONZERO if slot.is_inexact else Magnitude(1, 9)


def _exponent(slot: Slot) -> Domain:
    return Range(-3, 3) if slot.is_inexact else Whole(0, 3)


_ONE, _TWO = "f32[3,5]", "f32[3,5], f32[3,5]"
_INSIDE_ONE = Range(-0.95, 0.95)

each("log log2 log10 sqrt rsqrt lgamma digamma", _ONE, input=POSITIVE)
each("special.gammaln special.digamma special.psi special.entr", _ONE, input=POSITIVE)
each("log1p special.log1p", _ONE, input=Range(-0.9, 4))
each("acos asin atanh arccos arcsin arctanh erfinv special.erfinv", _ONE, input=_INSIDE_ONE)
each("acosh arccosh", _ONE, input=Range(1.05, 8))
each("logit special.logit special.ndtri", _ONE, input=PROBABILITY)
each("reciprocal", _ONE, input=NONZERO)
each("polygamma special.polygamma", "1, f32[3,5]", input=POSITIVE, signature=lambda n, input: ...)
each("mvlgamma special.multigammaln", "f32[3,5], 2", input=lambda p: Range(p / 2, p / 2 + 4))
each("floor ceil round trunc frac F.relu6 F.hardswish F.hardsigmoid F.hardtanh", _ONE, input=WIDE)
each("div divide true_divide remainder fmod", _TWO, other=_divisor)
each("floor_divide", _TWO, other=_divisor, no_gradient=_underived("input other"))
each("addcdiv", f"{_ONE}, {_TWO}", tensor2=NONZERO)
each("pow", _TWO, input=POSITIVE, exponent=_exponent)
each("xlogy special.xlogy special.xlog1py", _TWO, other=POSITIVE, y=POSITIVE)
each(
    "igamma igammac special.gammainc special.gammaincc",
    _TWO,
    input=POSITIVE,
    other=POSITIVE,
    no_gradient=_underived("input"),
)

_DIM = Axis()
_ALONG = "f32[3,5], 1"

each("sum mean prod amax amin nansum logsumexp var std", _ALONG, dim=_DIM)
each("cumsum cumprod logcumsumexp softmax log_softmax F.softmax F.log_softmax", _ALONG, dim=_DIM)
each("squeeze unbind", _ALONG, dim=_DIM)
each("unsqueeze", _ALONG, dim=Axis(extra=1))
each("cat concat", f"[{_TWO}], 1", dim=_DIM)
each("stack", f"[{_TWO}], 1", dim=Axis(extra=1))
each("transpose", "f32[3,5], 0, 1", dim0=_DIM, dim1=_DIM)
each("flip permute", "f32[3,5], [1,0]", dims=_DIM)

_ROWS = Index("input", "dim")
# The order of writes to one place is not defined.
_DISTINCT_ROWS = Index("input", "dim", distinct=True)


def _distinct_along(slot: Slot, input: Slot, dim: int) -> Any:
    shape = list(slot.shape)
    shape[dim] = max(input.shape[dim], shape[dim])
    order = np.argsort(slot.uniform(shape=shape), dim, kind="stable") % input.shape[dim]
    return np.take(order, range(slot.shape[dim]), dim)


class _ScatterIndex(Index):
    def choose(self, slot: Slot, arguments: Any) -> Any:
        return arguments.apply(_distinct_along, slot)


def _subscripts(slot: Slot, input: Slot, indices: Any) -> Any:
    if slot.dtype == "bool":
        return None
    axis = 0
    for item in indices[: [item is slot for item in indices].index(True)]:
        axis += item.ndim if isinstance(item, Slot) and item.dtype == "bool" else 1
    return np.resize(slot.permutation(input.shape[axis]), slot.shape)


each("index_select", "f32[3,5], 1, i64[4]", index=_ROWS, dim=_DIM)
each("index_add", "f32[3,5], 1, i64[4], f32[3,4]", index=_ROWS, dim=_DIM)
each("index_fill", "f32[3,5], 1, i64[2], 2.0", index=_ROWS, dim=_DIM)
each("index_copy", "f32[3,5], 1, i64[4], f32[3,4]", index=_DISTINCT_ROWS, dim=_DIM)
each("gather", "f32[3,5], 1, i64[3,4]", index=_ROWS, dim=_DIM)
each("scatter_add", "f32[3,5], 1, i64[3,4], f32[3,4]", index=_ROWS, dim=_DIM)
each("scatter_reduce", 'f32[3,5], 1, i64[3,4], f32[3,4], "sum"', index=_ROWS, dim=_DIM)
each("scatter", "f32[3,5], 1, i64[3,4], f32[3,4]", index=_ScatterIndex("input", "dim"), dim=_DIM)
each("take", "f32[3,5], i64[4]", index=Index("input", None, negative=True))
each(
    "take_along_dim",
    "f32[3,5], i64[3,4], 1",
    dim=_DIM,
    indices=Index(lambda input, dim: input.size if dim is None else input.shape[dim]),
)
each("index_put", "f32[3,5], (i64[2], i64[2]), f32[2]", indices=_subscripts)
each("F.embedding", "i64[4], f32[6,3]", input=Index("weight"), indices=Index("weight"))
each(
    "embedding",
    "f32[6,3], i64[4]",
    indices=Index("weight"),
    signature=lambda weight, indices, *rest: ...,
)
each(
    "bincount",
    "i64[9], f32[9]",
    input=Whole(0, 7),
    no_gradient=_underived("weights"),
)
each(
    "repeat_interleave",
    "f32[3,5], i64[5], 1",
    repeats=Size(0, 3),
    dim=_DIM,
    signature=lambda input, repeats=None, dim=None, *, output_size=None: ...,
)

_CLASS_WEIGHT = _underived("weight pos_weight")
_CLASSES = Index(lambda input: input.shape[1 if input.ndim > 1 else 0])


def _signs(slot: Slot) -> Any:
    return 2 * slot.integers(0, 2) - 1


each(
    "F.nll_loss F.multi_margin_loss",
    "f32[4,5], i64[4], weight=f32[5]",
    target=_CLASSES,
    weight=POSITIVE,
    no_gradient=_CLASS_WEIGHT,
)
each(
    "F.cross_entropy",
    "f32[4,5], i64[4], f32[5]; f32[4,5], f32[4,5]",
    target=lambda slot: PROBABILITY if slot.is_inexact else _CLASSES,
    weight=POSITIVE,
    no_gradient=_CLASS_WEIGHT,
)
each(
    "F.binary_cross_entropy",
    f"{_TWO}, {_ONE}",
    input=PROBABILITY,
    target=PROBABILITY,
    weight=POSITIVE,
    no_gradient=_CLASS_WEIGHT,
)
each(
    "F.binary_cross_entropy_with_logits",
    f"{_TWO}, {_ONE}",
    input=WIDE,
    target=PROBABILITY,
    weight=POSITIVE,
    pos_weight=POSITIVE,
    no_gradient=_CLASS_WEIGHT,
)
each("F.kl_div", _TWO, target=PROBABILITY)
each("F.poisson_nll_loss", _TWO, input=POSITIVE, target=POSITIVE)
each("F.gaussian_nll_loss", f"{_TWO}, {_ONE}", var=POSITIVE)
each("F.soft_margin_loss", _TWO, target=_signs, no_gradient=_underived("target"))
each("F.hinge_embedding_loss", _TWO, target=_signs)
each("F.margin_ranking_loss", f"{_TWO}, {_ONE}", target=_signs)
each("F.cosine_embedding_loss", f"{_TWO}, f32[3]", target=_signs)

_STATISTICS = ("running_mean", "running_var")
_NORM = {
    "running_var": POSITIVE,
    "mutates": _STATISTICS,
    "no_gradient": dict.fromkeys(_STATISTICS, "it is a running statistic"),
}

each("F.batch_norm", "f32[4,3,5], f32[3], f32[3], f32[3], f32[3], True", **_NORM)
each("F.instance_norm", "f32[4,3,5], f32[3], f32[3]", **_NORM)
each(
    "native_batch_norm _native_batch_norm_legit",
    "f32[4,3,5], f32[3], f32[3], f32[3], f32[3], True, 0.1, 1e-5",
    signature=lambda input, weight, bias, running_mean, running_var, *rest: ...,
    **_NORM,
)
each(
    "batch_norm instance_norm",
    "f32[4,3,5], f32[3], f32[3], f32[3], f32[3], True, 0.1, 1e-5, False",
    signature=lambda input, weight, bias, running_mean, running_var, *rest: ...,
    **_NORM,
)

each("as_strided", "f32[6], [2,2], [1,2]", sees_layout=True)
each("view_as_complex", "f32[3,2]", sees_layout=True)
