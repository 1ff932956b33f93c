"""The head of YOLOv3: its boxes and its loss."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from opdiff._ops.box_common import cornered, grid, overlap
from opdiff._ops.common import Tensor, demand, differs_from_docs, no_backward
from opdiff._records.domains import Index, Range, Size, Slot
from opdiff._records.record import op


def _by_anchor(x: Tensor, anchors: int, class_num: int) -> Tensor:
    """[N, anchors, H, W, (x, y, w, h, objectness, classes...)]"""
    demand(x.shape[1] == anchors * (5 + class_num), "the channels do not fit anchors and classes")
    return x.unflatten(1, (anchors, 5 + class_num)).movedim(2, -1)


def _predicted(cells: Tensor, anchors: Tensor, downsample_ratio: int, scale_x_y: float) -> Tensor:
    """Boxes, as fractions of the image."""
    height, width = cells.shape[2:4]
    extent = cells.new_tensor([width, height])
    within = cells[..., :2].sigmoid() * scale_x_y - (scale_x_y - 1) / 2
    size = cells[..., 2:4].exp() * anchors[:, None, None] / downsample_ratio
    return cornered((grid(height, width, cells) + within) / extent, size / extent)


def _yolo_box(
    x: Tensor,
    img_size: list[list[int]],
    anchors: list[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool,
    scale_x_y: float,
    iou_aware: bool,
    iou_aware_factor: float,
) -> tuple[Tensor, Tensor]:
    count = len(anchors) // 2
    cells = _by_anchor(x[:, count:] if iou_aware else x, count, class_num)
    confidence = cells[..., 4:5].sigmoid()
    if iou_aware:
        quality = x[:, :count, :, :, None].sigmoid()
        confidence = confidence ** (1 - iou_aware_factor) * quality**iou_aware_factor
    demand([len(size) for size in img_size] == [2] * len(x), "each image must have its size")
    extent = x.new_tensor(img_size).reshape(len(x), 1, 1, 1, 2).flip(4)
    boxes = _predicted(cells, x.new_tensor(anchors).reshape(-1, 2), downsample_ratio, scale_x_y)
    low, high = boxes[..., :2] * extent, boxes[..., 2:] * extent
    if clip_bbox:
        low, high = low.clamp(min=0), high.minimum(extent - 1)
    results = torch.cat([low, high], 4), confidence * cells[..., 5:].sigmoid()
    boxes, scores = (t.masked_fill(confidence < conf_thresh, 0).flatten(1, 3) for t in results)
    return boxes, scores


op(
    "vision.ops.yolo_box",
    _yolo_box,
    x=Range(-5, 3),
    img_size=Size(32, 128),
    no_gradient=no_backward("x"),
    example="f32[2,14,4,4], i32[2,2], [10,13,16,30], 2, 0.2, 8;"
    "f32[2,16,4,4], i32[2,2], [10,13,16,30], 2, 0.2, 8, False, None, 1.2, True, 0.3",
    legal="x: T[N, A * (5 + class_num + iou_aware), H, H]; img_size: i32[N, 2];"
    " anchors: many(4..40, 2 * A); class_num: 1..5; conf_thresh: 0.0..0.5;"
    " downsample_ratio: 8 | 16 | 32; scale_x_y: 1.0..1.2; iou_aware_factor: 0.1..0.9;"
    " N, A: 1..3; H: size(1, 33); T: f32 | f64",
)


def _true_boxes(slot: Slot, x: Slot, anchors: list[int], downsample_ratio: int) -> Any:
    """Centre and size, each near an anchor's. Some after an image's first are empty padding."""
    images, count = slot.shape[:2]
    near = np.reshape(anchors, (-1, 2))[slot.integers(0, len(anchors) // 2, (images, count))]
    size = near * slot.uniform(0.7, 1.4, near.shape) / (x.shape[2] * downsample_ratio)
    boxes = np.concatenate([slot.uniform(0.02, 0.98, near.shape), np.minimum(size, 0.95)], 2)
    boxes[:, 1:] *= slot.uniform(shape=(images, count - 1, 1)) > 0.2
    return boxes


def _logistic(logit: Tensor, target: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logit, target, reduction="none")


def _yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: list[int],
    anchor_mask: list[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor,
    use_label_smooth: bool,
    scale_x_y: float,
) -> Tensor:
    side = x.shape[2]
    demand(side == x.shape[3], "the grid must be square")
    demand(gt_box.shape == (len(x), *gt_label.shape[1:], 4), "each label must have its box")
    differs_from_docs("a box's weight is 2 minus the true box's area, not 2 - t_w * t_h")
    cells = _by_anchor(x, len(anchor_mask), class_num)
    priors = x.new_tensor(anchors).reshape(-1, 2)
    centre, size = gt_box[..., :2], gt_box[..., 2:]
    real = (size >= 1e-6).all(2)

    # A true box is the task of one cell, if the anchor nearest to it in shape is one of ours.
    shapes = priors / (side * downsample_ratio)
    best = overlap(F.pad(size, (2, 0))[:, :, None], F.pad(shapes, (2, 0))).argmax(2)
    ours = (best[..., None] == torch.tensor(anchor_mask)) & real[..., None]
    image, box, anchor = ours.nonzero(as_tuple=True)
    position, found = centre[image, box] * side, size[image, box]
    column, row = position.long().unbind(1)
    chosen = cells[image, anchor, row, column]
    score = x.new_ones(len(box)) if gt_score is None else gt_score[image, box]

    place = _logistic(chosen[:, :2], position.frac())
    place = place + (chosen[:, 2:4] - (found / shapes[best[image, box]]).log()).abs()
    smoothing = 1 / class_num if use_label_smooth else 0
    if smoothing >= 0.5:
        differs_from_docs("smoothing by 1 / class_num would erase the label; it is GluonCV's 1/40")
        smoothing = 1 / 40
    target = F.one_hot(gt_label[image, box].long(), class_num).to(x.dtype)
    kind = _logistic(chosen[:, 5:], target * (1 - 2 * smoothing) + smoothing)
    box_loss = (place.sum(1) * (2 - found.prod(1)) + kind.sum(1)) * score

    # Other cells should see nothing, unless they happen to predict a true box well.
    guesses = _predicted(cells.detach(), priors[anchor_mask], downsample_ratio, scale_x_y)
    ious = overlap(guesses[..., None, :], cornered(centre, size)[:, None, None, None])
    weight = (~((ious > ignore_thresh) & real[:, None, None, None]).any(4)).to(x.dtype)
    present = torch.zeros_like(weight)
    # In order: of two boxes in one cell, the later sets the weight.
    for index, cell in enumerate(zip(image, anchor, row, column, strict=True)):
        present[cell], weight[cell] = 1, score[index]
    return (_logistic(cells[..., 4], present) * weight).sum((1, 2, 3)).index_add(0, image, box_loss)


op(
    "vision.ops.yolo_loss",
    _yolo_loss,
    gt_box=_true_boxes,
    gt_label=Index(lambda class_num: class_num),
    gt_score=lambda: Range(0.2, 1),
    no_gradient=dict.fromkeys(("gt_box", "gt_score"), "Paddle treats the truth as a constant"),
    example="f32[2,14,8,8], f32[2,3,4], i32[2,3], [10,13,16,30,33,23], [0,2], 2, 0.5, 8, f32[2,3]",
    legal="x: T[N, len(anchor_mask) * (5 + class_num), H, H]; gt_box: T[N, B, 4];"
    " gt_label: i32[N, B]; anchors: [10, 13, 16, 30, 33, 23];"
    " anchor_mask: sorted(axes(3) % 3); class_num: 1..5; ignore_thresh: 0.3..0.8;"
    " downsample_ratio: 8 | 16 | 32; gt_score: T[N, B]; scale_x_y: 1.0..1.2; N, B: 1..4;"
    " H: size(2, 17); T: f32 | f64",
)
