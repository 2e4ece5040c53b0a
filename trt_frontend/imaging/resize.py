"""Bilinear resizing, bit for bit as in resize.cuh, and the placement of an image in a frame."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.imaging.portable import Pixels, Portable

_WEIGHT_ONE = 2048


class Placement(NamedTuple):
    """An image, resized to `width` x `height`, with its corner at (`left`, `top`) of a frame."""

    image_width: int
    image_height: int
    left: int
    top: int
    width: int
    height: int

    @classmethod
    def letterbox(
        cls, image_width: int, image_height: int, frame: tuple[int, int], centred: bool
    ) -> "Placement":
        ratio = min(frame[0] / image_width, frame[1] / image_height)
        width, height = max(round(image_width * ratio), 1), max(round(image_height * ratio), 1)
        left, top = ((frame[0] - width) // 2, (frame[1] - height) // 2) if centred else (0, 0)
        return cls(image_width, image_height, left, top, width, height)

    @property
    def content_size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    @property
    def scale(self) -> NDArray[np.float32]:
        """Image pixels per frame pixel, along x and y."""
        return np.array(
            [self.image_width / self.width, self.image_height / self.height], np.float32
        )

    def to_image(self, points: NDArray[Any]) -> NDArray[np.float32]:
        """Map (N, 2) points back. Both sides count from their top-left corner."""
        return np.asarray((points - np.array([self.left, self.top], np.float32)) * self.scale)


def resize_taps(source: int, target: int) -> NDArray[np.int32]:
    """Return two source indices and their weights for each target index, as `INTER_LINEAR` does."""
    position = ((np.arange(target) + 0.5) * (1 / (target / source)) - 0.5).astype(np.float32)
    first = np.floor(position)
    fraction = position - first
    weights = np.rint((1 - fraction) * _WEIGHT_ONE), np.rint(fraction * _WEIGHT_ONE)
    indices = np.clip([first, first + 1], 0, source - 1)
    return np.asarray(np.stack([*indices, *weights], axis=1), np.int32)


def _resize(image: Pixels, size: tuple[int, int]) -> Any:
    left, right, left_weight, right_weight = resize_taps(image.shape[1], size[0]).T
    top, bottom, top_weight, bottom_weight = resize_taps(image.shape[0], size[1]).T
    rows = (image[:, left] * left_weight + image[:, right] * right_weight) >> 4
    total = (rows[top] * top_weight[:, None] >> 16) + (rows[bottom] * bottom_weight[:, None] >> 16)
    return np.ascontiguousarray((total + 2) >> 2, np.uint8)


resize = Portable(
    _resize,
    lambda image, size: cv2.resize(image, size, interpolation=cv2.INTER_LINEAR),
    ((240, 377), ((314, 200),)),
)
