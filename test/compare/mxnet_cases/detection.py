"""Non-maximum suppression and ROIAlign, on inputs that both sides get bit for bit."""

import numpy as np

from compare.mxnet_cases.graph import Group, Tensor, data, drawn, given, op


def _boxes(*shape: int, columns: str = "id score box", centred: bool = False) -> Tensor:
    """Boxes crowded enough to overlap, with scores on both sides of zero."""

    def draw(random: np.random.Generator) -> np.ndarray:
        origin, size = random.uniform(0, 4, (*shape, 2)), random.uniform(3, 6, (*shape, 2))
        parts = {
            "id": random.integers(0, 3, (*shape, 1)),
            "score": random.uniform(-0.2, 1, (*shape, 1)),
            "box": np.concatenate([origin, size if centred else origin + size], axis=-1),
            "extra": random.standard_normal((*shape, 2)),
        }
        return np.concatenate([parts[column] for column in columns.split()], axis=-1)

    return drawn(draw)


boxes, _nms = _boxes(2, 30), op._contrib_box_nms
NMS: Group = {
    "defaults": _nms(boxes),
    "per-class": _nms(boxes, id_index=0, overlap_thresh=0.3),
    "across-classes": _nms(boxes, id_index=0, force_suppress=True, overlap_thresh=0.3),
    "topk": _nms(boxes, id_index=0, topk=8, overlap_thresh=0.45),
    "valid_thresh": _nms(boxes, id_index=0, valid_thresh=0.5),
    "nothing-valid": _nms(boxes, valid_thresh=2),
    "background": _nms(boxes, id_index=0, background_id=1),
    "no-batch": _nms(_boxes(20), id_index=0),
    "two-batch-axes": _nms(_boxes(2, 3, 10), id_index=0),
    "proposals": _nms(
        _boxes(1, 40, columns="score box"), coord_start=1, score_index=0, overlap_thresh=0.7
    ),
    "extra-columns": _nms(
        _boxes(1, 20, columns="box extra score id"), coord_start=0, score_index=6, id_index=7
    ),
    "centre-in": _nms(_boxes(1, 20, centred=True), in_format="center"),
    "centre-out": _nms(boxes, out_format="center"),
    "centre-both": _nms(_boxes(1, 20, centred=True), in_format="center", out_format="center"),
    "equal-scores": _nms(given([[0, 0.5, 0, 0, 2, 2], [1, 0.5, 0, 0, 2, 2], [2, 0.5, 5, 5, 6, 6]])),
    "overlap-at-threshold": _nms(given([[0, 0.9, 0, 0, 2, 2], [0, 0.8, 0, 0, 2, 1]])),
    "empty-boxes": _nms(given([[0, 0.9, 1, 1, 1, 1], [0, 0.8, 1, 1, 1, 1], [0, 0.7, 3, 3, 0, 0]])),
}

features, _align = data(2, 4, 10, 12), op._contrib_ROIAlign
regions = given([[0, 1.3, 2.1, 15.2, 13.7], [1, 0, 0, 22, 18], [1, 6.2, 7.1, 6.6, 7.3]])
outside = given([[0, -7.5, -5.1, 6, 5], [1, 15, 11, 33.3, 29], [0, -1, -1, -1, -1]])
ROI_ALIGN: Group = {
    "adaptive-samples": _align(features, regions, pooled_size=(3, 2), spatial_scale=0.5),
    "two-samples": _align(features, regions, pooled_size=(4, 4), spatial_scale=0.5, sample_ratio=2),
    "aligned": _align(features, regions, pooled_size=(3, 3), spatial_scale=0.5, aligned=True),
    "outside": _align(features, outside, pooled_size=(3, 3), spatial_scale=0.5, sample_ratio=2),
}

GROUPS = {"nms": NMS, "roi-align": ROI_ALIGN}
