"""ORB's rounding, operation by operation. describe.cuh repeats it: change both or neither."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.imaging.portable import Pixels, Portable

_BLUR_TAPS = (18, 34, 48, 56, 48, 34, 18)  # sigma 2, in units of 2^-8
_ATAN_TERMS = np.array(
    [0.9997878412794807, -0.3258083974640975, 0.1555786518463281, -0.04432655554792128], np.float32
) * np.float32(180 / np.pi)
_SERIES_TERMS = 14


def angle_degrees(x: NDArray[np.float32], y: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the direction of (x, y) by the polynomial of OpenCV's `fastAtan2`."""
    across, up = np.abs(x), np.abs(y)
    ratio = np.minimum(across, up) / np.maximum(np.maximum(across, up), np.float32(1))
    square = ratio * ratio
    first, third, fifth, seventh = _ATAN_TERMS
    angle = (((seventh * square + fifth) * square + third) * square + first) * ratio
    angle = np.where(across >= up, angle, np.float32(90) - angle)
    angle = np.where(x < 0, np.float32(180) - angle, angle)
    return np.asarray(np.where(y < 0, np.float32(360) - angle, angle))


def cosine_and_sine(degrees: NDArray[np.float32]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Sum the Taylor series about 180 degrees, since libraries' last bits differ."""
    offset = (degrees * np.float32(np.pi / 180)).astype(np.float64) - np.pi
    square = offset * offset
    cosine = sine = np.ones_like(offset)
    for term in range(2 * _SERIES_TERMS, 0, -2):
        cosine = 1 - cosine * square * (1 / (term * (term - 1)))
        sine = 1 - sine * square * (1 / (term * (term + 1)))
    return (-cosine).astype(np.float32), (-sine * offset).astype(np.float32)


def _blur(image: Pixels) -> Any:
    height, width = image.shape
    padded = np.pad(image, 3, "reflect").astype(np.int32)
    rows: Any = sum(tap * padded[:, i : i + width] for i, tap in enumerate(_BLUR_TAPS))
    total: Any = sum(tap * rows[i : i + height] for i, tap in enumerate(_BLUR_TAPS))
    return ((total + (1 << 15)) >> 16).astype(np.uint8)


blur = Portable(
    _blur,
    lambda image: cv2.GaussianBlur(image, (7, 7), 2, borderType=cv2.BORDER_REFLECT_101),
    ((120, 161), ()),
)
