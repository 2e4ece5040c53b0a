"""Detections drawn over their image."""

import cv2
import numpy as np

from trt_frontend.detection.masking import outline
from trt_frontend.features.drawing import canvas_of
from trt_frontend.imaging.portable import Pixels
from trt_frontend.results import Detections

_COLOURS = np.array(
    [(60, 60, 255), (60, 220, 60), (255, 160, 40), (40, 210, 255), (255, 80, 220), (230, 230, 40)],
    np.uint8,
)


def draw_detections(image: Pixels, detections: Detections) -> Pixels:
    """Return a BGR copy with a labelled box on each object, and its mask tinted."""
    canvas = canvas_of(image)
    colours = _COLOURS[detections.class_ids % len(_COLOURS)]
    if (instances := detections.instances) is not None:
        inside = instances > 0
        canvas[inside] = canvas[inside] // 2 + colours[instances[inside] - 1] // 2
    for row in reversed(range(len(detections))):
        colour = colours[row].tolist()
        cv2.polylines(canvas, [outline(detections, row)], True, colour, 2, cv2.LINE_AA)
        left, top = detections.boxes[row, :2].astype(int).tolist()
        label = f"{detections.names[row]} {detections.scores[row]:.2f}"
        place, font = (left + 2, max(top - 5, 14)), cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(canvas, label, place, font, 0.5, colour, 1, cv2.LINE_AA)
    return canvas
