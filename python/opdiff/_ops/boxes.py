"""Making, coding, sorting and suppressing boxes."""

import math
from typing import Any

import numpy as np
import torch

from opdiff._ops.box_common import (
    centred,
    cornered,
    grid,
    image_of_each,
    overlap,
    random_boxes,
    random_counts,
    sides,
)
from opdiff._ops.common import (
    Tensor,
    covers,
    demand,
    differs_from_docs,
    listed,
    no_backward,
    spread,
)
from opdiff._records.domains import Index, Range, Size, Slot
from opdiff._records.record import op
from opdiff._records.results import require

# A decoded box grows at most this much, as in Faster R-CNN.
_MAX_LOG_GROWTH = math.log(1000 / 16)


def _boxes(slot: Slot) -> Any:
    return random_boxes(slot, 64, 4, 40)


def _distinct_scores(slot: Slot) -> Any:
    """Ties would leave the order of the result open."""
    return (slot.permutation(slot.size) + 0.5) / slot.size


def _best_first(scores: Tensor, most: int | None = None) -> Tensor:
    order = scores.argsort(descending=True, stable=True)
    return order if most is None or most < 0 else order[:most]


def _prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: Any,
    max_sizes: Any,
    aspect_ratios: Any,
    variance: Any,
    flip: bool,
    clip: bool,
    steps: Any,
    offset: float,
    min_max_aspect_ratios_order: bool,
) -> tuple[Tensor, Tensor]:
    steps, variance = spread(steps, 2), spread(variance, 4)
    demand(len(steps) == 2 and len(variance) == 4, "it takes two steps and four variances")
    paired = not max_sizes or len(listed(max_sizes)) == len(listed(min_sizes))
    demand(paired, "there must be a max size for each min size")
    ratios = [1.0]
    for ratio in listed(aspect_ratios):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    for index, least in enumerate(listed(min_sizes)):
        shapes = [[least * ratio**0.5, least / ratio**0.5] for ratio in ratios]
        if max_sizes:
            large = [math.sqrt(least * listed(max_sizes)[index])] * 2
            shapes.insert(1 if min_max_aspect_ratios_order else len(shapes), large)
        sizes += shapes
    height, width = input.shape[2:]
    extent = input.new_tensor([image.shape[3], image.shape[2]])
    step = input.new_tensor(steps) if all(steps) else extent / input.new_tensor([width, height])
    centres = (grid(height, width, input)[:, :, None] + offset) * step
    boxes = cornered(centres, input.new_tensor(sizes)) / extent.repeat(2)
    return boxes.clamp(0, 1) if clip else boxes, input.new_tensor(variance).expand_as(boxes)


op(
    "vision.ops.prior_box",
    _prior_box,
    no_gradient=dict.fromkeys(("input", "image"), "only its shape is used"),
    output_elements=lambda input, min_sizes, aspect_ratios: (
        math.prod(input.shape[2:]) * len(listed(min_sizes)) * (len(listed(aspect_ratios)) + 1) * 16
    ),
    example="f32[1,2,3,4], f32[1,3,9,12], [2.0,4.0], [5.0,7.0], [2.0], flip=True, clip=True;"
    "f32[1,2,3,4], f32[1,3,9,12], [2.0], [5.0], [2.0,3.0], steps=[2.0,3.0],"
    " min_max_aspect_ratios_order=True",
    legal="input: T[1..2, 2, size(1, 33), size(1, 33)];"
    " image: T[input[0], 3, input[2:] * (1..4)]; min_sizes: many(1.0..4.0, 1..3);"
    " max_sizes: min_sizes + (1.0..4.0); aspect_ratios: [2.0] | [1.0, 3.0] | [0.5, 3.0];"
    " steps: many(1.0..4.0, 2); offset: 0.0..1.0; T: f32 | f64",
)


def _decoded(deltas: Tensor, priors: Tensor, pixel: float, most: float = math.inf) -> Tensor:
    centre, size = centred(priors, pixel)
    growth = deltas[..., 2:].clamp(max=most).exp()
    return cornered(deltas[..., :2] * size + centre, growth * size, pixel)


