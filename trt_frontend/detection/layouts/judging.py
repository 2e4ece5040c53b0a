"""Which readings make sense of the probe, and which of those is the likeliest."""

from dataclasses import replace

from trt_frontend.detection.evidence import Evidence
from trt_frontend.detection.layouts.layout import Layout, Reading
from trt_frontend.detection.layouts.metadata import declared_task, declares_final_rows
from trt_frontend.detection.layouts.tables import (
    COCO_CLASSES,
    are_fractions,
    are_scores,
    are_whole,
    probed,
)


def objection_to(evidence: Evidence, layout: Layout, reading: Reading) -> str | None:
    decoding = reading.decoding
    task = declared_task(evidence)
    if task and task not in layout.tasks:
        return f"the metadata gives the task as {task!r}"
    if decoding.suppress and declares_final_rows(evidence):
        return "the metadata says that the rows are final"
    if reading.objection or decoding.image_index or decoding.valid_rows:
        # No other layout has such outputs, and their unused rows may hold anything.
        return reading.objection
    for columns in (decoding.objectness, decoding.scores):
        if columns and decoding.activation == "none" and not are_scores(probed(evidence, columns)):
            return "its scores are not between 0 and 1"
    if decoding.labels and not are_whole(probed(evidence, decoding.labels)):
        return "its classes are not whole numbers"
    boxes = probed(evidence, decoding.boxes)
    if decoding.box_format == "grid" or not boxes.any():
        return None
    if decoding.normalised:
        # Darknet's sizes are unbounded exponentials, so a few boxes dwarf the image.
        fractions = are_fractions(boxes) or (abs(boxes) <= 1).mean() > 0.5 > (boxes == 0).mean()
        return None if fractions else "its boxes are not fractions of the input"
    return "its boxes are not in pixels" if are_fractions(boxes) else None


def likelihood(evidence: Evidence, reading: Reading) -> tuple[bool, ...]:
    """Signs in order of weight. Only a single table leaves several readings to compare."""
    decoding = reading.decoding
    scores = probed(evidence, decoding.objectness or decoding.scores)
    rows = len(probed(evidence, replace(decoding.boxes, count=1)))
    classes = decoding.class_count
    by_sigmoid_or_softmax = decoding.activation != "none"
    return (
        bool(scores.any()),
        reading.typical,
        # RF-DETR, like DETR, has one logit more than it has names.
        by_sigmoid_or_softmax
        or not evidence.class_count
        or classes in (evidence.class_count, None),
        by_sigmoid_or_softmax or classes == COCO_CLASSES,
        decoding.labels is not None,
        rows >= decoding.boxes.width,
    )
