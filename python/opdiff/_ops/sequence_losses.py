"""Losses over alignments of sequences, and the back-tracing of beam search."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from opdiff._ops.common import Tensor, demand
from opdiff._ops.loss_common import LOGITS, Symbols, reduced
from opdiff._records.domains import Index, Range, Size, Slot
from opdiff._records.record import op


def _lengths(slot: Slot, least: Any, most: Any) -> Any:
    """The first sequence is as long as it can be, as in a padded batch."""
    lengths = slot.integers(np.minimum(least, most), np.add(most, 1))
    lengths[0] = np.ravel(most)[0]
    return lengths


def _with_gradient_scaled(x: Tensor, factor: Any) -> Tensor:
    x = x.clone()
    if x.requires_grad:
        x.register_hook(lambda gradient: gradient * factor)
    return x


def _frames_needed(labels: Slot) -> Any:
    """For each prefix of each sequence. A repeated symbol needs a blank before it."""
    return (1 + (np.diff(labels.values, prepend=-1) == 0)).cumsum(1)


def _ctc_label_lengths(slot: Slot, log_probs: Slot, labels: Slot) -> Any:
    return _lengths(slot, 1, (_frames_needed(labels) <= log_probs.shape[0]).sum(1))


def _ctc_input_lengths(
    slot: Slot, log_probs: Slot, labels: Slot, label_lengths: list[int], zero_infinity: bool = False
) -> Any:
    needed = _frames_needed(labels)[np.arange(slot.size), np.subtract(label_lengths, 1)]
    return _lengths(slot, 1 if zero_infinity else needed, log_probs.shape[0])


def _demand_batch(
    batch: int,
    classes: int,
    labels: Tensor,
    input_lengths: list[int],
    label_lengths: list[int],
    blank: int,
) -> None:
    counts = {len(labels), len(input_lengths), len(label_lengths)}
    demand(counts == {batch}, "each sequence must have its labels and two lengths")
    demand(0 <= blank < classes, "blank is not a class")
    used = labels[torch.arange(labels.shape[-1]) < torch.tensor(label_lengths)[:, None]]
    demand(((used >= 0) & (used < classes)).all(), "a label is not a class")


def _ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: list[int],
    label_lengths: list[int],
    blank: int,
    reduction: str,
    norm_by_times: bool,
    zero_infinity: bool = False,
) -> Tensor:
    demand(log_probs.ndim == 3, "log_probs must be [time, batch, classes]")
    _demand_batch(
        log_probs.shape[1], log_probs.shape[2], labels, input_lengths, label_lengths, blank
    )
    # Despite the name, the docs take logits.
    log_p = log_probs.log_softmax(-1)
    loss = F.ctc_loss(
        log_p, labels.long(), input_lengths, label_lengths, blank, "none", zero_infinity
    )
    if norm_by_times:
        loss = _with_gradient_scaled(loss, 1 / loss.new_tensor(input_lengths))
    return reduced(
        loss / loss.new_tensor(label_lengths) if reduction == "mean" else loss, reduction
    )


op(
    "F.ctc_loss",
    _ctc_loss,
    log_probs=LOGITS,
    labels=Symbols("log_probs", "label_lengths"),
    input_lengths=Size(_ctc_input_lengths),
    label_lengths=Size(_ctc_label_lengths),
    example="f32[7,3,5], i32[3,3], i64[3], i64[3];"
    'f32[7,3,5], i32[3,3], i64[3], i64[3], 4, "none", True',
    legal="log_probs: T[2 * L + size(0, 65), B, C]; labels: i32[B, L];"
    " input_lengths, label_lengths: i64[B]; blank: 0..C - 1; B: size(1, 33);"
    " C: size(2, 129); L: size(1, 17)",
)


def _rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: list[int],
    label_lengths: list[int],
    blank: int,
    fastemit_lambda: float,
    reduction: str,
) -> Tensor:
    demand(input.ndim == 4, "input must be [batch, time, symbols, classes]")
    batch, frames = input.shape[:2]
    _demand_batch(batch, input.shape[3], label, input_lengths, label_lengths, blank)
    waits = input[..., blank]
    symbols = label.long()[:, None, :, None].expand(-1, frames, -1, -1)
    # FastEmit favours emitting a symbol through the gradient alone.
    emits = _with_gradient_scaled(input[:, :, :-1].gather(3, symbols)[..., 0], 1 + fastemit_lambda)
    emitted = F.pad(emits.cumsum(2), (1, 0))
    # For each frame, the log-probability of leaving it with u symbols emitted.
    leaving = [emitted[:, 0] + waits[:, 0]]
    for frame in range(1, frames):
        so_far = emitted[:, frame]
        leaving.append((leaving[-1] - so_far).logcumsumexp(1) + so_far + waits[:, frame])
    ends = torch.tensor(input_lengths) - 1, torch.arange(batch), torch.tensor(label_lengths)
    return reduced(-torch.stack(leaving)[ends], reduction)


op(
    "F.rnnt_loss",
    _rnnt_loss,
    # A function, because the recurrence above holds for finite log-probabilities only.
    input=lambda: Range(-4, -0.1),
    label=Symbols("input", "label_lengths"),
    input_lengths=Size(lambda slot, input: _lengths(slot, 1, input.shape[1])),
    label_lengths=Size(lambda slot, label: _lengths(slot, 1, label.shape[1])),
    example="f32[3,4,3,5], i32[3,2], i32[3], i32[3], fastemit_lambda=0.25",
    legal="input: T[B, size(1, 33), L + 1, C]; label: i32[B, L];"
    " input_lengths, label_lengths: i32[B]; blank: 0..C - 1; fastemit_lambda: 0.0..0.5;"
    " B, L: size(1, 17); C: size(2, 129)",
)


def _gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    demand(ids.ndim == 3 and ids.shape == parents.shape, "both must be [time, batch, beam]")
    sequences = torch.empty_like(ids)
    beams = torch.arange(ids.shape[2]).expand(ids.shape[1:])
    for step in reversed(range(len(ids))):
        sequences[step] = ids[step].gather(1, beams)
        beams = parents[step].gather(1, beams).long()
    return sequences


op(
    "F.gather_tree",
    _gather_tree,
    parents=Index("ids", 2),
    example="i64[5,2,3], i64[5,2,3]",
    legal="ids, parents: I[L, B, W]; L: size(1, 257); nonempty",
)