def _box_coder(
    prior_box: Tensor,
    prior_box_var: Any,
    target_box: Tensor,
    code_type: str,
    box_normalized: bool,
    axis: int,
) -> Tensor:
    demand(code_type in ("encode_center_size", "decode_center_size"), "there is no such code")
    demand(prior_box.shape[1:] == target_box.shape[-1:] == (4,), "a box has four coordinates")
    pixel = float(not box_normalized)
    variance = torch.as_tensor(1 if prior_box_var is None else prior_box_var, dtype=prior_box.dtype)
    demand(variance.shape in ((), (4,), prior_box.shape), "the variances do not fit the priors")
    if code_type == "encode_center_size":
        demand(target_box.ndim == 2, "encoding takes [N, 4] targets")
        centre, size = centred(prior_box, pixel)
        target, target_size = centred(target_box[:, None], pixel)
        return torch.cat([(target - centre) / size, (target_size / size).abs().log()], 2) / variance
    demand(axis in (0, 1) and target_box.ndim == 3, "decoding takes [N, M, 4], and axis 0 or 1")
    demand(len(prior_box) == target_box.shape[1 - axis], "the priors do not fit the targets")
    differs_from_docs("decoding inverts their encoding, and gives corners")
    variance = variance.expand_as(prior_box).unsqueeze(axis)
    return _decoded(target_box * variance, prior_box.unsqueeze(axis), pixel)


op(
    "vision.ops.box_coder",
    _box_coder,
    prior_box=_boxes,
    prior_box_var=Range(0.1, 1),
    target_box=lambda slot, code_type: _boxes(slot) if code_type.startswith("encode") else None,
    axis=Index(lambda: 2),
    no_gradient=no_backward("prior_box prior_box_var target_box"),
    output_elements=lambda prior_box, target_box: (
        prior_box.size * target_box.shape[0] if target_box.ndim == 2 else target_box.size
    ),
    example="f32[5,4], f32[5,4], f32[3,4];"
    'f32[5,4], [0.1,0.1,0.2,0.2], f32[5,3,4], "decode_center_size", False, 1',
    legal="prior_box: T[M, 4]; prior_box_var: T[M, 4] | many(0.1..1.0, 4) | None;"
    " code_type: 'encode_center_size' | 'decode_center_size';"
    " target_box: T[N, 4] if code_type == 'encode_center_size' else T[M, N, 4]"
    " if axis else T[N, M, 4]; axis: 0..1; T: f32 | f64; nonempty",
)


def _survivors(boxes: Tensor, threshold: float, pixel: float = 0, eta: float = 1) -> Tensor:
    """Greedy suppression, in the order given."""
    worst = boxes.new_zeros(len(boxes))
    kept: list[int] = []
    for index, box in enumerate(boxes):
        if not kept or worst[index] <= threshold:
            kept.append(index)
            worst = worst.fmax(overlap(box, boxes, pixel))
            if eta < 1 and threshold > 0.5:
                threshold *= eta
    return torch.tensor(kept, dtype=torch.int64)


def _nms(
    boxes: Tensor,
    iou_threshold: float,
    scores: Tensor,
    category_idxs: Tensor,
    categories: list[int],
    top_k: int | None,
) -> Tensor:
    demand(boxes.shape[1:] == (4,), "a box has four coordinates")
    for given in (scores, category_idxs):
        demand(given is None or given.shape == (len(boxes),), "each box has one score and category")
    demand(top_k is None or top_k <= len(boxes), "top_k must not exceed the number of boxes")
    order = torch.arange(len(boxes)) if scores is None else _best_first(scores)
    groups = [order]
    if category_idxs is not None and categories is not None:
        groups = [order[category_idxs[order] == category] for category in categories]
    kept = torch.cat([group[_survivors(boxes[group], iou_threshold)] for group in groups])
    return order[torch.isin(order, kept)][:top_k]


op(
    "vision.ops.nms",
    _nms,
    boxes=_boxes,
    scores=_distinct_scores,
    category_idxs=lambda slot, categories: np.take(categories, slot.integers(0, len(categories))),
    example="f32[20,4]; f32[20,4], 0.3, f32[20]; f32[30,4], 0.2, f32[30], i64[30], [0,2], 8",
    legal="boxes: T[N, 4]; iou_threshold: 0.1..0.9; scores: T[N]; N: size(1, 257); T: f32 | f64"
    " || boxes: T[N, 4]; iou_threshold: 0.1..0.9; scores!: T[N]; category_idxs!: i64[N];"
    " categories!: [0] | [0, 2] | [1, 2, 3]; top_k: 1..N; N: size(1, 257); T: f32 | f64",
)


