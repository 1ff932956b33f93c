"""Losses over classes: cross entropy and its relatives."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from opdiff._ops.common import PROBABILITY, Tensor, covers, demand, differs_from_docs
from opdiff._ops.loss_common import (
    LOGITS,
    TARGET,
    WEIGHT,
    Label,
    Labels,
    LabelSets,
    accumulable,
    reduced,
    same_shape,
)
from opdiff._records.domains import Arguments, Axis, Domain, Index, Range, Size, Slot
from opdiff._records.record import op
from opdiff._records.results import require


def _distribution(slot: Slot, axis: int) -> Any:
    mass = slot.uniform(0.05, 1)
    return mass / mass.sum(axis, keepdims=True)


def _is_soft(scores: Any, label: Any, soft_label: bool, smoothing: float | None) -> bool:
    """With smoothing, the label's shape decides, whatever `soft_label` says."""
    return tuple(label.shape) == tuple(scores.shape) if smoothing else bool(soft_label)


class _HardOrSoftLabels(Labels):
    def __init__(self, of: str) -> None:
        super().__init__(of, "axis")
        self._scores = of

    def _soft(self, label: Slot, arguments: Arguments) -> bool:
        flags = arguments["soft_label"], arguments["label_smoothing"]
        return _is_soft(arguments[self._scores], label, *flags)

    def ignored(self, arguments: Arguments) -> int | None:
        # Smoothing makes the labels soft, and only hard ones may lie outside the classes.
        return None if arguments["label_smoothing"] else super().ignored(arguments)

    def limits(self, slot: Slot | None, arguments: Arguments) -> Any:
        return None if slot and self._soft(slot, arguments) else super().limits(slot, arguments)

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        if not self._soft(slot, arguments):
            return super().choose(slot, arguments)
        mass = _distribution(slot, arguments["axis"])
        return mass if slot.is_inexact else mass == mass.max(arguments["axis"], keepdims=True)


class _CrossEntropyLabels(_HardOrSoftLabels):
    def usually_ignores(self, arguments: Arguments) -> bool:
        """By the docs, a negative `ignore_index` says that no label needs it, and the plain mean
        counts on that. Such labels are an edge value there."""
        plain_mean = arguments["reduction"] == "mean" and arguments["weight"] is None
        return not (plain_mean and arguments["ignore_index"] < 0)


class _Scores(Domain):
    """Logits, or probabilities where the call applies no softmax."""

    recipe = LOGITS.recipe

    def choose(self, slot: Slot, arguments: Arguments) -> Any:
        return LOGITS if arguments["use_softmax"] else _distribution(slot, arguments["axis"])


def _with_class_axis(
    label: Tensor, scores: Tensor, axis: int, ignored: int | None = None
) -> Tensor:
    """Hard labels in the shape of the scores, but for one place along the classes' axis."""
    demand(-scores.ndim <= axis < scores.ndim, f"the scores have no axis {axis}")
    label = label.unsqueeze(axis) if label.ndim == scores.ndim - 1 else label
    shape = list(scores.shape)
    shape[axis] = 1
    demand(list(label.shape) == shape, "there must be one label for each sample")
    counted = label if ignored is None else label[label != ignored]
    demand(((counted >= 0) & (counted < scores.shape[axis])).all(), "a label is not a class")
    return label.long()


