"""A picture to try networks on."""

import cv2
import numpy as np

from trt_frontend.imaging.portable import Pixels


def sample_picture(size: tuple[int, int], channels: int = 1) -> Pixels:
    """Draw overlapping boxes, whose corners and edges excite a network as a real scene does."""
    random = np.random.default_rng(0)
    picture = np.full((size[1], size[0], channels), 128, np.uint8)
    for x, y, width, height in (random.random((300, 4)) * (*size, 60, 60)).astype(int):
        picture[y : y + height, x : x + width] = random.integers(0, 256, channels)
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), 0.8))