def _decayed(
    boxes: Tensor, scores: Tensor, pixel: float, use_gaussian: bool, sigma: float
) -> Tensor:
    """Matrix NMS, for boxes that are sorted by score."""
    ious = overlap(boxes[:, None], boxes, pixel).triu(1)
    own = ious.amax(0)[:, None]
    # The docs give no formula. SOLOv2's code multiplies by sigma, which is 2 there too.
    decay = ((own**2 - ious**2) * sigma).exp() if use_gaussian else (1 - ious) / (1 - own)
    return scores * decay.amin(0)


def _matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool,
    gaussian_sigma: float,
    background_label: int,
    normalized: bool,
    return_index: bool,
    return_rois_num: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    demand(bboxes.ndim == scores.ndim == 3 and bboxes.shape[2] == 4, "it takes [N, M, 4] boxes")
    demand(bboxes.shape[:2] == scores.shape[::2], "each box must have a score for each class")
    differs_from_docs("it returns (out, rois_num or None, index or None), as its annotations say")
    detections, indices = [bboxes.new_zeros(0, 6)], [torch.arange(0)]
    for image, (boxes, classes) in enumerate(zip(bboxes, scores, strict=True)):
        rows, origins = [boxes.new_zeros(0, 6)], [torch.arange(0)]
        for label, score in enumerate(classes):
            order = _best_first(score, nms_top_k)
            order = order[score[order] > score_threshold]
            if label != background_label and len(order):
                chosen, pixel = boxes[order], float(not normalized)
                left = _decayed(chosen, score[order], pixel, use_gaussian, gaussian_sigma)
                rows.append(torch.column_stack([torch.full_like(left, label), left, chosen]))
                origins.append(order + image * len(boxes))
        found = torch.cat(rows)
        best = _best_first(found[:, 1], keep_top_k)
        best = best[found[best, 1] > post_threshold]
        detections.append(found[best])
        indices.append(torch.cat(origins)[best])
    counts = torch.tensor([len(found) for found in detections[1:]], dtype=torch.int32)
    index = torch.cat(indices).int()[:, None]
    return (
        torch.cat(detections),
        counts if return_rois_num else None,
        index if return_index else None,
    )


def _detections(result: Any, bboxes: Tensor) -> dict[str, Tensor]:
    """Rounding may swap scores that are nearly equal, so rows are ordered by class and box."""
    rows, counts, index = result
    rises = rows[:, 1].diff() > 0
    if counts is None:
        require(rises.sum() < len(bboxes), "the detections are not sorted by score")
    else:
        within = image_of_each(rows[:, 2:], counts.tolist()).diff() == 0
        require(~(rises & within), "an image's detections are not sorted by score")
    order = torch.from_numpy(np.lexsort(rows.detach()[:, [1, 5, 4, 3, 2, 0]].T.double().numpy()))
    rows = rows[order]
    views = {"classes": rows[:, 0], "scores": rows[:, 1], "boxes": rows[:, 2:], "counts": counts}
    views["indices"] = None if index is None else index[order]
    return {label: view for label, view in views.items() if view is not None}


op(
    "vision.ops.matrix_nms",
    _matrix_nms,
    compare=_detections,
    bboxes=lambda slot, normalized: _boxes(slot) / (64 if normalized else 1),
    scores=_distinct_scores,
    no_gradient=no_backward("bboxes scores"),
    example="f32[2,12,4], f32[2,3,12], 0.2, 0.15, 8, 10, return_index=True;"
    "f32[2,12,4], f32[2,3,12], 0.2, 0.15, -1, -1, True, 2.0, -1, False",
    legal="bboxes: T[B, M, 4]; scores: T[B, C, M]; score_threshold, post_threshold: 0.0..0.4;"
    " nms_top_k, keep_top_k: -1 | 1..20; gaussian_sigma: 0.5..3.0;"
    " background_label: -1..C - 1; B, C: 1..3; M: size(1, 129); T: f32 | f64",
)