def _class_losses(
    log_p: Tensor,
    label: Tensor,
    axis: int,
    ignore_index: int,
    *,
    soft: bool,
    weight: Tensor = None,
    smoothing: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Each sample's weighted loss and its weight, keeping the classes' axis."""
    classes = log_p.shape[axis]
    demand(weight is None or weight.numel() == classes, "there must be one weight for each class")
    if soft:
        same_shape(log_p, label)
        target = label.to(log_p.dtype) * (1 - smoothing) + smoothing / max(classes, 1)
        loss = -(target * log_p).sum(axis, keepdim=True)
        share = log_p.new_ones(())
        if weight is not None:
            differs_from_docs("a sample's weight is its label's mean class weight, without logits")
            share = (target.movedim(axis, -1) * weight).sum(-1).unsqueeze(axis)
    else:
        label = _with_class_axis(label, log_p, axis, ignore_index)
        counts = label != ignore_index
        label = label.where(counts, 0)
        loss = -log_p.gather(axis, label)
        if smoothing:
            loss = loss * (1 - smoothing) - log_p.mean(axis, keepdim=True) * smoothing
        loss = loss.where(counts, 0)
        share = counts if weight is None else weight.reshape(-1)[label].where(counts, 0)
    share = share.to(loss.dtype).expand_as(loss)
    return loss * share, share


def _cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor,
    ignore_index: int,
    reduction: str,
    soft_label: bool,
    axis: int,
    use_softmax: bool,
    label_smoothing: float,
) -> Tensor:
    covers(not (soft_label and ignore_index > 0), "ignore_index is only for hard labels")
    demand(0 <= label_smoothing <= 1, "label_smoothing must lie in [0, 1]")
    demand(-input.ndim <= axis < input.ndim, f"input has no axis {axis}")
    log_p = accumulable(input).log_softmax(axis) if use_softmax else accumulable(input).log()
    soft = _is_soft(input, label, soft_label, label_smoothing)
    loss, share = _class_losses(
        log_p, label, axis, ignore_index, soft=soft, weight=weight, smoothing=label_smoothing
    )
    if label.ndim < input.ndim and not soft_label:
        loss = loss.squeeze(axis)
    ignores = not soft and (label == ignore_index).any()
    if ignores and ignore_index < 0:
        differs_from_docs("a negative ignore_index is ignored too, as in other frameworks")
    if reduction == "mean" and weight is not None:
        return (loss.sum() / share.sum()).to(input.dtype)
    if reduction == "mean" and ignores and share.any():
        differs_from_docs("the mean is over the samples that count, as in other frameworks")
        return (loss.sum() / share.sum()).to(input.dtype)
    return reduced(loss, reduction).to(input.dtype)


op(
    "F.cross_entropy",
    _cross_entropy,
    input=_Scores(),
    label=_CrossEntropyLabels("input"),
    formerly={2: {"label": _HardOrSoftLabels("input")}},
    weight=WEIGHT,
    example="f32[6,5], i64[6]; f32[6,5], i64[6,1], f32[5], 2; f32[6,5], i64[6], ignore_index=255;"
    'f32[2,5,3], i64[2,3], f32[5], axis=1, reduction="none";'
    "f32[6,5], f32[6,5], soft_label=True; f32[6,5], i64[6], label_smoothing=0.2;"
    'f32[6,5], i64[6], use_softmax=False, reduction="sum"',
    legal="input: T[S]; label: i64[drop(S, axis)] | i64[put(S, axis, 1)];"
    " weight: T[S[axis]] if axis == -1 else absent; ignore_index: 0..S[axis] | 255;"
    " axis: axis(S); soft_label: absent; S: shape(2, 4); nonempty"
    " || input: T[N, C]; label: i64[N]; label_smoothing!: 0.05..0.5;"
    " axis, soft_label: absent; C: size(2); nonempty"
    " || input, label: T[S]; soft_label!: True; weight: T[S[-1]];"
    " axis: -1 if weight else axis(S); S: shape(2, 4); nonempty",
)


def _softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool,
    ignore_index: int,
    numeric_stable_mode: bool,
    return_softmax: bool,
    axis: int,
) -> Any:
    demand(-logits.ndim <= axis < logits.ndim, f"logits has no axis {axis}")
    covers(label.ndim == logits.ndim, "the docs give the labels an axis for the classes")
    log_p = accumulable(logits).log_softmax(axis)
    loss = _class_losses(log_p, label, axis, ignore_index, soft=soft_label)[0].to(logits.dtype)
    return (loss, log_p.exp().to(logits.dtype)) if return_softmax else loss


op(
    "F.softmax_with_cross_entropy",
    _softmax_with_cross_entropy,
    logits=LOGITS,
    label=_HardOrSoftLabels("logits"),
    axis=Axis("logits"),
    example="f32[6,5], i64[6,1]; f32[2,5,3], f32[2,5,3], True, axis=1",
    legal="logits: T[S]; label: T[S] if soft_label else i64[put(S, axis, 1)];"
    " ignore_index: absent if soft_label else 0..S[axis]; axis: axis(S);"
    " numeric_stable_mode: absent; S: shape(2, 4); nonempty",
)


def _nll_loss(
    input: Tensor, label: Tensor, weight: Tensor, ignore_index: int, reduction: str
) -> Tensor:
    loss, share = _class_losses(
        accumulable(input), label, 1, ignore_index, soft=False, weight=weight
    )
    if reduction != "mean":
        return reduced(loss.squeeze(1), reduction).to(input.dtype)
    return (loss.sum() / share.sum()).to(input.dtype)


op(
    "F.nll_loss",
    _nll_loss,
    input=Range(-6, 0),
    label=Labels("input"),
    weight=WEIGHT,
    no_gradient={"weight": "Paddle treats class weights as constants"},
    # Unreduced, because Paddle 3.3 writes past a reduced result for each ignored label.
    example='f32[6,5], i64[6], reduction="none"; f32[2,5,3], i64[2,3], f32[5], 1, "none"',
    legal="input: T[N, C, ...]; label: i64[N, ...]; weight: T[C]; ignore_index: 0..C; nonempty",
)


def _margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float,
    margin2: float,
    margin3: float,
    scale: float,
    group: Any,
    return_softmax: bool,
    reduction: str | None,
) -> Any:
    cosines = accumulable(logits)
    label = _with_class_axis(label, logits, -1)
    own = (cosines.gather(-1, label).acos() * margin1 + margin2).cos() - margin3
    log_p = (cosines.scatter(-1, label, own) * scale).log_softmax(-1)
    loss = reduced(-log_p.gather(-1, label), reduction or "none").to(logits.dtype)
    return (loss, log_p.exp().to(logits.dtype)) if return_softmax else loss


op(
    "F.margin_cross_entropy",
    _margin_cross_entropy,
    logits=Range(-0.95, 0.95),
    label=Label("logits", -1),
    example="f32[6,5], i64[6], scale=4.0",
    legal="logits: T[N, C]; label: I[N] | I[N, 1]; margin1: 1.0..1.2; margin2, margin3: 0.0..0.5;"
    " scale: 1.0..8.0; nonempty",
)


def _multi_margin_loss(
    input: Tensor, label: Tensor, p: int, margin: float, weight: Tensor, reduction: str
) -> Tensor:
    label = _with_class_axis(label, input, 1)
    terms = (margin - input.gather(1, label) + input).relu() ** p
    loss = terms.scatter(1, label, 0).mean(1)
    if weight is not None:
        demand(weight.shape == input.shape[1:], "there must be one weight for each class")
        if p != 1:
            differs_from_docs("the weight rescales the loss, as in PyTorch, outside the power")
    return reduced(loss if weight is None else loss * weight[label[:, 0]], reduction)


op(
    "F.multi_margin_loss",
    _multi_margin_loss,
    input=Range(-2, 2),
    label=Label("input"),
    weight=WEIGHT,
    example="f32[6,5], i64[6]; f32[6,5], i64[6], 2, 0.5, f32[5]",
    legal="input: T[N, C]; label: I[N]; p: 1..2; weight: T[C]; nonempty",
)


def _label_sets(slot: Slot) -> Any:
    rows, classes = slot.shape
    listed = np.arange(classes) < slot.integers(1, max(classes, 2), (rows, 1))
    return np.where(listed, slot.uniform().argsort(kind="stable"), -1)


def _multi_label_margin_loss(input: Tensor, label: Tensor, reduction: str) -> Tensor:
    same_shape(input, label)
    demand(input.ndim == 2, "input must be a matrix")
    # For its refusals alone: PyTorch's kernel skips a NaN.
    F.multilabel_margin_loss(input, label.long())
    listed = (label < 0).cumsum(1) == 0
    listed = listed[:, : int(listed.any(0).sum())]
    targets = label[:, : listed.shape[1]].long() * listed
    is_other = torch.zeros_like(label).long().scatter_add(1, targets, listed.long()) == 0
    margins = 1 - input.gather(1, targets)[:, :, None] + input[:, None]
    terms = margins.where(listed[:, :, None] & is_other[:, None], 0).relu()
    return reduced(terms.sum(1).mean(1), reduction)


op(
    "F.multi_label_margin_loss",
    _multi_label_margin_loss,
    input=Range(-2, 2),
    label=LabelSets(_label_sets),
    example="f32[4,5], i64[4,5]",
    legal="input: T[N, C]; label: I[N, C]; C: size(1, 257); nonempty",
)


def _dice_loss(input: Tensor, label: Tensor, epsilon: float) -> Tensor:
    hits = input.gather(-1, _with_class_axis(label, input, -1)).flatten(1)
    total = input.flatten(1).sum(1) + hits.shape[1]
    return (1 - (2 * hits.sum(1) + epsilon) / (total + epsilon)).mean()


op(
    "F.dice_loss",
    _dice_loss,
    input=PROBABILITY,
    label=Label("input", -1),
    example="f32[3,4,5], i64[3,4,1]",
    legal="input: T[N, ..., C]; label: I[N, ..., 1]; T: f32 | f64; nonempty",
)


def _hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int,
    weight: Tensor,
    bias: Tensor,
    path_table: Tensor,
    path_code: Tensor,
    is_sparse: bool,
) -> Tensor:
    demand(num_classes >= 2, "a tree needs two classes")
    demand(input.shape[1:] == weight.shape[1:], "input and weight differ in their features")
    demand(label.numel() == len(input), "there must be one label for each sample")
    if path_table is None:
        demand(((label >= 0) & (label < num_classes)).all(), "a label is not a class")
        demand(len(weight) >= num_classes - 1, "there must be a row of weights for each node")
        demand(
            bias is None or bias.numel() >= num_classes - 1, "there must be a bias for each node"
        )
        # A heap with root 1, whose leaves are the classes.
        steps = (label.reshape(-1, 1) + num_classes) >> torch.arange(num_classes.bit_length())
        path_table, path_code = (steps >> 1) - 1, steps & 1
    on_path = (path_table >= 0).cumprod(1).bool()
    nodes = path_table.where(on_path, 0)
    logit = (weight[nodes] * input[:, None]).sum(-1)
    if bias is not None:
        logit = logit + bias.reshape(-1)[nodes]
    loss = -F.logsigmoid(logit.where(path_code != 0, -logit))
    return loss.where(on_path, 0).sum(1, keepdim=True)


op(
    "F.hsigmoid_loss",
    _hsigmoid_loss,
    label=Label(lambda num_classes: num_classes),
    path_table=Index("weight"),
    path_code=Index(lambda: 2),
    example="f32[4,6], i64[4,1], 8, f32[7,6], f32[7,1];"
    "f32[4,6], i64[4,1], 6, f32[5,6], None, i64[4,3], i64[4,3]",
    legal="input: T[N, D]; label: i64[N, 1]; num_classes: size(2); weight: T[num_classes - 1, D];"
    " bias: T[num_classes - 1, 1]; is_sparse: absent; nonempty"
    " || input: T[N, D]; label: i64[N, 1]; num_classes: size(2); weight: T[num_classes, D];"
    " path_table!, path_code!: i64[N, L]; L: 1..4; is_sparse: absent; nonempty",
)


def _adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: list[list[Tensor]],
    cutoffs: list[int],
    head_bias: Tensor,
) -> tuple[Tensor, Tensor]:
    head = input @ head_weight
    head = (head if head_bias is None else head + head_bias).log_softmax(-1)
    shortlist = cutoffs[0]
    log_p = [head[..., :shortlist]]
    for cluster, (projection, classifier) in enumerate(tail_weights):
        within = (input @ projection @ classifier).log_softmax(-1)
        log_p.append(head[..., shortlist + cluster, None] + within)
    every = torch.cat(log_p, -1)
    output = every.gather(-1, _with_class_axis(label, every, -1)).squeeze(-1)
    return output, -output.mean()


op(
    "F.adaptive_log_softmax_with_loss",
    _adaptive_log_softmax_with_loss,
    label=Label(lambda cutoffs: cutoffs[-1]),
    example="f32[16,8], i64[16], f32[8,3], [[f32[8,4], f32[4,2]]], [2,4], f32[3]",
    legal="input: T[N, D]; label: i64[N]; head_weight: T[D, H + 1];"
    " tail_weights: [[T[D, P], T[P, C]]]; cutoffs: [H, H + C]; head_bias: T[H + 1];"
    " H, C: size(1, 257); nonempty",
)


def _label_smooth(label: Tensor, prior_dist: Tensor, epsilon: float) -> Tensor:
    demand(0 <= epsilon <= 1, "epsilon must lie in [0, 1]")
    demand(prior_dist is None or prior_dist.numel() == label.shape[-1], "the prior does not fit")
    prior = 1 / max(label.shape[-1], 1) if prior_dist is None else prior_dist.reshape(-1)
    return label * (1 - epsilon) + epsilon * prior


op(
    "F.label_smooth",
    _label_smooth,
    label=TARGET,
    prior_dist=PROBABILITY,
    no_gradient={"prior_dist": "Paddle treats the prior as a constant"},
    example="f32[3,5]; f32[3,5], f32[1,5], 0.3",
    legal="label: T[N, ..., C]; prior_dist: T[1, C]; epsilon: 0.0..1.0; C: size(1)",
)


def _class_center_sample(
    label: Tensor, num_classes: int, num_samples: int, group: Any
) -> tuple[Tensor, Tensor]:
    demand(label.ndim == 1, "label must be a vector")
    demand(num_samples <= num_classes, "there are more samples than classes")
    positive, remapped = label.unique(return_inverse=True)
    shuffled = torch.randperm(num_classes, dtype=label.dtype)
    negative = shuffled[~torch.isin(shuffled, positive)][: max(num_samples - len(positive), 0)]
    return remapped.to(label.dtype), torch.cat([positive, negative])


def _negative_centres(result: Any, label: Tensor, num_classes: int) -> dict[str, Tensor]:
    remapped, centres = result
    require((centres >= 0) & (centres < num_classes), "a centre is not a class")
    require(len(centres.unique()) == len(centres), "a centre is sampled twice")
    require((remapped >= 0) & (remapped < len(centres)), "a new label is not among the centres")
    require(centres[remapped.long()] == label, "a new label does not point at its class")
    return {"negative centres": centres[~torch.isin(centres, label)]}


op(
    "F.class_center_sample",
    _class_center_sample,
    random=_negative_centres,
    label=Index(lambda num_classes: num_classes),
    num_samples=Size(),
    example="i64[30], 8, 2",
    legal="label: I[N]; num_classes: size(1); num_samples: 1..num_classes; nonempty",
)