def _generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool,
    return_rois_num: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    covers(scores.dtype.itemsize >= 4, "the docs take no half precision")
    images, count, height, width = scores.shape
    demand(bbox_deltas.shape == (images, 4 * count, height, width), "the deltas do not fit")
    demand(len(img_size) == images and img_size.shape[1] >= 2, "each image must have its size")
    sized = anchors.numel() == variances.numel() == 4 * count * height * width
    demand(sized, "each score must have an anchor and its variances")
    pixel = float(pixel_offset)
    rois, probabilities = [scores.new_zeros(0, 4)], [scores.new_zeros(0)]
    for score, deltas, extent in zip(scores, bbox_deltas, img_size, strict=True):
        score = score.permute(1, 2, 0).flatten()
        deltas = deltas.permute(1, 2, 0).reshape(-1, 4) * variances.reshape(-1, 4)
        boxes = _decoded(deltas, anchors.reshape(-1, 4), pixel, _MAX_LOG_GROWTH)
        boxes = boxes.minimum(extent[[1, 0, 1, 0]] - pixel).clamp(min=0).to(scores.dtype)
        order = _best_first(score, pre_nms_top_n or None)
        order = order[(sides(boxes[order], pixel) >= min_size).all(1)]
        order = order[_survivors(boxes[order], nms_thresh, pixel, eta)]
        order = order[:post_nms_top_n] if post_nms_top_n > 0 else order
        rois.append(boxes[order])
        probabilities.append(score[order])
    counts = torch.tensor([len(boxes) for boxes in rois[1:]], dtype=torch.int32)
    return torch.cat(rois), torch.cat(probabilities)[:, None], counts if return_rois_num else None


op(
    "vision.ops.generate_proposals",
    _generate_proposals,
    scores=_distinct_scores,
    bbox_deltas=lambda: Range(-1, 1),
    img_size=lambda slot: slot.integers(48, 64),
    anchors=_boxes,
    variances=lambda: Range(0.1, 1),
    no_gradient=no_backward("scores bbox_deltas img_size anchors variances"),
    example="f32[2,3,4,5], f32[2,12,4,5], f32[2,2], f32[4,5,3,4], f32[4,5,3,4], 40, 30, 0.7, 6.0,"
    " 0.9, True, True",
    legal="scores: T[B, A, H, W]; bbox_deltas: T[B, 4 * A, H, W]; img_size: T[B, 2];"
    " anchors, variances: T[H, W, A, 4]; pre_nms_top_n, post_nms_top_n: 1..60;"
    " nms_thresh: 0.3..0.9; min_size: 1.0..8.0; eta: 0.7..1.0; return_rois_num!: True;"
    " B, A: 1..3; H, W: size(1, 17); T: f32",
)


def _boxes_of_every_level(
    slot: Slot, min_level: int, max_level: int, refer_level: int, refer_scale: int
) -> Any:
    levels = slot.integers(min_level - 1, max_level + 2, (slot.shape[0], 1))
    return np.ldexp(random_boxes(slot, 4, 1, 2) * refer_scale, levels - refer_level)


def _distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool,
    rois_num: list[int] | None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    demand(min_level <= max_level, "min_level exceeds max_level")
    counts = [len(fpn_rois)] if rois_num is None else rois_num
    images = image_of_each(fpn_rois, counts)
    scale = sides(fpn_rois, pixel_offset).prod(1).sqrt()
    differs_from_docs("the logarithm is to base 2, as in the FPN paper")
    levels = ((scale / refer_scale).log2() + refer_level).floor().clamp(min_level, max_level)
    members = [levels == level for level in range(min_level, max_level + 1)]
    by_level = [images[member].bincount(minlength=len(counts)).int() for member in members]
    return (
        [fpn_rois[member] for member in members],
        levels.argsort(stable=True).argsort().int()[:, None],
        None if rois_num is None else by_level,
    )


op(
    "vision.ops.distribute_fpn_proposals",
    _distribute_fpn_proposals,
    fpn_rois=_boxes_of_every_level,
    rois_num=Size(lambda slot, fpn_rois: random_counts(slot, fpn_rois.shape[0])),
    no_gradient=no_backward("fpn_rois"),
    example="f32[20,4], 2, 5, 4, 224, rois_num=i32[2]",
    legal="fpn_rois: T[size(1, 1025), 4]; min_level: 1..3; max_level: min_level + (1..3);"
    " refer_level: min_level..max_level; refer_scale: 56 | 224; rois_num!: i32[1..3];"
    " T: f32 | f64",
)
